"""Do something now and then, beside a task."""

import _thread
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def every(seconds: float | None, action: Callable[[], None]) -> Iterator[None]:
    running, acting, due = _thread.allocate_lock(), _thread.allocate_lock(), [action]
    running.acquire()

    def repeat() -> None:
        while not running.acquire(timeout=seconds or -1):
            with acting:
                if due:
                    due[0]()

    _thread.start_new_thread(repeat, ())  # a Thread waits for it to start and to end, which a short task feels
    try:
        yield
    finally:
        running.release()
        with acting:
            due.clear()  # the thread may linger, and must not keep the task and its input alive
