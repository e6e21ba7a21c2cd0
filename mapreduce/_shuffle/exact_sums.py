"""Sums that lose nothing, so that neither the order of their terms nor their grouping matters."""

import datetime
import decimal
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from .._encoding.limits import MAX_KEY_DIGITS
from .._encoding.misuse import short_repr
from .._types import nanos

ACTIVITY = "reduce"  # for the report

_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
_SMALLEST = 1074  # every float is a whole number of 2 ** -_SMALLEST


def addend(value: Any) -> Any:
    """The plain number or timedelta that it is."""
    if isinstance(value, decimal.Decimal):
        if value.is_finite() and abs(value.adjusted()) >= MAX_KEY_DIGITS:
            raise ValueError(f"{short_repr(value)} is too large or too small to add exactly")
        return decimal.Decimal(value)
    for kind in (int, float, Fraction):
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, datetime.timedelta):
        return nanos.join(*nanos.split(value))
    advice = ". Convert it, as read.csv does with `types`" if isinstance(value, str) else ""
    raise TypeError(f"{short_repr(value)} is a {type(value).__name__}, not a number{advice}")


class Total:
    def __init__(self, addends: Sequence[Any] = ()) -> None:
        self._sums: dict[type, Any] = {}  # float has only infinities and NaN
        self._binary = 0  # the finite floats
        for one in addends:
            self.add(one)

    def add(self, value: Any) -> int:
        """Returns about how many bytes it has grown by."""
        kind, sums = type(value), self._sums
        if kind is float and math.isfinite(value):
            numerator, denominator = value.as_integer_ratio()
            self._binary += numerator << _SMALLEST + 1 - denominator.bit_length()
            value = 0.0
        elif isinstance(value, datetime.timedelta):
            kind, value = datetime.timedelta, nanos.count_of(value)
        before = sums.get(kind, 0)
        sums[kind] = _EXACT.add(before, value) if kind is decimal.Decimal else before + value
        return int(sums[kind].__sizeof__() - before.__sizeof__())

    def addends(self) -> list[Any]:
        found = [nanos.span_of(it) if kind is datetime.timedelta else it for kind, it in self._sums.items()]
        return [*found, Fraction(self._binary, 1 << _SMALLEST)] if self._binary else found

    def result(self, count: int | None = None) -> Any:
        """Their sum or, with `count`, their mean."""
        sums = self._sums
        if datetime.timedelta in sums:
            if len(sums) > 1:
                raise TypeError("timedeltas and numbers cannot be added together")
            return (
                nanos.span_of(sums[datetime.timedelta])
                if count is None
                else _mean_span(sums[datetime.timedelta], count)
            )
        decimals = sums.get(decimal.Decimal, decimal.Decimal())
        if not decimals.is_finite() and float not in sums:
            return decimals
        if special := sums.get(float, 0.0) + (0.0 if decimals.is_finite() else float(decimals)):
            return special
        if sums.keys() <= {int, decimal.Decimal} and decimal.Decimal in sums:
            total = _EXACT.add(decimals, sums.get(int, 0))
            return total if count is None else total / count
        exact = sum(map(Fraction, self.addends()), Fraction())
        if float in sums:
            rounded = _as_float(exact)
            return rounded if count is None else rounded / count if math.isfinite(rounded) else _as_float(exact / count)
        if Fraction in sums:
            return exact / (count or 1)
        return int(exact) if count is None else _as_float(exact / count)


def _mean_span(nanoseconds: int, count: int) -> Any:
    """To the microsecond, as Python divides, unless the sum is finer."""
    if nanoseconds % 1000:
        return nanos.span_of(round(Fraction(nanoseconds, count)))
    return round(Fraction(nanoseconds, 1000 * count)) * nanos.MICROSECOND


def _as_float(exact: Fraction) -> float:
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
