"""agg.var, std, median, quantile, count_distinct and collect, against `statistics` and NumPy."""

import datetime
import math
import random
import statistics
from decimal import Decimal
from fractions import Fraction

import numpy
import pytest
from aggregating import both, budgets, shuffled
from hypothesis import given, settings
from hypothesis import strategies as st
from support import emit_pair

from mapreduce import agg, emit, emit_many, read
from mapreduce._native import _compiled

_floats = st.floats(-1e150, 1e150)
_decimals = st.decimals(-1e6, 1e6, places=2) | st.decimals(-1e20, 1e20, places=15)
_numbers = st.sampled_from(
    [
        _floats,
        st.floats(-100, 100) | st.integers(-100, 100),
        st.floats(1e15, 1e15 + 9),  # a large mean and a small spread
        st.floats(1e9, 1e9 + 1e-5),
        st.integers(2**62, 2**62 + 9),
        st.floats(0, 9) | st.just(math.nan),
        _decimals,
        _decimals | st.integers(-9, 9) | st.just(Decimal("NaN")),
        st.fractions(-9, 9, max_denominator=30),
    ]
)
samples = _numbers.flatmap(lambda numbers: st.lists(numbers | st.none(), min_size=1, max_size=25))


def result_of(loops, values, reduce, capacity=1 << 20):
    ((_, result),) = shuffled(loops, lambda: loops.emit_pairs([("k", value) for value in values]), reduce, capacity)
    return result


def as_one_type(values):
    """Return the values that are not None, with ints as Decimals if there are Decimals."""
    numbers = [value for value in values if value is not None]
    return list(map(Decimal, numbers)) if Decimal in map(type, numbers) else numbers


@settings(max_examples=3 * settings().max_examples)
@given(both, budgets, samples)
def test_var_and_std_are_those_of_statistics(loops, capacity, values):
    result = result_of(loops, values, {"var": agg.var(), "std": agg.std()}, capacity)
    numbers = as_one_type(values)
    if len(numbers) < 2:
        assert result == {"var": None, "std": None}
    elif any(number != number for number in numbers):
        assert all(map(math.isnan, result.values()))
    else:
        variance = statistics.variance(numbers)
        if set(map(type, numbers)) == {int}:
            variance = float(variance)
        assert result == {"var": variance, "std": statistics.stdev(numbers)}
        assert type(result["var"]) is type(variance)


@pytest.mark.parametrize(
    ("values", "var", "std"),
    [
        ([1.0, math.inf], math.nan, math.nan),
        ([1e308, -1e308, 0.0], math.inf, 1e308),
        ([1e-200, -1e-200, 0.0], 0.0, 1e-200),
        ([0.1] * 1000, 0.0, 0.0),
        ([Decimal("1.5"), 2.5], 0.5, math.sqrt(0.5)),
    ],
)
def test_extreme_variances(values, var, std):
    assert repr(result_of(_compiled, values, {"var": agg.var(), "std": agg.std()})) == repr({"var": var, "std": std})


def test_the_variance_of_many_floats_of_all_sizes_is_exact():
    rng = random.Random(1)
    values = [rng.lognormvariate(0, 12) for _ in range(3000)]
    assert result_of(_compiled, values, agg.var()) == statistics.variance(values)


@settings(max_examples=3 * settings().max_examples)
@given(both, budgets, samples, st.sampled_from([0, 0.1, 0.25, 0.95, 1]) | st.floats(0, 1))
def test_quantiles_are_those_of_numpy(loops, capacity, values, q):
    result = result_of(loops, values, {"q": agg.quantile(q), "median": agg.median()}, capacity)
    numbers = as_one_type(values)
    if not numbers:
        assert result == {"q": None, "median": None}
    elif any(number != number for number in numbers):
        assert all(map(math.isnan, result.values()))
    elif isinstance(numbers[0], Decimal | Fraction):
        exact = numpy.array(list(map(Fraction, numbers)))
        assert list(map(Fraction, result.values())) == [
            numpy.quantile(exact, Fraction(str(q))),
            statistics.median(exact),
        ]
        assert set(map(type, result.values())) == {type(numbers[0])}
    else:
        assert list(result.values()) == numpy.quantile(numpy.array(numbers, float), [q, 0.5]).tolist()
        assert set(map(type, result.values())) == {float}


@pytest.mark.parametrize(
    ("values", "median"),
    [
        ([1.0, math.inf], math.inf),
        ([-math.inf, 1.0, math.inf], 1.0),
        ([-math.inf, -math.inf], -math.inf),
        ([-1.7e308, 1.7e308], 0.0),
        ([-0.0], 0.0),
        ([datetime.timedelta(1), datetime.timedelta(2)], datetime.timedelta(1.5)),
        ([Decimal("0.25"), 0.75], 0.5),
    ],
)
def test_extreme_medians(values, median):
    assert repr(result_of(_compiled, values, agg.median())) == repr(median)


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.random(),
        lambda rng, n: n,
        lambda rng, n: n % 2,
        lambda rng, n: Decimal(rng.choice(["1.5", "1.50", "2", "2.0", "3"])),  # Which of equal ones is chosen shows.
    ],
    ids=["random", "ascending", "two values", "ties"],
)
def test_a_key_with_more_values_than_fit_in_memory(draw):
    rng = random.Random(1)
    values = [draw(rng, n) for n in range(9001)]
    ordered = sorted(values)
    reduce = {"low": agg.quantile(0), "quartile": agg.quantile(0.25), "median": agg.median(), "max": agg.max()}
    reduce |= {"distinct": agg.count_distinct(), "all": agg.collect()}
    wanted = [ordered[0], ordered[2250], ordered[4500], ordered[-1], len(set(values)), values]
    assert list(result_of(_compiled, values, reduce).values()) == wanted


@pytest.mark.parametrize(
    ("q", "error"), [("amount", TypeError), ([0.1], TypeError), (95, ValueError), (math.nan, ValueError)]
)
def test_a_bad_quantile_is_refused(q, error):
    with pytest.raises(error, match="from 0 to 1"):
        agg.quantile(q)


STATISTICS = {"median": agg.median(), "std": agg.std(), "distinct": agg.count_distinct(), "all": agg.collect()}


def plain_statistics(values):
    wanted = [statistics.median(values), statistics.stdev(values), len(set(values)), values]
    return dict(zip(STATISTICS, wanted, strict=True))


@pytest.mark.parametrize("options", [{"shard_size": 1}, {"memory": 2000}, {"partitioner": lambda key, n: key % n}])
def test_any_sharding_gives_the_same_statistics(inline, options):
    pairs = [(n % 3, n * n % 17 / 4) for n in range(60)]
    wanted = {key: plain_statistics([value for _, value in pairs[key::3]]) for key in range(3)}
    assert dict(inline(emit_pair, STATISTICS, n_reducers=2, inputs=read.items(pairs), **options)) == wanted


def test_a_skipped_record_leaves_no_trace_in_statistics(inline):
    def mapper(n):
        emit("k", n)
        emit_many("k", numpy.array([n, 2 * n]))
        emit("k", 1 / n)

    result = inline(mapper, STATISTICS, inputs=read.items([1, 0, 4]), skip_bad_records=1)
    assert dict(result) == {"k": plain_statistics([1, 1, 2, 1.0, 4, 4, 8, 0.25])}
