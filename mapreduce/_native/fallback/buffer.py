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
    from ..._shuffle.aggregates import Aggregates

_KEY_OVERHEAD, _VALUE_OVERHEAD = 400, 60  # what Python's own objects take
_COMBINE_BYTES = 256 << 10


def _mix(a: int, b: int) -> int:
    high, low = divmod(a * b, 2**64)
    return high ^ low


def partition_of(key: bytes, partitions: int) -> int:
    state = 0x9E3779B97F4A7C15
    for low, high in struct.iter_unpack("<QQ", key + bytes(-len(key) % 16)):
        state = _mix(low ^ 0xFFC1B7FEC0D5A9F7, high ^ state)
    return (_mix(state ^ 0xD6E8FEB86659FD93, len(key) ^ 0xA3B195354A39B70D) >> 32) * partitions >> 32


class Buffer(Target):
    """`fold` is `sum`, `min` or `max` where that may be applied to a key's leading integers."""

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
        self._codec, self._capacity, self._partitions = codec, capacity, partitions
        self._new_run, self._partitioner, self._combine = new_run, partitioner, combine
        self._groups: dict[bytes, tuple[bytes, list[bytes]]] = {}
        self._used = 0
        self._expired = False

    def expire(self) -> None:
        """Spill at the next pair. Any thread may call this."""
        self._expired = True

    def _add(self, key: Any, value: Any) -> None:
        encoded, data = self._codec.encode_key(key), self._codec.encode(value)
        if encoded not in self._groups:
            form = self._codec.encode_form(key)
            self._groups[encoded] = form, []
            self._used += len(encoded) + len(form) + _KEY_OVERHEAD
        self._groups[encoded][1].append(data)
        self._used += len(data) + _VALUE_OVERHEAD
        if self._used >= self._capacity or self._expired:
            self._guarded(self._finish)

    def _finish(self) -> None:
        groups, self._groups, self._used, self._expired = self._groups, {}, 0, False
        if not groups:
            return
        placed = []
        for key, (form, values) in groups.items():
            partition = partition_of(key, self._partitions)
            if self._partitioner is not None:
                partition = self._ask_partitioner(self._partitioner, self._codec.decode_key(key, form))
                note = bytes([tags.KEY_PLACEMENT]) + key
                placed.append((partition_of(note, self._partitions), note, form, [self._codec.encode(partition)]))
            if self._combine is not None and len(values) > 1:
                values = [self._combined(self._combine, self._codec.decode_key(key, form), values)]
            placed.append((partition, key, form, values))
        blocks = BlockBuilder(self._new_run())
        for partition, key, form, values in sorted(placed):
            for value in values:
                blocks.add(partition, key, form, value, alone=True)
        blocks.finish()

    def _ask_partitioner(self, partitioner: Callable[..., Any], key: Any) -> int:
        try:
            partition = partitioner(key, self._partitions)
            if not hasattr(partition, "__index__") or not 0 <= partition < self._partitions:
                raise misuse.bad_partition(partition, self._partitions)
        except (Exception, SystemExit) as error:
            raise CallbackError("partitioner", key) from error
        return int(operator.index(partition))

    def _combined(self, combine: Callable[..., Any], key: Any, encoded: list[bytes]) -> bytes:
        try:
            values, size = [], 0
            for position, data in enumerate(encoded, 1):
                values.append(self._codec.decode(data))
                size += len(data) + 8
                if len(values) > 1 and (size > _COMBINE_BYTES or position == len(encoded)):
                    values, size = (
                        [combine(values) if combine in (sum, min, max) else combine(key, values)],
                        0,
                    )
            return self._codec.encode(values[0])
        except (Exception, SystemExit) as error:
            raise CallbackError("combine", key) from error


class AggregatingBuffer(Buffer):
    """A buffer for a reduce that is made of aggregates. What it spills are their partials."""

    def __init__(
        self,
        codec: Codec,
        capacity: int,
        partitions: int,
        new_run: Callable[[], RunWriter],
        partitioner: Callable[..., Any] | None,
        aggregates: "Aggregates",
    ) -> None:
        super().__init__(codec, capacity, partitions, new_run, partitioner, partial(aggregates.merge, codec))
        self._aggregates = aggregates

    def check(self, value: Any) -> None:
        """Raises if `emit` would refuse the value."""
        self._aggregates.start(value, self._codec)

    def _add(self, key: Any, value: Any) -> None:
        super()._add(key, self._aggregates.start(value, self._codec))
