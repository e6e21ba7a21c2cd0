"""Run files: checksummed blocks, a block index, and a table of where each partition lies.

The loops fill and parse the blocks. Nothing here looks inside one.
"""

import errno
import struct
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple
from zlib import crc32

from .._fs import files
from ..errors import DamagedRunError, StorageError

BLOCK_SIZE = 64 << 10
INDEX_KEY_SIZE = 1024  # longer keys are cut in the index, which only makes ranges less even

_RECORDS, _LARGE_VALUE, _INDEX = range(3)
_HEADER = struct.Struct("<IBI")  # the payload's length, kind and checksum; then the header's own checksum
_HEADER_SIZE = _HEADER.size + 4
_SPAN = struct.Struct("<QQ")  # where a partition starts and ends; then a checksum
_SPAN_SIZE = _SPAN.size + 4
_MAGIC = b"mrrun\x00\x00\x01"


class Run(NamedTuple):
    """A finished run file."""

    path: str
    size: int
    index_offset: int
    partitions: int
    widest_key: int
    task: int | None = None  # the map task that wrote it
    side: int = 0  # in a join, of the input that it comes from


def _sealed(data: bytes, offset: int) -> bytes:
    """Seeding with the offset catches good bytes in the wrong place."""
    return data + crc32(data, offset & 0xFFFFFFFF).to_bytes(4, "little")


