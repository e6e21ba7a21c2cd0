"""Find where a job's partitions go in an existing table, which files they replace, and one part that stays.

Any tool may have written the table. So a part is known by its extension alone, and a folder by the value that it names.
"""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ..._compression import compressors
from ..._fs import files, hidden, names
from ..._fs.base import DirectoryEntry
from ..._threads import overlapped
from ..._types import hive
from ..._types.folder_values import WrittenFolders
from ...errors import StorageError
from .._table.sinks import Table
from .formats import read_schema

_EXTENSIONS = {
    "parquet": (".parquet", ".parq", ".pq"),
    "csv": (".csv",),
    "tsv": (".tsv", ".csv"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
}
# A table with one of these is what its log says, and would not show files that are added beside the log.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "_spark_metadata": "Spark's streaming"}
_PARQUET_SUMMARY = "_metadata"  # lists the row groups of all parts, so any update makes it wrong
_FIRST_PART = re.compile(r"part-00000\.")


class Changes(NamedTuple):
    """Describes what an update does to a table. Paths are relative to the table's directory."""

    places: dict[str, str]  # for each folder that the job writes, the one that takes its parts, which may exist
    replaced: list[str]  # the old parts to remove
    companions: list[str]  # files that describe those parts, such as Hadoop's checksums, and go with them
    kept_part: str | None  # None if the table keeps no part


def extension_of(name: str) -> str:
    """Return the extension that shows a file's format, such as ".json" for `data.json.gz`."""
    stem = name.rpartition(".")[0] if compressors.by_name(name) else name
    return os.path.splitext(stem)[1].lower()


class Layout:
    """Looks at a table as it is now, and lists each folder at most once. The caller holds the table's lock."""

    def __init__(self, directory: str, table: Table, written: WrittenFolders) -> None:
        self._directory = directory
        self._table = table
        self._written = written
        self._store = files.store_of(directory)
        self._listings: dict[str, dict[str, DirectoryEntry]] = {}
        self._names_by_value: dict[str, dict[Hashable, list[str]]] = {}  # of the subfolders, for each folder

    def changes(self) -> Changes:
        """Return what the update does. Raise StorageError if the directory is not a table that the job can update."""
        self._check_markers()
        places = {}
        replaced_folders: set[str] = set()
        example = next(self._kept_parts("", replaced_folders), None)
        for folder in self._written.paths:
            places[folder], spellings = self._find(folder, example)
            replaced_folders.update(spellings)
        replaced = [name for parts in overlapped(self._parts_to_replace, sorted(replaced_folders)) for name in parts]
        kept_part = next(self._kept_parts("", replaced_folders), None)
        replaced += self._empty_parts()
        summaries = [_PARQUET_SUMMARY] if places and _PARQUET_SUMMARY in self._list("") else []
        return Changes(places, replaced, summaries + self._checksums_of(replaced + summaries), kept_part)

    def _refusal(self, reason: str, advice: str) -> StorageError:
        return StorageError(f"cannot replace partitions of {self._table.directory}: {reason}. {advice}")

    def _check_markers(self) -> None:
        present = self._list("")
        for name, tool in _LOGS.items():
            if name in present:
                raise self._refusal(f"it is a table of {tool}, with the log {name}", "Update it with that tool")
        if names.PUBLISHING in present and names.SUCCESS not in present:
            raise self._refusal("it is the output of a job that did not finish", "Write the whole table again")

    def _list(self, folder: str) -> dict[str, DirectoryEntry]:
        """Return all entries of a folder, by name."""
        if folder not in self._listings:
            path = names.join(self._directory, folder).rstrip("/")
            entries = self._store.entries(DirectoryEntry(path, "", path, is_directory=True), deep=False)
            self._listings[folder] = {entry.name: entry for entry in entries}
        return self._listings[folder]

    def _visible(self, folder: str) -> list[DirectoryEntry]:
        """Return the entries of a folder that readers take for data, in order of their names."""
        return [entry for name, entry in sorted(self._list(folder).items()) if not hidden.is_hidden(name)]

    def _subfolders(self, folder: str) -> dict[Hashable, list[str]]:
        """Return the names in a folder above the partitions, by their values. Raise if one is of another column."""
        if folder not in self._names_by_value:
            level = _depth(folder)
            by_value = defaultdict(list)
            for entry in self._visible(folder):
                if entry.is_directory and hive.parse(entry.name)[0] == self._table._partition_by[level]:
                    by_value[self._written.value_of(entry.name, level)].append(entry.name)
                elif folder or not self._is_empty_part(entry):
                    raise self._misplaced(folder, entry)
            self._names_by_value[folder] = dict(by_value)
        return self._names_by_value[folder]

    def _misplaced(self, folder: str, entry: DirectoryEntry) -> StorageError:
        expected = "".join(f"{column}=.../" for column in self._table._partition_by)
        return self._refusal(
            f"it holds {names.join(folder, entry.name)!r}, and this job's `partition_by` puts all parts in {expected}",
            "Give the table's own `partition_by`, move that away, or write elsewhere",
        )

    def _is_part(self, entry: DirectoryEntry) -> bool:
        return not entry.is_directory and extension_of(entry.name) in _EXTENSIONS[self._table._format]

    def _is_empty_part(self, entry: DirectoryEntry) -> bool:
        """Return whether an entry at the top is the part that carries the schema of a table with no rows."""
        if not _FIRST_PART.match(entry.name) or not self._is_part(entry):
            return False
        return not read_schema(entry.path, self._table).has_rows

    def _empty_parts(self) -> list[str]:
        return [name for name, entry in self._list("").items() if self._is_empty_part(entry)]

    def _parts_in(self, partition: str) -> list[str]:
        """Return the paths of a partition's parts. Raise if it holds any other data."""
        parts = []
        for entry in self._visible(partition):
            path = names.join(partition, entry.name)
            if entry.is_directory:
                raise self._misplaced(partition, entry)
            if not self._is_part(entry):
                raise self._refusal(
                    f"it holds {path!r}, and this job writes {self._table._format}",
                    "Give the table's own format, move that file away, or write elsewhere",
                )
            parts.append(path)
        return parts

    def _parts_to_replace(self, partition: str) -> list[str]:
        if names.PUBLISHING in self._list(partition):
            raise self._refusal(f"another job has not finished its own output in {partition}", "Run that job again")
        return self._parts_in(partition)

    def _find(self, written_folder: str, example: str | None) -> tuple[str, list[str]]:
        """Return the folder that takes the parts of a written one, and all folders that now hold its partition.

        An existing spelling is used where there is one, since a catalog may have recorded it. A new folder is spelled
        like those on the path of `example`, which is any of the table's parts.
        """
        place = ""
        spellings = [""]
        for level, step in enumerate(written_folder.split("/")):
            value = self._written.value_of(step, level)
            matches = [(parent, name) for parent in spellings for name in self._subfolders(parent).get(value, ())]
            for parent, name in matches:
                if self._list(parent)[name].is_link:  # it may lead to another disk, or to another table
                    raise self._refusal(f"{names.join(parent, name)} is a symbolic link", "Put the folder in its place")
            spellings = [names.join(parent, name) for parent, name in matches]
            if not spellings and example is not None:
                step = self._written.spelled_like(step, level, example.split("/")[level])
            place = names.join(place, step)
            if not spellings:
                self._check_is_new(place)
            elif place not in spellings:
                place = spellings[0]
        return place, spellings

    def _check_is_new(self, folder: str) -> None:
        """Raise if a folder that no listing showed exists, as it does where the file system ignores case."""
        if self._store.is_local and os.path.lexists(names.join(self._directory, folder)):
            raise self._refusal(
                f"its file system would mix up {folder} with a folder whose name differs only in case",
                "Make the values of `partition_by` lower case",
            )

    def _kept_parts(self, folder: str, replaced_folders: set[str]) -> Iterator[str]:
        """Yield the parts below a folder that stay and are not empty files.

        The last folder comes first. In a table whose columns have grown over the days, that one has them all.
        """
        if _depth(folder) < len(self._table._partition_by):
            subfolders = (name for spellings in self._subfolders(folder).values() for name in spellings)
            for name in sorted(subfolders, reverse=True):
                yield from self._kept_parts(names.join(folder, name), replaced_folders)
        elif folder not in replaced_folders:
            yield from (part for part in self._parts_in(folder) if files.size_of(names.join(self._directory, part)))

    def _checksums_of(self, paths: list[str]) -> list[str]:
        """Return Hadoop's checksum files for these. Spark would check a new part of the same name against one."""
        candidates = [(folder, f".{name}.crc") for folder, name in map(os.path.split, paths)]
        return [names.join(folder, name) for folder, name in candidates if name in self._list(folder)]


def _depth(folder: str) -> int:
    return folder.count("/") + 1 if folder else 0
