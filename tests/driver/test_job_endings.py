"""What may happen late in a job: a last line is finished, or a step after the commit fails."""

import gzip
import io
import os
import subprocess
import sys

import pytest

from mapreduce import StorageError, emit, read, write
from mapreduce._driver import job_runner
from mapreduce._driver.write_stage import OutputWriter


def finish_line(path, rest=b"00\n"):
    if not os.path.exists(path + ".done"):
        open(path + ".done", "w").close()
        with open(path, "ab") as log:
            log.write(rest)


@pytest.mark.parametrize("when", ["map", "reduce"])
def test_a_line_that_is_finished_after_it_was_read_is_left_out(run, file, when):
    path = file("100\n2")

    def mapper(line):
        if when == "map" and line == "2":
            finish_line(path)
        emit("total", int(line))

    def reducer(key, values):
        finish_line(path)
        return sum(values)

    result = run(mapper, reducer, inputs=path, n_mappers=1, shard_size=4)
    assert (list(result), result.stats.records) == ([("total", 100)], 1)


@pytest.mark.parametrize(
    ("source", "content", "rest"),
    [
        (read.jsonl, b"100\n2", b"00\n"),
        (read.lines, gzip.compress(b"100\n2"), gzip.compress(b"00\n")),
        (lambda path: read.lines(path, "utf-16-le"), "100\n2".encode("utf-16-le"), "00\n".encode("utf-16-le")),
        (lambda path: read.csv(path, names=["n"]), b"100\n2", b"00\n"),
        (lambda path: read.head(path, 5), b"100\n2", b"00\n"),
    ],
    ids=["jsonl", "gzip", "utf-16", "csv", "head"],
)
@pytest.mark.parametrize("shard_size", [1, 1000])
@pytest.mark.parametrize("output", ["out.csv", "out"])
def test_a_line_that_is_finished_while_parts_are_written(
    inline, file, tmp_path, monkeypatch, source, content, rest, shard_size, output
):
    path, make = file(content), OutputWriter.plan_writes

    def make_and_finish_line(*arguments):
        made = make(*arguments)
        finish_line(path, rest)
        return made

    monkeypatch.setattr(OutputWriter, "plan_writes", make_and_finish_line)
    result = inline(
        lambda record: emit("n", int(record["n"] if isinstance(record, dict) else record)),
        inputs=source(path),
        output=tmp_path / output,
        shard_size=shard_size,
        report=tmp_path / "report.html",
    )
    assert "".join(read.files(tmp_path / output)) == ("n\t100\n" if output == "out" else "key,value\nn,100\n")
    assert result.stats.records == 1


def test_a_cached_task_is_redone_if_its_last_line_is_finished(inline, file, tmp_path):
    path = file("100\n2")

    def job(**options):
        return list(inline(lambda line: emit(int(line), 1), sum, inputs=path, cache=tmp_path / "cache", **options))

    assert job() == [(2, 1), (100, 1)]
    assert job(progress=lambda status: finish_line(path)) == [(100, 1)]
    assert job() == [(100, 1), (200, 1)]


def noisy(n):
    print(n)
    emit(n, n)


def test_a_closed_stdout_costs_neither_the_output_nor_the_result(inline, tmp_path, monkeypatch):
    def close_stdout(*arguments):
        monkeypatch.setattr(sys, "stdout", closed)
        return publish(*arguments)

    closed, publish = io.StringIO(), job_runner.JobRunner._publish
    closed.close()
    monkeypatch.setattr(job_runner.JobRunner, "_publish", close_stdout)
    result = inline(noisy, inputs=read.items([1]), output=tmp_path / "out")
    assert list(read.lines(result.paths)) == ["1\t1"]


@pytest.mark.parametrize("step", ["total_counters", "_publish"])
def test_lost_prints_fail_a_job_only_before_its_commit(inline, tmp_path, scratch, monkeypatch, capfd, step):
    def lose_prints(*arguments):
        for path in scratch.rglob("map-*.stdout"):
            path.unlink()
        return original(*arguments)

    holder = job_runner.JobRunner if step == "_publish" else job_runner
    original, output = getattr(holder, step), tmp_path / "out"
    monkeypatch.setattr(holder, step, lose_prints)
    if step == "_publish":
        inline(noisy, inputs=read.items([1]), output=output)
        assert "the output is complete, but what the tasks printed could not be shown" in capfd.readouterr().err
    else:
        with pytest.raises(StorageError, match="what a task printed"):
            inline(noisy, inputs=read.items([1]), output=output)
    assert output.exists() == (step == "_publish")


def test_the_last_call_of_progress_cannot_fail_a_job_that_has_published(inline, tmp_path, capfd):
    def progress(status):
        assert status.phase != "done", "too late"

    assert inline(noisy, inputs=read.items([1]), output=write.tsv(tmp_path / "out"), progress=progress).paths
    assert "too late" in capfd.readouterr().err


@pytest.mark.parametrize(("options", "status"), [(["-o", "out"], 0), ([], 141)])
def test_the_command_ends_quietly_when_nobody_reads_its_prints(file, tmp_path, options, status):
    job = file("def map(line):\n    print(line)\n    yield line, 1\n", "job.py")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "mapreduce", "run", job, file("a\n"), "--backend", "inline", *options]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path, check=False)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (status, b"")
    assert (tmp_path / "out" / "_SUCCESS").exists() == bool(options)
