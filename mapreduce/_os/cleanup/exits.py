"""Clean up when the caller ends: at exit, and on the signals that would end it without an exit."""

import atexit
import multiprocessing.util  # noqa: F401 (its exit handler kills workers, so it must be registered before ours)
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_Handler = Callable[[int, object], None] | signal.Handlers

_FATAL = (signal.SIGTERM, signal.SIGHUP)
_cleanups: dict[Callable[[], None], None] = {}  # an ordered set


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def register(cleanup: Callable[[], None]) -> None:
    """Have a function called when this process exits or gets SIGTERM or SIGHUP. The last registered is called first.

    Signals that the program handles itself are left to it.
    """
    _cleanups[cleanup] = None
    update_handlers()


def unregister(cleanup: Callable[[], None]) -> None:
    """Cancel a clean-up, if it is registered."""
    _cleanups.pop(cleanup, None)
    update_handlers()


def update_handlers() -> None:
    """Install our signal handlers if there is something to clean up, and remove them if not.

    Only the main thread can change handlers, so on any other this does nothing.
    """
    if _cleanups:
        _replace_handlers(signal.SIG_DFL, _clean_and_die)
    else:
        _replace_handlers(_clean_and_die, signal.SIG_DFL)


def _replace_handlers(old: _Handler, new: _Handler) -> None:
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
    """Handle a fatal signal: clean up, and then die of the same signal, so that the parent sees the true cause."""
    _clean()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process does not die of its own signals


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C, SIGTERM and SIGHUP until the block is over. Only the main thread needs and gets this."""
    caught: list[int] = []
    handlers = {}
    if _on_main_thread():
        for number in (signal.SIGINT, *_FATAL):
            if signal.getsignal(number) is not None:  # a handler that was not set from Python cannot be put back
                handlers[number] = signal.signal(number, lambda received, frame: caught.append(received))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        update_handlers()
        if caught:
            signal.raise_signal(caught[0])


def _forget() -> None:
    """Drop the clean-ups in a fork, since they are the parent's to run."""
    _cleanups.clear()
    update_handlers()


os.register_at_fork(after_in_child=_forget)
