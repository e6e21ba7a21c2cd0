"""Make private directories that are locked while in use, so that a later job can sweep away abandoned ones.

`_commit` is imported only on meeting a staging directory or an output's lock, which a job without outputs rarely does.
"""

import os
import sys
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from ..._fs import files, local, masked_urls, names
from ...errors import StorageError
from ..locks import try_lock

_UNLOCKED_GRACE = 3600  # seconds that a directory may exist without its lock file


def default_parent() -> str:
    """Return where scratch directories go: the temporary directory or, if that is in RAM, a place on disk."""
    usual = _temporary_directory()
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for path in (usual, "/var/tmp", user_cache):
        if os.access(path, os.W_OK) and not is_in_ram(path):
            return path
    return usual


def _temporary_directory() -> str:
    """Return what `tempfile.gettempdir` would. That module is slow to import, so its first choice is tried here."""
    if "tempfile" not in sys.modules:
        chosen = next(filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP"))), "/tmp")
        with suppress(OSError, StorageError):
            os.close(files.nameless_file(chosen))
            return os.path.abspath(chosen)
    import tempfile

    return tempfile.gettempdir()


def is_in_ram(directory: str) -> bool:
    """Return whether a directory is on a file system that lives in memory. Only Linux shows that."""
    try:
        with open("/proc/mounts", encoding="utf-8", errors="replace") as table:
            kinds = {fields[1]: fields[2] for fields in map(str.split, table)}
    except OSError:
        return False
    path = os.path.realpath(directory)
    while path not in kinds and path != "/":
        path = os.path.dirname(path)
    return kinds.get(path) in ("tmpfs", "ramfs")


class Scratch:
    """Owns a new directory in `parent`, which is locked until `remove`. Making one first sweeps away abandoned ones.

    `path` is the directory. One at a URL cannot be locked, so it has a local *stand-in*, which holds the lock and a
    note of the URL. `local` is that stand-in, or else the same as `path`.
    """

    def __init__(self, parent: str, option: str = "tmp_dir", prefix: str = names.SCRATCH_PREFIX) -> None:
        self._owner = os.getpid()
        self._lock: int | None = None
        self._store = files.store_of(parent)
        self.path = self.local = names.join(parent, names.unique(prefix))
        if not self._store.is_local:
            self.local = names.join(default_parent(), names.unique(names.SCRATCH_PREFIX))
        try:
            with files.writing_to(parent, option):
                self._create(parent)
        except BaseException:
            self.remove()
            raise

    def _create(self, parent: str) -> None:
        local_parent = os.path.dirname(self.local)
        masked = masked_urls.mask(self.path)  # first, so that the sweep can use its login
        os.makedirs(local_parent, exist_ok=True)
        sweep(local_parent, reachable=parent)
        os.mkdir(self.local, 0o700)
        # The file gets its name only once it is locked, so that a sweep never finds the lock free.
        lock = names.join(self.local, names.LOCK)
        self._lock = try_lock(lock + ".new", create=True)
        assert self._lock is not None
        os.write(self._lock, _this_host())
        os.rename(lock + ".new", lock)
        if self.path != self.local:
            self._store.make_directory(self.path)
            files.write_whole(names.join(self.local, names.REMOTE_NOTE), masked.encode())

    def keep_only(self, paths: Iterable[str]) -> None:
        """Remove every file in the directory except these, the lock and the note of a URL."""
        kept = {names.LOCK, names.REMOTE_NOTE, *map(os.path.basename, paths)}
        for directory in {self.path, self.local}:
            present = files.store_of(directory).names_in(directory)
            files.remove_many([names.join(directory, name) for name in present if name not in kept])

    def remove(self) -> bool:
        """Remove the directory and release its lock. Return False if it has to stay for a later sweep."""
        if os.getpid() != self._owner:  # a fork of the caller is exiting
            return True
        if self.path == self.local and names.SCRATCH_PREFIX in os.path.basename(self.path):
            with suppress(OSError):  # this removes the files on threads, which is quicker
                self.keep_only(())
        gone = discard(self.local, self.path)
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
        return gone


def remote_url(directory: str) -> str | None:
    """Return the URL that a local directory stands in for, or None. Raise PermissionError if its login is unknown."""
    with suppress(FileNotFoundError):
        url = files.read_whole(names.join(directory, names.REMOTE_NOTE)).decode()
        if os.path.basename(url).startswith((names.SCRATCH_PREFIX, names.STAGING_PREFIX)):
            return masked_urls.unmask(url)
    return None


def discard(directory: str, url: str | None = None) -> bool:
    """Remove a local directory, and any URL that it stands in for. Return False if they have to stay.

    Parts that were committed are first moved into place. An owner passes its own `url`, to be used for the noted one.
    """
    noted_url = remote_url(directory)
    location = directory
    if noted_url is not None:
        location = url or noted_url
    if names.is_staging(os.path.basename(location)):
        from ..._commit import recovery

        if not recovery.settle(location):
            return False
    if noted_url is not None and not files.remove_tree(location):
        return False
    try:
        _remove_flat_directory(directory)
    except OSError:
        files.remove_tree(directory)
    return True


def _remove_flat_directory(directory: str) -> None:
    """Remove a directory that holds only files. This spares most jobs the import of `shutil`."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for name in os.listdir(descriptor):
            os.unlink(name, dir_fd=descriptor)
    finally:
        os.close(descriptor)
    os.rmdir(directory)


@cache
def _this_host() -> bytes:
    """Return what identifies this host in a lock file: its name, and a checksum of its machine ID."""
    machine = b""
    with suppress(OSError):
        machine = files.read_whole("/etc/machine-id")
    return os.fsencode(os.uname().nodename) + b" %x" % zlib.crc32(machine)


def sweep(parent: str, reachable: str) -> None:
    """Remove the directories and output locks that dead jobs left in `parent`.

    A stand-in and its URL are removed only if that is in the same bucket as `reachable`, a location that this job uses.
    """
    for name in os.listdir(parent):
        if name.startswith((names.SCRATCH_PREFIX, names.STAGING_PREFIX)):
            with suppress(OSError):
                _sweep_one(names.join(parent, name), reachable)
        elif name.startswith(names.OUTPUT_LOCK_PREFIX):
            from ..._commit import output_locks

            output_locks.remove_abandoned(names.join(parent, name))


def _sweep_one(directory: str, reachable: str) -> None:
    """Remove a directory if this user's job made it, on this host, and no longer holds its lock."""
    status = os.lstat(directory)
    has_our_suffix = len(directory.rpartition("-")[2]) == 16  # as `names.unique` makes it
    if not has_our_suffix or not local.is_own_directory(directory):
        return
    try:
        lock = try_lock(names.join(directory, names.LOCK), create=False)
    except FileNotFoundError:
        if time.time() - status.st_mtime > _UNLOCKED_GRACE:
            files.remove_tree(directory)
        return
    if lock is None:
        return
    try:
        url = remote_url(directory)
        is_reachable = url is None or url.split("/")[:3] == reachable.split("/")[:3]
        # Where each host has its own locks, a free one shows only that no job of this host holds it.
        if os.pread(lock, 1024, 0) == _this_host() and is_reachable:
            discard(directory)
    finally:
        os.close(lock)
