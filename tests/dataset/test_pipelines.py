"""A pipeline's jobs act as one: in their outputs, skipping, cache, progress and report, and on every backend."""

import os
import re
import shutil
from functools import partial

import pytest
from support import die, first_time, note, notes, output_text, wait_until

import mapreduce
from mapreduce import (
    Cache,
    Dataset,
    InputError,
    StorageError,
    TaskError,
    agg,
    context,
    count,
    desc,
    emit_to,
    read,
    write,
    write_all,
)

inline = partial(Dataset, backend="inline", n_mappers=2)
TEXT = "a 1\nb 2\na 3\nc 4\n"


def parse(line):
    name, number = line.split()
    count("lines")
    return {"name": name, "n": int(number)}


def ranked(rows):
    return rows.group_by("name").agg(n=agg.sum("n")).sort(desc("n"), "name")


RANKED = [{"name": "a", "n": 4}, {"name": "c", "n": 4}, {"name": "b", "n": 2}]


def test_a_pipeline_on_workers_that_die(backend, file, trace, tmp_path):
    def survive(row):
        if first_time(f"{trace}/died"):
            die()
        return row

    rows = Dataset(file(TEXT), backend=backend, n_mappers=2, tmp_dir=tmp_path).map(parse)
    labels = Dataset(read.items([{"name": "a", "label": "A"}]))
    joined = ranked(rows).map(survive).join(labels, "name", "left", broadcast=True)
    result = write_all([(joined, tmp_path / "ranked.jsonl"), (rows.join(labels, "name"), tmp_path / "a.csv")])
    assert [row["label"] for row in read.jsonl(tmp_path / "ranked.jsonl")] == ["A", None, None]
    assert (tmp_path / "a.csv").read_text() == "name,n,label\na,1,A\na,3,A\n"
    assert (result.counters, len(result), len(result.paths)) == ({"lines": 4}, 5, 2)


def test_a_killed_caller_leaves_no_stored_rows(script, file, scratch):
    program = """
        import os, sys
        from mapreduce import Dataset
        Dataset(sys.argv[1], backend="inline").sort().limit(2).sort().map(lambda line: os.kill(os.getpid(), 9)).count()
    """
    assert script.run(program, file(TEXT)).returncode == -9
    wait_until(lambda: not list(scratch.glob("mapreduce-*")))


def test_one_pool_serves_all_jobs(file):
    pids = Dataset(file(TEXT), n_mappers=1).map(lambda line: os.getpid()).sort().distinct()
    assert len(set(pids.flat_map(lambda pid: [pid, os.getpid()]))) == 1


def test_setup_runs_only_for_jobs_with_functions(file, trace):
    def setup():
        note(trace)
        return 10

    rows = inline(file(TEXT), setup=setup).map(lambda line: {"n": context().state}).distinct().sort("n")
    assert (list(rows), len(notes(trace))) == ([{"n": 10}], 1)


# Outputs


def test_a_failure_in_a_later_job_publishes_nothing(file, tmp_path):
    def pipeline(check):
        side_outputs = {"seen": write.lines(tmp_path / "seen", overwrite=True)}
        rows = inline(path, side_outputs=side_outputs).map(lambda line: emit_to("seen", None, line) or parse(line))
        first = write.table(tmp_path / "rows", "csv", overwrite=True)
        write_all([(rows, first), (ranked(rows).filter(check), write.table(tmp_path / "top.csv", overwrite=True))])

    def contents():
        return {str(path): path.is_file() and path.read_text() for path in tmp_path.rglob("*") if path.name != "in"}

    path = file(TEXT, "in")
    pipeline(bool)
    before = contents()
    file("z 9\n", "in")
    with pytest.raises(TaskError):
        pipeline(lambda row: 1 / 0)
    assert contents() == before
    pipeline(bool)
    assert (output_text(tmp_path / "seen"), (tmp_path / "top.csv").read_text()) == ("z 9\n", "name,n\nz,9\n")


