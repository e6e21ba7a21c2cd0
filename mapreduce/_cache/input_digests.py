"""Identify input files by their content, so that one which is only written again is still the same.

A file's digest is remembered under its size, times and inode. For URLs, and beyond 4 GB of new files in one job, those
alone identify it, so any change to them makes its tasks run again.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

from .._fs import files
from .._fs.base import FileVersion
from .._fs.local import status_at_rest
from .._os import descriptors, machine
from .._threads import in_threads
from .hashing import content_digest
from .store import INPUTS, CacheStore

File = tuple[str, FileVersion]  # a location, and its version when the job was planned

NAME = "0" * 64 + INPUTS  # of the store's one record of digests
_BUDGET = 4 << 30  # bytes that one job reads to make digests
_MOST_KNOWN = 200_000  # digests in the record


def text_digest(*parts: object) -> str:
    """Return a digest of plain values, by their `ascii()`."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _fingerprint(file: File) -> str | None:
    """Return a digest of a file's metadata, or None if it is no longer as planned or its store cannot say."""
    location, planned = file
    if not files.store_of(location).is_local:
        return text_digest(location, planned)[:32] if planned.version else None
    with suppress(OSError):
        status = status_at_rest(location)
        if (status.st_size, str(status.st_mtime_ns), status.st_ino) == (planned.size, planned.version, planned.inode):
            return text_digest(location, planned, status.st_ctime_ns)[:32]
    return None


class InputDigests:
    """Gives each file an identity in `identities`. One that cannot be identified gets a random one."""

    def __init__(self, store: CacheStore, wanted: Iterable[File]) -> None:
        self._fingerprints = {file: _fingerprint(file) for file in wanted}
        known: dict[str, str] = store.get(NAME) or {}
        new_files = [file for file, fingerprint in self._fingerprints.items() if fingerprint not in known]
        to_read = self._within_budget(new_files)
        self._open_files = descriptors.open_files() if to_read else {}
        contents = dict(zip(to_read, in_threads(self._content, to_read, machine.usable_cores()), strict=True))
        self.identities = {
            file: known.get(fingerprint or "") or contents.get(file) or fingerprint or os.urandom(16).hex()
            for file, fingerprint in self._fingerprints.items()
        }
        if new_files:
            self._remember(store, known)

    def is_unchanged(self, file: File) -> bool:
        """Return whether a file is still as it was when it was identified."""
        return _fingerprint(file) == self._fingerprints[file]

    def _within_budget(self, new_files: list[File]) -> list[File]:
        """Return the files to read, smallest first: local ones that are as planned, and URLs that have no version."""
        budget = _BUDGET
        chosen = []
        for file in sorted(new_files, key=lambda file: file[1].size):
            location, version = file
            budget -= version.size
            has_fingerprint = self._fingerprints[file] is not None
            if budget >= 0 and files.store_of(location).is_local == has_fingerprint:
                chosen.append(file)
        return chosen

    def _content(self, file: File) -> str | None:
        location, version = file
        with suppress(OSError):  # its task will say what is wrong
            if files.store_of(location).is_local:
                content = content_digest(location, version.size, self._open_files)[:32]
            else:
                content = files.digest(location, 0, version.size)[:32]
            return content if self.is_unchanged(file) else None
        return None

    def _remember(self, store: CacheStore, known: dict[str, str]) -> None:
        """Store this job's digests, after as many of the latest others as there is room for."""
        current = {
            fingerprint: self.identities[file] for file, fingerprint in self._fingerprints.items() if fingerprint
        }
        others = [item for item in known.items() if item[0] not in current]
        excess = max(0, len(others) + len(current) - _MOST_KNOWN)
        store.put(NAME, dict(others[excess:]) | current)
