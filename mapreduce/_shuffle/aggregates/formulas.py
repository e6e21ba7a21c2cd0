"""The formulas of the variance and of a quantile, for each type of number."""

import decimal
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from .exact_sums import EXACT, as_float, is_finite


def result_type(kinds: set[type]) -> type:
    """Return the type of a statistic of numbers: Decimal or Fraction if all but the ints are, and otherwise float."""
    others = kinds - {int}
    if others == {Decimal} or others == {Fraction}:
        return others.pop()
    return float


def variance_from_sums(count: int, addends: Sequence[Any], squares: Sequence[Any], *, as_deviation: bool) -> Any:
    """Return the variance of a sample, or its square root, rounded once.

    `addends` have the same exact sum as the sample's numbers, and `squares` as their squares.
    """
    kind = result_type(set(map(type, addends)))
    if not all(map(is_finite, addends)):
        return kind("NaN")
    total = sum(map(Fraction, addends), Fraction())
    result = (count * sum(map(Fraction, squares), Fraction()) - total * total) / (count * (count - 1))
    if kind is Decimal:
        if as_deviation:
            result = _square_root(result, 10 ** (decimal.getcontext().prec + 2 + result.denominator.bit_length()))
        return Decimal(result.numerator) / result.denominator
    if as_deviation:
        return as_float(_square_root(result, 2 ** (60 + result.denominator.bit_length())))
    return result if kind is Fraction else as_float(result)


def _square_root(number: Fraction, scale: int) -> Fraction:
    """Return a number that rounds as the square root does, to any step that is a multiple of `2 / scale`.

    If the root is no multiple of `1 / scale`, that is the midpoint of the two multiples around it.
    """
    scaled = number * scale**2
    floor = math.isqrt(math.floor(scaled))
    is_inexact = floor**2 != scaled
    return Fraction(2 * floor + is_inexact, 2 * scale)


def quantile(q: float, count: int, kind: type, select: Callable[[int], Any]) -> Any:
    """Return a quantile of `count` values, as a `kind`. `select(i)` gives the value at index `i` in ascending order."""
    position: Any
    if kind is Decimal:
        position = EXACT.multiply(Decimal(repr(q)), count - 1)  # so that 0.1 means a tenth
    elif kind is Fraction:
        position = Fraction(repr(q)) * (count - 1)
    else:
        position = q * (count - 1)
    index = math.floor(position)
    weight = position - index
    low = select(index)
    high = select(index + 1) if weight else low
    if kind is float:
        return _between_floats(float(low), float(high), weight) + 0.0  # which makes -0.0 and 0.0 one answer
    if kind in (Decimal, Fraction):
        if low == high:
            return kind(low)
        with decimal.localcontext(EXACT):
            return low * (1 - weight) + high * weight
    return low + (high - low) * weight


def _between_floats(low: float, high: float, weight: float) -> float:
    """Interpolate as `numpy.quantile` does, except that an infinity or a huge gap does not give NaN."""
    if low == high:
        return low
    gap = high - low
    if math.isinf(gap):
        return low * (1 - weight) + high * weight
    if weight < 0.5:
        return low + gap * weight
    return high - gap * (1 - weight)
