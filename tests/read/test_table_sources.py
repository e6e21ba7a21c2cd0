"""Typed CSV, folders as columns, frames, and what else a job can learn of its input or leave out of it."""

import datetime
import gzip
import itertools
import os
import uuid
import zipfile
from decimal import Decimal

import pandas
import polars
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import emit_pair, first_time, keep, records

from mapreduce import InputError, StorageError, TaskError, context, count, emit, read, write

DAY = datetime.date(2024, 3, 1)


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (int, {" 12 ": 12, "-007": -7, "": None, " ": None}, ["1.0", "2024_01", "1E+15", "1,234"]),
        (float, {"1e3": 1000.0, "12.5": 12.5}, ["1,234.5", "12,5", "1 234", "$3", "5%", "1_0", "#N/A"]),
        (Decimal, {"1.50": Decimal("1.50")}, ["12,5", "1_0"]),
        (bool, {"False": False, "TRUE": True, "0": False}, ["2", "maybe"]),
        (str, {" a ": " a ", "": ""}, []),
        (datetime.date, {"2024-03-01": DAY}, ["01/03/2024", "45352", "2024-03-01 12:00"]),
        (datetime.time, {"12:00:00.000001000": datetime.time(12, 0, 0, 1)}, ["12:00:00.0000000001"]),
        (
            datetime.timedelta,
            {"1:30:00": datetime.timedelta(hours=1.5), "-PT0.5S": datetime.timedelta(0, -0.5)},
            ["P1M"],
        ),
        (uuid.UUID, {f" {uuid.UUID(int=1)}": uuid.UUID(int=1)}, ["1"]),
        (list[int] | None, {"[1, 22]": [1, 22], "": None}, ["1"]),
        (lambda text: float(text.replace(",", ".")), {"12,5": 12.5, "": None}, ["x"]),
    ],
)
def test_cells(inline, file, kind, good, bad):
    lines = [f'{n};"{text}"' for n, text in enumerate([*good, *bad])]
    source = read.csv(file("\r\n".join(["\ufeffid;it", *lines])), columns=["it"], types={"it": kind})
    result = inline(keep, inputs=source, skip_bad_records=9)
    assert repr([row for _, row in result]) == repr([{"it": value} for value in good.values()])
    assert [(skip.line, skip.record) for skip in result.skipped] == list(enumerate(lines, 2))[len(good) :]
    for skip, text in zip(result.skipped, bad, strict=True):
        assert f"the column 'it' holds {text!r}" in skip.reason
        assert ("thousands separator" in skip.reason) == ("," in text or text == "1 234")


@pytest.mark.parametrize("row", ["b,1,234.5,", "b,12,5,", "b,12,5,x", 'b,"1,234.5",'])
def test_a_comma_in_a_number_is_never_misread(file, row):
    with pytest.raises(InputError, match="line 3: "):
        list(read.csv(file(f"item,amount,note\na,1,x\n{row}\nc,2,,\n"), types={"amount": float}))


def test_names_and_columns(file):
    for text in ("a,1\nb,2\n", "item, n\na,1\nb,2\n"):
        source = read.csv(file(text), names=["item", "n"], columns=["n", "item"], types={"n": int})
        assert repr(list(source)) == repr([{"n": 1, "item": "a"}, {"n": 2, "item": "b"}])
    with pytest.raises(InputError, match="has no column 'm'; it has item, n"):
        list(read.csv(file("item,n\na,1\n"), types={"m": int}))
    assert len(list(read.csv(file("sku,size\nA,XL\nB,40\nC,42\nD,44\n")))) == 4
    for options in ({"types": {"a": tuple}}, {"columns": "a"}, {"types": {"a": "int"}}):
        with pytest.raises(TypeError):
            read.csv("x", **options)
    with pytest.raises(ValueError):
        read.csv("x", header=False, types={"a": int})


