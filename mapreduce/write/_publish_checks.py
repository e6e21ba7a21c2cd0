"""Check that every part can be put in its place: that its name is not too long, and that this user has the rights.

Parts are moved into an existing directory after the commit, when a failure can no longer be undone. So what would stop
them is refused before it.
"""

import os
import stat
from collections.abc import Collection

from .._commit import replacement
from .._fs import files, names
from .._fs.drivers import driver
from ..errors import StorageError

_MAX_KEY_BYTES = 1024  # on S3, GCS and Azure
_MAX_NAME_BYTES = 255  # on file systems that have directories


def check_names(directory: str, parts: Collection[str]) -> None:
    """Raise if a part's path is too long for the store. `parts` are paths below `directory`."""
    if not parts:
        return
    longest = max(parts, key=_byte_length)
    if files.store_of(directory).is_local:
        path = names.join(directory, longest)
        _check_length("path", path, os.pathconf("/", "PC_PATH_MAX") - 1)
    else:
        with driver(directory) as (system, path):
            if hasattr(system, "split_path"):  # an object store, whose paths start with a bucket
                _check_length("key", names.join(path, longest).partition("/")[2], _MAX_KEY_BYTES)
                return
    _check_length("name", max(map(os.path.basename, parts), key=_byte_length), _MAX_NAME_BYTES)


def check_permissions(directory: str, parts: Collection[str], earlier: Collection[str]) -> None:
    """Raise unless this user may add `parts` to a local directory, and remove the `earlier` ones."""
    # In a folder with the sticky bit, only root and the folder's owner may remove the files of other users.
    protects_others_files = {}
    for folder in ["", *replacement.folders_of([*parts, *earlier])]:
        path = names.join(directory, folder)
        if not os.path.isdir(path):
            continue
        if not os.access(path, os.W_OK | os.X_OK):
            raise StorageError(f"cannot replace the parts in {path}, which is read-only. Allow it, or write elsewhere")
        status = os.stat(path)
        protects_others_files[folder] = bool(status.st_mode & stat.S_ISVTX) and os.geteuid() not in (0, status.st_uid)
    for name in earlier:
        path = names.join(directory, name)
        if protects_others_files[os.path.dirname(name)] and os.lstat(path).st_uid != os.geteuid():
            raise StorageError(f"cannot replace {path}, which only its owner may remove. Write elsewhere")


def _byte_length(text: str) -> int:
    return len(os.fsencode(text))


def _check_length(kind: str, text: str, limit: int) -> None:
    length = _byte_length(text)
    if length > limit:
        raise StorageError(
            f"the {kind} {text[:80]}...{text[-40:]} would have {length:,} bytes, and the store takes {limit:,}. "
            "Shorten the output's path, the parts' `name`, or the values of `partition_by`"
        )
