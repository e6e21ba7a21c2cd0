"""Find the files that `depends_on` names, and digest their content."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .._fs import files
from ..errors import InputError
from ..read import _listing
from .input_digests import File, InputDigests, text_digest
from .store import CacheStore
from .tracking.dependencies import is_ours

_JOURNAL_ENDINGS = ("-wal", ".wal")  # in which SQLite and DuckDB hold a database's latest changes


class DeclaredFiles:
    """The state of a job's declared files, at the moment when this is made."""

    def __init__(self, store: CacheStore, patterns: Sequence[str], outputs: Sequence[str]) -> None:
        """What lies in the job's own `outputs` does not count."""
        inside_outputs = tuple(f"{output}/" for output in outputs)
        matches = (file for pattern in patterns for file in _files_of(pattern))
        wanted = [file for file in matches if not f"{file[0]}/".startswith(inside_outputs)]
        identities = InputDigests(store, wanted).identities
        self.by_path = {path: identity for (path, _), identity in identities.items()}
        self.digest = text_digest(sorted(self.by_path.items()))


def _files_of(pattern: str) -> Iterator[File]:
    if not files.store_of(pattern).is_local:
        yield from ((file.location, file.stamp) for file in _listing.find(pattern) if file.stamp)
        return
    if not os.path.lexists(pattern) and not glob.has_magic(pattern):
        raise InputError(
            f"`depends_on` names {pattern}, which does not exist. For a file that may be absent, use a glob"
        )
    matches = [pattern] if os.path.lexists(pattern) else glob.glob(pattern, recursive=True, include_hidden=True)
    visited: set[str] = set()
    for match in matches:
        if not any(map(is_ours, match.split("/"))):
            journals = [match + ending for ending in _JOURNAL_ENDINGS]
            for path in (*_tree(match, visited), *journals):
                with suppress(OSError):
                    if os.path.isfile(path) and not _is_idle_journal(path):
                        yield path, files.version_of(path)


def _tree(path: str, visited: set[str]) -> Iterator[str]:
    """Yield a file, or all the files below a directory. It follows links, and enters each directory once."""
    if not os.path.isdir(path):
        yield path
    elif (real := os.path.realpath(path)) not in visited:
        visited.add(real)
        try:
            names = sorted(os.listdir(path))
        except OSError as error:
            raise InputError(f"cannot list {path}, which `depends_on` names: {files.describe(error)}") from None
        for name in names:
            if not is_ours(name):
                yield from _tree(os.path.join(path, name), visited)


def _is_idle_journal(path: str) -> bool:
    """Return whether a file is one that merely reading a database makes."""
    return path.endswith("-shm") or (path.endswith(_JOURNAL_ENDINGS) and not os.path.getsize(path))
