"""The store for every URL that fsspec can reach. No reply is trusted: each is checked against what was asked.

In this package, `system` is an fsspec file system, and a `path` that goes with it is in that driver's own form.
"""

import errno
import glob
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from ..errors import StorageError
from . import objects, s3
from .base import (
    UNNAMED_FOLDERS,
    Answer,
    DirectoryEntry,
    Fetch,
    FileVersion,
    FileWriter,
    InputFile,
    Store,
    TransientError,
)
from .drivers import as_os_errors, driver, is_past_the_end
from .tree import directory_tree

_READ_AHEAD = 4 << 20
_UPLOAD_BLOCK = 8 << 20  # s3fs would hold 50 MiB for each open file
_BLOCKS_OF_ONE_SIZE = 1000  # after so many blocks their size doubles, since S3 takes only 10,000 for an object
_PAUSES = (0.1, 0.3, 1.0)  # seconds before each further try
_IN_ARCHIVE = ("zip://", "tar://", "libarchive://")

_VERSION_FIELDS = ("ETag", "etag", "mtime", "LastModified", "modify", "created")  # in order of preference

_Info = dict[str, Any]  # what a driver says about one file or directory


def _split_off_archive(url: str) -> tuple[str, str]:
    """Split `zip://member::s3://bucket/a.zip` before its `::`. For a URL that is in no archive, the rest is empty."""
    if not url.startswith(_IN_ARCHIVE):
        return url, ""
    inner, colons, archive = url.partition("::")
    return inner, colons + archive


def _version_in(info: _Info) -> FileVersion | None:
    """Return the version that a driver's description of a file gives, or None if it gives no size."""
    if info.get("size") is None:
        return None
    tag = next(filter(None, map(info.get, _VERSION_FIELDS)), "")
    return FileVersion(int(info["size"]), str(tag).strip('"'))  # Azure quotes an ETag in a header, but not in a listing


def _file_entry(path: str, name: str, info: _Info) -> DirectoryEntry:
    return DirectoryEntry(path, name, path, is_directory=False, stamp=_version_in(info))


