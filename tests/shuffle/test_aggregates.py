"""agg and emit_many, compiled and twin, against plain Python."""

import collections
import datetime
import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy
import pandas
import polars
import pyarrow
import pytest
import strategies
from aggregating import both, budgets, shuffled
from hypothesis import given, settings
from hypothesis import strategies as st
from support import collect, emit_pair, sequential

from mapreduce import TaskError, agg, desc, emit, emit_keys, emit_many, read
from mapreduce._encoding import columns
from mapreduce._native import _compiled, fallback


def plain_sum(values, count=None):
    floats = [value for value in values if type(value) is float]
    if special := [value for value in floats if not math.isfinite(value)]:
        return sum(special)
    exact = sum(map(Fraction, values))
    if not floats and any(type(value) is Decimal for value in values):
        with localcontext(prec=5000):
            total = sum(values)
        return total / count if count else total
    if not floats and not count:
        return int(exact)
    for candidate in ([lambda: float(exact) / (count or 1)] if floats else []) + [lambda: float(exact / (count or 1))]:
        try:
            return candidate()
        except OverflowError:
            continue
    return math.inf if exact > 0 else -math.inf


def rank(number):
    return (1, 0) if number != number else (0, number)


def plain(values):
    there = [value for value in values if value is not None]
    return {
        "n": len(values),
        "sum": plain_sum(there) if there else None,
        "mean": plain_sum(there, len(there)) if there else None,
        "min": min(there, key=rank, default=None),
        "max": max(there, key=rank, default=None),
        "first": values[0],
        "last": values[-1],
        "top": sorted(there, key=rank, reverse=True)[:3],
        "all": values,
        "distinct": len(set(map(rank, there))),
    }


def every(field=None):
    found = {name: getattr(agg, name)(field) for name in ("sum", "mean", "min", "max", "first", "last")}
    return {"n": agg.count(), **found, "top": agg.top(3, field=field)}


def listing(field=None):
    return {"all": agg.collect(field), "distinct": agg.count_distinct(field)}


_floats = st.floats() | st.floats(-1e6, 1e6) | st.sampled_from([0.1, 1e100, -1e100, 1.0, 1e-100, 1.7e308, -1.7e308])
_decimals = (
    st.decimals(-1e6, 1e6, places=2) | st.decimals(-9, 9, places=27) | strategies.decimals.filter(Decimal.is_finite)
)
_numbers = st.sampled_from(
    [_floats, strategies.numbers, _decimals | st.integers(), _floats | _decimals | strategies.numbers]
)
_pairs = _numbers.flatmap(
    lambda kind: st.lists(
        st.tuples(
            st.sampled_from(["a", "a\0", "é" * 31, 1, (1,), ("b", 2), ("b\0", 2), ("b", 2, "")]), kind | st.none()
        ),
        max_size=30,
    )
)


@settings(max_examples=4 * settings().max_examples)
@given(both, budgets, _pairs, st.sampled_from([None, 1, "x"]), st.booleans())
def test_each_aggregate_is_what_plain_python_gives(loops, capacity, pairs, field, only_numeric):
    def feed():
        for key, value in pairs:
            loops.emit(key, {None: value, 1: ("", value), "x": {"x": value}}[field])

    reduce = dict(list((every(field) | listing(field)).items())[: 5 if only_numeric else None])
    wanted = {key: {name: plain(values)[name] for name in reduce} for key, values in sequential(pairs).items()}
    found = dict(shuffled(loops, feed, reduce, capacity))
    assert {key: repr(row) for key, row in found.items()} == {key: repr(row) for key, row in wanted.items()}


@given(both, budgets, st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=200))
def test_a_float_sum_is_fsum(loops, capacity, values):
    assert shuffled(loops, lambda: loops.emit_many("k", values), agg.sum(), capacity) == [("k", math.fsum(values))]


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([1e300, 1.0, 1e-300, 0.1] * 30 + [-1e300, -1.0, -0.1] * 30, math.fsum([1e-300] * 30)),
        ([0.5, -0.5] * 50, 0.0),
        ([1e308] * 50 + [-1e308] * 49, 1e308),
        ([0.1] * 50 + [math.inf] * 50, math.inf),
        ([math.inf, -math.inf] * 50, math.nan),
        ([math.nan] + [0.1] * 99, math.nan),
    ],
)
def test_floats_from_many_runs_lose_nothing(values, total):
    partial = agg.sum().merge([[1, value] for value in values[:60]], None)
    partial = agg.sum().merge([partial, *([1, value] for value in values[60:])], None)
    assert len(partial) < 50 and repr(agg.sum().finish(partial, None)) == repr(total)


