"""What map and reduce attempts share: their files, and where their results go."""

import os
from collections.abc import Callable, ItemsView, Iterable, Iterator
from types import GeneratorType
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from .._plan.job import Job, Workspace
from .._plan.messages import Assignment, Outcome, Progress
from .._shuffle import loops, misuse, stored
from .._shuffle.runfile import BLOCK_SIZE, Run, RunWriter
from .._store import compression as codecs
from .._store import files, names
from ..errors import CallbackError, MapReduceError, blaming
from .context import Context
from .prints import Prints

if TYPE_CHECKING:
    from ..write._sink import Sink


_PAIRS = GeneratorType, list, Iterator, ItemsView


def emit_returned(result: Any) -> None:
    if not isinstance(result, _PAIRS):
        raise TypeError(
            f"it returned {misuse.brief(result)}, a {type(result).__name__}. "
            "A map must call emit(), yield (key, value) pairs, or return a list of them"
        )
    loops.emit_pairs(result)


class Task:
    record_marker: Any = None  # one shared integer, for whoever sees this process die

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
        self._files: list[files.NewFile] = []

    def run(self) -> Outcome:
        raise NotImplementedError

    def progress(self, exact: bool) -> Progress:
        """Called from another thread. `exact` allows a slow look at where the task is."""
        raise NotImplementedError

    def where(self) -> str:
        """The record or key in hand, for an error."""
        raise NotImplementedError

    def swallowed_error(self) -> BaseException | None:
        """A failure of the shuffle that passed through user code, which may have caught it."""
        return self.target.broken if self.target else None

    def call_finishers(self) -> None:
        for callback in self.context._finishers:
            with blaming("an on_finish callback"):
                if isinstance(result := callback(), Iterable):  # what close() or commit() returns is no pair
                    emit_returned(result)

    def new_file(self, kind: str, kept: bool = True) -> files.NewFile:
        is_part, durable = kind == "part", self.workspace.durable
        directory = self.workspace.parts_dir if is_part else self.workspace.runs_dir
        option = "resume" if durable else "output" if is_part else "tmp_dir"
        file = files.NewFile(
            names.attempt_file(directory, *self.attempt, kind),
            option,
            is_part or (durable and kept),
            durable and kept and kind != "run",
        )
        self._files.append(file)
        return file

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

    def open_output(self, merger: loops.Merger | None) -> Callable[[], Outcome]:
        """Set `target` to the task's share of the job's results. Call what this returns to complete it."""
        return self._open_result(merger) if self.job.sink is None else self._open_part(self.job.sink)

    def _open_result(self, merger: loops.Merger | None) -> Callable[[], Outcome]:
        size = BLOCK_SIZE if merger is None else stored.block_size(self.job.n_reducers)
        run = RunWriter(self.new_file("result"), partitions=1, block_size=size)
        target = self.target = loops.ResultWriter(self.codec, run, merger)

        def complete() -> Outcome:
            target.finish()
            assert run.run is not None
            return Outcome(runs=(run.run,))

        return complete

    def _open_part(self, sink: "Sink") -> Callable[[], Outcome]:
        file = self.new_file("part")
        compression = codecs.by_name(sink.name)
        stream = codecs.compressing(file, compression) if compression else cast(BinaryIO, file)
        with blaming(f"{type(sink).__name__}.open()"):
            writer = sink.open(stream)
            owner = getattr(writer.write, "__self__", None)

        def write(key: Any, value: Any) -> None:
            try:
                writer.write(key, value)
            except MapReduceError:
                raise
            except (Exception, SystemExit) as error:
                raise CallbackError(f"the sink {type(sink).__name__}", key) from error

        # Where `write` is a target's own, pairs reach it with no Python call between.
        self.target = owner if isinstance(owner, loops.Target) else loops.CallTarget(self.codec, write)

        def complete() -> Outcome:
            with blaming(f"closing a part of {type(sink).__name__}"):
                writer.close()
            stream.close()
            file.finish()
            return Outcome(part=(file.location, file.size))

        return complete
