"""Whatever fsspec can reach. No reply is trusted: each is checked against what was asked."""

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
from .base import UNNAMED_FOLDERS, Answer, DirectoryEntry, Fetch, FileVersion, InputFile, PassingError, Store, Upload
from .drivers import as_os_errors, driver, is_past_the_end

_READ_AHEAD = 4 << 20
_UPLOAD_BLOCK = 8 << 20  # s3fs would hold 50 MiB for each open file
_BLOCKS_OF_ONE_SIZE = 1000  # then they double, since S3 takes 10,000
_PAUSES = (0.1, 0.3, 1.0)  # seconds before each further try
_IN_ARCHIVE = ("zip://", "tar://", "libarchive://")


def _head_and_tail(url: str) -> tuple[str, str]:
    """The part that holds the path, and the URL of any archive that it is in."""
    head, colons, tail = url.partition("::") if url.startswith(_IN_ARCHIVE) else (url, "", "")
    return head, colons + tail


def _stamp(info: dict[str, Any]) -> FileVersion | None:
    marks = (info.get(name) for name in ("ETag", "etag", "mtime", "LastModified", "modify", "created"))
    version = str(next(filter(None, marks), "")).strip('"')  # Azure quotes an ETag in a header, but not in a listing
    return None if info.get("size") is None else FileVersion(int(info["size"]), version)


