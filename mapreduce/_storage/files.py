"""Open, inspect, move and remove files. A location is a local path or an fsspec URL."""

import errno
import io
import os
import re
import shutil
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ..errors import MapReduceError, StorageError

_URL = re.compile(r"([a-z][a-z0-9+.-]*::)*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_BUCKET_WITH_LOGIN = re.compile(r"(s3a?|gc?s)://[^/]*[:@]")
_SQUASHED_URL = re.compile(r"(s3a?|gc?s|az|abfss?|https?|hdfs):/[^/]")
_REMOVERS = 7
_WRITE_BEHIND = 8 << 20
_UPLOAD_BLOCK = 8 << 20  # s3fs would hold 50 MiB for each open file


class Stamp(NamedTuple):
    """Enough to tell that a file is no longer the one that was planned on."""

    size: int
    version: str
    tail: int | None = None  # a checksum of the last bytes, for local inputs


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def normalize(location: str | os.PathLike[str]) -> str:
    text = os.fsdecode(location)
    if _BUCKET_WITH_LOGIN.match(text):
        raise ValueError("a bucket's URL cannot hold a login; use the store's own settings, such as AWS_PROFILE")
    if _SQUASHED_URL.match(text) and not os.path.lexists(text):
        raise ValueError(f"{text} looks like a URL that has been through pathlib; give it as a str")
    return os.path.expanduser(text.removeprefix("file://")) if not os.path.lexists(text) else text


def absolute(location: str) -> str:
    return location.rstrip("/") if is_url(location) else os.path.join(os.getcwd(), location).rstrip("/") or "/"


def canonical(location: str) -> str:
    """One spelling for each place."""
    if not is_url(location):
        return os.path.realpath(location)
    with remote(location) as (system, path):
        return str(system.unstrip_protocol(path)).rstrip("/")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, MapReduceError):
        raise
    except Exception as error:
        raise OSError(f"{type(error).__name__}: {error}") from None


@contextmanager
def remote(url: str) -> Iterator[tuple[Any, str]]:
    """The file system and path of a URL. Whatever its driver raises comes out as OSError."""
    with _as_os_errors():
        try:
            import fsspec

            system, path = fsspec.core.url_to_fs(url)
        except ImportError as error:
            raise StorageError(f"cannot use {url}: {error}. Install the 's3' or 'urls' extra.") from None
        system.invalidate_cache()  # fsspec keeps listings for ever
        yield system, path


def describe(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError) and "bucket does not" not in str(error):
        return "no such file or directory"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def remote_stamp(info: dict[str, Any]) -> Stamp:
    marks = (info.get(name) for name in ("ETag", "etag", "mtime", "LastModified", "created"))
    return Stamp(info["size"], str(next(filter(None, marks), "")))


def local_stamp(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, str(status.st_mtime_ns))


def stamp(location: str) -> Stamp:
    if not is_url(location):
        return local_stamp(os.stat(location))
    with remote(location) as (system, path):
        return remote_stamp(system.info(path))


