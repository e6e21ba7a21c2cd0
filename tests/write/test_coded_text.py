"""Text that stays dictionary-encoded from a Parquet input to a Parquet output."""

import duckdb
import pyarrow
import pyarrow.parquet as pq
import pytest

from mapreduce import Dataset, emit_many, read, run, write
from mapreduce.write._table import parquet_file
from mapreduce.write._table.column_batch import ColumnBatch

ROWS = 6000


def rows_with(text_of, start=0):
    return [{"id": n, "part": n % 3, "text": text_of(n)} for n in range(start, start + ROWS)]


def saved(path, rows, **options):
    schema = pyarrow.schema({"id": pyarrow.int64(), "part": pyarrow.int64(), "text": pyarrow.string()})
    pq.write_table(pyarrow.Table.from_pylist(rows, schema), path, row_group_size=2000, **options)
    return path


def dataset(*paths):
    return Dataset(read.parquet(list(paths)), backend="inline", n_mappers=1)


@pytest.fixture
def coded_groups(monkeypatch):
    """The row groups' columns that were written without being decoded."""
    columns = []
    compact = parquet_file.without_unused_entries
    monkeypatch.setattr(
        parquet_file, "without_unused_entries", lambda column: columns.append(column) or compact(column)
    )
    return columns


@pytest.mark.parametrize("options", [{}, {"partition_by": ["part"]}, {"part_size": "16KB"}], ids=str)
def test_the_files_are_like_those_of_plain_text(tmp_path, coded_groups, options):
    rows = rows_with(lambda n: None if n % 7 == 0 else f"é{n // 500}-{n % 4}")
    for name, use_dictionary in (("plain", False), ("coded", True)):
        assert not coded_groups
        source = saved(tmp_path / f"{name}.parquet", rows, use_dictionary=use_dictionary)
        dataset(source).write(write.table(tmp_path / name, "parquet", **options))
    assert coded_groups

    plain, coded = (min((tmp_path / name).rglob("*.parquet")) for name in ("plain", "coded"))
    assert pq.read_metadata(coded).metadata == pq.read_metadata(plain).metadata
    assert pq.read_schema(coded).field("text").type == pyarrow.string()
    assert sorted(read.parquet(tmp_path / "coded"), key=lambda row: row["id"]) == rows
    written = duckdb.sql(f"select text from '{tmp_path}/coded/**/*.parquet' order by id").fetchall()
    assert written == [(row["text"],) for row in rows]


@pytest.mark.parametrize("options", [{}, {"partition_by": ["part"]}, {"part_size": "16KB"}], ids=str)
def test_a_file_holds_no_text_of_other_rows(tmp_path, coded_groups, options):
    source = saved(tmp_path / "in.parquet", rows_with(lambda n: ["mm", "aa-secret", "nn", "zz-secret"][n % 4]))
    kept = dataset(source).filter(lambda row: row["id"] % 2 == 0)
    kept.write(write.table(tmp_path / "out", "parquet", **options))

    assert coded_groups
    for part in (tmp_path / "out").rglob("*.parquet"):
        for chunk in pq.ParquetFile(part, read_dictionary=["text"]).read()["text"].chunks:
            assert set(chunk.dictionary.to_pylist()) <= {"mm", "nn"}  # the file's dictionary page, whole
        statistics = pq.read_metadata(part).row_group(0).column(pq.read_schema(part).names.index("text")).statistics
        assert {statistics.min, statistics.max} <= {"mm", "nn"}


@pytest.mark.parametrize("order", ["cun", "ucn", "ncu", "cn", "cc"])
@pytest.mark.parametrize("options", [{}, {"partition_by": ["part"]}, {"part_size": "8KB"}], ids=str)
def test_coded_unique_and_null_text_in_one_column(tmp_path, order, options):
    text_of = {"c": lambda n: f"{n // ROWS}-{n % 5}", "u": "row {}".format, "n": lambda n: None}
    files = [rows_with(text_of[letter], start=number * ROWS) for number, letter in enumerate(order)]
    paths = [saved(tmp_path / f"{number}.parquet", rows) for number, rows in enumerate(files)]
    dataset(*paths).write(write.table(tmp_path / "out", "parquet", **options))

    written = sorted(read.parquet(tmp_path / "out"), key=lambda row: row["id"])
    assert written == [row for rows in files for row in rows]


def test_coded_text_to_arrow_and_csv_is_plain(tmp_path):
    rows = rows_with(lambda n: "ab"[n % 2])
    source = dataset(saved(tmp_path / "in.parquet", rows))
    assert source.to_arrow().schema.field("text").type == pyarrow.string()
    assert source.to_arrow().to_pylist() == rows
    source.write(tmp_path / "out.csv")
    assert list(read.csv(tmp_path / "out.csv", types="infer")) == rows


def test_a_dictionary_with_a_null_entry(tmp_path):
    codes = pyarrow.array([0, 1, None] * 200, pyarrow.int32())
    column = pyarrow.DictionaryArray.from_arrays(codes, pyarrow.array(["a", None]))
    out = tmp_path / "out.parquet"
    run(lambda item: emit_many(None, {"text": column}), inputs=read.items([0]), output=out, backend="inline")
    assert pq.read_table(out)["text"].to_pylist() == ["a", None, None] * 200


def test_a_kept_dictionary_column_gets_no_text_of_other_rows(tmp_path):
    (tmp_path / "table/part=9").mkdir(parents=True)
    kept = pyarrow.table({"id": [0], "text": pyarrow.array(["old"]).dictionary_encode()})
    pq.write_table(kept, tmp_path / "table/part=9/old.parquet")
    source = saved(tmp_path / "in.parquet", rows_with(lambda n: ["ok", "secret"][n % 2]))
    table = write.table(tmp_path / "table", "parquet", partition_by="part", overwrite="partitions")
    for part in dataset(source).filter(lambda row: row["text"] == "ok").write(table).paths:
        assert [chunk.dictionary.to_pylist() for chunk in pq.ParquetFile(part).read()["text"].chunks] == [["ok"]]


def test_one_long_text_is_not_staged_again_and_again():
    codes = pyarrow.array([1] + [0] * 49_999, pyarrow.int32())
    batch = ColumnBatch({"text": pyarrow.DictionaryArray.from_arrays(codes, ["ok", "x" * 128_000])}, len(codes))
    assert batch.size < 400_000
    assert len(batch[1000:2000].to_bytes()) < 8000
    mostly_long = pyarrow.DictionaryArray.from_arrays(codes, ["x" * 128_000, "ok"])
    assert ColumnBatch({"text": mostly_long}, len(codes)).size > 100_000_000  # so that it is staged in pieces