def test_folders_are_columns_below_the_directory_given(file, tmp_path):
    root = tmp_path / "top=1"
    (
        file('{"n": 1}\n[2]\n', "top=1/json/year=2024/zip=007/a"),
        file('{"year": "own"}', "top=1/json/year=2025/zip=a%2Fb/a"),
    )
    assert list(read.jsonl(root / "json")) == [{"n": 1, "year": 2024, "zip": "007"}, [2], {"year": "own", "zip": "a/b"}]
    file("n\n1\n", "top=1/csv/zip=007/a"), file("n\n2\n", "top=1/csv/zip=__HIVE_DEFAULT_PARTITION__/a")
    assert records(read.csv(f"{root}/csv/*/a")) == [{"n": "1", "zip": "007"}, {"n": "2", "zip": None}]
    assert list(read.csv(root / "csv", columns=["zip"], types={"zip": str})) == [{"zip": "007"}, {"zip": None}]
    assert list(read.csv(root / "csv/zip=007")) == [{"n": "1"}]
    pyarrow.parquet.write_to_dataset(
        pyarrow.table({"n": [1, 2], "day": [DAY, None], "k": [5, 6]}), root / "pq", ["day", "k"]
    )
    assert list(read.parquet(root / "pq")) == pyarrow.parquet.read_table(root / "pq").to_pylist()
    assert list(read.parquet(root / "pq", ["k"])) == [{"k": 5}, {"k": 6}]


def test_frames_are_their_rows(inline):
    rows = [
        {"id": 1, "name": "a", "at": datetime.datetime(2024, 3, 1), "n": 2.5},
        dict.fromkeys(["id", "name", "at", "n"]),
    ]
    rows[1]["id"] = 2
    table = pyarrow.Table.from_pylist(rows)
    for frame in (table, table.to_batches()[0], polars.DataFrame(rows), pandas.DataFrame(rows).set_index("id")):
        assert repr(records(read.items(frame))) == repr(rows)
    assert list(read.items(pandas.DataFrame({"n": [1]}, ["a"]))) == [{"index": "a", "n": 1}]
    with pytest.raises(TypeError, match=r"use read\.items"):
        inline(keep, inputs=pandas.DataFrame(rows))


def test_head(run, file):
    paths = [file("1\nbad\n2\n", "a"), file("3\n4\nworse\n5\n", "b"), file(b"\x1f\x8b\x08broken", "c.gz")]
    source = read.head(read.jsonl(paths), 4)
    result = run(lambda path, n: emit(os.path.basename(path), n), inputs=source, skip_bad_records=1)
    assert (list(result), [skip.record for skip in result.skipped]) == (
        [("a", 1), ("a", 2), ("b", 3), ("b", 4)],
        ["bad"],
    )
    assert list(read.head(read.batches(read.items(itertools.count()), 2), 2)) == [[0, 1], [2, 3]]
    assert list(run(lambda key, value: emit(value, key), inputs=read.head(result, 1))) == [(1, "a")]


