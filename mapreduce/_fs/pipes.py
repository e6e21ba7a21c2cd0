"""Copy inputs that can be read only once, such as pipes, to scratch space, so that their tasks can be retried.

Workers can follow a long pipe, which means reading it while it is still being copied. Its copy is then a series of
*segments*: files of known sizes, named `LOCATION.OFFSET`, each of which appears whole. A short segment is the last.
"""

import io
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import Any, BinaryIO, cast

from ..errors import InputError, MapReduceError
from . import files, names, streams

FOLLOWED_FROM = 1 << 20  # a shorter pipe is copied to one plain file
# Segments are small until they add up to one large one, so that workers can start early.
_SMALL_SEGMENT = 256 << 10
_LARGE_SEGMENT = 8 << 20
_POLL_SECONDS = 0.01


def _segment_at(position: int) -> tuple[int, int]:
    """Return the start and the full size of the segment that holds this byte."""
    size = _SMALL_SEGMENT if position < _LARGE_SEGMENT else _LARGE_SEGMENT
    return position - position % size, size


def _opened(path: str) -> AbstractContextManager[BinaryIO]:
    if path == names.STDIN:
        return nullcontext(sys.stdin.buffer)
    return files.store_of(path).stream(path)


def copy(path: str, new_name: Callable[[], str]) -> str:
    """Copy a stream to its true end, and return the copy's location. Each try gets a location from `new_name`."""

    def once() -> str:
        with _opened(path) as stream, files.creating(new_name()) as file:
            file.writelines(iter(lambda: stream.read(1 << 20), b""))
        return file.location

    return files.store_of(path).with_retries(once)


class PipeCopier:
    """Copies a local stream to `location`.

    A short stream is copied at once. A long one `is_followed`: a thread writes its segments, until its end or `close`.
    """

    def __init__(self, path: str, location: str) -> None:
        self._path = path
        self.location = location
        self._closing = False
        self._error: Exception | None = None
        with ExitStack() as opened:
            self._stream = cast(io.BufferedReader, opened.enter_context(_opened(path)))
            head = self._stream.read(FOLLOWED_FROM)
            self.is_followed = len(head) == FOLLOWED_FROM
            if not self.is_followed:
                files.write_whole(location, head)
                return
            self._unwritten = memoryview(head)
            self._write_segment(0)
            self._thread = threading.Thread(target=self._copy_rest, args=(opened.pop_all(),), daemon=True)
        self._thread.start()

    def _next_chunks(self, size: int) -> Iterator[memoryview]:
        """Yield the next `size` bytes of the stream, or fewer at its end.

        This never blocks for long, because a thread that is inside a read of stdin would crash Python's exit.
        """
        poller = select.poll()
        can_poll = False
        with suppress(io.UnsupportedOperation):
            poller.register(self._stream, select.POLLIN)
            can_poll = True
        while size and not self._closing:
            if not self._unwritten:
                if can_poll and not poller.poll(100):
                    continue
                data = self._stream.read1(1 << 20)
                if not data:
                    return
                self._unwritten = memoryview(data)
            chunk = self._unwritten[:size]
            self._unwritten = self._unwritten[size:]
            size -= len(chunk)
            yield chunk
        if size:
            raise InputError("the job ended before its input did")

    def _write_segment(self, start: int) -> int | None:
        """Write the segment that starts here. Return where the next one starts, or None if this was the last."""
        _, size = _segment_at(start)
        name = f"{self.location}.{start}"
        store = files.store_of(name)
        # An object appears only when it is whole, but a local file must be renamed into place.
        with files.creating(name + ".new" if store.is_local else name) as file:
            file.writelines(self._next_chunks(size))
        if file.location != name:
            store.move(file.location, name)
        return start + size if file.size == size else None

    def _copy_rest(self, opened: ExitStack) -> None:
        try:
            with opened:
                start: int | None = _SMALL_SEGMENT
                while start is not None:
                    start = self._write_segment(start)
        except Exception as error:
            self._error = error
            files.remove(f"{self.location}.0")  # a lost segment tells followers of the failure, even on a full disk

    def check(self) -> None:
        """Raise the error that stopped the copying thread, if there was one."""
        if isinstance(self._error, MapReduceError):
            raise self._error
        if self._error is not None:
            raise InputError(f"cannot read {self._path}: {files.describe(self._error)}")

    def close(self) -> None:
        """Stop the copying thread of a followed stream, and wait for it."""
        self._closing = True
        self._thread.join()


class PipeFollower(io.RawIOBase):
    """Reads the segments that a PipeCopier writes, as one file. A read waits until its bytes have been copied."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._store = files.store_of(location)
        self._position = 0
        self._sizes: dict[int, int] = {}  # of the segments seen so far, by their start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = (0, self._position)  # for SEEK_SET and SEEK_CUR; the end is not known yet
        self._position = origins[whence] + offset
        return self._position

    def _segment(self, start: int) -> str:
        return f"{self._location}.{start}"

    def _wait_for_segment(self, start: int) -> int:
        """Return a segment's size, once it exists. Raise InputError if the first or one seen before is gone."""
        while True:
            size = self._sizes.get(start, files.size_of(self._segment(start)))
            if size is not None:
                return self._sizes.setdefault(start, size)
            if any(files.size_of(self._segment(earlier)) is None for earlier in {0, *self._sizes}):
                raise InputError(f"the copy of a pipe, {self._location}, is lost")
            time.sleep(_POLL_SECONDS)

    def readinto(self, buffer: Any) -> int:
        with streams.fetching(f"the copy of a pipe, {self._location}"):
            return self._fill(memoryview(buffer))

    def _fill(self, view: memoryview) -> int:
        done = 0
        while done < len(view):
            start, _ = _segment_at(self._position)
            offset = self._position - start
            size = self._wait_for_segment(start)
            wanted = min(len(view) - done, size - offset)
            if not wanted:
                break
            view[done : done + wanted] = self._store.read_range(self._segment(start), offset, offset + wanted, size)
            done += wanted
            self._position += wanted
        return done
