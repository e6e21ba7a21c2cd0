"""Input files as streams of bytes, and compression in both directions."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO, cast

from ..errors import InputError
from . import files
from .listing import STDIN

EXTENSIONS = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_REMOTE_WINDOW = 4 << 20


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

    def __init__(self, location: str, size: int, end: int) -> None:
        self._location = location
        self._size = size
        self._end = end  # reading ahead stops here
        self._position = 0
        self._descriptor: int | None = None
        self._window, self._window_start = b"", 0
        if not files.is_url(location):
            self._descriptor = os.open(location, os.O_RDONLY)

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
        data = self._fetch(count) if count else b""
        if len(data) < count:
            raise InputError(f"{self._location} became shorter while the job ran")
        self._position += count
        return data

    def _fetch(self, count: int) -> bytes:
        position = self._position
        if self._descriptor is not None:
            return os.pread(self._descriptor, count, position)
        if not 0 <= position - self._window_start <= len(self._window) - count:
            end = max(position + count, min(position + _REMOTE_WINDOW, self._end))
            self._window, self._window_start = files.read_range(self._location, position, end), position
        start = position - self._window_start
        return self._window[start : start + count]

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        super().close()


@contextmanager
def open_planned(location: str, planned: files.Stamp, end: int | None = None) -> Iterator[BinaryIO]:
    """Open an input, and check before and after that it is still the file that was planned on."""
    _check_unchanged(location, planned)
    with _PlannedFile(location, planned.size, planned.size if end is None else end) as file:
        yield cast(BinaryIO, file)
    _check_unchanged(location, planned)


def _check_unchanged(location: str, planned: files.Stamp) -> None:
    now = files.stamp(location)
    if (now.size, now.version) != (planned.size, planned.version) and not _was_appended_to(location, planned, now):
        change = "became shorter" if now.size < planned.size else "changed"
        raise InputError(f"{location} {change} while the job ran; run it again when the file is at rest")


def _was_appended_to(location: str, planned: files.Stamp, now: files.Stamp) -> bool:
    """A growing log still holds what was planned on, unlike a longer file written over it."""
    return now.size > planned.size and planned.tail == files.tail_checksum(location, planned.size)


def chunks_of_stream(path: str) -> Iterator[bytes]:
    """Everything in a pipe or other stream, to its true end."""
    try:
        if files.is_url(path):
            with files.remote(path) as (system, name), system.open(name, "rb") as download:
                yield from iter(lambda: download.read(1 << 20), b"")
        else:
            with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as stream:
                yield from iter(lambda: stream.read(1 << 20), b"")
    except OSError as error:
        raise InputError(f"cannot read {path}: {files.describe(error)}") from None
