"""Write and read run files: checksummed blocks, a block index, and a table of where each partition lies.

The loops in `_native` fill and parse the blocks. Nothing here looks inside one. docs/formats.md has the layout.
"""

import errno
import struct
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32  # several times as fast as zlib's

from .._fs import files
from ..errors import DamagedRunError, StorageError

BLOCK_SIZE = 64 << 10
INDEX_KEY_SIZE = 1024  # Longer keys are truncated in the index, which only makes key ranges less even.

_RECORDS, _LARGE_VALUE, _INDEX = range(3)  # the kinds of block
_HEADER = struct.Struct("<IBI")  # the payload's length, kind and checksum; then the header's own checksum
_HEADER_SIZE = _HEADER.size + 4
_PARTITION_ENTRY = struct.Struct("<QQ")  # where a partition starts and ends; then a checksum
_PARTITION_ENTRY_SIZE = _PARTITION_ENTRY.size + 4
_ENTRIES_PER_READ = 64
_MAGIC = b"mrrun\x00\x00\x01"


class Run(NamedTuple):
    """Describes a finished run file."""

    path: str
    size: int
    index_offset: int  # where the records end and the block index starts
    partitions: int
    widest_key: int  # the most bytes that a key and its form take together
    task: int | None = None  # the map task that wrote it
    join_input: int = 0  # in a join, the number of the input that it comes from


def _with_checksum(data: bytes, offset: int) -> bytes:
    """Append a checksum to bytes that belong at `offset`.

    It is seeded with the offset, which catches good bytes in the wrong place.
    """
    return data + crc32(data, offset & 0xFFFFFFFF).to_bytes(4, "little")


