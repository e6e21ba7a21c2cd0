"""Run the attempts of one job, one after another, and report each as an event."""

import os
from contextlib import suppress
from typing import Any

from .._job import Job, Workspace
from .._messages import Assignment, Failed, Finished, Outcome, Progress
from .._shuffle import loops, misuse
from .._shuffle.classes import ClassTable
from ..errors import DamagedRunError, MapReduceError, TaskError, blaming
from . import failure
from .context import Context, running
from .imports import ImportWatcher
from .mapping import MapTask
from .reducing import ReduceTask
from .task import Task

_SHOWN_PRINTS = 16 << 10
_UNSET = object()


class Runner:
    """`prints` is the descriptor of a file, opened to append, to which the backend sends stdout."""

    def __init__(
        self, job: Job, classes: ClassTable, workspace: Workspace, prints: int, imports: ImportWatcher
    ) -> None:
        self.job, self._workspace, self._prints, self._imports = job, workspace, prints, imports
        self._classes, self._codec = classes, loops.Codec(classes)
        self._state: Any = _UNSET
        self._task: Task | None = None
        self.record_marker: Any = None
        self.interruptible = False  # whether a KeyboardInterrupt is the caller's Ctrl-C
        self.flush_prints: Any = lambda: None
        for source in job.sources:
            source._bind(classes)

    def progress(self, exact: bool) -> Progress | None:
        task = self._task
        return task.progress(exact) if task else None

    def close(self) -> None:
        self._state = _UNSET

    def _get_state(self) -> Any:
        if self.job.setup is None:
            raise RuntimeError("context().state is what `setup` returns, and this job has no `setup`")
        if self._state is _UNSET:
            marker = self.record_marker or [0]
            record, marker[0] = marker[0], 0  # a crash in here is not that record's doing
            with blaming("setup"):
                self._state = self.job.setup()
            marker[0] = record
        return self._state

    def run(self, assignment: Assignment) -> Finished | Failed:
        attempt = assignment.attempt
        is_map = attempt.phase == "map"
        context = Context(attempt.number, None if is_map else attempt.task, self._get_state)
        task = (MapTask if is_map else ReduceTask)(self.job, self._workspace, self._codec, assignment, context)
        task.record_marker, self._task = self.record_marker, task
        try:
            with running(context):
                outcome = task.run()
            if swallowed := task.swallowed_error():
                raise swallowed
            return Finished(attempt, self._completed(task, outcome))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and self.interruptible:
                raise
            task.remove_files()
            self._state = _UNSET  # which the attempt may have left half changed
            return self._failed(task, task.swallowed_error() or error)
        finally:
            self._task = task.target = None
            os.ftruncate(self._prints, 0)

    def _completed(self, task: Task, outcome: Outcome) -> Outcome:
        self.flush_prints()
        if size := os.fstat(self._prints).st_size:
            copy = task.new_file("stdout")
            for offset in range(0, size, 1 << 20):
                copy.write(os.pread(self._prints, 1 << 20, offset))
            copy.finish()
            outcome = outcome._replace(prints=(copy.location, copy.size))
        modules = self._imports.modules(self._workspace.began, self._workspace.durable)
        counters = tuple(task.context._counters.items())
        return outcome._replace(counters=counters, modules=modules, compiled=loops.COMPILED)

    def _failed(self, task: Task, raised: BaseException) -> Failed:
        callback, error = failure.unwrap(raised)
        retry = isinstance(error, self.job.retry_on)
        if isinstance(error, DamagedRunError) and isinstance(task, ReduceTask):
            damaged = set() if error.task is None else {error.task} | task.maps_with_missing_runs()
            return Failed(task.attempt, error, retry=True, damaged_tasks=tuple(sorted(damaged)))
        if isinstance(error, MapReduceError):
            kind = type(error) if type(error).__module__ == MapReduceError.__module__ else TaskError
            return Failed(task.attempt, kind(f"{error}{self._shown_prints()}"), retry)
        role, where = str(task.attempt.phase), task.where()
        if callback is not None:
            role, where = callback.role, f"key {misuse.brief(*callback.key)}" if callback.key else ""
        blamed = failure.blame(self.job, role, where, error)
        cause = b""
        with suppress(Exception):
            cause = self._classes.dumps(error)
        return Failed(task.attempt, TaskError(f"{blamed}{self._shown_prints()}"), retry, cause=cause)

    def _shown_prints(self) -> str:
        with suppress(OSError, MapReduceError):
            self.flush_prints()
        size = os.fstat(self._prints).st_size
        text = os.pread(self._prints, _SHOWN_PRINTS, max(0, size - _SHOWN_PRINTS)).decode(errors="replace")
        heading = "The end of what the task printed" if size > _SHOWN_PRINTS else "The task printed"
        return f"\n\n{heading}:\n{text.rstrip()}" if text else ""
