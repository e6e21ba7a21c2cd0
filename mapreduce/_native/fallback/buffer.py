"""Collect a map's pairs by key, and spill them as sorted runs."""

import operator
import struct
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ..._encoding import misuse, tags
from ..._encoding.runfile import RunWriter
from ...errors import CallbackError
from .blocks import BlockBuilder
from .codec import Codec
from .targets import Target

if TYPE_CHECKING:
    from typing import Protocol

    class PartialAggregator(Protocol):
        """What `AggregatingBuffer` needs of a job's aggregates."""

        def start(self, value: Any, codec: Codec) -> Any:
            """Return the partial result for one value."""

        def merge(self, codec: Codec, key: Any, partials: list[Any]) -> Any:
            """Combine a key's partial results, which are in input order, into one."""


# The bytes that Python's own objects take for each key and each value.
_KEY_OVERHEAD = 400
_VALUE_OVERHEAD = 60
_COMBINE_BYTES = 256 << 10  # One call to a combiner gets about this many bytes of values at most.


def _mix(a: int, b: int) -> int:
    """Multiply two 64-bit numbers, and XOR the two halves of the product."""
    high, low = divmod(a * b, 2**64)
    return high ^ low


def partition_of(key: bytes, partitions: int) -> int:
    """Return the partition to which an encoded key's hash assigns it. It is the same in every process."""
    state = 0x9E3779B97F4A7C15
    for low, high in struct.iter_unpack("<QQ", key + bytes(-len(key) % 16)):
        state = _mix(low ^ 0xFFC1B7FEC0D5A9F7, high ^ state)
    return (_mix(state ^ 0xD6E8FEB86659FD93, len(key) ^ 0xA3B195354A39B70D) >> 32) * partitions >> 32


class Buffer(Target):
    """Groups a map's pairs by key, and spills them as a sorted run whenever they take `capacity` bytes.

    Each spill writes to a new run from `new_run`, in order of partition and then of key. A key's values stay in the
    order in which they were emitted.

    `partitioner(key, partitions)` replaces the hash. Each key then also gets a *placement record*, which holds the
    chosen partition and goes to the reducer that its own hash picks. That reducer fails if two of them differ.

    `combine(key, values)` reduces a key's values to one at each spill. The built-in `sum`, `min` and `max` get the
    values alone. `fold` is one of those three if it may be applied to a key's leading integers as they arrive, which
    only the compiled buffer does.
    """

    def __init__(
        self,
        codec: Codec,
        capacity: int,
        partitions: int,
        new_run: Callable[[], RunWriter],
        partitioner: Callable[..., Any] | None = None,
        combine: Callable[..., Any] | None = None,
        fold: Callable[..., Any] | None = None,
    ) -> None:
        self._codec = codec
        self._capacity = capacity
        self._partitions = partitions
        self._new_run = new_run
        self._partitioner = partitioner
        self._combine = combine
        self._groups: dict[bytes, tuple[bytes, list[bytes]]] = {}  # each encoded key's form and encoded values
        self._used = 0
        self._expired = False

    def expire(self) -> None:
        """Spill at the next pair. Any thread may call this."""
        self._expired = True

    def _add(self, key: Any, value: Any) -> None:
        encoded = self._codec.encode_key(key)
        data = self._codec.encode(value)
        if encoded not in self._groups:
            form = self._codec.encode_form(key)
            self._groups[encoded] = form, []
            self._used += len(encoded) + len(form) + _KEY_OVERHEAD
        self._groups[encoded][1].append(data)
        self._used += len(data) + _VALUE_OVERHEAD
        if self._used >= self._capacity or self._expired:
            self._guarded(self._finish)

    def _finish(self) -> None:
        """Spill the buffered pairs as one run, if there are any, and empty the buffer."""
        groups = self._groups
        self._groups = {}
        self._used = 0
        self._expired = False
        if not groups:
            return
        placed = []
        for key, (form, values) in groups.items():
            partition = partition_of(key, self._partitions)
            if self._partitioner is not None:
                partition = self._ask_partitioner(self._partitioner, self._codec.decode_key(key, form))
                placement = bytes([tags.KEY_PLACEMENT]) + key
                checker = partition_of(placement, self._partitions)
                placed.append((checker, placement, form, [self._codec.encode(partition)]))
            if self._combine is not None and len(values) > 1:
                values = [self._run_combiner(self._combine, self._codec.decode_key(key, form), values)]
            placed.append((partition, key, form, values))
        blocks = BlockBuilder(self._new_run())
        for partition, key, form, values in sorted(placed):
            for value in values:
                blocks.add(partition, key, form, value, is_single_value=True)
        blocks.finish()

    def _ask_partitioner(self, partitioner: Callable[..., Any], key: Any) -> int:
        """Return the partition that the user's partitioner chooses. Raise CallbackError if it fails or is invalid."""
        try:
            partition = partitioner(key, self._partitions)
            if not hasattr(partition, "__index__") or not 0 <= partition < self._partitions:
                raise misuse.bad_partition(partition, self._partitions)
        except (Exception, SystemExit) as error:
            raise CallbackError("partitioner", key) from error
        return int(operator.index(partition))

    def _run_combiner(self, combine: Callable[..., Any], key: Any, encoded: list[bytes]) -> bytes:
        """Combine a key's encoded values into one, in batches. Each batch starts with the previous one's result."""
        try:
            values = []
            size = 0
            for position, data in enumerate(encoded, 1):
                values.append(self._codec.decode(data))
                size += len(data) + 8
                if len(values) > 1 and (size > _COMBINE_BYTES or position == len(encoded)):
                    result = combine(values) if combine in (sum, min, max) else combine(key, values)
                    values = [result]
                    size = 0
            return self._codec.encode(values[0])
        except (Exception, SystemExit) as error:
            raise CallbackError("combine", key) from error


class AggregatingBuffer(Buffer):
    """A buffer for a reduce that is made of aggregates. It spills one partial result for each key."""

    def __init__(
        self,
        codec: Codec,
        capacity: int,
        partitions: int,
        new_run: Callable[[], RunWriter],
        partitioner: Callable[..., Any] | None,
        aggregates: "PartialAggregator",
    ) -> None:
        super().__init__(codec, capacity, partitions, new_run, partitioner, partial(aggregates.merge, codec))
        self._aggregates = aggregates

    def check(self, value: Any) -> None:
        """Raise the error with which `emit` would refuse this value, if any, without adding the value."""
        self._aggregates.start(value, self._codec)

    def _add(self, key: Any, value: Any) -> None:
        super()._add(key, self._aggregates.start(value, self._codec))
