"""The file system of this machine."""

import glob
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

from . import names
from .base import Fetch, Found, Stamp, Store, Upload

_WRITE_BEHIND = 8 << 20


class _LocalUpload(Upload):
    def __init__(self, path: str, durable: bool) -> None:
        self._file, self._durable = open(path, "xb"), durable
        self._size = self._on_its_way = 0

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
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    discard = close


@contextmanager
def _descriptor(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _fetch(descriptor: int, count: int, position: int) -> bytes:
    data = os.pread(descriptor, count, position)
    while len(data) < count and (more := os.pread(descriptor, count - len(data), position + len(data))):
        data += more
    return data


def _stamp(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, str(status.st_mtime_ns))


class LocalStore(Store):
    is_local = True
    window = 256 << 10  # which stays in cache
    requests_at_once = 1
    quick_to_scan = 1 << 30

    def absolute(self, location: str) -> str:
        return os.path.join(os.getcwd(), location).rstrip("/") or "/"

    def canonical(self, location: str) -> str:
        return os.path.realpath(location)

    def find(self, pattern: str) -> Iterator[tuple[str, Found]]:
        if os.path.lexists(pattern) or not glob.has_magic(pattern):
            yield from self._walk(pattern, named=True, ancestors=())
            return
        matches = glob.glob(pattern, recursive=True)
        if not matches:
            raise names.no_match(pattern)
        for path in matches:
            yield from self._walk(path, named=False, ancestors=())

    def _walk(self, path: str, named: bool, ancestors: tuple[tuple[int, int], ...]) -> Iterator[tuple[str, Found]]:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            identity = status.st_dev, status.st_ino
            if identity in ancestors:  # a link back up the tree
                return
            for name in os.listdir(path):
                if name == names.PUBLISHING and not os.path.exists(os.path.join(path, names.SUCCESS)):
                    raise names.half_published(path)
                if not names.is_hidden(name):
                    yield from self._walk(os.path.join(path, name), False, (*ancestors, identity))
        elif stat.S_ISREG(status.st_mode) and not _only_looks_regular(path, status):
            stamp = _stamp(status)._replace(tail=self.tail_checksum(path, status.st_size))
            yield os.path.normpath(path), Found(path, stamp)
        elif named or stat.S_ISREG(status.st_mode):
            yield path, Found(path, None)

    def tail_checksum(self, path: str, size: int) -> int:
        return zlib.crc32(self.read_range(path, max(0, size - 256), size))

    def names_in(self, directory: str) -> list[str]:
        try:
            return os.listdir(directory)
        except FileNotFoundError:
            return []

    def stamp(self, location: str) -> Stamp:
        return _stamp(os.stat(location))

    def read_range(self, location: str, start: int, end: int, size: int | None = None) -> bytes:
        with _descriptor(location) as descriptor:
            if size is not None and os.fstat(descriptor).st_size != size:
                return b""
            return _fetch(descriptor, max(0, end - start), start)

    @contextmanager
    def open(self, location: str, end: int) -> Iterator[Fetch]:
        with _descriptor(location) as descriptor:
            yield partial(_fetch, descriptor)

    def stream(self, location: str) -> BinaryIO:
        return open(location, "rb")

    def create(self, location: str, durable: bool) -> Upload:
        return _LocalUpload(location, durable)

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
        with _descriptor(directory) as descriptor:
            os.fsync(descriptor)

    def remove_tree(self, directory: str) -> bool:
        import shutil

        shutil.rmtree(directory, ignore_errors=True)
        return not os.path.lexists(directory)


def _only_looks_regular(path: str, status: os.stat_result) -> bool:
    """A descriptor's path means another file in a worker, and /proc reports every size as 0."""
    if path.startswith(("/dev/fd/", "/dev/stdin", "/proc/", "/sys/")):
        return True
    if status.st_size:
        return False
    with open(path, "rb") as file:
        return bool(file.read(1))


LOCAL = LocalStore()
