"""The order of skipped records, and the table that lists them."""

import gzip
import subprocess
import sys

import pytest

from mapreduce import InputError, TaskError, emit, read, run, write

HEADER = "path,line,place,reason,record\n"


def invert(row):
    emit(None, 1 / row["n"])


@pytest.mark.parametrize("options", [{}, {"shard_size": 16}, {"concurrency": 3}], ids=str)
def test_skipped_records_are_in_input_order(file, options):
    text = "n,x\n" + "0,a\nbad,a\n1\n1,a\n" * 2  # the map, a conversion and the parser each refuse one
    paths = [file(text, "b.csv"), file(text, "a.csv")]
    result = run(invert, inputs=read.csv(paths, types={"n": int}), skip_bad_records=12, backend="inline", **options)
    expected = [(str(path), line) for path in paths for line in (2, 3, 4, 6, 7, 8)]
    assert [(bad.path, bad.line) for bad in result.skipped] == expected


def test_the_first_bad_row_of_a_csv_file_is_the_one_reported(file):
    source = read.csv(file("n,x\n1,a\nbad,a\n1\n"), types={"n": int})
    for rows in (source, read.columns(source)):
        with pytest.raises(InputError, match="line 3: the column 'n'"):
            list(rows)


def test_a_wrong_encoding_is_not_blamed_on_the_records(tmp_path):
    (tmp_path / "a.csv").write_bytes("name\nJürgen\n".encode("cp1252"))
    with pytest.raises(InputError, match="such as 'cp1252'") as raised:
        list(read.csv(tmp_path / "a.csv"))
    assert "skip_bad_records" not in str(raised.value)


def test_the_table_lists_files_and_the_records_of_cached_tasks(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1\n" * 99)[:-9])
    (tmp_path / "b.txt").write_bytes(b"1\n\xff\n")
    source = read.lines([tmp_path / "a.gz", tmp_path / "b.txt"], errors="surrogateescape")
    options = {"inputs": source, "skip_bad_records": 1, "skip_bad_files": 1, "cache": tmp_path / "cache"}

    def job(**more):
        return run(lambda line: emit(None, int(line)), n_mappers=1, shard_size=8, **options, **more)

    job()
    assert job(skipped_output=tmp_path / "rejects.jsonl").stats.cached_tasks
    listed = [(row["path"][-5:], row["line"], row["record"]) for row in read.jsonl(tmp_path / "rejects.jsonl")]
    assert listed == [("/a.gz", None, None), ("b.txt", 2, r"\udcff")]


def test_the_table_is_published_only_with_the_other_outputs(tmp_path):
    rejects = tmp_path / "rejects.csv"

    def job(*numbers):
        items, table = read.items([{"n": n} for n in numbers]), write.table(rejects, overwrite=True)
        run(invert, inputs=items, skip_bad_records=1, skipped_output=table, backend="inline")

    job(1)
    assert rejects.read_text() == HEADER
    with pytest.raises(TaskError):
        job(0, 0)
    assert [path.read_text() for path in tmp_path.iterdir()] == [HEADER]


@pytest.mark.parametrize("output", ["rejects", write.lines("rejects"), write.table("rejects", "csv")])
def test_the_table_must_be_one_file(output):
    with pytest.raises(TypeError, match="skipped_output must be one table file"):
        run(invert, inputs=read.items([]), skipped_output=output)


def test_the_commands_write_it(tmp_path):
    (tmp_path / "rejects.csv").write_text(HEADER)
    flags = ["--skip-bad-records", "1", "--skipped-output", "rejects.csv", "--overwrite"]
    command = [sys.executable, "-m", "mapreduce", "wordcount", *flags]
    done = subprocess.run(command, input=b"a\n\xff\n", cwd=tmp_path, capture_output=True, check=True)
    assert done.stdout == b"a\t1\n"
    assert [row["line"] for row in read.csv(tmp_path / "rejects.csv")] == ["2"]


def test_only_a_skip_for_a_transient_error_keeps_a_task_out_of_the_cache(tmp_path):
    def cached_tasks(retry_on):
        options = {"skip_bad_records": 1, "retry_on": retry_on, "max_attempts": 1, "n_mappers": 1}
        return run(
            invert, inputs=read.items([{"n": 0}]), cache=tmp_path / retry_on.__name__, **options
        ).stats.cached_tasks

    assert [cached_tasks(ConnectionError) for _ in range(2)] == [0, 1]
    assert [cached_tasks(ZeroDivisionError) for _ in range(2)] == [0, 0]
