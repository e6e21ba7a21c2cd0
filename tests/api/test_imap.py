"""`imap`: its results, errors, options and laziness."""

import asyncio
import functools
import itertools
import os
import queue
import random
import socket
import sqlite3
import threading
from pathlib import Path
from urllib.error import HTTPError

import pytest
from support import die, first_time, is_alive, keep, meet, note, notes, wait_until

import mapreduce
from mapreduce import Pool, TaskError, WorkerLostError, context, read
from mapreduce._worker.tasks import concurrent_map

inline = functools.partial(mapreduce.imap, backend="inline")


@pytest.fixture
def imap(run):
    """`mapreduce.imap`, on each backend in turn."""
    return functools.partial(mapreduce.imap, **run.keywords)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    ours = ("mapreduce-coordinator", "mapreduce-feeder")
    wait_until(lambda: not [thread for thread in threading.enumerate() if thread.name in ours])


def same(item):
    return item


def test_every_kind_of_value_is_an_item_and_a_result(imap):
    class Early:
        pass

    class Late:
        def double(self):
            return 2

    def items():
        yield Early()
        yield from plain
        yield Late()

    plain = [None, [], [1, 2], "setup.py", b"\0", "long" * 1000, {"a": (1.5, True)}, b"x" * 300_000, 1 << 80, Path("a")]
    method = Late.double
    first, *middle, last = imap(same, items())
    assert (type(first), middle, type(last)) == (Early, plain, Late)
    assert list(map(type, middle)) == list(map(type, plain))
    assert Late.double is method, "the caller's class was rewritten"


def test_an_exception_comes_as_its_own_type_after_the_earlier_results(imap):
    class RefusedError(Exception):
        def __init__(self, code, reason):
            super().__init__(f"{code} {reason}")
            self.code, self.lock = code, threading.Lock()

    def check(n):
        if n in (450, 460):
            raise RefusedError(n, "refused")
        return n

    results = imap(check, range(500))
    assert list(itertools.islice(results, 450)) == list(range(450))
    with pytest.raises(RefusedError) as caught:
        next(results)
    assert (str(caught.value), caught.value.code, list(results)) == ("450 refused", 450, [])
    (attached,) = caught.value.__notes__
    assert "item 450" in attached and 'raise RefusedError(n, "refused")' in attached


def test_an_exception_that_forwards_its_attributes_to_a_socket():
    def fetch(url):
        with socket.socket() as connection:
            raise HTTPError(url, 404, "Not Found", {}, connection)

    (error,) = inline(fetch, ["page"], return_exceptions=True)
    assert (type(error), error.code, error.file, hasattr(error, "other")) == (HTTPError, 404, None, False)
    assert "item 0" in error.__notes__[0]


@pytest.mark.slow
def test_a_function_that_uses_joblib_ends_quietly(script):
    pytest.importorskip("joblib")
    done = script.run("""
        from joblib import Parallel, delayed
        from mapreduce import imap
        print(list(imap(lambda n: Parallel(2)(delayed(abs)(-i) for i in range(n)), [3])))
    """)
    assert (done.stdout, done.stderr) == ("[[0, 1, 2]]\n", "")


def test_values_are_taken_as_they_are_at_their_moment():
    def rows():
        row = [0]
        for row[0] in range(300):
            yield row

    def reusing(row, out=[0]):  # noqa: B006
        out[0] = row[0]
        return out

    assert (
        list(inline(reusing, rows())) == list(inline(reusing, [[n] for n in range(300)])) == [[n] for n in range(300)]
    )


def test_items_may_be_text_a_source_a_result_or_a_frame(file):
    import pandas

    assert list(inline(str.upper, "ab")) == ["A", "B"]
    assert list(inline(len, read.lines(file("a\nbb\n")))) == [1, 2]
    assert list(inline(same, mapreduce.run(keep, inputs=read.items([1]), backend="inline"))) == [(None, 1)]
    assert list(inline(same, pandas.DataFrame({"a": [1, 2]}))) == [{"a": 1}, {"a": 2}]
    assert list(inline(same, [])) == list(inline(same, iter([]))) == []


