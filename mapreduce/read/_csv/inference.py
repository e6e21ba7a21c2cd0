"""Choose a column's type from the forms that its cells have, such that no value changes.

A cell has a form other than text only if its value, written out again, would say the same. So `007`, `+44`, `1E5` and a
number with more digits than a float holds are text. `CellParser.forms` finds the common forms in compiled code.
"""

import enum
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from .._converters import Converter, converters_by_name
from .._spelling import Spelling

_INT = re.compile(r"-?[1-9][0-9]{0,18}|0")
_LONG_INT_OR_CODE = re.compile(r"-?[1-9][0-9]*|-?[0-9]+[eE][0-9]+")
_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)?(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")
_DATETIME = re.compile(
    r"(\d{4})-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,9})?)?(Z|[-+]\d\d(:?[0-5]\d)?)?)?", re.ASCII
)
_NANOSECOND_YEARS = range(1678, 2262)  # the whole years that 64 bits of nanoseconds reach


class Form(enum.IntFlag):
    """The forms that cells may have. A null has none."""

    BOOL = enum.auto()
    INT = enum.auto()
    LARGE_INT = enum.auto()  # of up to 64 bits, but more than a float holds
    FLOAT = enum.auto()
    NOT_FINITE = enum.auto()
    DATE = enum.auto()
    NAIVE = enum.auto()
    AWARE = enum.auto()
    NANOSECONDS = enum.auto()  # this and the next come with one of the three above
    DISTANT = enum.auto()
    TEXT = enum.auto()


# The types, narrowest first, with the forms that each can hold.
_TYPES = (
    ("bool", Form.BOOL),
    ("int", Form.INT | Form.LARGE_INT),
    ("float", Form.INT | Form.FLOAT | Form.NOT_FINITE),
    ("date", Form.DATE | Form.DISTANT),
    ("datetime", Form.DATE | Form.NAIVE | Form.DISTANT),
    ("datetime", Form.DATE | Form.NAIVE | Form.NANOSECONDS),
    ("datetime", Form.AWARE | Form.DISTANT),
    ("datetime", Form.AWARE | Form.NANOSECONDS),
)


@cache
def is_text(forms: int) -> bool:
    """Return whether only `str` holds cells of these forms, whatever other cells there are."""
    return all(forms | int(held) != held for _, held in _TYPES)


def type_name_for(forms: int) -> str:
    """Return the name of the narrowest type that holds cells of all these forms."""
    if forms in (0, Form.NOT_FINITE):  # "Nan" alone is more likely a name than a number
        return "str"
    return next((name for name, held in _TYPES if forms | int(held) == held), "str")


def converter_for(forms: int) -> Converter:
    """Return the narrowest type that holds cells of all these forms."""
    name = type_name_for(forms)
    basic: dict[str, Converter] = {"str": str, "bool": bool, "int": int, "float": float}  # these need no import
    return basic.get(name) or converters_by_name()[name]


def forms_of(texts: Iterable[str], spelling: Spelling) -> int:
    """Return all the forms that these cells have. It stops at the first that is text."""
    forms = 0
    for text in texts:
        if text.strip(" ") and not spelling.is_null_marker(text):
            form = _form_of(text.strip(" "), spelling)
            forms |= int(form)
            if form == Form.TEXT:
                break
    return forms


def _form_of(text: str, spelling: Spelling) -> Form:
    if not text.isascii() and not spelling.thousands:
        return Form.TEXT
    word = text.lower()
    if word in ("true", "false"):
        return Form.BOOL
    if word.removeprefix("-") in ("nan", "inf", "infinity"):
        return Form.NOT_FINITE
    with suppress(ValueError, ArithmeticError):
        if match := _DATETIME.fullmatch(text):
            return _form_of_time(text, year=int(match[1]), has_clock=bool(match[2]))
        if text == text.strip():
            return _form_of_number(spelling.plain_number(text))
    return Form.TEXT


def _form_of_number(text: str) -> Form:
    if _INT.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return Form.INT if abs(int(text)) < 2**53 else Form.LARGE_INT
    if _LONG_INT_OR_CODE.fullmatch(text) or not _FLOAT.fullmatch(text):
        return Form.TEXT
    written_again = repr(float(text))
    if written_again == text:
        return Form.FLOAT
    from .._decimals_and_times import strict_decimal

    return Form.FLOAT if strict_decimal(written_again) == strict_decimal(text) else Form.TEXT


def _form_of_time(text: str, *, year: int, has_clock: bool) -> Form:
    import datetime

    from .._decimals_and_times import TIME_CONVERSIONS

    convert, _ = TIME_CONVERSIONS[datetime.datetime]
    value = convert(text)
    form = Form.DATE
    if has_clock:
        form = Form.AWARE if getattr(value, "tzinfo", None) else Form.NAIVE
    if getattr(value, "nanosecond", 0):
        form |= Form.NANOSECONDS
    return form if year in _NANOSECOND_YEARS else form | Form.DISTANT
