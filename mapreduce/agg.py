"""Aggregates: give one as `reduce`, or a dict of them to get a dict. The answer is the same at any sharding.

Each takes an optional field: an index or a name in the value.

>>> from mapreduce import agg, read, run
>>> sales = read.items([("pen", 2), ("ink", 5), ("pen", 4)])
>>> dict(run(lambda sale: [sale], {"n": agg.count(), "mean": agg.mean()}, inputs=sales))
{'ink': {'n': 1, 'mean': 5.0}, 'pen': {'n': 2, 'mean': 3.0}}
"""

from collections.abc import Callable
from typing import Any, SupportsFloat

from ._checks import required_count
from ._shuffle.aggregates import Aggregate, Aggregator, Field, choices, lists, sums

__all__ = [
    "Aggregate",
    "collect",
    "count",
    "count_distinct",
    "first",
    "last",
    "max",
    "mean",
    "median",
    "min",
    "quantile",
    "std",
    "sum",
    "top",
    "var",
]


def count(field: Field = None) -> Aggregator:
    """Count the values or, with a field, those in which it is not None."""
    return sums.Count(field)


def sum(field: Field = None) -> Aggregator:
    """Add up the values: exactly for ints and Decimals, and rounding only once for floats.

    They may also be timedeltas, or NumPy arrays of one shape. None is skipped, and is the result if there is nothing
    to add.
    """
    return sums.Sum(field)


def mean(field: Field = None) -> Aggregator:
    """Divide the sum by the number of values that are not None."""
    return sums.Mean(field)


def var(field: Field = None) -> Aggregator:
    """Find the variance of a sample, as `statistics.variance` does, or None for fewer than two values."""
    return sums.Variance(field)


def std(field: Field = None) -> Aggregator:
    """Find the standard deviation of a sample, as `statistics.stdev` does, or None for fewer than two values."""
    return sums.Deviation(field)


def median(field: Field = None) -> Aggregator:
    """Find the middle value, or the point halfway between the two middle ones. None is skipped."""
    return lists.Median(field)


def quantile(q: float, field: Field = None) -> Aggregator:
    """Find the exact quantile `q`, from 0 to 1, by linear interpolation as `numpy.quantile` does. None is skipped."""
    if not isinstance(q, SupportsFloat) or isinstance(q, bool) or hasattr(q, "__len__"):
        raise TypeError(f"`q` must be one number from 0 to 1, as in agg.quantile(0.95, 'amount'); got {q!r}")
    if not 0 <= float(q) <= 1:
        raise ValueError(f"`q` must be from 0 to 1, such as 0.95 for the 95th percentile; got {q!r}")
    return lists.Quantile(float(q), field)


def count_distinct(field: Field = None) -> Aggregator:
    """Count the different values exactly. They are compared as keys are, and None is skipped."""
    return lists.CountDistinct(field)


def collect(field: Field = None) -> Aggregator:
    """List all the values in input order."""
    return lists.Collect(field)


def min(field: Field = None) -> Aggregator:
    """Find the smallest value. None is skipped."""
    return choices.Min(field)


def max(field: Field = None) -> Aggregator:
    """Find the largest value. None is skipped, and NaN is larger than any number."""
    return choices.Max(field)


def first(field: Field = None) -> Aggregator:
    """Keep the first value in input order."""
    return choices.First(field)


def last(field: Field = None) -> Aggregator:
    """Keep the last value in input order."""
    return choices.Last(field)


def top(k: int, by: Field | Callable[[Any], Any] = None, field: Field = None) -> Aggregator:
    """List the `k` largest values, with ties in input order. `by` is the field or function that ranks a value."""
    return choices.Top(required_count("k", k, 1), by, field)
