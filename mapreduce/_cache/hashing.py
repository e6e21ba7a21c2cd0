"""Hash a local file without disturbing the process's own use of it."""

import hashlib
import os
from collections.abc import Mapping

from .._fs import files

_CHUNK_BYTES = 1 << 20


def content_digest(path: str, size: int, open_files: Mapping[tuple[int, int], int]) -> str:
    """Return the SHA-256 of a file's first `size` bytes. `open_files` is from `descriptors.open_files`.

    Closing any descriptor of a file drops all of the process's locks on it, which corrupts a SQLite database. So a
    file that is open already is read through the descriptor that it has. That raises OSError if it is write-only.
    """
    status = os.stat(path)
    descriptor = open_files.get((status.st_dev, status.st_ino))
    if descriptor is None:
        return files.digest(path, 0, size)
    hasher = hashlib.sha256()
    for offset in range(0, size, _CHUNK_BYTES):
        hasher.update(os.pread(descriptor, min(_CHUNK_BYTES, size - offset), offset))
    if not os.path.samestat(status, os.fstat(descriptor)):
        raise OSError(f"{path} was closed while it was hashed")
    return hasher.hexdigest()
