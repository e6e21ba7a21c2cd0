"""The store for the file system of this machine."""

import errno
import fcntl
import os
import stat
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

from . import names
from .base import DirectoryEntry, Fetch, FileVersion, FileWriter, InputFile, Store

_WRITE_BEHIND = 2 << 20  # a durable file starts going to the disk whenever this many bytes have been added
_END_BYTES = 4096  # how much of each end of a file goes into `FileVersion.ends`


def _sync(descriptor: int) -> None:
    """Make an open file or directory survive a power cut."""
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync leaves the data in the drive's cache
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


class _LocalWriter(FileWriter):
    """Writes a local file, which must not exist yet."""

    def __init__(self, path: str, durable: bool) -> None:
        self._file = open(path, "xb")
        self._durable = durable
        self._size = 0
        self._on_its_way = 0  # the bytes that the system has been told to write out

    def write(self, data: Any) -> int:
        count = self._file.write(data)
        self._size += count
        if self._durable and self._size - self._on_its_way >= _WRITE_BEHIND and hasattr(os, "posix_fadvise"):
            # On Linux this starts writing the range out, so that the sync at the end has little to wait for.
            with suppress(OSError):
                os.posix_fadvise(self._file.fileno(), self._on_its_way, 0, os.POSIX_FADV_DONTNEED)
            self._on_its_way = self._size
        return count

    def sync(self) -> None:
        if self._durable:
            self._file.flush()
            _sync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    discard = close


