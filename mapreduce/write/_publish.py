"""Check an output directory before any work, and move the accepted parts into it afterwards.

`_SUCCESS` is the commit. It is empty, since people run `cat out/*`. While parts are being moved,
`_PUBLISHING` stands in its place, so that a later job can tell our remains from a user's files.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import filterfalse, takewhile

from .._os import locks
from .._os.cleanup.scratch import Scratch
from .._store import files, names, streams
from ..errors import StorageError
from ._sink import DEFAULT_NAME, Sink

_MARKERS = {names.SUCCESS, names.PUBLISHING}
_LITTER = {".DS_Store"}  # a file browser's, not the user's


class Publisher:
    def __init__(self, sink: Sink, inputs: Iterable[str], own: Callable[[Callable[[], Scratch]], Scratch]) -> None:
        """`own` makes a directory, and sees to its removal."""
        self._sink = sink
        store = self._store = files.store_of(sink.directory)
        self._directory = store.canonical(sink.directory) if store.is_local else store.absolute(sink.directory)
        with files.writing_to(self._directory, "output"):
            # Only a directory that has files can hold an input, which spares most jobs this look at each.
            inside = store.canonical(self._directory) + "/"
            for location in set(inputs) if store.names_in(self._directory) else ():
                if files.store_of(location).canonical(location).startswith(inside):
                    raise StorageError(f"the output {sink.directory} holds the input {location}; write elsewhere")
            self._earlier_files()
        self.staging = own(self._make_staging).path

    def _make_staging(self) -> Scratch:
        """Beside the output, so that publishing is a rename. Inside it, where only that would be."""
        directory, parent = self._directory, os.path.dirname(self._directory)
        inside = not self._store.is_local or (
            os.path.isdir(directory) and (os.path.ismount(directory) or not os.access(parent, os.W_OK))
        )
        return Scratch(directory if inside else parent, "output", names.STAGING_PREFIX)

    def _earlier_files(self) -> list[str]:
        """The parts that this job will replace, last first. Raises if the directory is not this job's to fill."""
        shown = self._sink.directory
        present = {n for n in self._store.names_in(self._directory) if not n.startswith(names.STAGING_PREFIX)} - _LITTER
        markers = {name for name in present & _MARKERS if files.size_of(self._path(name)) == 0}
        parts = [name for series in self._possible_names() if markers for name in _run_of(series, present)]
        if foreign := sorted(present - markers - set(parts)):
            raise StorageError(
                f"the output directory {shown} is not empty: it holds {foreign[0]!r}, which is no part of an "
                "earlier job's output. Move that away, or write elsewhere"
            )
        if names.SUCCESS in present and not self._sink.overwrite:
            raise StorageError(
                f"the output directory {shown} is not empty: it holds an earlier job's output. "
                "Set `overwrite` to replace it, or write elsewhere"
            )
        return parts[::-1]

    def _possible_names(self) -> set[str]:
        name = self._sink.name
        bare = name.rpartition(".")[0] if streams.compression_of(name) else name
        return {name, *(stem + end for stem in (bare, DEFAULT_NAME) for end in ("", *streams.EXTENSIONS.values()))}

    def _path(self, name: str) -> str:
        return names.join(self._directory, name)

    def publish(self, parts: Sequence[tuple[str, int]]) -> list[str]:
        """Returns the parts' final paths."""
        store = self._store
        final = [self._sink.name.format(number) for number in range(len(parts))]
        with files.writing_to(self._directory, "output"):
            staged = [_stage(path, size, self.staging) for path, size in parts]
            self._sink._reconcile(staged)
            store.make_directory(self._directory)
            # Two jobs that both found the directory empty must not mix their parts in it.
            with locks.exclusively(self._directory) if store.is_local else nullcontext():
                earlier = self._earlier_files()
                store.put(self._path(names.PUBLISHING), b"")
                store.delete(self._path(names.SUCCESS))
                store.sync_directory(self._directory)
                # In this order, the parts that are there always count up from 0 without a gap.
                for path, name in zip(staged, final, strict=True):
                    store.move(path, self._path(name))
                for name in filterfalse(set(final).__contains__, earlier):
                    store.delete(self._path(name))
                store.sync_directory(self._directory)
                store.move(self._path(names.PUBLISHING), self._path(names.SUCCESS))
                store.sync_directory(self._directory)
        return [names.join(self._sink.directory, name) for name in final]


def _run_of(series: str, present: set[str]) -> Iterator[str]:
    return takewhile(present.__contains__, map(series.format, range(len(present))))


def _stage(path: str, size: int, staging: str) -> str:
    if files.size_of(path) != size:
        raise StorageError(f"the finished part {path} was removed or changed before it could be published")
    return files.adopt(path, staging, "output")
