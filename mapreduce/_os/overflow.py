"""Room on disk for what a task cannot hold in memory."""

import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import BinaryIO, Self

from .._fs import files

OF_THIS_TASK: ContextVar[str] = ContextVar("scratch")  # the job's directory, where that is a local one


def local_scratch() -> str:
    from .cleanup.scratch import default_parent

    return OF_THIS_TASK.get("") or default_parent()


class Overflow:
    """Byte strings, in a file with no name."""

    def __init__(self) -> None:
        self._directory = ""
        self._file: BinaryIO | None = None
        self._ends: list[int] = []

    def add(self, data: bytes) -> None:
        import tempfile

        self._directory = self._directory or local_scratch()
        with files.writing_to(self._directory, "tmp_dir"):
            self._file = self._file or tempfile.TemporaryFile(dir=self._directory, buffering=0)
            rest = memoryview(data)
            while rest:
                rest = rest[os.pwrite(self._file.fileno(), rest, sum(self._ends[-1:]) + len(data) - len(rest)) :]
        self._ends.append(sum(self._ends[-1:]) + len(data))

    def __iter__(self) -> Iterator[bytes]:
        return self.starting_at(0)

    def starting_at(self, index: int) -> Iterator[bytes]:
        for at in range(index, len(self._ends)):
            start, end = self._ends[at - 1] if at else 0, self._ends[at]
            assert self._file is not None
            with files.writing_to(self._directory, "tmp_dir"):
                data = os.pread(self._file.fileno(), end - start, start)
            yield data

    def clear(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file, self._ends = None, []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()
