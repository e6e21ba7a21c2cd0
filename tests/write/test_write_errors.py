"""An error in writing speaks of what the user wrote, and the ways out that it and the manual name do work."""

import shutil
from decimal import Decimal

import numpy
import pyarrow.parquet
import pytest

from mapreduce import Dataset, TaskError, read, write, write_all


def rows(*items):
    return Dataset(read.items(items), backend="inline")


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("o.parquet", range, r"the row \{'id': 2, .*column cell, no column can hold a value of type type; convert"),
        ("o.csv", b"x", r"the row \{'id': 2, 'cell': b'x'\}: in the column cell"),
        ("o.jsonl", b"x", r"the row \{'id': 2, 'cell': b'x'\}: in the column cell"),
    ],
)
def test_a_row_with_no_key_is_shown(tmp_path, name, cell, message):
    with pytest.raises(TaskError, match=f"cannot write {message}"):
        rows({"id": 1, "cell": {"y": 2020}}, {"id": 2, "cell": cell}).write(tmp_path / name)


def test_a_field_of_two_types_can_be_traced_to_its_row(file, tmp_path):
    paths = [file('{"id": 1, "meta": {"y": 1}}\n', "a.jsonl"), file('{"id": 2, "meta": {"y": "1"}}\n', "b.jsonl")]
    one_file = file('{"id": 1, "meta": {"y": 1}}\n{"id": 2, "meta": {"y": "1"}}\n')
    with pytest.raises(TaskError, match=r"the row \{'id': 2, 'meta': \{'y': '1'\}\}: .*meta\.y holds both int and str"):
        Dataset(read.jsonl(one_file), backend="inline", shard_size="1MB").write(tmp_path / "o.parquet")
    two_tasks = Dataset(read.jsonl(paths), backend="inline", shard_size=30)
    with pytest.raises(TaskError, match=r"o\.parquet: .*meta\.y holds both int and str.*With a `schema`"):
        two_tasks.write(tmp_path / "o.parquet")
    with pytest.raises(TaskError, match=r"b\.jsonl, line 1: .*meta\.y is int"):
        two_tasks.write(write.table(tmp_path / "o.parquet", schema={"id": int, "meta": {"y": int}}))


def test_a_large_row_is_shown_by_its_first_fields(tmp_path):
    row = {"z": 7} | {f"text{n}": "x" * 1000 for n in range(50)} | {"bad": b""}
    with pytest.raises(TaskError, match=r"the row \{'z': 7, 'text0': .{100,200}\.\.\.\}: in the column bad"):
        rows(row).write(tmp_path / "o.csv")


@pytest.mark.parametrize("make", [write.parquet, write.jsonl, write.tsv, write.lines])
@pytest.mark.parametrize("option", ["partition_by", "part_size", "schema"])
def test_an_option_of_a_table_names_that_sink(make, option):
    with pytest.raises(TypeError, match=f"only write.table has the option `{option}`"):
        make("out", **{option: "x"})


def test_two_sheets_of_one_workbook(tmp_path):
    sheets = [(rows({"n": 1}), write.table(tmp_path / "o.xlsx", sheet=name)) for name in "ab"]
    with pytest.raises(ValueError, match=r"two outputs have the same path.*has one sheet"):
        write_all(sheets)


def test_a_numpy_type_in_a_schema_points_to_pyarrow():
    with pytest.raises(TypeError, match=r"pyarrow\.list_\(pyarrow\.uint16\(\)\)"):
        write.table("o.parquet", schema={"ids": list[numpy.uint16]})


def test_a_schema_makes_outputs_match(tmp_path):
    ids, price = pyarrow.list_(pyarrow.uint16()), pyarrow.decimal128(18, 2)
    schema = {"meta": {"a": int, "b": int}, "ids": ids, "price": price}
    meta = pyarrow.struct({"a": pyarrow.int64(), "b": pyarrow.int64()})
    for row in {"meta": {"b": 1, "a": 2}, "price": Decimal("1.5")}, {"ids": [1], "meta": {"b": 1}}:
        rows(row).write(write.table(tmp_path / "o.parquet", schema=schema, overwrite=True))
        assert pyarrow.parquet.read_schema(tmp_path / "o.parquet").types == [meta, ids, price]


def test_a_partition_is_removed_by_deleting_its_folder(tmp_path):
    table = write.table(tmp_path / "o", "parquet", partition_by="day", overwrite="partitions")
    rows({"n": 1, "day": "mon"}, {"n": 2, "day": "tue"}).write(table)
    shutil.rmtree(tmp_path / "o/day=mon")
    rows({"n": 3, "day": "wed"}).write(table)
    assert list(read.parquet(tmp_path / "o")) == [{"n": 2, "day": "tue"}, {"n": 3, "day": "wed"}]
