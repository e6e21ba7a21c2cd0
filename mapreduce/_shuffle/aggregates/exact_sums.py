"""Add numbers without loss, so that neither the order of the terms nor their grouping changes the sum."""

import datetime
import decimal
import math
import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from ..._encoding.limits import MAX_KEY_DIGITS
from ..._encoding.misuse import short_repr
from ..._types import nanos

if TYPE_CHECKING:
    from .array_sums import ArraySum

EXACT = decimal.Context(prec=decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
_FLOAT_SCALE = 1074  # Every finite float is a whole multiple of 2 ** -_FLOAT_SCALE.


def plain_number(value: Any) -> Any:
    """Return a value as the int, float, Fraction or Decimal that it equals. Raise if it cannot be added exactly."""
    if isinstance(value, decimal.Decimal):
        if value.is_finite() and abs(value.adjusted()) >= MAX_KEY_DIGITS:
            raise ValueError(f"{short_repr(value)} is too large or too small to add exactly")
        return decimal.Decimal("NaN" if value.is_snan() else value)
    for kind in (int, float, Fraction):
        if isinstance(value, kind):
            return kind(value)
    message = f"{short_repr(value)} is a {type(value).__name__}, not a number"
    if isinstance(value, str):
        message += (
            ". Convert it, as read.csv does with `types`. An inferred column stays text if any cell is like N/A or "
            "1.250,50, until `null`, `decimal` or `thousands` says what that means"
        )
    raise TypeError(message)


def number_or_timedelta(value: Any) -> Any:
    """Return a value as the plain number or timedelta that it equals. Raise if it is neither."""
    if isinstance(value, datetime.timedelta):
        return nanos.join(*nanos.split(value))
    return plain_number(value)


def addend(value: Any) -> Any:
    """Return a value as the plain number, timedelta or NumPy array that a sum takes. Raise if it is none of those."""
    if not _is_array(value):
        return number_or_timedelta(value)
    if not value.ndim:
        return number_or_timedelta(value.item())
    from .array_sums import checked_copy

    return checked_copy(value)


def _is_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def is_finite(number: Any) -> bool:
    """Return whether a plain number is neither an infinity nor NaN."""
    if type(number) is decimal.Decimal:
        return number.is_finite()
    return type(number) is not float or math.isfinite(number)


def square(number: Any) -> Any:
    """Return the exact square of a plain number, or 0 if the number is not finite."""
    if not is_finite(number):
        return 0
    if type(number) is decimal.Decimal:
        return EXACT.multiply(number, number)
    if type(number) is float:
        return Fraction(number) ** 2
    return number * number


def divided_sum(addends: Sequence[Any], count: int | None) -> Any:
    """Return the sum of the addends, divided by `count` unless that is None."""
    kinds = set(map(type, addends))
    if kinds == {float} or kinds == {int}:
        try:
            total = math.fsum(addends) if float in kinds else sum(addends)
            return total if count is None else total / count
        except (OverflowError, ValueError):
            pass
    return ExactSum(addends).result(count)


class ExactSum:
    """Keeps an exact running sum for each type of addend, and rounds only in `result`."""

    def __init__(self, addends: Sequence[Any] = ()) -> None:
        # The entry for float sums only infinities and NaN, and the one for timedelta is in nanoseconds.
        self._sums: dict[type, Any] = {}
        self._scaled_floats = 0  # the sum of the finite floats, times 2 ** _FLOAT_SCALE
        self._arrays: dict[tuple[int, ...], ArraySum] = {}  # by shape; only `result` objects to several
        for value in addends:
            self.add(value)

    def add(self, value: Any) -> int:
        """Add a result of `addend`, and return about how many bytes the sum has grown by."""
        kind = type(value)
        sums = self._sums
        if kind is float and math.isfinite(value):
            numerator, denominator = value.as_integer_ratio()
            self._scaled_floats += numerator << (_FLOAT_SCALE + 1 - denominator.bit_length())
            value = 0.0
        elif isinstance(value, datetime.timedelta):
            kind = datetime.timedelta
            value = nanos.to_nanoseconds(value)
        elif _is_array(value):
            return self._add_array(value)
        before = sums.get(kind, 0)
        if kind is decimal.Decimal:
            sums[kind] = EXACT.add(before, value)
        else:
            sums[kind] = before + value
        return int(sums[kind].__sizeof__() - before.__sizeof__())

    def _add_array(self, array: Any) -> int:
        if array.shape not in self._arrays:
            from .array_sums import ArraySum

            self._arrays[array.shape] = ArraySum(array.shape)
        return self._arrays[array.shape].add(array)

    def addends(self) -> list[Any]:
        """Return a few values that have this exact sum, and that keep the types which decide the result's."""
        values = [
            nanos.timedelta_from_nanoseconds(total) if kind is datetime.timedelta else total
            for kind, total in self._sums.items()
        ]
        if self._scaled_floats:
            values.append(Fraction(self._scaled_floats, 1 << _FLOAT_SCALE))
        for array_sum in self._arrays.values():
            values += array_sum.addends()
        return values

    def result(self, count: int | None = None) -> Any:
        """Return the sum or, given the `count` of values, their mean.

        Any float makes the result a float. Otherwise any Fraction makes it a Fraction, and then any Decimal a Decimal.
        """
        sums = self._sums
        if self._arrays:
            if sums:
                raise TypeError("arrays and single values cannot be added together")
            if len(self._arrays) > 1:
                first, second, *_ = sorted(self._arrays)
                raise TypeError(f"arrays of different shapes cannot be added together: {first} and {second}")
            (array_sum,) = self._arrays.values()
            return array_sum.result(count, divided_sum)
        if datetime.timedelta in sums:
            if len(sums) > 1:
                raise TypeError("timedeltas and numbers cannot be added together")
            if count is None:
                return nanos.timedelta_from_nanoseconds(sums[datetime.timedelta])
            return _mean_timedelta(sums[datetime.timedelta], count)

        decimals = sums.get(decimal.Decimal, decimal.Decimal())
        non_finite = sums.get(float, 0.0)
        if not decimals.is_finite():
            if float not in sums:
                return decimals
            non_finite += float(decimals)
        if non_finite:
            return non_finite

        if sums.keys() <= {int, decimal.Decimal} and decimal.Decimal in sums:
            total = EXACT.add(decimals, sums.get(int, 0))
            return total if count is None else total / count
        exact = sum(map(Fraction, self.addends()), Fraction())
        if float in sums:
            rounded = as_float(exact)
            if count is None:
                return rounded
            if math.isfinite(rounded):
                return rounded / count
            return as_float(exact / count)  # The mean may fit in a float although the sum does not.
        if Fraction in sums:
            return exact / (count or 1)
        if count is None:
            return int(exact)
        return as_float(exact / count)


def _mean_timedelta(nanoseconds: int, count: int) -> datetime.timedelta:
    """Divide a sum of timedeltas. Round to the microsecond, as Python does, unless the sum itself is finer."""
    if nanoseconds % 1000:
        return nanos.timedelta_from_nanoseconds(round(Fraction(nanoseconds, count)))
    return round(Fraction(nanoseconds, 1000 * count)) * nanos.MICROSECOND


def as_float(exact: Fraction) -> float:
    """Round to the nearest float, or to an infinity if the number is too large."""
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
