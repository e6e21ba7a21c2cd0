"""Open an input file as a stream of bytes, and check that it is still the file that the job was planned on."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO, cast

from ..errors import ChangedError, FetchError, MapReduceError
from . import files
from .base import Fetch, FileVersion
from .local import LOCAL

_UNGUARDED = nullcontext()


class PlannedFile(io.RawIOBase):
    """Reads a file up to the size that the job was planned on. Raises ChangedError if the file ends before that."""

    def __init__(self, location: str, size: int, fetch: Fetch) -> None:
        self._location = location
        self._size = size
        self._fetch = fetch
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = (0, self._position, self._size)  # for SEEK_SET, SEEK_CUR and SEEK_END
        position = origins[whence] + offset
        if position < 0:  # a damaged offset, which must not look like a failure of the store
            raise OSError(errno.EINVAL, "it points to a place before its own start")
        self._position = position
        return position

    def read(self, count: int = -1) -> bytes:
        left = max(0, self._size - self._position)
        count = left if count < 0 else min(count, left)
        data = self._fetch(count, self._position) if count else b""
        if len(data) < count:
            raise ChangedError(f"{self._location} became shorter while the job ran")
        self._position += count
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class fetching:
    """Turns a store's failure into a FetchError, which no decompressor or parser takes for damage in the file.

    This is a class, since it is entered for every read, and a generator would cost as much as a short one.
    """

    def __init__(self, name: object) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError):
            raise FetchError(f"cannot read {self._name}: {files.describe(error)}") from None


@contextmanager
def open_planned(
    location: str, planned: FileVersion, end: int | None = None, guard: AbstractContextManager[None] = _UNGUARDED
) -> Iterator[BinaryIO]:
    """Open an input, and check before and after that it is still the file that was planned on.

    Nothing is read ahead past `end`. Every call to the store is made inside `guard`, which must be reusable.
    """
    store = files.store_of(location).pinned_to(planned)
    stop = planned.size if end is None else min(end, planned.size)

    def guarded_fetch(count: int, position: int) -> bytes:
        with guard:
            return fetch(count, position)

    with guard:
        _check_unchanged(location, planned)
        opened = store.open(location, planned.size, stop)
        fetch = opened.__enter__()
    try:
        yield cast(BinaryIO, PlannedFile(location, planned.size, guarded_fetch))
    except MapReduceError:
        raise
    except Exception:
        with guard:
            _check_unchanged(location, planned)  # a file that was replaced in the middle of a read looks damaged
        raise
    finally:
        opened.__exit__(None, None, None)
    with guard:
        _check_unchanged(location, planned)


def _check_unchanged(location: str, planned: FileVersion) -> None:
    """Raise ChangedError unless the file is as it was planned on, or has only been appended to."""
    now = files.version_of(location)
    if (now.size, now.version) == (planned.size, planned.version) or _was_appended_to(location, planned, now):
        return
    change = "became shorter" if now.size < planned.size else "changed"
    raise ChangedError(f"{location} {change} while the job ran; run it again when the file is at rest")


def _was_appended_to(location: str, planned: FileVersion, now: FileVersion) -> bool:
    """Return whether a file has only grown, as a log does, and was not written or renamed over by a longer one."""
    if planned.ends is None or now.inode != planned.inode or now.size <= planned.size:
        return False
    return planned.ends == LOCAL.checksum_of_ends(location, planned.size)
