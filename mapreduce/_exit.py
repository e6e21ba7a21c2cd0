"""Clean up when the caller ends: at exit, and on the signals that would end it without an exit."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_FATAL = (signal.SIGTERM, signal.SIGHUP)
_cleanups: dict[Callable[[], None], None] = {}


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def register(cleanup: Callable[[], None]) -> None:
    """Signals that the program handles itself are left to it."""
    _cleanups[cleanup] = None
    _swap_handlers(signal.SIG_DFL, _clean_and_die)


def unregister(cleanup: Callable[[], None]) -> None:
    _cleanups.pop(cleanup, None)
    if not _cleanups:
        _swap_handlers(_clean_and_die, signal.SIG_DFL)


def _swap_handlers(old: Any, new: Any) -> None:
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
        if caught:
            signal.raise_signal(caught[0])


def _forget() -> None:
    _cleanups.clear()
    _swap_handlers(_clean_and_die, signal.SIG_DFL)


os.register_at_fork(after_in_child=_forget)
