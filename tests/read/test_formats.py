"""Archives, Parquet files, and files that are not what the source expects."""

import datetime
import gzip
import io
import random
import tarfile
import zipfile

import pandas
import pyarrow
import pyarrow.parquet
import pytest
from support import records

from mapreduce import InputError, context, emit, read

MEMBERS = {"d/b.txt": b"b\n" * 400, "a.txt": b"a", "d/c.gz": gzip.compress(b"c"), "__MACOSX/._a.txt": b"\0\5"}


def archive(path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packing:
            for name, data in MEMBERS.items():
                packing.writestr(name, data)
        return path
    with tarfile.open(path, {".tar": "w", ".gz": "w:gz", ".txz": "w:xz"}[path.suffix]) as packing:
        for name, data in MEMBERS.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            packing.addfile(info, io.BytesIO(data))
    return path


@pytest.mark.parametrize("name", ["f.zip", "f.tar", "f.tar.gz", "f.txz"])
def test_an_archive_is_read_as_a_directory(tmp_path, name):
    path = archive(tmp_path / name)
    assert records(path, shard_size=100) == records(tmp_path) == ["a", *["b"] * 400, "c"]
    whole = path.read_bytes()
    path.write_bytes(whole[: min(len(whole) // 2, 1536)])
    with pytest.raises(InputError, match=name):
        records(path, skip_bad_records=9)


def test_members_have_paths(run, tmp_path):
    path = archive(tmp_path / "f.zip")
    result = run(lambda text: emit(context().path, len(text)), inputs=read.files(path))
    assert list(result) == [(f"{path}/a.txt", 1), (f"{path}/d/b.txt", 800), (f"{path}/d/c.gz", 1)]
    assert [line for _, line in run(lambda line: emit(0, line), inputs=f"zip://a.txt::{path}")] == ["a"]


def parquet(path, columns, **options):
    pyarrow.parquet.write_table(pyarrow.table(columns), path, **options)
    return path


@pytest.mark.parametrize("source", [read.lines, read.chunks, read.files, read.csv, read.jsonl])
def test_what_is_not_text_is_named_and_never_skipped(file, tmp_path, source):
    for path, message in [
        (parquet(tmp_path / "t", {"n": [1]}), r"a Parquet file.*read\.parquet"),
        (file("1\n2\n".encode("utf-16"), "wide"), "Set `encoding` to 'utf-16'"),
        (file(random.Random(0).randbytes(5000), "noise"), "a binary file"),
        (archive(tmp_path / "f.zip").rename(tmp_path / "f.xlsx"), "a zip file"),
    ]:
        with pytest.raises(InputError, match=message):
            records(source(path), skip_bad_records=100)
    wide = records(source(tmp_path / "wide", encoding="utf-16"), shard_size=99)
    assert wide == records(source(file("1\n2\n")), shard_size=99)


@pytest.mark.parametrize("content", ['[{"a": 1}, {"a": 2}]', '[\n {"a": 1},\n {"a": 2}\n]\n'])
def test_a_json_array_is_not_json_lines(file, content):
    with pytest.raises(InputError, match="JSON array"):
        records(read.jsonl(file(content)), skip_bad_records=100)


def test_sparks_times(tmp_path):
    times = [
        datetime.datetime(9999, 12, 31),
        datetime.datetime(1, 1, 1),
        None,
        datetime.datetime(1971, 1, 1, 0, 0, 0, 7),
    ]
    path = parquet(
        tmp_path / "t", {"at": times, "all": [times] * 4}, use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert records(read.parquet(path)) == [{"at": time, "all": times} for time in times]


@pytest.mark.parametrize("installed", ["with", "without"])
@pytest.mark.slow
def test_nanoseconds_are_the_same_with_or_without_pandas(script, tmp_path, installed):
    times = pyarrow.array([1002, 1000, 1001, 1002], pyarrow.timestamp("ns"))
    parquet(tmp_path / "a", {"at": times})
    parquet(tmp_path / "b", {"at": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    source = """
        import datetime, sys
        from mapreduce import emit, read, run

        class NoPandas:
            def find_spec(self, name, *rest):
                if name == "pandas":
                    raise ModuleNotFoundError(name=name)

        sys.meta_path[:0] = [NoPandas()] * (sys.argv[1] == "without")
        for at, n in run(lambda row: emit(row["at"], 1), sum, inputs=read.parquet(["a", "b"]), backend="inline"):
            print(isinstance(at, datetime.datetime), at.isoformat()[19:], n)
    """
    assert script.output(source, installed) == "True .000001 2\nTrue .000001001 2\nTrue .000001002 4\n"


def test_a_parquet_page_that_fails_its_checksum(tmp_path):
    path = parquet(
        tmp_path / "t", {"n": ["marker"]}, compression="none", write_page_checksum=True, write_statistics=False
    )
    path.write_bytes(path.read_bytes().replace(b"marker", b"market"))
    with pytest.raises(InputError, match="checksum"):
        records(read.parquet(path))


def test_nested_parquet_columns(tmp_path):
    path = parquet(tmp_path / "t", {"a": [{"b": 1, "c": 2}]})
    assert records(read.parquet(path, ["a.b"])) == [{"a": {"b": 1}}]
    with pytest.raises(InputError, match=r"no column 'a\.typo'; it has a\.b, a\.c"):
        records(read.parquet(path, ["a.typo"]))


def test_an_index_that_pandas_kept_in_its_metadata(tmp_path):
    frame = pandas.DataFrame({"v": list("abc")}, pandas.RangeIndex(10, 16, 2, name="id"))
    frame.to_parquet(path := tmp_path / "t", row_group_size=2)
    assert records(read.parquet(path)) == frame.reset_index().to_dict("records")
    assert records(read.parquet(path, ["id"])) == [{"id": n} for n in frame.index]
    assert records(read.parquet(path, ["v"])) == frame.to_dict("records")


def test_a_date_that_python_cannot_hold(tmp_path):
    path = parquet(tmp_path / "t", {"n": [1, 2], "until": pyarrow.array([0, 2**31 - 1], pyarrow.date32())})
    with pytest.raises(InputError, match=r"row 2.*'until'.*`columns`"):
        records(read.parquet(path))


def test_text_of_another_kind(file):
    with pytest.raises(InputError, match=r"looks like JSON\. Use read\.jsonl"):
        records(read.csv(file('{"a":1,"b":2}\n{"a":3,"b":4}\n')))
    with pytest.raises(InputError, match="is not compressed; rename it"):
        records(file("plain", "x.gz"))