def test_a_source_is_iterable_here_and_in_setup(run, file, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("year=2024/a.csv", "id,name\n1,Al\n")
    lookup = read.csv(tmp_path / "a.zip", types={"id": int})
    assert list(lookup) == [{"id": 1, "name": "Al", "year": 2024}]
    result = run(
        lambda n: emit(n, context().state[n]),
        setup=lambda: {row["id"]: row["name"] for row in lookup},
        inputs=read.items([1]),
    )
    assert list(result) == [(1, "Al")]


def positions(inline, inputs, **options):
    return list(inline(lambda record: emit(context().position, record), inputs=inputs, **options))


@given(
    st.lists(st.sampled_from([b"a", "é".encode(), b"\xff", b"\n", b"\r", b"\r\n", b'"x\ny"']), max_size=14).map(
        b"".join
    ),
    st.sampled_from(["replace", "ignore"]),
    st.integers(1, 9),
)
@pytest.mark.slow
def test_positions_in_any_text(inline, file, text, errors, shard_size):
    paths = [file(text, "a"), file(gzip.compress(text), "b.gz")]
    inputs = [read.lines(paths, errors=errors), read.lines(paths[0], encoding=None, newline="\n")]
    found = positions(inline, inputs, shard_size=shard_size)
    assert found == positions(inline, inputs, shard_size="1MB")
    assert [key for key, _ in found] == sorted({key for key, _ in found})


def test_positions_in_every_source(inline, file, tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"n": range(9)}), tmp_path / "t", row_group_size=2)
    earlier = inline(
        lambda n: emit(n % 4, n), lambda key, values: ((0, n) for n in values), 2, 2, inputs=read.items(range(40))
    )
    rows = read.csv(file("a,b\n" + '1,"x\ny"\n\nbad,z\n' * 9), types={"a": int})
    inputs = [
        rows,
        read.jsonl(file("1\n\n2\n" * 9, "j")),
        read.parquet(tmp_path / "t"),
        earlier,
        read.items("abc"),
        Shelves(),
    ]
    found = positions(inline, inputs, shard_size=11, skip_bad_records=9)
    assert found == positions(inline, inputs, shard_size="1MB", skip_bad_records=9)
    assert [key for key, _ in found] == sorted({key for key, _ in found})
    assert list(inline(emit_pair, max, inputs=read.items(found))) == found


class Shelves(read.Source):
    def shards(self):
        return range(100)

    def records(self, shard):
        return [shard, -shard]

    def path_of(self, shard):
        return f"shelf-{shard}"

    def size_of(self, shard):
        return 16


def test_a_users_source_gives_paths_and_sizes(inline):
    result = inline(lambda path, n: emit(path, n), inputs=Shelves(), n_mappers=2)
    assert (result.head(3), result.stats.shards < 10) == ([("shelf-0", 0), ("shelf-0", 0), ("shelf-1", 1)], True)
    with pytest.raises(TaskError, match="failed on shelf-7, record 2: ZeroDivisionError"):
        inline(lambda n: keep(1 / (n + 7)), inputs=Shelves())


def test_an_output_never_replaces_what_a_users_source_reads(inline, file):
    class Named(Shelves):
        def path_of(self, shard):
            return path

    path = file("mine", "a.csv")
    with pytest.raises(StorageError, match="is the input"):
        inline(keep, inputs=Named(), output=write.table(path, overwrite=True))


def test_batches_fill_across_small_files(inline, file, tmp_path):
    for n in range(100):
        file(f"{n}\n", f"in/{n:02}")
    source = read.batches(read.jsonl(tmp_path / "in"), 5)
    batches = records(source, n_mappers=1)
    assert (len(batches) < 24, list(itertools.chain(*batches))) == (True, list(range(100)))
    by_file = inline(lambda path, batch: emit(int(path[-2:]), batch), inputs=source, n_mappers=1)
    assert list(by_file) == [(n, [n]) for n in range(100)]
    with pytest.raises(TaskError, match="several files"):
        inline(lambda batch: keep(context().path), inputs=source, n_mappers=1, skip_bad_records=99)


def test_bad_files_count_for_nothing(run, file, tmp_path):
    def mapper(record):
        count("records")
        emit("sum", int(record["n"] if isinstance(record, dict) else record))

    for n in range(12):
        file("1\n", f"in/{n:02}")
    file(gzip.compress(b"1000\n" * 50_000)[:-20], "in/03-short.gz")
    file(gzip.compress(b"garbage\n" * 50_000)[:-8] + bytes(8), "in/04-altered.gz")
    file("no archive", "in/05.zip"), os.symlink("gone", tmp_path / "in/06-link")
    pyarrow.parquet.write_table(
        pyarrow.table({"n": range(4000)}), path := tmp_path / "t", 1000, write_page_checksum=True
    )
    data = bytearray(path.read_bytes())
    data[pyarrow.parquet.read_metadata(path).row_group(3).column(0).data_page_offset - 50] ^= 1
    job = {"inputs": [tmp_path / "in", read.parquet(file(bytes(data), "t"))], "shard_size": 12_000, "n_mappers": 2}
    result = run(mapper, sum, skip_bad_files=5, **job)
    assert (dict(result), result.counters) == ({"sum": 12}, {"records": 12})
    assert [os.path.basename(skip.path)[:2] for skip in result.skipped] == ["03", "04", "05", "06", "t"]
    with pytest.raises(InputError, match="one bad file more than skip_bad_files=4"):
        run(mapper, sum, skip_bad_files=4, **job)


