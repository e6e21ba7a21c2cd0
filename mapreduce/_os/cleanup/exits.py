"""Clean up when the caller ends: at exit, and on the signals that would end it without an exit."""

import atexit
import multiprocessing.util  # noqa: F401 (its exit handler kills workers, so it must be registered before ours)
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_FATAL = (signal.SIGTERM, signal.SIGHUP)
_cleanups: dict[Callable[[], None], None] = {}


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def register(cleanup: Callable[[], None]) -> None:
    """Signals that the program handles itself are left to it."""
    _cleanups[cleanup] = None
    update_handlers()


def unregister(cleanup: Callable[[], None]) -> None:
    _cleanups.pop(cleanup, None)
    update_handlers()


def update_handlers() -> None:
    """Have ours in place just while there is something to clean up. Only the main thread can see to that."""
    old, new = (signal.SIG_DFL, _clean_and_die) if _cleanups else (_clean_and_die, signal.SIG_DFL)
    if _on_main_thread():
        for number in _FATAL:
            if signal.getsignal(number) == old:
                signal.signal(number, new)


@atexit.register
def _clean() -> None:
    for cleanup in reversed(list(_cleanups)):
        with suppress(Exception):
            cleanup()


def _clean_and_die(number: int, frame: object) -> None:
    _clean()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process does not die of its own signals


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block is over."""
    caught: list[int] = []
    numbers = [n for n in (signal.SIGINT, *_FATAL) if _on_main_thread() and signal.getsignal(n) is not None]
    handlers = {n: signal.signal(n, lambda number, frame: caught.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        update_handlers()
        if caught:
            signal.raise_signal(caught[0])


def _forget() -> None:
    _cleanups.clear()
    update_handlers()


os.register_at_fork(after_in_child=_forget)
