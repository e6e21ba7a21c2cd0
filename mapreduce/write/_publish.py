"""Check a job's outputs before any work, and put the accepted parts in them afterwards, all or nothing.

A file, or a new local directory, is made beside its place and renamed. Any other directory takes its parts by a
handover. `_SUCCESS` is empty, since people run `cat out/*`.
"""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial

from .._commit import recovery, replacement
from .._commit.protocol import commit
from .._fs import files, names
from .._os.cleanup import scratch
from .._os.cleanup.scratch import Scratch
from .._threads import overlapped
from ..errors import StorageError
from . import _overwrite, _publish_checks
from ._sink import Sink

Part = tuple[str, int, str]  # a finished file's path and size, and its folder in the output
Own = Callable[[Callable[[], Scratch]], Scratch]  # makes a directory, and sees to its removal


class Publisher(ABC):
    staging: str

    def __init__(self, sink: Sink, inputs: Iterable[str], own: Own) -> None:
        self._sink, self._own = sink, own
        store = self._store = files.store_of(sink.directory)
        self.place = store.canonical(sink.directory) if store.is_local else store.absolute(sink.directory)
        self._staged: dict[str, str] = {}  # by final name
        with self.reporting():
            for directory in (os.path.dirname(self.place), self.place) if store.is_local else ():
                with suppress(OSError):  # a killed job may have a commit to finish
                    scratch.sweep(directory, reachable=self.place)
            self._check(inputs)
            if not store.is_local:
                self._rehearse()

    def reporting(self) -> AbstractContextManager[None]:
        return files.writing_to(self.place, "output")

    def _new_staging(self, parent: str) -> None:
        self.staging = self._own(lambda: Scratch(parent, "output", names.STAGING_PREFIX)).path

    def _rehearse(self) -> None:
        """A store that cannot publish should say so before the work, and not after it."""
        files.write_whole(first := names.probe(self.staging), b"?", "output")
        self._store.move(first, second := names.probe(self.staging))
        self._store.delete(second)

    def _refuse_inputs(self, inputs: Iterable[str], verb: str) -> None:
        inside = self._store.canonical(self.place) + "/"
        for location in set(inputs):
            if (files.store_of(location).canonical(location) + "/").startswith(inside):
                raise StorageError(f"the output {self._sink.directory} {verb} the input {location}; write elsewhere")

    def take(self, parts: Sequence[Part], may_link: bool) -> None:
        numbers = Counter[str]()
        with self.reporting():
            staged = overlapped(partial(self._stage, may_link), parts)
        for path, (_, _, folder) in zip(staged, parts, strict=True):
            self._staged[names.join(folder, self._sink.name.format(numbers[folder]))] = path
            numbers[folder] += 1
        if len({folder.lower() for folder in numbers}) < len(numbers) and self._ignores_case():
            raise StorageError(
                f"the file system of {self._sink.directory} would mix up folders whose names differ only in case; "
                "make the values of `partition_by` lower case"
            )

    def _stage(self, may_link: bool, part: Part) -> str:
        files.check_part(*part[:2])
        return files.adopt(part[0], self.staging, "output", may_link)

    def _ignores_case(self) -> bool:
        parent, name = os.path.split(self.staging)
        return self._store.is_local and os.path.exists(names.join(parent, name.upper()))

    @property
    def lock_target(self) -> str:
        """The name under which jobs lock this output."""
        return self.place

    @abstractmethod
    def _check(self, inputs: Iterable[str]) -> None:
        """Also makes `staging`."""

    @abstractmethod
    def prepare(self) -> tuple[str, str]:
        """Check again, and do all that comes before the commit. Return the source and target of its move."""

    def complete(self) -> None:  # noqa: B027
        """Do what follows the commit. This can be repeated."""

    @abstractmethod
    def final_paths(self) -> list[str]: ...


class _File(Publisher):
    def _check(self, inputs: Iterable[str]) -> None:
        if not self._store.is_local:  # a file system refuses a long name as soon as it is looked up
            _publish_checks.check_names(os.path.dirname(self.place), [os.path.basename(self.place)])
        if self._earlier():
            self._refuse_inputs(inputs, "is")
        self._new_staging(os.path.dirname(self.place))

    def _earlier(self) -> list[str]:
        try:
            entry = self._store.look(self.place)
        except FileNotFoundError:
            return []
        if entry.is_directory or (self._store.is_local and not os.path.isfile(self.place)):
            raise StorageError(
                f"the output {self._sink.directory} exists, and is not a file. Move it, or write elsewhere"
            )
        if not self._sink.overwrite:
            raise StorageError(
                f"the output {self._sink.directory} exists. Set `overwrite` to replace it, or write elsewhere"
            )
        return [self.place]

    def prepare(self) -> tuple[str, str]:
        (staged,) = self._staged.values()
        self._store.inherit_access([staged], os.path.dirname(self.place), self._earlier())
        return staged, self.place

    def final_paths(self) -> list[str]:
        return [self._sink.directory]


