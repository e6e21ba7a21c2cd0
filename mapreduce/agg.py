"""Aggregates, which summarise the values of each key.

    count, count_distinct       The number of values, and of different values.
    sum, mean                   The exact sum, and the average.
    var, std                    The variance and the standard deviation of a sample.
    median, quantile            The middle value, and any percentile.
    min, max, top               The smallest value, the largest, and a list of the `k` largest.
    first, last, collect        The first value, the last, and a list of all, in input order.
    Aggregate                   The base class of your own aggregates.

Each function returns an aggregate. Pass it to `run` as `reduce`, or pass a dict of aggregates to get a dict for each
key. With a Dataset, pass aggregates to `agg` by name. They are exact, so the answer does not depend on the number of
workers, the shard size or the memory.

Each takes an optional `field`, which is a name or an index in a value that is a dict, tuple, list or object. As in SQL,
None is skipped, except by `first`, `last`, `collect`, and `count` with no field.

Example:
    >>> from mapreduce import Dataset, agg, read, run
    >>> sales = read.items([("pen", 2), ("ink", 5), ("pen", 4)])
    >>> dict(run(lambda sale: [sale], {"n": agg.count(), "mean": agg.mean()}, inputs=sales))
    {'ink': {'n': 1, 'mean': 5.0}, 'pen': {'n': 2, 'mean': 3.0}}
    >>> list(Dataset(sales).group_by(item=0).agg(units=agg.sum(1)))
    [{'item': 'ink', 'units': 5}, {'item': 'pen', 'units': 6}]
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
    """Return an aggregate that counts the values.

    Args:
        field: A name or an index. Only the values in which this field is not None are counted. By default, every value
            is counted, even None.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([{"tip": 2}, {"tip": None}])).agg(rows=agg.count(), tips=agg.count("tip"))
        {'rows': 2, 'tips': 1}
    """
    return sums.Count(field)


def sum(field: Field = None) -> Aggregator:
    """Return an aggregate that adds up the values.

    Ints and Decimals add up exactly. With floats, the exact sum is rounded once, as in `math.fsum`. The values may also
    be timedeltas, or NumPy arrays of one shape. None is skipped. If there is nothing to add, the result is None.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([{"units": 2}, {"units": None}, {"units": 5}])).agg(total=agg.sum("units"))
        {'total': 7}
    """
    return sums.Sum(field)


def mean(field: Field = None) -> Aggregator:
    """Return an aggregate that gives the average of the values.

    It takes the same values as `sum`. None is skipped. If no value is left, the result is None.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([1, None, 4])).agg(mean=agg.mean())
        {'mean': 2.5}
    """
    return sums.Mean(field)


def var(field: Field = None) -> Aggregator:
    """Return an aggregate that gives the variance of a sample, as `statistics.variance` does.

    None is skipped. With fewer than two values, the result is None.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([1, 3, 5])).agg(variance=agg.var())
        {'variance': 4.0}
    """
    return sums.Variance(field)


def std(field: Field = None) -> Aggregator:
    """Return an aggregate that gives the standard deviation of a sample, as `statistics.stdev` does.

    None is skipped. With fewer than two values, the result is None.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([1, 3, 5])).agg(deviation=agg.std())
        {'deviation': 2.0}
    """
    return sums.Deviation(field)


def median(field: Field = None) -> Aggregator:
    """Return an aggregate that gives the middle value, or the point halfway between the two middle values.

    Ints and floats give a float. Decimals and timedeltas keep their type. None is skipped. If no value is left, the
    result is None.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([1, 2, 3, 100])).agg(median=agg.median())
        {'median': 2.5}
    """
    return lists.Median(field)


def quantile(q: float, field: Field = None) -> Aggregator:
    """Return an aggregate that gives an exact quantile, or percentile, of the values.

    Between two values it interpolates linearly, as `numpy.quantile` does. It takes the same values as `median`. None is
    skipped. If no value is left, the result is None.

    Args:
        q: A number from 0 to 1, such as 0.95 for the 95th percentile.
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([2, 4, 9])).agg(p75=agg.quantile(0.75))
        {'p75': 6.5}
    """
    if not isinstance(q, SupportsFloat) or isinstance(q, bool) or hasattr(q, "__len__"):
        raise TypeError(f"`q` must be one number from 0 to 1, as in agg.quantile(0.95, 'amount'); got {q!r}")
    if not 0 <= float(q) <= 1:
        raise ValueError(f"`q` must be from 0 to 1, such as 0.95 for the 95th percentile; got {q!r}")
    return lists.Quantile(float(q), field)


def count_distinct(field: Field = None) -> Aggregator:
    """Return an aggregate that counts the different values exactly.

    The values must be valid keys for `emit`. Equal values, such as 1 and 1.0, count once. None is skipped.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items(["pen", "ink", "pen", None])).agg(kinds=agg.count_distinct())
        {'kinds': 2}
    """
    return lists.CountDistinct(field)


def collect(field: Field = None) -> Aggregator:
    """Return an aggregate that lists all the values in input order, including None. Each list must fit in memory.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([3, None, 1])).agg(all=agg.collect())
        {'all': [3, None, 1]}
    """
    return lists.Collect(field)


def min(field: Field = None) -> Aggregator:
    """Return an aggregate that gives the smallest value.

    The values must be valid keys for `emit`. None is skipped. If no value is left, the result is None.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([3, None, 1])).agg(smallest=agg.min())
        {'smallest': 1}
    """
    return choices.Min(field)


def max(field: Field = None) -> Aggregator:
    """Return an aggregate that gives the largest value.

    The values must be valid keys for `emit`. NaN is larger than any number. None is skipped. If no value is left, the
    result is None.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items([3, None, 1])).agg(largest=agg.max())
        {'largest': 3}
    """
    return choices.Max(field)


def first(field: Field = None) -> Aggregator:
    """Return an aggregate that gives the first value in input order, even if it is None.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items(["b", "c", "a"])).agg(first=agg.first())
        {'first': 'b'}
    """
    return choices.First(field)


def last(field: Field = None) -> Aggregator:
    """Return an aggregate that gives the last value in input order, even if it is None.

    Args:
        field: The name or index of the field to use in each value. By default, the whole value is used.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> Dataset(read.items(["b", "c", "a"])).agg(last=agg.last())
        {'last': 'a'}
    """
    return choices.Last(field)


def top(k: int, by: Field | Callable[[Any], Any] = None, field: Field = None) -> Aggregator:
    """Return an aggregate that lists the `k` largest values, in descending order. Ties keep their input order.

    Args:
        k: The most values to list.
        by: What to rank a value by: the name or index of a field, or a function of the value. For the smallest values,
            give a function that negates the rank. A value whose rank is None is skipped.
        field: The name or index of the field to list. By default, whole values are listed. Without `by`, this field is
            also the rank.

    Example:
        >>> from mapreduce import Dataset, agg, read
        >>> items = read.items([{"name": "pen", "price": 3}, {"name": "ink", "price": 9}, {"name": "cup", "price": 5}])
        >>> Dataset(items).agg(dearest=agg.top(2, by="price", field="name"), prices=agg.top(2, field="price"))
        {'dearest': ['ink', 'cup'], 'prices': [9, 5]}
    """
    return choices.Top(required_count("k", k, 1), by, field)
