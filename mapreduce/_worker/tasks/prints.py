"""Capture a task's stdout in a file with no name, until the attempt is accepted or dropped."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from ..._fs import files
from ...errors import StorageError


class _PrintFile(io.FileIO):
    """A file that reports a full disk as our failure, and not that of the code which printed."""

    broken: StorageError | None = None

    def write(self, data: Any) -> int:
        try:
            with files.writing_to("the file that keeps what tasks print", "tmp_dir"):
                return super().write(data)
        except StorageError as error:
            self.broken = error
            raise


class _FlaggingBuffer(io.BufferedWriter):
    """A buffer that sets a flag at each write, so that compiled code can tell when it needs no flush."""

    def __init__(self, raw: _PrintFile, flag: bytearray) -> None:
        super().__init__(raw)
        self._flag = flag

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        finally:
            self._flag[0] = True


class Prints:
    """The file that holds what the current attempt has printed."""

    def __init__(self, descriptor: int, closefd: bool) -> None:
        """The descriptor must have been opened to append."""
        self.descriptor = descriptor
        self._raw = _PrintFile(descriptor, "a", closefd)
        self.has_unflushed = bytearray(1)  # a flag; it covers the stream's text only inside `flagging_all`
        self._text = io.TextIOWrapper(_FlaggingBuffer(self._raw, self.has_unflushed), "utf-8", "surrogateescape")
        self.stream: TextIO = self._text

    @contextmanager
    def flagging_all(self) -> Iterator[None]:
        """Make each print in the block set `has_unflushed` at once, which slows it a little."""
        self._set_write_through(True)
        try:
            yield
        finally:
            with suppress(StorageError):  # which `size` raises again
                self._set_write_through(False)

    def _set_write_through(self, is_on: bool) -> None:
        if not self._raw.closed:
            self._text.reconfigure(write_through=is_on)

    def size(self) -> int:
        """Flush, and return the size of all that has been printed, also by C code and by child processes."""
        self.has_unflushed[0] = False
        if self._raw.closed:
            return os.fstat(self.descriptor).st_size
        self.stream.flush()
        if self._raw.broken is not None:  # and user code caught it
            raise self._raw.broken
        return os.lseek(self.descriptor, 0, os.SEEK_END)

    def flushed_size(self) -> int:
        """Return the size of the file, without what Python has printed but not flushed."""
        return os.fstat(self.descriptor).st_size

    def cut(self, size: int) -> None:
        """Discard all but the first `size` bytes."""
        self._raw.broken = None
        os.ftruncate(self.descriptor, size)