@pytest.mark.parametrize("capacity", [1, 200_000, 1 << 30])
@pytest.mark.slow
def test_many_words_with_floats(capacity):
    pairs = [
        (f"{n * 7 % 9001:{n % 3 * 16}}{'é' * (n % 2)}", n / 8 if n % 101 else n)
        for n in range(30_000 if capacity > 1 else 300)
    ]
    found = shuffled(_compiled, lambda: _compiled.emit_pairs(pairs), {"sum": agg.sum(), "max": agg.max()}, capacity)
    assert dict(found) == {key: {"sum": sum(values), "max": max(values)} for key, values in sequential(pairs).items()}


_ranks = st.sampled_from([st.integers(0, 9), st.text("ab", max_size=3).map(lambda text: "x" * 130 + text), st.dates()])


@given(budgets, st.sampled_from([1, 2, 10]), _ranks.flatmap(lambda ranks: st.lists(ranks, min_size=1)), st.randoms())
def test_top_of_many_rows_keeps_ties_in_input_order(capacity, k, ranks, rng):
    rows = [{"n": n, "rank": rng.choice([None, *ranks])} for n in range(10 if capacity == 1 else 300)]
    best = sorted((row for row in rows if row["rank"] is not None), key=lambda row: row["rank"], reverse=True)[:k]
    reduce = {"rows": agg.top(k, by="rank"), "n": agg.top(k, by=lambda row: row["rank"], field="n")}
    wanted = [("k", {"rows": best, "n": [row["n"] for row in best]})]
    assert shuffled(_compiled, lambda: _compiled.emit_pairs([("k", row) for row in rows]), reduce, capacity) == wanted
    table = pyarrow.Table.from_pylist(rows)
    assert shuffled(_compiled, lambda: _compiled.emit_many("k", table), reduce["rows"], capacity) == [("k", best)]


class Counted:
    """A value that counts how often it is encoded."""

    encodings = 0

    def __init__(self, score):
        self.score = score

    def __reduce__(self):
        Counted.encodings += 1
        return int, (self.score,)


def test_top_does_not_encode_a_value_that_cannot_win(monkeypatch):
    monkeypatch.setattr(Counted, "encodings", 0)
    pairs = [("k", Counted(-n)) for n in range(5000)]
    assert shuffled(_compiled, lambda: _compiled.emit_pairs(pairs), agg.top(2, by="score")) == [("k", [0, -1])]
    assert Counted.encodings < 100


Sale = collections.namedtuple("Sale", "shop amount")
_other_values = st.sampled_from(
    [
        st.booleans(),
        st.timedeltas(datetime.timedelta(-200_000), datetime.timedelta(200_000)),
        st.integers(-9, 9).map(numpy.int16) | st.floats(width=32).map(numpy.float32),
        st.datetimes(),
        st.tuples(st.floats(0, 1), st.text(max_size=2)),
    ]
)


@given(budgets, _other_values.flatmap(lambda values: st.lists(values, min_size=1, max_size=9)), st.integers(0, 2))
def test_other_types_and_fields_are_as_in_the_fallback(capacity, values, shape):
    field, make = [("amount", Sale), (-1, lambda *cells: list(cells)), (1, Sale)][shape]
    pairs = [("k", make("north", value)) for value in values]
    reduce = every(field) | listing(field) | {"median": agg.median(field), "n": agg.count(field)}
    if isinstance(values[0], datetime.datetime | tuple):
        del reduce["sum"], reduce["mean"], reduce["median"]
    wanted = shuffled(fallback, lambda: fallback.emit_pairs(pairs), reduce)
    assert repr(shuffled(_compiled, lambda: _compiled.emit_pairs(pairs), reduce, capacity)) == repr(wanted)


