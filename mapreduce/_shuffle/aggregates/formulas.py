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
    total, total_denominator = _sum_as_ratio(addends)
    total_of_squares, squares_denominator = _sum_as_ratio(squares)
    numerator = count * total_of_squares * total_denominator**2 - total**2 * squares_denominator
    denominator = count * (count - 1) * squares_denominator * total_denominator**2
    if kind is Decimal:
        if as_deviation:
            digits = decimal.getcontext().prec + 2 + denominator.bit_length() // 6
            numerator, denominator = _square_root(numerator, denominator, 10**digits)
        return Decimal(numerator) / denominator
    if as_deviation:
        return as_float(Fraction(*_square_root(numerator, denominator, 2 ** (60 + denominator.bit_length() // 2))))
    variance = Fraction(numerator, denominator)
    return variance if kind is Fraction else as_float(variance)


def _sum_as_ratio(numbers: Sequence[Any]) -> tuple[int, int]:
    """Return the numerator and denominator of the sum of finite numbers. Fractions take several times as long."""
    ratios = [number.as_integer_ratio() for number in numbers]
    common = math.lcm(*[denominator for _, denominator in ratios])
    return sum(numerator * (common // denominator) for numerator, denominator in ratios), common


def _square_root(numerator: int, denominator: int, scale: int) -> tuple[int, int]:
    """Return a ratio that rounds as this one's square root does, to any step that is a multiple of `2 / scale`.

    If the root is no multiple of `1 / scale`, that is the midpoint of the two multiples around it.
    """
    scaled = numerator * scale**2
    floor = math.isqrt(scaled // denominator)
    is_inexact = floor**2 * denominator != scaled
    return 2 * floor + is_inexact, 2 * scale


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
