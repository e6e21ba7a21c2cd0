"""Do something now and then, beside a task."""

import _thread
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def every(seconds: float | None, action: Callable[[], None]) -> Iterator[None]:
    running = _thread.allocate_lock()
    running.acquire()

    def repeat() -> None:
        while not running.acquire(timeout=seconds or -1):
            action()

    _thread.start_new_thread(repeat, ())  # a Thread waits for it to start and to end, which a short task feels
    try:
        yield
    finally:
        running.release()
