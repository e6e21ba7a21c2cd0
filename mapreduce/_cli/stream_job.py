"""The map and reduce of `mapreduce stream`, which pipe lines through shell commands as Hadoop Streaming does."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

from mapreduce import context, emit

from .stream_keys import KeyRules, ShuffleKey, SplitLine
from .stream_process import LineHandler, ShellCommand

_COMBINER_BATCH_BYTES = 16 << 20
_PAIR_OVERHEAD_BYTES = 250  # about what a pair's objects take in memory, besides its text
_MORE_THAN_ALL_TASKS = 10**10


def _emit_as_output(lines: list[bytes]) -> None:
    """Emit lines as they are, joined into one value."""
    emit(None, b"\n".join(lines))


def _emit_for_shuffle(rules: KeyRules, split: Callable[[list[bytes]], Iterator[SplitLine]], lines: list[bytes]) -> None:
    """Split each line into a key and a value, and emit the value under the key's shuffle key."""
    for shuffle_key, value in rules.shuffle_pairs(split(lines)):
        emit(shuffle_key, value)


def _hadoop_variables(task_number: int, reducers: int, input_path: str | None = None) -> dict[str, str]:
    """Return the environment variables that Hadoop gives a command. Only a map task has an `input_path`.

    They are Hadoop's settings, with underscores for their dots. Each is also given under its older name.
    """
    is_map = "false" if input_path is None else "true"
    variables = dict.fromkeys(("mapreduce_task_partition", "mapred_task_partition"), str(task_number))
    variables |= dict.fromkeys(("mapreduce_job_reduces", "mapred_reduce_tasks"), str(reducers))
    variables |= dict.fromkeys(("mapreduce_task_ismap", "mapred_task_is_map"), is_map)
    if input_path is not None:
        if "://" not in input_path and input_path != "-":
            input_path = os.path.abspath(input_path)
        variables |= dict.fromkeys(("mapreduce_map_input_file", "map_input_file"), input_path)
    return variables


class _Combiner:
    """Gathers a mapper's lines in batches, and runs the combiner's command once over each batch, sorted."""

    def __init__(self, command: str, rules: KeyRules, variables: dict[str, str]) -> None:
        self._command = command
        self._rules = rules
        self._variables = variables
        self._pairs: list[tuple[ShuffleKey, bytes]] = []
        self._size = 0

    def add(self, lines: list[bytes]) -> None:
        self._pairs += self._rules.shuffle_pairs(self._rules.split_mapper_lines(lines))
        self._size += sum(map(len, lines)) + _PAIR_OVERHEAD_BYTES * len(lines)
        if self._size >= _COMBINER_BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        """Combine the lines gathered so far, and emit what the command prints."""
        if not self._pairs:
            return
        on_lines = partial(_emit_for_shuffle, self._rules, self._rules.split_combiner_lines)
        process = ShellCommand("combiner", self._command, self._variables, on_lines)
        self._pairs.sort(key=itemgetter(0))
        process.feed(b"".join([b"%b\t%b\n" % (shuffle_key[-1], value) for shuffle_key, value in self._pairs]))
        process.finish()
        self._pairs = []
        self._size = 0


class Mapper:
    """Maps chunks of text through a command, which it starts once for each file or input split.

    The record None is not text. For it, the mapper emits a marker to every partition, so that each reducer's command
    runs even if it gets no lines.
    """

    def __init__(self, command: str, combiner_command: str | None, rules: KeyRules) -> None:
        self._command = command
        self._combiner_command = combiner_command
        self._rules = rules
        self._task: object = None  # the context of the current task, since one instance may serve several in turn

    def __call__(self, path: str, chunk: str | None) -> None:
        if chunk is None:
            for partition in range(self._rules.reducers):
                emit((partition,), None)
            return
        if self._task is not context():
            self._task = context()
            self._commands_started = 0
            context().on_finish(self._finish)
            self._start(path)
        elif path != self._path:
            self._finish()
            self._start(path)
        self._process.feed(chunk.removesuffix("\n").encode("utf-8", "surrogateescape") + b"\n")

    def _start(self, path: str) -> None:
        """Start the command for the next file of this task."""
        rules = self._rules
        # Small files may share a task, but each gets its own number, since scripts make unique names from it.
        task_number = context().task + self._commands_started * _MORE_THAN_ALL_TASKS
        variables = _hadoop_variables(task_number, rules.reducers, path)
        self._combiner: _Combiner | None = None
        on_lines: LineHandler
        if not rules.reducers:
            on_lines = _emit_as_output
        elif self._combiner_command is None:
            on_lines = partial(_emit_for_shuffle, rules, rules.split_mapper_lines)
        else:
            self._combiner = _Combiner(self._combiner_command, rules, variables)
            on_lines = self._combiner.add
        self._process = ShellCommand("mapper", self._command, variables, on_lines)
        self._path = path
        self._commands_started += 1

    def _finish(self) -> None:
        self._process.finish()
        if self._combiner is not None:
            self._combiner.flush()


class Reducer:
    """Reduces by feeding all lines of a partition, in order, to one run of a command."""

    def __init__(self, command: str, reducers: int) -> None:
        self._command = command
        self._reducers = reducers

    def __call__(self, shuffle_key: ShuffleKey, values: Iterator[bytes]) -> None:
        if len(shuffle_key) == 1:  # the marker at the start of each partition
            variables = _hadoop_variables(shuffle_key[0], self._reducers)
            self._process = ShellCommand("reducer", self._command, variables, _emit_as_output)
            context().on_finish(self._process.finish)
            return
        self._process.feed_lines(shuffle_key[-1] + b"\t", values)
