"""Idle workers take over keys of a heavy partition, and nothing else shows it."""

import os
import random
import sys
import time
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import die, emit_pair, first_time, note, notes

import mapreduce
from mapreduce import TaskError, context, count, emit, emit_to, hash_partition, read, write
from mapreduce._bundle.state import state_of
from mapreduce._shuffle import loops, merging
from mapreduce._shuffle.classes import ClassTable
from mapreduce._shuffle.runfile import RunWriter
from mapreduce._store.files import NewFile

HEAVY = [key for key in range(200) if hash_partition(key, 2) == 0][:40]
PAIRS = read.items([(key, value) for value in range(3) for key in range(200)])


def slow(key, values, pause=0.025):
    if key in HEAVY:
        time.sleep(pause)
    count("keys")
    print(key)
    emit_to("aside", key, "seen")
    return list(values)


def contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("partitioner", "sink"),
    [(None, None), ("range", None), (None, write.tsv), ("range", partial(write.table, format="csv"))],
)
def test_pairs_parts_and_prints_are_unchanged(backend, tmp_path, capsys, partitioner, sink):
    def job(name, reduce, backend):
        outputs = {
            "output": sink and sink(tmp_path / name / "out"),
            "side_outputs": {"aside": tmp_path / name / "aside"},
        }
        result = mapreduce.run(emit_pair, reduce, 2, 2, partitioner, inputs=PAIRS, backend=backend, **outputs)
        return result, (
            None if sink else list(result),
            result.counters,
            capsys.readouterr().out,
            contents(tmp_path / name),
        )

    shared, seen = job("shared", slow, backend)
    assert seen == job("whole", partial(slow, pause=0), "inline")[1]
    assert shared.stats.attempts > shared.stats.shards + shared.stats.partitions


def test_the_twin_and_a_join_share_too(script):
    source = """
        import time
        from mapreduce import *
        def pair(key, a, b):
            time.sleep(0.02 * (hash_partition(key, 2) == 0))
            return list(a), list(b)
        inputs = {"a": read.items(range(100)), "b": read.items(range(0, 100, 2))}
        result = run(lambda n: emit(n, n), pair, 2, inputs=inputs)
        assert list(result) == [(n, ([n], [n][n % 2 :])) for n in range(100)]
        print(result.stats.attempts > result.stats.shards + 2)
    """
    assert script.output(source, env={"MAPREDUCE_PURE_PYTHON": "1"}) == "True\n"


def _finisher(key):
    if not hasattr(context(), "keys"):
        context().keys = keys = []
        context().on_finish(lambda: [("last", keys[-1])])
    context().keys.append(key)


@pytest.mark.parametrize(
    "habit",
    [
        _finisher,
        lambda key: emit(key, random.random()),
        lambda key: key in HEAVY[-6::5] and _finisher(key),
    ],
    ids=["a finisher", "random numbers", "only near the end"],
)
def test_a_reduce_with_state_gets_all_of_its_partition(habit):
    def job(pause, backend):
        def reduce(key, values):
            time.sleep(pause * (key in HEAVY))
            habit(key)

        random.seed(1)
        return list(mapreduce.run(emit_pair, reduce, 2, inputs=PAIRS, backend=backend))

    assert job(0.02, "processes") == job(0, "inline")


@pytest.mark.parametrize("where", ["closure", "list", "state", "iterator"])
def test_so_does_one_that_keeps_its_own(where):
    last, seen, numbers = None, [], iter(range(1, 99)) if where == "iterator" else None

    def reduce(key, values):
        nonlocal last
        time.sleep(0.015)
        if where == "closure":
            before, last = last, key
            return [before]
        kept = {"list": seen, "state": context().state.seen}.get(where)
        return next(numbers) if kept is None else kept.append(key) or len(kept)

    job = partial(mapreduce.run, emit_pair, reduce, 2, inputs=read.items([(key, 1) for key in HEAVY]))
    found = [value for _, value in job(setup=lambda: SimpleNamespace(seen=[]))]
    assert found == ([[key] for key in [None, *HEAVY[:-1]]] if where == "closure" else list(range(1, 41)))


