"""Call a function at intervals, on a thread beside a task."""

import _thread
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def every(seconds: float | None, action: Callable[[], None]) -> Iterator[None]:
    """Call `action` every so many seconds while the block runs, and never after it. None means no calls."""
    block_is_running = _thread.allocate_lock()
    action_is_running = _thread.allocate_lock()
    actions = [action]
    block_is_running.acquire()

    def repeat() -> None:
        while not block_is_running.acquire(timeout=seconds or -1):
            with action_is_running:
                if actions:
                    actions[0]()

    _thread.start_new_thread(repeat, ())  # a Thread waits for it to start and to end, which a short task feels
    try:
        yield
    finally:
        block_is_running.release()
        with action_is_running:
            actions.clear()  # the thread may linger, and must not keep the task and its input alive
