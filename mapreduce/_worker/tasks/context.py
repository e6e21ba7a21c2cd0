"""What user code can ask of the task that runs it, through `context()`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..._native import loops
from ..._native.routing import RECORD
from ..._plan.job import MAX_COUNTERS, too_many_counters
from ..._plan.messages import Attempt


class AttemptState(loops.TaskState):
    """The engine's side of a `Context`: what the task tells user code, and what user code has done."""

    def __init__(self) -> None:
        super().__init__(MAX_COUNTERS, too_many_counters)
        self.finish_callbacks: list[Callable[[], object]] = []


class Context(loops.TaskView):
    """Describes the running task. `context()` returns one, and `help(mapreduce.context)` has an example.

    Attributes:
        attempt: 0 for the task's first attempt, 1 for its first retry, and so on.
        worker: The number of the worker on this machine, from 0. A replacement gets the number of the lost worker.
    """

    # Its __dict__ holds only what user code has put there.
    __slots__ = ("__dict__", "__weakref__", "_attempt_state", "attempt", "worker")

    def __init__(self, attempt: Attempt, worker: int, get_setup_state: Callable[[], Any], state: AttemptState) -> None:
        super().__init__(state, attempt.task, get_setup_state)
        self._attempt_state = state
        self.attempt = attempt.number
        self.worker = worker

    def on_finish(self, callback: Callable[[], object]) -> None:
        """Arrange for a function to be called after this task's last record or key.

        Args:
            callback: A function with no arguments. Like a map, it may emit, yield or return pairs, and call `count`.

        Example:
            >>> from mapreduce import context, read, run
            >>> def longest(word):
            ...     task = context()
            ...     if not hasattr(task, "best"):
            ...         task.best = 0
            ...         task.on_finish(lambda: [("longest", task.best)])
            ...     task.best = max(task.best, len(word))
            >>> dict(run(longest, max, inputs=read.items(["a", "three", "of"])))
            {'longest': 5}
        """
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
