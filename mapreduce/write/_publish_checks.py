"""Refuse, before the commit, what would stop a part from being put in place after it."""

import os
import stat
from collections.abc import Collection

from .._commit import replacement
from .._fs import files, names
from .._fs.drivers import driver
from ..errors import StorageError

_LONGEST_KEY = 1024  # bytes, on S3, GCS and Azure
_LONGEST_NAME = 255  # bytes, where there are directories


def check_names(directory: str, parts: Collection[str]) -> None:
    """Raise if a part's path is too long for the store. `parts` are paths below `directory`."""
    if not parts:
        return
    longest = max(parts, key=_length)
    if files.store_of(directory).is_local:
        path = names.join(directory, longest)
        _check_length("path", path, os.pathconf("/", "PC_PATH_MAX") - 1)
    else:
        with driver(directory) as (system, path):
            if hasattr(system, "split_path"):  # an object store, whose paths start with a bucket
                _check_length("key", names.join(path, longest).partition("/")[2], _LONGEST_KEY)
                return
    _check_length("name", max(map(os.path.basename, parts), key=_length), _LONGEST_NAME)


def check_permissions(directory: str, parts: Collection[str], earlier: Collection[str]) -> None:
    """Raise unless this user may add `parts` to a local directory, and remove the `earlier` ones."""
    sticky = {}
    for folder in ["", *replacement.folders_of([*parts, *earlier])]:
        path = names.join(directory, folder)
        if not os.path.isdir(path):
            continue
        if not os.access(path, os.W_OK | os.X_OK):
            raise StorageError(f"cannot replace the parts in {path}, which is read-only. Allow it, or write elsewhere")
        status = os.stat(path)
        sticky[folder] = bool(status.st_mode & stat.S_ISVTX) and os.geteuid() not in (0, status.st_uid)
    for name in earlier:
        path = names.join(directory, name)
        if sticky[os.path.dirname(name)] and os.lstat(path).st_uid != os.geteuid():
            raise StorageError(f"cannot replace {path}, which only its owner may remove. Write elsewhere")


def _length(text: str) -> int:
    return len(os.fsencode(text))


def _check_length(kind: str, text: str, limit: int) -> None:
    if _length(text) > limit:
        raise StorageError(
            f"the {kind} {text[:80]}...{text[-40:]} would have {_length(text):,} bytes, and the store takes {limit:,}. "
            "Shorten the output's path, the parts' `name`, or the values of `partition_by`"
        )
