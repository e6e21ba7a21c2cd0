"""Stand-ins for the parts of `os` and `sys` that read without raising an audit event.

They are in place only while an observer is watching. One that code has kept, as by `from os import stat`, goes on
working afterwards, and reports to whichever observer is watching then.
"""

import builtins
import linecache
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Protocol, Self

from ..._os import user_code
from .dependencies import DISTRIBUTIONS, ENTRY, LINK, SIZE, STATUS, VARIABLE_NAMES, is_of_session


class Listener(Protocol):
    """Hears what the user's code does. It is not told of the engine's own work, except for `hear_event`."""

    def hear_event(self, event: str, arguments: tuple[Any, ...]) -> None: ...

    def hear_path(self, kind: str, path: Any, dir_fd: int | None = None) -> str | None: ...

    def hear_open(self, path: Any, flags: int, dir_fd: int | None = None) -> None: ...

    def hear_variable(self, name: str) -> None: ...

    def hear_arguments(self) -> None: ...

    def hear_import(self, module: str) -> None: ...


_listener: Listener | None = None


def _active() -> Listener | None:
    return _listener if user_code.is_running() else None


class _Status:
    """An `os.stat_result` that reports which of its fields are used, so that `exists` does not depend on a time."""

    __slots__ = ("_path", "_status")

    def __init__(self, status: os.stat_result, path: str) -> None:
        self._status, self._path = status, path

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.stat_result

    def _using(self, kind: str) -> Any:
        if listener := _active():
            listener.hear_path(kind, self._path)
        return self._status

    def __getattr__(self, name: str) -> Any:
        if name in ("st_mode", "st_blksize", "st_dev", "st_ino"):  # the last two only tell whether two paths are one
            return getattr(self._status, name)
        return getattr(self._using(SIZE if name == "st_size" else STATUS), name)

    def __getitem__(self, index: Any) -> Any:
        return self._using(STATUS)[index]

    def __iter__(self) -> Any:
        return iter(self._using(STATUS))

    def __len__(self) -> int:
        return len(self._status)

    def __eq__(self, other: object) -> Any:
        return tuple(self) == tuple(other) if isinstance(other, tuple) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(self._using(STATUS))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._using(STATUS).__reduce__()


def _observed_status(get: Callable[[], os.stat_result], path: Any, dir_fd: int | None = None) -> Any:
    listener = _active()
    resolved = listener and listener.hear_path(ENTRY, path, dir_fd)
    return _Status(get(), resolved) if resolved else get()


class _Entry:
    """An `os.DirEntry` that reports its `stat`. Its name and type are part of the directory's listing."""

    __slots__ = ("_directory", "_entry")

    def __init__(self, entry: "os.DirEntry[Any]", directory: int | None) -> None:
        self._entry, self._directory = entry, directory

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


