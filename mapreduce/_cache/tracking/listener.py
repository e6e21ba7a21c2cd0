"""Connect the patches to the observer that is watching, if there is one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Protocol

from ..._os import user_code

Patch = tuple[object, str, object]  # an object, the name of one of its attributes, and the value to give that


class Listener(Protocol):
    """Is told what the user's code does. Only `on_audit_event` is also told of the engine's own work."""

    def on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Take any of Python's audit events."""

    def on_path(self, kind: str, path: object, dir_fd: int | None = None) -> str | None:
        """Note that one aspect of a path or descriptor is read. Return its absolute path, if it is tracked."""

    def on_open(self, path: object, flags: int, dir_fd: int | None = None) -> None:
        """Note that a file is about to be opened with these flags of `os.open`."""

    def on_variable(self, name: str) -> None:
        """Note that an environment variable is read."""

    def on_arguments(self) -> None:
        """Note that `sys.argv` is read."""

    def on_import(self, module: str) -> None:
        """Note that a module is asked for, whether or not it is loaded already."""


_listener: Listener | None = None


def active_listener() -> Listener | None:
    """Return the listener, if there is one and the user's code is running."""
    if user_code.is_running():
        return _listener
    return None


def _forward_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if _listener:
        _listener.on_audit_event(event, arguments)


@cache
def _install_audit_hook() -> None:
    """Install the hook once. It cannot be removed, and does nothing while there is no listener."""
    sys.addaudithook(_forward_audit_event)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send audit events, and the reports of any patches, to this listener inside the block."""
    global _listener
    _install_audit_hook()
    earlier = _listener
    _listener = listener
    try:
        yield
    finally:
        _listener = earlier


@contextmanager
def patched(owner: object, name: str, replacement: object) -> Iterator[None]:
    """Replace an attribute inside the block."""
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)