class RunWriter:
    """Blocks start small and grow with the file, so that even a short run can be split by key."""

    def __init__(
        self,
        file: files.NewFile,
        partitions: int,
        task: int | None = None,
        block_size: int = BLOCK_SIZE,
        on_finish: Callable[["RunWriter", Run], object] | None = None,
    ) -> None:
        self._file = file
        self._task, self._on_finish = task, on_finish
        self._largest_block = block_size
        self._partition_sizes = [0] * partitions
        self._offsets: list[int] = []
        self._first_keys: list[bytes] = []
        self._partition = 0
        self.block_size = block_size if partitions > 1 else 1
        self.run: Run | None = None

    def write_block(self, partition: int, first_key: bytes, records: bytes) -> int:
        """Returns the size that the next block should have."""
        self._partition = partition
        self._offsets.append(self._file.size)
        self._first_keys.append(first_key[:INDEX_KEY_SIZE])
        self._partition_sizes[partition] += self._write(_RECORDS, records)
        self.block_size = min(self._largest_block, max(self.block_size, self._file.size // 48))
        return self.block_size

    def write_large_value(self, value: bytes) -> None:
        self._partition_sizes[self._partition] += self._write(_LARGE_VALUE, value)

    def _write(self, kind: int, payload: bytes) -> int:
        header = _sealed(_HEADER.pack(len(payload), kind, crc32(payload)), self._file.size)
        return self._file.write(header) + self._file.write(payload)

    def finish(self, widest_key: int) -> None:
        index_offset, count = self._file.size, len(self._offsets)
        key_ends = accumulate(map(len, self._first_keys))
        index = struct.pack(f"<I{count}Q{count}I", count, *self._offsets, *key_ends)
        self._write(_INDEX, index + b"".join(self._first_keys))
        table, start = bytearray(), 0
        for size in self._partition_sizes:
            table += _sealed(_SPAN.pack(start, start + size), self._file.size + len(table))
            start += size
        self._file.write(table + _MAGIC)
        self._file.finish()
        partitions = len(self._partition_sizes)
        self.run = Run(self._file.location, self._file.size, index_offset, partitions, widest_key, self._task)
        if self._on_finish is not None:
            self._on_finish(self, self.run)

    def weighted_keys(self) -> list[tuple[bytes, int]]:
        """Each block's first key and size."""
        return _weigh(self._first_keys, self._offsets, sum(self._partition_sizes))


def _weigh(keys: list[bytes], offsets: list[int], end: int) -> list[tuple[bytes, int]]:
    return [(key, stop - start) for key, start, stop in zip(keys, offsets, [*offsets[1:], end], strict=False)]


def damaged(run: Run, how: str) -> DamagedRunError:
    error = DamagedRunError(f"the run file {run.path} is {how}")
    error.task = run.task
    return error


def _read(run: Run, start: int, end: int) -> bytes:
    try:
        data = files.store_of(run.path).read_range(run.path, start, end, run.size)
    except FileNotFoundError:
        raise damaged(run, "missing") from None
    except OSError as error:
        if error.errno == errno.EIO:
            raise damaged(run, f"unreadable ({files.describe(error)})") from None
        raise StorageError(f"cannot read {run.path}: {files.describe(error)}") from None
    if len(data) != end - start:
        raise damaged(run, "not the size it was written at")
    return data


class Segment:
    """Reads the blocks between two offsets, a window at a time, and keeps no file open."""

    def __init__(self, run: Run, start: int, end: int, window: int) -> None:
        self.run = run
        self.size = end - start
        self._position, self._end = start, end
        self._window_size = window
        self._window, self._window_start = memoryview(b""), start

    @property
    def done(self) -> int:
        return self.size - (self._end - self._position)

    def primed(self) -> "Segment":
        """With its first window read."""
        self._take(_HEADER_SIZE)
        self._position -= _HEADER_SIZE
        return self

    def damaged(self) -> DamagedRunError:
        return damaged(self.run, f"damaged near byte {self._position}")

    def next_block(self) -> memoryview | None:
        """Passes over a large value that nobody asked for."""
        while self._position < self._end:
            length, kind, checksum = self._read_header()
            if kind != _LARGE_VALUE:
                return self._read_payload(length, checksum)
            self._position += length
        self._window = memoryview(b"")
        return None

    def large_value(self) -> memoryview:
        length, kind, checksum = self._read_header()
        if kind != _LARGE_VALUE:
            raise self.damaged()
        value = self._read_payload(length, checksum)
        self._window = memoryview(b"")  # or every run of a merge would keep its last one
        return value

    def _read_header(self) -> tuple[int, int, int]:
        offset = self._position
        header = bytes(self._take(_HEADER_SIZE))
        length, kind, checksum = _HEADER.unpack_from(header)
        if header != _sealed(header[:-4], offset) or self._position + length > self._end:
            raise self.damaged()
        return length, kind, checksum

    def _read_payload(self, length: int, checksum: int) -> memoryview:
        payload = self._take(length)
        if crc32(payload) != checksum:
            raise self.damaged()
        return payload

    def _take(self, count: int) -> memoryview:
        position = self._position
        if position + count > self._end:
            raise self.damaged()
        if position + count > self._window_start + len(self._window):
            end = min(self._end, position + max(count + _HEADER_SIZE, self._window_size))
            self._window, self._window_start = memoryview(_read(self.run, position, end)), position
        self._position += count
        return self._window[position - self._window_start : self._position - self._window_start]


def partition_span(run: Run, partition: int) -> tuple[int, int]:
    if run.partitions == 1:
        return 0, run.index_offset
    offset = run.size - len(_MAGIC) - (run.partitions - partition) * _SPAN_SIZE
    entry = _read(run, offset, offset + _SPAN_SIZE)
    if entry != _sealed(entry[:-4], offset):
        raise damaged(run, "damaged in its partition table")
    start, end = _SPAN.unpack_from(entry)
    return start, end


class BlockIndex:
    """The first key and offset of each block of a run. Keys ascend within a partition."""

    def __init__(self, run: Run) -> None:
        end = run.size - len(_MAGIC) - run.partitions * _SPAN_SIZE
        segment = Segment(run, run.index_offset, end, window=run.size)
        index = bytes(segment.next_block() or b"")
        try:
            (count,) = struct.unpack_from("<I", index)
            self._offsets = [*struct.unpack_from(f"<{count}Q", index, 4), run.index_offset]
            self._key_ends = (0, *struct.unpack_from(f"<{count}I", index, 4 + 8 * count))
        except struct.error:
            raise segment.damaged() from None
        self._keys, self._blocks = index[4 + 12 * count :], range(count)

    def _key(self, block: int) -> bytes:
        return self._keys[self._key_ends[block] : self._key_ends[block + 1]]

    def span(self, low: bytes | None, high: bytes | None) -> tuple[int, int]:
        """The blocks that can hold keys from `low` up to, but not including, `high`."""
        blocks = self._blocks
        first = 0 if low is None else max(0, bisect_left(blocks, low[:INDEX_KEY_SIZE], key=self._key) - 1)
        last = len(blocks) if high is None else bisect_left(blocks, high, key=self._key)
        return self._offsets[first], self._offsets[max(first, last)]

    def weighted_keys(self, stride: int = 1, phase: int = 0) -> list[tuple[bytes, int]]:
        """Of the first block, and then of each so many."""
        blocks, end = self._blocks, self._offsets[self._blocks.stop]
        chosen = [*blocks[:1], *blocks[1 + phase % stride :: stride]]
        return _weigh(list(map(self._key, chosen)), [self._offsets[block] for block in chosen], end)