class _descriptor:
    """Opens a file to read for a `with` block. It is a class, since a generator would cost as much as the opening."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> int:
        self._number = os.open(self._path, os.O_RDONLY)
        return self._number

    def __exit__(self, *exception: object) -> None:
        os.close(self._number)


def _fetch(descriptor: int, count: int, position: int) -> bytes:
    """Read `count` bytes from a position, or fewer only at the end of the file."""
    data = os.pread(descriptor, count, position)
    while len(data) < count:
        more = os.pread(descriptor, count - len(data), position + len(data))
        if not more:
            break
        data += more
    return data


def _checksum_of_ends(descriptor: int, size: int) -> int:
    head = _fetch(descriptor, min(size, _END_BYTES), 0)
    if len(head) == size:
        return zlib.crc32(head)
    start = max(len(head), size - _END_BYTES)
    return zlib.crc32(_fetch(descriptor, size - start, start), zlib.crc32(head))


def _version_in(status: os.stat_result) -> FileVersion:
    return FileVersion(status.st_size, str(status.st_mtime_ns), inode=status.st_ino)


def status_at_rest(path: str) -> os.stat_result:
    """Return a file's status, after waiting until any further change would give the file other times.

    File times advance in ticks: some milliseconds, or up to two seconds where they show no fraction of a second.
    """
    status = os.stat(path)
    tick = 0.02 if status.st_ctime_ns % 10**9 else 2.0
    age = time.time() - status.st_ctime
    if abs(age) < tick and stat.S_ISREG(status.st_mode):
        time.sleep(tick - age)
    return status


def is_own_directory(path: str) -> bool:
    """Return whether this user made a directory. False for a link, and if there is none.

    A server may give a user's files another owner, as NFS does to root's under `root_squash`. So a directory that only
    its owner can write also counts if a new file beside it gets the same owner.
    """
    try:
        status = os.lstat(path)
        if not stat.S_ISDIR(status.st_mode):
            return False
        if status.st_uid == os.getuid():
            return True
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            return False
        import tempfile

        with tempfile.TemporaryFile(dir=os.path.dirname(path), prefix=names.STAGING_PREFIX) as probe:
            new = os.fstat(probe.fileno())
    except OSError:
        return False
    return (new.st_dev, new.st_uid) == (status.st_dev, status.st_uid)


class LocalStore(Store):
    """Reaches files through the operating system's own calls."""

    is_local = True
    window = 256 << 10  # small enough to stay in the processor's cache
    requests_at_once = 1
    quick_to_scan = 1 << 30

    def absolute(self, location: str) -> str:
        if not location.startswith("/"):
            location = f"{os.getcwd().rstrip('/')}/{location}"
        return location.rstrip("/") or "/"

    def canonical(self, location: str) -> str:
        return os.path.realpath(location)

    def join(self, directory: str, name: str) -> str:
        return os.path.join(directory, name)

    def split(self, pattern: str) -> tuple[str, list[str]]:
        import glob

        steps = pattern.split("/")
        wildcard = next((index for index, step in enumerate(steps) if glob.has_magic(step)), len(steps))
        directory = "/".join(steps[:wildcard])
        if wildcard and not directory:  # as in `/*`
            directory = "/"
        return directory, steps[wildcard:]

    def look(self, location: str) -> DirectoryEntry:
        is_directory = stat.S_ISDIR(os.stat(location).st_mode)
        identity = os.path.realpath(location) if is_directory else location
        return DirectoryEntry(location, os.path.basename(location), identity, is_directory)

    def entries(self, directory: DirectoryEntry, deep: bool) -> list[DirectoryEntry]:
        entries = []
        path_prefix, identity_prefix = os.path.join(directory.path, ""), os.path.join(directory.identity, "")
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(directory.path or ".") as items:
            for item in items:
                path = path_prefix + item.name
                is_link = item.is_symlink() and os.path.isdir(item)
                identity = os.path.realpath(path) if is_link else identity_prefix + item.name
                is_directory = is_link or item.is_dir(follow_symlinks=False)
                entries.append(DirectoryEntry(path, item.name, identity, is_directory, is_link=is_link))
        return entries

    def input_file(self, entry: DirectoryEntry, named: bool) -> InputFile | None:
        location = entry.stored_at or entry.path
        status = os.stat(location)
        if not stat.S_ISREG(status.st_mode):
            return InputFile(entry.path, location, None) if named else None
        if _only_looks_regular(location):
            return InputFile(entry.path, location, None)
        version = _version_in(status)
        with _descriptor(location) as descriptor:
            if os.pread(descriptor, 1, version.size):
                # Bytes past its size have just been appended, or else the size is wrong, as on some FUSE mounts.
                newer = self.version_of(location)
                if newer == version:
                    return InputFile(entry.path, location, None)
                version = newer
            ends = _checksum_of_ends(descriptor, version.size)
        return InputFile(entry.path, location, FileVersion(version.size, version.version, ends, version.inode))

    def checksum_of_ends(self, path: str, size: int) -> int:
        """Return the `FileVersion.ends` that a file would have if it ended after `size` bytes."""
        with _descriptor(path) as descriptor:
            return _checksum_of_ends(descriptor, size)

    def names_in(self, directory: str) -> list[str]:
        try:
            return os.listdir(directory)
        except FileNotFoundError:
            return []

    def version_of(self, location: str) -> FileVersion:
        return _version_in(os.stat(location))

    def read_range(self, location: str, start: int, end: int, size: int | None = None) -> bytes:
        with _descriptor(location) as descriptor:
            if size is not None and os.fstat(descriptor).st_size != size:
                return b""
            return _fetch(descriptor, max(0, end - start), start)

    @contextmanager
    def open(self, location: str, size: int, end: int) -> Iterator[Fetch]:
        with _descriptor(location) as descriptor:
            yield partial(_fetch, descriptor)

    def stream(self, location: str) -> BinaryIO:
        return open(location, "rb")

    def create(self, location: str, durable: bool) -> FileWriter:
        return _LocalWriter(location, durable)

    def put(self, location: str, data: bytes) -> None:
        with open(location, "wb") as file:
            file.write(data)

    def link(self, source: str, target: str) -> bool:
        try:
            os.link(source, target)
        except OSError:
            return False
        return True

    def move(self, source: str, target: str) -> None:
        os.replace(source, target)

    def delete(self, location: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(location)

    def make_directory(self, directory: str) -> None:
        os.makedirs(directory, exist_ok=True)

    def sync_directory(self, directory: str) -> None:
        try:
            with _descriptor(directory) as descriptor:
                _sync(descriptor)
        except OSError as error:  # many network and FUSE file systems cannot, and do without
            if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT, errno.ENOENT):
                raise

    def inherit_access(self, paths: Sequence[str], directory: str, earlier: Sequence[str]) -> None:
        accesses = {(status.st_mode, status.st_gid) for status in map(os.stat, earlier)}
        parent = os.stat(directory)
        groups = {parent.st_gid} if parent.st_mode & stat.S_ISGID else {group for _, group in accesses}
        for path in paths:
            if len(groups) == 1:
                with suppress(OSError):
                    os.chown(path, -1, *groups)
            now = os.stat(path)
            mode = now.st_mode
            for earlier_mode, earlier_group in accesses:
                if earlier_group == now.st_gid:
                    mode &= earlier_mode
                else:  # to the earlier file, this group's members were others, so they get what others had
                    mode &= (earlier_mode & 0o707) | ((earlier_mode & 0o007) << 3)
            if stat.S_IMODE(mode) != stat.S_IMODE(now.st_mode):
                os.chmod(path, stat.S_IMODE(mode))

    def remove_tree(self, directory: str) -> bool:
        import shutil

        shutil.rmtree(directory, ignore_errors=True)
        return not os.path.lexists(directory)


def _only_looks_regular(path: str) -> bool:
    """Return whether a path must be read only once, like a pipe, although its status is that of a regular file.

    A descriptor's path means another file in a worker, and the kernel's files have no true size.
    """
    return path.startswith(("/dev/fd/", "/dev/stdin", "/proc/", "/sys/"))


LOCAL = LocalStore()
