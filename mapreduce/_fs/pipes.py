"""Inputs that can be read only once. They are copied to scratch space, so that their tasks can be retried.

Workers can follow a long pipe while it is being copied. Its copy is then a row of files of known sizes, each of
which appears whole. A short one is the last.
"""

import io
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from typing import Any

from ..errors import InputError, MapReduceError
from . import files, names, streams

FOLLOWED_FROM = 1 << 20  # a shorter pipe is a file like any other
_SMALL, _LARGE = 256 << 10, 8 << 20  # a file's size, before and after the first large one's worth
_POLL_SECONDS = 0.01


def _file_at(position: int) -> tuple[int, int]:
    """The start and size of the one that has this byte."""
    size = _SMALL if position < _LARGE else _LARGE
    return position - position % size, size


def _opened(path: str) -> Any:
    return nullcontext(sys.stdin.buffer) if path == names.STDIN else files.store_of(path).stream(path)


def copy(path: str, new_name: Callable[[], str]) -> str:
    """Copy a stream to its true end. Returns where to."""

    def once() -> str:
        with _opened(path) as stream, files.creating(new_name()) as file:
            file.writelines(iter(lambda: stream.read(1 << 20), b""))
        return file.location

    return files.store_of(path).patiently(once)


class PipeCopier:
    """Copies a local stream. If it `is_followed`, it is doing so on a thread, until `close`."""

    def __init__(self, path: str, location: str) -> None:
        self._path, self.location, self._closing = path, location, False
        self._error: Exception | None = None
        with ExitStack() as opened:
            self._stream: io.BufferedReader = opened.enter_context(_opened(path))
            head = self._stream.read(FOLLOWED_FROM)
            self.is_followed = len(head) == FOLLOWED_FROM
            if not self.is_followed:
                files.write_whole(location, head)
                return
            self._rest = memoryview(head)
            self._write(0)
            self._thread = threading.Thread(target=self._run, args=(opened.pop_all(),), daemon=True)
        self._thread.start()

    def _pieces(self, size: int) -> Iterator[memoryview]:
        """It never blocks for long: a thread inside a read of stdin would crash Python's exit."""
        ready, can_wait = select.poll(), False
        with suppress(io.UnsupportedOperation):
            ready.register(self._stream, select.POLLIN)
            can_wait = True
        while size and not self._closing:
            if not self._rest:
                if can_wait and not ready.poll(100):
                    continue
                if not (data := self._stream.read1(1 << 20)):
                    return
                self._rest = memoryview(data)
            piece, self._rest = self._rest[:size], self._rest[size:]
            size -= len(piece)
            yield piece
        if size:
            raise InputError("the job ended before its input did")

    def _write(self, start: int) -> int:
        """Returns where the next file starts, or 0 after the last."""
        size, name = _file_at(start)[1], f"{self.location}.{start}"
        store = files.store_of(name)
        with files.creating(name + ".new" if store.is_local else name) as file:
            file.writelines(self._pieces(size))
        if file.location != name:
            store.move(file.location, name)
        return start + size if file.size == size else 0

    def _run(self, opened: ExitStack) -> None:
        try:
            with opened:
                start = _SMALL
                while start := self._write(start):
                    pass
        except Exception as error:
            self._error = error
            files.remove(f"{self.location}.0")  # which tells followers, even on a full disk

    def check(self) -> None:
        if isinstance(self._error, MapReduceError):
            raise self._error
        if self._error is not None:
            raise InputError(f"cannot read {self._path}: {files.describe(self._error)}")

    def close(self) -> None:
        self._closing = True
        self._thread.join()


class Follower(io.RawIOBase):
    """A pump's copy as one file. A read waits for its bytes."""

    def __init__(self, location: str) -> None:
        self._location, self._store, self._position = location, files.store_of(location), 0
        self._sizes: dict[int, int] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position)[whence]
        return self._position

    def _size_of(self, start: int) -> int:
        while (size := self._sizes.get(start, files.size_of(f"{self._location}.{start}"))) is None:
            if any(files.size_of(f"{self._location}.{at}") is None for at in {0, *self._sizes}):
                raise InputError(f"the copy of a pipe, {self._location}, is lost")
            time.sleep(_POLL_SECONDS)
        return self._sizes.setdefault(start, size)

    def readinto(self, buffer: Any) -> int:
        with streams.fetching(f"the copy of a pipe, {self._location}"):
            return self._fill(memoryview(buffer))

    def _fill(self, view: memoryview) -> int:
        done = 0
        while done < len(view):
            start = _file_at(self._position)[0]
            offset, size = self._position - start, self._size_of(start)
            if not (wanted := min(len(view) - done, size - offset)):
                break
            view[done : done + wanted] = self._store.read_range(
                f"{self._location}.{start}", offset, offset + wanted, size
            )
            done, self._position = done + wanted, self._position + wanted
        return done
