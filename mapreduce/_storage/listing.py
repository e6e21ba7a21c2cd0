"""Turn a path, directory, glob or URL into the files that it means, in input order."""

import glob
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import InputError
from . import files, names

STDIN = "-"


class Found(NamedTuple):
    path: str
    stamp: files.Stamp | None  # None for what can be read only once, such as a pipe


def find(pattern: str) -> list[Found]:
    if pattern == STDIN:
        return [Found(STDIN, None)]
    try:
        found = _find_remote(pattern) if files.is_url(pattern) else _find_local(pattern)
        return sorted(file for file in dict(found).values() if not _is_marker(file))
    except OSError as error:
        where = pattern if files.is_url(pattern) else error.filename or pattern
        raise InputError(f"cannot read {where}: {files.describe(error)}") from None


def _is_marker(file: Found) -> bool:
    return os.path.basename(file.path) == names.SUCCESS and file.stamp is not None and file.stamp.size == 0


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", names.SCRATCH_PREFIX, names.RESUME_DIR))


def _no_match(pattern: str) -> InputError:
    return InputError(f"no file matches {pattern}")


def _half_published(directory: str) -> InputError:
    return InputError(f"{directory} is the output of a job that did not finish; run that job again")


def _find_local(pattern: str) -> Iterator[tuple[str, Found]]:
    if os.path.lexists(pattern) or not glob.has_magic(pattern):
        yield from _walk(pattern, named=True, ancestors=())
        return
    matches = glob.glob(pattern, recursive=True)
    if not matches:
        raise _no_match(pattern)
    for path in matches:
        yield from _walk(path, named=False, ancestors=())


def _walk(path: str, named: bool, ancestors: tuple[tuple[int, int], ...]) -> Iterator[tuple[str, Found]]:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        identity = status.st_dev, status.st_ino
        if identity in ancestors:  # a link back up the tree
            return
        for name in os.listdir(path):
            if name == names.PUBLISHING and not os.path.exists(os.path.join(path, names.SUCCESS)):
                raise _half_published(path)
            if not _is_hidden(name):
                yield from _walk(os.path.join(path, name), False, (*ancestors, identity))
    elif stat.S_ISREG(status.st_mode) and not _only_looks_regular(path, status):
        stamp = files.local_stamp(status)._replace(tail=files.tail_checksum(path, status.st_size))
        yield os.path.normpath(path), Found(path, stamp)
    elif named or stat.S_ISREG(status.st_mode):
        yield path, Found(path, None)


def _only_looks_regular(path: str, status: os.stat_result) -> bool:
    """A descriptor's path means another file in a worker, and /proc reports every size as 0."""
    if path.startswith(("/dev/fd/", "/dev/stdin", "/proc/", "/sys/")):
        return True
    if status.st_size:
        return False
    with open(path, "rb") as file:
        return bool(file.read(1))


def _find_remote(url: str) -> Iterator[tuple[str, Found]]:
    with files.remote(url) as (system, root):
        if system.exists(root):
            matches = {root: system.info(root)}
        elif not glob.has_magic(root):
            raise FileNotFoundError(url)
        else:
            everything = system.glob(root, detail=True)
            wants_dots = "/." in root
            fixed = len(os.path.dirname(root[: min(root.find(c) for c in "*?[" if c in root)]))
            matches = {path: info for path, info in everything.items() if wants_dots or "/." not in path[fixed:]}
            if not matches:
                raise _no_match(url)
        # Keep the host and login of the URL, which the file system's own paths lack.
        bare = url.rstrip("/")
        front = bare.removesuffix(root.rstrip("/")) if bare.endswith(root.rstrip("/")) else None
        for match, info in matches.items():
            below = system.find(match, detail=True) if info["type"] == "directory" else {match: info}
            for path, details in below.items():
                steps = path[len(match) :].split("/")
                if steps[1:] == [names.PUBLISHING] and f"{match}/{names.SUCCESS}" not in below:
                    raise _half_published(url)
                if details["type"] == "file" and not path.endswith("/") and not any(map(_is_hidden, steps)):
                    full = system.unstrip_protocol(path) if front is None else front + path
                    known = details.get("size") is not None
                    yield full, Found(full, files.remote_stamp(details) if known else None)
