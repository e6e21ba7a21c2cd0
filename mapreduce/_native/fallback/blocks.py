"""Pack records into a run's blocks, and unpack them.

A record is an encoded key, its form, and some of its encoded values, each preceded by its length as a varint. One key
may have many records in a row. A record with no values means that the next block is one large value.
"""

from collections.abc import Callable, Iterator
from functools import partial

from ..._encoding import tags
from ..._encoding.runfile import RunWriter, Segment
from .codec import ByteReader, sized

# A key, its form, and a function that returns its encoded values. Call that before taking the next record.
RunRecord = tuple[bytes, bytes, Callable[[], bytes]]


class BlockBuilder:
    """Collects sorted records into blocks, and writes them to a run. No block spans two partitions."""

    def __init__(self, run: RunWriter) -> None:
        self._run = run
        self._block = bytearray()
        self._partition = self._widest_key = 0
        self._first_key = b""

    def add(self, partition: int, key: bytes, form: bytes, values: bytes, is_single_value: bool = False) -> None:
        """Append a record. A single value longer than LARGE_VALUE gets a block of its own."""
        if partition != self._partition:
            self._write_block()
        if not self._block:
            self._partition = partition
            self._first_key = key
        self._widest_key = max(self._widest_key, len(key) + len(form))
        large = is_single_value and len(values) > tags.LARGE_VALUE
        self._block += sized(key) + sized(form) + sized(b"" if large else values)
        if large or len(self._block) >= self._run.block_size:
            self._write_block()
        if large:
            self._run.write_large_value(values)

    def _write_block(self) -> None:
        if self._block:
            self._run.write_block(self._partition, self._first_key, bytes(self._block))
            self._block.clear()

    def finish(self) -> None:
        """Write the last block, and finish the run."""
        self._write_block()
        self._run.finish(self._widest_key)


def records(segment: Segment, low: bytes | None, high: bytes | None) -> Iterator[RunRecord]:
    """Yield a segment's records that have `low <= key < high`. A bound that is None sets no limit."""
    while (block := segment.next_block()) is not None:
        reader = ByteReader(bytes(block))
        while reader.more():
            key = reader.sized()
            form = reader.sized()
            values = reader.sized()
            if high is not None and key >= high:
                return
            if low is not None and key < low:
                continue
            if values:
                yield key, form, partial(bytes, values)
            else:
                yield key, form, lambda: bytes(segment.large_value())
