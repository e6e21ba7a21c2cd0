"""Choose the store of a location, and do what is the same in every store."""

import errno
import io
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from .._threads import in_threads
from ..errors import StorageError
from . import names
from .base import FileVersion, Store
from .local import LOCAL

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*::)*[a-zA-Z][a-zA-Z0-9+.-]+://")
_BUCKET_WITH_LOGIN = r"(s3a?|gc?s)://(?!arn:aws[\w-]*:s3)[^/]*[:@]"  # an access point's ARN has colons too
_SQUASHED_URL = r"(s3a?|gc?s|az|abfss?|https?|hdfs):/[^/]"
_AZURE = ("abfs://", "abfss://", "az://")
_REMOVERS = 7
_STEP = 8 << 20


def store_of(location: str) -> Store:
    if _URL.match(location) is None:
        return LOCAL
    if location.lower().startswith(("http://", "https://")):
        from .http import HTTP

        return HTTP
    from .remote import REMOTE

    return REMOTE


def normalize(location: str | os.PathLike[str]) -> str:
    text = os.fsdecode(location)
    if ":/" in text and re.match(_BUCKET_WITH_LOGIN, text):
        raise ValueError("a bucket's URL cannot hold a login; use the store's own settings, such as AWS_PROFILE")
    if ":/" in text and re.match(_SQUASHED_URL, text) and not os.path.lexists(text):
        raise ValueError(f"{text} looks like a URL that has been through pathlib; give it as a str")
    if os.path.lexists(text):
        return text
    return os.path.expanduser(_path_of_file_url(text) if text.startswith("file://") else text)


def _path_of_file_url(url: str) -> str:
    """Decode the URL's percent-escapes, unless only the undecoded path exists. fsspec writes such URLs."""
    from glob import iglob
    from urllib.parse import unquote

    def exists(pattern: str) -> bool:
        return os.path.lexists(pattern) or any(iglob(pattern, recursive=True))

    literal = re.sub(r"^file://(localhost(?=/))?", "", url)
    decoded = unquote(literal, errors="surrogateescape")
    return literal if decoded == literal or (not exists(decoded) and exists(literal)) else decoded


def describe(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError) and "bucket does not" not in str(error):
        return "no such file or directory"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def absolute(location: str) -> str:
    return store_of(location).absolute(location)


def stamp(location: str) -> FileVersion:
    return store_of(location).stamp(location)


def size_of(location: str) -> int | None:
    """None if there is no such file."""
    try:
        return stamp(location).size
    except (FileNotFoundError, NotADirectoryError):
        return None


def check_part(location: str, size: int) -> None:
    if size_of(location) != size:
        raise StorageError(f"the finished part {location} was removed or changed before it could be published")


def read_range(location: str, start: int, end: int) -> bytes:
    return store_of(location).read_range(location, start, end)


def read_whole(location: str) -> bytes:
    return read_range(location, 0, stamp(location).size)


def checksum(location: str) -> int:
    found = 0
    with store_of(location).stream(location) as file:
        while data := file.read(_STEP):
            found = zlib.crc32(data, found)
    return found


def digest(location: str, start: int, end: int) -> str:
    import hashlib

    hasher = hashlib.sha256()
    for offset in range(start, end, _STEP):
        hasher.update(read_range(location, offset, min(end, offset + _STEP)))
    return hasher.hexdigest()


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

    def __init__(self, location: str, option: str = "tmp_dir", sync: bool = False, checked: bool = False) -> None:
        self.location, self.size = location, 0
        self.checksum = 0 if checked else None
        self._option = option
        self._failed = False
        with self._reporting():
            self._upload = store_of(location).create(location, durable=sync)

    def _reporting(self) -> AbstractContextManager[None]:
        return writing_to(os.path.dirname(self.location), self._option)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        try:
            count = self._upload.write(data)
        except OSError:
            self._failed = True
            with self._reporting():
                raise
        self.size += count
        if self.checksum is not None:
            self.checksum = zlib.crc32(data, self.checksum)
        return count

    def close(self) -> None:
        """Does nothing: wrappers close what they wrap, but only `finish` may vouch for the file."""

    def sync(self) -> None:
        with self._reporting():
            if self._failed:  # and user code caught the error
                raise OSError("an earlier write failed")
            self._upload.sync()

    def finish(self) -> None:
        self.sync()
        with self._reporting():
            self._upload.close()

    def abandon(self) -> None:
        with suppress(OSError):
            self._upload.discard()
        remove(self.location)


@contextmanager
def creating(location: str, option: str = "tmp_dir", sync: bool = False) -> Iterator[NewFile]:
    """A file that is whole after the block, or gone."""
    file = NewFile(location, option, sync)
    try:
        yield file
        file.finish()
    except BaseException:
        file.abandon()
        raise


def write_whole(location: str, data: bytes, option: str = "tmp_dir") -> None:
    with creating(location, option) as file:
        file.write(data)


def nameless_file(directory: str) -> int:
    """A descriptor, opened to append, of a file that goes when it is closed."""
    path = names.probe(directory)
    with writing_to(directory, "tmp_dir"):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        os.unlink(path)
    return descriptor


def adopt(source: str, directory: str, option: str, may_link: bool = True) -> str:
    """The file's path in `directory`. One that is elsewhere also stays where it is."""
    if (target := f"{directory}/{os.path.basename(source)}") != source:
        duplicate(source, target, option, may_link)
    return target


def duplicate(source: str, target: str, option: str, may_link: bool = True) -> None:
    if not (may_link and store_of(target).link(source, target)):
        with creating(target, option, sync=True) as copy:
            copy_into(copy, source)


def copy_into(file: NewFile, source: str) -> None:
    with store_of(source).stream(source) as original:
        file.writelines(iter(lambda: original.read(1 << 20), b""))


def move_atomically(source: str, target: str) -> None:
    """Move a file within a store, so that readers of the target see all of the old content or all of the new.

    Azure empties the target of a copy until the copy is done. An upload there appears at once, so that is used instead.
    """
    store = store_of(target)
    if not target.startswith(_AZURE):
        store.move(source, target)
        return
    upload = store.create(target, durable=True)
    try:
        with store.stream(source) as original:
            while data := original.read(_STEP):
                upload.write(data)
        upload.close()
    except BaseException:
        with suppress(OSError):
            upload.discard()
        raise
    store.delete(source)


def remove(location: str) -> None:
    """For tidying up, where a failure is not worth an error."""
    with suppress(OSError):
        store_of(location).delete(location)


def remove_many(locations: Sequence[str]) -> None:
    """Freeing a large file's pages keeps a core busy, and a store is slow to answer, so threads share the work."""
    threads = min(_REMOVERS, len(locations) // 4)
    shares = [locations[first :: threads + 1] for first in range(threads + 1)]
    list(in_threads(lambda share: list(map(remove, share)), shares, len(shares) if threads else 0))


def remove_tree(directory: str) -> bool:
    return store_of(directory).remove_tree(directory)
