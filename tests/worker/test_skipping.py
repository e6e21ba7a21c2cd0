"""A job that skips records gives what it would if they were not in its input."""

import ctypes
import datetime
import os
import sys

import numpy
import pyarrow
import pytest
from support import collect

import mapreduce
from mapreduce import TaskError, agg, context, count, emit, emit_many, emit_to, read
from mapreduce._native import loops
from mapreduce._worker.tasks.prints import Prints

ONE_TASK = {"shard_size": "1GB"}
WAYS = pytest.mark.parametrize("way", [{}, {"concurrency": 2}], ids=["plain", "concurrent"])
REDUCES = pytest.mark.parametrize("reduce", [None, collect, agg.sum()], ids=["no reduce", "function", "aggregate"])


@WAYS
@REDUCES
def test_columns_are_copied_and_dropped_with_their_record(inline, reduce, way):
    def mapper(n):
        keys, values = numpy.arange(3), numpy.full(3, n + 0.5)
        emit_many(keys, values)
        emit_many(pyarrow.array(keys), pyarrow.array(values))  # which are views
        emit(0, n)
        emit_many(["a", "b"], [n, n])
        keys[:], values[:] = 9, 9
        count("inverse", 1 / (n % 3))

    result = inline(mapper, reduce, inputs=read.items(range(7)), skip_bad_records=3, **ONE_TASK, **way)
    expected = inline(mapper, reduce, inputs=read.items([1, 2, 4, 5]), **ONE_TASK)
    assert (list(result), result.counters) == (list(expected), expected.counters)
    assert [skipped.record for skipped in result.skipped] == ["0", "3", "6"]


REFUSED = {
    "a key": lambda: emit({}, 1),
    "a part of a key": lambda: emit((1, {}), 1),
    "a value": lambda: emit("k", "text"),
    "a list": lambda: emit_many(["k", "k"], [1, "text"]),
    "an array": lambda: emit_many(numpy.arange(2), pyarrow.array([None, "text"])),
    "rows as keys": lambda: emit_many({"a": numpy.arange(2)}, 1),
    "a far day": lambda: emit_many(pyarrow.array([0, 10**8], pyarrow.date32()), 1),
    "a far time": lambda: emit_many(pyarrow.array([0, None, -(10**17)], pyarrow.timestamp("us")), 1),
    "a side key": lambda: emit_to("side", {}, 1),
    "no pair": lambda: [("k", 1), "k"],
}


@WAYS
@pytest.mark.parametrize("what", REFUSED)
def test_a_record_that_emit_refuses_is_skipped_whole(inline, tmp_path, what, way):
    def mapper(n):
        emit("total", n)
        emit_to("side", None, n)
        count("seen")
        return REFUSED[what]() if n == 2 else None

    sides = {"side": tmp_path / "side.csv"}
    result = inline(mapper, agg.sum(), inputs=read.items([1, 2, 4]), side_outputs=sides, skip_bad_records=1, **way)
    assert (dict(result), result.counters, len(result.skipped)) == ({"total": 5}, {"seen": 2}, 1)
    assert (tmp_path / "side.csv").read_text().split() == ["value", "1", "4"]


def test_effects_that_overflow_to_disk(inline):
    def mapper(n):
        for _ in range(3):
            emit_many(numpy.zeros(1 << 18, "int64"), numpy.full(1 << 18, n))
            emit(datetime.date.min, n)
        count("inverse", 1 / (n - 2))

    result = inline(mapper, agg.sum(), inputs=read.items([1, 2, 3]), skip_bad_records=1, **ONE_TASK)
    assert dict(result) == {0: 12 << 18, datetime.date.min: 12}