class _RemoteUpload(Upload):
    def __init__(self, url: str) -> None:
        with driver(url) as (system, path):
            self._file = system.open(path, "wb", block_size=_UPLOAD_BLOCK)
        self._room = _BLOCKS_OF_ONE_SIZE * _UPLOAD_BLOCK

    def write(self, data: Any) -> int:
        self._room -= memoryview(data).nbytes  # a sink that writes text gets a TypeError, as from a local file
        with as_os_errors():
            if self._room < 0 and hasattr(self._file, "blocksize"):
                self._file.blocksize *= 2
                self._room += _BLOCKS_OF_ONE_SIZE * self._file.blocksize
            return int(self._file.write(data))

    def sync(self) -> None:
        """An object is durable once it is closed, and does not exist before."""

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
    is_local = False
    window = 8 << 20  # a request costs far more than a local read
    requests_at_once = 10  # the size of botocore's connection pool
    quick_to_scan = 64 << 20

    def patiently(self, action: Callable[[], Answer]) -> Answer:
        for pause in _PAUSES:
            try:
                return action()
            except PassingError as error:
                seconds = max(pause, error.retry_after)
            time.sleep(seconds)
        return action()

    def _ask(self, url: str, question: Callable[[Any, str], Answer]) -> Answer:
        def ask() -> Answer:
            with driver(url) as (system, path):
                return question(system, path)

        return self.patiently(ask)

    def absolute(self, location: str) -> str:
        return location.rstrip("/")

    def canonical(self, location: str) -> str:
        with driver(location) as (system, path):
            return str(system.unstrip_protocol(path)).rstrip("/")

    def join(self, directory: str, name: str) -> str:
        head, tail = _head_and_tail(directory)
        return f"{head if head.endswith('/') else head + '/'}{name}{tail}"

    def split(self, pattern: str) -> tuple[str, list[str]]:
        head, tail = _head_and_tail(pattern)
        scheme, _, rest = head.partition("://")
        steps = rest.split("/")
        first = 0 if tail or "*" in steps[0] else 1  # a host or login may hold brackets
        at = next((at for at in range(first, len(steps)) if glob.has_magic(steps[at])), len(steps))
        return f"{scheme}://{'/'.join(steps[:at])}{tail}", steps[at:]

    def look(self, location: str) -> DirectoryEntry:
        head = _head_and_tail(location)[0]
        info = self._ask(location, lambda system, path: system.info(path))
        name, stamp = os.path.basename(head.rstrip("/")), _stamp(info)
        directory = DirectoryEntry(re.sub(r"(?<=[^:/])/+$", "/", location), name, location, is_directory=True)
        may_be_one = head.endswith("/") or (stamp and not stamp.size)  # some tools mark one with an empty object
        if info["type"] == "directory" or (may_be_one and self.entries(directory, deep=False)):
            return directory
        return DirectoryEntry(location, name, location, is_directory=False, stamp=stamp)

    def entries(self, directory: DirectoryEntry, deep: bool) -> list[DirectoryEntry]:
        def below(system: Any, path: str) -> dict[str, Any]:
            inside = path.rstrip("/") + "/" if path else ""
            try:
                if s3.is_s3(system):  # whose `ls` and `find` stop at an object that has the directory's name
                    return s3.objects_below(system, inside, deep)
                infos = system.find(path, detail=True).values() if deep else system.ls(path, detail=True)
            except (FileNotFoundError, NotADirectoryError):
                return {}
            return {info["name"][len(inside) :]: info for info in infos if info["name"].startswith(inside)}

        infos = self._ask(directory.path, below)
        if not deep and any(relative and relative.partition("/")[0] in UNNAMED_FOLDERS for relative in infos):
            return self.entries(directory, deep=True)  # drivers cannot list such a folder by its own path
        return self._tree(directory.path, infos)

    def _tree(self, directory: str, infos: dict[str, Any]) -> list[DirectoryEntry]:
        """`infos` is by the path below the directory."""
        files, folders = {}, dict[str, dict[str, Any]]()
        for relative, info in infos.items():
            name, slash, rest = relative.partition("/")
            if slash or info["type"] == "directory":
                folders.setdefault(name, {}).update({rest: info} if rest else {})
            elif name:
                files[name] = _stamp(info)
        entries = []
        for name, inside in folders.items():
            path = self.join(directory, name or "/")
            children = self._tree(path, inside)
            if children or name not in UNNAMED_FOLDERS:
                entries.append(DirectoryEntry(path, name, path + "/", is_directory=True, children=children))
        for name, stamp in files.items():
            if name not in folders or (stamp and stamp.size):
                entries.append(
                    DirectoryEntry(path := self.join(directory, name), name, path, is_directory=False, stamp=stamp)
                )
        return entries

    def plan(self, entry: DirectoryEntry, named: bool) -> InputFile | None:
        if entry.kept_at is not None:
            return InputFile(entry.path, entry.kept_at, self.stamp(entry.kept_at))
        # Each range of an archive's member would unpack it from its start.
        return InputFile(entry.path, entry.path, None if _head_and_tail(entry.path)[1] else entry.stamp)

    def names_in(self, directory: str) -> list[str]:
        entries = self.entries(DirectoryEntry(directory, "", directory, is_directory=True), deep=False)
        if not entries:
            with suppress(FileNotFoundError):
                if (found := self.look(directory).stamp) and found.size:
                    raise NotADirectoryError(errno.ENOTDIR, "Not a directory")
        return [entry.name for entry in entries]

    def stamp(self, location: str) -> FileVersion:
        stamp = _stamp(self._ask(location, lambda system, path: system.info(path)))
        if stamp is None:
            raise OSError("the store no longer gives its size")
        return stamp

    def _get(self, system: Any, path: str, start: int, end: int) -> bytes:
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
            # Short of the size that was expected, it may be a file that has shrunk.
            if start + len(data) < min(end, end if size is None else size):
                expected = min(end, self.stamp(location).size) - start
                if len(data) < expected:
                    raise PassingError(f"the store sent {len(data)} of {expected} bytes")
            return data

        return self._ask(location, read) if start < end else b""

    @contextmanager
    def open(self, location: str, size: int, end: int) -> Iterator[Fetch]:
        window, window_start = b"", 0

        def fetch(count: int, position: int) -> bytes:
            nonlocal window, window_start
            if not size or not 0 <= position - window_start <= len(window) - count:
                stop = max(position + count, min(position + _READ_AHEAD, end))
                # At the end, a byte more shows whether it is one.
                window, window_start = self.read_range(location, position, stop + (stop == size), size), position
                if position + len(window) > size:
                    raise OSError(f"it is longer than the {size} bytes that the store gave as its size")
            return window[position - window_start : position - window_start + count]

        if not size:
            fetch(0, 0)
        yield fetch

    @contextmanager
    def stream(self, location: str) -> Iterator[BinaryIO]:
        with driver(location) as (system, path), system.open(path, "rb") as download:
            yield download

    def create(self, location: str, durable: bool) -> Upload:
        return _RemoteUpload(location)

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
        """A store has nothing to sync."""

    def inherit_access(self, paths: Sequence[str], directory: str, earlier: Sequence[str]) -> None:
        """A store's own policy decides."""

    def remove_tree(self, directory: str) -> bool:
        """Not the driver's `rm`, which would take brackets in the name for a glob."""
        try:
            with driver(directory) as (system, path):
                if s3.is_s3(system):
                    s3.remove_objects(system, path.rstrip("/") + "/")
                    return True
                found = system.find(path, withdirs=True, detail=True)
                for name in sorted({path, *found}, reverse=True):
                    with suppress(FileNotFoundError):
                        (system.rm_file if name in found and found[name]["type"] != "directory" else system.rmdir)(name)
        except FileNotFoundError:
            return True
        except (OSError, StorageError):
            with suppress(OSError, StorageError):  # a store without directories may refuse to remove one
                return not self.names_in(directory)
            return False
        return True


REMOTE = RemoteStore()
