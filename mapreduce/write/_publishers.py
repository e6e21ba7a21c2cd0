"""Check one output, gather its parts, and prepare the move that commits it. `_publish.py` tells how these are used."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING

from .._commit import recovery, replacement
from .._fs import files, names
from .._os.cleanup import scratch
from .._os.cleanup.scratch import Scratch
from .._threads import overlapped
from ..errors import StorageError
from . import _overwrite, _publish_checks
from ._sink import Sink

if TYPE_CHECKING:
    from .._types.column_types import Columns

Part = tuple[str, int, str]  # a finished file's path and size, and its folder in the output
# Calls the given function to make a directory, and sees to it that the directory is removed when the job ends.
ScratchOwner = Callable[[Callable[[], Scratch]], Scratch]


def destination_of(sink: Sink) -> str:
    """Return where a sink writes, independent of the working directory, and with symbolic links resolved."""
    store = files.store_of(sink.directory)
    return store.canonical(sink.directory) if store.is_local else store.absolute(sink.directory)


class Publisher(ABC):
    """Checks one output, gathers its parts, and prepares the move that commits it."""

    staging: str  # the hidden directory in which parts wait for the commit

    def __init__(self, sink: Sink, inputs: Iterable[str], own_scratch: ScratchOwner) -> None:
        self._sink = sink
        self._own_scratch = own_scratch
        self._store = files.store_of(sink.directory)
        self.destination = destination_of(sink)
        self._staged: dict[str, str] = {}  # the path of each staged part, by its final name
        with self._explaining_os_errors():
            if self._store.is_local:
                self._recover_killed_jobs()
            self._check_destination(inputs)
            self._make_staging(self._staging_parent())
            if not self._store.is_local:
                self._probe_store()

    @property
    def lock_target(self) -> str:
        """The name under which jobs lock this output."""
        return self.destination

    def check_again(self, inputs: Iterable[str]) -> None:
        """Raise StorageError if the output may not be written by a job that also reads these inputs."""
        with self._explaining_os_errors():
            self._check_destination(inputs)

    def settle_columns(self, columns: "Columns", folder_summaries: Iterable[str]) -> "Columns":
        """Return the columns that a table's parts are to have, given those of its rows and each task's folders."""
        return columns

    def take(self, parts: Sequence[Part], may_link: bool) -> None:
        """Bring the accepted parts into the staging directory, and number them in order, from 0 in each folder.

        A part that lies elsewhere is copied, or hard-linked if `may_link` allows that.
        """
        with self._explaining_os_errors():
            staged_paths = overlapped(partial(self._stage_part, may_link=may_link), parts)
        folders = [folder for _, _, folder in parts]
        self._name_parts(zip(folders, staged_paths, strict=True), self._sink.name)
        some_differ_only_in_case = len({folder.lower() for folder in folders}) < len(set(folders))
        if some_differ_only_in_case and self._store_ignores_case():
            raise StorageError(
                f"the file system of {self._sink.directory} would mix up folders whose names differ only in case; "
                "make the values of `partition_by` lower case"
            )

    @abstractmethod
    def prepare(self) -> tuple[str, str]:
        """Check again, and do all that comes before the commit. Return the source and target of the commit's move."""

    def complete(self) -> None:  # noqa: B027
        """Do what follows the commit. This can be repeated."""

    @abstractmethod
    def final_paths(self) -> list[str]:
        """Return the paths of the published files, which start with the output's path as the sink has it."""

    @abstractmethod
    def _check_destination(self, inputs: Iterable[str]) -> None:
        """Raise StorageError if the job may not write this output."""

    @abstractmethod
    def _staging_parent(self) -> str:
        """Return the directory in which to make the staging directory."""

    def _explaining_os_errors(self) -> AbstractContextManager[None]:
        return files.writing_to(self.destination, "output")

    def _recover_killed_jobs(self) -> None:
        """Clean up after killed jobs, in and beside the output. One of them may have a commit to finish."""
        for directory in (os.path.dirname(self.destination), self.destination):
            with suppress(OSError):
                scratch.sweep(directory, reachable=self.destination)

    def _make_staging(self, parent: str) -> None:
        self.staging = self._own_scratch(lambda: Scratch(parent, "output", names.STAGING_PREFIX)).path

    def _probe_store(self) -> None:
        """Write, move and delete a small file, so that a store that cannot publish says so before the work."""
        source = names.probe(self.staging)
        files.write_whole(source, b"?", "output")
        target = names.probe(self.staging)
        self._store.move(source, target)
        self._store.delete(target)

    def _refuse_inputs(self, inputs: Iterable[str], verb: str) -> None:
        """Raise if the output is, or holds, one of the job's inputs. `verb` says which, for the message."""
        prefix = self._store.canonical(self.destination) + "/"
        for location in set(inputs):
            if (files.store_of(location).canonical(location) + "/").startswith(prefix):
                raise StorageError(f"the output {self._sink.directory} {verb} the input {location}; write elsewhere")

    def _stage_part(self, part: Part, may_link: bool) -> str:
        path, size, _ = part
        files.check_part(path, size)
        return files.adopt(path, self.staging, "output", may_link)

    def _name_parts(self, folders_and_paths: Iterable[tuple[str, str]], template: str) -> None:
        """Give the staged parts their final names, by formatting `template` with each one's number in its folder."""
        self._staged = {}
        part_counts = Counter[str]()
        for folder, path in folders_and_paths:
            self._staged[names.join(folder, template.format(part_counts[folder]))] = path
            part_counts[folder] += 1

    def _store_ignores_case(self) -> bool:
        parent, name = os.path.split(self.staging)
        return self._store.is_local and os.path.exists(names.join(parent, name.upper()))


