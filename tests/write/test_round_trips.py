"""Values through every sink and back: equal by the manual's mapping, or refused."""

import datetime
import json
import math
import re
import shutil
import uuid
from decimal import Decimal

import duckdb
import numpy
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from support import emit_pair, keep, records

from mapreduce import StorageError, TaskError, read, write

DAY, NOON = datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1, 12)
_ZONES = st.sampled_from([datetime.UTC, datetime.timezone(datetime.timedelta(hours=5, minutes=30))])
_SCALARS = [
    st.booleans(),
    st.integers(-9, 9) | st.sampled_from([2**53 + 1, 2**63, -(2**63), 2**64, 10**30]),
    st.floats(),
    st.text('aé\t\n\r\\"\0', max_size=3),
    st.binary(max_size=3),
    st.builds(lambda n, places: Decimal(n).scaleb(places), st.integers(-999, 999), st.integers(-5, 2)),
    st.dates(),
    st.datetimes(),
    st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2200, 1, 1), timezones=_ZONES),
    st.times(),
    st.timedeltas(),
    st.uuids(),
]
# A shape is a strategy, so that a column's values are mostly alike, and many get written.
_shapes = st.recursive(
    st.sampled_from(_SCALARS),
    lambda inner: (
        inner.map(lambda shape: st.lists(shape, max_size=2))
        | inner.map(lambda shape: shape | st.none())
        | inner.map(lambda shape: st.dictionaries(st.integers(0, 2), shape, max_size=2))
        | st.builds(st.tuples, inner, inner)
        | st.builds(st.one_of, inner, inner)
        | st.builds(lambda a, b: st.fixed_dictionaries({}, optional={"a": a, "b": b}), inner, inner)
    ),
    max_leaves=4,
)
columns = _shapes.flatmap(lambda shape: st.lists(shape, min_size=1, max_size=5))


@pytest.fixture
def written(inline, tmp_path):
    """The directory that a sink made of these values, or None if it refused them."""

    def call(sink, values, shard_size="1MB"):
        shutil.rmtree(out := tmp_path / "out", ignore_errors=True)
        try:
            inline(keep, inputs=read.items(values), output=sink(out), shard_size=shard_size)
        except (TaskError, StorageError) as error:
            assert re.search(r"write\.\w+ cannot write|one Parquet schema", str(error)) and not out.exists()
            return None
        return out

    return call


def is_same(given, back):
    """By the manual's table for Parquet."""
    if isinstance(given, dict):
        present = ({key: item for key, item in dict(row).items() if item is not None} for row in (given, back))
        given, back = present
        return given.keys() == back.keys() and all(is_same(given[key], back[key]) for key in given)
    if isinstance(given, list | tuple):
        items = list(back.values()) if isinstance(back, dict) else back
        return len(given) == len(items) and all(map(is_same, given, items))
    if isinstance(given, float) and math.isnan(given):
        return math.isnan(back)
    return given == back and type(back) in ((int, float, Decimal) if type(given) is int else (type(given),))


@settings(max_examples=2 * settings().max_examples)
@given(columns, st.sampled_from([1, "1MB"]))
@pytest.mark.slow
def test_any_values_through_parquet(written, values, shard_size):
    was_written = written(write.parquet, values[::-1]) is not None
    out = written(write.parquet, values, shard_size)
    assert (out is not None) == was_written
    event(f"written: {was_written}")
    if out:
        back = [row["value"] for row in records(read.parquet(out))]
        assert is_same(values, back), back
        assert len(pandas.read_parquet(out, dtype_backend="pyarrow")) == len(values)
        nulls = duckdb.execute("select value::varchar is null from read_parquet(?)", [f"{out}/*.parquet"]).fetchall()
        assert nulls == [(value is None,) for value in values]