def test_all_outputs_are_checked_before_any_work(file, tmp_path):
    rows = inline(file(TEXT)).map(lambda line: pytest.fail("it ran"))
    with pytest.raises(StorageError, match="exists"):
        write_all([(rows, tmp_path / "new.csv"), (rows.sort(), file("", "old.csv"))])
    with pytest.raises(ValueError, match="two outputs have the same path"):
        write_all([(rows, tmp_path / "a.csv"), (rows, tmp_path / "a.csv")])


def test_an_output_may_not_replace_the_input_of_any_job(file, tmp_path):
    other = file("name\na\n", "other.csv")
    joined = ranked(inline(file(TEXT)).map(parse)).join(read.csv(other), "name")
    with pytest.raises(StorageError, match="is the input"):
        joined.write(write.table(other, overwrite=True))


@pytest.mark.slow
@pytest.mark.parametrize("cache", [None, "cache"])
@pytest.mark.parametrize("name", ["log.csv", "log"])
def test_several_jobs_write_one_side_output(name, cache, file, tmp_path):
    def logged(field):
        return lambda row: emit_to("log", None, {field: row["n"]}) or row

    sink = write.table(tmp_path / name, None if "." in name else "jsonl", overwrite=True)
    rows = inline(file(TEXT), side_outputs={"log": sink}, cache=cache and tmp_path / cache, depends_on=[])
    rows = ranked(rows.map(parse).map(logged("before"))).map(logged("after")).distinct("n")
    assert rows.count() == 2
    assert not (tmp_path / name).exists()
    for _ in range(2):
        paths = rows.write(write.table(tmp_path / "out.csv", overwrite=True)).side_paths["log"]
        log = read.csv(paths, types="infer") if "." in name else read.jsonl(paths)
        assert [(row.get("before"), row.get("after")) for row in log] == [
            *((n, None) for n in (1, 2, 3, 4)),
            *((None, n) for n in (4, 4, 2)),
        ]


def test_a_pipeline_updates_the_table_that_it_reads(tmp_path):
    sink = write.table(tmp_path / "table", "parquet", partition_by="name", overwrite="partitions")
    inline(read.items(RANKED)).write(sink)
    rows = inline(read.parquet(tmp_path / "table")).filter(lambda row: row["name"] == "b")
    ranked(rows.concat(rows)).write(sink)
    assert [row["n"] for row in read.parquet(tmp_path / "table")] == [4, 4, 4]


# Skipping and storing


