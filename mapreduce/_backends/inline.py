"""Run attempts in the caller's own process, one at a time, so that a debugger can follow them."""

import os
import sys
import threading
from collections import deque
from contextlib import nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TextIO

from .._fs.files import nameless_file
from .._native.routing import RECORD
from .._plan.messages import Assignment, Attempt, Capacity, Event, Started
from .._serialize.module_versions import MidJobEditDetector
from .._serialize.rng import TaskRngs
from .._serialize.unpickling import LoadedBundle
from .._worker.tasks.prints import Prints
from .._worker.tasks.runner import TaskRunner, WorkerSlot
from ..errors import StorageError
from .base import Backend, Launch

if TYPE_CHECKING:
    from .._cache.tracking.observer import Observer

_one_at_a_time = threading.RLock()  # emit() has one target in a process


class _TaskStdout:
    """Stands in for sys.stdout. It keeps the task's prints, and lets other threads' and a debugger's pass."""

    def __init__(self, real: TextIO, kept: TextIO) -> None:
        self._real, self._kept = real, kept
        self._thread: int | None = threading.get_ident()

    def _stream(self) -> TextIO:
        return self._kept if threading.get_ident() == self._thread else self._real

    def write(self, text: str) -> int:
        if self._thread and sys._getframe(1).f_globals.get("__name__", "").endswith(("pdb", "debugger")):
            self._thread = None  # someone is stepping through the task, and wants its prints as they come
        return self._stream().write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream(), name)


class InlineBackend(Backend):
    in_caller = True

    def __init__(self) -> None:
        if RECORD.get() is not None:  # a process has one running task
            raise ValueError("backend='inline' cannot be used inside a map that has several records in flight")
        self._events: list[Event] = [Capacity(1)]
        self._waiting: deque[Assignment] = deque()
        self._kept: TextIO | None = None
        self._runner: TaskRunner | None = None
        self._observer: Observer | None = None

    def most_workers(self, n_mappers: int) -> int:
        return 1

    def open(self, launch: Launch) -> None:
        prints, bundle = Prints(nameless_file(launch.local_dir), closefd=True), launch.bundle
        self._kept = prints.stream
        if launch.workspace.durable:
            from .._cache.tracking.observer import Observer

            self._observer = Observer(in_caller=True)
            self._observer.begin_job(launch.workspace.declared)
            self._observer.use_environment(os.environ)
        check = partial(MidJobEditDetector().check, launch.workspace.began)
        loaded = LoadedBundle(
            launch.job, bundle.classes, TaskRngs(bundle.caller_rngs.rng_seeds, bundle.generators), check
        )
        self._runner = TaskRunner(
            loaded, launch.workspace, WorkerSlot(0, prints, interruptible=True, read_log=self._observer)
        )

    def start(self, assignment: Assignment) -> None:
        self._waiting.append(assignment)
        self._events.append(Started(assignment.attempt, "inline"))

    def stop(self, attempt: Attempt) -> None:
        self._waiting.clear()

    def poll(self, timeout: float) -> list[Event]:
        events, self._events = self._events, []
        if events or not self._waiting:
            return events
        assert self._kept is not None and self._runner is not None
        with _one_at_a_time, self._observer.watching() if self._observer else nullcontext():
            real, sys.stdout = sys.stdout, _TaskStdout(sys.stdout, self._kept)
            try:
                return [self._runner.run(self._waiting.popleft())]
            finally:
                sys.stdout = real

    def close(self, failed: bool) -> None:
        if self._kept is not None:
            with suppress(StorageError):
                self._kept.close()
        self._runner = None  # and with it what `setup` made
