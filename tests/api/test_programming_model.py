"""The programming model, on every backend."""

import dataclasses
import datetime
import enum
import functools
import gzip
import math
import os
import threading
import time
import uuid
import zoneinfo
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from support import collect, emit_pair, keep, note, notes, output_text, sequential, total, words

import mapreduce
from mapreduce import MapReduceError, TaskError, context, count, emit, emit_keys, hash_partition, read, write
from mapreduce._encoding.runfile import Run
from mapreduce._shuffle import merging


@pytest.mark.parametrize("partitioner", [None, hash_partition, lambda key, n: hash(key) % n, "range"])
def test_eight_files(run, file, partitioner):
    paths = [file("cat dog\n", f"{n}.txt") for n in range(8)]
    assert list(run(words, total, 4, 3, partitioner, inputs=paths)) == [("cat", 8), ("dog", 8)]


def _agrees_with_the_reference(run, pairs, **options):
    result = list(run(emit_pair, collect, inputs=read.items(pairs), **options))
    assert sorted(map(repr, result)) == sorted(map(repr, sequential(pairs).items()))
    assert repr(result) == repr(
        list(mapreduce.run(emit_pair, collect, 1, 1, inputs=read.items(pairs), backend="inline"))
    )


_shapes = st.fixed_dictionaries(
    {
        "n_mappers": st.integers(1, 3),
        "n_reducers": st.integers(1, 5),
        "partitioner": st.sampled_from([None, "range", lambda key, n: mapreduce.hash_partition((key,), n)]),
        "shard_size": st.none() | st.integers(1, 500),
        "memory": st.none() | st.integers(1, 5000),
    }
)


@given(strategies.pairs(), _shapes)
def test_one_answer_inline(inline, pairs, shape):
    _agrees_with_the_reference(inline, pairs, **shape)


@settings(max_examples=8)
@given(strategies.pairs(), _shapes)
@pytest.mark.slow
def test_one_answer_on_workers(backend, pairs, shape):
    _agrees_with_the_reference(functools.partial(mapreduce.run, backend=backend), pairs, **shape)


@pytest.mark.parametrize("memory", [1, None])
def test_equal_keys_are_one_group_and_come_back_as_the_first(run, memory):
    keys = [0.0, -0.0, 0, False, 1, 1.0, True]
    result = run(lambda key: emit(key, 1), total, 2, 3, inputs=read.items(keys), memory=memory)
    assert repr(list(result)) == "[(0.0, 4), (1, 3)]"


@pytest.mark.parametrize("memory", [1, None])
def test_unlike_keys_and_values_that_do_not_compare(run, memory):
    keys = [None, "a", 1, b"a", (1, None), (1, "x")]
    result = run(lambda n: emit_keys(keys, {"n": n}), collect, inputs=read.items(range(2)), memory=memory)
    assert list(result) == [(key, [{"n": 0}, {"n": 1}]) for key in (None, 1, "a", b"a", (1, None), (1, "x"))]
    assert result.stats.spills == (12 if memory else 2)


def test_rich_keys(run):
    Pair = namedtuple("Pair", "a b")
    Mood = enum.Enum("Mood", "GLAD SAD")
    first, second = (dataclasses.make_dataclass("Same", ["x"], frozen=True) for _ in range(2))
    noon = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)
    keys = [Pair(1, 2), (1, 2.0), Mood.GLAD, Mood.SAD, first(1), first(True), second(1), uuid.UUID(int=5), noon.date()]
    keys += [noon, noon.astimezone(zoneinfo.ZoneInfo("Asia/Tokyo")), noon.replace(tzinfo=None), frozenset("ab")]
    keys += [frozenset("ba")]
    result = dict(run(lambda key: emit(key, 1), sum, inputs=read.items(keys)))
    assert result == Counter(keys)
    assert {type(key) for key in result} >= {Pair, Mood, first, second}


def test_nans_are_one_key_and_numpy_scalars_are_their_items(inline):
    keys = [math.nan, float("nan"), numpy.float32("nan"), numpy.int64(3), 3, (numpy.str_("a"), numpy.bool_(True))]
    assert repr(list(inline(lambda key: emit(key, 1), sum, inputs=read.items(keys)))) == (
        "[(3, 2), (nan, 3), (('a', True), 1)]"
    )


@dataclasses.dataclass(frozen=True)
class Lenient:
    x: int

    def __eq__(self, other):
        return True


