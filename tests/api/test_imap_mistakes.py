"""What `imap` does and says when a function crashes, reads the clock, or is given wrongly."""

import time

import pytest
from support import die, note, notes

from mapreduce import Cache, Pool, WorkerLostError, imap, read, run


@pytest.mark.parametrize(
    ("options", "failed"),
    [({"max_attempts": 1}, [500]), ({"max_attempts": 2, "batch": 2}, [500, 501])],
)
def test_an_item_that_kills_its_worker_runs_max_attempts_times(tmp_path, options, failed):
    def work(item):
        if item == 3:
            raise ValueError  # after which the worker must still know its position
        if item in (500, [500, 501]):
            note(tmp_path)
            die()
        return item

    results = list(imap(work, range(1000), 1, return_exceptions=True, **options))
    assert len(notes(tmp_path)) == options["max_attempts"]
    assert [index for index, result in enumerate(results) if type(result) is WorkerLostError] == failed
    assert all(result == index for index, result in enumerate(results) if index not in (3, *failed))


@pytest.mark.parametrize(("clock", "calls"), [("time", 2), ("monotonic", 1)])
def test_a_version_does_not_stand_in_for_the_clock(tmp_path, capsys, clock, calls):
    ask = {
        "time": lambda item: print("paying", time.time()),
        "monotonic": lambda item: print("paying", time.monotonic()),
    }[clock]
    options = {"cache": Cache(tmp_path / "cache", version=1), "backend": "inline"}
    for _ in range(2):
        list(imap(ask, [1], name="items", **options))
    assert capsys.readouterr().out.count("paying") == calls
    cached = [run(ask, inputs=read.items([1]), name="job", **options).stats.cached_tasks for _ in range(2)]
    assert cached == [0, 2 - calls]


def test_stop_iteration_names_its_item():
    with pytest.raises(RuntimeError, match="raised StopIteration on item 1") as raised:
        list(imap(lambda items: next(iter(items)), [[1], []], backend="inline"))
    assert type(raised.value.__cause__) is StopIteration


def test_wrong_arguments_get_advice():
    def add(a, b):
        return a + b

    with pytest.raises(TypeError, match=r"lambda pair: add\(\*pair\)"):
        imap(add, [(1, 2)])
    for start in (lambda: imap(abs, [1], -1), lambda: Pool(-1), lambda: run(abs, n_mappers=-1, inputs=read.items([1]))):
        with pytest.raises(ValueError, match="To use all cores, leave it out"):
            start()
    running = (n for n in range(3))
    with pytest.raises(TypeError, match=r"^`function` cannot be sent"):
        list(imap(lambda n: next(running), [1], 1))
