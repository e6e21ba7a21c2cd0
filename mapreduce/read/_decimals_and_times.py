"""Convert text to Decimals, dates and times.

These are apart from `_converters.py` so that a file of text, ints and floats need not pay for their imports.
"""

import datetime
import decimal
import re
from collections.abc import Callable
from typing import Any

from .._types import nanos

_STRICT = decimal.Context(traps=[decimal.InvalidOperation])
_BEYOND_MICROSECONDS = re.compile(r"[.,]\d{6}(\d+)")
# Both have these groups: sign, days, hours, minutes, seconds and fraction.
_ISO_DURATION = re.compile(r"(-?)P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d{1,9}))?S)?)?")
_CLOCK_DURATION = re.compile(r"(-?)(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d)(?:\.(\d{1,9}))?")


def strict_decimal(text: str) -> decimal.Decimal:
    """Convert to a Decimal. Raise for text that is not a number, even if the user's context would make it NaN."""
    return decimal.Decimal(text, _STRICT)


def _date(text: str) -> datetime.date:
    return datetime.date.fromisoformat(text.strip())


def _keeping_nanoseconds(kind: type[datetime.datetime] | type[datetime.time]) -> Callable[[str], object]:
    """Return a converter from ISO 8601 that keeps nanoseconds, and refuses any finer digits but zeros."""

    def convert(text: str) -> object:
        value = kind.fromisoformat(text.strip())
        match = _BEYOND_MICROSECONDS.search(text)
        if match is None:
            return value
        digits = match[1]
        if digits[3:].strip("0"):
            raise ValueError
        return nanos.join(value, int(digits[:3].ljust(3, "0")))

    return convert


def _duration(text: str) -> object:
    match = _ISO_DURATION.fullmatch(text.strip()) or _CLOCK_DURATION.fullmatch(text.strip())
    if match is None:
        raise ValueError
    sign, *parts, fraction = match.groups()
    # Tools disagree on what the minus in "-1 day, 2:00:00" covers.
    if match.re is _CLOCK_DURATION and sign and parts[0]:
        raise ValueError
    days, hours, minutes, seconds = (int(part or 0) for part in parts)
    nanoseconds = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**9 + int((fraction or "").ljust(9, "0"))
    return nanos.timedelta_from_nanoseconds(-nanoseconds if sign else nanoseconds)


def by_format(type_name: str, time_format: str) -> Callable[[str], object]:
    """Return a converter to a date, a datetime or a time, from text in a format of `strptime`."""

    def convert(text: str) -> object:
        value = datetime.datetime.strptime(text.strip(), time_format)
        if type_name == "date":
            return value.date()
        return value.timetz() if type_name == "time" else value

    return convert


# For each type: its converter, and a description of the text that it expects.
TIME_CONVERSIONS: dict[Any, tuple[Callable[[str], object], str]] = {
    datetime.date: (_date, "a date such as 2024-12-31"),
    datetime.datetime: (_keeping_nanoseconds(datetime.datetime), "a datetime such as 2024-12-31 23:59:00"),
    datetime.time: (_keeping_nanoseconds(datetime.time), "a time such as 23:59:00"),
    datetime.timedelta: (_duration, "a timedelta such as PT90S or 0:01:30"),
}
