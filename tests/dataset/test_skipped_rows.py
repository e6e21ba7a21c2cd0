"""Skipping loses only the bad rows, and does not do so silently."""

import asyncio
import json
import re
from functools import partial

import pytest
from support import die

from mapreduce import Dataset, TaskError, context, count, emit, emit_to, read, run, write

inline = partial(Dataset, backend="inline", n_mappers=2)
BAD = (0, 9, 10, 22)
GOOD = [n for n in range(23) if n not in BAD]


def double(batch):
    """Change each row, and have every kind of effect, before a bad row fails."""
    for row in batch:
        row["n"][0] *= 2
        count("rows")
        emit_to("seen", None, str(row["n"][0]))
        yield row["n"][0]
        if row["n"][0] // 2 in BAD:
            raise ValueError("bad row")


async def double_later(batch):
    await asyncio.sleep(0)
    return list(double(batch))


def double_behind_a_check(batch):
    """Fail before anything shows that the function is async."""
    if any(row["n"][0] in BAD for row in batch):
        raise ValueError("bad row")
    return double_later(batch)


@pytest.fixture
def paths(file):
    lines = [json.dumps({"n": [n]}) + "\n" for n in range(23)]
    return [file("".join(lines[:10]), "a.jsonl"), file("".join(lines[10:]), "b.jsonl")]


@pytest.mark.parametrize("shard_size", [50, "1MB"])
@pytest.mark.parametrize(
    ("function", "concurrency"), [(double, None), (double, 3), (double_later, None), (double_behind_a_check, None)]
)
def test_only_the_bad_rows_of_a_batch_are_skipped(function, concurrency, shard_size, paths, tmp_path):
    side_outputs = {"seen": write.lines(tmp_path / "seen")}
    rows = inline(read.jsonl(paths), skip_bad_records=len(BAD), shard_size=shard_size, side_outputs=side_outputs)
    doubled = rows.map_batches(function, 4, concurrency=concurrency).materialize()
    assert list(doubled) == [2 * n for n in GOOD]
    assert list(read.lines(tmp_path / "seen")) == [str(2 * n) for n in GOOD]
    assert doubled.counters == {"rows": len(GOOD)}
    assert [(bad.place.rpartition("/")[2], bad.record) for bad in doubled.skipped] == [
        ("a.jsonl, line 1", '{"n": [0]}'),
        ("a.jsonl, line 10", '{"n": [9]}'),
        ("b.jsonl, line 1", '{"n": [10]}'),
        ("b.jsonl, line 13", '{"n": [22]}'),
    ]


@pytest.mark.parametrize("concurrency", [None, 3])
def test_a_retried_row_has_its_own_position_and_path(concurrency, paths):
    def locate_one(batch):
        position = context().position
        (row,) = batch
        return [(row, position, context().path)]

    rows = inline(read.jsonl(paths), skip_bad_records=1, shard_size="1MB")
    expected = list(rows.map(lambda row: (row, context().position, context().path)))
    assert list(rows.map_batches(locate_one, 4, concurrency=concurrency)) == expected


