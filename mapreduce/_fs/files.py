"""Read, write, copy and remove files at any location, by way of the store that the location belongs to.

Functions that write take an `option`: the name of the job's option that chose the place, for their error messages.
"""

import errno
import io
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

from .._threads import run_together
from ..errors import StorageError
from . import names
from .base import FileVersion, Store
from .local import LOCAL

_URL = r"([a-zA-Z][a-zA-Z0-9+.-]*::)*[a-zA-Z][a-zA-Z0-9+.-]+://"
_BUCKET_WITH_LOGIN = r"(s3a?|gc?s)://(?!arn:aws[\w-]*:s3)[^/]*[:@]"  # an access point's ARN has colons too
_SQUASHED_URL = r"(s3a?|gc?s|az|abfss?|https?|hdfs):/[^/]"  # pathlib turns "s3://b" into "s3:/b"
_AZURE = ("abfs://", "abfss://", "az://")
_MOST_REMOVING_THREADS = 8
_FILES_PER_THREAD = 4
_READ_BYTES = 8 << 20


def store_of(location: str) -> Store:
    """Return the store that holds a location. Those for URLs are imported on first use."""
    if "://" not in location or re.match(_URL, location) is None:
        return LOCAL
    if location.lower().startswith(("http://", "https://")):
        from .http import HTTP

        return HTTP
    from .remote import REMOTE

    return REMOTE


def normalize(location: str | os.PathLike[str]) -> str:
    """Return a location that the user gave as text, with `~` expanded and a `file://` URL turned into a path.

    A path that exists is taken as it is. Raise ValueError for a URL that cannot work.
    """
    text = os.fsdecode(location)
    if ":/" in text and re.match(_BUCKET_WITH_LOGIN, text):
        raise ValueError("a bucket's URL cannot hold a login; use the store's own settings, such as AWS_PROFILE")
    if ":/" in text and re.match(_SQUASHED_URL, text) and not os.path.lexists(text):
        raise ValueError(f"{text} looks like a URL that has been through pathlib; give it as a str")
    if os.path.lexists(text):
        return text
    if text.startswith("file://"):
        text = _path_of_file_url(text)
    return os.path.expanduser(text)


def _path_of_file_url(url: str) -> str:
    """Decode the URL's percent-escapes, unless only the undecoded path exists. fsspec writes such URLs."""
    from glob import iglob
    from urllib.parse import unquote

    def exists(pattern: str) -> bool:
        return os.path.lexists(pattern) or any(iglob(pattern, recursive=True))

    literal = re.sub(r"^file://(localhost(?=/))?", "", url)
    decoded = unquote(literal, errors="surrogateescape")
    if decoded != literal and not exists(decoded) and exists(literal):
        return literal
    return decoded


def describe(error: BaseException) -> str:
    """Return a short reason for a failure, to follow a file's name in a message."""
    if isinstance(error, FileNotFoundError) and "bucket does not" not in str(error):
        return "no such file or directory"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def absolute(location: str) -> str:
    """Return a form of the location that does not depend on the working directory."""
    return store_of(location).absolute(location)


def version_of(location: str) -> FileVersion:
    """Return a file's current version. Raise FileNotFoundError if there is no such file."""
    return store_of(location).version_of(location)


def size_of(location: str) -> int | None:
    """Return a file's size, or None if there is no such file."""
    try:
        return version_of(location).size
    except (FileNotFoundError, NotADirectoryError):
        return None


def check_part(location: str, size: int) -> None:
    """Raise StorageError unless a finished part of the output still has the size that it was written with."""
    if size_of(location) != size:
        raise StorageError(f"the finished part {location} was removed or changed before it could be published")


def read_range(location: str, start: int, end: int) -> bytes:
    """Return a file's bytes from `start` up to `end`, or up to the file's end if that comes first."""
    return store_of(location).read_range(location, start, end)


def read_whole(location: str) -> bytes:
    """Return all the bytes of a file."""
    return read_range(location, 0, version_of(location).size)


def checksum(location: str) -> int:
    """Return the CRC-32 of a whole file."""
    crc = 0
    with store_of(location).stream(location) as file:
        while data := file.read(_READ_BYTES):
            crc = zlib.crc32(data, crc)
    return crc


def digest(location: str, start: int, end: int) -> str:
    """Return the SHA-256 of a range of a file, in hex."""
    import hashlib

    hasher = hashlib.sha256()
    for offset in range(start, end, _READ_BYTES):
        hasher.update(read_range(location, offset, min(end, offset + _READ_BYTES)))
    return hasher.hexdigest()


