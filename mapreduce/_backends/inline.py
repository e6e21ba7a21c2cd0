"""Run attempts in the caller's own process, one at a time, so that a debugger can follow them."""

import os
import sys
import threading
from collections import deque
from contextlib import nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, TextIO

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

# `emit` has one target in a process, so inline jobs on different threads take turns.
_task_lock = threading.RLock()


class _TaskStdout:
    """Replaces `sys.stdout` to capture a task's prints. Those of other threads and of a debugger pass through."""

    def __init__(self, real: TextIO, captured: TextIO) -> None:
        self._real = real
        self._captured = captured
        self._task_thread: int | None = threading.get_ident()  # None once capturing has stopped

    def _stream(self) -> TextIO:
        return self._captured if threading.get_ident() == self._task_thread else self._real

    def write(self, text: str) -> int:
        if self._task_thread and sys._getframe(1).f_globals.get("__name__", "").endswith(("pdb", "debugger")):
            self._task_thread = None  # someone is stepping through the task, and wants its prints as they come
        return self._stream().write(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream(), name)


class InlineBackend(Backend):
    """Implements `backend="inline"`. `start` only queues an attempt, and `poll` runs it."""

    in_caller = True

    def __init__(self) -> None:
        if RECORD.get() is not None:  # a process can have only one running task
            raise ValueError("backend='inline' cannot be used inside a map that has several records in flight")
        self._events: list[Event] = [Capacity(1)]
        self._waiting: deque[Assignment] = deque()
        self._captured_stdout: TextIO | None = None
        self._runner: TaskRunner | None = None
        self._observer: Observer | None = None

    def max_workers(self, n_mappers: int) -> int:
        return 1

    def open(self, launch: Launch) -> None:
        bundle, workspace = launch.bundle, launch.workspace
        prints = Prints(nameless_file(launch.local_dir), closefd=True)
        self._captured_stdout = prints.stream
        self._prints_are_live = launch.job.per_item is not None
        if workspace.durable:
            from .._cache.tracking.observer import Observer

            self._observer = Observer(in_caller=True)
            self._observer.begin_job(workspace.declared)
            self._observer.use_environment(os.environ)
        check_imports = partial(MidJobEditDetector().check, workspace.began)
        rngs = TaskRngs(bundle.caller_rngs.rng_seeds, bundle.generators)
        loaded = LoadedBundle(launch.job, bundle.classes, rngs, check_imports)
        slot = WorkerSlot(0, prints, self._events.append, interruptible=True, read_log=self._observer)
        self._runner = TaskRunner(loaded, workspace, slot)

    def start(self, assignment: Assignment) -> None:
        self._waiting.append(assignment)
        self._events.append(Started(assignment.attempt, "inline"))

    def stop(self, attempt: Attempt) -> None:
        self._waiting.clear()

    def poll(self, timeout: float) -> list[Event]:
        if self._waiting and not self._events:
            self._events.append(self._run(self._waiting.popleft()))  # after any that the attempt sends
        events = self._events.copy()
        self._events.clear()
        return events

    def _run(self, assignment: Assignment) -> Event:
        assert self._captured_stdout is not None and self._runner is not None
        with _task_lock, self._observer.watching() if self._observer else nullcontext():
            if self._prints_are_live:
                return self._runner.run(assignment)
            real_stdout = sys.stdout
            sys.stdout = _TaskStdout(real_stdout, self._captured_stdout)
            try:
                return self._runner.run(assignment)
            finally:
                sys.stdout = real_stdout

    def close(self, failed: bool) -> None:
        if self._captured_stdout is not None:
            with suppress(StorageError):
                self._captured_stdout.close()
        self._runner = None  # this frees the state that `setup` made