def test_batches():
    assert list(inline(lambda batch: [len(batch)] * len(batch), iter(range(8)), batch=3)) == [3] * 6 + [2] * 2
    with pytest.raises(ValueError, match=r"(?s)1 results for a batch of 2 items.*the batch from item 0"):
        list(inline(lambda batch: [0], range(4), batch=2))
    with pytest.raises(TypeError, match="must return a list of results, not a NoneType"):
        list(inline(lambda batch: None, range(4), batch=2))
    results = inline(lambda batch: [1 / n for n in batch], [0, 1, 2], batch=2, return_exceptions=True)
    assert list(map(type, results)) == [ZeroDivisionError, ZeroDivisionError, float]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"function": 3}, TypeError, "function must be a function"),
        ({"function": lambda a, b: 0}, TypeError, r"expected function\(item\)"),
        ({"items": 3}, TypeError, "not iterable"),
        ({"n_workers": 0}, ValueError, "n_workers must be at least 1"),
        ({"batch": 0}, ValueError, "batch must be at least 1"),
        ({"ordered": "no"}, TypeError, "ordered must be True or False"),
        ({"seed": 1, "concurrency": 2}, ValueError, "share their random generators"),
        ({"backend": "threads"}, ValueError, "backend must be"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(arguments, error, words):
    with pytest.raises(error, match=words):
        mapreduce.imap(**{"function": same, "items": []} | arguments)


def test_what_cannot_be_pickled_is_named():
    results = inline(same, [1, threading.Lock(), 3])
    assert next(results) == 1
    with pytest.raises(TypeError, match="item 1 of imap cannot be sent"):
        next(results)
    with pytest.raises(TypeError, match=r"(?s)result cannot be sent to the caller.*item 0"):
        next(inline(lambda n: threading.Lock(), [1]))


def test_setup_and_its_failure():
    assert list(inline(lambda n: n * context().state, [1, 2], setup=lambda: 10)) == [10, 20]
    with pytest.raises(TaskError, match=r"sweep: the setup function .* ZeroDivisionError"):
        list(inline(same, [1], setup=lambda: 1 / 0, name="sweep", return_exceptions=True))


@pytest.mark.parametrize("kind", ["threads", "async", "wrapped"])
def test_concurrent_calls_overlap(kind):
    threads, coroutines = threading.Barrier(4, timeout=30), asyncio.Barrier(4)

    def plain(n):
        threads.wait()
        return 1 // n

    async def awaiting(n):
        await coroutines.wait()
        return 1 // n

    function = {"threads": plain, "async": awaiting, "wrapped": lambda n: awaiting(n)}[kind]
    results = inline(function, [1, 0, 1, 1], concurrency=4, return_exceptions=True)
    assert list(map(type, results)) == [int, ZeroDivisionError, int, int]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_retry_is_of_one_item_with_a_fresh_copy(is_async, monkeypatch):
    monkeypatch.setattr(concurrent_map, "_FIRST_PAUSE", 0)
    tries = []

    def flaky(item):
        tries.append(failures := item.pop())
        if tries.count(failures) <= failures:
            raise ConnectionError
        return failures

    async def flaky_async(item):
        return flaky(item)

    options = {"retry_on": ConnectionError, "max_attempts": 3, "return_exceptions": True}
    statuses = []
    *good, bad = inline(flaky_async if is_async else flaky, [[0], [2], [9]], progress=statuses.append, **options)
    assert statuses[-1].maps.retries == 4
    assert (good, type(bad), sorted(tries)) == ([0, 2], ConnectionError, [0, 2, 2, 2, 9, 9, 9])


def draw(n):
    import numpy

    return random.random(), numpy.random.rand()


def test_seeds(pool):
    import numpy  # noqa: F401 (which a new worker has yet to import, in the middle of an item)

    async def draw_later(n):
        await asyncio.sleep(0)
        return draw(n)

    for function in (draw, draw_later):
        seeded = list(mapreduce.imap(function, range(40), seed=1, backend=pool))
        assert seeded == list(inline(function, range(40), seed=1))
        others = [*inline(function, range(40), seed=2), *mapreduce.imap(function, range(40), backend=pool)]
        others += mapreduce.imap(function, range(40), backend=pool)
        assert len({number for pair in seeded + others for number in pair}) == 320


def test_a_loop_that_was_left_early_is_not_repeated_by_the_next(pool):
    async def draw_first(n):
        return await asyncio.Event().wait() if n else random.random()

    assert len({next(mapreduce.imap(draw_first, [0, 1], 1, backend=pool)) for _ in range(2)}) == 2


@pytest.mark.slow
def test_a_seed_covers_setup_and_pytorch():
    def draw_with_torch(n):
        import torch

        return context().state, torch.rand(1).item()

    options = {"seed": 5, "setup": lambda: random.random()}
    first, second = (list(mapreduce.imap(draw_with_torch, range(n), 1, **options)) for n in (2, 3))
    assert first == second[:2] and len(set(second)) == 3


def test_progress_counts_items():
    seen = []
    list(inline(same, range(70), progress=seen.append))
    assert (seen[0].maps.items, seen[-1].phase, seen[-1].maps.items_done) == (70, "done", 70)
    seen.clear()
    next(inline(same, itertools.count(), progress=seen.append))
    assert (seen[-1].phase, seen[-1].maps.items) == ("cancelled", None)


def test_results_and_prints_arrive_while_a_later_item_runs(backend, tmp_path, capsys):
    def work(n):
        if n == 200:
            print("waiting")
            wait_until((tmp_path / "go").exists)
        return n

    results = mapreduce.imap(work, range(201), 1, backend=backend)
    assert list(itertools.islice(results, 200)) == list(range(200))
    assert wait_until(lambda: capsys.readouterr().out) == "waiting\n"
    (tmp_path / "go").touch()
    assert list(results) == [200]


def test_an_idle_worker_takes_the_item_behind_a_slow_one(backend, trace):
    def work(n):
        if n in (3000, 3001):
            meet(trace, 2)
        return n

    assert sorted(mapreduce.imap(work, range(9000), 2, ordered=False, backend=backend)) == list(range(9000))


@pytest.mark.slow
def test_crashes_and_timeouts_are_errors_of_their_items(backend, tmp_path):
    def work(n):
        if n == 1 or (n == 2 and first_time(tmp_path / "once")):
            die()
        return n

    results = list(mapreduce.imap(work, range(4), 1, max_attempts=2, return_exceptions=True, backend=backend))
    error = results.pop(1)
    assert (type(error), results) == (WorkerLostError, [0, 2, 3]) and "item 1 lost its worker" in str(error)
    with pytest.raises(TaskError, match=r"item 0 ran past task_timeout=0\.1 s"):
        next(mapreduce.imap(lambda n: threading.Event().wait(), [0], task_timeout=0.1, max_attempts=1, backend=backend))


def test_iterators_that_block_raise_or_keep_to_their_thread(pool):
    inbox = queue.SimpleQueue()

    def items():
        yield 0
        while (item := inbox.get()) < 3:
            yield item
        raise KeyError("no more")

    for backend in (pool, "inline"):
        seen = []
        with pytest.raises(KeyError, match="no more"):
            for result in mapreduce.imap(lambda n: n + 1, items(), backend=backend, return_exceptions=True):
                seen.append(result)
                inbox.put(result)  # so each item exists only after the last one's result
        assert seen == [1, 2, 3]
    with sqlite3.connect(":memory:") as database:
        assert list(mapreduce.imap(sum, database.execute("values (1, 2), (3, 4)"), backend=pool)) == [3, 7]
    database.close()


@pytest.mark.parametrize(
    ("size", "most"), [(0, 2_000_000), (100_000, 10_000), pytest.param(5_000_000, 300, marks=pytest.mark.slow)]
)
def test_an_endless_generator_waits_for_its_consumer(pool, size, most, scratch):
    numbers, statuses = itertools.count(), []
    results = mapreduce.imap(lambda n: bytes(size) if size else n, numbers, backend=pool, progress=statuses.append)
    next(results)

    def is_at_rest():
        last = [status.maps for status in statuses[-3:]]
        return len(last) == 3 and {(maps.tasks_running, maps.items_done) for maps in last} == {(0, last[0].items_done)}

    wait_until(is_at_rest)
    done = statuses[-1].maps.items_done
    assert done < most
    assert sum(1 for _ in itertools.islice(results, done + 1)) == done + 1
    results.close()
    assert next(numbers) < 2 * most
    assert not list(scratch.glob("mapreduce-*"))


def test_large_arrays_arrive_whole_and_writable(imap):
    import numpy

    arrays = [numpy.full((300, 300), n, order="F") for n in range(4)]
    for n, result in enumerate(imap(lambda array: array[:: 1 + 200 * (array[0, 0] == 2)] + 1, arrays)):
        result += 1
        assert result.shape == ((2, 300) if n == 2 else (300, 300)) and (result == n + 2).all()


def test_jobs_on_one_pool_may_nest(pool):
    doubled = mapreduce.imap(lambda n: 2 * n, itertools.count(), backend=pool)
    results = mapreduce.imap(lambda n: n + 1, doubled, backend=pool)
    assert next(results) == 1
    assert list(mapreduce.run(keep, inputs=read.items([7]), backend=pool)) == [(None, 7)]
    assert list(itertools.islice(results, 3)) == [3, 5, 7]
    results.close()


def test_closing_stops_the_busy_worker_and_keeps_the_idle_one(trace):
    def work(n):
        note(trace, os.getpid())
        if n:
            threading.Event().wait()
        wait_until(lambda: len(notes(trace)) == 2)
        return os.getpid()

    with Pool(2) as pool:
        results = mapreduce.imap(work, [0, 1], backend=pool)
        idle = next(results)
        results.close()
        (busy,) = set(map(int, notes(trace))) - {idle}
        assert not is_alive(busy)
        assert list(mapreduce.imap(lambda n: os.getpid(), [0], backend=pool)) == [idle]
