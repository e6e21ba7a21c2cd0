"""The converters whose imports a file of text, ints and floats can do without."""

import datetime
import decimal
import re
from collections.abc import Callable
from typing import Any

from .._encoding import tags
from .._types import nanos

_STRICT = decimal.Context(traps=[decimal.InvalidOperation])  # whatever the user's context lets pass
_FINE = re.compile(r"[.,]\d{6}(\d+)")
_DURATION = re.compile(r"(-?)P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d{1,9}))?S)?)?")
_CLOCK = re.compile(r"(-?)(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d)(?:\.(\d{1,9}))?")


def strict_decimal(text: str) -> decimal.Decimal:
    return decimal.Decimal(text, _STRICT)


def _moment(kind: Any) -> Callable[[str], Any]:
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


TIMES = {
    datetime.date: (lambda text: datetime.date.fromisoformat(text.strip()), "a date such as 2024-12-31", tags.DAYS),
    datetime.datetime: (_moment(datetime.datetime), "a datetime such as 2024-12-31 23:59:00", None),
    datetime.time: (_moment(datetime.time), "a time such as 23:59:00", None),
    datetime.timedelta: (_duration, "a timedelta such as PT90S or 0:01:30", None),
}
