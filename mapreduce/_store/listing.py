"""Turn a path, directory, glob or URL into the files that it means, in input order."""

import os

from ..errors import InputError
from . import files, names
from .base import Found

STDIN = "-"


def find(pattern: str) -> list[Found]:
    if pattern == STDIN:
        return [Found(STDIN, None)]
    try:
        found = dict(files.store_of(pattern).find(pattern))
    except OSError as error:
        raise InputError(f"cannot read {error.filename or pattern}: {files.describe(error)}") from None
    return sorted(file for file in found.values() if not _is_marker(file))


def _is_marker(file: Found) -> bool:
    return os.path.basename(file.path) == names.SUCCESS and file.stamp is not None and file.stamp.size == 0
