"""async maps, and `concurrency`."""

import asyncio
import decimal
import functools
import os
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import collect, first_time, note, notes

import mapreduce
from mapreduce import TaskError, WorkerLostError, agg, context, count, emit, emit_many, emit_to, read
from mapreduce._worker.tasks import concurrent_map


def work(path, n):
    emit(n % 3, (n, context().position, path == context().path))
    count(f"seen {n % 2}", n / 7)
    emit_to("side", None, 1 / (n % 5))
    emit_many([n, n], [1, 2])
    return [("returned", n)]


def on_a_thread(path, n):
    time.sleep(n % 4 / 2000)
    return work(path, n)


async def awaited(path, n):
    await asyncio.sleep(n % 4 / 2000)
    return work(path, n)


async def yielded(path, n):
    for pair in await asyncio.to_thread(on_a_thread, path, n):
        yield pair


@given(
    st.lists(st.integers(0, 99).map(str) | st.just("?"), max_size=25),
    st.sampled_from([on_a_thread, awaited, yielded]),
    st.sampled_from([1, 3, 50]),
    st.sampled_from([None, collect, agg.last()]),
    st.sampled_from([9, "1MB"]),
)
def test_all_is_as_in_input_order(inline, file, tmp_path, lines, mapper, concurrency, reduce, shard_size):
    def outcome(function, **options):
        side = tmp_path / "side.jsonl"
        side.unlink(missing_ok=True)
        result = inline(
            function,
            reduce,
            inputs=source,
            side_outputs={"side": side},
            skip_bad_records=99,
            shard_size=shard_size,
            **options,
        )
        return list(result), result.counters, sorted(result.skipped), result.stats.records, side.read_text()

    source = read.jsonl([file("\n".join(lines), name) for name in "ab"])
    assert outcome(mapper, concurrency=concurrency) == outcome(work)


def test_so_many_are_in_flight_and_no_more(run):
    async def setup():
        return {"gate": asyncio.Barrier(32), "in flight": 0, "loop": asyncio.get_running_loop()}

    async def mapper(n):
        state = context().state
        state["in flight"] += 1
        emit(state["in flight"], state["loop"] is asyncio.get_running_loop())
        await state["gate"].wait()
        state["in flight"] -= 1

    result = run(mapper, min, setup=setup, inputs=[read.items(range(96))] * 2, shard_size="1MB")
    assert (max(dict(result)), set(dict(result).values())) == (32, {True})


def test_threads_meet_and_have_the_callers_settings(run):
    def mapper(n):
        context().state.wait(20)
        emit(decimal.getcontext().prec, 1)

    with decimal.localcontext(prec=7):
        result = run(
            mapper,
            sum,
            setup=lambda: threading.Barrier(5),
            inputs=read.items(range(10)),
            shard_size="1MB",
            concurrency=5,
        )
    assert list(result) == [(7, 10)]


@pytest.mark.parametrize("is_async", [False, True])
def test_only_the_record_that_failed_is_tried_again(inline, monkeypatch, tmp_path, trace, is_async):
    def mapper(record):
        note(trace, n := record.pop())
        emit(n, n), count("calls")
        if n == 7 or (n == 3 and first_time(tmp_path / "once")):
            raise ConnectionError("try later")

    async def async_mapper(n):
        mapper(n)

    monkeypatch.setattr(concurrent_map, "_FIRST_PAUSE", 0.001)
    job = {
        "inputs": read.items([[n] for n in range(9)]),
        "retry_on": ConnectionError,
        "max_attempts": 3,
        "concurrency": 4,
        "shard_size": "1MB",
    }
    result = inline(async_mapper if is_async else mapper, skip_bad_records=1, **job)
    assert ([key for key, _ in result], result.counters) == ([0, 1, 2, 3, 4, 5, 6, 8], {"calls": 8})
    assert Counter(notes(trace)) == Counter("012334567778")
    for path in Path(trace).iterdir():
        path.unlink()
    with pytest.raises(TaskError, match="failed on item 7: ConnectionError: try later"):
        inline(async_mapper if is_async else mapper, **job)
    assert Counter(notes(trace)) == Counter("01234567778")


