"""What user code can ask of, and tell, the task that runs it: `context`, `count` and `emit_to`."""

import _thread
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

MANY_FILES: Any = object()  # the path of a batch whose records come from several files

_record_counters_lock = _thread.allocate_lock()  # one record of a concurrent map may count from several threads


class AttemptState:
    """The engine's side of a `Context`: what the task tells user code, and what user code has done."""

    def __init__(self) -> None:
        self.input: int | str | None = None
        self.path: str | None = None
        self.partition: int | None = None
        self.get_position: Callable[[], object] | None = None
        self.emit_to: Callable[[str, Any, Any], None] | None = None
        self.counters: dict[str, float] = {}
        self.current_counters = self.counters  # that `count` adds to; a record's own while its effects are held back
        self.finish_callbacks: list[Callable[[], object]] = []
        # A task that has learned its number, or its input's, cannot be reused from the cache under another.
        self.revealed_task_number = False
        self.revealed_input_number = False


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

    @property
    def position(self) -> Any:
        """Where the current record is: fit for a key, ascending in input order, and the same at any sharding."""
        state = self._attempt_state
        state.revealed_input_number = True
        if (record := RECORD.get()) is not None:
            return record.position()
        return None if state.get_position is None else state.get_position()

    @property
    def state(self) -> Any:
        """What `setup()` returned in this worker."""
        return self._get_setup_state()

    def on_finish(self, callback: Callable[[], object]) -> None:
        """Call `callback()` after this task's last record or key. It gives pairs as map does, and may count."""
        self._attempt_state.finish_callbacks.append(callback)


_current: Context | None = None
_NO_TASK = "context() and count() work only inside a job's functions, in their own process"


def context() -> Context:
    """Return the description of the running task."""
    if _current is None:
        raise RuntimeError(_NO_TASK)
    return _current


def emit_to(output: str, key: Any, value: Any) -> None:
    """Write a pair to one of the job's `side_outputs`, from map or reduce. Only accepted attempts count."""
    loops.target_for_this_thread()  # which raises on a thread that may not emit
    if (record := RECORD.get()) is not None:
        record.effects.add_side_pair(output, key, value)
    elif _current is None or _current._attempt_state.emit_to is None:
        raise misuse.no_task()
    else:
        _current._attempt_state.emit_to(output, key, value)


def count(name: str, n: float = 1) -> None:
    """Add `n` to a counter of `Result.counters`. Only accepted attempts count."""
    if type(name) is not str:
        if not isinstance(name, str):
            raise TypeError(f"a counter's name must be a str, not {type(name).__name__}")
        name = str.__str__(name)
    if type(n) is not int and type(n) is not float:
        n = _plain_number(n)
    if (record := RECORD.get()) is not None:
        with _record_counters_lock:
            add_to_counter(record.effects.counters, name, n)
    elif _current is None:
        raise RuntimeError(_NO_TASK)
    else:
        add_to_counter(_current._attempt_state.current_counters, name, n)


def add_to_counter(counters: dict[str, float], name: str, amount: float) -> None:
    """Add to one of the counters. Raise if it would be one too many."""
    before = counters.get(name)
    if before is None and len(counters) >= MAX_COUNTERS:
        raise too_many_counters()
    counters[name] = (before or 0) + amount


def _plain_number(number: Any) -> Any:
    if hasattr(number, "item"):  # a NumPy scalar
        return number.item()
    if isinstance(number, int | float):
        return number + 0  # which drops a subclass
    raise TypeError(f"count() adds an int or a float, not {type(number).__name__}")


@contextmanager
def running(task: Context) -> Iterator[None]:
    """Make a context the current one. The outer one comes back, since an inline job may run inside another's map."""
    global _current
    outer, outer_target = _current, loops.set_target(None)
    _current = task
    try:
        yield
    finally:
        _current = outer
        loops.set_target(outer_target)


def _leave_task() -> None:
    """Make a fork refuse pairs and counts, which would go to a copy that nobody reads."""
    global _current
    _current = None
    loops.set_target(None)
    RECORD.set(None)


os.register_at_fork(after_in_child=_leave_task)
