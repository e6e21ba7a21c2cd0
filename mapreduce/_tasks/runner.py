"""Run the attempts of one job, one after another, and report each as an event."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from .._bundle.loading import Loaded, Prepared
from .._plan.job import Workspace
from .._plan.messages import Assignment, Failed, Finished, Outcome, Progress
from .._shuffle import loops, misuse
from ..errors import DamagedRunError, MapReduceError, TaskError, blaming
from . import failure
from .context import Context, running
from .mapping import MapTask
from .reducing import ReduceTask
from .task import Task

_SHOWN_PRINTS = 16 << 10
_KINDS: dict[str, type[Task]] = {"map": MapTask, "reduce": ReduceTask}


class Seat(NamedTuple):
    """What a backend provides in the process that runs attempts."""

    worker: int
    prints: int  # the descriptor of a file, opened to append, to which stdout goes
    flush_prints: Callable[[], object]
    record_marker: memoryview | None = None  # one shared integer, for whoever sees this process die
    interruptible: bool = False  # a KeyboardInterrupt is the caller's Ctrl-C
    on_prepared: Callable[[Prepared], object] | None = None


class Runner:
    def __init__(self, loaded: Loaded, workspace: Workspace, seat: Seat) -> None:
        self.job, self._classes, self._streams, self._imports, self._prepared = loaded
        self._workspace, self._seat, self._prints = workspace, seat, seat.prints
        self._codec = loops.Codec(self._classes)
        self._task: Task | None = None

    def progress(self, exact: bool) -> Progress | None:
        task = self._task
        return task.progress(exact) if task else None

    def _get_state(self) -> Any:
        if self._prepared is None:
            which = "which has not returned yet" if self.job.setup else "and this job has no `setup`"
            raise RuntimeError(f"context().state is what `setup` returns, {which}")
        return self._prepared.state

    def _prepare(self) -> None:
        if self._prepared is None and self.job.setup is not None:
            with self._streams.as_in_the_caller() as drawn, blaming("setup"):
                state = self.job.setup()
            self._prepared = Prepared(state, drawn, list(self._streams.made))
            if self._seat.on_prepared is not None:
                self._seat.on_prepared(self._prepared)

    def run(self, assignment: Assignment) -> Finished | Failed:
        attempt = assignment.attempt
        partition = attempt.task if attempt.stage == "reduce" else None
        context = Context(attempt.number, partition, self._seat.worker, self._get_state)
        task = _KINDS[attempt.stage](self.job, self._workspace, self._codec, assignment, context)
        task.record_marker, self._task = self._seat.record_marker, task
        try:
            with running(context):
                self._prepare()
                with self._streams.of_task(str(attempt)) as drawn:
                    outcome = task.run()
            if swallowed := task.swallowed_error():
                raise swallowed
            drawn |= self._prepared.drawn if self._prepared else set()
            return Finished(attempt, self._completed(task, outcome._replace(drawn=tuple(drawn))))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and self._seat.interruptible:
                raise
            task.remove_files()
            self._prepared = None  # whose state the attempt may have left half changed
            return self._failed(task, task.swallowed_error() or error)
        finally:
            self._task = task.target = None
            os.ftruncate(self._prints, 0)

    def _completed(self, task: Task, outcome: Outcome) -> Outcome:
        self._seat.flush_prints()
        if size := os.fstat(self._prints).st_size:
            copy = task.new_file("stdout")
            for offset in range(0, size, 1 << 20):
                copy.write(os.pread(self._prints, 1 << 20, offset))
            copy.finish()
            outcome = outcome._replace(prints=(copy.location, copy.size))
        modules = self._imports.modules(self._workspace.began, self._workspace.durable)
        counters = tuple(task.context._counters.items())
        return outcome._replace(
            counters=counters, modules=modules, cited=tuple(self._classes.modules), compiled=loops.COMPILED
        )

    def _failed(self, task: Task, raised: BaseException) -> Failed:
        callback, error = failure.unwrap(raised)
        retry = isinstance(error, self.job.retry_on)
        if isinstance(error, DamagedRunError) and isinstance(task, ReduceTask):
            damaged = set() if error.task is None else {error.task} | task.maps_with_missing_runs()
            return Failed(task.attempt, error, retry=True, damaged_tasks=tuple(sorted(damaged)))
        if isinstance(error, MapReduceError):
            kind = type(error) if type(error).__module__ == MapReduceError.__module__ else TaskError
            return Failed(task.attempt, kind(f"{error}{self._shown_prints()}"), retry)
        role, where = task.attempt.stage, task.where()
        if callback is not None:
            role, where = callback.role, f"key {misuse.brief(*callback.key)}" if callback.key else ""
        blamed = failure.blame(self.job, role, where, error)
        cause = b""
        with suppress(Exception):
            cause = self._classes.dumps(error)
        return Failed(task.attempt, TaskError(f"{blamed}{self._shown_prints()}"), retry, cause=cause)

    def _shown_prints(self) -> str:
        with suppress(OSError, MapReduceError):
            self._seat.flush_prints()
        size = os.fstat(self._prints).st_size
        text = os.pread(self._prints, _SHOWN_PRINTS, max(0, size - _SHOWN_PRINTS)).decode(errors="replace")
        heading = "The end of what the task printed" if size > _SHOWN_PRINTS else "The task printed"
        return f"\n\n{heading}:\n{text.rstrip()}" if text else ""
