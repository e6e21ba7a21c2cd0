"""Replace the functions of `os` that look at files without raising an audit event that says enough.

A replacement that code has kept, as by `from os import stat`, goes on working after the patch is undone. It reports to
whichever observer is watching when it is called.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, Self

from ..._os import user_code
from .dependencies import ENTRY, LINK, SIZE, STATUS
from .listener import Patch, active_listener


class _ObservedStatus:
    """Wraps an `os.stat_result` and reports the fields that are used, so that `exists` does not depend on a time."""

    __slots__ = ("_path", "_status")

    def __init__(self, status: os.stat_result, path: str) -> None:
        self._status = status
        self._path = path

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.stat_result

    def _report(self, kind: str) -> Any:
        """Report that this aspect of the file is used, and return the real result."""
        if listener := active_listener():
            listener.on_path(kind, self._path)
        return self._status

    def __getattr__(self, name: str) -> Any:
        if name in ("st_mode", "st_blksize", "st_dev", "st_ino"):  # the last two only tell whether two paths are one
            return getattr(self._status, name)
        return getattr(self._report(SIZE if name == "st_size" else STATUS), name)

    def __getitem__(self, index: Any) -> Any:
        return self._report(STATUS)[index]

    def __iter__(self) -> Any:
        return iter(self._report(STATUS))

    def __len__(self) -> int:
        return len(self._status)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, tuple):
            return tuple(self) == tuple(other)
        return NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(self._report(STATUS))

    def __reduce_ex__(self, protocol: object) -> Any:
        return self._report(STATUS).__reduce__()


def _observed_status(get_status: Callable[[], os.stat_result], path: object, dir_fd: int | None = None) -> Any:
    """Report that a path is looked up, and return its status, wrapped if the path is tracked."""
    listener = active_listener()
    resolved = None
    if listener:
        resolved = listener.on_path(ENTRY, path, dir_fd)
    if not resolved:
        return get_status()
    return _ObservedStatus(get_status(), resolved)


class _ObservedDirEntry:
    """Wraps an `os.DirEntry` and reports its `stat`. Its name and type count as part of the directory's listing."""

    __slots__ = ("_directory", "_entry")

    def __init__(self, entry: "os.DirEntry[Any]", directory: int | None) -> None:
        self._entry = entry
        self._directory = directory

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.DirEntry

    def stat(self, *, follow_symlinks: bool = True) -> Any:
        entry = self._entry
        return _observed_status(lambda: entry.stat(follow_symlinks=follow_symlinks), entry.path, self._directory)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> Any:
        return self._entry.path

    def __repr__(self) -> str:
        return repr(self._entry)


class _ObservedScandir:
    """Wraps the iterator that `os.scandir` returns, so that it yields observed entries."""

    def __init__(self, entries: Any, directory: int | None) -> None:
        self._entries = entries
        self._directory = directory
        self.close = entries.close

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _ObservedDirEntry:
        return _ObservedDirEntry(next(self._entries), self._directory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _stat(original: Callable[..., Any], path: object, *, dir_fd: int | None = None, **options: Any) -> Any:
    return _observed_status(lambda: original(path, dir_fd=dir_fd, **options), path, dir_fd)


def _fstat(original: Callable[..., Any], fd: int) -> Any:
    return _observed_status(lambda: original(fd), fd)


def _access(original: Callable[..., Any], path: object, mode: int, **options: Any) -> Any:
    if listener := active_listener():
        listener.on_path(ENTRY, path, options.get("dir_fd"))
    return original(path, mode, **options)


def _readlink(original: Callable[..., Any], path: object, *, dir_fd: int | None = None) -> Any:
    if listener := active_listener():
        listener.on_path(LINK, path, dir_fd)
    return original(path, dir_fd=dir_fd)


def _open(
    original: Callable[..., Any], path: object, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
) -> Any:
    if listener := active_listener():
        listener.on_open(path, flags, dir_fd)
    with user_code.suspended():  # its audit event would leave out `dir_fd`
        return original(path, flags, mode, dir_fd=dir_fd)


def _scandir(original: Callable[..., Any], path: object = None) -> Any:
    return _ObservedScandir(original(path), path if isinstance(path, int) else None)


class _ObservedFunction:
    """Takes the place of a function of `os`. Like a builtin, it does not become a method when a class holds it."""

    def __init__(self, name: str, observe: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = name
        self.__wrapped__ = getattr(os, name)
        self._observe = observe

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if active_listener() is None:
            return self.__wrapped__(*arguments, **options)
        return self._observe(self.__wrapped__, *arguments, **options)

    def __reduce__(self) -> Any:
        return _function_of_os, (self.__name__,)


def _function_of_os(name: str) -> Any:
    return getattr(os, name)


_OBSERVING_CALLS: dict[str, Callable[..., Any]] = {
    "stat": _stat,
    "lstat": _stat,
    "fstat": _fstat,
    "access": _access,
    "readlink": _readlink,
    "open": _open,
    "scandir": _scandir,
}
_REPLACEMENTS = {name: _ObservedFunction(name, observe) for name, observe in _OBSERVING_CALLS.items()}


@cache
def _declare_capabilities() -> None:
    """Add the replacements to the sets in which `shutil` and others look up what a function of `os` supports."""
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        functions.update(
            [replacement for replacement in _REPLACEMENTS.values() if replacement.__wrapped__ in functions]
        )


def patches() -> list[Patch]:
    """Return the patches for the functions of `os`."""
    _declare_capabilities()
    return [(os, name, replacement) for name, replacement in _REPLACEMENTS.items()]
