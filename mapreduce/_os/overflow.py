"""Keep on disk what a task cannot hold in memory."""

import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import BinaryIO, Self

from .._fs import files

TASK_SCRATCH: ContextVar[str] = ContextVar("scratch")  # the job's directory, where that is a local one


def local_scratch() -> str:
    """Return a local directory for the current task's temporary files."""
    from .cleanup.scratch import default_parent

    return TASK_SCRATCH.get("") or default_parent()


class OverflowFile:
    """Holds a list of byte strings in a temporary file, which has no name and is made on first use."""

    def __init__(self) -> None:
        self._directory = ""
        self._file: BinaryIO | None = None
        self._ends: list[int] = []  # where each string ends in the file

    def add(self, data: bytes | memoryview) -> None:
        """Append a byte string. Raise StorageError if the disk refuses it."""
        import tempfile

        if not self._directory:
            self._directory = local_scratch()
        position = self._ends[-1] if self._ends else 0
        with files.writing_to(self._directory, "tmp_dir"):
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._directory, buffering=0)
            rest = memoryview(data)
            while rest:
                written = os.pwrite(self._file.fileno(), rest, position)
                rest = rest[written:]
                position += written
        self._ends.append(position)

    def __iter__(self) -> Iterator[bytes]:
        return self.starting_at(0)

    def starting_at(self, index: int) -> Iterator[bytes]:
        """Yield the byte strings in order, from the one with this index on."""
        for current in range(index, len(self._ends)):
            start = self._ends[current - 1] if current else 0
            end = self._ends[current]
            assert self._file is not None
            with files.writing_to(self._directory, "tmp_dir"):
                data = os.pread(self._file.fileno(), end - start, start)
            yield data

    def clear(self) -> None:
        """Drop all the byte strings, and free their space."""
        if self._file is not None:
            self._file.close()
            self._file = None
            self._ends = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()