def as_json(value):
    def other(item):
        assert isinstance(item, datetime.date | datetime.time | datetime.timedelta | uuid.UUID | Decimal)
        if isinstance(item, datetime.timedelta):
            seconds = Decimal(item // item.resolution).scaleb(-6).normalize()
            return f"{'-' * (seconds < 0)}PT{abs(seconds):f}S"
        return item.isoformat() if hasattr(item, "isoformat") else str(item)

    return json.dumps(value, default=other, ensure_ascii=False)


def as_cell(value):
    if isinstance(value, bytes):
        return value
    text = json.loads(as_json(value))
    return (text if isinstance(text, str) else repr(value) if isinstance(value, float) else as_json(value)).encode()


@pytest.mark.slow
@given(columns)
def test_any_values_through_the_text_sinks(written, values):
    def content(out):
        return (out / "part-00000").read_bytes()

    if out := written(write.jsonl, values):
        assert [as_json(row["value"]) for row in records(read.jsonl(out))] == list(map(as_json, values))
    if out := written(write.lines, values):
        assert content(out) == b"".join(as_cell(value) + b"\n" for value in values)
    if out := written(write.tsv, values):
        plain = {b"t": b"\t", b"n": b"\n", b"r": b"\r", b"\\": b"\\"}
        for value, line in zip(values, content(out).splitlines(), strict=True):
            _, cell = line.split(b"\t")
            is_json = isinstance(value, list | tuple | dict)
            assert (cell if is_json else re.sub(rb"\\(.)", lambda found: plain[found[1]], cell)) == as_cell(value)


def test_a_tuples_fields_keep_their_types(run, tmp_path):
    result = run(emit_pair, inputs=read.items([((DAY, 5), (3, 2.5))]), output=write.parquet(out := tmp_path / "out"))
    assert result.paths == [f"{out}/part-00000.parquet"]
    expected = repr([{"0": DAY, "1": 5}, {"0": 3, "1": 2.5}])
    assert repr(list(duckdb.execute("from read_parquet(?)", [f"{out}/*.parquet"]).fetchall()[0])) == expected
    assert repr(list(pandas.read_parquet(out).iloc[0])) == expected


@pytest.mark.parametrize(
    "values",
    [
        [DAY, DAY, NOON],
        [NOON, NOON.replace(tzinfo=datetime.UTC)],
        ["a", b"a"],
        [0.5, True],
        [0.5, 2**53 + 1],
        [0.5, Decimal(1)],
    ],
)
def test_what_no_column_holds_is_refused_in_any_order(written, values):
    for shard_size in (1, "1MB"):
        assert written(write.parquet, values, shard_size) is written(write.parquet, values[::-1], shard_size) is None


def test_decimals_that_other_tools_read(written):
    out = written(write.parquet, values := [Decimal("1.5"), Decimal("2.25")], shard_size=1)
    assert pyarrow.parquet.read_table(out)["value"].type == pyarrow.decimal128(38, 2)
    assert duckdb.execute("select list(value order by value) from read_parquet(?)", [f"{out}/*.parquet"]).fetchall()[
        0
    ] == (values,)
    assert list(pandas.read_parquet(out)["value"]) == values


def test_what_numpy_and_pandas_hold(written):
    masked = numpy.ma.masked_array([1, 2], [False, True])
    assert records(read.parquet(written(write.parquet, [masked])))[0]["value"] == [1, None]
    times = numpy.array(["2024-03-01T12:00:00.000000001"], "datetime64[ns]")
    assert records(written(write.lines, [masked, times])) == ["[1, null]", '["2024-03-01T12:00:00.000000001"]']
    assert list(pandas.read_parquet(written(write.parquet, [times[0]]))["value"]) == [times[0]]
    for sink in (write.tsv, write.jsonl, write.parquet):
        assert written(sink, [pandas.Series([1], ["label"])]) is None


def test_rows_as_read_parquet_gave_them_are_written(written, tmp_path):
    table = {
        "map": pyarrow.array([[("a", 1), ("b", 2)], []], pyarrow.map_(pyarrow.string(), pyarrow.int64())),
        "large": pyarrow.array([2**63, 0], pyarrow.uint64()),
        "at": pyarrow.array([1, 1000], pyarrow.timestamp("ns", "UTC")),
    }
    pyarrow.parquet.write_table(pyarrow.table(table), tmp_path / "t")
    rows = records(read.parquet(tmp_path / "t"))
    assert is_same(rows, [row["value"] for row in records(read.parquet(written(write.parquet, rows, shard_size=1)))])