def size_of(location: str) -> int | None:
    """None if there is no such file."""
    try:
        return stamp(location).size
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_range(location: str, start: int, end: int) -> bytes:
    """Fewer bytes come back only at the end of the file. No descriptor stays open."""
    if end <= start:
        return b""
    if is_url(location):
        with remote(location) as (system, path):
            return bytes(system.cat_file(path, start=start, end=end))
    descriptor = os.open(location, os.O_RDONLY)
    try:
        data = os.pread(descriptor, end - start, start)
        while start + len(data) < end and (more := os.pread(descriptor, end - start - len(data), start + len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


def tail_checksum(location: str, size: int) -> int:
    return zlib.crc32(read_range(location, max(0, size - 256), size))


def digest(location: str, start: int, end: int) -> str:
    import hashlib

    hasher = hashlib.sha256()
    for offset in range(start, end, _UPLOAD_BLOCK):
        hasher.update(read_range(location, offset, min(end, offset + _UPLOAD_BLOCK)))
    return hasher.hexdigest()


def read_whole(location: str) -> bytes:
    return read_range(location, 0, stamp(location).size)


@contextmanager
def writing_to(location: str, option: str) -> Iterator[None]:
    """Turn an OSError into a StorageError that names the directory and the option that chose it."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "Free some space, or point" if full else "Point"
        raise StorageError(
            f"cannot write in {location}: {describe(error)}. {advice} `{option}` at another place."
        ) from None


class NewFile(io.BufferedIOBase):
    """A file being written, whose failures are StorageErrors."""

    def __init__(self, location: str, option: str = "tmp_dir", sync: bool = False) -> None:
        self.location = location
        self.size = self._on_its_way = 0
        self._option = option
        self._sync = sync and not is_url(location)
        self._file: Any = None
        self._failed = False
        with self._reporting():
            if is_url(location):
                with remote(location) as (system, path):
                    self._file = system.open(path, "wb", block_size=_UPLOAD_BLOCK)
            else:
                self._file = open(location, "xb")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        with writing_to(os.path.dirname(self.location), self._option), _as_os_errors():
            yield

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        try:
            count: int = self._file.write(data)
        except Exception as error:
            if isinstance(error, TypeError):  # a sink wrote text
                raise
            self._failed = True
            with self._reporting():
                raise
        self.size += count
        if self._sync and self.size - self._on_its_way >= _WRITE_BEHIND and hasattr(os, "posix_fadvise"):
            # On Linux this starts writing the range out, so that the sync at the end has little to wait for.
            with suppress(OSError):
                os.posix_fadvise(self._file.fileno(), self._on_its_way, 0, os.POSIX_FADV_DONTNEED)
            self._on_its_way = self.size
        return count

    def close(self) -> None:
        """Does nothing: wrappers close what they wrap, but only `finish` may vouch for the file."""

    def sync(self) -> None:
        with self._reporting():
            if self._failed:  # and user code caught the error
                raise OSError("an earlier write failed")
            if self._sync:
                self._file.flush()
                os.fsync(self._file.fileno())

    def finish(self) -> None:
        self.sync()
        with self._reporting():
            self._file.close()

    def abandon(self) -> None:
        with suppress(Exception):
            if is_url(self.location) and not self._file.closed:
                self._file.discard()  # closing would upload it
                self._file.closed = True
            self._file.close()
        remove(self.location)


def write_whole(location: str, data: bytes, option: str = "tmp_dir", sync: bool = False) -> None:
    file = NewFile(location, option, sync)
    try:
        file.write(data)
        file.finish()
    except BaseException:
        file.abandon()
        raise


def replace(location: str, data: bytes, option: str) -> None:
    with writing_to(os.path.dirname(location), option):
        if is_url(location):
            with remote(location) as (system, path):
                system.pipe_file(path, data)
        else:
            with open(location, "wb") as file:
                file.write(data)


def names_in(directory: str) -> list[str]:
    """Empty if there is no such directory."""
    try:
        if not is_url(directory):
            return os.listdir(directory)
        with remote(directory) as (system, path):
            if system.isfile(path):
                raise NotADirectoryError(errno.ENOTDIR, "Not a directory")
            found = (entry.rstrip("/") for entry in system.ls(path, detail=False))
            return [os.path.basename(entry) for entry in found if entry != path.rstrip("/")]
    except FileNotFoundError:
        return []


def make_directory(directory: str) -> None:
    if not is_url(directory):
        os.makedirs(directory, exist_ok=True)
        return
    with remote(directory) as (system, path):
        # Object stores have no directories, and s3fs would make a bucket that is missing.
        if not hasattr(system, "split_path"):
            system.makedirs(path, exist_ok=True)


def move(source: str, target: str) -> None:
    if not is_url(source):
        os.replace(source, target)
        return
    with remote(source) as (system, path):
        # Not mv(), which would take brackets in a name for a glob.
        system.cp_file(path, system._strip_protocol(target))
        system.rm_file(path)


def adopt(source: str, directory: str, option: str) -> str:
    """The file's path in `directory`. One that is elsewhere, in resume state, also stays where it is."""
    target = f"{directory}/{os.path.basename(source)}"
    if target == source:
        return target
    if not is_url(target):
        with suppress(OSError):
            os.link(source, target)
            return target
    copy = NewFile(target, option, sync=True)
    with open(source, "rb") as original:
        shutil.copyfileobj(original, copy)
    copy.finish()
    return target


def sync_directory(directory: str) -> None:
    if is_url(directory):
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def delete(location: str) -> None:
    with suppress(FileNotFoundError):
        if is_url(location):
            with remote(location) as (system, path):
                system.rm_file(path)
        else:
            os.unlink(location)


def remove(location: str) -> None:
    """Like `delete`, for tidying up: a failure is not worth an error."""
    with suppress(OSError):
        delete(location)


def remove_many(locations: Sequence[str]) -> None:
    """Freeing a large file's pages keeps a core busy, and a store is slow to answer, so threads share the work."""
    rest = iter(locations)

    def work() -> None:
        for location in rest:
            remove(location)

    helpers = [threading.Thread(target=work) for _ in range(min(_REMOVERS, len(locations) // 4))]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()


def remove_tree(directory: str) -> bool:
    """Whether it is gone."""
    if not is_url(directory):
        shutil.rmtree(directory, ignore_errors=True)
        return not os.path.lexists(directory)
    try:
        with remote(directory) as (system, path):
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
