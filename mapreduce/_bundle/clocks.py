"""Where a job asks for the date or the time. No audit event shows that, so its bytecode and its data must."""

import datetime
import time
from functools import lru_cache
from types import BuiltinMethodType, CodeType, MethodType
from typing import Any

from .bytecode import codes_in, steps_of

KIND = "clock"
_OF_ANYTHING = "now", "utcnow", "today"
# With their number of arguments; given one more, they only convert a time.
_OF_THE_TIME_MODULE = {"time": 0, "time_ns": 0, "localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}


def readings_in(outermost: CodeType) -> set[str]:
    """Each is "date" or "time", and the name of a function."""
    return {
        f"{what} that `{code.co_qualname}` reads"
        for code in codes_in(outermost)
        if not set(code.co_names).isdisjoint((*_OF_ANYTHING, *_OF_THE_TIME_MODULE))
        for what in _asked_by(code)
    }


def readings_by(function: BuiltinMethodType | MethodType) -> set[str]:
    """Of one that the job holds, as under another name or as a default."""
    owner: Any = function.__self__
    name = getattr(function, "__name__", "")
    if function in (time.time, time.time_ns) or (name in _OF_ANYTHING and isinstance(owner, type)):
        return {f"{'date' if owner is datetime.date else 'time'} that `{owner.__name__}.{name}` reads"}
    return set()


@lru_cache(maxsize=4096)
def _asked_by(code: CodeType) -> frozenset[str]:
    steps, found = steps_of(code), set()
    for at, step in enumerate(steps):
        is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if is_attribute and step.argval in _OF_ANYTHING:
            found.add("date" if (steps[at - 1].argval, step.argval) == ("date", "today") else "time")
        may_be_its = steps[at - 1].argval == "time" if is_attribute else step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        if may_be_its and (count := _OF_THE_TIME_MODULE.get(step.argval)) is not None:
            call = steps[min(at + 1 + count, len(steps) - 1)]
            is_sure = is_attribute and step.argval.startswith("time")  # even if it is only passed on
            found.update(["time"] * (is_sure or (call.opname, call.arg) == ("CALL", count)))
    return frozenset(found)


def stamp(reading: str) -> str | None:
    """None for one that is never the same again."""
    return time.strftime("%F") if reading.startswith("date") else None
