"""Arguments of the wrong type or in the wrong place are refused before any work."""

import inspect
import os
from pathlib import Path

import pytest

import mapreduce
from mapreduce import InputError, TaskError, agg, emit, read, write

WRONG = [object(), True, False, 0, 1.5, b"x", {}, [1]]
FLAG, COUNT, SECONDS, PATH = ["True", "False"], ["0"], ["1.5"], ["b'x'"]
# The values above that are right for a parameter, by their repr.
RIGHT = {
    **dict.fromkeys(["sort_values", "progress", "header", "overwrite"], FLAG),
    **dict.fromkeys(["skip_bad_records", "skip_bad_files", "skip_rows", "head n"], COUNT),
    **dict.fromkeys(["flush_interval", "task_timeout", "backup_after"], SECONDS),
    **dict.fromkeys(["inputs", "paths", "dir", "head source", "batches source"], PATH),
    **dict.fromkeys(["side_outputs", "types", "formats"], ("{}",)),
    "iterable": ["b'x'", "{}", "[1]"],
}
# Parameters that answer every wrong value with a ValueError, whatever its type.
CHECKED_BY_VALUE = {"newline", "quote", "escape", "comment", "format", "skip_rows"}
ALSO_BY_VALUE = [(read.batches, "n"), (write.parquet, "compression"), (write.table, "compression")]
# Parameters for which 0 has the right type, but is too small.
ABOVE_ZERO = {"n_mappers", "n_reducers", "concurrency", "max_attempts", "memory", "shard_size", "part_size"}
ABOVE_ZERO |= {"flush_interval", "task_timeout", "backup_after"}


def _expected_error(function, name, value):
    if name in CHECKED_BY_VALUE or (function, name) in ALSO_BY_VALUE:
        return ValueError
    if name in ABOVE_ZERO and repr(value) == "0":
        return ValueError
    if name == "map" and value == {}:
        return ValueError
    return TypeError


def never_called(*arguments):
    pytest.fail("the job started")


CALLS = {
    mapreduce.run: {"map": never_called, "reduce": never_called, "inputs": read.items([1]), "backend": "inline"},
    **{source: {"paths": "a"} for source in (read.lines, read.chunks, read.files, read.paths)},
    **{source: {"paths": "a"} for source in (read.csv, read.jsonl, read.parquet)},
    **{source: {"source": "a", "n": 1} for source in (read.batches, read.head)},
    read.items: {},
    read.columns: {"source": read.csv("a")},
    **{sink: {"dir": "out"} for sink in (write.tsv, write.lines, write.jsonl, write.parquet)},
    write.table: {"path": "out.csv"},
}
PARAMETERS = [(function, name) for function in CALLS for name in inspect.signature(function).parameters]


@pytest.mark.parametrize(("function", "name"), PARAMETERS)
def test_every_argument_refuses_the_wrong_types(function, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    right = RIGHT.get(f"{function.__name__} {name}") or RIGHT.get(name, ())
    for value in WRONG:
        if repr(value) not in right:
            with pytest.raises(_expected_error(function, name, value)):
                function(**CALLS[function] | {name: value})
    assert not os.listdir()


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: read.head(s, 1), lambda s: read.batches(s, 2)])
def test_a_map_that_takes_a_path_is_refused_for_items(inline, file, wrap):
    items, pairs = wrap(read.items([(1, 2)])), inline(lambda n: emit(n, n), inputs=read.items([1]))
    for inputs in (items, [pairs, items], read.batches(pairs, 2)):
        with pytest.raises(TypeError, match="have no path"):
            inline(lambda a, b: emit(a, b), inputs=inputs)
    with pytest.raises(TypeError, match="have no path"):
        inline({"x": lambda path, line: None, "y": lambda a, b: None}, inputs={"x": file("a"), "y": items})


def test_a_map_that_reads_files_too_gets_no_path_for_items(inline, file):
    path = file("a\n")
    assert list(inline(lambda a, b: emit(a, b), inputs=[path, read.items(["b"])])) == [(path, "a"), (None, "b")]


@pytest.mark.parametrize("second", [["a.txt"], ("a.txt",), "a.txt", Path("a.txt"), range(3), read.items([1])])
def test_inputs_in_the_place_of_reduce(inline, second):
    with pytest.raises(TypeError, match=r"inputs=paths.*inputs=read\.items"):
        inline(never_called, second)


def test_a_list_of_aggregates_is_not_taken_for_inputs(inline):
    with pytest.raises(TypeError, match="as a dict"):
        inline(never_called, [agg.count()])


def test_data_in_the_place_of_paths(inline):
    with pytest.raises(InputError, match=r"hello world.*read\.items"):
        inline(never_called, inputs=["hello world"])


@pytest.mark.parametrize(("returned", "advice"), [(4, r"emit\(record, value\)"), (("a", 1), r"emit\(key, value\)")])
def test_a_map_that_returns_a_value_or_one_pair(inline, returned, advice):
    with pytest.raises(TaskError, match=advice):
        inline(lambda n: returned, inputs=read.items([1]))