class RunWriter:
    """Writes one run file from blocks, which must come in order of partition and then of key.

    In a run with one partition, blocks start small and grow with the file up to `block_size`, so that even a short run
    can be split by key. `finish` sets `run`, and calls `on_finish` with the writer and that run.
    """

    def __init__(
        self,
        file: files.NewFile,
        partitions: int,
        task: int | None = None,
        block_size: int = BLOCK_SIZE,
        on_finish: Callable[["RunWriter", Run], object] | None = None,
    ) -> None:
        self._file = file
        self._task = task
        self._on_finish = on_finish
        self._largest_block = block_size
        self._partition_sizes = [0] * partitions
        self._offsets: list[int] = []
        self._first_keys: list[bytes] = []
        self._partition = 0
        self.block_size = block_size if partitions > 1 else 1
        self.run: Run | None = None

    def write_block(self, partition: int, first_key: bytes, records: bytes) -> int:
        """Write a block of records, and return the size that the next block should have."""
        self._partition = partition
        self._offsets.append(self._file.size)
        self._first_keys.append(first_key[:INDEX_KEY_SIZE])
        self._partition_sizes[partition] += self._write(_RECORDS, records)
        self.block_size = min(self._largest_block, max(self.block_size, self._file.size // 48))
        return self.block_size

    def write_large_value(self, value: bytes) -> None:
        """Write the value of the last record as a block of its own, which readers can skip."""
        self._partition_sizes[self._partition] += self._write(_LARGE_VALUE, value)

    def _write(self, kind: int, payload: bytes) -> int:
        """Write a block's header and payload, and return the number of bytes written."""
        header = _with_checksum(_HEADER.pack(len(payload), kind, crc32(payload)), self._file.size)
        return self._file.write(header) + self._file.write(payload)

    def finish(self, widest_key: int) -> None:
        """Write the block index and the partition table, and close the file."""
        index_offset = self._file.size
        count = len(self._offsets)
        key_ends = accumulate(map(len, self._first_keys))
        index = struct.pack(f"<I{count}Q{count}I", count, *self._offsets, *key_ends)
        self._write(_INDEX, index + b"".join(self._first_keys))
        table = bytearray()
        start = 0
        for size in self._partition_sizes:
            table += _with_checksum(_PARTITION_ENTRY.pack(start, start + size), self._file.size + len(table))
            start += size
        self._file.write(table + _MAGIC)
        self._file.finish()
        self.run = Run(
            path=self._file.location,
            size=self._file.size,
            index_offset=index_offset,
            partitions=len(self._partition_sizes),
            widest_key=widest_key,
            task=self._task,
        )
        if self._on_finish is not None:
            self._on_finish(self, self.run)

    def weighted_keys(self) -> list[tuple[bytes, int]]:
        """Return the first key and the size of each block."""
        return _pair_keys_with_sizes(self._first_keys, self._offsets, sum(self._partition_sizes))


def _pair_keys_with_sizes(keys: list[bytes], offsets: list[int], end: int) -> list[tuple[bytes, int]]:
    """Pair each key with the distance from its offset to the next one, or to `end`."""
    return [(key, stop - start) for key, start, stop in zip(keys, offsets, [*offsets[1:], end], strict=False)]


def damaged(run: Run, how: str) -> DamagedRunError:
    """Return the error for a damaged run. It names the map task that wrote the run, so that it can be redone."""
    error = DamagedRunError(f"the run file {run.path} is {how}")
    error.task = run.task
    return error


def _read_range(run: Run, start: int, end: int) -> bytes:
    """Read bytes from a run. Raise DamagedRunError if the file is lost or damaged, and otherwise StorageError."""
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
    """Reads the blocks between two offsets of a run, and verifies their checksums.

    It reads about `window` bytes at a time, and keeps no file open between reads.
    """

    def __init__(self, run: Run, start: int, end: int, window: int) -> None:
        self.run = run
        self.size = end - start
        self._position = start
        self._end = end
        self._window_size = window
        self._window = memoryview(b"")
        self._window_start = start

    @property
    def done(self) -> int:
        """The number of bytes that have been consumed."""
        return self.size - (self._end - self._position)

    def primed(self) -> "Segment":
        """Read the first window now, and return this segment."""
        self._take(_HEADER_SIZE)
        self._position -= _HEADER_SIZE
        return self

    def damaged(self) -> DamagedRunError:
        """Return the error for damage at the current position."""
        return damaged(self.run, f"damaged near byte {self._position}")

    def next_block(self) -> memoryview | None:
        """Return the next block's payload, or None at the end. Skip any large value that was not asked for."""
        while self._position < self._end:
            length, kind, checksum = self._read_header()
            if kind != _LARGE_VALUE:
                return self._read_payload(length, checksum)
            self._position += length
        self._window = memoryview(b"")
        return None

    def large_value(self) -> memoryview:
        """Return the large value that follows the last block read."""
        length, kind, checksum = self._read_header()
        if kind != _LARGE_VALUE:
            raise self.damaged()
        value = self._read_payload(length, checksum)
        self._window = memoryview(b"")  # Otherwise every run of a merge would keep its last large value in memory.
        return value

    def _read_header(self) -> tuple[int, int, int]:
        """Read and verify a block's header, and return its payload's length, kind and checksum."""
        offset = self._position
        header = bytes(self._take(_HEADER_SIZE))
        length, kind, checksum = _HEADER.unpack_from(header)
        if header != _with_checksum(header[:-4], offset) or self._position + length > self._end:
            raise self.damaged()
        return length, kind, checksum

    def _read_payload(self, length: int, checksum: int) -> memoryview:
        payload = self._take(length)
        if crc32(payload) != checksum:
            raise self.damaged()
        return payload

    def _take(self, count: int) -> memoryview:
        """Consume `count` bytes, after reading a new window if the current one does not hold them all."""
        position = self._position
        if position + count > self._end:
            raise self.damaged()
        if position + count > self._window_start + len(self._window):
            end = min(self._end, position + max(count + _HEADER_SIZE, self._window_size))
            self._window = memoryview(_read_range(self.run, position, end))
            self._window_start = position
        self._position += count
        return self._window[position - self._window_start : self._position - self._window_start]


def partition_span(run: Run, partition: int) -> tuple[int, int]:
    """Return the offsets at which a partition starts and ends in a run."""
    if run.partitions == 1:
        return 0, run.index_offset
    page, index = divmod(partition, _ENTRIES_PER_READ)
    offset, entries = _read_partition_entries(run, page)
    position = index * _PARTITION_ENTRY_SIZE
    entry = entries[position : position + _PARTITION_ENTRY_SIZE]
    if entry != _with_checksum(entry[:-4], offset + position):
        _read_partition_entries.cache_clear()  # the file itself may be sound
        raise damaged(run, "damaged in its partition table")
    start, end = _PARTITION_ENTRY.unpack_from(entry)
    return start, end


@lru_cache(maxsize=1024)
def _read_partition_entries(run: Run, page: int) -> tuple[int, bytes]:
    """Return the offset and the bytes of some entries of a run's partition table.

    A worker reduces partitions in ascending order, so its next tasks need the neighbours of the entry that it asks for.
    """
    table_end = run.size - len(_MAGIC)
    offset = table_end - (run.partitions - page * _ENTRIES_PER_READ) * _PARTITION_ENTRY_SIZE
    return offset, _read_range(run, offset, min(table_end, offset + _ENTRIES_PER_READ * _PARTITION_ENTRY_SIZE))


class BlockIndex:
    """Holds the first key and the offset of each block of a run. Keys ascend within a partition."""

    def __init__(self, run: Run) -> None:
        end = run.size - len(_MAGIC) - run.partitions * _PARTITION_ENTRY_SIZE
        segment = Segment(run, run.index_offset, end, window=run.size)
        index = bytes(segment.next_block() or b"")
        try:
            (count,) = struct.unpack_from("<I", index)
            self._offsets = [*struct.unpack_from(f"<{count}Q", index, 4), run.index_offset]
            self._key_ends = (0, *struct.unpack_from(f"<{count}I", index, 4 + 8 * count))
        except struct.error:
            raise segment.damaged() from None
        self._keys = index[4 + 12 * count :]
        self._blocks = range(count)

    def _key(self, block: int) -> bytes:
        return self._keys[self._key_ends[block] : self._key_ends[block + 1]]

    def span(self, low: bytes | None, high: bytes | None) -> tuple[int, int]:
        """Return the start and end offsets of the blocks that can hold keys with `low <= key < high`.

        A bound that is None sets no limit.
        """
        first = 0
        if low is not None:
            first = max(0, bisect_left(self._blocks, low[:INDEX_KEY_SIZE], key=self._key) - 1)
        last = len(self._blocks)
        if high is not None:
            last = bisect_left(self._blocks, high, key=self._key)
        return self._offsets[first], self._offsets[max(first, last)]

    def weighted_keys(self, stride: int = 1, phase: int = 0) -> list[tuple[bytes, int]]:
        """Return the first keys of some blocks, each with the number of bytes up to the next of them.

        The blocks are the first one and then every `stride`th, shifted by `phase`.
        """
        blocks = self._blocks
        end = self._offsets[len(blocks)]
        chosen = [*blocks[:1], *blocks[1 + phase % stride :: stride]]
        return _pair_keys_with_sizes(list(map(self._key, chosen)), [self._offsets[block] for block in chosen], end)
