"""Workers that die, freeze or stall, and files that go bad, with real processes and signals."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support import collect, die, first_time, is_alive, keep, note, notes, total, wait_until, words

from mapreduce import (
    InputError,
    MapReduceError,
    StorageError,
    TaskError,
    WorkerLostError,
    context,
    count,
    emit,
    read,
    run,
    submit,
)
from mapreduce._backends import process_pool


@pytest.mark.parametrize("moment", ["after a spill", "in reduce", "halfway through a reply"])
@pytest.mark.parametrize("end", [die, lambda: os._exit(0)], ids=["SIGKILL", "exit"])
def test_a_lost_worker_changes_nothing(backend, tmp_path, capsys, end, moment):
    flag = tmp_path / "flag"

    def cut_the_next_reply():
        from mapreduce._worker import channel

        def half(descriptor, data):
            os.write(descriptor, data[: len(data) // 2])
            end()

        channel.write_all = half

    def mapper(n):
        emit(n % 3, n)
        count("records")
        if n % 100 == 0:
            print("at", n)
        if n == 130 and moment != "in reduce" and first_time(flag):
            end() if moment == "after a spill" else cut_the_next_reply()

    def reducer(key, values):
        count("keys")
        emit(key, list(values))
        if moment == "in reduce" and first_time(flag):
            end()

    result = run(mapper, reducer, 2, 2, inputs=read.items(range(300)), memory=200, backend=backend)
    assert dict(result) == {rest: list(range(rest, 300, 3)) for rest in range(3)}
    assert result.counters == {"records": 300, "keys": 3}
    assert capsys.readouterr().out == "at 0\nat 100\nat 200\n"
    assert result.stats.attempts == result.stats.shards + 2 + 1


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1])
def test_a_worker_lost_while_idle_costs_no_attempt(trace, tmp_path, fate):
    idle = tmp_path / "idle"

    def mapper(n):
        emit(n, 1)
        if n == 0:
            signal.signal(signal.SIGUSR1, lambda number, frame: os._exit(0))
            note(trace, os.getpid())
        else:
            wait_until(idle.exists)
            os.kill(int(*notes(trace)), fate)

    def watch(status):
        if status.maps.tasks_done:
            idle.touch()

    result = run(mapper, sum, 2, 2, inputs=read.items(range(2)), max_attempts=1, progress=watch)
    assert dict(result) == {0: 1, 1: 1}


def test_a_task_that_always_crashes_fails_the_job(backend, file):
    with pytest.raises(WorkerLostError, match=r"map task 0.*SIGSEGV.*input\.txt.*failed 2 times"):
        run(lambda line: ctypes.string_at(0), inputs=file("x"), max_attempts=2, backend=backend)


def test_children_of_a_lost_worker_go_too(file, trace):
    def mapper(line):
        if context().attempt == 0:
            note(trace, subprocess.Popen(["sleep", "60"]).pid)
            if (child := os.fork()) == 0:
                time.sleep(60)
            note(trace, child)
            die()
        note(trace, subprocess.Popen(["sleep", "60"]).pid)

    run(mapper, inputs=file("x"))
    assert len(notes(trace)) == 3
    wait_until(lambda: not any(is_alive(int(pid)) for pid in notes(trace)), 5)


def test_children_of_a_failed_attempt_go_too(file, trace):
    with pytest.raises(TaskError):
        run(lambda line: note(trace, subprocess.Popen(["sleep", "60"]).pid) or 1 / 0, inputs=file("x"))
    wait_until(lambda: not is_alive(int(notes(trace)[0])), 5)


@pytest.mark.slow
def test_a_frozen_worker_is_replaced_and_one_that_holds_the_gil_is_not(trace, monkeypatch):
    monkeypatch.setattr(process_pool, "SILENCE_SECONDS", 1.0)
    monkeypatch.setattr(process_pool, "_STOPPED_SECONDS", 0.5)

    def mapper(kind):
        note(trace, f"{kind} {os.getpid()}")
        if kind == "busy":
            ctypes.PyDLL(None).sleep(3)
        elif context().attempt == 0:
            os.kill(os.getpid(), signal.SIGSTOP)
        emit(kind, context().attempt)

    assert list(run(mapper, n_mappers=2, inputs=read.items(["busy", "frozen"]))) == [("busy", 0), ("frozen", 1)]
    assert not any(is_alive(int(line.split()[1])) for line in notes(trace))


def test_exceptions_that_do_not_pickle(backend, file):
    class Picky(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def picky(line):
        raise Picky(1, 2)

    def locked(line):
        raise ValueError("held", threading.Lock())

    with pytest.raises(TaskError, match=r"(?s)Picky: 1 and 2.*Traceback.*raise Picky\(1, 2\)"):
        run(picky, inputs=file("x"), backend=backend)
    with pytest.raises(TaskError, match=r"(?s)ValueError: \('held'.*in locked"):
        run(locked, inputs=file("x"), backend=backend)
    with pytest.raises(TaskError, match="SystemExit: 3"):
        run(lambda line: sys.exit(3), inputs=file("x"), backend=backend)


def test_an_exception_fails_the_job_at_once_and_runs_nothing_twice(backend, trace):
    def mapper(n):
        note(trace, n)
        time.sleep(600 * n)
        raise KeyError(n)

    with pytest.raises(TaskError, match="item 0: KeyError"):
        run(mapper, n_mappers=2, inputs=read.items(range(2)), backend=backend)
    assert notes(trace).count("0") == 1


def test_retry_on(run, file, capsys):
    def flaky(line):
        print("attempt", context().attempt)
        count("calls")
        emit(line, context().attempt)
        if context().attempt < 2:
            raise ConnectionResetError

    result = run(flaky, inputs=file("x"), retry_on=OSError)
    assert (list(result), result.counters, capsys.readouterr().out) == ([("x", 2)], {"calls": 1}, "attempt 2\n")
    with pytest.raises(TaskError, match="ConnectionResetError"):
        run(flaky, inputs=file("x"), retry_on=(OSError,), max_attempts=2)


def test_a_retry_does_not_see_what_the_failed_attempt_left_in_its_state(run):
    def mapper(n):
        context().state.append(n)
        if context().attempt == 0:
            raise OSError
        emit(n, list(context().state))

    assert list(run(mapper, inputs=read.items([7]), setup=list, retry_on=OSError)) == [(7, [7])]


def test_a_crash_in_setup_is_not_a_bad_record(file):
    def setup():
        return die() if context().attempt < 2 else 1

    result = run(lambda line: emit(line, context().state), inputs=file("x"), setup=setup, skip_bad_records=5)
    assert (list(result), result.skipped) == ([("x", 1)], [])


def test_task_timeout(backend, file):
    def stalls(line):
        time.sleep(600 * (context().attempt < int(line)))
        emit(line, context().attempt)

    assert list(run(stalls, inputs=file("1"), task_timeout=1, backend=backend)) == [("1", 1)]
    with pytest.raises(TaskError, match=r"task_timeout=1.5 s, last seen at .*input.txt, line 1"):
        run(stalls, inputs=file("9"), task_timeout=1.5, max_attempts=1, backend=backend)


def test_a_backup_wins_and_the_slow_attempt_is_stopped(backend, file, trace):
    def stalls(line):
        count("calls")
        if context().attempt == 0:
            note(trace, os.getpid())
            time.sleep(600)
        emit(line, context().attempt)

    result = run(stalls, n_mappers=2, inputs=file("x"), backup_after=0.3, backend=backend)
    assert (list(result), result.counters) == ([("x", 1)], {"calls": 1})
    assert not is_alive(int(notes(trace)[0]))


def _flip(path):
    data = bytearray(path.read_bytes())
    data[:] = [byte ^ (at % 16 == 15) for at, byte in enumerate(data)]
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, path.stat().st_size - 1), _flip])
def test_a_damaged_run_has_its_map_and_all_reduces_redone(run, tmp_path, capsys, damage):
    space, flag = tmp_path / "space", tmp_path / "flag"

    def mapper(n):
        count("records")
        for key in range(6):
            emit(key, context().attempt)

    def reducer(key, values):
        found = list(values)
        print(key, found)
        if first_time(flag):
            damage(next(space.glob("*/map-00001-0-*.run")))
        return found

    result = run(mapper, reducer, 1, 6, lambda key, n: key, inputs=read.items(range(3)), tmp_dir=space)
    assert dict(result) == {key: [0, 1, 0] for key in range(6)}
    assert result.counters == {"records": 3}
    assert capsys.readouterr().out == "".join(f"{key} [0, 1, 0]\n" for key in range(6))


def test_a_reducer_cannot_catch_damage_and_give_a_short_answer(inline, tmp_path):
    def careless(key, values):
        if context().attempt == 0:
            for path in tmp_path.glob("space/*/*.run"):
                path.unlink()
        found = 0
        try:
            for _ in values:
                found += 1
        except Exception:
            pass
        return found

    result = inline(
        lambda n: emit(0, bytes(1000)), careless, 1, inputs=read.items(range(4000)), tmp_dir=tmp_path / "space"
    )
    assert dict(result) == {0: 4000}


def test_a_result_that_was_damaged_is_never_read_short(inline, file, scratch):
    result = inline(words, sum, 1, inputs=file("a b"))
    _flip(next(scratch.glob("*/*.result")))
    with pytest.raises(StorageError, match="damaged"):
        list(result)
    with pytest.raises(MapReduceError, match="damaged"):
        inline(keep, inputs=result)


@pytest.mark.parametrize("reduce", [None, collect])
def test_skipped_records_are_undone(run, file, reduce):
    def mapper(line):
        count("seen")
        for _ in range(1 if line != "big" else 40_000):
            emit("k", line)
        count("sum", int(line))

    path = file("1\nbad\n2\nbig\n3\n")
    result = run(mapper, reduce, inputs=path, skip_bad_records=2)
    assert list(result) == ([("k", ["1", "2", "3"])] if reduce else [("k", "1"), ("k", "2"), ("k", "3")])
    assert result.counters == {"seen": 3, "sum": 6}
    assert [(record.path, record.line) for record in result.skipped] == [(path, 2), (path, 4)]
    assert result.skipped[0].reason == "ValueError: invalid literal for int() with base 10: 'bad'"
    with pytest.raises(TaskError, match=r"line [24]: ValueError.*more than skip_bad_records=1"):
        run(mapper, reduce, inputs=path, skip_bad_records=1)


def test_what_a_skipped_record_printed_or_left_for_later_is_undone(run, capsys):
    def mapper(n):
        print("saw", n)
        if not hasattr(context(), "first"):
            context().first = n
            context().on_finish(lambda: emit("first", n))
        emit("inverse", 1 / n)

    result = run(mapper, inputs=read.items([0, 1, 0]), shard_size="1MB", skip_bad_records=2)
    assert (list(result), capsys.readouterr().out) == ([("inverse", 1), ("first", 1)], "saw 1\n")


def test_a_disk_that_is_full_for_a_moment_makes_no_bad_record():
    def mapper(n):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            print("x" * 100_000)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with pytest.raises(StorageError, match="`tmp_dir`"):
        run(mapper, inputs=read.items(range(12)), skip_bad_records=99)


@pytest.mark.slow
def test_many_counters_and_skips(inline):
    def mapper(n):
        count(str(n))
        emit(0, 1 / (n % 10))

    result = inline(mapper, max, inputs=read.items(range(200_000)), shard_size="1GB", skip_bad_records=10**6)
    assert (len(result.counters), len(result.skipped), result.skipped[-1].place) == (180_000, 20_000, "item 199990")
    with pytest.raises(MapReduceError, match="250,000"):
        inline(lambda n: count(str(n)), inputs=read.items(range(250_001)))


def test_a_good_record_may_emit_much_while_skipping_is_on(inline):
    result = inline(lambda n: [(0, i) for i in range(n)], collect, inputs=read.items([60_000]), skip_bad_records=1)
    assert dict(result) == {0: list(range(60_000))}


@pytest.mark.slow
def test_records_that_crash_their_worker_are_skipped(backend, file):
    def mapper(line):
        emit(line, 1)
        if line == "crash":
            die()

    job = {"inputs": file("a\ncrash\nb\ncrash\n"), "shard_size": 99, "max_attempts": 1, "backend": backend}
    result = run(mapper, sum, skip_bad_records=2, **job)
    assert dict(result) == {"a": 1, "b": 1}
    assert [(record.line, record.reason) for record in result.skipped] == [
        (line, "it crashed its worker twice") for line in (2, 4)
    ]
    with pytest.raises(WorkerLostError, match=r"line 4: it crashed.*more than skip_bad_records=1"):
        run(mapper, sum, skip_bad_records=1, **job)


def test_a_failing_setup_is_not_a_bad_record(inline, file):
    with pytest.raises(TaskError, match=r"setup function.*ZeroDivisionError"):
        inline(lambda line: context().state, inputs=file("x"), setup=lambda: 1 / 0, skip_bad_records=9)


def test_the_handle(backend, file, tmp_path):
    gate = tmp_path / "gate"
    job = submit(
        words, lambda key, values: wait_until(gate.exists) and total(key, values), inputs=file("a a"), backend=backend
    )
    wait_until(lambda: job.status().phase == "reduce")
    with pytest.raises(TimeoutError):
        job.result(timeout=0.05)
    assert not job.done()
    assert job.status().maps.bytes_done == 3
    gate.touch()
    assert dict(job.result()) == {"a": 2}
    assert (job.done(), job.status().phase, job.cancel()) == (True, "done", False)


def test_escape_sequences_in_a_name_are_shown_as_text(inline, file):
    with pytest.raises(TaskError, match=r"\\x1b\[2J") as caught:
        inline(int, inputs=file("x", "\x1b[2J"))
    assert "\x1b" not in str(caught.value)


def test_a_failed_job_is_done(file):
    for inputs, error in ((file("x"), TaskError), ("missing", InputError)):
        job = submit(lambda line: 1 / 0, inputs=inputs)
        wait_until(job.done)
        assert job.status().phase == "failed"
        with pytest.raises(error):
            job.result()


def test_cancel(backend, file, trace, tmp_path, scratch):
    job = submit(
        lambda line: note(trace, os.getpid()) or time.sleep(600),
        inputs=file("x"),
        output=tmp_path / "out",
        backend=backend,
    )
    pid = int(wait_until(lambda: "".join(notes(trace))))
    assert job.cancel()
    assert (job.done(), job.status().phase, is_alive(pid)) == (True, "cancelled", False)
    assert (sorted(os.listdir(tmp_path)), list(scratch.glob("mapreduce-*"))) == (["input.txt", "trace"], [])
    with pytest.raises(MapReduceError, match="cancelled"):
        job.result()
