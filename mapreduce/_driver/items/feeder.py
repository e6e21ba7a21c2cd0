"""Read the items of `imap` and pack them, no further ahead than the coordinator allows.

It reads on a thread of its own, so that an iterator which blocks holds back no results.
"""

import contextvars
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from operator import length_hint
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._plan.chunks import SCALARS, Packer

if TYPE_CHECKING:
    from ..._report.caller_times import CallerTimes

_MOST_BYTES = 16 << 20  # that it packs before the coordinator has taken them
_SAMPLED_ITEMS = 10_000
_STOP_SECONDS = 0.2  # how long `stop` waits for an iterator that is in the middle of an item


class Fed(NamedTuple):
    """The items that have been read since the coordinator last took some."""

    indexes: range
    values: list[Any]  # packed
    digests: list[bytes]  # of their content, if the job has a cache
    size: int
    is_last: bool


class ItemFeeder:
    """Reads one iterable. Call `peek`, then `begin`, then `allow` and `take` in turn, and last `stop`."""

    def __init__(self, items: Iterable[Any], *, is_inline: bool) -> None:
        self._sequence: Sequence[Any] | None = None
        if type(items) is list or type(items) is tuple or type(items) is range:
            self._sequence = items
        self._iterator: Iterator[Any] = iter(items)
        self.total = _length_of(items)
        # Otherwise the consumer must call `read`. A cursor of sqlite3 refuses any other thread.
        self.has_thread = not is_inline and not isinstance(items, getattr(sys.modules.get("sqlite3"), "Cursor", ()))
        self.is_in_memory = self._sequence is not None
        self.error: BaseException | None = None  # that ended the items
        self.is_awaited = False  # the coordinator wants to be woken for the next item
        self._thread: threading.Thread | None = None
        self._orders = SimpleQueue[bool]()  # to the thread: True to read on, and False to end
        self._values: list[Any] = []
        self._digests: list[bytes] = []
        self._has_ended = False
        self._read = self._taken = self._allowed = 0  # counts of items
        self._size_taken = 0
        self._stopwatch: AbstractContextManager[None] = nullcontext()

    def peek(self) -> list[Any]:
        """Wait for the first item, and return it without using it up. Of a list, return an item of each type."""
        if self._sequence is not None:
            sample = self._sequence[:_SAMPLED_ITEMS]
            first_items = list(dict(zip(map(type, sample), sample, strict=True)).values())
            if self.has_thread:
                self._start_thread(lambda: None)
            return first_items
        if not self.has_thread:
            return self._peek_iterator()
        answer = SimpleQueue[list[Any]]()
        self._start_thread(lambda: answer.put(self._peek_iterator()))
        return answer.get()

    def begin(self, packer: Packer, digest_of: Callable[[Any], bytes] | None, wake: Callable[[], None]) -> None:
        """Get ready to read. `wake` tells the coordinator that there is something to take."""
        self._packer, self._digest_of, self._wake = packer, digest_of, wake

    def measure(self, times: "CallerTimes") -> None:
        """Time all reading from now on, for the report. Call it before the first `allow`."""
        self._stopwatch = times.feeding
        self._iterator = times.iterating.timed_items(self._iterator)

    def allow(self, count: int) -> None:
        """Let it read up to `count` items beyond those that have been taken."""
        self._allowed = self._taken + count
        if self.has_thread and self._may_read() and self._orders.empty():
            self._orders.put(True)

    def take(self) -> Fed:
        """Remove and return what has been read."""
        is_last = self._has_ended
        count = len(self._values)
        size = self._packer.size - self._size_taken
        fed = Fed(range(self._taken, self._taken + count), self._values[:count], self._digests[:count], size, is_last)
        del self._values[:count], self._digests[:count]
        self._taken += count
        self._size_taken += size
        return fed

    def read(self) -> None:
        """Read as many items as are allowed."""
        if not self._may_read():
            return
        try:
            with self._stopwatch:
                if self._sequence is None:
                    self._has_ended = self._pack_each(self._iterator)
                else:
                    self._read_sequence(self._sequence)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and not self.has_thread:
                raise
            self.error = error
            self._has_ended = True
        self._wake()

    def stop(self) -> None:
        """Read no more, and let go of the items. If the iterator is blocked, its thread ends once that returns."""
        self._allowed = 0
        self._orders.put(False)
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join(_STOP_SECONDS)
        self._iterator, self._sequence = iter(()), ()

    def _start_thread(self, first_step: Callable[[], object]) -> None:
        def work() -> None:
            first_step()
            while self._orders.get():
                self.read()

        context = contextvars.copy_context()
        thread = threading.Thread(target=context.run, args=[work], daemon=True, name="mapreduce-feeder")
        thread.start()
        self._thread = thread

    def _peek_iterator(self) -> list[Any]:
        try:
            first = list(islice(self._iterator, 1))
        except BaseException as error:
            self.error = error
            first = []
        self._iterator = chain(first, self._iterator)
        self._has_ended = not first
        return first

    def _may_read(self) -> bool:
        has_room = self._read < self._allowed and self._packer.size - self._size_taken <= _MOST_BYTES
        return has_room and not self._has_ended

    def _read_sequence(self, sequence: Sequence[Any]) -> None:
        block = sequence[self._read : self._allowed]
        if type(block) is range:
            block = list(block)  # so that its numbers are made only once
        if self._packer.takes_as_they_are(block):
            if self._digest_of is not None:
                self._digests += map(self._digest_of, block)
            self._values += block
            self._read += len(block)
        else:
            self._pack_each(block)
        self._has_ended = not sequence[self._read : self._read + 1]

    def _pack_each(self, items: Iterable[Any]) -> bool:
        """Pack items until no more are allowed. Return whether it came to their end."""
        packer, digest_of, append = self._packer, self._digest_of, self._values.append
        for item in items:
            is_full = False
            try:
                if digest_of is not None:
                    self._digests.append(digest_of(item))
                if type(item) not in SCALARS:
                    item = packer.pack(item)
                    is_full = packer.size - self._size_taken > _MOST_BYTES
            except (TypeError, ValueError) as error:
                raise TypeError(f"item {self._read} of imap cannot be sent to workers: {error}") from None
            append(item)
            self._read += 1
            if is_full or self._read >= self._allowed:
                return False
            if self.is_awaited:
                self.is_awaited = False
                self._wake()
        return True


def _length_of(items: Iterable[Any]) -> int | None:
    try:
        length = length_hint(items, -1)
    except OverflowError:  # a huge range
        return None
    return None if length < 0 else length
