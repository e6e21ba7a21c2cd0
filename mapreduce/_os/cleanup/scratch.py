"""Private directories that are locked while in use, so that a later job can sweep abandoned ones."""

import os
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from ..._commit import output_locks, recovery
from ..._fs import files, local, masked_urls, names
from ..locks import try_lock

_UNLOCKED_GRACE = 3600  # seconds that a directory may exist without its lock file


def default_parent() -> str:
    """The temporary directory or, if that is in RAM, a place on disk."""
    import tempfile

    usual = tempfile.gettempdir()
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    choices = (usual, "/var/tmp", cache)
    return next((path for path in choices if os.access(path, os.W_OK) and not is_in_ram(path)), usual)


def is_in_ram(directory: str) -> bool:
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
    """A directory of one job. One at a URL cannot be locked, so a local stand-in names it."""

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
        # Locked first and named second, so that a sweep never finds the lock free.
        lock = names.join(self.local, names.LOCK)
        self._lock = try_lock(lock + ".new", create=True)
        assert self._lock is not None
        os.write(self._lock, _this_host())
        os.rename(lock + ".new", lock)
        if self.path != self.local:
            self._store.make_directory(self.path)
            files.write_whole(names.join(self.local, names.REMOTE_NOTE), masked.encode())

    def keep_only(self, paths: Iterable[str]) -> None:
        kept = {names.LOCK, names.REMOTE_NOTE, *map(os.path.basename, paths)}
        for directory in {self.path, self.local}:
            present = files.store_of(directory).names_in(directory)
            files.remove_many([names.join(directory, name) for name in present if name not in kept])

    def remove(self) -> bool:
        """False if it has to stay, for a later sweep."""
        if os.getpid() != self._owner:  # a fork of the caller is exiting
            return True
        if self.path == self.local and names.SCRATCH_PREFIX in os.path.basename(self.path):
            with suppress(OSError):  # on threads, which is quicker
                self.keep_only(())
        gone = discard(self.local, self.path)
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
        return gone


def remote_twin(directory: str) -> str | None:
    """Return the URL that a local directory stands in for. Raise PermissionError if its login is not known."""
    with suppress(FileNotFoundError):
        url = files.read_whole(names.join(directory, names.REMOTE_NOTE)).decode()
        if os.path.basename(url).startswith((names.SCRATCH_PREFIX, names.STAGING_PREFIX)):
            return masked_urls.unmask(url)
    return None


def discard(directory: str, url: str | None = None) -> bool:
    """Remove it, and what it stands in for. Parts that were committed are first moved into place."""
    twin = remote_twin(directory)
    place = directory if twin is None else url or twin
    if not recovery.settle(place) or (twin is not None and not files.remove_tree(place)):
        return False
    files.remove_tree(directory)
    return True


@cache
def _this_host() -> bytes:
    machine = b""
    with suppress(OSError):
        machine = files.read_whole("/etc/machine-id")
    return os.fsencode(os.uname().nodename) + b" %x" % zlib.crc32(machine)


def sweep(parent: str, reachable: str) -> None:
    """Remove what dead jobs left in `parent`, and in the bucket of `reachable`, the job's own."""
    for name in os.listdir(parent):
        if name.startswith((names.SCRATCH_PREFIX, names.STAGING_PREFIX)):
            with suppress(OSError):
                _sweep_one(names.join(parent, name), reachable)
        elif name.startswith(names.OUTPUT_LOCK_PREFIX):
            output_locks.remove_abandoned(names.join(parent, name))


def _sweep_one(directory: str, reachable: str) -> None:
    status = os.lstat(directory)
    if len(directory.rpartition("-")[2]) != 16 or not local.is_own_directory(directory):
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
        url = remote_twin(directory)
        # Where each host has its own locks, a free one shows only that no job of this host holds it.
        if os.pread(lock, 1024, 0) == _this_host() and (url is None or url.split("/")[:3] == reachable.split("/")[:3]):
            discard(directory)
    finally:
        os.close(lock)
