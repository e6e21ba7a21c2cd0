"""What user code can ask of, and tell, the task that runs it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._shuffle import loops


class Context:
    """`input` and `path` are None in a reduce, and `partition` in a map. `attempt` and `worker` count from 0."""

    def __init__(self, attempt: int, partition: int | None, worker: int, get_state: Callable[[], Any]) -> None:
        self.input: int | None = None
        self.path: str | None = None
        self.partition = partition
        self.attempt = attempt
        self.worker = worker
        self._get_state = get_state
        self._counters: defaultdict[str, float] = defaultdict(int)
        self._finishers: list[Callable[[], object]] = []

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


def count(name: str, n: float = 1) -> None:
    """Add `n` to a counter of `Result.counters`. Only accepted attempts count."""
    if not isinstance(name, str):
        raise TypeError(f"a counter's name must be a str, not {type(name).__name__}")
    if not isinstance(n, int | float):
        n = n.item() if hasattr(n, "item") else _not_a_number(n)
    context()._counters[name] += n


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


os.register_at_fork(after_in_child=_leave_task)
