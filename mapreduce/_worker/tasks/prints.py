"""Where a task's stdout goes: a file with no name, until the attempt is accepted or dropped."""

import io
import os
from typing import Any, TextIO

from ..._fs import files
from ...errors import StorageError


class _Raw(io.FileIO):
    """A full disk is our failure, and not that of the code which printed."""

    broken: StorageError | None = None

    def write(self, data: Any) -> int:
        try:
            with files.writing_to("the file that keeps what tasks print", "tmp_dir"):
                return super().write(data)
        except StorageError as error:
            self.broken = error
            raise


class Prints:
    def __init__(self, descriptor: int, closefd: bool) -> None:
        """The descriptor was opened to append."""
        self.descriptor = descriptor
        self._raw = _Raw(descriptor, "a", closefd)
        self.stream: TextIO = io.TextIOWrapper(io.BufferedWriter(self._raw), "utf-8", "surrogateescape")

    def size(self) -> int:
        """Of all that has been printed, also by C code and by child processes."""
        if self._raw.closed:
            return os.fstat(self.descriptor).st_size
        self.stream.flush()
        if self._raw.broken is not None:  # and user code caught it
            raise self._raw.broken
        return os.lseek(self.descriptor, 0, os.SEEK_END)

    def cut(self, size: int) -> None:
        self._raw.broken = None
        os.ftruncate(self.descriptor, size)