def test_a_failure_does_not_wait_for_other_calls(run):
    async def mapper(n):
        await asyncio.sleep(999 * n)
        raise SystemExit("enough")

    with pytest.raises(TaskError, match="the map function mapper failed on item 0: SystemExit: enough"):
        run(mapper, inputs=read.items(range(5)), shard_size="1MB")


def test_mistakes(inline):
    async def late(go):
        await go.wait()
        with pytest.raises(TaskError):
            emit(1, 1)

    async def forgetful(n):
        if n:
            context().go.set()
            await context().left
        else:
            context().go = asyncio.Event()
            context().left = asyncio.create_task(late(context().go))

    with pytest.raises(TaskError, match="after its record's map had returned"):
        inline(forgetful, inputs=read.items([0, 1]), shard_size="1MB", concurrency=1)


def test_a_cancelled_call_is_a_bad_record_and_an_error_waits_for_no_slow_one(run):
    async def mapper(n, slow=None):
        if n == 3:
            raise asyncio.CancelledError
        await asyncio.sleep(600 if n == slow else 0)
        emit(n, n)

    # Inline, the next job's error keeps this frame alive until the event loop has cancelled the slow record.
    with run(mapper, inputs=read.items(range(40)), skip_bad_records=1, n_mappers=2) as result:
        assert (len(result), result.skipped[0].record, result.stats.shards) == (39, "3", 2)
    with pytest.raises(TaskError, match="item 3: CancelledError"):
        run(functools.partial(mapper, slow=0), n_mappers=1, inputs=read.items(range(40)))


def test_a_background_task_may_call_another_emit():
    class Socket:
        def emit(self, message):
            pass

    async def keep_alive(socket):
        while True:
            socket.emit("ping")
            await asyncio.sleep(0.01)

    async def setup():
        return asyncio.create_task(keep_alive(Socket()))

    async def mapper(n):
        emit(n, context().state.done())

    assert list(mapreduce.run(mapper, inputs=read.items([1]), setup=setup)) == [(1, False)]


def test_a_forgotten_await_loses_no_pair_in_silence(run):
    async def later(n):
        await asyncio.sleep(5)
        emit(n, 1)

    async def mapper(n):
        context().later = asyncio.create_task(later(n))

    with pytest.raises(TaskError, match="later is still running after map has returned"):
        run(mapper, inputs=read.items([1]))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.slow
def test_only_the_records_that_crash_their_worker_are_skipped(backend, file, is_async):
    def finish(line):
        if line in ("20", "23"):
            os._exit(1)
        emit(None, int(line))

    def plain(line):
        time.sleep(0.2 if line in ("18", "19") else 0)  # so that innocent ones are older, and still in flight
        finish(line)

    async def waiting(line):
        await asyncio.sleep(0.2 if line in ("18", "19") else 0)
        finish(line)

    options = {"inputs": file("\n".join(map(str, range(300)))), "concurrency": 8, "max_attempts": 1, "backend": backend}
    job = functools.partial(mapreduce.run, waiting if is_async else plain, n_mappers=1, shard_size="1MB", **options)
    result = job(skip_bad_records=2)
    assert [n for _, n in result] == [n for n in range(300) if n not in (20, 23)]
    assert [(skip.line, skip.record) for skip in result.skipped] == [(21, "20"), (24, "23")]
    if is_async:
        with pytest.raises(WorkerLostError, match="line 24: it crashed its worker twice"):
            job(skip_bad_records=1)


@pytest.mark.parametrize("concurrency", [None, 2])
def test_an_error_says_that_its_retries_are_spent(inline, monkeypatch, concurrency):
    def busy(n):
        raise OSError("503")

    monkeypatch.setattr(concurrent_map, "_FIRST_PAUSE", 0)
    with pytest.raises(TaskError, match=r"OSError: 503 \(in the last of max_attempts=2 tries\)"):
        inline(busy, inputs=read.items([1]), retry_on=OSError, max_attempts=2, concurrency=concurrency)
