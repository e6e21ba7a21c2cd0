"""Rows get the schema of the parts that a table keeps, or are refused. Other tools then read the whole table."""

import datetime
import math
import os
import uuid
from decimal import Decimal

import duckdb
import numpy
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from partitioned_tables import day, files_in, rows_of, update

from mapreduce import TaskError
from mapreduce._types import schema
from mapreduce._types.from_arrow import values_of
from mapreduce._types.kept_fields import KeptField
from mapreduce.write._partitions.publisher import PartitionPublisher

NOON = datetime.datetime(2024, 3, 1, 12)
AWARE_NOON = NOON.replace(tzinfo=datetime.UTC)
POINT = pa.struct({"x": pa.int32(), "y": pa.string()})


@pytest.fixture(autouse=True)
def no_syncs_or_rewrites(monkeypatch):
    """With no other job about, parts are written with the kept schema at once."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.delattr(PartitionPublisher, "_rewritten")


@pytest.fixture
def table(tmp_path):
    return tmp_path / "table"


def _keep(table, field, **options):
    """Make a table that has one part with this column, and no rows in it."""
    (table / "day=mon").mkdir(parents=True)
    pq.write_table(pa.schema([field]).empty_table(), table / "day=mon/data.parquet", **options)


@pytest.mark.parametrize(
    ("kept", "values", "stored"),
    [
        (pa.float64(), [1, None], [1.0, None]),
        (pa.float32(), [0.5, math.nan], None),
        (pa.float64(), [numpy.float32(0.5)], [0.5]),
        (pa.int8(), [-128, 127], None),
        (pa.int64(), [3.0], [3]),
        (pa.string(), [None], None),
        (pa.large_string(), ["a"], None),
        (pa.dictionary(pa.int32(), pa.string()), ["a", None, "a"], None),
        (pa.json_(), ["{}"], None),
        (pa.decimal128(5, 2), [Decimal("1.500"), 2], [Decimal("1.50"), Decimal("2.00")]),
        (pa.decimal128(5, 2), [2], [Decimal("2.00")]),
        (pa.timestamp("ms"), [NOON], None),
        (pa.timestamp("ns"), [NOON], None),
        (pa.list_(pa.float32()), [[1, 2], [], None], [[1.0, 2.0], [], None]),
        (pa.list_(pa.float64()), [(1, 0.5)], [[1.0, 0.5]]),
        (pa.list_(POINT), [[]], None),
        (pa.list_(pa.field("element", pa.int8(), nullable=False)), [[1], None], None),
        (POINT, [{"y": "a", "x": 1}, {"y": "b"}], [{"x": 1, "y": "a"}, {"x": None, "y": "b"}]),
        (POINT, [{}], [{"x": None, "y": None}]),
        (pa.struct([pa.field("x", pa.int8(), nullable=False)]), [None], None),
        (pa.struct({"0": pa.int64(), "1": pa.float64()}), [(1, 2)], [{"0": 1, "1": 2.0}]),
        (pa.map_(pa.string(), pa.int32()), [{"a": 1}, {"b": 2}], [[("a", 1)], [("b", 2)]]),
    ],
    ids=str,
)
def test_values_that_fit_get_the_kept_type(table, kept, values, stored):
    _keep(table, ("amount", kept))
    (path,) = update(table, day("tue", *values)).paths
    assert pq.read_schema(path).types == [kept]
    assert repr([row["amount"] for row in rows_of(table)]) == repr(stored or values)


@pytest.mark.parametrize(
    ("kept", "value", "problem"),
    [
        (pa.int8(), 128, "is int8 in the schema, which cannot hold 128"),
        (pa.int64(), 0.5, "cannot hold 0.5"),
        (pa.int64(), "1", "cannot hold '1'"),
        (pa.int64(), True, "cannot hold True"),
        (pa.string(), 1, "cannot hold 1"),
        (pa.float32(), 0.1, "cannot hold 0.1"),
        (pa.float64(), 2**53 + 1, "cannot hold 9007199254740993"),
        (pa.decimal128(5, 2), Decimal("0.001"), "cannot hold Decimal"),
        (pa.date32(), NOON, "cannot hold datetime"),
        (pa.timestamp("us"), AWARE_NOON, "cannot hold datetime"),
        (pa.timestamp("ms"), NOON.replace(microsecond=1), "cannot hold datetime"),
        (pa.null(), 1, "rewrite the whole table once, from itself, with a `schema`"),
        (POINT, {"x": 1, "z": 2}, "amount.z is not in the schema"),
        (pa.list_(pa.field("element", pa.int8(), nullable=False)), [1, None], "amount.item has no value"),
        (pa.field("amount", pa.int8(), nullable=False), None, "amount has no value"),
        (pa.field("total", pa.int8()), 1, "amount is not in their parts, which have total"),
    ],
    ids=str,
)
def test_values_that_do_not_fit_are_refused(table, kept, value, problem):
    _keep(table, kept if isinstance(kept, pa.Field) else ("amount", kept))
    before = files_in(table)
    with pytest.raises(TaskError, match=f"do not fit the partitions that {table} keeps: .*{problem}"):
        update(table, day("tue", value))
    assert files_in(table) == before


NUMBER_TYPES = [pa.int8(), pa.int64(), pa.uint64(), pa.float16(), pa.float32(), pa.float64(), pa.decimal128(5, 2)]
EDGES = [sign * 2**bits + step for sign in (1, -1) for bits in (0, 7, 11, 24, 53, 63, 64) for step in (-1, 0, 1)]
NUMBERS = st.one_of(
    st.sampled_from(EDGES).map(lambda n: pa.array([n], pa.int64() if -(2**63) <= n < 2**63 else pa.decimal128(38))),
    (st.sampled_from(EDGES).map(float) | st.floats()).map(lambda n: pa.array([n])),
    st.decimals(-2000, 2000, places=3).map(lambda n: pa.array([n], pa.decimal128(38, 3))),
)


@settings(max_examples=max(300, settings().max_examples))
@given(NUMBERS, st.sampled_from(NUMBER_TYPES))
def test_arrows_casts_agree_with_the_rule_of_schemas(array, target):
    kept = KeptField(pa.field("n", target), "table")
    try:
        expected = schema.fit_value(array[0].as_py(), schema.parse_schema({"n": target})["n"])
    except ValueError:
        with pytest.raises(TaskError, match="cannot hold"):
            kept.cast(array)
    else:
        cast = kept.cast(array)
        assert cast.type == target and (values_of(cast) == [expected] or math.isnan(expected))


def test_a_declared_schema_is_fitted_too(table):
    update(table, [{"day": "mon", "amount": 0.5, "note": "a"}])
    update(table, day("tue", 1), schema={"amount": pa.int8(), "day": str})
    assert repr(rows_of(table)[1]) == repr({"amount": 1.0, "note": None, "day": "tue"})


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_job_that_replaces_all_partitions_chooses_the_columns(table, format):
    update(table, day("mon", 1) + day("tue", 2), format)
    rows = [{"day": name, "total": "x"} for name in ("mon", "tue")]
    with pytest.raises(TaskError, match="total is not in their parts"):
        update(table, rows[:1], format)
    update(table, rows, format)
    assert rows_of(table, format) == rows


def test_the_type_of_the_folders_column_is_kept(table):
    update(table, day(1.5, "a"))
    update(table, day(1, "b") + day(2, "c"))
    assert repr([row["day"] for row in rows_of(table)]) == "[1.5, 1.0, 2.0]"
    with pytest.raises(TaskError, match="day is float in their folders, and str in the rows"):
        update(table, day("tue", "d"))


def test_times_stay_int96_as_spark_needs(table):
    _keep(table, ("amount", pa.timestamp("ns")), use_deprecated_int96_timestamps=True, store_schema=False)
    for name, value in (("tue", NOON), ("wed", AWARE_NOON)):
        (path,) = update(table, day(name, value)).paths
        assert pq.ParquetFile(path).schema.column(0).physical_type == "INT96"
    assert rows_of(table) == day("tue", NOON) + day("wed", NOON)


def test_duckdbs_intervals_are_refused(table):
    duckdb.sql(f"COPY (SELECT 'mon' AS day, INTERVAL 1 DAY AS amount) TO '{table}' (FORMAT parquet, PARTITION_BY day)")
    with pytest.raises(TaskError, match="amount is an INTERVAL"):
        update(table, day("tue", None))


ID = uuid.UUID(int=1)
OLD_ROWS = f"""
    SELECT day, 1::INTEGER AS n, 0.5::DOUBLE AS x, 1.25::DECIMAL(6, 2) AS price, 'old' AS note, [1] AS tags,
        TIMESTAMP '{NOON}' AS seen, '{ID}'::UUID AS id
    FROM (VALUES ('b 1'), ('c 2')) AS days(day)
