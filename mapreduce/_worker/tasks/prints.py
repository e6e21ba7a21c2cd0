"""Capture a task's stdout in a file with no name, until the attempt is accepted or dropped."""

import io
import os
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


class Prints:
    """The file that holds what the current attempt has printed."""

    def __init__(self, descriptor: int, closefd: bool) -> None:
        """The descriptor must have been opened to append."""
        self.descriptor = descriptor
        self._raw = _PrintFile(descriptor, "a", closefd)
        self.stream: TextIO = io.TextIOWrapper(io.BufferedWriter(self._raw), "utf-8", "surrogateescape")

    def size(self) -> int:
        """Flush, and return the size of all that has been printed, also by C code and by child processes."""
        if self._raw.closed:
            return os.fstat(self.descriptor).st_size
        self.stream.flush()
        if self._raw.broken is not None:  # and user code caught it
            raise self._raw.broken
        return os.lseek(self.descriptor, 0, os.SEEK_END)

    def cut(self, size: int) -> None:
        """Discard all but the first `size` bytes."""
        self._raw.broken = None
        os.ftruncate(self.descriptor, size)
