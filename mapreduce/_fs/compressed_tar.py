"""A compressed tar file, as a file that is quick only to go forward in."""

import io
import os
from collections.abc import Callable, Iterator

_KEPT = 64 << 10  # so far back is quick too
_LARGE = 64 << 20


class Inflated(io.RawIOBase):
    def __init__(self, chunks: Callable[[], Iterator[bytes]]) -> None:
        """`chunks` starts from the top."""
        self._from_top, self._chunks = chunks, chunks()
        self._data, self._start, self._position = b"", 0, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if offset < self._start:
            self._chunks, self._data, self._start = self._from_top(), b"", 0
        self._position = offset
        return offset

    def read(self, count: int = -1) -> bytes:
        while self._start + len(self._data) < self._position + count and (chunk := self._next()):
            dropped = min(len(self._data), max(0, self._position - _KEPT - self._start))
            self._data, self._start = self._data[dropped:] + chunk, self._start + dropped
        data = self._data[self._position - self._start : self._position - self._start + count]
        self._position += len(data)
        return data

    def _next(self) -> bytes:
        return next(self._chunks, b"")


class Copying(Inflated):
    """Writes all that it inflates to a copy, but may leave out a long stretch that is sought past.

    That must be longer than all before it, so that reaching it again costs less than reading it.
    """

    def __init__(self, chunks: Iterator[bytes], write: Callable[[bytes], object], may_leave_out: bool) -> None:
        super().__init__(lambda: chunks)
        self._write, self._may_leave_out = write, may_leave_out
        self._gaps: list[range] = []
        self._inflated = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if self._may_leave_out and offset - self._inflated > max(_LARGE, self._inflated):
            self._gaps.append(range(self._inflated, offset))
        return super().seek(offset)

    def _next(self) -> bytes:
        chunk, gap = super()._next(), self._gaps[-1] if self._gaps else range(0)
        self._write(chunk[max(0, gap.stop - self._inflated) :])
        self._inflated += len(chunk)
        return chunk

    def finish(self) -> None:
        while self._next():
            pass

    def in_copy(self, offset: int, size: int) -> int | None:
        """Where those bytes are, if it has them all."""
        if any(gap.start < offset + size and offset < gap.stop for gap in self._gaps):
            return None
        return offset - sum(len(gap) for gap in self._gaps if gap.stop <= offset)