def test_a_combiner_is_no_part_of_the_record_that_fills_the_buffer(inline):
    def combine(key, values):
        count("combined")
        return sum(values)

    def mapper(n):
        for key in range(8000):
            emit((n, key // 2), 1)
        return [] if n % 2 else 1 / 0

    job = {"inputs": read.items(range(20)), "skip_bad_records": 99, "memory": "1MB", **ONE_TASK}
    result = inline(mapper, sum, combine=combine, **job)
    expected = inline(mapper, sum, combine=combine, **job | {"inputs": read.items(range(1, 20, 2))})
    assert result.stats.spills > 1
    assert (dict(result), result.counters) == (dict(expected), expected.counters)
    with pytest.raises(TaskError, match="the combine function"):
        inline(mapper, sum, combine=lambda key, values: 1 / 0, **job)


def test_attributes_go_back_to_what_the_last_good_record_left(inline):
    def mapper(n):
        task = context()
        before = sorted(vars(task).items())
        vars(task).clear()
        if n < 3:
            task.last = n
        emit(1 / (n % 2), before)

    result = inline(mapper, inputs=read.items(range(6)), skip_bad_records=3, **ONE_TASK)
    assert [before for _, before in result] == [[], [("last", 1)], []]


def _through_c(text):
    ctypes.PyDLL(None).write(1, text, len(text))


PRINTERS = {
    "text": lambda text: sys.stdout.write(text.decode()),
    "buffer": lambda text: sys.stdout.buffer.write(text),
    "descriptor": lambda text: os.write(1, text),
    "c": _through_c,
}


def test_only_the_prints_of_bad_records_are_undone(capfd):
    """Most records are quick and print nothing, so that the few prints come when they are least expected."""

    def mapper(record):
        if record is not None:
            printer, text = record
            if text:
                PRINTERS[printer](text)
            if text != b"good ":
                raise ValueError

    quiet = [None] * 300
    orders = [(b"good ", b""), (b"bad ", b"good "), (b"good ", b"bad ", b"good ", b"")]
    sources = [
        read.items([record for text in order for record in (*quiet, (printer, text))])
        for printer in PRINTERS
        for order in orders
    ]
    with mapreduce.Pool(1) as pool:
        for source in sources:
            mapreduce.run(mapper, inputs=source, skip_bad_records=2, backend=pool, **ONE_TASK)
    assert capfd.readouterr().out == "good " * 4 * len(PRINTERS)


@pytest.mark.skipif(not loops.COMPILED, reason="the fallback checks after every record")
def test_a_task_that_cannot_tell_who_printed_is_redone(inline, monkeypatch):
    monkeypatch.setattr(Prints, "flushed_size", lambda prints: 1)
    numbers = read.items([1] * 5000 + [0] + [1] * 20 + [0] * 50)
    result = inline(lambda n: emit(1 // n, 1), sum, inputs=numbers, skip_bad_records=51, **ONE_TASK)
    assert (list(result), len(result.skipped)) == ([(1, 5020)], 51)


@pytest.mark.parametrize("newline", [None, "\n"])
def test_positions_are_the_same_with_skipping_and_at_any_sharding(inline, file, newline):
    source = read.lines(file("a\r\nbb\rc\n\nlong line\n" * 4000 + "end"), newline=newline)

    def positions(**options):
        return list(inline(lambda line: emit(context().position, line), inputs=source, **options))

    whole = positions(**ONE_TASK)
    assert [line for _, line in whole] == list(source)
    assert [position for position, _ in whole] == sorted({position for position, _ in whole})
    assert positions(shard_size=30_000, skip_bad_records=1) == whole


def test_bad_records_far_into_a_file_have_their_true_lines(inline, file):
    path = file("".join("bad\n" if n % 7 == 0 else "1\n" for n in range(1, 60_000)))
    result = inline(lambda line: count("n", int(line)), inputs=path, shard_size=50_000, skip_bad_records=10**5)
    expected = [(n, f"{path}, line {n}") for n in range(7, 60_000, 7)]
    assert [(skipped.line, skipped.place) for skipped in result.skipped] == expected
