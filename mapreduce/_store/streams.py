"""Input files as streams of bytes, and compression in both directions."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO, cast

from ..errors import InputError
from . import files
from .base import Fetch, Stamp
from .listing import STDIN
from .local import LOCAL

EXTENSIONS = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}


def compression_of(path: str) -> str | None:
    name = path.lower()
    return next((kind for kind, extension in EXTENSIONS.items() if name.endswith(extension)), None)


def compressing(file: Any, compression: str) -> BinaryIO:
    from xopen import xopen

    stream = xopen(file, "wb", threads=0, format=EXTENSIONS[compression][1:])
    getattr(stream, "raw", stream).write(b"")  # or an empty zstd stream would lack its frame
    return stream


def decompressed(file: BinaryIO, compression: str, size: int) -> Iterator[bytes]:
    """In chunks of up to `size` bytes."""
    if compression in ("bz2", "xz"):
        yield from _every_stream(file, compression, size)
        return
    from xopen import xopen

    with xopen(file, "rb", threads=0, format=EXTENSIONS[compression][1:]) as stream:
        yield from iter(lambda: stream.read(size), b"")


def _every_stream(file: BinaryIO, compression: str, size: int) -> Iterator[bytes]:
    """Python's bz2 and lzma files, which xopen gives, take a damaged or padded later stream for the end."""
    import bz2
    import lzma

    data = file.read(size)
    while True:
        stream = bz2.BZ2Decompressor() if compression == "bz2" else lzma.LZMADecompressor()
        while not stream.eof:
            if stream.needs_input and not (data := data or file.read(size)):
                raise EOFError("the compressed data ends too soon")
            chunk, data = stream.decompress(data, size), b""
            if chunk:
                yield chunk
        data = stream.unused_data
        while not (data := data.lstrip(b"\0")):
            if not (data := file.read(size)):
                return


class _PlannedFile(io.RawIOBase):
    """A file up to the size that was planned on. An early end is an error."""

    def __init__(self, location: str, size: int, fetch: Fetch) -> None:
        self._location, self._size, self._fetch = location, size, fetch
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, count: int = -1) -> bytes:
        left = max(0, self._size - self._position)
        count = left if count < 0 else min(count, left)
        data = self._fetch(count, self._position) if count else b""
        if len(data) < count:
            raise InputError(f"{self._location} became shorter while the job ran")
        self._position += count
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def open_planned(location: str, planned: Stamp, end: int | None = None) -> Iterator[BinaryIO]:
    """Open an input, and check before and after that it is still the file that was planned on."""
    _check_unchanged(location, planned)
    with files.store_of(location).open(location, planned.size if end is None else min(end, planned.size)) as fetch:
        yield cast(BinaryIO, _PlannedFile(location, planned.size, fetch))
    _check_unchanged(location, planned)


def _check_unchanged(location: str, planned: Stamp) -> None:
    now = files.stamp(location)
    if (now.size, now.version) != (planned.size, planned.version) and not _was_appended_to(location, planned, now):
        change = "became shorter" if now.size < planned.size else "changed"
        raise InputError(f"{location} {change} while the job ran; run it again when the file is at rest")


def _was_appended_to(location: str, planned: Stamp, now: Stamp) -> bool:
    """A growing log still holds what was planned on, unlike a longer file written over it."""
    return (
        now.size > planned.size
        and planned.tail is not None
        and planned.tail == LOCAL.tail_checksum(location, planned.size)
    )


def chunks_of_stream(path: str) -> Iterator[bytes]:
    """Everything in a pipe or other stream, to its true end."""
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else files.store_of(path).stream(path) as stream:
            yield from iter(lambda: stream.read(1 << 20), b"")
    except OSError as error:
        raise InputError(f"cannot read {path}: {files.describe(error)}") from None
