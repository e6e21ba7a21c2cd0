"""Times to the nanosecond, as subclasses of Python's own, so that they are the same with or without pandas."""

import datetime
import operator
from collections.abc import Callable
from typing import Any

EPOCH = datetime.datetime(1970, 1, 1)
MICROSECOND = datetime.timedelta(microseconds=1)


def _comparing(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda self, other: compare(split(self), split(other)) if isinstance(other, _TIMES) else NotImplemented


def _adding(combine: Callable[[Any, Any], Any]) -> Any:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _TIMES):
            return NotImplemented
        (a, a_nanos), (b, b_nanos) = split(self), split(other)
        carried, nanos = divmod(combine(a_nanos, b_nanos), 1000)
        return join(combine(a, b) + carried * MICROSECOND, nanos)

    return method


def _keeping(name: str) -> Any:
    return lambda self, *given, **named: join(getattr(split(self)[0], name)(*given, **named), self.nanosecond)


class _Finer:
    nanosecond = 0

    __eq__, __ne__, __lt__, __le__ = map(_comparing, (operator.eq, operator.ne, operator.lt, operator.le))
    __gt__, __ge__ = map(_comparing, (operator.gt, operator.ge))
    __add__ = __radd__ = _adding(operator.add)
    __sub__, __rsub__ = _adding(operator.sub), _adding(lambda a, b: b - a)
    replace, astimezone = _keeping("replace"), _keeping("astimezone")

    def __hash__(self) -> int:
        return hash(split(self)[0])

    def __reduce_ex__(self, protocol: object) -> Any:
        return join, split(self)

    def __repr__(self) -> str:
        return f"{split(self)[0]!r} + {self.nanosecond} ns"

    def isoformat(self, *separator: str) -> str:
        whole, _, rest = split(self)[0].isoformat(*separator, timespec="microseconds").partition(".")
        return f"{whole}.{rest[:6]}{self.nanosecond:03}{rest[6:]}"


class NanoDatetime(_Finer, datetime.datetime):
    pass


class NanoTime(_Finer, datetime.time):
    pass


class NanoTimedelta(_Finer, datetime.timedelta):
    def total_seconds(self) -> float:
        return count_of(self) / 10**9


_TIMES = datetime.datetime, datetime.time, datetime.timedelta
FINER = NanoDatetime, NanoTime, NanoTimedelta


def join(plain: Any, nanos: int) -> Any:
    """A value that has no nanoseconds stays plain."""
    if not nanos:
        return plain
    made = FINER[_TIMES.index(type(plain))](*plain.__reduce_ex__(4)[1])
    made.nanosecond = nanos
    return made


def split(value: Any) -> tuple[Any, int]:
    """The plain value at or before it, and the nanoseconds since. It takes pandas' times too."""
    if type(value) in _TIMES:
        return value, 0
    nanos = getattr(value, "nanosecond", None) or getattr(value, "nanoseconds", 0)
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds), nanos
    clock = datetime.time(value.hour, value.minute, value.second, value.microsecond, value.tzinfo, fold=value.fold)
    return datetime.datetime.combine(value.date(), clock) if isinstance(value, datetime.datetime) else clock, nanos


def count_of(value: Any) -> int:
    """Nanoseconds since 1970, or since midnight, or in all. An aware time counts in UTC."""
    plain, nanos = split(value)
    if isinstance(plain, datetime.time):
        plain = datetime.datetime.combine(EPOCH, plain)
    if isinstance(plain, datetime.datetime):
        plain = plain.replace(tzinfo=None) - EPOCH - (plain.utcoffset() or datetime.timedelta())
    return int(plain // MICROSECOND * 1000 + nanos)


def span_of(nanoseconds: int) -> Any:
    """The timedelta of which `count_of` gives this."""
    microseconds, rest = divmod(nanoseconds, 1000)
    return join(microseconds * MICROSECOND, rest)


def from_numpy(scalar: Any) -> Any:
    """As `.item()`, which gives a bare integer for some times."""
    item = scalar.item()
    if scalar.dtype.kind not in "Mm" or not isinstance(item, int):
        return item
    if not scalar.dtype.name.endswith("[ns]"):
        raise ValueError(f"Python has no time that equals {scalar!r}")
    microseconds, nanos = divmod(item, 1000)
    return join(microseconds * MICROSECOND + (EPOCH if scalar.dtype.kind == "M" else datetime.timedelta()), nanos)
