"""Shell commands as map, combine and reduce, as in Hadoop Streaming. Uses the public interface only."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from mapreduce import context, emit

from .stream_keys import Keying
from .stream_process import Child

_COMBINED_BYTES, _PAIR_BYTES = 16 << 20, 250
_MORE_THAN_ALL_TASKS = 10**10


def _emit_whole(lines: list[bytes]) -> None:
    emit(None, b"\n".join(lines))


def _emit_keyed(keying: Keying, split: Callable[[bytes], tuple[bytes, bytes]], lines: list[bytes]) -> None:
    for key, value in map(split, lines):
        emit(keying.shuffled(key), value)


def _variables(number: int, reducers: int, path: str | None = None) -> dict[str, str]:
    """Hadoop's settings, with underscores for their dots. Each also goes by its older name."""
    found = dict.fromkeys(("mapreduce_task_partition", "mapred_task_partition"), str(number))
    found |= dict.fromkeys(("mapreduce_job_reduces", "mapred_reduce_tasks"), str(reducers))
    found |= dict.fromkeys(("mapreduce_task_ismap", "mapred_task_is_map"), "false" if path is None else "true")
    if path is not None:
        whole = path if "://" in path or path == "-" else os.path.abspath(path)
        found |= dict.fromkeys(("mapreduce_map_input_file", "map_input_file"), whole)
    return found


class _Combining:
    """Runs the combiner over each batch of a mapper's lines, sorted."""

    def __init__(self, command: str, keying: Keying, variables: dict[str, str]) -> None:
        on_lines = partial(_emit_keyed, keying, keying.split_combined)
        self._start, self._keying = partial(Child, "combiner", command, variables, on_lines), keying
        self._pairs: list[tuple[tuple[Any, ...], bytes]] = []
        self._size = 0

    def add(self, lines: list[bytes]) -> None:
        self._pairs += [(self._keying.shuffled(key), value) for key, value in map(self._keying.split, lines)]
        self._size += sum(map(len, lines)) + _PAIR_BYTES * len(lines)
        if self._size >= _COMBINED_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._pairs:
            child = self._start()
            for shuffled, value in sorted(self._pairs, key=itemgetter(0)):
                child.feed(b"%b\t%b\n" % (shuffled[-1], value))
            child.finish()
            self._pairs, self._size = [], 0


class Mapper:
    """Runs its command once for each file, or piece of one. The record None makes every reducer run."""

    def __init__(self, command: str, combiner: str | None, keying: Keying) -> None:
        self._command, self._combiner, self._keying = command, combiner, keying
        self._task: object = None

    def __call__(self, path: str, chunk: str | None) -> None:
        if chunk is None:
            for partition in range(self._keying.reducers):
                emit((partition,), None)
            return
        if self._task is not context():
            self._task, self._started = context(), 0
            context().on_finish(self._finish)
            self._start(path)
        elif path != self._path:
            self._finish()
            self._start(path)
        self._child.feed(chunk.removesuffix("\n").encode("utf-8", "surrogateescape") + b"\n")

    def _start(self, path: str) -> None:
        keying = self._keying
        # Small files may share a task, yet scripts make unique names from this number.
        variables = _variables(context().task + self._started * _MORE_THAN_ALL_TASKS, keying.reducers, path)
        self._combining = None if self._combiner is None else _Combining(self._combiner, keying, variables)
        shuffle = self._combining.add if self._combining else partial(_emit_keyed, keying, keying.split)
        self._child = Child("mapper", self._command, variables, shuffle if keying.reducers else _emit_whole)
        self._path, self._started = path, self._started + 1

    def _finish(self) -> None:
        self._child.finish()
        if self._combining is not None:
            self._combining.flush()


class Reducer:
    def __init__(self, command: str, reducers: int) -> None:
        self._command, self._reducers = command, reducers

    def __call__(self, shuffled: tuple[Any, ...], values: Iterator[bytes]) -> None:
        if len(shuffled) == 1:  # each partition's first key
            self._child = Child("reducer", self._command, _variables(shuffled[0], self._reducers), _emit_whole)
            context().on_finish(self._child.finish)
            return
        feed, key = self._child.feed, shuffled[-1]
        for value in values:
            feed(b"%b\t%b\n" % (key, value))
