"""Text as a typed value: exactly, or else an error that says what was expected."""

import datetime
import decimal
import re
import sys
import types
import typing
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from .._shuffle.misuse import brief
from .._values import nanos

Converter = Callable[[str], Any]

_STRICT = decimal.Context(traps=[decimal.InvalidOperation])  # whatever the user's context lets pass
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)
_FINE = re.compile(r"[.,]\d{6}(\d+)")
_DURATION = re.compile(r"(-?)P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d{1,9}))?S)?)?")
_CLOCK = re.compile(r"(-?)(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d)(?:\.(\d{1,9}))?")
_GROUPED = re.compile(r"\d[,' \xa0\u202f]\d|\d\.\d+\.\d")


def _number(kind: Callable[..., Any], *more: Any) -> Converter:
    def convert(text: str) -> Any:
        if "_" in text:  # which Python takes for nothing, so that 2024_01 would be a number
            raise ValueError
        return kind(text, *more)

    return convert


def _moment(kind: Any) -> Converter:
    def convert(text: str) -> Any:
        value, fine = kind.fromisoformat(text.strip()), _FINE.search(text)
        if fine and fine[1][3:].strip("0"):
            raise ValueError
        return nanos.join(value, int(fine[1][:3].ljust(3, "0"))) if fine else value

    return convert


def _duration(text: str) -> Any:
    found = _DURATION.fullmatch(text.strip()) or _CLOCK.fullmatch(text.strip())
    if found is None or (found.re is _CLOCK and found[1] and found[2]):  # tools disagree on what that minus covers
        raise ValueError
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups()[1:5])
    count = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**9 + int((found[6] or "").ljust(9, "0"))
    return nanos.span_of(-count if found[1] else count)


def _json(kind: type) -> Converter:
    def convert(text: str) -> Any:
        import json

        if not isinstance(value := json.loads(text), kind):
            raise ValueError
        return value

    return convert


def _uuid(text: str) -> Any:
    import uuid  # which is slow to load

    return uuid.UUID(text.strip())


_KNOWN: dict[Any, tuple[Converter, str]] = {
    str: (str, "text"),
    int: (_number(int), "an int"),
    float: (_number(float), "a float"),
    decimal.Decimal: (_number(decimal.Decimal, _STRICT), "a Decimal"),
    bool: (lambda text: _TRUTHS[text.strip().lower()], "true or false"),
    datetime.date: (lambda text: datetime.date.fromisoformat(text.strip()), "a date such as 2024-12-31"),
    datetime.datetime: (_moment(datetime.datetime), "a datetime such as 2024-12-31 23:59:00"),
    datetime.time: (_moment(datetime.time), "a time such as 23:59:00"),
    datetime.timedelta: (_duration, "a timedelta such as PT90S or 0:01:30"),
    _uuid: (_uuid, "a UUID"),
    list: (_json(list), "a JSON array"),
    dict: (_json(dict), "a JSON object"),
}
BY_NAME = {"UUID" if kind is _uuid else kind.__name__: kind for kind in _KNOWN}
NUMBERS = int, float, decimal.Decimal


def checked_converter(column: str, given: Any) -> Converter:
    """It also takes a type as a schema spells it, such as `int | None` or `list[str]`."""
    origin, inner = typing.get_origin(given), set(typing.get_args(given)) - {type(None)}
    if origin in (types.UnionType, typing.Union) and len(inner) == 1:
        return checked_converter(column, inner.pop())
    kind = origin or given
    if not callable(kind) or kind in (tuple, set, frozenset, bytes, types.UnionType, typing.Union):
        raise TypeError(
            f"`types` has {given!r} for the column {column!r}; "
            f"give one of {', '.join(BY_NAME)}, or a function of the text"
        )
    return _uuid if kind is getattr(sys.modules.get("uuid"), "UUID", None) else kind


def converted(cells: Sequence[str], kind: Converter, refuse: Callable[[int, str], object]) -> list[Any]:
    """`refuse` takes the index of each cell that does not convert, and why. An empty cell is None."""
    convert, expected = _KNOWN.get(kind, (kind, "")) if isinstance(kind, type) or kind is _uuid else (kind, "")
    if (kind is int or kind is float) and "_" not in "".join(cells):
        with suppress(ValueError):
            return list(map(kind, cells))
    values = []
    for text in cells:
        try:
            values.append(convert(text) if (text if kind is str else text.strip()) else None)
        except Exception as error:
            refuse(len(values), _why(text, kind, expected, error))
            values.append(None)
    return values


def _why(text: str, kind: Converter, expected: str, error: Exception) -> str:
    if not expected:
        name = getattr(kind, "__name__", "its converter")
        return f"holds {brief(text)}, on which {name} raised {type(error).__name__}: {str(error)[:200]}"
    advice = "To take it, give `types` a function of your own"
    if kind in NUMBERS and _GROUPED.search(text):
        advice = f"It has a decimal comma or a thousands separator, and only you know which. {advice}"
    return f"holds {brief(text)}, which is not {expected}. {advice}"