class FilePublisher(Publisher):
    """Publishes an output that is a single file, by moving its one part to the destination."""

    def _check_destination(self, inputs: Iterable[str]) -> None:
        if not self._store.is_local:  # a local file system refuses a long name as soon as it is looked up
            parent, name = os.path.split(self.destination)
            _publish_checks.check_names(parent, [name])
        if self._replaceable_files():
            self._refuse_inputs(inputs, "is")

    def _staging_parent(self) -> str:
        return os.path.dirname(self.destination)

    def _replaceable_files(self) -> list[str]:
        """Return a list of the one file that this job will replace, if it exists. Raise if the job may not."""
        try:
            entry = self._store.look(self.destination)
        except FileNotFoundError:
            return []
        if entry.is_directory or (self._store.is_local and not os.path.isfile(self.destination)):
            raise StorageError(
                f"the output {self._sink.directory} exists, and is not a file. Move it, or write elsewhere"
            )
        if not self._sink.overwrite:
            raise StorageError(
                f"the output {self._sink.directory} exists. Set `overwrite` to replace it, as in "
                "write.table(path, overwrite=True) or a command's --overwrite, or write elsewhere"
            )
        return [self.destination]

    def prepare(self) -> tuple[str, str]:
        (staged,) = self._staged.values()
        self._store.inherit_access([staged], os.path.dirname(self.destination), self._replaceable_files())
        return staged, self.destination

    def final_paths(self) -> list[str]:
        return [self._sink.directory]


class DirectoryPublisher(Publisher):
    """Publishes a directory of parts.

    A new local directory is staged beside its destination, and renamed as a whole. Any other is staged inside the
    destination, and committed by the arrival of `_PUBLISHING`, after which `complete` moves the parts.
    """

    _replacement: replacement.Replacement | None = None

    @property
    def lock_target(self) -> str:
        return names.join(self.destination, names.PUBLISHING)

    def _check_destination(self, inputs: Iterable[str]) -> None:
        _publish_checks.check_names(self.destination, [self._sink.name.format(0), names.PUBLISHING])
        # Only a directory that has files can hold an input, so most jobs need not resolve the path of every input.
        if self._store.names_in(self.destination):
            self._check_existing(inputs)

    def _check_existing(self, inputs: Iterable[str]) -> None:
        """Raise StorageError if the job may not write in the directory, which is not empty."""
        self._refuse_inputs(inputs, "holds")
        with recovery.exclusive_access([self.lock_target]):
            self._replaceable_parts()

    def _staging_parent(self) -> str:
        if self._is_new_local_directory():
            return os.path.dirname(self.destination)
        return self.destination

    def _is_new_local_directory(self) -> bool:
        return self._store.is_local and not os.path.exists(self.destination)

    def _is_staged_inside(self) -> bool:
        return os.path.dirname(self.staging) == self.destination

    def _replaceable_parts(self) -> list[str]:
        """Return the earlier output's parts. Raise unless this job's parts can take their place."""
        earlier = _overwrite.replaceable_parts(self.destination, self._sink)
        if self._store.is_local:
            _publish_checks.check_permissions(self.destination, self._staged, earlier)
        return earlier

    def needs_restaging(self) -> bool:
        """Return whether the directory was to be a new one, but something else has made it since."""
        return not self._is_staged_inside() and not self._is_new_local_directory()

    def restage_inside(self) -> None:
        """Bring the parts into a new staging directory inside the destination, from where they can replace others."""
        self._make_staging(self.destination)
        self._staged = {name: files.adopt(path, self.staging, "output") for name, path in self._staged.items()}

    def prepare(self) -> tuple[str, str]:
        _publish_checks.check_names(self.destination, self._staged)
        if self._is_staged_inside():
            self._replacement = self._plan_replacement()
            return replacement.prepare(self.destination, self._replacement), self.lock_target
        return self._build_new_directory(), self.destination

    def _plan_replacement(self) -> replacement.Replacement:
        """Check the directory again, and return the list of the new parts and the obsolete ones."""
        earlier = self._replaceable_parts()
        return self._replacement_of(earlier, similar_parts=earlier)

    def _replacement_of(self, earlier: list[str], similar_parts: list[str]) -> replacement.Replacement:
        """Return the replacement of `earlier` files by the staged parts, made no more open than `similar_parts`."""
        similar_paths = [names.join(self.destination, name) for name in similar_parts]
        self._store.inherit_access(list(self._staged.values()), self.destination, similar_paths)
        sizes = overlapped(lambda path: files.version_of(path).size, self._staged.values())
        parts = {}
        for (name, path), size in zip(self._staged.items(), sizes, strict=True):
            parts[name] = (os.path.basename(path), size)
        obsolete = [name for name in earlier if name not in parts]
        return replacement.Replacement(os.path.basename(self.staging), parts, obsolete)

    def _build_new_directory(self) -> str:
        """Lay out the complete output in a directory inside the staging directory, and return its path."""
        store = self._store
        root = names.probe(self.staging)
        folders = [names.join(root, folder) for folder in replacement.folders_of(self._staged)]
        folders.append(root)
        for folder in folders:
            store.make_directory(folder)
        store.inherit_access(list(self._staged.values()), root, earlier=())
        for name, path in self._staged.items():
            store.move(path, names.join(root, name))
        store.put(names.join(root, names.SUCCESS), b"")
        overlapped(store.sync_directory, folders)
        return root

    def complete(self) -> None:
        if self._replacement is not None:
            replacement.complete(self.destination, self._replacement)

    def final_paths(self) -> list[str]:
        return [names.join(self._sink.directory, name) for name in self._staged]
