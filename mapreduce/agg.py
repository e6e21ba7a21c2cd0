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
    """Count the values or, with a field, those in which it is not None."""
    return aggregates.Count(field)


def sum(field: Field = None) -> Aggregate:
    """Add up the values: exactly for ints and Decimals, and rounding only once for floats.

    None is skipped, and is the result if there is nothing to add.
    """
    return aggregates.Sum(field)


def mean(field: Field = None) -> Aggregate:
    """Divide the sum by the number of values that are not None."""
    return aggregates.Mean(field)


def min(field: Field = None) -> Aggregate:
    """Find the smallest value. None is skipped."""
    return aggregates.Min(field)


def max(field: Field = None) -> Aggregate:
    """Find the largest value. None is skipped, and NaN is larger than any number."""
    return aggregates.Max(field)


def first(field: Field = None) -> Aggregate:
    """Keep the first value in input order."""
    return aggregates.First(field)


def last(field: Field = None) -> Aggregate:
    """Keep the last value in input order."""
    return aggregates.Last(field)


def top(k: int, by: Field | Callable[[Any], Any] = None, field: Field = None) -> Aggregate:
    """List the `k` largest values, with ties in input order. `by` is the field or function that ranks a value."""
    return aggregates.Top(required_count("k", k, 1), by, field)
