"""Whatever fsspec can reach."""

import errno
import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from ..errors import MapReduceError, StorageError
from . import names
from .base import Fetch, Found, Stamp, Store, Upload

_READ_AHEAD = 4 << 20
_UPLOAD_BLOCK = 8 << 20  # s3fs would hold 50 MiB for each open file


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, MapReduceError):
        raise
    except Exception as error:
        raise OSError(f"{type(error).__name__}: {error}") from None


@contextmanager
def _driver(url: str) -> Iterator[tuple[Any, str]]:
    """The file system and path of a URL. Whatever its driver raises comes out as OSError."""
    with _as_os_errors():
        try:
            import fsspec

            system, path = fsspec.core.url_to_fs(url)
        except ImportError as error:
            raise StorageError(f"cannot use {url}: {error}. Install the 's3' or 'urls' extra.") from None
        system.invalidate_cache()  # fsspec keeps listings for ever
        yield system, path


def _stamp(info: dict[str, Any]) -> Stamp:
    marks = (info.get(name) for name in ("ETag", "etag", "mtime", "LastModified", "created"))
    return Stamp(info["size"], str(next(filter(None, marks), "")))


class _RemoteUpload(Upload):
    def __init__(self, url: str) -> None:
        with _driver(url) as (system, path):
            self._file = system.open(path, "wb", block_size=_UPLOAD_BLOCK)

    def write(self, data: Any) -> int:
        data = memoryview(data)  # a sink that writes text gets a TypeError, as it does from a local file
        with _as_os_errors():
            return int(self._file.write(data))

    def sync(self) -> None:
        """An object is durable once it is closed, and does not exist before."""

    def close(self) -> None:
        with _as_os_errors():
            self._file.close()

    def discard(self) -> None:
        with _as_os_errors():
            if not self._file.closed:
                self._file.discard()  # closing would upload it
                self._file.closed = True
            self._file.close()


class RemoteStore(Store):
    is_local = False
    window = 8 << 20  # a request costs far more than a local read
    requests_at_once = 10  # the size of botocore's connection pool
    quick_to_scan = 64 << 20

    def absolute(self, location: str) -> str:
        return location.rstrip("/")

    def canonical(self, location: str) -> str:
        with _driver(location) as (system, path):
            return str(system.unstrip_protocol(path)).rstrip("/")

    def find(self, pattern: str) -> Iterator[tuple[str, Found]]:
        with _driver(pattern) as (system, root):
            if system.exists(root):
                matches = {root: system.info(root)}
            elif not glob.has_magic(root):
                raise FileNotFoundError(pattern)
            else:
                everything = system.glob(root, detail=True)
                wants_dots = "/." in root
                fixed = len(os.path.dirname(root[: min(root.find(c) for c in "*?[" if c in root)]))
                matches = {path: info for path, info in everything.items() if wants_dots or "/." not in path[fixed:]}
                if not matches:
                    raise names.no_match(pattern)
            # Keep the host and login of the URL, which the file system's own paths lack.
            bare = pattern.rstrip("/")
            front = bare.removesuffix(root.rstrip("/")) if bare.endswith(root.rstrip("/")) else None
            for match, info in matches.items():
                below = system.find(match, detail=True) if info["type"] == "directory" else {match: info}
                for path, details in below.items():
                    steps = path[len(match) :].split("/")
                    if steps[1:] == [names.PUBLISHING] and f"{match}/{names.SUCCESS}" not in below:
                        raise names.half_published(pattern)
                    if details["type"] == "file" and not path.endswith("/") and not any(map(names.is_hidden, steps)):
                        full = system.unstrip_protocol(path) if front is None else front + path
                        known = details.get("size") is not None
                        yield full, Found(full, _stamp(details) if known else None)

    def names_in(self, directory: str) -> list[str]:
        try:
            with _driver(directory) as (system, path):
                if system.isfile(path):
                    raise NotADirectoryError(errno.ENOTDIR, "Not a directory")
                found = (entry.rstrip("/") for entry in system.ls(path, detail=False))
                return [os.path.basename(entry) for entry in found if entry != path.rstrip("/")]
        except FileNotFoundError:
            return []

    def stamp(self, location: str) -> Stamp:
        with _driver(location) as (system, path):
            return _stamp(system.info(path))

    def read_range(self, location: str, start: int, end: int, size: int | None = None) -> bytes:
        if end <= start:
            return b""
        with _driver(location) as (system, path):
            return bytes(system.cat_file(path, start=start, end=end))

    @contextmanager
    def open(self, location: str, end: int) -> Iterator[Fetch]:
        window, window_start = b"", 0

        def fetch(count: int, position: int) -> bytes:
            nonlocal window, window_start
            if not 0 <= position - window_start <= len(window) - count:
                stop = max(position + count, min(position + _READ_AHEAD, end))
                window, window_start = self.read_range(location, position, stop), position
            return window[position - window_start : position - window_start + count]

        yield fetch

    @contextmanager
    def stream(self, location: str) -> Iterator[BinaryIO]:
        with _driver(location) as (system, path), system.open(path, "rb") as download:
            yield download

    def create(self, location: str, durable: bool) -> Upload:
        return _RemoteUpload(location)

    def put(self, location: str, data: bytes) -> None:
        with _driver(location) as (system, path):
            system.pipe_file(path, data)

    def link(self, source: str, target: str) -> bool:
        return False

    def move(self, source: str, target: str) -> None:
        with _driver(source) as (system, path):
            # Not mv(), which would take brackets in a name for a glob.
            system.cp_file(path, system._strip_protocol(target))
            system.rm_file(path)

    def delete(self, location: str) -> None:
        with suppress(FileNotFoundError), _driver(location) as (system, path):
            system.rm_file(path)

    def make_directory(self, directory: str) -> None:
        with _driver(directory) as (system, path):
            # Object stores have no directories, and s3fs would make a bucket that is missing.
            if not hasattr(system, "split_path"):
                system.makedirs(path, exist_ok=True)

    def sync_directory(self, directory: str) -> None:
        """A store has nothing to sync."""

    def remove_tree(self, directory: str) -> bool:
        try:
            with _driver(directory) as (system, path):
                if hasattr(system, "call_s3"):
                    with suppress(OSError):  # a policy may not allow it
                        _abort_uploads(system, path)
                system.rm(path, recursive=True)
        except FileNotFoundError:
            return True
        except (OSError, StorageError):
            return False
        return True


def _abort_uploads(s3: Any, directory: str) -> None:
    """A killed attempt's unfinished upload shows in no listing, and is billed."""
    bucket, _, prefix = directory.partition("/")
    for upload in s3.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix + "/").get("Uploads", ()):
        if upload["Key"].startswith(prefix + "/"):
            s3.call_s3("abort_multipart_upload", Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"])


REMOTE = RemoteStore()
