"""Represent times to the nanosecond, as subclasses of Python's own, so that they are the same with or without pandas.

A *plain* time is an exact `datetime`, `time` or `timedelta`. `split` and `join` convert between any time and a plain
one with its extra nanoseconds.
"""

import datetime
import operator
from collections.abc import Callable
from typing import Any

EPOCH = datetime.datetime(1970, 1, 1)
MICROSECOND = datetime.timedelta(microseconds=1)
PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}  # the nanoseconds in each of Arrow's units


def _comparison_method(compare: Callable[[Any, Any], bool]) -> Any:
    """Return a comparison method that takes nanoseconds into account."""

    def method(self: object, other: object) -> Any:
        if not isinstance(other, _TIMES):
            return NotImplemented
        return compare(split(self), split(other))

    return method


def _arithmetic_method(combine: Callable[[Any, Any], Any]) -> Any:
    """Return a method for addition or subtraction that carries nanoseconds over into microseconds."""

    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _TIMES):
            return NotImplemented
        a, a_nanos = split(self)
        b, b_nanos = split(other)
        carried, nanos = divmod(combine(a_nanos, b_nanos), 1000)
        return join(combine(a, b) + carried * MICROSECOND, nanos)

    return method


def _delegating_method(name: str) -> Any:
    """Return a method that calls the plain time's method of this name, and keeps the nanoseconds."""

    def method(self: "_NanosecondMixin", *given: object, **named: object) -> Any:
        plain, _ = split(self)
        return join(getattr(plain, name)(*given, **named), self.nanosecond)

    return method


class _NanosecondMixin:
    """Adds a `nanosecond` attribute, from 0 to 999, to one of Python's time classes."""

    nanosecond = 0

    __eq__ = _comparison_method(operator.eq)
    __ne__ = _comparison_method(operator.ne)
    __lt__ = _comparison_method(operator.lt)
    __le__ = _comparison_method(operator.le)
    __gt__ = _comparison_method(operator.gt)
    __ge__ = _comparison_method(operator.ge)
    __add__ = __radd__ = _arithmetic_method(operator.add)
    __sub__ = _arithmetic_method(operator.sub)
    __rsub__ = _arithmetic_method(lambda a, b: b - a)
    replace = _delegating_method("replace")
    astimezone = _delegating_method("astimezone")

    def __hash__(self) -> int:
        return hash(split(self)[0])

    def __reduce_ex__(self, protocol: object) -> Any:
        return join, split(self)

    def __repr__(self) -> str:
        return f"{split(self)[0]!r} + {self.nanosecond} ns"

    def isoformat(self, *separator: str) -> str:
        """Return the time in ISO 8601 format, with nine digits after the point."""
        whole, _, rest = split(self)[0].isoformat(*separator, timespec="microseconds").partition(".")
        return f"{whole}.{rest[:6]}{self.nanosecond:03}{rest[6:]}"


class NanoDatetime(_NanosecondMixin, datetime.datetime):
    """A datetime that also has nanoseconds."""


class NanoTime(_NanosecondMixin, datetime.time):
    """A time of day that also has nanoseconds."""


class NanoTimedelta(_NanosecondMixin, datetime.timedelta):
    """A timedelta that also has nanoseconds."""

    def total_seconds(self) -> float:
        return to_nanoseconds(self) / 10**9


_TIMES = datetime.datetime, datetime.time, datetime.timedelta
NANOSECOND_TYPES = NanoDatetime, NanoTime, NanoTimedelta


def join(plain: Any, nanos: int) -> Any:
    """Return a plain time with nanoseconds added, or the plain time itself if there are none.

    Pickles of such times call this function by name.
    """
    if not nanos:
        return plain
    value_with_nanos = NANOSECOND_TYPES[_TIMES.index(type(plain))](*plain.__reduce_ex__(4)[1])
    value_with_nanos.nanosecond = nanos
    return value_with_nanos


def split(value: Any) -> tuple[Any, int]:
    """Return the plain time at or just before a value, and the nanoseconds since. It accepts pandas' times too."""
    if type(value) in _TIMES:
        return value, 0
    nanos = getattr(value, "nanosecond", None) or getattr(value, "nanoseconds", 0)
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds), nanos
    clock = datetime.time(value.hour, value.minute, value.second, value.microsecond, value.tzinfo, fold=value.fold)
    if isinstance(value, datetime.datetime):
        return datetime.datetime.combine(value.date(), clock), nanos
    return clock, nanos


def to_nanoseconds(value: Any) -> int:
    """Return the nanoseconds since 1970 for a datetime, since midnight for a time, or in all for a timedelta.

    An aware value counts in UTC.
    """
    plain, nanos = split(value)
    if isinstance(plain, datetime.time):
        plain = datetime.datetime.combine(EPOCH, plain)
    if isinstance(plain, datetime.datetime):
        plain = plain.replace(tzinfo=None) - EPOCH - (plain.utcoffset() or datetime.timedelta())
    return int(plain // MICROSECOND * 1000 + nanos)


def timedelta_from_nanoseconds(nanoseconds: int) -> datetime.timedelta:
    """Return the timedelta that lasts this many nanoseconds."""
    microseconds, rest = divmod(nanoseconds, 1000)
    return join(microseconds * MICROSECOND, rest)  # type: ignore[no-any-return]


def from_numpy(scalar: Any) -> Any:
    """Convert a NumPy scalar as `.item()` does, except for the times that it turns into bare integers.

    One in nanoseconds keeps them, and any other raises ValueError.
    """
    item = scalar.item()
    if scalar.dtype.kind not in "Mm" or not isinstance(item, int):
        return item
    if not scalar.dtype.name.endswith("[ns]"):
        raise ValueError(f"Python has no time that equals {scalar!r}")
    microseconds, nanos = divmod(item, 1000)
    if scalar.dtype.kind == "M":
        return join(EPOCH + microseconds * MICROSECOND, nanos)
    return join(microseconds * MICROSECOND, nanos)
