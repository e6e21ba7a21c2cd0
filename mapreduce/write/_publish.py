"""Check an output directory before any work, and put the accepted parts in it afterwards, all or nothing.

A new local directory is made beside its place, and renamed. Any other takes its parts by a handover.
`_SUCCESS` is empty, since people run `cat out/*`.
"""

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from .._os.cleanup import scratch
from .._os.cleanup.scratch import Scratch
from .._store import compression, files, handover, names
from ..errors import StorageError
from ._sink import DEFAULT_NAME, Sink

_MARKERS = {names.SUCCESS, names.PUBLISHING}
_LITTER = {".DS_Store"}  # a file browser's, not the user's


class Publisher:
    def __init__(self, sink: Sink, inputs: Iterable[str], own: Callable[[Callable[[], Scratch]], Scratch]) -> None:
        """`own` makes a directory, and sees to its removal."""
        self._sink, self._own = sink, own
        store = self._store = files.store_of(sink.directory)
        directory = self._directory = (
            store.canonical(sink.directory) if store.is_local else store.absolute(sink.directory)
        )
        with files.writing_to(directory, "output"):
            # Only a directory that has files can hold an input, which spares most jobs this look at each.
            if store.names_in(directory):
                inside = store.canonical(directory) + "/"
                for location in set(inputs):
                    if files.store_of(location).canonical(location).startswith(inside):
                        raise StorageError(f"the output {sink.directory} holds the input {location}; write elsewhere")
                with store.exclusively(directory):
                    self._earlier_files()
            is_new = store.is_local and not os.path.exists(directory)
            self.staging = self._new_staging(os.path.dirname(directory) if is_new else directory)
            if not store.is_local:
                self._rehearse()
            elif not is_new:
                with suppress(OSError):  # what a killed job left when the directory was new
                    scratch.sweep(os.path.dirname(directory), reachable=directory)

    def _new_staging(self, parent: str) -> str:
        return self._own(lambda: Scratch(parent, "output", names.STAGING_PREFIX)).path

    def _rehearse(self) -> None:
        """A store that cannot publish should say so before the work, and not after it."""
        files.write_whole(first := names.probe(self.staging), b"?", "output")
        self._store.move(first, second := names.probe(self.staging))
        self._store.delete(second)

    def _earlier_files(self) -> list[str]:
        """The parts that this job will replace. Raises if the directory is not this job's to fill."""
        if pending := handover.pending(self._directory):
            handover.complete(self._directory, pending)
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
        return parts

    def _possible_names(self) -> set[str]:
        name = self._sink.name
        bare = name.rpartition(".")[0] if compression.by_name(name) else name
        endings = "", ".parquet", *compression.EXTENSIONS.values()
        return {name, *(stem + end for stem in (bare, DEFAULT_NAME) for end in endings)}

    def _path(self, name: str) -> str:
        return names.join(self._directory, name)

    def publish(self, parts: Sequence[tuple[str, int]]) -> list[str]:
        """Returns the parts' final paths."""
        with files.writing_to(self._directory, "output"):
            staged = {self._sink.name.format(n): _stage(*part, self.staging) for n, part in enumerate(parts)}
            self._sink._reconcile(list(staged.values()))
            if os.path.dirname(self.staging) == self._directory:
                self._hand_over(staged, self.staging)
            else:
                self._rename_into_place(staged)
        return [names.join(self._sink.directory, name) for name in staged]

    def _rename_into_place(self, staged: dict[str, str]) -> None:
        store, whole = self._store, names.probe(self.staging)
        store.make_directory(whole)
        store.inherit_access(list(staged.values()), whole, earlier=())
        for name, path in staged.items():
            store.move(path, names.join(whole, name))
        store.put(names.join(whole, names.SUCCESS), b"")
        store.sync_directory(whole)
        try:
            store.move(whole, self._directory)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            inside = self._new_staging(self._directory)  # another job has made it since
            self._hand_over({name: files.adopt(names.join(whole, name), inside, "output") for name in staged}, inside)
        store.sync_directory(os.path.dirname(self._directory))

    def _hand_over(self, staged: dict[str, str], staging: str) -> None:
        with self._store.exclusively(self._directory):  # two jobs must not mix their parts
            earlier = self._earlier_files()
            self._store.inherit_access(list(staged.values()), self._directory, list(map(self._path, earlier)))
            parts = {name: (os.path.basename(path), files.stamp(path).size) for name, path in staged.items()}
            change = handover.Handover(
                os.path.basename(staging), parts, [name for name in earlier if name not in parts]
            )
            handover.commit(self._directory, change)
            handover.complete(self._directory, change)


def _run_of(series: str, present: set[str]) -> Iterator[str]:
    return takewhile(present.__contains__, map(series.format, range(len(present))))


def _stage(path: str, size: int, staging: str) -> str:
    if files.size_of(path) != size:
        raise StorageError(f"the finished part {path} was removed or changed before it could be published")
    return files.adopt(path, staging, "output")
