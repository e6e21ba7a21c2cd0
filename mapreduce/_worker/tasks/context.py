"""What user code can ask of the task that runs it, through `context()`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from ..._native import loops
from ..._native.routing import RECORD
from ..._plan.job import MAX_COUNTERS, too_many_counters
from ..._plan.messages import Attempt
from ...errors import TaskError

MANY_FILES: Any = object()  # the path of a batch whose records come from several files
_NOT_FETCHED = object()


class AttemptState(loops.TaskState):
    """The engine's side of a `Context`: what the task tells user code, and what user code has done."""

    def __init__(self) -> None:
        super().__init__(MAX_COUNTERS, too_many_counters)
        self.input: int | str | None = None
        self.path: str | None = None
        self.partition: int | None = None
        self.finish_callbacks: list[Callable[[], object]] = []
        self.setup_state: Any = _NOT_FETCHED
        # A task that has learned its number, or its input's, cannot be reused from the cache under another.
        self.revealed_task_number = False


class Context:
    """Describes the running task.

    `input`, `path` and `position` are None in a reduce, and `partition` in a map. The numbers count from 0.
    """

    # Its __dict__ holds only what user code has put there.
    __slots__ = ("__dict__", "__weakref__", "_attempt_state", "_get_setup_state", "_task", "attempt", "worker")

    def __init__(self, attempt: Attempt, worker: int, get_setup_state: Callable[[], Any], state: AttemptState) -> None:
        self._attempt_state = state
        self._get_setup_state = get_setup_state
        self._task = attempt.task
        self.attempt = attempt.number
        self.worker = worker

    @property
    def task(self) -> int:
        """The task's number."""
        self._attempt_state.revealed_task_number = True
        return self._task

    @property
    def input(self) -> int | str | None:
        """The index or name, in `inputs`, of the current record's input."""
        state = self._attempt_state
        if type(state.input) is int:
            state.revealed_input_number = True
        return state.input

    @property
    def partition(self) -> int | None:
        """The number of the partition that is being reduced."""
        self._attempt_state.revealed_task_number = True
        return self._attempt_state.partition

    @property
    def path(self) -> str | None:
        """The file of the current record."""
        record = RECORD.get()
        path: str | None = self._attempt_state.path if record is None else record.path
        if path is MANY_FILES:
            raise TaskError(
                "context().path has no one answer, since this batch holds records of several files. "
                "A map that takes (path, batch) gets batches of one file each"
            )
        return path

    position = property(  # a function written in Python would cost as much as the rest of the look-up
        attrgetter("_attempt_state.position"),
        doc="Where the current record is: fit for a key, ascending in input order, and the same at any sharding.",
    )

    @property
    def state(self) -> Any:
        """What `setup()` returned in this worker."""
        state = self._attempt_state
        if state.setup_state is _NOT_FETCHED:
            state.setup_state = self._get_setup_state()
        return state.setup_state

    def on_finish(self, callback: Callable[[], object]) -> None:
        """Call `callback()` after this task's last record or key. It gives pairs as map does, and may count."""
        self._attempt_state.finish_callbacks.append(callback)


@contextmanager
def running(task: Context) -> Iterator[None]:
    """Make a context the current one. The outer one comes back, since an inline job may run inside another's map."""
    state = task._attempt_state
    state.context = task
    outer_state, outer_target = loops.set_task_state(state), loops.set_target(None)
    try:
        yield
    finally:
        loops.set_task_state(outer_state)
        loops.set_target(outer_target)
        state.context = None  # which breaks a reference cycle


def _leave_task() -> None:
    """Make a fork refuse pairs and counts, which would go to a copy that nobody reads."""
    loops.set_task_state(None)
    loops.set_target(None)
    RECORD.set(None)


os.register_at_fork(after_in_child=_leave_task)
