"""Keep a worker's repeat of the caller's imports from emptying files, and let both add lines to the same log.

A module may run `LOG = open("run.log", "w")`. The caller has done that, and may have written more since. So what the
worker's import writes goes to an unlinked file, and is dropped like what it prints. If the file is still open after the
imports, its descriptor is redirected to the real file, in append mode. The caller's descriptor is put in that mode too.
"""

import builtins
import fcntl
import io
import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from .._os import user_code
from .referents import objects_inside

_MOST_PARTS = 200  # how many objects are searched for a file, inside one such as a `csv.writer`


def share_with_workers(unpicklable: Iterable[object]) -> list[str]:
    """Put the caller's log files in append mode, and return their paths.

    They are those of logging's handlers, and those among the `unpicklable` objects that a job reaches. A binary file
    inside another object is left alone, since a writer such as `ZipFile` goes back to fill in its headers.
    """
    streams: list[Any] = []
    for value in unpicklable:
        parts = islice(objects_inside(value), _MOST_PARTS)
        streams += [part for part in parts if part is value or type(part) is io.TextIOWrapper]
    paths = []
    for handler in _truncating_handlers():
        if handler.stream is None and handler not in sys.modules["logging"].root.handlers:
            _start_delayed(handler)
            paths.append(os.path.realpath(handler.baseFilename))
        streams.append(handler.stream)
    for stream in streams:
        if issubclass(type(stream), io.IOBase):
            with suppress(AttributeError, OSError, TypeError, ValueError):  # it is closed, or no file with a path
                if stream.mode in ("w", "wt", "wb") and stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
                    path = os.path.realpath(stream.name)
                    stream.flush()
                    fcntl.fcntl(stream, fcntl.F_SETFL, fcntl.fcntl(stream, fcntl.F_GETFL) | os.O_APPEND)
                    paths.append(path)
    return paths


def _truncating_handlers() -> list[Any]:
    """Return logging's open or delayed file handlers with mode "w"."""
    logging = sys.modules.get("logging")
    if logging is None:
        return []
    handlers: list[Any] = [reference() for reference in logging._handlerList]
    return [
        handler
        for handler in handlers
        if isinstance(handler, logging.FileHandler) and "w" in handler.mode and not handler._closed
    ]


def _start_delayed(handler: Any) -> None:
    """Empty the file of a handler with `delay=True` now. At its first record, that would erase the workers' lines."""
    with suppress(OSError):
        os.truncate(handler.baseFilename, 0)
    handler.mode = handler.mode.replace("w", "a")


class _ImportTimeOpen:
    """Takes the place of `open` during the imports. A module that keeps it gets the plain behaviour afterwards."""

    def __init__(self, shared_paths: Collection[str], is_local: bool) -> None:
        self.__wrapped__ = builtins.open
        self._shared_paths = shared_paths
        self._is_local = is_local
        self._is_active = True
        self._new_paths: set[str] = set()  # files that held nothing of the caller's when they were opened
        self._diverted: list[tuple[Any, str]] = []

    def __call__(self, file: Any, mode: Any = "r", *arguments: Any, **options: Any) -> Any:
        is_truncating = self._is_active and isinstance(mode, str) and "w" in mode
        if not is_truncating or not isinstance(file, str | bytes | os.PathLike) or options.get("opener"):
            return self.__wrapped__(file, mode, *arguments, **options)
        with user_code.suspended():
            path = os.path.realpath(os.fsdecode(file))
            is_callers = path in self._shared_paths or self._has_callers_content(path)
            if is_callers:
                descriptor = _open_unlinked_file()
        if not is_callers:
            self._new_paths.add(path)
            return self.__wrapped__(file, mode, *arguments, **options)
        stream = self.__wrapped__(descriptor, mode, *arguments, **options)
        binary = getattr(stream, "buffer", stream)
        getattr(binary, "raw", binary).name = os.fspath(file)
        self._diverted.append((stream, path))
        return stream

    def _has_callers_content(self, path: str) -> bool:
        return self._is_local and path not in self._new_paths and os.path.isfile(path) and os.path.getsize(path) > 0

    def finish(self) -> None:
        """Redirect the diverted files that are still open to the ends of the real ones."""
        self._is_active = False
        diverted = self._diverted
        self._diverted = []
        for stream, path in diverted:
            with suppress(ValueError):  # it is closed or detached
                stream.flush()
                access = os.O_RDWR if stream.readable() else os.O_WRONLY
                descriptor = os.open(path, access | os.O_APPEND | os.O_CREAT, 0o666)
                os.dup2(descriptor, stream.fileno(), inheritable=False)
                os.close(descriptor)


def _open_unlinked_file() -> int:
    import tempfile

    descriptor, path = tempfile.mkstemp()
    os.unlink(path)
    return descriptor


@contextmanager
def protecting_callers_files(shared_paths: Collection[str], is_local: bool) -> Iterator[None]:
    """Protect the caller's files from the imports in this block. `is_local` says that both are on one machine."""
    import logging

    root_handlers = list(logging.root.handlers)
    stand_in = _ImportTimeOpen(shared_paths, is_local)
    vars(builtins)["open"] = vars(io)["open"] = stand_in
    try:
        yield
    finally:
        for module in (builtins, io):
            if module.open is stand_in:
                vars(module)["open"] = stand_in.__wrapped__
        stand_in.finish()
    for handler in _truncating_handlers():
        if handler.stream is None:
            handler.mode = handler.mode.replace("w", "a")
    # Records are forwarded to the caller, whose root logger has the handlers that these imports add.
    logging.root.handlers[:] = root_handlers