@contextmanager
def writing_to(location: str, option: str) -> Iterator[None]:
    """Turn an OSError into a StorageError that names the directory and the option that chose it."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "Free some space, or point" if is_full else "Point"
        raise StorageError(
            f"cannot write in {location}: {describe(error)}. {advice} `{option}` at another place."
        ) from None


class NewFile(io.BufferedIOBase):
    """Writes a new file, and reports failures as StorageErrors. Its owner must call `finish` or `abandon`.

    With `sync`, the finished file survives a power cut. With `checked`, `checksum` is the CRC-32 of what was written.
    """

    def __init__(self, location: str, option: str = "tmp_dir", sync: bool = False, checked: bool = False) -> None:
        self.location = location
        self.size = 0
        self.checksum = 0 if checked else None
        self._option = option
        self._failed = False
        with self._reporting():
            self._writer = store_of(location).create(location, durable=sync)

    def _reporting(self) -> AbstractContextManager[None]:
        return writing_to(os.path.dirname(self.location), self._option)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        try:
            count = self._writer.write(data)
        except OSError:
            self._failed = True
            with self._reporting():
                raise
        self.size += count
        if self.checksum is not None:
            self.checksum = zlib.crc32(data, self.checksum)
        return count

    def close(self) -> None:
        """Do nothing. Wrappers close what they wrap, but only `finish` may declare the file complete."""

    def sync(self) -> None:
        """Flush a durable file to the disk. Raise StorageError if any write to the file has failed."""
        with self._reporting():
            if self._failed:  # and user code caught the error
                raise OSError("an earlier write failed")
            self._writer.sync()

    def finish(self) -> None:
        """Complete the file, or raise StorageError if it is not whole."""
        self.sync()
        with self._reporting():
            self._writer.close()

    def abandon(self) -> None:
        """Stop writing, and remove what was written."""
        with suppress(OSError):
            self._writer.discard()
        remove(self.location)


@contextmanager
def creating(location: str, option: str = "tmp_dir", sync: bool = False) -> Iterator[NewFile]:
    """Yield a new file, which is finished if the block succeeds and removed if it fails."""
    file = NewFile(location, option, sync=sync)
    try:
        yield file
        file.finish()
    except BaseException:
        file.abandon()
        raise


def write_whole(location: str, data: bytes, option: str = "tmp_dir") -> None:
    """Write a new file that holds `data`."""
    with creating(location, option) as file:
        file.write(data)


def nameless_file(directory: str) -> int:
    """Return a descriptor, opened to read and append, of a new file that disappears when it is closed."""
    path = names.probe(directory)
    with writing_to(directory, "tmp_dir"):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        os.unlink(path)
    return descriptor


def adopt(source: str, directory: str, option: str, may_link: bool = True) -> str:
    """Link or copy a file into `directory`, unless it is there already, and return its location there."""
    target = f"{directory}/{os.path.basename(source)}"
    if target != source:
        duplicate(source, target, option, may_link=may_link)
    return target


def duplicate(source: str, target: str, option: str, may_link: bool = True) -> None:
    """Make `target` a hard link to `source` if that is allowed and possible, or else a durable copy."""
    if may_link and store_of(target).link(source, target):
        return
    with creating(target, option, sync=True) as copy:
        copy_into(copy, source)


def copy_into(file: NewFile, source: str) -> None:
    """Append all the bytes of `source` to a file that is being written."""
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
            while data := original.read(_READ_BYTES):
                upload.write(data)
        upload.close()
    except BaseException:
        with suppress(OSError):
            upload.discard()
        raise
    store.delete(source)


def remove(location: str) -> None:
    """Remove a file, and ignore any failure. Use it for tidying up, where a failure is not worth an error."""
    with suppress(OSError):
        store_of(location).delete(location)


def remove_many(locations: Sequence[str]) -> None:
    """Remove files, and ignore the store's failures.

    Threads share the work, because freeing a large file's pages keeps a core busy, and a store is slow to answer.
    """
    threads = min(_MOST_REMOVING_THREADS, 1 + len(locations) // _FILES_PER_THREAD)
    if threads == 1:
        _remove_each(locations)
        return
    errors: list[Exception] = []

    def remove_share(first: int) -> None:
        try:
            _remove_each(locations[first::threads])
        except Exception as error:  # not a failure of the store, but a missing driver, say
            errors.append(error)

    run_together([partial(remove_share, first) for first in range(threads)])
    if errors:
        raise errors[0]


def _remove_each(locations: Sequence[str]) -> None:
    for location in locations:
        remove(location)


def remove_tree(directory: str) -> bool:
    """Remove a directory with all that is in it, and return whether it is gone. This never raises."""
    return store_of(directory).remove_tree(directory)
