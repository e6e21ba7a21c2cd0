"""What user code can ask of, and tell, the task that runs it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..._encoding import misuse
from ..._native import loops
from ..._native.routing import RECORD
from ..._plan.job import MAX_COUNTERS, too_many_counters
from ..._plan.messages import Attempt
from ...errors import TaskError

MANY_FILES: Any = object()


class Context:
    """`input`, `path` and `position` are None in a reduce, and `partition` in a map. The numbers count from 0."""

    # Its __dict__ holds only what user code has put there.
    __slots__ = (
        "__dict__",
        "__weakref__",
        "_counters",
        "_emit_aside",
        "_finishers",
        "_get_position",
        "_get_state",
        "_input",
        "_partition",
        "_path",
        "_task",
        "_told_place",
        "_told_task",
        "_undo",
        "attempt",
        "worker",
    )

    def __init__(self, attempt: Attempt, worker: int, get_state: Callable[[], Any]) -> None:
        self._input: int | str | None = None
        self._told_place = False
        self._path: str | None = None
        self._get_position: Callable[[], Any] | None = None
        self._emit_aside: Callable[[str, Any, Any], None] | None = None
        self._partition: int | None = None
        self._task, self.attempt, self.worker = attempt.task, attempt.number, worker
        self._told_task = False
        self._get_state = get_state
        self._counters: dict[str, float] = {}
        self._undo: dict[str, float | None] | None = None  # counters as they were before the record in hand
        self._finishers: list[Callable[[], object]] = []

    @property
    def task(self) -> int:
        self._told_task = True
        return self._task

    @property
    def input(self) -> int | str | None:
        self._told_place |= type(self._input) is int
        return self._input

    @property
    def partition(self) -> int | None:
        self._told_task = True
        return self._partition

    @property
    def path(self) -> str | None:
        """The file of the record in hand."""
        path: str | None = self._path if (record := RECORD.get()) is None else record.path
        if path is MANY_FILES:
            raise TaskError(
                "context().path has no one answer, since this batch holds records of several files. "
                "A map that takes (path, batch) gets batches of one file each"
            )
        return path

    @property
    def position(self) -> Any:
        """Where the record in hand is: fit for a key, ascending in input order, and the same at any sharding."""
        self._told_place = True
        if (record := RECORD.get()) is not None:
            return record.position()
        return self._get_position and self._get_position()

    @property
    def state(self) -> Any:
        """What `setup()` returned in this worker."""
        return self._get_state()

    def on_finish(self, callback: Callable[[], object]) -> None:
        """Call `callback()` after this task's last record or key. It gives pairs as map does, and may count."""
        self._finishers.append(callback)


_current: Context | None = None


def context() -> Context:
    """The running task."""
    if _current is None:
        raise RuntimeError("context() and count() work only inside a job's functions, in their own process")
    return _current


def emit_to(output: str, key: Any, value: Any) -> None:
    """Write a pair to one of the job's `side_outputs`, from map or reduce. Only accepted attempts count."""
    loops.target_here()
    if (record := RECORD.get()) is not None:
        record.emit_aside(output, key, value)
    elif _current is None or _current._emit_aside is None:
        raise misuse.no_task()
    else:
        _current._emit_aside(output, key, value)


def count(name: str, n: float = 1) -> None:
    """Add `n` to a counter of `Result.counters`. Only accepted attempts count."""
    if type(name) is not str:
        if not isinstance(name, str):
            raise TypeError(f"a counter's name must be a str, not {type(name).__name__}")
        name = str.__str__(name)
    if type(n) is not int and type(n) is not float:
        n = n.item() if hasattr(n, "item") else n + 0 if isinstance(n, int | float) else _not_a_number(n)
    if (record := RECORD.get()) is not None:
        record.counts.append((name, n))
        return
    task = context()
    before = task._counters.get(name)
    if before is None and len(task._counters) >= MAX_COUNTERS:
        raise too_many_counters()
    if task._undo is not None and name not in task._undo:
        task._undo[name] = before
    task._counters[name] = (before or 0) + n


def _not_a_number(n: object) -> float:
    raise TypeError(f"count() adds an int or a float, not {type(n).__name__}")


@contextmanager
def running(task: Context) -> Iterator[None]:
    """An inline job may run inside another job's map, so what was current comes back."""
    global _current
    outer, outer_target, _current = _current, loops.set_target(None), task
    try:
        yield
    finally:
        _current = outer
        loops.set_target(outer_target)


def _leave_task() -> None:
    """In a fork, pairs and counts would go to a copy that nobody reads."""
    global _current
    _current = None
    loops.set_target(None)
    RECORD.set(None)


os.register_at_fork(after_in_child=_leave_task)
