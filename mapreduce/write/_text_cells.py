"""Render one value as the UTF-8 text of a cell, for TSV, CSV, plain lines, spreadsheets and folder names."""

import datetime
import decimal
from collections.abc import Callable
from typing import Any

from .._types.plain import simplify
from ._json_encoding import encode_with_json_module, nearest_json_value, value_encoder

_MAX_PLAIN_DIGITS = 100  # a Decimal that needs more zeros keeps its exponent
_TSV_ESCAPES = {b"\\": b"\\\\", b"\t": b"\\t", b"\n": b"\\n", b"\r": b"\\r"}


def render_cell(escape: Callable[[bytes], bytes], value: Any, errors: str) -> bytes:
    """Return text, bytes and floats as they are, and any other value as JSON.

    Only text and bytes pass through `escape`; give `bytes` to leave them unescaped. `errors` is as in `str.encode`.
    """
    if isinstance(value, str):
        return escape(str.encode(value, "utf-8", errors))
    if isinstance(value, bytes):
        return escape(value)
    if isinstance(value, float):
        return float.__repr__(value).encode()
    if value is None or isinstance(value, int):
        return encode_with_json_module(value)
    if isinstance(value, list | tuple | dict):
        return value_encoder()(value)
    return render_cell(escape, nearest_json_value(value), errors)


def render_table_cell(value: Any, errors: str) -> bytes | None:
    """Return a cell's unescaped text, or None for a missing value.

    The text is meant for tools that infer a column's type from it, so a Decimal is written without an exponent.
    """
    if type(value) is str:
        return value.encode("utf-8", errors)
    if type(value) is list or type(value) is dict:
        return value_encoder()(value)
    if type(value) is datetime.datetime or type(value) is datetime.time:
        return value.isoformat().encode()
    value = simplify(value)
    if isinstance(value, bytes | bytearray):
        raise TypeError("text cannot hold bytes; decode them, or write Parquet")
    if isinstance(value, decimal.Decimal) and abs(value.adjusted()) < _MAX_PLAIN_DIGITS:
        return f"{value:f}".encode()
    if value is None:
        return None
    return render_cell(bytes, value, errors)


def escape_tsv(text: bytes) -> bytes:
    """Replace each backslash, tab, line feed and carriage return with its two-character escape."""
    for special, escape in _TSV_ESCAPES.items():
        text = text.replace(special, escape)
    return text
