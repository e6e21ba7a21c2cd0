"""Keep a listing from mixing an output's old parts with its new ones. `_commit/replacement.py` describes the commit.

A listing reads one directory after another, while a job may be publishing. So it notes the markers of each output that
it looks into, and starts again if they have changed by its end. If a job was killed after its commit, the listing shows
the output as it will be once that commit is finished.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from .._fs import names
from .._fs.base import DirectoryEntry, FileVersion, Store
from ..errors import InputError

if TYPE_CHECKING:
    from .._commit.replacement import Replacement


class Unsettled(Exception):
    """An output is being published, so the listing must be made again."""


class OutputWatch:
    """Follows the outputs that one listing meets. With `can_wait`, it gives up at one that is being published."""

    def __init__(self, store: Store, can_wait: bool) -> None:
        self._store = store
        self._can_wait = can_wait
        self._markers: dict[str, FileVersion | None] = {}  # by location; None for one that did not exist
        # For each directory in a half-published output: that output's commit, and the directory's path in it.
        self._commits: dict[str, tuple[_UnfinishedCommit, str]] = {}
        self.saw_output = False

    def has_changed(self) -> bool:
        """Return whether a job has begun to publish one of the outputs since the listing looked into it."""
        for location, before in self._markers.items():
            now = self._version_of(location)
            if (before and (before.size, before.version)) != (now and (now.size, now.version)):
                return True
        return False

    def look_above(self, root: str) -> bool:
        """Watch the table that a folder such as `sales/day=1` is in. Return whether that is half published."""
        if not _may_be_updated(root):
            return False
        directory = root.rstrip("/")
        folder = ""
        while "=" in os.path.basename(directory):
            directory, name = os.path.split(directory)
            folder = f"{name}/{folder}".rstrip("/")
            success = self._version_of(names.join(directory, names.SUCCESS))
            if self._version_of(names.join(directory, names.PUBLISHING)) is not None:
                commit = self._unfinished_commit(directory, has_success=success is not None)
                if commit is not None:
                    self._commits[root] = commit, folder
                    return True
            if success is None:
                self._watch_for_first_commit(directory)
            else:
                self._markers[names.join(directory, names.SUCCESS)] = success
        return False

    def committed_entries(self, directory: DirectoryEntry, listed: Sequence[DirectoryEntry]) -> list[DirectoryEntry]:
        """Return a directory's entries as they are once its output is whole, given those that the store listed."""
        entries = list(listed)
        if directory.path in self._commits:
            entries = self._applied(*self._commits[directory.path], directory, entries)
        markers = {entry.name: entry for entry in entries if entry.name in (names.SUCCESS, names.PUBLISHING)}
        self.saw_output |= bool(markers)
        if names.PUBLISHING in markers:
            commit = self._unfinished_commit(directory.path, has_success=names.SUCCESS in markers)
            if commit is not None:
                return self._applied(commit, "", directory, entries)
        if names.SUCCESS in markers:
            marker = self._store.input_file(markers[names.SUCCESS], named=False)
            if marker is not None and marker.stamp is not None:
                self._markers[marker.location] = marker.stamp
        elif _is_top_of_table(directory, entries) and _may_be_updated(directory.path):
            self._watch_for_first_commit(directory.path)
        return entries

    def _watch_for_first_commit(self, directory: str) -> None:
        """Watch a table that has no marker, as when another tool wrote it. An update brings these two, in turn."""
        for name in (names.PUBLISHING, names.SUCCESS):
            self._markers[names.join(directory, name)] = None

    def _version_of(self, location: str) -> FileVersion | None:
        try:
            return self._store.version_of(location)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError:  # which is how a bucket with a narrow policy answers for a file that it lacks
            if self._markers.get(location) is not None:
                raise
            return None

    def _unfinished_commit(self, directory: str, has_success: bool) -> "_UnfinishedCommit | None":
        """Return the commit that a directory's `_PUBLISHING` holds, or None if the output is whole."""
        from .._commit import replacement

        pending = replacement.pending(directory)
        if pending is None and has_success:
            return None
        if self._can_wait:
            raise Unsettled
        if pending is None:
            raise InputError(f"{directory} is the output of a job that did not finish; run that job again")
        marker = names.join(directory, names.PUBLISHING)
        self._markers[marker] = self._store.version_of(marker)
        return _UnfinishedCommit(pending, replacement.part_locations(directory, pending))

    def _applied(
        self, commit: "_UnfinishedCommit", folder: str, directory: DirectoryEntry, listed: Iterable[DirectoryEntry]
    ) -> list[DirectoryEntry]:
        """Return the entries of one folder of a half-published output, and remember its subfolders."""
        entries = {entry.name: entry for entry in listed if commit.keeps(names.join(folder, entry.name))}
        for name, location in commit.new_entries[folder].items():
            path = self._store.join(directory.path, name)
            identity = self._store.join(directory.identity, name)
            if location is None:
                entries.setdefault(name, DirectoryEntry(path, name, identity, is_directory=True))
            else:
                entries[name] = DirectoryEntry(
                    path, name, identity, is_directory=False, stored_at=location, needs_examining=True
                )
        for entry in entries.values():
            if entry.is_directory:
                self._commits[entry.path] = commit, names.join(folder, entry.name)
        return list(entries.values())


class _UnfinishedCommit:
    """Describes what a commit adds to each folder of its output, and what it keeps."""

    def __init__(self, replacement: "Replacement", locations: dict[str, str]) -> None:
        self._keeps_other_parts = replacement.keeps_other_parts
        self._obsolete = set(replacement.obsolete)
        # For each folder, where each of its new parts is now, and None for each subfolder that leads to one.
        self.new_entries: dict[str, dict[str, str | None]] = defaultdict(dict)
        for path, location in locations.items():
            folder, name = os.path.split(path)
            self.new_entries[folder][name] = location
            while folder:
                folder, name = os.path.split(folder)
                self.new_entries[folder][name] = None

    def keeps(self, path: str) -> bool:
        """Return whether a file or folder that is in the output now is also in the new one."""
        return self._keeps_other_parts and path not in self._obsolete


def _is_top_of_table(directory: DirectoryEntry, entries: Iterable[DirectoryEntry]) -> bool:
    is_partition = "=" in os.path.basename(directory.path.rstrip("/"))
    return not is_partition and any(entry.is_directory and "=" in entry.name for entry in entries)


def _may_be_updated(location: str) -> bool:
    """Return whether a job could write there. It cannot on the web or in an archive, where requests cost more."""
    return "::" not in location and not location.lower().startswith(("http://", "https://"))
