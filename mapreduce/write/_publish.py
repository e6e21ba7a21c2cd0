"""Check an output directory before any work, and move the accepted parts into it afterwards.

`_SUCCESS` is the commit, and lists the parts. While parts are being moved, `_PUBLISHING` stands in
its place and lists old and new ones, so that a later job can tell our remains from a user's files.
"""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from .._storage import files, names
from .._storage.scratch import Scratch
from ..errors import StorageError
from ._sink import Sink

FORMAT = 1
_LITTER = {".DS_Store"}  # a file browser's, not the user's


class Publisher:
    def __init__(self, sink: Sink, inputs: Iterable[str]) -> None:
        self._sink = sink
        self._directory = files.absolute(sink.directory)
        if not files.is_url(self._directory):
            self._directory = os.path.realpath(self._directory)
        for location in set(inputs):
            real = location if files.is_url(location) else os.path.realpath(location)
            if real.startswith(self._directory + "/"):
                raise StorageError(f"the output {sink.directory} holds the input {location}; write elsewhere")
        with files.writing_to(self._directory, "output"):
            self._earlier_files()

    def make_staging(self) -> Scratch:
        """Beside the output, so that publishing is a rename. Inside it, where only that would be."""
        directory, parent = self._directory, os.path.dirname(self._directory)
        inside = files.is_url(directory) or (
            os.path.isdir(directory) and (os.path.ismount(directory) or not os.access(parent, os.W_OK))
        )
        return Scratch(directory if inside else parent, "output", names.STAGING_PREFIX)

    def _earlier_files(self) -> set[str]:
        """The parts that this job will replace. Raises if the directory is not this job's to fill."""
        shown = self._sink.directory
        present = {n for n in files.names_in(self._directory) if not n.startswith(names.STAGING_PREFIX)} - _LITTER
        ours = {name for marker in (names.SUCCESS, names.PUBLISHING) for name in self._listed_in(marker, present)}
        if foreign := sorted(present - ours):
            raise StorageError(
                f"the output directory {shown} is not empty: it holds {foreign[0]!r}, which no job wrote. "
                "Move that away, or write elsewhere"
            )
        if names.SUCCESS in present and not self._sink.overwrite:
            raise StorageError(
                f"the output directory {shown} is not empty: it holds an earlier job's output. "
                "Set `overwrite` to replace it, or write elsewhere"
            )
        return present - {names.SUCCESS, names.PUBLISHING}

    def _listed_in(self, marker: str, present: set[str]) -> list[str]:
        if marker in present:
            with suppress(ValueError, KeyError, TypeError):
                listing = json.loads(files.read_whole(self._path(marker)))
                if listing["mapreduce_output"] == FORMAT:
                    return [marker, *listing["parts"]]
        return []

    def _path(self, name: str) -> str:
        return names.join(self._directory, name)

    def publish(self, parts: Sequence[tuple[str, int]], staging: str) -> list[str]:
        """Returns the parts' final paths."""
        final = [self._sink.name.format(number) for number in range(len(parts))]
        with files.writing_to(self._directory, "output"):
            staged = [_stage(path, size, staging) for path, size in parts]
            self._sink._reconcile(staged)
            files.make_directory(self._directory)
            with _exclusively(self._directory):
                earlier = self._earlier_files()
                self._mark(names.PUBLISHING, sorted(earlier.union(final)), staging)
                files.delete(self._path(names.SUCCESS))
                files.sync_directory(self._directory)
                for path, name in zip(staged, final, strict=True):
                    files.move(path, self._path(name))
                for name in earlier.difference(final):
                    files.delete(self._path(name))
                files.sync_directory(self._directory)
                self._mark(names.SUCCESS, final, staging)
                files.delete(self._path(names.PUBLISHING))
                files.sync_directory(self._directory)
        return [names.join(self._sink.directory, name) for name in final]

    def _mark(self, marker: str, parts: list[str], staging: str) -> None:
        draft = names.join(staging, marker)
        files.write_whole(draft, json.dumps({"mapreduce_output": FORMAT, "parts": parts}).encode(), "output", True)
        files.move(draft, self._path(marker))


def _stage(path: str, size: int, staging: str) -> str:
    if files.size_of(path) != size:
        raise StorageError(f"the finished part {path} was removed or changed before it could be published")
    return files.adopt(path, staging, "output")


@contextmanager
def _exclusively(directory: str) -> Iterator[None]:
    """Two jobs that both found the directory empty must not mix their parts in it."""
    if files.is_url(directory):
        yield
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a directory
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
