"""The base class of all tasks, and the rule for what a map may return."""

import os
from collections.abc import AsyncIterable, Awaitable, Callable, ItemsView, Iterable, Iterator
from types import GeneratorType
from typing import Any, NamedTuple

from ..._encoding import misuse
from ..._encoding.runfile import Run, RunWriter
from ..._fs import files, names
from ..._native import loops
from ..._plan.job import Job, Workspace
from ..._plan.messages import Assignment, BadFile, Progress
from ..._plan.outcomes import Outcome
from ..._plan.task_code import OpenCode
from ..._serialize.rng import TaskRngs
from ...errors import BadFileError, blaming
from .context import AttemptState, Context
from .outputs import TaskOutputs, count_partitioned_outputs
from .prints import Prints

_CONTAINERS_OF_PAIRS = GeneratorType, list, Iterator, ItemsView


class AsyncResult(BaseException):
    """Signals that a map which looked plain, as one behind a decorator does, has returned an awaitable."""

    def __init__(self, result: Any) -> None:
        self.result = result


def emit_returned(result: Any) -> None:
    """Emit the pairs that a map returned. Raise AsyncResult if they have yet to be awaited."""
    if isinstance(result, _CONTAINERS_OF_PAIRS):
        loops.emit_pairs(result)
    elif isinstance(result, Awaitable | AsyncIterable):
        raise AsyncResult(result)
    else:
        if isinstance(result, tuple) and len(result) == 2:
            advice = "For one pair, call emit(key, value) or return [(key, value)]"
        else:
            advice = "To keep one value for each record, call emit(record, value), or use imap()"
        raise TypeError(
            f"it returned {misuse.short_repr(result)}, a {type(result).__name__}. "
            f"A map must call emit(), yield (key, value) pairs, or return a list of them. {advice}"
        )


class TaskEnvironment(NamedTuple):
    """What all of a job's attempts in one worker share."""

    job: Job
    workspace: Workspace
    codec: loops.Codec
    rngs: TaskRngs
    prints: Prints
    record_marker: memoryview | None  # one shared integer, which tells the caller which record crashed this process


class Task:
    """One attempt of a task. It owns the attempt's files and outputs, and a subclass does the work."""

    def __init__(self, environment: TaskEnvironment, assignment: Assignment, context: Context, state: AttemptState):
        self.job, self.workspace, self.codec, self.rngs, self.prints, self.record_marker = environment
        self.assignment = assignment
        self.attempt = assignment.attempt
        self.context = context
        self.state = state
        self.target: loops.Target | None = None  # where emitted pairs go
        self.open_code: OpenCode | None = None  # if the job has a `MapCode` or a `ReduceCode` for it
        self.exhausted_error: BaseException | None = None  # of a record that has already had its own retries
        self.memory = self.workspace.memory
        if count_partitioned_outputs(self.job):
            self.memory //= 2  # the other half is for sorting those outputs' rows
        self._files: list[files.NewFile] = []
        self._outputs: TaskOutputs | None = None

    def run(self) -> Outcome:
        """Do the task's work."""
        raise NotImplementedError

    def progress(self, exact: bool) -> Progress:
        """Return how far the task is. Another thread calls this, and `exact` allows it to be slow."""
        raise NotImplementedError

    def where(self) -> str:
        """Describe the current record or key, for an error."""
        raise NotImplementedError

    def user_function(self, role: str) -> object:
        """Return the function that the user gave for an argument of `run`, such as "reduce"."""
        return getattr(self.job, role, None)

    def has_enough_pairs(self) -> bool:
        """Return whether the task has given as many pairs as its whole job needs."""
        limit = self.job.pair_limit
        return limit is not None and self.target is not None and self.target.count >= limit

    def map_error_hint(self) -> str:
        """Return a likely cause of the map's failure, to add to its error."""
        return ""

    def swallowed_error(self) -> BaseException | None:
        """Return a failure of the shuffle that passed through user code, which may have caught it."""
        return self.target.broken if self.target else None

    def bad_files(self, error: BaseException) -> tuple[BadFile, ...]:
        """Return the files that may be why the attempt failed, if the job has `skip_bad_files`."""
        return ()

    def find_damage(self) -> BadFileError | None:
        """Return the error of the current file if it is damaged, which would be the true cause of a failure."""
        return None

    def release(self) -> None:
        """Break reference cycles, so that buffers and the worker's state are freed as soon as nothing uses them."""
        self.state.close_side_outputs()
        self.state.find_positions = None
        if self.open_code is not None:
            self.open_code.release()
        self.target = self.open_code = None
        self._outputs = None

    def call_finish_callbacks(self) -> None:
        """Call what user code has passed to `context().on_finish`."""
        for callback in self.state.finish_callbacks:
            with blaming("an on_finish callback"):
                result = callback()
                if not isinstance(result, Iterable):  # what close() or commit() returns is no pair
                    continue
                if isinstance(result, Awaitable | AsyncIterable):
                    raise TypeError(f"it returned {misuse.short_repr(result)}, but cannot be async")
                emit_returned(result)

    def new_file(self, kind: str, output: str | None = None, cacheable: bool = True) -> files.NewFile:
        """Start a file of this attempt.

        A part of an `output` is staged beside its final place, unless it is going into the cache.
        """
        is_part = output is not None
        is_cached = self.workspace.durable and cacheable
        if output is None or is_cached:
            directory, option = self.workspace.runs_dir, self.workspace.option
        else:
            directory, option = self.workspace.staging[output], "side_outputs" if output else "output"
        needs_sync = is_part or is_cached
        needs_checksum = is_cached and kind != "run"  # a run has one for each block
        file = files.NewFile(names.attempt_file(directory, *self.attempt, kind), option, needs_sync, needs_checksum)
        self._files.append(file)
        return file

    def temporary_run(self, on_finish: Callable[[RunWriter, Run], object] | None = None) -> RunWriter:
        """Start a run that only this attempt reads."""
        return RunWriter(self.new_file("merge", cacheable=False), partitions=1, on_finish=on_finish)

    def remove_files(self, suffix: str = "") -> None:
        """Remove the attempt's files whose names end with `suffix`."""
        for file in self._files:
            if file.location.endswith(suffix):
                file.abandon()

    def checksums(self) -> tuple[tuple[str, int], ...]:
        """Return the base name and checksum of each file that has one."""
        return tuple(
            (os.path.basename(file.location), file.checksum) for file in self._files if file.checksum is not None
        )

    def has_next_slice(self) -> bool:
        """Return whether the task's input is a slice, and not the last of its file."""
        return any(split.slice is not None and not split.slice.is_last for split in self.assignment.shard)

    def open_outputs(self, merger: loops.Merger | None, has_results: bool = True) -> None:
        """Make `emit_to` work. With `has_results`, also point `target` at the task's share of the job's results."""
        self._outputs = TaskOutputs(self.job, self.codec, merger, self.new_file, self.workspace.memory - self.memory)
        self.state.open_side_output = self._outputs.side_output
        if has_results:
            self.target = self._outputs.open_main()

    def new_pending_effects(self, capacity: int) -> loops.PendingEffects:
        """Return a stand-in for `target` that holds back a record's effects, in at most `capacity` bytes of memory."""
        assert self.target is not None
        return loops.PendingEffects(self.codec, self.target, self.state, capacity)

    def close_outputs(self) -> Outcome:
        """Finish the outputs' files, and return an outcome that names them."""
        assert self._outputs is not None
        self.state.close_side_outputs()
        return self._outputs.complete()