@pytest.mark.parametrize("reduce", [None, sum])
@pytest.mark.parametrize(
    ("key", "message"),
    [
        ([1], r"type list.*tuple\(key\)"),
        ((1, {2}), "type set.*frozenset"),
        (Lenient(1), "type Lenient.*__eq__"),
        (dataclasses.make_dataclass("Open", ["x"])(1), "type Open.*frozen=True"),
        (type("Text", (str,), {})("a"), "type Text"),
        (functools.reduce(lambda inner, _: (inner,), range(150), 0), "nested at most 100"),
    ],
)
def test_other_keys_are_refused_at_emit(inline, file, key, message, reduce):
    with pytest.raises(TaskError, match=f"line 1.*{message}"):
        inline(lambda line: emit(key, 1), reduce, inputs=file("x"))


def test_values_are_captured_at_emit(run, file):
    def grow(line):
        values = []
        for n in range(3):
            values.append(n)
            emit("k", values)

    assert dict(run(grow, collect, inputs=file("x"))) == {"k": [[0], [0, 1], [0, 1, 2]]}
    assert [value for _, value in run(grow, inputs=file("x"))] == [[0], [0, 1], [0, 1, 2]]


def test_any_picklable_value(run, file):
    def exotic(line):
        emit("f", lambda x: x + 1)
        emit("a", numpy.arange(3))

    result = dict(run(exotic, lambda key, values: next(values), inputs=file("x")))
    assert result["f"](1) == 2
    assert result["a"].tolist() == [0, 1, 2]


def test_values_that_cannot_travel(inline, file):
    deep = functools.reduce(lambda inner, _: [inner], range(200_000), [])
    for value, message in ((threading.Lock(), "cannot be pickled"), (deep, "nested deeper")):
        with pytest.raises(TaskError, match=message):
            inline(lambda line, value=value: emit(1, value), collect, inputs=file("x"))


@pytest.mark.parametrize(
    "mapper",
    [
        lambda line: [(word, 1) for word in line.split()],
        lambda line: ([word, 1] for word in line.split()),
        lambda line: iter(dict.fromkeys(line.split(), 1).items()),
        lambda line: emit_keys(iter(line.split()), 1),
        lambda line, weight=1: emit_keys(line.split(), value=weight),
        lambda path, line: emit_keys(line.split(), int(path.endswith("input.txt"))),
    ],
)
def test_forms_of_map(run, file, mapper):
    assert list(run(mapper, sum, inputs=file("b a\nb\n"))) == [("a", 1), ("b", 2)]


@pytest.mark.parametrize("returned", [("ab", "cd"), "ab", {"ab": 1}, ["ab", "cd"], [(1, 2, 3)], 7, False])
def test_map_may_return_only_pairs(run, file, returned):
    def confused(line):
        return returned

    with pytest.raises(TaskError, match=r"map function confused.*line 1"):
        run(confused, sum, inputs=file("x\n"))


def _c_style(key, get_next, partition):
    found = 0
    while (value := get_next(key, partition)) is not None:
        found += value
    assert get_next() is None
    emit(key, found)


@pytest.mark.parametrize(
    ("reducer", "expected"),
    [
        (_c_style, [("a", 1), ("b", 2)]),
        (lambda key, values: list(values), [("a", [1]), ("b", [1, 1])]),
        (lambda key, values: None, []),
        (lambda key, values: 0, [("a", 0), ("b", 0)]),
        (lambda key, values: ((n, key) for n in (9, 0)), [(9, "a"), (0, "a"), (9, "b"), (0, "b")]),
        (max, [("a", 1), ("b", 1)]),
    ],
)
def test_forms_of_reduce(inline, file, reducer, expected):
    assert list(inline(words, reducer, 2, 3, inputs=file("b a\nb\n"))) == expected


def test_reduce_is_told_its_partition(run, file):
    result = run(words, lambda key, values, n: (n, context().partition), 2, 5, inputs=file("a b c d e f"))
    assert dict(result) == {key: (hash_partition(key, 5),) * 2 for key in "abcdef"}


def test_unread_values_do_not_reach_the_next_key(run):
    pairs = [(key, (key, n)) for n in range(300) for key in "abc"]
    result = run(emit_pair, lambda key, values: values(), 2, 1, inputs=read.items(pairs), memory=4000)
    assert list(result) == [(key, (key, 0)) for key in "abc"]


