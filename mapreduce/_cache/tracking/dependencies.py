"""Fingerprint what a task has read, and tell later whether it has changed."""

import ast
import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import filterfalse

from ..._fs import files, names
from ..._os import descriptors, environment
from ..._serialize.module_origins import locate
from ..._serialize.module_versions import file_version
from ..hashing import content_digest
from .module_fingerprints import WHOLE, ModuleFingerprints

Dependency = tuple[str, str, str]  # its kind, its name, and a fingerprint of what was found

# The kinds. Those of paths come first.
CONTENT = "file"
JOURNAL = "journal"  # SQLite's write-ahead log, which a mere reader creates empty
ENTRY = "entry"  # whether it exists, and its type and mode
SIZE = "size"
STATUS = "status"  # its times, inode and owner
LINK = "link"
LISTING = "directory"
DISTRIBUTIONS = "distributions"  # that are installed in a directory
VARIABLE = "variable"
ARGUMENTS = "arguments"
MODULE = "module"
PACKAGE = "package"
ABSENT_MODULE = "absent module"
CLOCK = "clock"
UNOBSERVED = "unobserved"  # code whose reads cannot be seen; `depends_on` answers for it

VARIABLE_NAMES = "*"  # in place of a variable, for the list of those that are set
MISSING = "missing"
UNKNOWN = "unknown"  # a fingerprint that is never the same again
HASHING_BUDGET = 4 << 30  # bytes that one process hashes for one job; beyond that, a file's status stands for it

_SESSION_VARIABLES = r"_|SHLVL|(OLD)?PWD|TERM.*|SSH_.*|XDG_SESSION.*|TMUX.*|STY|WINDOW.*|DISPLAY|DBUS_.*|COLUMNS|LINES"
_OUR_NAMES = names.SCRATCH_PREFIX, names.STAGING_PREFIX, names.CACHE_DIR, names.RESUME_DIR, "__pycache__"


def is_ours(name: str) -> bool:
    """Return whether a name in a directory is one that a job, or Python, makes for itself."""
    return name.startswith(_OUR_NAMES)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]  # a variable may be a secret


def visible_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without those that we set for workers."""
    return {name: value for name, value in variables.items() if name not in environment.SET_FOR_WORKERS}


def is_session_variable(variable: str) -> bool:
    """Return whether a new login or terminal changes a variable. Code that reads them all does not depend on it."""
    return re.fullmatch(_SESSION_VARIABLES, variable) is not None


def of_variable(name: str, variables: Mapping[str, str]) -> str:
    """Return the fingerprint of one of these variables, or of the list of their names."""
    if name == VARIABLE_NAMES:
        return _digest(sorted(filterfalse(is_session_variable, variables)))
    return _digest(variables.get(name))


def of_arguments() -> str:
    """Return the fingerprint of `sys.argv`, without reporting that as a read."""
    return _digest(list.copy(sys.argv))


def of_clock(reading: str) -> str:
    """Return the fingerprint for a reading from `ClockFinder`: today's date, or UNKNOWN for the time."""
    if reading.startswith("date"):
        return time.strftime("%F")
    return UNKNOWN


def version_of(status: os.stat_result) -> str:
    """Return a text that changes whenever a file is written. No program can set back the time of the last change."""
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"


def of_content(path: str, may_hash: bool = True) -> str:
    """Return a file's version and, after a space, the digest of its content. An equal version spares hashing again."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            if stat.S_ISDIR(status.st_mode):
                return of_path(ENTRY, path)
            return UNKNOWN
        tick = 0.02 if status.st_ctime_ns % 10**9 else 2.0  # within which a second write leaves the times as they are
        version = UNKNOWN
        if abs(time.time() - status.st_ctime) > tick:
            version = version_of(status)
        content = UNKNOWN
        if may_hash:
            content = _hash(path, status.st_size)
        return f"{version} {content}"
    except (OSError, ValueError):
        return MISSING


def _hash(path: str, size: int) -> str:
    with suppress(OSError):
        return content_digest(path, size, descriptors.open_files())
    return UNKNOWN


def _has_same_content(path: str, fingerprint: str) -> bool:
    version, _, content = fingerprint.partition(" ")
    with suppress(OSError):
        if content and version_of(os.stat(path)) == version:
            return True
    if UNKNOWN in (fingerprint, content):
        return False
    now = of_content(path)
    if not content:  # it was missing, or a directory
        return now == fingerprint
    return now.partition(" ")[2] == content


def _of_entry(path: str) -> str:
    modes = [os.lstat(path).st_mode]
    with suppress(OSError):  # a link may lead nowhere
        modes.append(os.stat(path).st_mode)
    return "-".join(map(oct, modes))


def _of_journal(path: str) -> str:
    size = os.path.getsize(path)
    return _hash(path, size) if size else MISSING


def _of_listing(path: str) -> str:
    with os.scandir(path) as entries:
        kinds = {entry.name: (entry.is_dir(), entry.is_symlink()) for entry in entries if not is_ours(entry.name)}
    return _digest(sorted(kinds.items()))


def _of_distributions(path: str) -> str:
    return _digest(sorted(name for name in os.listdir(path) if name.endswith((".dist-info", ".egg-info"))))


def _of_package(path: str) -> str:
    """Return the version of an installed module's file. Installers replace files whole, so no hashing is needed."""
    size, modified = file_version(os.stat(path))
    return f"{size} {modified}"


