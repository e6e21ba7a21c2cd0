"""Pack records into a run's blocks, and unpack them."""

from collections.abc import Callable, Iterator
from functools import partial

from ..._encoding import tags
from ..._encoding.runfile import RunWriter, Segment
from .codec import Reader, sized

Record = tuple[bytes, bytes, Callable[[], bytes]]  # key, form, and a way to fetch the values


class BlockBuilder:
    def __init__(self, run: RunWriter) -> None:
        self._run = run
        self._block = bytearray()
        self._partition = self._widest_key = 0
        self._first_key = b""

    def add(self, partition: int, key: bytes, form: bytes, values: bytes, alone: bool = False) -> None:
        """`alone` says that `values` is a single value."""
        if partition != self._partition:
            self._write_block()
        if not self._block:
            self._partition, self._first_key = partition, key
        self._widest_key = max(self._widest_key, len(key) + len(form))
        large = alone and len(values) > tags.LARGE_VALUE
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
        self._write_block()
        self._run.finish(self._widest_key)


def records(segment: Segment, low: bytes | None, high: bytes | None) -> Iterator[Record]:
    while (block := segment.next_block()) is not None:
        reader = Reader(bytes(block))
        while reader.more():
            key, form, values = reader.sized(), reader.sized(), reader.sized()
            if high is not None and key >= high:
                return
            if low is None or key >= low:
                yield key, form, partial(bytes, values) if values else lambda: bytes(segment.large_value())