class _Directory(Publisher):
    _change: replacement.Replacement | None = None

    def _is_new(self) -> bool:
        return self._store.is_local and not os.path.exists(self.place)

    @property
    def lock_target(self) -> str:
        return names.join(self.place, names.PUBLISHING)

    def _check(self, inputs: Iterable[str]) -> None:
        _publish_checks.check_names(self.place, [self._sink.name.format(0), names.PUBLISHING])
        # Only a directory that has files can hold an input, which spares most jobs this look at each.
        if self._store.names_in(self.place):
            self._refuse_inputs(inputs, "holds")
            with recovery.exclusive_access([self.lock_target]):
                self._replaceable_parts()
        self._new_staging(os.path.dirname(self.place) if self._is_new() else self.place)

    def _replaceable_parts(self) -> list[str]:
        """Return the earlier output's parts. Raise unless this job's own can take their place."""
        earlier = _overwrite.parts_in(self.place, self._sink)
        if self._store.is_local:
            _publish_checks.check_permissions(self.place, self._staged, earlier)
        return earlier

    def _is_inside(self) -> bool:
        return os.path.dirname(self.staging) == self.place

    def is_displaced(self) -> bool:
        """Return whether the directory was to be a new one, but something else has made it since."""
        return not self._is_inside() and not self._is_new()

    def stage_inside(self) -> None:
        """Bring the parts into the directory, for a handover."""
        self._new_staging(self.place)
        self._staged = {name: files.adopt(path, self.staging, "output") for name, path in self._staged.items()}

    def prepare(self) -> tuple[str, str]:
        _publish_checks.check_names(self.place, self._staged)
        if not self._is_inside():
            return self._make_whole(), self.place
        earlier, staged = self._replaceable_parts(), self._staged
        self._store.inherit_access(list(staged.values()), self.place, [names.join(self.place, it) for it in earlier])
        sizes = overlapped(lambda path: files.stamp(path).size, staged.values())
        parts = {name: (os.path.basename(staged[name]), size) for name, size in zip(staged, sizes, strict=True)}
        obsolete = [name for name in earlier if name not in parts]
        self._change = replacement.Replacement(os.path.basename(self.staging), parts, obsolete)
        return replacement.prepare(self.place, self._change), self.lock_target

    def _make_whole(self) -> str:
        store, whole = self._store, names.probe(self.staging)
        folders = [*(names.join(whole, folder) for folder in replacement.folders_of(self._staged)), whole]
        for folder in folders:
            store.make_directory(folder)
        store.inherit_access(list(self._staged.values()), whole, earlier=())
        for name, path in self._staged.items():
            store.move(path, names.join(whole, name))
        store.put(names.join(whole, names.SUCCESS), b"")
        for folder in folders:
            store.sync_directory(folder)
        return whole

    def complete(self) -> None:
        if self._change is not None:
            replacement.complete(self.place, self._change)

    def final_paths(self) -> list[str]:
        return [names.join(self._sink.directory, name) for name in self._staged]


def publisher_for(sink: Sink, inputs: Iterable[str], own: Own) -> Publisher:
    return (_File if sink._is_one_file else _Directory)(sink, inputs, own)


def publish(publishers: list[Publisher]) -> dict[Publisher, list[str]]:
    """Commit the parts that the publishers have taken, and return their final paths."""

    def complete() -> None:
        for publisher in publishers:
            publisher.complete()

    with files.writing_to(" or ".join(publisher.place for publisher in publishers), "output"):
        while True:
            with recovery.exclusive_access([publisher.lock_target for publisher in publishers]):
                displaced = [each for each in publishers if isinstance(each, _Directory) and each.is_displaced()]
                if not displaced:
                    commit([publisher.prepare() for publisher in publishers], complete)
                    return {publisher: publisher.final_paths() for publisher in publishers}
            for directory in displaced:
                directory.stage_inside()
