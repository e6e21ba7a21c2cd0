"""Merge sorted segments, and hand each key's values to reduce."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NoReturn

from ..._encoding import misuse, tags
from ..._encoding.runfile import RunWriter, Segment
from ...errors import CallbackError
from .. import join_inputs
from .blocks import BlockBuilder, RunRecord, records
from .codec import Codec
from .targets import emit_pairs, forward

if TYPE_CHECKING:
    from ..._shuffle.aggregates import PartialReducer

_BATCH_BYTES = 64 << 10
_HEAVY_KEYS = 10  # how many of the keys with the most values are kept for the report
_END = object()


class Merger:
    """Merges the records of sorted segments into one stream, in order of key.

    Records with equal keys come in the order of `segments`, which keeps values in input order. Only keys with `low <=
    key < high` are read, and a bound that is None sets no limit. Consume a merger in one way only: with
    `reduce_groups`, `next_batch` or `copy_to`.
    """

    def __init__(
        self, segments: Sequence[Segment], codec: Codec, low: bytes | None = None, high: bytes | None = None
    ) -> None:
        self.codec = codec
        numbered = [zip(records(segment, low, high), repeat(number)) for number, segment in enumerate(segments)]
        self._records = self._track_segment(heapq.merge(*numbered, key=lambda entry: entry[0][0]))
        self.segment = 0  # the number of the segment that the current record comes from
        self._all_values = (value for _, _, fetch in self._records for value in self._decode(fetch))
        self._groups = groupby(self._records, itemgetter(0))
        self.broken: BaseException | None = None  # An error in reading values fails the task even if reduce catches it.
        self.encoded_key = b""
        self.key: Any = None  # the key that is being reduced
        self.keys_read = self.values_read = self.bytes_read = 0
        # A heap of the heaviest keys, as (number of values, their bytes, encoded key, key).
        self.heavy: list[tuple[int, int, bytes, Any]] = []

    def _track_segment(self, numbered: Iterable[tuple[RunRecord, int]]) -> Iterator[RunRecord]:
        """Yield each record, after setting `segment` to the number of the segment that it comes from."""
        for record, self.segment in numbered:
            yield record

    def _decode(self, fetch: Callable[[], bytes]) -> Iterator[Any]:
        """Yield the values of one record, and count them and their bytes."""
        data = fetch()
        self.bytes_read += len(data)
        for value in self.codec.decode_all(data):
            self.values_read += 1
            yield value

    def _values_of_group(self, group: Iterator[RunRecord], first: Callable[[], bytes]) -> Iterator[Any]:
        """Yield the values of a key's first record and of the rest, and keep any error in `broken`."""
        try:
            yield from self._decode(first)
            for _, _, fetch in group:
                yield from self._decode(fetch)
        except Exception as error:
            self.broken = error
            raise

    def groups(self) -> Iterator[tuple[Any, Iterator[Any]]]:
        """Yield each key with an iterator over its values.

        The placement records of a custom partitioner (see `Buffer`) sort before all keys. They are not yielded or
        counted, and CallbackError is raised if those of one key disagree.
        """
        for key, group in self._groups:
            _, form, fetch = next(group)
            values = self._values_of_group(group, fetch)
            if key[0] == tags.KEY_PLACEMENT:
                partitions = list(dict.fromkeys(values))
                if len(partitions) > 1:
                    misplaced_key = self.codec.decode_key(key[1:], form)
                    raise CallbackError("partitioner", misplaced_key) from misuse.split_key(*partitions[:2])
                self.values_read = self.bytes_read = 0
                continue
            self.key = self.codec.decode_key(key, form)
            self.encoded_key = key
            self.keys_read += 1
            values_before = self.values_read
            bytes_before = self.bytes_read
            yield self.key, values
            if self.broken is not None:
                raise self.broken
            heapq.heappush(
                self.heavy, (self.values_read - values_before, self.bytes_read - bytes_before, key, self.key)
            )
            if len(self.heavy) > _HEAVY_KEYS:
                heapq.heappop(self.heavy)

    def next_batch(self) -> list[Any]:
        """Return the next few values, whatever their keys, or an empty list at the end."""
        batch = []
        start = self.bytes_read
        for value in self._all_values:
            batch.append(value)
            if self.bytes_read - start + 8 * len(batch) > _BATCH_BYTES:
                break
        return batch

    def copy_to(self, run: RunWriter) -> None:
        """Write all records to a run that has one partition, without decoding them, and finish that run."""
        blocks = BlockBuilder(run)
        for key, form, fetch in self._records:
            values = fetch()
            blocks.add(0, key, form, values, is_single_value=len(values) > tags.LARGE_VALUE)
        blocks.finish()