class _Entries:
    """What `os.scandir` returns."""

    def __init__(self, entries: Any, directory: int | None) -> None:
        self._entries, self._directory, self.close = entries, directory, entries.close

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Entry:
        return _Entry(next(self._entries), self._directory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _stat(plain: Any, path: Any, *, dir_fd: int | None = None, **options: Any) -> Any:
    return _observed_status(lambda: plain(path, dir_fd=dir_fd, **options), path, dir_fd)


def _fstat(plain: Any, fd: int) -> Any:
    return _observed_status(lambda: plain(fd), fd)


def _access(plain: Any, path: Any, mode: int, **options: Any) -> Any:
    if listener := _active():
        listener.hear_path(ENTRY, path, options.get("dir_fd"))
    return plain(path, mode, **options)


def _readlink(plain: Any, path: Any, *, dir_fd: int | None = None) -> Any:
    if listener := _active():
        listener.hear_path(LINK, path, dir_fd)
    return plain(path, dir_fd=dir_fd)


def _open(plain: Any, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> Any:
    if listener := _active():
        listener.hear_open(path, flags, dir_fd)
    with user_code.suspended():  # its audit event would leave out `dir_fd`
        return plain(path, flags, mode, dir_fd=dir_fd)


def _scandir(plain: Any, path: Any = None) -> Any:
    return _Entries(plain(path), path if isinstance(path, int) else None)


class _StandIn:
    """Takes the place of a function of `os`. Like a builtin, it does not become a method when a class holds it."""

    def __init__(self, name: str, observe: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = name
        self.__wrapped__, self._observe = getattr(os, name), observe

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if _active() is None:
            return self.__wrapped__(*arguments, **options)
        return self._observe(self.__wrapped__, *arguments, **options)

    def __reduce__(self) -> Any:
        return _function_of_os, (self.__name__,)


def _function_of_os(name: str) -> Any:
    return getattr(os, name)


_OBSERVERS: dict[str, Callable[..., Any]] = {
    "stat": _stat,
    "lstat": _stat,
    "fstat": _fstat,
    "access": _access,
    "readlink": _readlink,
    "open": _open,
    "scandir": _scandir,
}
_STAND_INS = {name: _StandIn(name, observe) for name, observe in _OBSERVERS.items()}


class _Environment(os._Environ):  # type: ignore[type-arg]
    """The class of `os.environ` and `os.environb`."""

    def __getitem__(self, name: Any) -> Any:
        if (listener := _active()) and isinstance(name, str | bytes):
            listener.hear_variable(os.fsdecode(name))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[Any]:
        if listener := _active():
            listener.hear_variable(VARIABLE_NAMES)
        return super().__iter__()

    def copy(self) -> dict[Any, Any]:
        """Read all variables. Those of the session count only where they are asked for by name."""
        variables = {}
        for name in self:
            with user_code.Region(user_code.is_running() and not is_of_session(os.fsdecode(name))):
                variables[name] = self[name]
        return variables

    def items(self) -> Any:
        return self.copy().items()

    def values(self) -> Any:
        return self.copy().values()


def _reporting(method: str) -> Any:
    def report_and_call(self: list[str], *arguments: Any) -> Any:
        if listener := _active():
            listener.hear_arguments()
        return getattr(list, method)(self, *arguments)

    return report_and_call


class _Arguments(list[str]):
    """Takes the place of `sys.argv`."""

    __getitem__, __iter__, __len__, __contains__, __eq__, __repr__, index, copy = map(
        _reporting, ("__getitem__", "__iter__", "__len__", "__contains__", "__eq__", "__repr__", "index", "copy")
    )


def _importer(plain: Callable[..., Any]) -> Callable[..., Any]:
    """Return an `__import__` under which the engine's own import statements are not the user's."""

    def __import__(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        # Compiled code passes a list, and the globals of whichever function called it, which say nothing.
        if (listener := _active()) and not isinstance(fromlist, list):
            if isinstance(globals, dict) and str(globals.get("__package__")).partition(".")[0] == "mapreduce":
                with user_code.suspended():
                    return plain(name, globals, locals, fromlist, level)
            if not level:
                listener.hear_import(name)
        return plain(name, globals, locals, fromlist, level)

    return __import__


def _metadata_search(plain: Callable[..., Any]) -> Callable[..., Any]:
    """Return a search for installed versions that does not depend on the other files beside the user's script."""

    def search(directory: Any, name: Any) -> Any:
        if listener := _active():
            listener.hear_path(DISTRIBUTIONS, directory.root or ".")
        with user_code.suspended():
            return plain(directory, name)

    return search


def _source_reader(plain: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function of `linecache` that reads code for a warning or a traceback, and makes no input of it."""

    def read(filename: Any = None, *arguments: Any, **options: Any) -> Any:
        is_data = isinstance(filename, str) and not filename.endswith(".py")
        with user_code.Region(user_code.is_running() and is_data):
            return plain(filename, *arguments, **options)

    return read


@cache
def _install_once() -> None:
    """An audit hook cannot be removed, so it stays, and does nothing while nobody listens."""
    sys.addaudithook(lambda event, arguments: _listener.hear_event(event, arguments) if _listener else None)
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        abilities.update([stand_in for stand_in in _STAND_INS.values() if stand_in.__wrapped__ in abilities])


@contextmanager
def _patched(holder: object, name: str, stand_in: object) -> Iterator[None]:
    original = getattr(holder, name)
    setattr(holder, name, stand_in)
    try:
        yield
    finally:
        setattr(holder, name, original)


def watching_metadata(module: Any) -> Any:
    """Patch `importlib.metadata`, or its backport, for a `with` block."""
    return _patched(module.FastPath, "search", _metadata_search(module.FastPath.search))


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    """Put the stand-ins in place."""
    _install_once()
    with ExitStack() as patches:
        for holder, name, stand_in in (
            (sys.modules[__name__], "_listener", listener),
            *((os, name, stand_in) for name, stand_in in _STAND_INS.items()),
            (os.environ, "__class__", _Environment),
            (os.environb, "__class__", _Environment),
            (sys, "argv", _Arguments(list.copy(sys.argv))),
            (linecache, "updatecache", _source_reader(linecache.updatecache)),
            (linecache, "checkcache", _source_reader(linecache.checkcache)),
            (builtins, "__import__", _importer(builtins.__import__)),
        ):
            patches.enter_context(_patched(holder, name, stand_in))
        yield