CHANGES = {
    "def f(*, seen=[]): seen.append(1)": True,
    "step = itertools.count().__next__\ndef f(): step()": True,
    "ids = collections.defaultdict(itertools.count().__next__)\ndef f(): ids.pop(0, ids[0])": True,
    "numbers = iter(range(9))\ndef f(): next(numbers)": True,
    "numbers = (n for n in range(9))\ndef f(): next(numbers)": True,
    "data = bytearray(1)\ndef f(): data[0] += 1": True,
    "data = numpy.zeros(9000)\ndef f(): data[77] += 1": True,
    "left = dict.fromkeys(range(9000), 5)\ndef f(): left[7] -= 1": True,
    "rows = [[] for _ in range(9000)]\ndef f(): rows[7].append(1)": True,
    "held = functools.cache(lambda: [])\nheld()\ndef f(): held().append(1)": True,
    "db = sqlite3.connect(':memory:')\ndef f(): db.execute('create table t(x)')": True,
    "class Log(io.StringIO): pass\nlog = Log()\ndef f(): log.write('x')": True,
    "class C:\n n = 0\ndef f(): C.n += 1": True,
    "def f():\n import ours\n ours.inner.seen.append(1)": True,
    "def f():\n import math, ours\n return math.pi, ours.inner.seen": False,
    "names = {n: str(n) for n in range(9000)}\ndef f(): return names[7]": False,
    "word, log = re.compile('a').match, logging.getLogger('x')\ndef f(): log.debug(word('a'))": False,
    "from numpy import mean, sqrt\nfrom mapreduce import emit\ndef f(): return mean(sqrt([1])), emit": False,
    "cent, day, path = decimal.Decimal('.01'), datetime.date.min, pathlib.Path('a')\n"
    "def f(): return cent, day, str(path)": False,
    "@dataclasses.dataclass\nclass Row:\n n: list[int] | None\n @property\n def m(self): return self.n\n"
    "Pair, Kind = collections.namedtuple('Pair', 'a b'), enum.Enum('Kind', 'A B')\n"
    "def f(by=operator.itemgetter(0)): return Row(1).m, by(Pair(1, 2)), Kind.A": False,
}


@pytest.mark.parametrize("source", CHANGES)
def test_a_change_is_seen_or_else_suspected(source, monkeypatch):
    ours, ours.inner = ModuleType("ours"), ModuleType("ours.inner")
    ours.__file__, ours.inner.__file__, ours.inner.seen = "ours/__init__.py", "ours/inner.py", []
    monkeypatch.setitem(sys.modules, "ours", ours)
    libraries = "collections, dataclasses, datetime, decimal, enum, functools, io, itertools, logging, numpy, operator"
    exec(f"import {libraries}, pathlib, re, sqlite3\n{source}", space := {"__name__": __name__, "__file__": __file__})
    before = state_of(space["f"])
    space["f"]()
    assert (before is None or state_of(space["f"]) != before) == CHANGES[source]


@pytest.mark.parametrize("options", [{"n_reducers": 1}, {"partitioner": lambda key, n: 0}])
def test_a_reduce_that_knows_its_keys_is_not_shared(options):
    def reduce(key, values):
        time.sleep(0.003)
        return os.getpid()

    assert len({pid for _, pid in mapreduce.run(emit_pair, reduce, 2, inputs=PAIRS, **options)}) == 1


def test_kills_and_resume_among_shared_keys(tmp_path, trace):
    def reduce(key, values):
        time.sleep(0.02 * (key in HEAVY))
        if key == HEAVY[-9] and first_time(tmp_path / "killed"):
            die()
        if key == HEAVY[-1] and first_time(tmp_path / "failed"):
            raise OSError
        if hash_partition(key, 2):
            note(trace)
        return context().state + sum(values)

    job = partial(mapreduce.run, emit_pair, reduce, 2, inputs=PAIRS, setup=lambda: 1, resume=tmp_path / "state")
    with pytest.raises(TaskError):
        job(report=tmp_path / "report.html")
    assert list(result := job(report=tmp_path / "report.html")) == [(key, 4) for key in range(200)]
    assert result.stats.attempts > 1
    assert len(notes(trace)) == sum(hash_partition(key, 2) for key in range(200))


@given(st.lists(st.integers(0, 99), min_size=1), st.integers(0, 99), st.integers(0, 99), st.sampled_from([1, 1100]))
def test_a_range_of_a_partition_has_just_its_keys(tmp_path, numbers, low, high, prefix):
    codec, runs = loops.Codec(ClassTable()), []
    keys = [f"{'k' * prefix}{n:02}" for n in numbers]

    def new_run():
        file = NewFile(str(tmp_path / os.urandom(8).hex()))
        return RunWriter(file, 3, block_size=20, on_finish=lambda writer, run: runs.append(run))

    buffer = loops.Buffer(codec, 1 << 20, 3, new_run)
    for key in keys:
        buffer.add(key, key)
    buffer.finish()
    low, high = (f"{'k' * prefix}{n:02}" for n in (low, high))
    wanted = codec.encode_key(low), codec.encode_key(high)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "_SHORT_SPAN", 0)
        merger = loops.Merger(merging.open_segments(merging.range_spans(runs, wanted, 1), 1 << 20), codec, *wanted)
    found = [key for batch in iter(merger.next_batch, []) for key in batch]
    assert found == sorted(key for key in keys if low <= key < high and hash_partition(key, 3) == 1)
