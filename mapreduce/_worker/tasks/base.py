"""What map and reduce attempts share: their files, and where their results go."""

import os
from collections.abc import AsyncIterable, Awaitable, Callable, ItemsView, Iterable, Iterator
from types import GeneratorType
from typing import Any

from ..._encoding import misuse
from ..._encoding.runfile import Run, RunWriter
from ..._fs import files, names
from ..._native import loops
from ..._plan.job import Job, Workspace
from ..._plan.messages import Assignment, BadFile, Progress
from ..._plan.outcomes import Outcome
from ..._serialize.rng import TaskRngs
from ...errors import BadFileError, blaming
from .context import Context
from .outputs import Outputs, sorts_rows
from .prints import Prints

_PAIRS = GeneratorType, list, Iterator, ItemsView


class AsyncResult(BaseException):
    """A map that looked plain, as one behind a decorator does, has returned something for the event loop to run."""

    def __init__(self, result: Any) -> None:
        self.result = result


def emit_returned(result: Any) -> None:
    """Emit the pairs that a map returned. Raise AsyncResult if they have yet to be awaited."""
    if isinstance(result, _PAIRS):
        loops.emit_pairs(result)
    elif isinstance(result, Awaitable | AsyncIterable):
        raise AsyncResult(result)
    else:
        if isinstance(result, tuple) and len(result) == 2:
            advice = "For one pair, call emit(key, value) or return [(key, value)]"
        else:
            advice = "To keep one value for each record, call emit(record, value)"
        raise TypeError(
            f"it returned {misuse.short_repr(result)}, a {type(result).__name__}. "
            f"A map must call emit(), yield (key, value) pairs, or return a list of them. {advice}"
        )


class Task:
    streams: TaskRngs  # of random numbers, which the runner provides
    record_marker: Any = None  # one shared integer, for whoever sees this process die
    spent: BaseException | None = None  # an error of a record that has had its own retries

    def __init__(
        self,
        job: Job,
        workspace: Workspace,
        codec: loops.Codec,
        assignment: Assignment,
        context: Context,
        prints: Prints,
    ) -> None:
        self.prints = prints
        self.job, self.workspace, self.codec = job, workspace, codec
        self.assignment, self.attempt, self.context = assignment, assignment.attempt, context
        self.target: loops.Target | None = None
        self.memory = workspace.memory // 2 if sorts_rows(job) else workspace.memory  # the rest is the outputs'
        self._files: list[files.NewFile] = []

    def run(self) -> Outcome:
        raise NotImplementedError

    def progress(self, exact: bool) -> Progress:
        """Called from another thread. `exact` allows a slow look at where the task is."""
        raise NotImplementedError

    def where(self) -> str:
        """The record or key in hand, for an error."""
        raise NotImplementedError

    def function(self, role: str) -> Any:
        """The user's, for an argument of `run`."""
        return getattr(self.job, role, None)

    def hint(self) -> str:
        """A likely cause of a failure of the user's function."""
        return ""

    def swallowed_error(self) -> BaseException | None:
        """A failure of the shuffle that passed through user code, which may have caught it."""
        return self.target.broken if self.target else None

    def release(self) -> None:
        """Without cycles, its buffers and the worker's state are freed as soon as nothing uses them."""
        self.context._emit_aside = self.context._get_position = None
        self.target = None
        vars(self).pop("_outputs", None)

    def bad_files(self, error: BaseException) -> tuple[BadFile, ...]:
        """Under `skip_bad_files`, those that may be why the attempt failed."""
        return ()

    def damage(self) -> BadFileError | None:
        """To the file in hand, which would be the true cause of a failure."""
        return None

    def call_finishers(self) -> None:
        for callback in self.context._finishers:
            with blaming("an on_finish callback"):
                if isinstance(result := callback(), Iterable):  # what close() or commit() returns is no pair
                    if isinstance(result, Awaitable | AsyncIterable):
                        raise TypeError(f"it returned {misuse.short_repr(result)}, but cannot be async")
                    emit_returned(result)

    def new_file(self, kind: str, output: str | None = None, kept: bool = True) -> files.NewFile:
        """A part is made for an `output`, and waits beside its place unless it is to be kept."""
        is_part, durable = output is not None, self.workspace.durable
        if output is None or (durable and kept):
            directory, option = self.workspace.runs_dir, self.workspace.option
        else:
            directory, option = self.workspace.staging[output], "side_outputs" if output else "output"
        file = files.NewFile(
            names.attempt_file(directory, *self.attempt, kind),
            option,
            is_part or (durable and kept),
            durable and kept and kind != "run",
        )
        self._files.append(file)
        return file

    def has_next_slice(self) -> bool:
        """Return whether the task's input is a slice, and not the last of its file."""
        return any(split.slice is not None and not split.slice.is_last for split in self.assignment.shard)

    def checksums(self) -> tuple[tuple[str, int], ...]:
        return tuple(
            (os.path.basename(file.location), file.checksum) for file in self._files if file.checksum is not None
        )

    def temporary_run(self, on_finish: Callable[[RunWriter, Run], object] | None = None) -> RunWriter:
        return RunWriter(self.new_file("merge", kept=False), partitions=1, on_finish=on_finish)

    def remove_files(self, suffix: str = "") -> None:
        for file in self._files:
            if file.location.endswith(suffix):
                file.abandon()

    def open_outputs(self, merger: loops.Merger | None, has_results: bool = True) -> None:
        """With `has_results`, `target` becomes the task's share of the job's results."""
        self._outputs = Outputs(self.job, self.codec, merger, self.new_file, self.workspace.memory - self.memory)
        self.context._emit_aside = self.emit_aside
        if has_results:
            self.target = self._outputs.open_main()

    def emit_aside(self, output: str, key: Any, value: Any) -> None:
        if self.target is None or self.target.busy:
            raise misuse.nested_emit()
        self._outputs.side(output).add(key, value)

    def close_outputs(self) -> Outcome:
        self.context._emit_aside = None
        return self._outputs.complete()
