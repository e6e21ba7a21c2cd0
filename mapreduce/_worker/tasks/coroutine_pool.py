"""Run coroutines on the process's event loop, at most so many at once."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any

from . import event_loop

Start = Callable[[], Coroutine[Any, Any, None]]


class CoroutinePool:
    """Starts coroutines in the order in which they are submitted. They must handle their own errors.

    Waking the loop costs more than a quick coroutine, so one waking serves all that are submitted until it is handled.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._waiting: deque[tuple[Context, Start]] = deque()
        self._is_waking = False
        self._tasks: set[asyncio.Task[None]] = set()  # which only the loop's thread uses

    def submit(self, variables: Context, start: Start) -> None:
        """Have the coroutine that `start` returns run with these context variables."""
        self._waiting.append((variables, start))
        if not self._is_waking:
            self._is_waking = True
            event_loop.call_soon(self._wake)

    def cancel(self) -> None:
        """Drop the coroutines that have not started, and cancel the others."""
        event_loop.call_soon(self._cancel_all)

    def _wake(self) -> None:
        self._is_waking = False
        self._start_waiting()

    def _start_waiting(self) -> None:
        while self._waiting and len(self._tasks) < self._size:
            variables, start = self._waiting.popleft()
            task = asyncio.create_task(start(), context=variables)
            self._tasks.add(task)
            task.add_done_callback(self._replace)

    def _replace(self, task: "asyncio.Task[None]") -> None:
        self._tasks.remove(task)
        self._start_waiting()

    def _cancel_all(self) -> None:
        self._waiting.clear()
        for task in self._tasks:
            task.cancel()