def test_misuse_of_get_next_is_an_error(inline):
    kept = []

    def reuse(key, get_next):
        kept.append(get_next)
        return list(kept[0])

    for reducer, message in [
        (reuse, "key 'b'.*after its key"),
        (lambda key, get_next: len(get_next), r"list\(values\)"),
        (lambda key, get_next: get_next, r"list\(values\)"),
        (lambda key, get_next: [get_next], r"list\(values\)"),
        (lambda key, get_next: get_next(), "value that is None"),
        (lambda key, get_next: get_next("z", 0), "only the key being reduced"),
    ]:
        with pytest.raises(TaskError, match=message):
            inline(emit_pair, reducer, 1, 1, inputs=read.items([("a", None), ("b", None)]))


@pytest.mark.parametrize("role", ["map", "reduce"])
def test_stop_iteration_fails_the_job(run, file, role):
    def exhausted(*arguments):
        return next(iter(()))

    with pytest.raises(TaskError, match=r"(?s)StopIteration.*next\(iter\(\(\)\)\)"):
        run(**{"map": words, "reduce": total, role: exhausted}, inputs=file("a\n"))


def test_errors_name_the_line_or_the_key(run, file):
    path = file("1\r\n" * 700 + "oops\n" + "2\n" * 50)
    with pytest.raises(TaskError, match=r"input\.txt, line 701: ValueError") as caught:
        run(lambda line: emit(int(line), 1), sum, inputs=path, shard_size=500)
    assert isinstance(caught.value.__cause__, ValueError)
    with pytest.raises(TaskError, match="key 'oops': ValueError"):
        run(words, lambda key, values: int(key), inputs=path)


def test_nothing_to_do(run, file):
    assert list(run(words, total, inputs=file(""))) == []
    assert list(run(words, total, inputs=read.items([]))) == []
    assert list(run(lambda line: None, total, inputs=file("a\n"))) == []
    assert list(run(words, total, 1, 9, "range", inputs=file("a\n"))) == [("a", 1)]


def test_a_job_without_reduce_keeps_input_order(run, file):
    paths = [file("z\ny\n", "b/2"), file("x\n", "b/10"), file("w\n" * 3, "a")]
    result = run(lambda line: emit(line, context().input), inputs=[os.path.dirname(paths[0]), paths[2]], shard_size=2)
    assert list(result) == [("x", 0), ("z", 0), ("y", 0), *[("w", 1)] * 3]


def test_combiner(run, file):
    def merge(key, values):
        count("combined")
        return [item for value in values for item in value]

    numbers = range(3000)
    result = run(lambda n: emit(n % 3, [n]), merge, combine=merge, inputs=read.items(numbers), memory="3KB")
    assert dict(result) == {rest: list(numbers[rest::3]) for rest in range(3)}
    assert result.counters["combined"] > result.stats.spills > result.stats.shards


def test_combiner_errors_are_not_swallowed_by_map(inline):
    def careless(n):
        try:
            emit("k", n)
        except Exception:
            count("caught")

    with pytest.raises(TaskError, match=r"combine function.*key 'k': ZeroDivisionError"):
        inline(careless, sum, combine=lambda key, values: 1 / 0, inputs=read.items(range(9000)), memory="9KB")
    with pytest.raises(TaskError, match="cannot be called from a combiner"):
        inline(careless, sum, 1, combine=lambda key, values: emit(1, 1), inputs=read.items(range(99)))


@pytest.mark.parametrize("shard_size", [1, 40, None])
@pytest.mark.parametrize("fold", [sum, min, max])
def test_builtin_reducers_give_the_sequential_answer(inline, fold, shard_size):
    columns = {
        "floats": [0.1, 1e16, -1e16, 0.2, 0.3] * 3,
        "ints after a float": [2.0**53] + [1] * 9 + [3, 5],
        "overflow": [2**62] * 5 + [-(2**63)] * 4 + [7],
        "nan": [5, 4, math.nan, 3, 9],
        "ties": [True, 1, 1.0, 1],
    }
    pairs = [(name, value) for name, values in columns.items() for value in values]
    result = inline(emit_pair, fold, inputs=read.items(pairs), shard_size=shard_size)
    assert repr(list(result)) == repr([(name, fold(columns[name])) for name in sorted(columns)])


