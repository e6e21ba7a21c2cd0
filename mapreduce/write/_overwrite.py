"""Tell an earlier job's output, which may be replaced, from anything else."""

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
_WORKING_FILES = (names.STAGING_PREFIX, names.OUTPUT_LOCK_PREFIX)
# Not the user's: a file browser's settings, and the names that NFS and FUSE give a deleted file that is still open.
_LITTER = re.compile(r"\.DS_Store|\.(nfs|fuse_hidden)[0-9a-fA-F]+")


def parts_in(directory: str, sink: Sink) -> list[str]:
    """Those that this job will replace. Raises if the directory is not this job's to fill."""
    if pending := replacement.pending(directory):
        replacement.complete(directory, pending)
    folders = dict(_folders(DirectoryEntry(directory, "", directory, is_directory=True), ""))
    markers = {name for name in folders[""] & _MARKERS if files.size_of(names.join(directory, name)) == 0}
    parts, series = list[str](), _possible_names(sink.name)
    for folder, present in folders.items():
        own = [name for name_of in series if markers for name in _run_of(name_of, present)]
        if foreign := sorted(present - set(own) - (set() if folder else markers)):
            raise StorageError(
                f"the output directory {sink.directory} is not empty: it holds {folder + foreign[0]!r}, which is no "
                "part of an earlier job's output. Move that away, or write elsewhere"
            )
        parts += [folder + name for name in own]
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
        f"{min(partitions)}), including those that this job does not write. To keep them, write elsewhere"
    )


def _folders(directory: DirectoryEntry, prefix: str) -> Iterator[tuple[str, set[str]]]:
    """The directory and each Hive folder below it, with the other names in them."""
    present = set()
    for entry in directory.children or files.store_of(directory.path).entries(directory, deep=True):
        if entry.is_directory and "=" in entry.name and not entry.is_link:
            yield from _folders(entry, f"{prefix}{entry.name}/")
        elif not entry.name.startswith(_WORKING_FILES) and not _LITTER.fullmatch(entry.name):
            present.add(f"{entry.name}/" if entry.is_directory else entry.name)  # a directory is never a part
    yield prefix, present


def _possible_names(name: str) -> set[str]:
    bare = name.rpartition(".")[0] if compressors.by_name(name) else name
    stems = bare, DEFAULT_NAME, *(f"{DEFAULT_NAME}.{format}" for format in FORMATS)
    return {name, f"{bare}.parquet", *(stem + end for stem in stems for end in ("", *compressors.EXTENSIONS.values()))}


def _run_of(series: str, present: set[str]) -> Iterator[str]:
    return takewhile(present.__contains__, map(series.format, range(len(present))))