def test_a_job(run):
    day, hour = datetime.date(2024, 3, 1), datetime.timedelta(hours=1)
    rows = [
        {"id": n, "shop": "ab"[n % 2], "day": day + 24 * n * hour, "open": n * hour, "note": None} for n in range(6)
    ]
    reduce = {
        "notes": agg.count("note"),
        "none": agg.sum("note"),
        "last day": agg.max("day"),
        "shop": agg.min("shop"),
        "open": agg.mean("open"),
        "best": agg.top(2, by=lambda row: row["id"] // 4, field="id"),
    }
    result = run(lambda row: emit(row["shop"], row), reduce, 2, 3, inputs=read.items(rows))
    assert dict(result)["b"] == dict(zip(reduce, [0, None, day.replace(day=6), "b", 3 * hour, [5, 1]], strict=True))
    assert list(run(emit_pair, agg.first(), inputs=read.items([(1, None), (1, 2)]))) == [(1, None)]


def test_what_numpy_and_pandas_call_missing_is_passed_over(inline):
    values = [pandas.NA, pandas.NaT, numpy.timedelta64("NaT"), pandas.Timedelta(100), pandas.Timedelta(300)]
    reduce = {"n": agg.count(0), "mean": agg.mean(0), "min": agg.min(0), "top": agg.top(1, field=0)}
    ((_, row),) = inline(lambda value: emit(1, (value,)), reduce, inputs=read.items(values))
    assert (row["n"], row["mean"].nanosecond, row["min"], row["top"]) == (2, 200, values[3], values[4:])
    series = pandas.Series([1, None], dtype="Int64")
    assert list(inline(lambda _: emit_many("k", series), inputs=read.items([0]))) == [("k", 1), ("k", None)]


def test_one_hot_key_is_not_shuffled(inline):
    def mapper(start):
        for n in range(start, 200_000, 4):
            emit("hot", numpy.float64(n / 7) if n < 8 else n / 7)

    result = inline(mapper, every(), inputs=read.items(range(4)), memory="100KB")
    assert dict(result)["hot"]["sum"] == math.fsum(n / 7 for n in range(200_000))
    assert result.stats.shuffled_bytes < 2000


@pytest.mark.parametrize(
    ("aggregate", "good", "bad", "message"),
    [
        (agg.sum(), 1, "2", r"agg.sum\(\) cannot take it: '2' is a str, not a number"),
        (agg.mean(), 1, Decimal("1e99999"), "too large"),
        (agg.max("x"), {"x": 1}, {"y": 2}, r"agg.max\('x'\) cannot take it: the value {'y': 2} has no field 'x'"),
        (agg.min(1), (0, 1), "ab", "has no field 1"),
        (agg.top(1), 1, {}, "fit for a key"),
        (agg.count_distinct(), 1, [], "fit for a key"),
        (agg.median(), 1, "2", r"agg.median\(\) cannot take it: '2' is a str, not a number"),
        (agg.quantile(0.9, 0), (1,), ("2",), r"agg.quantile\(0.9, 0\) cannot take it"),
        (agg.std(), 1, datetime.timedelta(), "is a timedelta, not a number"),
        (agg.sum(), numpy.ones(2), numpy.array(["a", "b"]), "an array of <U1 cannot be added"),
        (agg.sum(), numpy.ones(2), numpy.ma.array([1, 2], mask=[0, 1]), "a masked array"),
    ],
)
def test_a_value_that_cannot_be_aggregated_is_its_records_fault(inline, aggregate, good, bad, message):
    job = {"reduce": {"n": agg.count(), "it": aggregate}, "inputs": read.items([("k", good), ("k", bad), ("new", bad)])}
    with pytest.raises(TaskError, match=f"failed on item 1: .*{message}"):
        inline(emit_pair, **job)
    result = inline(emit_pair, skip_bad_records=2, **job)
    assert ([(key, row["n"]) for key, row in result], len(result.skipped)) == ([("k", 1)], 2)


@pytest.mark.parametrize("shard_size", [1, "1MB"])
@pytest.mark.parametrize(
    ("aggregate", "other"),
    [(agg.max(), "n/a"), (agg.top(1), "n/a"), (agg.sum(), datetime.timedelta()), (agg.median(), datetime.timedelta())],
)
def test_values_that_do_not_go_together_fail_at_any_sharding(inline, aggregate, other, shard_size):
    with pytest.raises(TaskError, match=r"failed on key 'k'.*(number and str|timedeltas and numbers)"):
        inline(
            emit_pair, aggregate, inputs=read.items([("k", 1), ("k", other)]), shard_size=shard_size, skip_bad_records=5
        )


@pytest.mark.parametrize(
    ("job", "error"),
    [
        ({"reduce": agg.sum}, TypeError),
        ({"reduce": agg.Aggregate}, TypeError),
        ({"reduce": {"n": sum}}, TypeError),
        ({"reduce": {}}, TypeError),
        ({"reduce": agg.sum(), "combine": sum}, ValueError),
    ],
)
def test_bad_arguments(inline, job, error):
    with pytest.raises(error, match="agg"):
        inline(emit_pair, inputs=read.items([]), **job)


_ARROW = {
    pyarrow.int8(): st.integers(-128, 127),
    pyarrow.int64(): st.integers(-2, 2) | st.sampled_from([-(2**63), 2**63 - 1]),
    pyarrow.uint16(): st.integers(0, 2**16 - 1),
    pyarrow.uint64(): st.sampled_from([0, 2**64 - 1]),
    pyarrow.float32(): st.floats(width=32),
    pyarrow.float64(): st.floats() | st.sampled_from([1.0, 0.5]),
    pyarrow.bool_(): st.booleans(),
    pyarrow.string(): st.text("aé\0", max_size=9),
    pyarrow.large_string(): st.text("ab", max_size=20),
    pyarrow.binary(): strategies.binary,
    pyarrow.dictionary(pyarrow.int16(), pyarrow.string()): st.text("ab", max_size=2),
    pyarrow.date32(): st.dates(),
    pyarrow.timestamp("us"): st.datetimes(),
    pyarrow.timestamp("s", "UTC"): st.integers(-(10**10), 10**10),
    pyarrow.decimal128(38, 3): st.integers(1 - 10**38, 10**38 - 1).map(lambda n: Decimal(f"{n}e-3")),
    pyarrow.time64("us"): st.times(),
}


@st.composite
def column(draw, rows):
    """One in some form, and its cells."""
    kind, skipped = draw(st.sampled_from(list(_ARROW))), draw(st.integers(0, 9))
    cells = draw(
        st.lists(_ARROW[kind] | st.none() if draw(st.booleans()) else _ARROW[kind], min_size=rows, max_size=rows)
    )
    array = pyarrow.array([None] * skipped + cells, kind)[skipped:]
    forms = [array, pyarrow.chunked_array([array[:1], array[1:]]), array.to_pylist()]
    if None not in cells and (
        pyarrow.types.is_integer(kind) or pyarrow.types.is_floating(kind) or kind == pyarrow.bool_()
    ):
        forms.append(numpy.repeat(array.to_numpy(zero_copy_only=False), 2)[::2])
    return draw(st.sampled_from(forms)), array.to_pylist()


def shapes(rows):
    def several(parts):
        return tuple(given for given, _ in parts), list(zip(*(cells for _, cells in parts), strict=True))

    return column(rows) | st.lists(column(rows), min_size=1, max_size=3).map(several)


@settings(max_examples=3 * settings().max_examples)
@given(
    both,
    budgets,
    st.integers(0, 9).flatmap(lambda rows: st.tuples(shapes(rows), shapes(rows))),
    st.sampled_from([2, 99]),
)
def test_emit_many_is_emit_for_each_row(monkeypatch, loops, capacity, drawn, stretch):
    monkeypatch.setattr(columns, "_CHUNK_ROWS", stretch)
    (keys, key_cells), (values, value_cells) = drawn
    field = 0 if isinstance(values, tuple) else None
    choices = {"n": agg.count(field), "low": agg.min(field), "high": agg.max(field), "last": agg.last(field)}
    reduces = [None, choices | listing(field) | {"top": agg.top(2, by=field)}]
    if all(isinstance(cell if field is None else cell[0], int | float | Decimal | None) for cell in value_cells):
        reduces.append({"sum": agg.sum(field), "n": agg.count(), "std": agg.std(field), "median": agg.median(field)})
    for reduce in reduces:
        one_by_one = shuffled(fallback, lambda: fallback.emit_pairs(zip(key_cells, value_cells, strict=True)), reduce)
        assert repr(shuffled(loops, lambda: loops.emit_many(keys, values), reduce, capacity)) == repr(one_by_one)
    if isinstance(keys, pyarrow.Array):
        assert repr(loops.cells_of(keys)) == repr(key_cells)


def test_what_else_is_a_column(inline):
    def pairs(call, keys, values, reduce=None):
        return repr(list(inline(lambda _: call(keys, values), reduce, inputs=read.items([0]))))

    batch = pyarrow.record_batch({"n": [1, None], "s": ["a", "b"]})
    assert pairs(emit_many, (pandas.Series([1, 2]), "x"), batch) == repr(
        list(zip([(1, "x"), (2, "x")], batch.to_pylist(), strict=True))
    )
    assert pairs(emit_many, polars.Series(["a", "a"]), batch, agg.count("n")) == repr([("a", 1)])
    assert pairs(emit_many, [1, 1], batch, collect) == repr([(1, batch.to_pylist())])
    assert pairs(emit_keys, numpy.array([1, 1], "u1"), [5], collect) == repr([(1, [[5], [5]])])
    assert pairs(emit_keys, numpy.array([0], "M8[ns]"), 1) == repr([(datetime.datetime(1970, 1, 1), 1)])
    for keys, message in (([1], "lengths are 1 and 2"), (iter([]), "got a list_iterator")):
        with pytest.raises(TaskError, match=message):
            pairs(emit_many, keys, [1, 2])


def test_what_is_not_a_field_gets_advice():
    with pytest.raises(TypeError, match=r"not a function\. Compute the value first.*`assign`"):
        agg.sum(lambda row: row["n"])
    with pytest.raises(TypeError, match=r"desc\(\) is only for sorting.*largest values first"):
        agg.top(1, by=desc("n"))
