"""Decide what `overwrite` may replace in an output directory: an earlier job's output, and nothing else.

A directory holds an earlier job's output if it has an empty `_SUCCESS` or `_PUBLISHING` at its top, and all its other
files are parts. A part has a name that a sink could have given it, and the parts of each folder are numbered from 0
with no gap. Any other file makes the job fail, with or without `overwrite`.
"""

import os
import re
from collections.abc import Iterator
from itertools import takewhile

from .._commit import replacement
from .._compression import compressors
from .._fs import files, names
from .._fs.base import DirectoryEntry
from ..errors import StorageError
from ._sink import DEFAULT_NAME, FORMATS, Sink

_MARKERS = {names.SUCCESS, names.PUBLISHING}
_WORKING_FILE_PREFIXES = (names.STAGING_PREFIX, names.OUTPUT_LOCK_PREFIX)
# These are not the user's files: a file browser's settings, and the names that NFS and FUSE give to a deleted file
# that is still open.
_SYSTEM_FILE = re.compile(r"\.DS_Store|\.(nfs|fuse_hidden)[0-9a-fA-F]+")
_KEEP_OTHERS = '`overwrite="partitions"` replaces only the partitions that this job has rows for, and keeps the others'


def replaceable_parts(directory: str, sink: Sink) -> list[str]:
    """Return the earlier job's parts that this job will replace, as paths below `directory`.

    Raise StorageError if the directory holds anything else, or holds a complete output and the sink has no
    `overwrite`. A commit that a killed job left unfinished is finished first, so the caller must hold the lock.
    """
    replacement.complete_pending(directory)
    folders = dict(_list_folders(DirectoryEntry(directory, "", directory, is_directory=True), ""))
    markers = {name for name in folders[""] & _MARKERS if files.size_of(names.join(directory, name)) == 0}
    # Without a marker, nothing shows that a job wrote these files, whatever their names.
    templates = _part_name_templates(sink.name) if markers else set()
    parts: list[str] = []
    for folder, present in folders.items():
        part_names = [name for template in templates for name in _numbered_from_zero(template, present)]
        foreign = present.difference(part_names)
        if not folder:
            foreign -= markers
        if foreign:
            advice = "Move that away, or write elsewhere"
            if folder and sink._partition_by:
                advice = f"If it is a table that another tool wrote, {_KEEP_OTHERS}. Or else write elsewhere"
            raise StorageError(
                f"the output directory {sink.directory} is not empty: it holds {folder + min(foreign)!r}, which is no "
                f"part of an earlier job's output. {advice}"
            )
        parts += [folder + name for name in part_names]
    if names.SUCCESS in folders[""] and not sink.overwrite:
        raise StorageError(
            f"the output directory {sink.directory} is not empty: it holds an earlier job's output. {_advice(parts)}"
        )
    return parts


def _advice(parts: list[str]) -> str:
    """Say how to get past an earlier output, and what that deletes."""
    partitions = {os.path.dirname(part) for part in parts} - {""}
    if not partitions:
        return "Set `overwrite` to replace it, or write elsewhere"
    return (
        f"Setting `overwrite` replaces the whole table: it deletes all partitions ({len(partitions):,} now, such as "
        f"{min(partitions)}), including those that this job does not write. With the table's `partition_by`, "
        f"{_KEEP_OTHERS}"
    )


def _list_folders(directory: DirectoryEntry, prefix: str) -> Iterator[tuple[str, set[str]]]:
    """Yield the prefix of each Hive folder (`column=value/`) and of the directory, with the other names in each."""
    present = set()
    for entry in directory.children or files.store_of(directory.path).entries(directory, deep=True):
        if entry.is_directory and "=" in entry.name and not entry.is_link:
            yield from _list_folders(entry, f"{prefix}{entry.name}/")
        elif entry.name.startswith(_WORKING_FILE_PREFIXES) or _SYSTEM_FILE.fullmatch(entry.name):
            continue
        elif entry.is_directory:
            present.add(f"{entry.name}/")  # the slash keeps it from matching a part's name
        else:
            present.add(entry.name)
    yield prefix, present


def _part_name_templates(template: str) -> set[str]:
    """Return the templates that an earlier job may have used: this job's or a default one, with any compression."""
    uncompressed = template.rpartition(".")[0] if compressors.by_name(template) else template
    stems = [uncompressed, DEFAULT_NAME, *(f"{DEFAULT_NAME}.{format}" for format in FORMATS)]
    endings = ["", *compressors.EXTENSIONS.values()]
    return {template, f"{uncompressed}.parquet", *(stem + ending for stem in stems for ending in endings)}


def _numbered_from_zero(template: str, present: set[str]) -> Iterator[str]:
    """Yield the names that a template gives to the numbers 0, 1, 2 and so on, until one is not present."""
    return takewhile(present.__contains__, map(template.format, range(len(present))))
