"""Aggregates: give one as `reduce`, or a dict of them to get a dict. They fold on the map side.

Each takes an optional field: an index or a name in the value.

>>> from mapreduce import agg, read, run
>>> sales = read.items([("pen", 2), ("ink", 5), ("pen", 4)])
>>> dict(run(lambda sale: [sale], {"n": agg.count(), "mean": agg.mean()}, inputs=sales))
{'ink': {'n': 1, 'mean': 5.0}, 'pen': {'n': 2, 'mean': 3.0}}
"""

from collections.abc import Callable
from typing import Any

from ._checks import required_count
from ._shuffle import aggregates
from ._shuffle.aggregates import Aggregate, Field

__all__ = ["count", "first", "last", "max", "mean", "min", "sum", "top"]


def count(field: Field = None) -> Aggregate:
    """The number of values; with a field, of those where it is not None."""
    return aggregates.Count(field)


def sum(field: Field = None) -> Aggregate:
    """Exact for ints and Decimals, and rounded once for floats. None is passed over, and is the sum of nothing."""
    return aggregates.Sum(field)


def mean(field: Field = None) -> Aggregate:
    """The sum, divided by the number of values that are not None."""
    return aggregates.Mean(field)


def min(field: Field = None) -> Aggregate:
    """The smallest value. None is passed over."""
    return aggregates.Min(field)


def max(field: Field = None) -> Aggregate:
    """The largest value. None is passed over, and NaN is larger than any number."""
    return aggregates.Max(field)


def first(field: Field = None) -> Aggregate:
    """The first value in input order."""
    return aggregates.First(field)


def last(field: Field = None) -> Aggregate:
    """The last value in input order."""
    return aggregates.Last(field)


def top(k: int, by: Field | Callable[[Any], Any] = None, field: Field = None) -> Aggregate:
    """A list of the `k` largest, with ties in input order. `by` is the field or function that ranks a value."""
    return aggregates.Top(required_count("k", k, 1), by, field)
