"""Record the files and directories that the user's code reads."""

import os
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from . import dependencies
from .dependencies import CONTENT, ENTRY, HASHING_BUDGET, MISSING, UNKNOWN, Dependency
from .log import DependencyLog

_NOT_DATA = ("/proc/", "/sys/", "/dev/")


class PathTracker:
    """Turns operations on paths into dependencies. Its methods do I/O, so they must run as the engine's."""

    def __init__(self, log: DependencyLog) -> None:
        self._log = log
        self._paths_by_inode: dict[tuple[int, int], str] = {}  # of what has been opened, to name a descriptor
        self.begin_job()

    def begin_job(self) -> None:
        """Forget what the last job noted, so that this one fingerprints each path afresh."""
        self._noted: dict[tuple[str, str], Dependency] = {}
        self._versions: dict[str, str] = {}  # of the files that have been read
        self._read_by_task: set[str] = set()
        self._created: set[str] = set()  # files whose content the job itself has made
        self._temporary: set[str] = set()  # directories
        self._budget = HASHING_BUDGET

    def resolve(self, path: Any, dir_fd: int | None = None) -> str | None:
        """Return the absolute form of a path or descriptor, or None if it holds no data of the user's."""
        with suppress(TypeError, OSError, ValueError, KeyError):  # the operation itself will say what is wrong
            if isinstance(path, int):
                return self._path_of(path)
            name = os.fsdecode(path)
            if not name.startswith("/"):
                name = os.path.join(os.getcwd() if dir_fd is None else self._path_of(dir_fd), name)
            if ".." not in name:  # `link/..` is not where it seems
                name = os.path.normpath(name)
            if name.startswith(_NOT_DATA) and not name.startswith("/dev/shm/"):
                return None
            if "\0" in name or name in self._created or any(map(dependencies.is_ours, name.split("/"))):
                return None
            if not self._temporary or self._temporary.isdisjoint([name, *map(str, PurePath(name).parents)]):
                return name
        return None

    def _path_of(self, descriptor: int) -> str:
        status = os.fstat(descriptor)
        return self._paths_by_inode[status.st_dev, status.st_ino]

    def note(self, kind: str, path: str) -> None:
        """Record one aspect of a path, other than a file's content."""
        if (kind, path) not in self._noted:
            dependency = kind, path, dependencies.of_path(kind, path)
            self._noted[kind, path] = dependency
            self._log.add(dependency)

    def note_open(self, path: str, flags: int) -> None:
        """Record a file's content if it is opened for reading. A file that the job creates or empties is no input."""
        is_emptied = flags & (os.O_TRUNC | os.O_EXCL)
        if is_emptied or flags & os.O_ACCMODE == os.O_WRONLY:
            self.note_write(path)
        else:
            self._note_content(path)
        if flags & os.O_TRUNC or (flags & os.O_EXCL and not os.path.lexists(path)):
            self._created.add(path)
        elif flags & os.O_EXCL:  # the open fails, which tells the task that the file is there
            self.note(ENTRY, path)

    def note_write(self, path: str) -> None:
        """Forget that the task asked whether a path exists, as libraries do before they write there."""
        if dependency := self._noted.pop((ENTRY, path), None):
            self._log.withdraw(dependency)

    def note_temporary_directory(self, path: str) -> None:
        """Ignore everything in a directory that the job has just made for itself."""
        self._temporary.add(path)

    def _note_content(self, path: str) -> None:
        version = MISSING
        size = 0
        with suppress(OSError):
            status = os.stat(path)
            version = dependencies.version_of(status)
            size = status.st_size
            self._paths_by_inode[status.st_dev, status.st_ino] = path
            if os.path.isdir(path):
                self.note(ENTRY, path)
                return
        self._read_by_task.add(path)
        if path not in self._versions:
            self._versions[path] = version
            may_hash = size <= self._budget
            if may_hash:
                self._budget -= size
            self._log.add((CONTENT, path, dependencies.of_content(path, may_hash=may_hash)))
        elif self._versions[path] != version:
            self._log.add((CONTENT, path, UNKNOWN))

    def check_again(self) -> None:
        """Look again at the files that the task read. If one changed meanwhile, nobody knows which version it saw."""
        for path in self._read_by_task.copy():
            self._note_content(path)

    def finish_task(self) -> None:
        """Check the task's files for the last time."""
        self.check_again()
        self._read_by_task.clear()
