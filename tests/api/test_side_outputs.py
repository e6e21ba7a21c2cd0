"""side_outputs and emit_to."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import die, first_time, keep, output_text, records

import mapreduce
from mapreduce import StorageError, TaskError, context, emit, emit_to, read, write


def test_from_map_and_reduce_in_order(run, tmp_path):
    def mapper(n):
        emit(n % 4, n)
        emit_to("log", "map", n)

    def reducer(key, values):
        emit_to("log", "reduce", key)
        return sum(values)

    sides = {"log": tmp_path / "log.csv", "none": write.lines(tmp_path / "none")}
    result = run(mapper, reducer, 2, 3, inputs=read.items(range(8)), side_outputs=sides)
    assert list(result) == [(0, 4), (1, 6), (2, 8), (3, 10)]
    wanted = ["key,value", *(f"map,{n}" for n in range(8)), *(f"reduce,{n}" for n in range(4))]
    assert ((tmp_path / "log.csv").read_text().split(), os.listdir(tmp_path / "none")) == (wanted, ["_SUCCESS"])


def test_exactly_once_through_crashes_skips_and_resume(backend, tmp_path):
    def mapper(n):
        emit_to("lines", None, n)
        emit_to("rows", n % 2, n)
        if n == 2 and first_time(tmp_path / "crashed"):
            die()
        emit("sum", 60 // (n - 5))

    def reducer(key, values):
        emit_to("lines", None, key)
        if first_time(tmp_path / "failed"):
            raise OSError("not yet")

    def job():
        sides = {
            "lines": write.lines(tmp_path / "lines"),
            "rows": write.table(tmp_path / "rows", "jsonl", partition_by="key"),
        }
        options = {"skip_bad_records": 1, "resume": tmp_path / "state", "backend": backend, "side_outputs": sides}
        return mapreduce.run(mapper, reducer, 2, 1, inputs=read.items(range(8)), **options)

    with pytest.raises(TaskError, match="not yet"):
        job()
    assert not (tmp_path / "lines").exists() and not (tmp_path / "rows").exists()
    result = job()
    assert (result.stats.resumed_tasks, [skip.record for skip in result.skipped]) == (result.stats.shards, ["5"])
    assert output_text(tmp_path / "lines").split() == [*"0123467", "sum"]
    assert [row["value"] for row in read.jsonl(tmp_path / "rows")] == [0, 2, 4, 6, 1, 3, 7]


def _from_a_thread(n):
    with ThreadPoolExecutor() as threads:
        threads.submit(emit_to, "side", 1, 1)


@pytest.mark.parametrize("skips", [0, 9])
@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"map": lambda n: emit_to("typo", n, n)}, "item 0: .*'typo', which is not one of the job's `side_outputs`"),
        ({"map": lambda n: emit_to("side", n, object())}, "item 0: write.table cannot write"),
        ({"map": _from_a_thread}, "another thread"),
        ({"map": keep, "reduce": max, "combine": lambda key, values: emit_to("side", 1, 1)}, "from a combiner"),
        ({"map": keep, "setup": lambda: emit_to("side", context().worker, 1)}, "only inside map or reduce"),
    ],
)
def test_misuse(inline, tmp_path, job, message, skips):
    options = {"side_outputs": {"side": tmp_path / "side.csv"}, "shard_size": "1MB", "skip_bad_records": skips}
    with pytest.raises(TaskError, match=message):
        inline(inputs=read.items([1, 2]), **options, **job)
    assert os.listdir(tmp_path) == []


def test_one_output_that_cannot_be_published_keeps_the_others_back(inline, tmp_path):
    def mapper(n):
        (tmp_path / "z.csv").write_text("someone else's")

    with pytest.raises(StorageError, match=r"z\.csv exists"):
        inline(mapper, inputs=read.items([1]), output=tmp_path / "a", side_outputs={"z": tmp_path / "z.csv"})
    assert os.listdir(tmp_path) == ["z.csv"]
    with pytest.raises(ValueError, match="is inside another"):
        inline(keep, inputs=read.items([1]), output=tmp_path / "a", side_outputs={"z": tmp_path / "a/z.csv"})
    assert records(tmp_path / "z.csv") == ["someone else's"]