def test_partitioners_are_checked(run, file):
    path = file("a\n" * 40)
    for bad in (3, -1, "0", 1.0):
        with pytest.raises(TaskError, match=r"partitioner.*key 'a'.*not an int from 0 to 2"):
            run(words, sum, 2, 3, lambda key, n, bad=bad: bad, inputs=path)
    with pytest.raises(TaskError, match=r"key \('a', None\).*partitions [01] and [01]"):
        run(lambda line: emit((line, None), 1), sum, 2, 2, lambda key, n: context().input, inputs=[path, path])


def test_many_spills_and_merge_passes(run):
    result = run(lambda n: emit(n % 7, n), collect, 2, 2, inputs=read.items(range(600)), memory=1)
    assert dict(result) == {rest: list(range(rest, 600, 7)) for rest in range(7)}
    assert result.stats.spills == 600
    assert result.stats.merge_passes >= 2


def test_thousands_of_runs_take_one_merge_where_memory_allows():
    spans = [merging.RunSpan(Run("run", 1, 1, 1, widest_key=20), 0, 1)] * 2000
    assert merging.merge_to_fan_in(spans, (None, None), 512 << 20, None, None) == (spans, 0)


def test_a_merge_pass_over_runs_that_hold_none_of_the_range(inline):
    result = inline(lambda n: emit(n, 1), sum, 2, 3, "range", inputs=read.items(range(300)), memory=1)
    assert list(result) == [(n, 1) for n in range(300)]


def test_flush_interval(run, file):
    def slow(line):
        time.sleep(0.05)
        emit(line, 1)

    result = run(slow, sum, 1, inputs=file("a\n" * 8), shard_size="1MB", flush_interval=0.02)
    assert dict(result) == {"a": 8}
    assert result.stats.spills > 2


@pytest.mark.parametrize(("size", "memory"), [(50, None), (3000, "30KB"), (25_000, None)])
def test_sort_values_is_stable(inline, size, memory):
    values = [(n * 7919 % 101, -n) for n in range(size)]
    job = functools.partial(inline, lambda v: emit_keys("ab", v), collect, inputs=read.items(values), memory=memory)
    assert dict(job(sort_values=True)) == dict.fromkeys("ab", sorted(values))
    assert dict(job(sort_values=lambda v: v[0])) == dict.fromkeys("ab", sorted(values, key=lambda v: v[0]))


def test_sort_values_compares_as_keys_do(run):
    assert dict(run(keep, collect, inputs=read.items(["b", 2.5, None, 1]), sort_values=True)) == {
        None: [None, 1, 2.5, "b"]
    }
    with pytest.raises(TaskError, match=r"sort_values.*key None.*type dict"):
        run(keep, collect, inputs=read.items([{}]), sort_values=True)


@pytest.mark.parametrize("order", ["sorted", "shuffled", "skewed"])
def test_range_partitions_are_ordered_and_even(inline, tmp_path, order):
    numbers = {
        "sorted": range(40_000),
        "shuffled": [n * 7919 % 40_000 for n in range(40_000)],
        "skewed": [n**4 for n in range(40_000)],
    }[order]
    lines = [f"{n:020}" for n in numbers]
    result = inline(
        lambda line: emit(line, line),
        lambda key, values: next(values),
        partitioner="range",
        n_reducers=5,
        inputs=read.items(lines),
        output=write.lines(tmp_path / "out"),
    )
    assert output_text(tmp_path / "out").split() == sorted(lines)
    assert all(0.85 < os.path.getsize(path) / (8000 * 21) < 1.15 for path in result.paths)


def test_setup_runs_once_in_each_worker(run, trace):
    def setup():
        note(trace, os.getpid())
        return {"offset": 10}

    result = run(lambda n: emit(n + context().state["offset"], 1), sum, 2, inputs=read.items(range(9)), setup=setup)
    assert [key for key, _ in result] == list(range(10, 19))
    assert len(notes(trace)) == len(set(notes(trace))) < result.stats.shards


def test_on_finish(run):
    def last_words(n):
        if n == 0:
            context().on_finish(lambda: emit("end", 1))
            context().on_finish(lambda: (yield "end", 10))
            context().on_finish(lambda: [("end", 100)])
        emit("n", 1)

    assert dict(run(last_words, sum, inputs=read.items(range(5)))) == {"end": 111, "n": 5}


def test_prints_come_in_task_order(run, capsys):
    def mapper(n):
        time.sleep(0.2 * (n == 0))
        print("map", n)
        emit(n % 2, 1)

    run(mapper, lambda key, values: print("réduce", key), 2, 2, lambda key, n: key, inputs=read.items(range(4)))
    assert capsys.readouterr().out == "map 0\nmap 1\nmap 2\nmap 3\nréduce 0\nréduce 1\n"