class ReduceValues:
    """The one-pass iterator over a key's values that reduce gets.

    It can also be called, like `get_next` in the C interface to MapReduce: each call returns the next value, and None
    at the end. `misuse.explain_values` looks for this class's name in error messages.
    """

    def __init__(self, key: Any, source: Iterator[Any]) -> None:
        self._key = key
        self._source = source
        self.is_stale = False  # True once the key's call to reduce has ended.

    def __iter__(self) -> "ReduceValues":
        return self

    def __next__(self) -> Any:
        if self.is_stale:
            raise misuse.stale_values()
        return next(self._source)

    def __call__(self, key: Any = _END, partition: int | None = None) -> Any:
        if not self.is_stale and key is not _END and key is not self._key and key != self._key:
            raise misuse.other_key(key)
        value = next(self, _END)
        if value is None:
            raise misuse.none_value()
        return None if value is _END else value

    @property
    def __array_struct__(self) -> NoReturn:
        raise misuse.values_as_array()

    def __repr__(self) -> str:
        return misuse.VALUES_REPR

    def __reduce__(self) -> NoReturn:
        raise misuse.values_escaped()


class Side:
    """Holds one join input's values for a key, and acts as a read-only list of them.

    The values stay encoded, so each pass over them gets fresh copies. Those past the first `memory` bytes wait on disk.
    It is pickled as a list. Users see this class's name in errors, such as the one for a key of this type.
    """

    def __init__(self, codec: Codec, memory: int, values: Iterable[Any]) -> None:
        self.codec = codec
        self._earlier = join_inputs.SpilledValues(memory)  # the full chunks
        self._last = bytearray()  # the chunk that is being filled
        self._count = 0
        self.size = 0  # the bytes of all encoded values
        for data in map(codec.encode, values):
            self._last += data
            self._count += 1
            self.size += len(data)
            if len(self._last) >= min(_BATCH_BYTES, memory):
                self._earlier.add(bytes(self._last), self._count)
                self._last.clear()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return self._near(0)[0]

    def _near(self, index: int) -> tuple[Iterator[Any], int]:
        """Return an iterator that starts at `index` or a little before, and the number of values that it skips."""
        chunks, before = self._earlier.near(index)
        return chain.from_iterable(map(self.codec.decode_all, chain(chunks, [bytes(self._last)]))), before

    __getitem__ = join_inputs.item_of
    __repr__ = join_inputs.describe
    __eq__ = join_inputs.equals
    __add__ = join_inputs.joined

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return join_inputs.joined(other, self)

    def __reduce__(self) -> tuple[object, ...]:
        return list, (self.tolist(),)

    def tolist(self) -> list[Any]:
        return list(self)


class JoinInputBuilder:
    """Builds the join inputs that reduce gets. Each keeps up to `memory` bytes in memory, and the rest on disk."""

    def __init__(self, codec: Codec, memory: int) -> None:
        self.codec = codec
        self._memory = memory

    def of(self, values: Iterable[Any]) -> Side:
        """Return a join input that holds these values."""
        return Side(self.codec, self._memory, values)


def _split_by_input(merger: Merger, values: Iterator[Any], maker: JoinInputBuilder, ends: list[int]) -> list[Side]:
    """Divide a key's values among the join inputs, by the segment that each value comes from."""
    groups = groupby(values, lambda _: bisect_right(ends, merger.segment))
    inputs = {number: maker.of(group) for number, group in groups}
    return [inputs.get(number) or maker.of(()) for number in range(len(ends))]


def reduce_groups(
    merger: Merger,
    reduce: Callable[..., Any],
    partition: int | None = None,
    arrange: Callable[[Iterator[Any]], Iterator[Any]] | None = None,
    maker: JoinInputBuilder | None = None,
    ends: list[int] | None = None,
) -> None:
    """Call `reduce` for every key of a merger, and emit what it gives.

    The call is `reduce(key, values)`, with `partition` as a third argument unless that is None. The built-in `sum`,
    `min` and `max` get the values alone. `arrange`, if given, reorders each key's values first.

    For a join, pass `maker` and `ends`. The call is then `reduce(key, *inputs)`, where input `i` has the values from
    the segments numbered from `ends[i - 1]` (or 0) up to, but not including, `ends[i]`.

    If reduce returns an iterator, its items are emitted as pairs. Any other result but None is emitted under the key.
    """
    extra = () if partition is None else (partition,)
    for key, source in merger.groups():
        values = ReduceValues(key, source if arrange is None else arrange(source))
        try:
            if maker is not None:
                result = reduce(key, *_split_by_input(merger, source, maker, ends or []))
            elif reduce in (sum, min, max):
                result = reduce(values)
            else:
                result = reduce(key, values, *extra)
            if result is values:
                raise misuse.values_escaped()
            if hasattr(type(result), "__next__"):
                emit_pairs(result)
            elif result is not None:
                forward(key, result)
        except Exception as error:
            misuse.explain_values(error)
            raise
        values.is_stale = True


def reduce_partials(merger: Merger, reducer: "PartialReducer") -> None:
    """Emit the result of a job's aggregates for every key of a merger, whose values are partials.

    A result of None is emitted too.
    """
    for key, partials in merger.groups():
        forward(key, reducer.reduce(key, partials))
