"""Render a value as the XML of a cell in an Excel sheet. What Excel could not hold exactly is written as text.

A rendered cell lacks its start, `<c r="A1"`, since its place is not known yet. XlsxWriter is not used for this: it
would do so in one process, and it changes some texts and cuts floats to sixteen digits.
"""

import datetime
import decimal
import math
import numbers
import re
from typing import Any

from ..._types.plain import simplify
from .._text_cells import render_table_cell

# The workbook's styles are numbered from 1, in this order.
NUMBER_FORMATS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.time: "hh:mm:ss"}
_STYLES = {kind: number for number, kind in enumerate(NUMBER_FORMATS, 1)}

_MAX_TEXT_LENGTH = 32_767  # in UTF-16 code units
_EXACT_DIGITS = 15
_DAY_ZERO = datetime.datetime(1899, 12, 30)
_FIRST_DAY = datetime.date(1900, 3, 1)  # before it, Excel's calendar has a day that never was
_NOT_IN_XML = r"\x00-\x08\x0b-\x1f\ufffe\uffff"
# An underscore is escaped wherever it would start an escape, also one that the next escape's underscore would end.
_NEEDS_ESCAPE = re.compile(rf"[&<>{_NOT_IN_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_{_NOT_IN_XML}])")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def render_cell(value: Any) -> str | None:
    """Return a cell's XML, or None for a missing value. Raise if it has no text, or one that is too long."""
    value = simplify(value)
    if value is None:
        return None
    if type(value) is bool:
        return f' t="b"><v>{value:d}</v></c>'
    if isinstance(value, str):
        return _text_cell(value)
    if isinstance(value, float):
        if math.isfinite(value):
            return _number_cell(value)
    elif isinstance(value, numbers.Integral | decimal.Decimal) and _fits_excel_number(value):
        return _number_cell(value)
    elif isinstance(value, datetime.date | datetime.time) and _fits_excel_time(value):
        return _time_cell(value if type(value) in _STYLES else value.to_pydatetime())  # type: ignore[union-attr]
    return _text_cell(value)


def _number_cell(number: Any) -> str:
    return f"><v>{repr(float(number)).removesuffix('.0')}</v></c>"


def _time_cell(value: datetime.date | datetime.time) -> str:
    """Return a cell with the number of days since Excel's day zero."""
    if isinstance(value, datetime.time):
        moment = datetime.datetime.combine(_DAY_ZERO, value)
    elif isinstance(value, datetime.datetime):
        moment = value
    else:
        moment = datetime.datetime.combine(value, datetime.time())
    days = (moment - _DAY_ZERO) / datetime.timedelta(days=1)
    return f' s="{_STYLES[type(value)]}"{_number_cell(days)}'


def _text_cell(value: Any) -> str:
    text = (render_table_cell(value, "strict") or b"").decode()
    if len(text) > _MAX_TEXT_LENGTH // 2 and len(text.encode("utf-16-le")) > 2 * _MAX_TEXT_LENGTH:
        raise ValueError(
            f"a text of {len(text):,} characters is longer than the {_MAX_TEXT_LENGTH:,} that a cell holds"
        )
    opening = "<t>" if text == text.strip() else '<t xml:space="preserve">'
    return f' t="inlineStr"><is>{opening}{_NEEDS_ESCAPE.sub(_escape, text)}</t></is></c>'


def _escape(match: re.Match[str]) -> str:
    return _ENTITIES.get(match[0]) or f"_x{ord(match[0]):04X}_"


def _fits_excel_number(number: Any) -> bool:
    """Return whether an integer or Decimal keeps its exact value in the 15 digits that Excel shows."""
    if isinstance(number, decimal.Decimal) and not number.is_finite():
        return False
    if abs(number) >= 10**_EXACT_DIGITS:
        return False
    return bool(decimal.Decimal(f"{float(number):.{_EXACT_DIGITS}g}") == number)


def _fits_excel_time(value: datetime.date | datetime.time) -> bool:
    """Return whether a date or time has no zone, is in whole milliseconds, and is not too early for Excel."""
    if type(value) not in _STYLES and not hasattr(value, "to_pydatetime"):
        return False
    if isinstance(value, datetime.date) and value.toordinal() < _FIRST_DAY.toordinal():
        return False
    if getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0):
        return False
    return getattr(value, "tzinfo", None) is None