_OF_PATHS: dict[str, Callable[[str], str]] = {
    JOURNAL: _of_journal,
    ENTRY: _of_entry,
    SIZE: lambda path: str(os.path.getsize(path)),
    STATUS: lambda path: f"{version_of(os.lstat(path))} {version_of(os.stat(path))}",
    LINK: lambda path: _digest(os.readlink(path)),
    LISTING: _of_listing,
    DISTRIBUTIONS: _of_distributions,
    PACKAGE: _of_package,
}
_PHRASES = {LISTING: "the directory", DISTRIBUTIONS: "the packages in", STATUS: "the time of", LINK: "the link"}


def of_path(kind: str, path: str) -> str:
    """Return the fingerprint of one aspect of a path, other than a file's content."""
    try:
        return _OF_PATHS[kind](path)
    except (OSError, ValueError):
        return MISSING


def of_module(path: str, member: str = WHOLE) -> str:
    """Return the fingerprint of one of the user's modules, or of one definition in it."""
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        return _module_fingerprints(files.read_whole(path)).of(member)
    return of_path(STATUS, path)


@lru_cache(maxsize=256)
def _module_fingerprints(source: bytes) -> ModuleFingerprints:
    return ModuleFingerprints(ast.parse(source))


def changes(dependencies: Iterable[Sequence[str]]) -> list[str]:
    """Return, for each dependency, a phrase that names it if it has changed, or else an empty text."""
    variables = visible_variables(os.environ)
    return [_describe_change(kind, name, fingerprint, variables) for kind, name, fingerprint in dependencies]


def _describe_change(kind: str, name: str, fingerprint: str, variables: Mapping[str, str]) -> str:
    if kind == UNOBSERVED:
        return ""
    if kind == CONTENT:
        is_same = _has_same_content(name, fingerprint)
        phrase = f"the file {name}"
    elif kind == MODULE:
        module, member, path = name.split(" ", 2)
        is_same = of_module(locate(module) or path, member) == fingerprint
        phrase = f"{member} in the module {module}" if member.isidentifier() else f"the module {module}"
    elif kind == PACKAGE:
        module, path = name.split(" ", 1)
        is_same = of_path(PACKAGE, path) == fingerprint and not _has_moved(module, path)
        phrase = f"the package {module.partition('.')[0]}"
    elif kind == ABSENT_MODULE:
        is_same = not locate(name)
        phrase = f"the module {name}"
    elif kind == VARIABLE:
        is_same = of_variable(name, variables) == fingerprint
        phrase = "the list of environment variables" if name == VARIABLE_NAMES else f"the variable {name}"
    elif kind == ARGUMENTS:
        is_same = of_arguments() == fingerprint
        phrase = "sys.argv"
    elif kind == CLOCK:
        is_same = fingerprint != UNKNOWN and of_clock(name) == fingerprint
        phrase = f"the {name}"
    else:
        is_same = fingerprint != UNKNOWN and of_path(kind, name) == fingerprint
        phrase = f"{_PHRASES.get(kind, 'the file')} {name}"
    return "" if is_same else phrase


def _has_moved(module: str, path: str) -> bool:
    """Return whether a top-level module is now found elsewhere, as it is in another virtual environment."""
    if "." in module or not re.search(rf"/{re.escape(module)}(/__init__)?\.[^/]*$", path):
        return False
    location = locate(module)
    return location is not None and os.path.realpath(location) != os.path.realpath(path)
