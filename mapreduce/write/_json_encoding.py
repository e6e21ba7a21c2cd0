"""Encode values as JSON, and rows as JSON Lines.

The bytes are always those that the `json` module would give. `loops.JsonEncoder` takes a faster way for the values
where it can match them, and calls a function of this module for the rest.
"""

import datetime
import json
import numbers
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, BinaryIO

from .._encoding.class_table import ClassTable
from .._native import loops
from .._types import nanos
from .._types.plain import simplify_once
from ._sink import CONVERSION_ERRORS, PartWriter, Row, TargetWriter, convert_cells, unwritable_pair


def nearest_json_value(value: Any) -> Any:
    """Convert a value of a type that JSON lacks, one step towards a type that it has. Raise TypeError if none fits."""
    plainer = simplify_once(value)
    if plainer is not value:
        return plainer
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return _iso_duration(nanos.to_nanoseconds(value))
    uuid_class = getattr(sys.modules.get("uuid"), "UUID", ())  # no value is a UUID until that module is imported
    if isinstance(value, (uuid_class, numbers.Number)):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON; convert it before you emit it")


def _iso_duration(nanoseconds: int) -> str:
    """Return a duration in ISO 8601's form, in seconds, such as `PT1.5S`."""
    sign = "-" if nanoseconds < 0 else ""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    return f"{sign}PT{seconds}.{fraction:09}".rstrip("0").rstrip(".") + "S"


_to_json_text = json.JSONEncoder(ensure_ascii=False, default=nearest_json_value).encode


def encode_with_json_module(value: Any) -> bytes:
    """Encode a value with the `json` module. For a lone surrogate, "backslashreplace" gives JSON's own escape."""
    return _to_json_text(value).encode("utf-8", "backslashreplace")


def _row_by_json_module(row: Row) -> bytes:
    """Encode a row with the `json` module. If that fails, name the column that is at fault."""
    try:
        return encode_with_json_module(row)
    except (TypeError, ValueError):
        convert_cells(encode_with_json_module, row)  # raises the error that names the column
        raise


@cache
def value_encoder() -> Callable[[Any], bytes]:
    """Return a function that encodes any value as JSON. The whole process shares it."""
    return loops.JsonEncoder(encode_with_json_module).text_of


def row_encoder() -> loops.JsonEncoder:
    """Return a new encoder of rows, whose errors name the column."""
    return loops.JsonEncoder(_row_by_json_module)


def open_json_lines(
    file: BinaryIO,
    sink_label: str,
    make_row: Callable[[Any, Any], Row],
    *,
    takes_dicts: bool = False,
    drops_keys: bool = False,
) -> PartWriter:
    """Return a writer that puts the line for `make_row(key, value)` into `file`, for each pair.

    With `takes_dicts`, a dict is its own row if its key is None or `drops_keys` is set, which spares that call.
    """

    def explain(key: Any, error: Exception) -> Exception:
        if isinstance(error, CONVERSION_ERRORS):
            return unwritable_pair(sink_label, key, error)
        return error

    codec = loops.Codec(ClassTable())
    return TargetWriter(loops.JsonWriter(codec, file, row_encoder(), make_row, explain, takes_dicts, drops_keys))