def _list_below(system: Any, path: str, deep: bool) -> dict[str, _Info]:
    """Return what a directory holds, by relative path. With `deep`, that includes all that its folders hold."""
    prefix = path.rstrip("/") + "/" if path else ""
    try:
        if s3.is_s3(system):  # whose `ls` and `find` stop at an object that has the directory's name
            return s3.objects_below(system, prefix, deep)
        infos = system.find(path, detail=True).values() if deep else system.ls(path, detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return {info["name"][len(prefix) :]: info for info in infos if info["name"].startswith(prefix)}


def _remove_one_by_one(system: Any, directory: str) -> None:
    """Remove all that is below a directory, the deepest first, and then the directory."""
    infos = system.find(directory, withdirs=True, detail=True)
    for path in sorted({directory, *infos}, reverse=True):
        with suppress(FileNotFoundError):
            if path in infos and infos[path]["type"] != "directory":
                system.rm_file(path)
            else:
                system.rmdir(path)


class _RemoteWriter(FileWriter):
    """Uploads an object block by block."""

    def __init__(self, url: str) -> None:
        with driver(url) as (system, path):
            self._file = system.open(path, "wb", block_size=_UPLOAD_BLOCK)
        self._room = _BLOCKS_OF_ONE_SIZE * _UPLOAD_BLOCK  # the bytes to go until the block size doubles

    def write(self, data: Any) -> int:
        self._room -= memoryview(data).nbytes  # a sink that writes text gets a TypeError, as from a local file
        with as_os_errors():
            if self._room < 0 and hasattr(self._file, "blocksize"):
                self._file.blocksize *= 2
                self._room += _BLOCKS_OF_ONE_SIZE * self._file.blocksize
            return int(self._file.write(data))

    def sync(self) -> None:
        """Do nothing: an object is durable once it is closed, and does not exist before."""

    def close(self) -> None:
        with as_os_errors():
            self._file.close()

    def discard(self) -> None:
        with as_os_errors():
            if not self._file.closed:
                self._file.discard()  # closing would upload it
                self._file.closed = True
            self._file.close()


class RemoteStore(Store):
    """Reaches files through fsspec's drivers, and repeats requests that fail with a transient error."""

    is_local = False
    window = 8 << 20  # a request costs far more than a local read
    requests_at_once = 10  # the size of botocore's connection pool
    quick_to_scan = 64 << 20

    def with_retries(self, action: Callable[[], Answer]) -> Answer:
        for pause in _PAUSES:
            try:
                return action()
            except TransientError as error:
                seconds = max(pause, error.retry_after)
            time.sleep(seconds)
        return action()

    def _ask(self, url: str, question: Callable[[Any, str], Answer]) -> Answer:
        """Return `question(system, path)` for the driver and path of a URL, with retries."""

        def ask() -> Answer:
            with driver(url) as (system, path):
                return question(system, path)

        return self.with_retries(ask)

    def absolute(self, location: str) -> str:
        return location.rstrip("/")

    def canonical(self, location: str) -> str:
        with driver(location) as (system, path):
            return str(system.unstrip_protocol(path)).rstrip("/")

    def join(self, directory: str, name: str) -> str:
        inner, archive = _split_off_archive(directory)
        separator = "" if inner.endswith("/") else "/"
        return f"{inner}{separator}{name}{archive}"

    def split(self, pattern: str) -> tuple[str, list[str]]:
        inner, archive = _split_off_archive(pattern)
        scheme, _, rest = inner.partition("://")
        steps = rest.split("/")
        first = 0 if archive or "*" in steps[0] else 1  # a host or login may hold brackets
        wildcard = next((index for index in range(first, len(steps)) if glob.has_magic(steps[index])), len(steps))
        directory = "/".join(steps[:wildcard])
        return f"{scheme}://{directory}{archive}", steps[wildcard:]

    def look(self, location: str) -> DirectoryEntry:
        inner, _ = _split_off_archive(location)
        info = self._ask(location, lambda system, path: system.info(path))
        name = os.path.basename(inner.rstrip("/"))
        version = _version_in(info)
        directory = DirectoryEntry(re.sub(r"(?<=[^:/])/+$", "/", location), name, location, is_directory=True)
        # Some tools mark a directory with an empty object.
        may_be_directory = inner.endswith("/") or (version is not None and version.size == 0)
        if info["type"] == "directory" or (may_be_directory and self.entries(directory, deep=False)):
            return directory
        return DirectoryEntry(location, name, location, is_directory=False, stamp=version)

    def entries(self, directory: DirectoryEntry, deep: bool) -> list[DirectoryEntry]:
        infos = self._ask(directory.path, lambda system, path: _list_below(system, path, deep))
        if not deep and any(relative and relative.partition("/")[0] in UNNAMED_FOLDERS for relative in infos):
            return self.entries(directory, deep=True)  # drivers cannot list such a folder by its own path
        contents = ((relative, None if info["type"] == "directory" else info) for relative, info in infos.items())
        return directory_tree(self, directory.path, contents, _file_entry)

    def input_file(self, entry: DirectoryEntry, named: bool) -> InputFile | None:
        if entry.stored_at is not None:
            return InputFile(entry.path, entry.stored_at, self.version_of(entry.stored_at))
        _, archive = _split_off_archive(entry.path)
        if archive:  # it is read only once, since each range of a member would unpack it from its start
            return InputFile(entry.path, entry.path, None)
        return InputFile(entry.path, entry.path, entry.stamp)

    def names_in(self, directory: str) -> list[str]:
        entries = self.entries(DirectoryEntry(directory, "", directory, is_directory=True), deep=False)
        if not entries:
            with suppress(FileNotFoundError):
                version = self.look(directory).stamp
                if version is not None and version.size:
                    raise NotADirectoryError(errno.ENOTDIR, "Not a directory")
        return [entry.name for entry in entries]

    def version_of(self, location: str) -> FileVersion:
        version = _version_in(self._ask(location, lambda system, path: system.info(path)))
        if version is None:
            raise OSError("the store no longer gives its size")
        return version

    def _get(self, system: Any, path: str, start: int, end: int) -> bytes:
        """Request a range once. `read_range` checks the length of the reply."""
        try:
            return bytes(system.cat_file(path, start=start, end=end))
        except Exception as error:
            if is_past_the_end(error):
                return b""
            raise

    def read_range(self, location: str, start: int, end: int, size: int | None = None) -> bytes:
        def read(system: Any, path: str) -> bytes:
            data = self._get(system, path, start, end)
            if len(data) > end - start:
                raise OSError(f"the store sent {len(data)} bytes when asked for {end - start}")
            # A short reply is a fault of the store, unless the file ends there. It may have shrunk, so ask its size.
            expected_end = end if size is None else min(end, size)
            if start + len(data) < expected_end:
                expected = min(end, self.version_of(location).size) - start
                if len(data) < expected:
                    raise TransientError(f"the store sent {len(data)} of {expected} bytes")
            return data

        return self._ask(location, read) if start < end else b""

    @contextmanager
    def open(self, location: str, size: int, end: int) -> Iterator[Fetch]:
        window = b""  # what was last read, with its read-ahead
        window_start = 0

        def fetch(count: int, position: int) -> bytes:
            nonlocal window, window_start
            if not size or not 0 <= position - window_start <= len(window) - count:
                stop = max(position + count, min(position + _READ_AHEAD, end))
                if stop == size:
                    stop += 1  # one more byte shows whether the file really ends there
                window = self.read_range(location, position, stop, size)
                window_start = position
                if position + len(window) > size:
                    raise OSError(f"it is longer than the {size} bytes that the store gave as its size")
            return window[position - window_start : position - window_start + count]

        if not size:
            fetch(0, 0)  # check that it is really empty, since no read will follow
        yield fetch

    @contextmanager
    def stream(self, location: str) -> Iterator[BinaryIO]:
        with driver(location) as (system, path), system.open(path, "rb") as download:
            yield download

    def create(self, location: str, durable: bool) -> FileWriter:
        return _RemoteWriter(location)

    def put(self, location: str, data: bytes) -> None:
        self._ask(location, lambda system, path: system.pipe_file(path, data))

    def link(self, source: str, target: str) -> bool:
        return False

    def move(self, source: str, target: str) -> None:
        self._ask(source, lambda system, path: objects.copy_or_rename(system, path, system._strip_protocol(target)))
        self.delete(source)

    def delete(self, location: str) -> None:
        def remove(system: Any, path: str) -> None:
            if s3.is_s3(system) or system.exists(path):  # not every driver says that a file is missing
                system.rm_file(path)

        with suppress(FileNotFoundError):
            self._ask(location, remove)

    def make_directory(self, directory: str) -> None:
        with driver(directory) as (system, path):
            # Object stores have no directories, and s3fs would make a bucket that is missing.
            if not hasattr(system, "split_path"):
                system.makedirs(path, exist_ok=True)

    def sync_directory(self, directory: str) -> None:
        """Do nothing: a remote store has nothing to sync."""

    def inherit_access(self, paths: Sequence[str], directory: str, earlier: Sequence[str]) -> None:
        """Do nothing: the store's own policy decides who has access."""

    def remove_tree(self, directory: str) -> bool:
        # The driver's `rm` is not used, since it would take brackets in the name for a glob.
        try:
            with driver(directory) as (system, path):
                if s3.is_s3(system):
                    s3.remove_objects(system, path.rstrip("/") + "/")
                else:
                    _remove_one_by_one(system, path)
        except FileNotFoundError:
            return True
        except (OSError, StorageError):
            with suppress(OSError, StorageError):  # a store without directories may refuse to remove one
                return not self.names_in(directory)
            return False
        return True


REMOTE = RemoteStore()
