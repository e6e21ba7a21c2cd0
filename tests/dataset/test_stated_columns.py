"""The names and types that an input states, which a Dataset's outputs keep."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from uuid import UUID

import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce import Dataset, agg, desc, read, write

inline = partial(Dataset, backend="inline", n_mappers=2)

MOMENT = datetime(2024, 10, 27, 1, 30, tzinfo=UTC)
# Each column's type in the input, its one value, and its type in an output if that differs.
COLUMNS = {
    "int8": (pa.int8(), -3),
    "uint64": (pa.uint64(), 5),
    "half": (pa.float16(), 1.5),
    "single": (pa.float32(), 0.1),
    "money": (pa.decimal128(12, 2), Decimal("1.50")),
    "huge": (pa.decimal256(50, 3), Decimal("1.5")),
    "nanos": (pa.timestamp("ns"), MOMENT.replace(tzinfo=None)),
    "berlin": (pa.timestamp("ms", "Europe/Berlin"), MOMENT),
    "clock": (pa.time32("ms"), time(1, 2)),
    "span": (pa.duration("s"), timedelta(seconds=4)),
    "day": (pa.date32(), date(2024, 1, 2)),
    "hash": (pa.binary(2), b"ab"),
    "uuid": (pa.uuid(), UUID(int=4).bytes),
    "no_text": (pa.string(), None),
    "no_type": (pa.null(), None),
    "no_tags": (pa.list_(pa.string()), []),
    "no_entries": (pa.map_(pa.int32(), pa.string()), []),
    "entries": (pa.map_(pa.string(), pa.float32()), [("a", 0.1)]),
    "nested": (pa.struct({"a": pa.list_(pa.decimal128(5, 1)), "b": pa.int16()}), {"a": [Decimal("1.0")], "b": None}),
    "category": (pa.dictionary(pa.int8(), pa.string()), "a", pa.string()),
    "large": (pa.large_list(pa.large_string()), ["a"], pa.list_(pa.string())),
    "required": (pa.struct([pa.field("a", pa.int32(), False)]), {"a": 1}, pa.struct({"a": pa.int32()})),
}
SCHEMA = pa.schema({"id": pa.int32()} | {name: (*other, kind)[0] for name, (kind, _, *other) in COLUMNS.items()})


def save(path, rows):
    columns = {name: pa.array([value] * (rows - 1) + [None], kind) for name, (kind, value, *_) in COLUMNS.items()}
    pq.write_table(pa.table({"id": pa.array(range(rows), pa.int32())} | columns), path)
    return path


def written(dataset, path):
    dataset.write(path)
    return pq.read_table(path)


def ids(rows):
    return rows.select("id")


CHAINS = {
    "copy": lambda rows: rows,
    "filter": lambda rows: rows.filter(lambda row: row["id"] >= 0),
    "threads": lambda rows: rows.filter(lambda row: row["id"] >= 0, concurrency=2),
    "sorts": lambda rows: rows.sort(desc("id")).shuffle(1).sort("id"),
    "distinct": lambda rows: rows.concat(rows).distinct("id"),
    "limit": lambda rows: rows.limit(999).materialize(),
    "full join": lambda rows: ids(rows).join(rows, "id", how="full"),
    "broadcast": lambda rows: ids(rows).join(rows, "id", how="left", broadcast=True),
    "join with items": lambda rows: rows.join(read.items([{"id": 1}]), "id", how="left", broadcast=True),
    "semi join": lambda rows: rows.join(ids(rows), "id", how="semi"),
}


@pytest.mark.parametrize(("chain", "rows"), [*((name, 3) for name in CHAINS), ("copy", 200), ("broadcast", 200)])
def test_columns_keep_their_types_and_values(tmp_path, chain, rows):
    source = read.parquet(save(tmp_path / "in.parquet", rows))
    dataset = CHAINS[chain](inline(source))
    table = written(dataset, tmp_path / "out.parquet")
    assert table.schema == SCHEMA
    assert table.to_pylist() == pq.read_table(tmp_path / "in.parquet").to_pylist()
    assert dataset.to_arrow().equals(table)


@pytest.mark.parametrize("keep", [lambda row: row["id"] < 0, lambda row: not row], ids=["proven", "unproven"])
def test_an_empty_result_has_its_columns(tmp_path, keep):
    none = inline(read.parquet(save(tmp_path / "in.parquet", 3))).filter(keep).sort("id")
    assert written(none, tmp_path / "out.parquet").schema == SCHEMA
    assert none.to_arrow().schema == pa.table(none).schema == SCHEMA
    none.write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == ",".join(SCHEMA.names) + "\n"
    groups = none.select(amount="money").group_by("amount").agg(n=agg.count())
    assert groups.to_arrow().schema == pa.schema({"amount": pa.decimal128(12, 2), "n": pa.null()})


def test_csv_states_its_names_and_its_plain_types(tmp_path, file):
    rows = inline(read.csv(file("id,paid,note\n1,,a\n"), types={"id": int, "paid": date}))
    schema = pa.schema({"id": pa.int64(), "paid": pa.date32(), "note": pa.string()})
    assert written(rows, tmp_path / "all.parquet").schema == schema
    assert rows.filter(lambda row: row["id"] > 1).to_arrow().schema == schema


def test_a_column_that_a_function_may_have_changed_is_inferred(tmp_path):
    def change(row):
        row.update(int8=1000, money="free")
        return True

    rows = inline(read.parquet(save(tmp_path / "in.parquet", 3)))
    table = rows.filter(change).select("int8", "money", "no_text").to_arrow()
    assert table.to_pylist()[0] == {"int8": 1000, "money": "free", "no_text": None}
    assert table.schema.field("no_text").type == pa.string()

    appended = rows.limit(2).filter(lambda row: row["no_tags"].append(1) is None).select("no_tags", "money")
    assert appended.to_arrow().schema == pa.schema({"no_tags": pa.list_(pa.int64()), "money": pa.decimal128(12, 2)})
    assert rows.assign(int8=lambda row: 1000).to_arrow()["int8"].to_pylist() == [1000] * 3


def test_inputs_that_disagree_are_inferred(tmp_path):
    for name, kind, value in (("a", pa.int8(), 1), ("b", pa.int16(), 300), ("c", pa.int8(), 2)):
        pq.write_table(pa.table({"value": pa.array([value], kind)}), tmp_path / f"{name}.parquet")
    assert inline(read.parquet(tmp_path)).sort("value").to_arrow()["value"].to_pylist() == [1, 2, 300]

    narrow = read.parquet(tmp_path / "a.parquet")
    assert inline(narrow).concat(read.items([{"value": 300}])).to_arrow()["value"].to_pylist() == [1, 300]
    joined = inline(narrow).join(read.parquet(tmp_path / "b.parquet"), "value", how="full")
    assert joined.to_arrow()["value"].to_pylist() == [1, 300]
    assert inline(read.batches(narrow, 2)).to_arrow()["value"].to_pylist() == [[{"value": 1}]]


def test_a_day_with_only_nulls_does_not_block_the_next(tmp_path):
    for day, paid in ((1, None), (2, MOMENT)):
        source = tmp_path / f"{day}.parquet"
        pq.write_table(pa.table({"day": [day], "paid": pa.array([paid], pa.timestamp("ms", "UTC"))}), source)
        table = write.table(tmp_path / "table", "parquet", partition_by="day", overwrite="partitions")
        inline(read.parquet(source)).write(table)
    assert list(read.parquet(tmp_path / "table")) == [{"day": 1, "paid": None}, {"day": 2, "paid": MOMENT}]


def test_cached_tasks_state_their_columns_too(tmp_path):
    rows = Dataset(read.parquet(save(tmp_path / "in.parquet", 3)), cache=tmp_path / "cache", n_mappers=1)
    rows.write(tmp_path / "first.parquet")
    assert rows.write(write.table(tmp_path / "first.parquet", overwrite=True)).stats.cached_tasks
    assert pq.read_schema(tmp_path / "first.parquet") == SCHEMA


@pytest.mark.parametrize("broadcast", [False, True])
def test_an_outer_join_gives_an_empty_side_the_fields_of_its_header(file, broadcast):
    nobody = inline(read.csv(file("id,name\n1,Al\n"))).filter(lambda row: row["name"] == "Bo")
    joined = inline(read.items([{"id": "1"}])).join(nobody, "id", how="left", broadcast=broadcast)
    assert list(joined) == [{"id": "1", "name": None}]
    assert list(nobody.join(read.items([{"id": "2"}]), "id", how="full")) == [{"id": "2", "name": None}]


@pytest.mark.parametrize("frame_of", [lambda table: table, polars.from_arrow, pa.Table.to_pandas])
def test_a_data_frame_states_its_columns(frame_of):
    schema = pa.schema({"id": pa.int16(), "share": pa.float32(), "seen": pa.timestamp("ms", "Europe/Berlin")})
    table = pa.table([[1], [0.1], [MOMENT]], schema=schema)
    assert inline(frame_of(table)).sort("id").to_arrow().equals(table)
    items = inline(read.items([{"id": 1}]))
    assert items.join(frame_of(table), "id").select("share", "seen").to_arrow().equals(table.drop_columns("id"))
    assert list(items.join(frame_of(table[:0]), "id", how="left")) == [{"id": 1, "share": None, "seen": None}]


def test_a_pandas_column_of_objects_or_with_a_number_for_a_name_is_inferred():
    assert inline(pandas.DataFrame({"mixed": [1, 2.5]}, dtype=object)).to_arrow()["mixed"].to_pylist() == [1, 2.5]
    assert list(inline(pandas.DataFrame([[1]]))) == [{0: 1}]


@pytest.mark.parametrize("skips", [0, 1])
def test_a_column_that_only_some_files_have_keeps_its_type(tmp_path, skips):
    pq.write_table(pa.table({"id": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": [2], "level": pa.array([5], pa.uint8())}), tmp_path / "b.parquet")
    rows = inline(read.parquet(tmp_path), skip_bad_records=skips)
    assert rows.sort("id").to_arrow()["level"].type == pa.uint8()
    for suffix in (None, "_right"):  # where the left row has no level, the right one's takes that name
        joined = rows.join(pa.table({"id": [1], "level": [1000]}), "id", suffix=suffix)
        assert joined.to_arrow()["level"].to_pylist() == [1000]


def test_a_left_column_never_takes_the_type_of_an_empty_right_side():
    left, right = pa.table({"id": [1], "a": [1000]}), pa.table({"id": [1], "a": pa.array([1], pa.int8())})
    nothing = inline(right).filter(lambda row: row["id"] > 1).materialize()
    assert inline(left).join(nothing, "id").to_arrow().schema == left.schema
    joined = inline(left).join(nothing, "id", how="left", suffix="_right").to_arrow()
    assert joined.equals(left.append_column("a_right", pa.nulls(1, pa.int8())))


def test_an_extension_type_and_int96_are_inferred(tmp_path):
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1], pa.int8()))
    table = pa.table({"flag": flags, "a.b": [{"time": MOMENT.replace(tzinfo=None)}]})
    pq.write_table(table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True)
    source = read.parquet(tmp_path / "in.parquet", columns=["flag", "a.b.time"])
    assert inline(source).to_arrow().to_pylist() == table.to_pylist()