def test_all_jobs_share_the_records_that_may_be_skipped(file):
    def pipeline(allowed):
        rows = inline(file(TEXT + "oops\n"), skip_bad_records=allowed).map(parse)
        return ranked(rows).map(lambda row: 4 // (row["n"] - 2)).materialize()

    rows = pipeline(2)
    assert (list(rows), rows.count(), rows.counters) == ([2, 2], 2, {"lines": 4})
    assert [record.place.rpartition("/")[2] for record in rows.skipped] == [
        "input.txt, line 5",
        "row 3 from sort(desc('n'), 'name')",
    ]
    with pytest.raises(TaskError, match="ZeroDivisionError"):
        pipeline(1)


def test_a_limit_counts_only_the_rows_that_are_not_skipped():
    assert inline(read.items([0, 1, 0, 2, 4]), skip_bad_records=2).map(lambda n: 4 // n).head(2) == [4, 2]


def test_a_bad_file_is_skipped_or_named(file, tmp_path):
    paths = [file(TEXT), file(b"\x1f\x8b broken", "bad.gz")]
    assert list(ranked(inline(paths, skip_bad_files=1).map(parse))) == RANKED
    with pytest.raises(InputError, match=r"bad\.gz"):
        list(ranked(inline(paths).map(parse)))


def test_materialized_rows_are_computed_once(file, trace):
    rows = inline(file(TEXT)).map(lambda line: note(trace) or parse(line)).materialize()
    assert (list(ranked(rows)), rows.head(1), rows.count()) == (RANKED, [{"name": "a", "n": 1}], 4)
    assert len(notes(trace)) == 4
    with pytest.raises(AttributeError, match="materialize"):
        _ = ranked(rows).counters


# The cache


@pytest.mark.parametrize("version", [None, 1])
def test_the_cache_follows_each_step_and_a_broadcast_side(version, file, tmp_path, pool):
    def pipeline(label, key="n", limit=2):
        options = {"backend": pool, "cache": Cache(tmp_path / "cache", version=version), "name": "ranks"}
        rows = ranked(Dataset(path, **options).map(parse))
        labelled = rows.join(read.items([{"name": "a", "label": label}]), "name", "left", broadcast=True)
        result = labelled.sort(key).filter(len).limit(limit).write(write.table(tmp_path / "out.csv", overwrite=True))
        stats = result.stats
        return (tmp_path / "out.csv").read_text().split()[1:], stats.shards + stats.partitions - stats.cached_tasks

    path = file(TEXT)
    rows, first_tasks = pipeline("A")
    assert pipeline("A") == (rows, 0) == (["b,2,", "a,4,A"], 0)
    rows, tasks = pipeline("B")
    assert (rows, 0 < tasks < first_tasks) == (["b,2,", "a,4,B"], True)
    assert pipeline("B", key="name", limit=1)[0] == ["a,4,B"]


def test_our_own_use_of_pyarrow_leaves_a_pipeline_cached(tmp_path):
    import pyarrow.parquet  # not at the top, or the workers would import it with this module

    pyarrow.parquet.write_table(pyarrow.table({"n": range(1000)}), tmp_path / "in.parquet")
    rows = Dataset(read.parquet(tmp_path / "in.parquet"), n_mappers=1, cache=tmp_path / "cache")
    odd = rows.filter(lambda row: row["n"] % 2 == 1)
    first, second = (odd.write(tmp_path / name).stats for name in ("a.csv", "b.csv"))
    assert (first.cached_tasks, second.cached_tasks) == (0, first.shards)


def test_a_cached_task_is_not_reused_under_a_larger_limit(file, tmp_path):
    lines = inline(file(TEXT), cache=tmp_path / "cache", shard_size="1MB").filter(bool)
    assert [len(lines.head(n)) for n in (1, 3)] == [1, 3]


def test_resume_keeps_the_earlier_jobs_until_the_last_has_ended(file, tmp_path, pool):
    def check(row):
        return 1 / (not os.path.exists(flag))

    flag, path = file("", "flag"), file(TEXT)
    rows = ranked(Dataset(path, backend=pool, resume=tmp_path / "resume").map(parse)).filter(check)
    with pytest.raises(TaskError):
        rows.write(tmp_path / "out.csv")
    os.remove(flag)
    assert rows.write(tmp_path / "out.csv").stats.resumed_tasks > 0
    assert not list((tmp_path / "resume").glob("*/kept/*"))


# Progress and the report


def test_progress_covers_all_jobs_and_ends_once(file, tmp_path):
    seen = []
    stats = ranked(inline(file(TEXT), progress=seen.append).map(parse)).write(tmp_path / "out.csv").stats
    assert [status.phase for status in seen if status.phase not in ("map", "reduce")] == ["done"]
    assert (seen[-1].maps.tasks_done, seen[-1].reduces.tasks_done) == (stats.shards, stats.partitions)
    done = [status.maps.tasks_done for status in seen]
    assert done == sorted(done)


def test_one_set_of_bars(file, monkeypatch):
    opened = []
    monkeypatch.setattr("mapreduce._report.bars.open_bars", lambda *_, **__: opened.append(1) or (lambda status: None))
    assert list(ranked(inline(file(TEXT), progress=True).map(parse))) == RANKED
    assert opened == [1]


def steps_in(report):
    table = re.search('id="steps".*?</table>', report.read_text())[0]
    return [re.findall("<td[^>]*>(.*?)</td>", row)[1:] for row in table.split("<tr>")[2:]]


def test_the_report_has_the_rows_of_each_step(file, tmp_path):
    def is_large(row):
        return row["n"] > 1

    report = tmp_path / "report.html"
    list(ranked(inline(file(TEXT), report=report).map(parse).filter(is_large)).flat_map(dict.keys))
    assert [[words.partition(" ")[0].partition("(")[0], *counts] for words, *counts in steps_in(report)] == [
        ["read", "", "4"],
        ["map", "4", "4"],
        ["filter", "4", "3"],
        ["group_by", "3", "3"],
        ["store", "3", ""],
        ["read", "", "3"],
        ["sort", "3", "3"],
        ["flat_map", "3", "6"],
        ["store", "6", ""],
    ]
    assert re.findall("<h1>(.*?)</h1>", report.read_text()) == ["The pipeline finished", "Job 1", "Job 2"]


def test_a_failed_pipeline_has_a_report(file, tmp_path):
    report = tmp_path / "report.html"
    with pytest.raises(TaskError, match=r"^ranks, job 2: the step map"):
        list(ranked(inline(file(TEXT), report=report, name="ranks").map(parse)).map(lambda row: 1 / 0))
    assert "“ranks” failed" in report.read_text()
    assert steps_in(report)[0][2] == "4"


def test_importing_the_package_does_not_load_it(script):
    program = "import sys, mapreduce; mapreduce.run; print([name for name in sys.modules if '_dataset' in name])"
    assert script.output(program) == "[]\n"
    assert mapreduce.Dataset is Dataset


@pytest.mark.slow
def test_what_an_installed_copy_of_the_package_imports_does_not_stop_the_cache(script, tmp_path):
    """The tests use an editable install, which the tracking of imports does not take for an installed package."""
    import pyarrow.parquet

    shutil.copytree(os.path.dirname(mapreduce.__file__), tmp_path / "site-packages" / "mapreduce")
    pyarrow.parquet.write_table(pyarrow.table({"id": range(300), "k": [1, 2, 3] * 100}), tmp_path / "in.parquet")
    source = """
        import mapreduce
        from mapreduce import Dataset, agg, read, write_all

        assert "site-packages" in mapreduce.__file__
        rows = Dataset(read.parquet("in.parquet"), cache="cache", n_mappers=1).distinct("id")
        write_all([(rows, "rows.parquet"), (rows.group_by("k").agg(n=agg.count()), "groups.csv")])
    """
    done = script.run(source, env={"PYTHONPATH": str(tmp_path / "site-packages")})
    assert (done.returncode, done.stderr) == (0, "")


def test_a_pyarrow_type_in_a_schema_leaves_a_pipeline_cached(tmp_path):
    import pyarrow

    rows = Dataset(read.items([{"n": 1}]), n_mappers=1, cache=tmp_path / "cache")
    table = write.table(tmp_path / "out.parquet", schema={"n": pyarrow.int32()}, overwrite=True)
    assert [rows.write(table).stats.cached_tasks for _ in range(2)] == [0, 1]
    using_pyarrow = rows.assign(n=lambda row: pyarrow.scalar(2).as_py())
    assert [using_pyarrow.write(table).stats.cached_tasks for _ in range(2)] == [0, 0]


def test_jobs_that_look_alike_keep_their_own_sharding(tmp_path, capfd):
    rows = inline(read.items([{"n": n, "text": "x" * 50} for n in range(300)]), cache=tmp_path / "cache").map(dict)
    total = rows.group_by("text").agg(n=agg.count())
    outputs = [(rows, "rows.csv"), (total, "total.csv"), (total, "total.jsonl")]
    pairs = [(dataset, write.table(tmp_path / name, overwrite=True)) for dataset, name in outputs]
    first, second = (write_all(pairs).stats for _ in range(2))
    assert (second.shards, second.cached_tasks) == (first.shards, first.shards + first.partitions)
    assert capfd.readouterr().err == ""
