"""Read a compressed tar file as if it were a plain one, although it can be decompressed only from its start."""

import io
import os
from collections.abc import Callable, Iterator

_KEPT_BEHIND = 64 << 10  # a seek back by up to this many bytes does not start again
_LARGE = 64 << 20  # only a longer stretch is left out of a copy


class DecompressedTar(io.RawIOBase):
    """Reads decompressed chunks as a file. A seek forward skips chunks, and a long seek back starts again.

    Each call of `from_start` must return the chunks from the start of the file.
    """

    def __init__(self, from_start: Callable[[], Iterator[bytes]]) -> None:
        self._from_start = from_start
        self._chunks = from_start()
        self._data = b""
        self._start = 0  # the offset of `_data` in the file
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if offset < self._start:
            self._chunks = self._from_start()
            self._data = b""
            self._start = 0
        self._position = offset
        return offset

    def read(self, count: int = -1) -> bytes:
        while self._start + len(self._data) < self._position + count:
            chunk = self._next_chunk()
            if not chunk:
                break
            dropped = min(len(self._data), max(0, self._position - _KEPT_BEHIND - self._start))
            self._data = self._data[dropped:] + chunk
            self._start += dropped
        data = self._data[self._position - self._start : self._position - self._start + count]
        self._position += len(data)
        return data

    def _next_chunk(self) -> bytes:
        return next(self._chunks, b"")


class CopyingTar(DecompressedTar):
    """Reads a compressed tar file once, and passes the decompressed bytes to `write`, which makes a plain copy.

    With `may_leave_out`, a long stretch that a seek skips is not copied. It must be longer than all that precedes it,
    so that decompressing up to it again costs less than reading the stretch itself.
    """

    def __init__(self, chunks: Iterator[bytes], write: Callable[[bytes], object], may_leave_out: bool) -> None:
        super().__init__(lambda: chunks)
        self._write = write
        self._may_leave_out = may_leave_out
        self._gaps: list[range] = []  # the ranges that were left out
        self._decompressed = 0  # bytes so far

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if self._may_leave_out and offset - self._decompressed > max(_LARGE, self._decompressed):
            self._gaps.append(range(self._decompressed, offset))
        return super().seek(offset)

    def _next_chunk(self) -> bytes:
        chunk = super()._next_chunk()
        gap_end = self._gaps[-1].stop if self._gaps else 0
        self._write(chunk[max(0, gap_end - self._decompressed) :])
        self._decompressed += len(chunk)
        return chunk

    def finish(self) -> None:
        """Decompress and copy the rest of the file."""
        while self._next_chunk():
            pass

    def offset_in_copy(self, offset: int, size: int) -> int | None:
        """Return where a range of the tar file starts in the copy, or None if any of it was left out."""
        if any(gap.start < offset + size and offset < gap.stop for gap in self._gaps):
            return None
        return offset - sum(len(gap) for gap in self._gaps if gap.stop <= offset)
