"""Values as text and as JSON."""

import datetime
import decimal
import json
import numbers
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from .._native import loops
from .._types import nanos
from .._types.plain import simpler, simplest
from ._table.rows import Row, each_cell

_PLAIN_DIGITS = 100  # a Decimal that needs more zeros keeps its exponent
_ESCAPES = {b"\\": b"\\\\", b"\t": b"\\t", b"\n": b"\\n", b"\r": b"\\r"}


def _simplify(value: Any) -> Any:
    """The nearest thing that JSON has."""
    if (plainer := simpler(value)) is not value:
        return plainer
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return _iso_duration(nanos.count_of(value))
    if isinstance(value, (getattr(sys.modules.get("uuid"), "UUID", ()), numbers.Number)):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON; convert it before you emit it")


def _iso_duration(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    return f"{'-' if nanoseconds < 0 else ''}PT{seconds}.{fraction:09}".rstrip("0").rstrip(".") + "S"


_to_json = json.JSONEncoder(ensure_ascii=False, default=_simplify).encode


def _by_json_module(value: Any) -> bytes:
    return _to_json(value).encode("utf-8", "backslashreplace")  # which is JSON's escape for a lone surrogate


def _row_by_json_module(row: Row) -> bytes:
    try:
        return _by_json_module(row)
    except (TypeError, ValueError):
        each_cell(_by_json_module, row)
        raise


def row_encoder() -> loops.JsonEncoder:
    return loops.JsonEncoder(_row_by_json_module)


@cache
def _encoder() -> Callable[[Any], bytes]:
    return loops.JsonEncoder(_by_json_module).text_of


def cell(value: Any, text: Callable[[bytes], bytes], errors: str) -> bytes:
    if isinstance(value, str):
        return text(str.encode(value, "utf-8", errors))
    if isinstance(value, bytes):
        return text(value)
    if isinstance(value, float):
        return float.__repr__(value).encode()
    if value is None or isinstance(value, int):
        return _by_json_module(value)
    if isinstance(value, list | tuple | dict):
        return _encoder()(value)
    return cell(_simplify(value), text, errors)


def table_cell(value: Any, errors: str) -> bytes | None:
    """For tools that work out a column's type from its text. None for no value."""
    value = simplest(value)
    if isinstance(value, bytes | bytearray):
        raise TypeError("text cannot hold bytes; decode them, or write Parquet")
    if isinstance(value, decimal.Decimal) and abs(value.adjusted()) < _PLAIN_DIGITS:
        return f"{value:f}".encode()
    return None if value is None else cell(value, bytes, errors)


def escaped(text: bytes) -> bytes:
    for special, escape in _ESCAPES.items():
        text = text.replace(special, escape)
    return text
