"""The aggregates that add up a key's values: count, sum, mean, var and std.

They import `exact_sums` only when they need it, since that is slow and the compiled loops do most sums without it.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..._encoding import tags
from .base import Aggregator

if TYPE_CHECKING:
    from ..._native.loops import Codec
    from .exact_sums import ExactSum

_MAX_ADDENDS = 40  # A sum's partial that grows longer than this is condensed.
_MAX_ARRAYS = 8  # So is one with more arrays than this.

SumPartial = list[Any]  # a count, and then some addends that have the same exact sum as the values


class Count(Aggregator):
    """Counts values. A partial is a count."""

    kind = tags.COUNT
    name = "count"

    def start(self, item: Any, codec: "Codec") -> int:
        return int(self.field is None or item is not None)

    def merge(self, partials: Sequence[int], codec: "Codec") -> int:
        return sum(partials)


class _Adding(Aggregator):
    """The base of the aggregates that keep exact sums."""

    def new_exact_sum(self) -> "ExactSum":
        """Return an empty sum, to which the compiled buffer adds what its own sums cannot hold."""
        from .exact_sums import ExactSum

        return ExactSum()


class Sum(_Adding):
    """Adds values exactly. A partial is a `SumPartial`."""

    kind = tags.SUM
    name = "sum"

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        if item is None or type(item) is float or type(item) is int:
            return item
        from .exact_sums import addend

        return addend(item)

    def start(self, item: Any, codec: "Codec") -> SumPartial:
        return [0] if item is None else [1, item]

    def merge(self, partials: Sequence[SumPartial], codec: "Codec") -> SumPartial:
        return _merge_sums(partials)

    def finish(self, partial: SumPartial, codec: "Codec") -> Any:
        from .exact_sums import divided_sum

        count, *addends = partial
        if not count:
            return None
        return divided_sum(addends, count if self.name == "mean" else None)


class Mean(Sum):
    """Averages values. Its partials are those of `Sum`."""

    name = "mean"


class Variance(_Adding):
    """Finds the variance of a sample. A partial is two `SumPartial`s: of the values, and of their squares.

    Both sums are exact, so subtracting one from the other loses nothing, however large the mean is.
    """

    kind = tags.VARIANCE
    name = "var"

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        from .exact_sums import plain_number

        return None if item is None else plain_number(item)

    def square(self, number: Any) -> Any:
        """Return the exact square of an item."""
        from .exact_sums import square

        return square(number)

    def start(self, item: Any, codec: "Codec") -> tuple[SumPartial, SumPartial]:
        if item is None:
            return [0], [0]
        return [1, item], [1, self.square(item)]

    def merge(self, partials: Sequence[tuple[SumPartial, SumPartial]], codec: "Codec") -> tuple[SumPartial, SumPartial]:
        values, squares = zip(*partials, strict=True)
        return _merge_sums(values), _merge_sums(squares)

    def finish(self, partial: tuple[SumPartial, SumPartial], codec: "Codec") -> Any:
        from .formulas import variance_from_sums

        (count, *addends), (_, *squares) = partial
        if count < 2:
            return None
        return variance_from_sums(count, addends, squares, as_deviation=self.name == "std")


class Deviation(Variance):
    """Finds the standard deviation of a sample. Its partials are those of `Variance`."""

    name = "std"


def _merge_sums(partials: Sequence[SumPartial]) -> SumPartial:
    merged = [0]
    for partial in partials:
        merged[0] += partial[0]
        merged += partial[1:]
    limit = _MAX_ARRAYS if hasattr(merged[-1], "shape") else _MAX_ADDENDS
    if len(merged) <= limit:
        return merged
    return [merged[0], *_condense(merged[1:])]


def _condense(addends: list[Any]) -> list[Any]:
    """Return a few addends that have the same exact sum as these.

    For floats, those are the rounded sum, then what the rounding lost, and so on until nothing is left.
    """
    if set(map(type, addends)) == {float}:
        negated: list[float] = []
        with suppress(OverflowError, ValueError):
            while math.isfinite(remainder := math.fsum(addends + negated)):
                if not remainder:
                    return [-term for term in negated] or [0.0]
                negated.append(-remainder)
    from .exact_sums import ExactSum

    return ExactSum(addends).addends()
