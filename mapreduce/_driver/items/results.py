"""Hold the packed results of `imap` between the coordinator and the consumer, and put them in order."""

from collections.abc import Sequence
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

_BYTES_PER_RESULT = 40  # beyond its packed size


class Block(NamedTuple):
    """Results that the consumer takes together."""

    values: list[Any]
    size: int


END = Block([], 0)


class ResultBuffer:
    """A result is *held* while an earlier one is missing, and then *ready* until the consumer is done with its block.

    The consumer's thread calls `next_block` and `note_consumed`. All else is for the coordinator's.
    """

    def __init__(self, *, ordered: bool) -> None:
        self._ordered = ordered
        self._held: dict[int, Block] = {}  # by the index of its first item
        self.held_size = 0
        self.has_encoded = False  # or else no result so far needs unpacking
        self.next_index = 0  # of the item that the held results wait for
        self._values: list[Any] = []  # that are ready, and have yet to be sent as a block
        self._blocks = SimpleQueue[Block]()
        # Each of these totals is written by one thread alone.
        self._count_released = self._size_released = self._size_sent = 0
        self._count_consumed = self._size_consumed = 0

    @property
    def ready_count(self) -> int:
        return self._count_released - self._count_consumed

    @property
    def ready_size(self) -> int:
        return self._size_released - self._size_consumed

    def add(self, indexes: Sequence[int], values: list[Any], size: int, *, is_encoded: bool) -> None:
        """Take the results of the items with these indexes."""
        if not values:
            return
        self.has_encoded |= is_encoded
        size += _BYTES_PER_RESULT * len(values)
        if not self._ordered:
            self._release(Block(values, size))
            return
        if isinstance(indexes, range):
            self._held[indexes.start] = Block(values, size)
        else:
            each = size // len(values)
            size = each * len(values)
            self._held.update((index, Block([value], each)) for index, value in zip(indexes, values, strict=True))
        self.held_size += size
        while (block := self._held.pop(self.next_index, None)) is not None:
            self.held_size -= block.size
            self.next_index += len(block.values)
            self._release(block)

    def _release(self, block: Block) -> None:
        self._values += block.values
        self._count_released += len(block.values)
        self._size_released += block.size

    def flush(self) -> None:
        """Let the consumer have the results that are ready."""
        if self._values:
            self._blocks.put(Block(self._values, self._size_released - self._size_sent))
            self._values = []
            self._size_sent = self._size_released

    def end(self) -> None:
        """Tell the consumer that no more results will come."""
        self.flush()
        self._blocks.put(END)

    def next_block(self, timeout: float) -> Block | None:
        """Return the next block or `END`, or None if neither comes within so many seconds."""
        try:
            return self._blocks.get(timeout=timeout)
        except Empty:
            return None

    def note_consumed(self, block: Block) -> None:
        self._count_consumed += len(block.values)
        self._size_consumed += block.size