"""
OLD = {"n": 1, "x": 0.5, "price": Decimal("1.25"), "note": "old", "tags": [1], "seen": NOON}
# In another order, with an int for a float, fewer places, no value, an empty list, and a column left out.
NEW = {"tags": [], "note": None, "price": Decimal("2.5"), "x": 2, "n": 7}
WRITERS = {
    "DuckDB": lambda path: duckdb.sql(f"COPY ({OLD_ROWS}) TO '{path}' (FORMAT parquet, PARTITION_BY day)"),
    "pandas": lambda path: pandas.DataFrame(_old_rows()).to_parquet(path, partition_cols=["day"]),
    "Polars": lambda path: polars.DataFrame(_old_rows()).write_parquet(path, partition_by="day"),
    "ours": lambda path: update(path, _old_rows(), overwrite=False),
}


def _old_rows():
    return [OLD | {"day": name} for name in ("b 1", "c 2")]


@pytest.mark.parametrize("writer", WRITERS)
def test_other_tools_read_an_updated_parquet_table(table, writer):
    WRITERS[writer](table)
    update(table, [NEW | {"day": name} for name in ("a 0", "c 2")])  # readers take the first file's schema
    new = NEW | {"seen": None}
    expected = [new | {"day": "a 0"}, OLD | {"day": "b 1"}, new | {"day": "c 2"}]
    names = list(expected[0])
    assert [{name: row[name] for name in names} for row in rows_of(table)] == expected
    assert duckdb.sql(f"FROM '{table}/*/*.parquet' ORDER BY day").to_arrow_table().select(names).to_pylist() == expected
    assert polars.read_parquet(table).select(names).to_dicts() == expected
    # Polars keeps `day` in its files too, and pandas reads no such table unless it ignores the folders.
    frame = pandas.read_parquet(table, partitioning=None if writer == "Polars" else "hive")
    assert pa.Table.from_pandas(frame[names]).to_pylist() == expected


@pytest.mark.parametrize("in_files", [False, True], ids=["in folders", "in files too"])
@pytest.mark.parametrize("format", ["csv", "json"])
def test_other_tools_read_an_updated_text_table(table, format, in_files):
    options = f"FORMAT {format}, PARTITION_BY day, WRITE_PARTITION_COLUMNS {in_files}"
    duckdb.sql(f"COPY (SELECT day, n, x, note FROM ({OLD_ROWS})) TO '{table}' ({options})")
    update(table, [{"x": 2.5, "day": name, "n": 7} for name in ("a 0", "c 2")], format.replace("json", "jsonl"))
    pattern = f"{table}/*/*.{format}"
    expected = [("a 0", 7, 2.5, None), ("b 1", 1, 0.5, "old"), ("c 2", 7, 2.5, None)]
    assert duckdb.sql(f"SELECT day, n, x, note FROM '{pattern}' ORDER BY day").fetchall() == expected
    read_all = polars.read_csv if format == "csv" else polars.read_ndjson
    overrides = {"schema_overrides": {"note": polars.String}} if format == "csv" else {}
    assert read_all(pattern, **overrides).select("n", "x").rows() == [row[1:3] for row in expected]
    read_one = pandas.read_csv if format == "csv" else lambda path: pandas.read_json(path, lines=True)
    assert pandas.concat(map(read_one, sorted(table.glob("*/*"))))["x"].tolist() == [2.5, 0.5, 2.5]
