"""Many small tuples in little memory: a task's counters, or its skipped records."""

import marshal
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

CHUNK_ROWS = 2000


class PackedRows:
    """A list of tuples of plain values, compressed in chunks."""

    def __init__(self, rows: Iterable[tuple[object, ...]] = ()) -> None:
        self.chunks: list[tuple[int, bytes]] = []  # each is a number of rows, and their bytes
        self._last: list[tuple[object, ...]] = []
        self._count = 0
        for row in rows:
            self.append(row)

    @classmethod
    def of_chunks(cls, chunks: Iterable[tuple[int, bytes]]) -> "PackedRows":
        """Return the rows of these chunks."""
        rows = cls()
        rows.chunks = list(chunks)
        rows._count = sum(count for count, _ in rows.chunks)
        return rows

    def append(self, row: tuple[object, ...]) -> None:
        self._last.append(tuple(row))
        self._count += 1
        if len(self._last) >= CHUNK_ROWS:
            self.packed()

    def packed(self) -> "PackedRows":
        """Compress the last rows too, so that `chunks` has them all. Return self."""
        if self._last:
            self.chunks.append((len(self._last), zlib.compress(marshal.dumps(self._last), 1)))
            self._last = []
        return self

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        for _, chunk in self.chunks:
            yield from marshal.loads(zlib.decompress(chunk))
        yield from self._last
