"""Write and read the file in which one run of `imap` keeps its items' results.

The file only grows, by one *frame* for each report of a worker. A frame has a header, an index and the results. The
index has a checksum, and has one for each result. So the worst that a kill or damage can cause is a miss.
"""

import marshal
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from .._fs import files
from .store import CacheStore

_HEADER = struct.Struct("<QQI")  # the sizes of the index and of the results, and the index's checksum
_MOST_OPEN = 32


class Frame(NamedTuple):
    """Describes some results that were stored together."""

    journal: str
    needs: dict[str, Any]  # of a job that would reuse them
    keys: list[bytes]
    offsets: list[int]  # of each result in the file, and of the last one's end
    checksums: list[int]


class JournalWriter:
    """Appends frames to a new journal."""

    def __init__(self, store: CacheStore, name: str) -> None:
        self._store = store
        self.name = name

    def append(self, needs: dict[str, Any], keys: list[bytes], results: list[bytes]) -> None:
        """Store these results under these keys."""
        sizes = list(map(len, results))
        index = marshal.dumps((needs, keys, sizes, list(map(zlib.crc32, results))))
        header = _HEADER.pack(len(index), sum(sizes), _checksum(self.name, index))
        with files.writing_to(self._store.directory, "cache"), open(self._store.path_of(self.name), "ab") as file:
            file.write(b"".join([header, index, *results]))


class JournalReader:
    """Reads the frames and results of any journals, and keeps some of their files open."""

    def __init__(self, store: CacheStore) -> None:
        self._store = store
        self._descriptors: dict[str, int] = {}

    def frames(self, journal: str) -> Iterator[Frame]:
        """Yield a journal's frames, up to its end or its first damage."""
        with suppress(OSError), open(self._store.path_of(journal), "rb") as file:
            file_size = os.fstat(file.fileno()).st_size
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                index_size, results_size, checksum = _HEADER.unpack(header)
                if file.tell() + index_size + results_size > file_size:
                    return
                index = file.read(index_size)
                if _checksum(journal, index) != checksum:
                    return
                needs, keys, sizes, checksums = marshal.loads(index)
                yield Frame(journal, needs, keys, list(accumulate(sizes, initial=file.tell())), checksums)
                file.seek(results_size, os.SEEK_CUR)

    def result(self, frame: Frame, position: int) -> bytes | None:
        """Return one of a frame's results, or None if it has been damaged or removed."""
        start = frame.offsets[position]
        try:
            if frame.journal not in self._descriptors:
                self._open(frame.journal)
            result = os.pread(self._descriptors[frame.journal], frame.offsets[position + 1] - start, start)
        except OSError:
            return None
        return result if zlib.crc32(result) == frame.checksums[position] else None

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _open(self, journal: str) -> None:
        if len(self._descriptors) >= _MOST_OPEN:
            self.close()
        self._descriptors[journal] = os.open(self._store.path_of(journal), os.O_RDONLY)


def _checksum(journal: str, index: bytes) -> int:
    return zlib.crc32(index, zlib.crc32(journal.encode()))