def test_a_bad_file_is_still_named_after_a_resume(inline, file, tmp_path):
    def reducer(key, values):
        return 1 / (not first_time(tmp_path / "failed")) * sum(values)

    job = {"inputs": [file("1\n", "a"), file("", "b.gz")], "skip_bad_files": 1, "resume": tmp_path / "state"}
    with pytest.raises(TaskError):
        inline(lambda line: emit(1, int(line)), reducer, **job)
    result = inline(lambda line: emit(1, int(line)), reducer, **job)
    assert (list(result), result.stats.resumed_tasks, len(result.skipped)) == ([(1, 1)], 1, 1)


def test_a_table_read_as_lines_gets_a_hint(inline, file):
    with pytest.raises(TaskError, match=r"Each record is a line of text\. Use read\.csv"):
        inline(lambda row: row["n"], inputs=file("n\n1\n", "a.csv"))


def test_a_result_can_be_looked_at(inline):
    result = inline(lambda n: emit(f"<{n}>", {"half": n / 2}), inputs=read.items(range(7)))
    assert (len(result), result.head(1)) == (7, [("<0>", {"half": 0.0})])
    assert repr(result).startswith("<Result: 7 pairs, from 7") and repr(result).endswith(
        "('<4>', {'half': 2.0})\n  ...>"
    )
    assert "<td>&#x27;&lt;4&gt;&#x27;</td>" in result._repr_html_()
    assert result.to_arrow(key="name").to_pylist() == [{"name": f"<{n}>", "half": n / 2} for n in range(7)]
    result.close()
    assert repr(result).endswith("closed>")


@pytest.mark.parametrize("opening", ['2,"abc,2', '2,abc,"2'], ids=["too few cells", "a cell that is no int"])
@pytest.mark.parametrize("shape", [lambda source: source, read.columns], ids=["rows", "columns"])
def test_rows_between_two_stray_quotes_are_not_skipped_as_one(inline, file, opening, shape):
    path = file(f"id,name,size\n1,a,1\n{opening}\n" + "3,x,3\n" * 100 + '4,nail,5"\n5,z,4\n')
    job = {"map": lambda record: None, "skip_bad_records": 5}
    with pytest.raises(InputError, match="line 3: a quote joins 102 lines that look like rows"):
        inline(**job, inputs=shape(read.csv(path, types={"size": int})))
    result = inline(**job, inputs=shape(read.csv(path, types={"size": int}, quote='"')))
    assert [skip.line for skip in result.skipped] == [3]


def test_a_bad_row_with_line_breaks_in_its_text_is_skipped(file):
    path = file('id,text,size\n1,a,1\n2,"Dear all,\nhello\nand so, goodbye",none\n3,b,3\n')
    assert [row["id"] for row in records(read.csv(path, types={"size": int}), skip_bad_records=1)] == ["1", "3"]


def test_a_missing_closing_quote_is_named(file):
    path = file('id,a,b\n1,x,y\n2,"abc,y\n' + "3,x,y\n" * 3 + '4,"ok",y\n')
    with pytest.raises(InputError, match=r"line 3: .* closing quote is missing.* 4 lines further .* cannot be skipped"):
        records(read.csv(path), skip_bad_records=5)


def test_a_zip_file_that_was_cut_short_says_so(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "in.zip", "w") as archive:
        archive.writestr("a.txt", "line\n" * 100)
    os.truncate(path, 300)
    with pytest.raises(InputError, match=r"in\.zip.* cut short"):
        records(path)
