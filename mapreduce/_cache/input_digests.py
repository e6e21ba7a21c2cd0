"""What an input file is known by: its content, so that one which is only written again is still the same.

Its digest is kept under its size, times and inode. Past a budget for each job, those alone must do.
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

File = tuple[str, FileVersion]

NAME = "0" * 64 + INPUTS
_BUDGET, _MOST_KNOWN = 4 << 30, 200_000


def text_digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _version(file: File) -> str | None:
    """None if it is no longer as planned, or its store cannot say."""
    location, planned = file
    if not files.store_of(location).is_local:
        return text_digest(location, planned)[:32] if planned.version else None
    with suppress(OSError):
        status = status_at_rest(location)
        if (status.st_size, str(status.st_mtime_ns), status.st_ino) == (planned.size, planned.version, planned.inode):
            return text_digest(location, planned, status.st_ctime_ns)[:32]
    return None


class InputDigests:
    def __init__(self, store: CacheStore, wanted: Iterable[File]) -> None:
        self._versions = {file: _version(file) for file in wanted}
        known: dict[str, str] = store.get(NAME) or {}
        fresh = sorted(
            (file for file, version in self._versions.items() if version not in known), key=lambda it: it[1].size
        )
        budget, affordable = _BUDGET, []
        for file in fresh:
            budget -= file[1].size
            is_local = files.store_of(file[0]).is_local
            affordable += [file] * (budget >= 0 and is_local == (self._versions[file] is not None))
        self._open_files = descriptors.open_files() if affordable else {}
        contents = dict(zip(affordable, in_threads(self._content, affordable, machine.usable_cores()), strict=True))
        self.identities = {
            file: known.get(version or "") or contents.get(file) or version or os.urandom(16).hex()
            for file, version in self._versions.items()
        }
        if fresh:
            now = {version: self.identities[file] for file, version in self._versions.items() if version}
            others = [item for item in known.items() if item[0] not in now]
            store.put(NAME, dict(others[max(0, len(others) + len(now) - _MOST_KNOWN) :]) | now)

    def _content(self, file: File) -> str | None:
        with suppress(OSError):  # its task will say what is wrong
            location, size = file[0], file[1].size
            if files.store_of(location).is_local:
                content = content_digest(location, size, self._open_files)[:32]
            else:
                content = files.digest(location, 0, size)[:32]
            return content if self.is_unchanged(file) else None
        return None

    def is_unchanged(self, file: File) -> bool:
        return _version(file) == self._versions[file]