@pytest.mark.parametrize("concurrency", [None, 3])
def test_one_bad_row_too_many_is_named(concurrency):
    numbers = inline(read.items([1, 0, 2, 0, 4]), skip_bad_records=1, n_mappers=1)
    with pytest.raises(TaskError, match="failed on item 3: ZeroDivisionError"):
        list(numbers.map_batches(lambda batch: [4 // n for n in batch], 5, concurrency=concurrency))


@pytest.mark.slow
@pytest.mark.parametrize("concurrency", [None, 2])
def test_only_the_row_that_crashes_its_worker_is_skipped(concurrency):
    def crash(batch):
        return [die() if n == 13 else n + 0 // (n - 2) for n in batch]

    numbers = Dataset(read.items(range(20)), skip_bad_records=2, n_mappers=1, shard_size="1MB")
    kept = numbers.map_batches(crash, 5, concurrency=concurrency).materialize()
    assert list(kept) == [n for n in range(20) if n not in (2, 13)]
    assert [bad.place for bad in kept.skipped] == ["item 2", "item 13"]


@pytest.mark.parametrize(("options", "kept"), [({"skip_bad_records": 1}, 29), ({"concurrency": 2}, 30)])
def test_the_report_counts_the_rows_of_batches(options, kept, tmp_path):
    numbers = inline(read.items([1] * kept + [0] * (30 - kept)), report=tmp_path / "report.html", **options)
    numbers.map_batches(lambda batch: [1 / n for n in batch], 10).materialize()
    text = " ".join(re.sub("<[^>]+>", " ", (tmp_path / "report.html").read_text()).split())
    assert f", 10) 30 {kept} " in text


def test_an_action_without_a_result_says_what_it_skipped(capsys):
    numbers = inline(read.items([0, 1, 0]), skip_bad_records=5).map(lambda n: 1 // n)
    for action in (list, Dataset.count, Dataset.head):
        action(numbers)
        (line,) = capsys.readouterr().err.splitlines()
        assert line == "mapreduce: bad records skipped: 2. To see them, use dataset.materialize().skipped"
    assert list(numbers.materialize()) == [1]
    assert capsys.readouterr().err == ""


def test_a_job_says_that_it_skipped_every_record(file, tmp_path, capsys):
    path = file('{"n": 1}\nbroken\n')
    options = {"skip_bad_records": 5, "backend": "inline"}
    rows = Dataset(read.items([{"n": 1}, {"n": 2}]), **options)
    for job in (
        lambda: run(lambda row: emit(row["typo"], 1), sum, inputs=read.items([{"n": 1}]), **options),
        lambda: rows.map(lambda row: row["typo"]).sort().limit(1).write(tmp_path / "out.csv"),
        lambda: rows.map_batches(lambda batch: [row["typo"] for row in batch], 2).materialize(),
        lambda: rows.map(lambda row: row["typo"], concurrency=2).materialize(),
        lambda: rows.join(rows.map(lambda row: row["typo"]), "n").materialize(),
    ):
        job()
        (line,) = [line for line in capsys.readouterr().err.splitlines() if "bad records skipped" not in line]
        assert re.search(r"every record of the input ('right' )?was skipped.* item 0: KeyError: 'typo'", line)
    # As many were skipped as were mapped, and nothing was emitted, but one record was good.
    assert len(run(lambda row: None, inputs=read.jsonl(path), **options).skipped) == 1
    run(lambda row: None, inputs=read.items([]), **options)
    assert capsys.readouterr().err == ""


def test_a_row_that_is_skipped_after_a_shuffle_is_reported_whole(file):
    rows = inline(read.jsonl(file('{"id": 0, "text": "keep me"}\n')), skip_bad_records=1)
    (bad,) = rows.sort("id").map(lambda row: 1 / row["id"]).materialize().skipped
    assert "keep me" in bad.record


@pytest.mark.parametrize("suffix", ["csv.gz", "jsonl", "parquet"])
def test_one_file_lists_what_all_jobs_and_inputs_skipped(file, tmp_path, capfd, suffix):
    rejects = tmp_path / f"rejects.{suffix}"
    orders = read.csv(file("id,n\n1,0\n2,x\n3,4\n", "orders.csv"), types={"id": int, "n": int})
    names = read.jsonl(file('{"id": 1}\n{"id": 3}\n{"id"\n', "names.jsonl"))
    rows = inline(orders, skip_bad_records=3, skipped_output=rejects).join(names, "id")
    shares = rows.assign(share=lambda row: 1 / row["n"])

    assert shares.count() == 1
    assert not rejects.exists()
    capfd.readouterr()
    result = shares.write(tmp_path / "out.jsonl")
    reader = {
        "csv.gz": partial(read.csv, types={"path": str, "line": int}),
        "jsonl": read.jsonl,
        "parquet": read.parquet,
    }
    assert list(reader[suffix](rejects)) == [bad._asdict() for bad in result.skipped]
    assert [bad.line for bad in result.skipped] == [3, 3, None]
    assert (result.side_paths, capfd.readouterr().err) == ({}, "")


def test_write_says_that_it_skipped(tmp_path, capfd):
    inline(read.items([0, 1]), skip_bad_records=1).map(lambda n: {"n": 1 / n}).write(tmp_path / "out.csv")
    assert "bad records skipped: 1. To see them, use the `skipped` of the Result" in capfd.readouterr().err


def test_an_error_mentions_the_options_that_were_ignored(tmp_path):
    lenient = inline(read.items([0]), skip_bad_records=1).map(lambda n: 1 / n)
    with pytest.raises(TaskError, match="A later Dataset has `skip_bad_records`, but only the first"):
        inline(read.items([1])).concat(lenient).limit(5).count()
    with pytest.raises(ValueError, match="give `skipped_output` to that one"):
        inline(read.items([1])).concat(Dataset(lenient, skipped_output=tmp_path / "rejects.csv"))


def test_materialize_always_publishes_the_file(tmp_path):
    def listing(rows):
        return inline(rows, skipped_output=write.table(tmp_path / "rejects.csv", overwrite=True))

    stored = inline(read.items([1])).materialize()
    assert list(listing(stored).materialize()) == [1]
    assert (tmp_path / "rejects.csv").read_text() == "path,line,place,reason,record\n"
    assert listing(stored).concat(listing(stored)).count() == 2
