"""Stamps of what a task may have read for itself, by which a later job tells that it is unchanged."""

import ast
import glob
import hashlib
import os
import re
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from .._os import surroundings
from .._store import files, names
from .._store.local import status_at_rest
from . import clocks
from .origins import locate
from .outlines import WHOLE, Outline

Read = tuple[str, str, str]  # its kind, its name, and a stamp of what was found
ALL_VARIABLES = "*"
NOT_DATA = ("/proc/", "/sys/", "/dev/")
UNKNOWN = "unknown"  # as a stamp, it is never the same again

# Those that a new login or terminal changes. They count only when read by name.
_OF_A_SESSION = r"_|SHLVL|(OLD)?PWD|TERM.*|SSH_.*|XDG_SESSION.*|TMUX.*|STY|WINDOW.*|DISPLAY|DBUS_.*|COLUMNS|LINES"
_LARGEST_TREE = 10_000
_OUR_DIRECTORIES = names.SCRATCH_PREFIX, names.CACHE_DIR, names.RESUME_DIR, "__pycache__"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]  # a variable may be a secret


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in surroundings.SET_FOR_WORKERS}


def of(kind: str, name: str, variables: dict[str, str]) -> str:
    if kind == "variable":
        lasting = (item for item in variables.items() if not re.fullmatch(_OF_A_SESSION, item[0]))
        return _digest(sorted(lasting) if name == ALL_VARIABLES else variables.get(name))
    if kind == clocks.KIND:
        return clocks.stamp(name) or UNKNOWN
    if kind == "arguments":
        return _digest(list.copy(sys.argv))
    try:
        if kind == "directory":
            return _digest(sorted(os.listdir(name)))
        return _of_tree(name) if kind == "path" else _of_file(name)
    except (OSError, ValueError):
        return "missing"


def _of_file(path: str) -> str:
    """Of its times, that of the last change is the one that no program can set back."""
    status = status_at_rest(path)
    if stat.S_ISDIR(status.st_mode):
        return f"a directory {_digest(os.path.realpath(path))}"
    if not stat.S_ISREG(status.st_mode):
        return UNKNOWN
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {_digest(os.path.realpath(path))}"


def _of_tree(path: str) -> str:
    """Of a file, or all that is in a directory or matches a pattern."""
    pattern = os.path.join(glob.escape(path), "**") if os.path.isdir(path) else path
    paths = [path] if os.path.isfile(path) else sorted(islice(glob.iglob(pattern, recursive=True), _LARGEST_TREE))
    theirs = (it for it in paths if not any(step.startswith(_OUR_DIRECTORIES) for step in it.split(os.sep)))
    return UNKNOWN if len(paths) == _LARGEST_TREE else _digest([(it, of("file", it, {})) for it in theirs])


def of_package(path: str) -> str:
    """Its files are many, and replaced whole, so their size and time will do."""
    try:
        status = os.stat(path)
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"


def of_module(path: str, member: str = WHOLE) -> str:
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        return _outline(files.read_whole(path)).stamp(member)
    return of("file", path, {})


@lru_cache(maxsize=256)
def _outline(source: bytes) -> Outline:
    return Outline(ast.parse(source))


def changes(reads: Iterable[Sequence[str]]) -> list[str]:
    """For each, a phrase if it would not be found the same now, or else nothing."""
    variables = environment()

    def change(kind: str, name: str, stamp: str) -> str:
        if kind == "module":
            module, member, path = name.split(" ", 2)
            path = locate(module) or path
            return "" if of_module(path, member) == stamp else f"the module {module}"
        if kind == "package":
            module, path = name.split(" ", 1)
            is_top = "." not in module and re.search(rf"/{re.escape(module)}(/__init__)?\.[^/]*$", path)
            found = is_top and locate(module)  # which is elsewhere in another virtual environment
            is_same = of_package(path) == stamp and (not found or os.path.realpath(found) == os.path.realpath(path))
            return "" if is_same else f"the package {module.partition('.')[0]}"
        if kind == "absent module":
            return f"the module {name}" if locate(name) else ""
        if kind == "process":
            return "what their own processes read may have"
        if of(kind, name, variables) == stamp != UNKNOWN:
            return ""
        what = name if kind == clocks.KIND else f"{kind.removeprefix('named ')} {name}".rstrip()
        return "the environment" if name == ALL_VARIABLES else f"the {what}"

    return [change(*read) for read in reads]
