"""Locks that keep two jobs from committing to one local output at once.

Each lock is a hidden file beside the target of a commit's rename, and exists only while it is held. It is a file
because NFS passes the locks of files to the server, but keeps those of directories to one host.

A directory that exists is locked inside, at its `_PUBLISHING`, since its parent may be read-only. A new one is locked
beside its place. Its creator still holds that lock just after the rename, so the others take both while both exist.
"""

import errno
import fcntl
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from .._fs import files, names


@contextmanager
def locking(targets: Collection[str]) -> Iterator[None]:
    """Hold the locks of these targets, waiting for them if need be. URLs have no locks."""
    while True:
        paths = _lock_files(targets)
        with ExitStack() as locks:
            for path in sorted(paths):  # one order for all jobs, so that none can deadlock
                locks.enter_context(_holding(path))
            if _lock_files(targets) <= paths:  # or else another job made a directory while this one waited
                yield
                return


def remove_abandoned(path: str) -> None:
    """Remove a lock file, unless a job holds it."""
    with suppress(OSError), _closing(os.open(path, os.O_RDWR | os.O_NOFOLLOW)) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_at(path, descriptor):
            os.unlink(path)


def _lock_files(targets: Collection[str]) -> set[str]:
    """Return the lock files that a commit to these targets needs, as the directories are now."""
    paths = set()
    for target in targets:
        if not files.store_of(target).is_local:
            continue
        paths.add(names.output_lock(target))
        directory, name = os.path.split(target)
        if name == names.PUBLISHING:
            beside = names.output_lock(directory)
            if not os.path.isdir(directory) or os.path.lexists(beside):
                paths.add(beside)
    return {path for path in paths if os.path.isdir(os.path.dirname(path))}


@contextmanager
def _holding(path: str) -> Iterator[None]:
    """Hold one lock, waiting for it if need be, and remove its file afterwards."""
    while True:
        with _closing(_open_or_create(path)) as descriptor:
            with suppress(OSError):  # a file system without locks is still usable by one job at a time
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if _is_at(path, descriptor):  # or else its last holder has removed it
                try:
                    yield
                finally:
                    files.remove(path)
                return


def _open_or_create(path: str) -> int:
    """Open a lock file for writing, as NFS requires. Other users who may write the output can open it too."""
    while True:
        with suppress(FileNotFoundError):  # with O_CREAT, Linux refuses another user's file in a directory like /tmp
            return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        with suppress(FileExistsError):
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
            with suppress(OSError):  # some file systems have no modes
                os.fchmod(descriptor, 0o666)
            return descriptor


def _is_at(path: str, descriptor: int) -> bool:
    """Return whether `path` still names the open file."""
    with suppress(OSError):  # opening a directory makes an NFS client check what it has cached about it
        os.close(os.open(os.path.dirname(path), os.O_RDONLY))
    try:
        return os.path.samestat(os.lstat(path), os.fstat(descriptor))
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESTALE):
            return False
        raise


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    """Unlock and close a descriptor after the block."""
    try:
        yield descriptor
    finally:
        with suppress(OSError):  # closing alone would leave the lock with any fork of this process
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        with suppress(OSError):
            os.close(descriptor)