def test_prints_of_a_failed_attempt_come_with_its_error(run, file, capsys):
    with pytest.raises(TaskError, match="printed:\nabout to fail"):
        run(lambda line: print("about to fail") or 1 / 0, inputs=file("x"))
    assert capsys.readouterr().out == ""


def test_logging_reaches_the_caller(run, file, caplog):
    import logging

    caplog.set_level(logging.INFO)
    run(lambda line: logging.getLogger("mine").info("saw %s", line), inputs=file("x"))
    assert ("mine", logging.INFO, "saw x") in caplog.record_tuples


def test_emit_outside_a_task_or_from_another_thread(run, file):
    def threaded(line):
        with ThreadPoolExecutor() as pool:
            pool.submit(emit, line, 1)

    with pytest.raises(RuntimeError, match="only inside map or reduce"):
        emit(1, 1)
    with pytest.raises(TaskError, match="another thread"):
        run(threaded, sum, inputs=file("x"))


def test_two_jobs_at_once_in_one_tmp_dir(run, tmp_path):
    def job(step):
        return dict(run(lambda n: emit(n % step, 1), sum, inputs=read.items(range(600)), tmp_dir=tmp_path / "tmp"))

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(job, [2, 3])) == [{0: 300, 1: 300}, {0: 200, 1: 200, 2: 200}]
    assert os.listdir(tmp_path / "tmp") == []


def test_a_result_is_reiterable_and_frees_its_files(run, file, scratch):
    with run(words, sum, inputs=file("a b a")) as result:
        assert list(result) == list(result) == [("a", 2), ("b", 1)]
        assert result.stats.compiled
        assert [oct(path.stat().st_mode)[-3:] for path in scratch.glob("mapreduce-*")] == ["700"]
    assert not list(scratch.glob("mapreduce-*"))
    with pytest.raises(MapReduceError, match="closed"):
        list(result)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"inputs": []}, ValueError, "no inputs"),
        ({"inputs": [1, 2]}, TypeError, "read.items"),
        ({"reduce": None, "combine": sum}, ValueError, "needs a `reduce`"),
        ({"map": "words"}, TypeError, "must be a function"),
        ({"map": lambda a, b, c: None}, TypeError, r"map\(record\) or map\(path, record\)"),
        ({"reduce": lambda values: 0}, TypeError, r"reduce\(key, values\)"),
        ({"reduce": list}, TypeError, "lambda key, values"),
        ({"n_mappers": 0}, ValueError, "at least 1"),
        ({"n_reducers": 1.5}, TypeError, "must be an int"),
        ({"memory": "lots"}, ValueError, "64MB"),
        ({"partitioner": "hash"}, ValueError, "'range'"),
        ({"backend": "threads"}, ValueError, "backend"),
        ({"backend": "http://127.0.0.1:1"}, ValueError, "tcp://"),
        ({"retry_on": "OSError"}, TypeError, "exception class"),
        ({"task_timeout": 0}, ValueError, "more than 0"),
        ({"backend": "inline", "task_timeout": 1}, ValueError, "no process to kill"),
        ({"report": "/no/such/directory/x.html"}, ValueError, "directory that exists"),
    ],
)
def test_bad_arguments_are_refused_before_any_process_starts(file, monkeypatch, arguments, error, message):
    monkeypatch.setattr("subprocess.Popen", None)
    for start in (mapreduce.run, mapreduce.submit):
        with pytest.raises(error, match=message):
            start(**{"map": words, "reduce": total, "inputs": file("a")} | arguments)


def test_a_map_that_cannot_be_sent_is_refused_at_once(file):
    for start in (mapreduce.run, mapreduce.submit):
        with pytest.raises(TypeError, match="`map` cannot be sent"):
            start(functools.partial(lambda lock, line: None, threading.Lock()), total, inputs=file("a"))


GCIDE = "/usr/share/dictd/gcide.dict.dz"


@pytest.mark.skipif(not os.path.exists(GCIDE), reason="needs Debian's dict-gcide")
@pytest.mark.slow
def test_a_real_dictionary(file):
    with gzip.open(GCIDE) as packed:
        data = packed.read()
    result = mapreduce.run(words, sum, inputs=read.lines(file(data), errors="replace"))
    assert list(result) == sorted(Counter(data.decode(errors="replace").split()).items())
