"""A reader that builds only the fields that a map uses gives the same answers, errors and skipped records."""

import datetime
import json

import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mapreduce import emit, read, run
from mapreduce._native import loops
from mapreduce._serialize import used_fields
from mapreduce.errors import MapReduceError
from mapreduce.read import _frame_columns
from mapreduce.read._splits import ignore_bad_record


def subscripts(row):
    emit(repr(row["a"]), 12 // row["n"])


def gets(row):
    yield repr(row.get("s")), repr((row.get("s.x", 1), row.get("missing"), row.get("year")))


def no_fields(path, row):
    emit(None, 1)


async def waits(row):
    emit(None, 12 // row["n"])


def of_columns(batch):
    emit(repr(batch["a"].type), [12 // n for n in batch["n"].to_pylist()])


def outcome(function, source, **options):
    try:
        result = run(function, inputs=source, backend="inline", **options)
    except MapReduceError as error:
        return type(error), str(error)
    return list(result), list(result.skipped)


def check(function, source, **options):
    narrowed = outcome(function, source, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(used_fields, "used_fields", lambda *arguments, **named: None)
        assert narrowed == outcome(function, source, **options)


_ROWS = st.lists(
    st.fixed_dictionaries(
        {"n": st.integers(0, 4)},
        optional={
            "a": st.none() | st.text("aé", max_size=9),
            "s": st.fixed_dictionaries({"x": st.integers(0, 3), "y": st.lists(st.booleans(), max_size=2)}),
            "s.x": st.floats(-1, 1),
            "other": st.just("x" * 50),
        },
    ),
    min_size=1,
    max_size=8,
)
_SKIPS = st.sampled_from([0, 1, 99])
_FUNCTIONS = st.sampled_from([subscripts, gets, no_fields, waits, of_columns])


def table_of(rows):
    names = dict.fromkeys(name for row in rows for name in row)
    return pyarrow.table({name: [row.get(name) for row in rows] for name in names})


def wrapped(source, function, head):
    if function is of_columns:
        source = read.columns(source)
    return read.head(source, head) if head else source


@given(st.lists(_ROWS, min_size=1, max_size=2), _FUNCTIONS, _SKIPS, st.sampled_from([0, 0, 3]), st.booleans())
def test_parquet(tmp_path_factory, files, function, skips, head, is_chosen):
    directory = tmp_path_factory.mktemp("table")
    for year, rows in enumerate(files):
        (directory / f"year={year}").mkdir()
        table = table_of([*rows, {"n": 1, "s": {"x": 1, "y": [True]}}])
        pyarrow.parquet.write_table(table, directory / f"year={year}" / "f.parquet", row_group_size=3)
    source = read.parquet(directory, ["s.y", "n", "year"] if is_chosen else None)
    check(function, wrapped(source, function, head), skip_bad_records=skips, n_mappers=1)


_ODD_LINES = ["", "[1]", '{"n": 1, "other": tru}', '{"n": 1, "other": NaN}', '{"other": "\\ud800"}', '{"n": 0, "n": 2}']


@given(_ROWS, st.lists(st.sampled_from(_ODD_LINES), max_size=1), _FUNCTIONS, _SKIPS, st.sampled_from([0, 0, 3]))
def test_json_lines(tmp_path_factory, rows, odd_lines, function, skips, head):
    directory = tmp_path_factory.mktemp("lines")
    (directory / "year=1").mkdir()
    (directory / "year=1" / "f.jsonl").write_text("\n".join([*map(json.dumps, rows), *odd_lines]) + "\n")
    check(function, wrapped(read.jsonl(directory), function, head), skip_bad_records=skips, n_mappers=1)


@pytest.mark.slow
@given(st.lists(st.tuples(*[st.sampled_from(["0", "3", "", "x", "9" * 20])] * 3), min_size=1), _FUNCTIONS, _SKIPS)
def test_csv(tmp_path_factory, rows, function, skips):
    path = tmp_path_factory.mktemp("csv") / "f.csv"
    path.write_text("".join(",".join(row) + "\n" for row in [("n", "a", "other"), *rows]))
    source = read.csv(path, ",", types={"n": int, "other": int})
    check(function, wrapped(source, function, head=0), skip_bad_records=skips, n_mappers=1)


@given(_ROWS, st.sampled_from([subscripts, gets, waits]), _SKIPS)
def test_frames(monkeypatch, rows, function, skips):
    monkeypatch.setattr(_frame_columns, "_CHUNK_ROWS", range(2, 3))
    check(function, _frame_columns.FrameColumns(table_of(rows)), skip_bad_records=skips, n_mappers=1)


def test_the_other_fields_are_left_out(tmp_path):
    rows = [{"a": 1, "b": "x" * 20}]
    pyarrow.parquet.write_table(table_of(rows), tmp_path / "f.parquet")
    (tmp_path / "f.jsonl").write_text(json.dumps(rows[0]))
    sources = [read.parquet(tmp_path / "f.parquet")]
    if loops.COMPILED:
        sources.append(read.jsonl(tmp_path / "f.jsonl"))

    def first_record(source):
        [split] = source.shards()
        return next(source._building_only(frozenset("a"))._read(split, ignore_bad_record)).records[0]

    for source in sources:
        assert first_record(source) == first_record(read.head(source, 1)) == {"a": 1}
        assert first_record(read.columns(source)).to_pylist() == [{"a": 1}]
        assert first_record(read.batches(source, 1)) == rows


def test_a_column_that_the_map_does_not_use_is_not_read_unless_bad_files_are_skipped(tmp_path):
    path = tmp_path / "f.parquet"
    table = pyarrow.table({"n": [1], "day": [datetime.date(2024, 1, 1)]})
    pyarrow.parquet.write_table(table, path, write_page_checksum=True, use_dictionary=False)
    chunk = pyarrow.parquet.read_metadata(path).row_group(0).column(1)
    data = bytearray(path.read_bytes())
    data[chunk.data_page_offset + chunk.total_compressed_size - 1] ^= 1
    path.write_bytes(data)
    assert outcome(waits, read.parquet(path)) == ([(None, 12)], [])
    pairs, [skipped] = outcome(waits, read.parquet(path), skip_bad_files=1)
    assert (pairs, skipped.path) == ([], str(path))


def test_a_column_of_a_frame_that_the_map_does_not_use_is_not_copied():
    frame = pandas.DataFrame({"n": [3], "unpicklable": [(n for n in ())]})
    assert outcome(waits, _frame_columns.FrameColumns(frame)) == ([(None, 4)], [])
