"""Merge sorted segments, and hand each key's values to reduce."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import Any

from ..._encoding import misuse, tags
from ..._encoding.runfile import RunWriter, Segment
from ...errors import CallbackError
from .. import join_inputs
from .blocks import BlockBuilder, Record, records
from .codec import Codec
from .targets import emit, emit_pairs

_BATCH_BYTES, _HEAVY_KEYS = 64 << 10, 10
_END = object()


class Merger:
    """Equal keys come in the order of `segments`. Keys outside `low` to `high` are passed over."""

    def __init__(
        self, segments: Sequence[Segment], codec: Codec, low: bytes | None = None, high: bytes | None = None
    ) -> None:
        self._codec = codec
        numbered = [zip(records(segment, low, high), repeat(at)) for at, segment in enumerate(segments)]
        self._records = self._noting_segments(heapq.merge(*numbered, key=lambda entry: entry[0][0]))
        self.segment = 0  # of the record that is being read
        self._flat = (value for _, _, fetch in self._records for value in self._decode(fetch))
        self._groups = groupby(self._records, itemgetter(0))
        self.broken: BaseException | None = None
        self.encoded_key = b""
        self.key: Any = None
        self.keys_read = self.values_read = self.bytes_read = 0
        self.heavy: list[tuple[int, int, bytes, Any]] = []  # a heap of values, bytes, encoded key and key

    def _noting_segments(self, numbered: Iterable[tuple[Record, int]]) -> Iterator[Record]:
        for record, self.segment in numbered:
            yield record

    def _decode(self, fetch: Callable[[], bytes]) -> Iterator[Any]:
        data = fetch()
        self.bytes_read += len(data)
        for value in self._codec.decode_all(data):
            self.values_read += 1
            yield value

    def _guarded(self, group: Iterator[Any], first: Callable[[], bytes]) -> Iterator[Any]:
        try:
            yield from self._decode(first)
            for _, _, fetch in group:
                yield from self._decode(fetch)
        except Exception as error:
            self.broken = error
            raise

    def groups(self) -> Iterator[tuple[Any, Iterator[Any]]]:
        for key, group in self._groups:
            _, form, fetch = next(group)
            values = self._guarded(group, fetch)
            if key[0] == tags.KEY_PLACEMENT:
                partitions = list(dict.fromkeys(values))
                if len(partitions) > 1:
                    split = self._codec.decode_key(key[1:], form)
                    raise CallbackError("partitioner", split) from misuse.split_key(*partitions[:2])
                self.values_read = self.bytes_read = 0
                continue
            self.encoded_key, self.key = key, self._codec.decode_key(key, form)
            self.keys_read += 1
            count, size = self.values_read, self.bytes_read
            yield self.key, values
            if self.broken is not None:
                raise self.broken
            heapq.heappush(self.heavy, (self.values_read - count, self.bytes_read - size, key, self.key))
            if len(self.heavy) > _HEAVY_KEYS:
                heapq.heappop(self.heavy)

    def next_batch(self) -> list[Any]:
        """The next few values, whatever their keys. Empty at the end."""
        batch, start = [], self.bytes_read
        for value in self._flat:
            batch.append(value)
            if self.bytes_read - start + 8 * len(batch) > _BATCH_BYTES:
                break
        return batch

    def copy_to(self, run: RunWriter) -> None:
        blocks = BlockBuilder(run)
        for key, form, fetch in self._records:
            values = fetch()
            blocks.add(0, key, form, values, alone=len(values) > tags.LARGE_VALUE)
        blocks.finish()


class ReduceValues:
    """A key's values: an iterator, and callable as in C."""

    def __init__(self, key: Any, source: Iterator[Any]) -> None:
        self._key, self._source = key, source
        self._stale = False

    def __iter__(self) -> "ReduceValues":
        return self

    def __next__(self) -> Any:
        if self._stale:
            raise misuse.stale_values()
        return next(self._source)

    def __call__(self, key: Any = _END, partition: int | None = None) -> Any:
        if not self._stale and key is not _END and key is not self._key and key != self._key:
            raise misuse.other_key(key)
        value = next(self, _END)
        if value is None:
            raise misuse.none_value()
        return None if value is _END else value

    @property
    def __array_struct__(self) -> Any:
        raise misuse.values_as_array()

    def __repr__(self) -> str:
        return misuse.VALUES_REPR

    def __reduce__(self) -> Any:
        raise misuse.values_escaped()


class Side:
    """One input's values for a key. They stay encoded, so each pass over them gets fresh copies."""

    def __init__(self, codec: Codec, memory: int, values: Iterable[Any]) -> None:
        self._codec, self._earlier, self._last = codec, join_inputs.SpilledValues(memory), bytearray()
        self._count = self.size = 0
        for data in map(codec.encode, values):
            self._last += data
            self._count, self.size = self._count + 1, self.size + len(data)
            if len(self._last) >= min(_BATCH_BYTES, memory):
                self._earlier.add(bytes(self._last), self._count)
                self._last.clear()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return self._near(0)[0]

    def _near(self, index: int) -> tuple[Iterator[Any], int]:
        """Its values from this one or a little before, and how many that leaves out."""
        chunks, before = self._earlier.near(index)
        return chain.from_iterable(map(self._codec.decode_all, chain(chunks, [bytes(self._last)]))), before

    __getitem__, __repr__, __eq__, __add__ = (
        join_inputs.item_of,
        join_inputs.describe,
        join_inputs.equals,
        join_inputs.joined,
    )

    def __radd__(self, other: Any) -> list[Any]:
        return join_inputs.joined(other, self)

    def __reduce__(self) -> Any:
        return list, (self.tolist(),)

    def tolist(self) -> list[Any]:
        return list(self)


class SideMaker:
    """Each side keeps up to `memory` bytes off the disk."""

    def __init__(self, codec: Codec, memory: int) -> None:
        self._codec, self._memory = codec, memory

    def of(self, values: Iterable[Any]) -> Side:
        return Side(self._codec, self._memory, values)


def _sides_of(merger: Merger, values: Iterator[Any], maker: SideMaker, ends: list[int]) -> list[Side]:
    found = {at: maker.of(own) for at, own in groupby(values, lambda _: bisect_right(ends, merger.segment))}
    return [found.get(at) or maker.of(()) for at in range(len(ends))]


def reduce_groups(
    merger: Merger,
    reduce: Callable[..., Any],
    partition: int | None = None,
    arrange: Callable[[Iterator[Any]], Iterator[Any]] | None = None,
    maker: SideMaker | None = None,
    ends: list[int] | None = None,
) -> None:
    """Call `reduce` on every key, with `partition` unless that is None, and emit what it gives.

    For a join, it gets a side for each of `ends`: the values from the segments up to that number.
    """
    extra = () if partition is None else (partition,)
    for key, source in merger.groups():
        values = ReduceValues(key, source if arrange is None else arrange(source))
        try:
            if maker is not None:
                result = reduce(key, *_sides_of(merger, source, maker, ends or []))
            else:
                result = reduce(values) if reduce in (sum, min, max) else reduce(key, values, *extra)
            if result is values:
                raise misuse.values_escaped()
            if hasattr(type(result), "__next__"):
                emit_pairs(result)
            elif result is not None:
                emit(key, result)
        except Exception as error:
            misuse.explain_values(error)
            raise
        values._stale = True
