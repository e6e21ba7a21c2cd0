"""Merge sorted segments, and hand each key's values to reduce."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...errors import CallbackError
from .. import misuse, tags
from ..runfile import RunWriter, Segment
from .blocks import BlockBuilder, records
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
        self._records = heapq.merge(*[records(segment, low, high) for segment in segments], key=itemgetter(0))
        self._flat = (value for _, _, fetch in self._records for value in self._decode(fetch))
        self.broken: BaseException | None = None
        self.encoded_key = b""
        self.key: Any = None
        self.keys_read = self.values_read = self.bytes_read = 0
        self.heavy: list[tuple[int, int, bytes, Any]] = []  # a heap of values, bytes, encoded key and key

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
        for key, group in groupby(self._records, itemgetter(0)):
            _, form, fetch = next(group)
            values = self._guarded(group, fetch)  # noqa: B031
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


class Values:
    """A key's values: an iterator, and callable as in C."""

    def __init__(self, key: Any, source: Iterator[Any]) -> None:
        self._key, self._source = key, source
        self._stale = False

    def __iter__(self) -> "Values":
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

    def __len__(self) -> int:
        raise TypeError(misuse.NO_LEN)

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> Any:
        raise misuse.values_escaped()


def reduce_groups(
    merger: Merger,
    reduce: Callable[..., Any],
    partition: int | None = None,
    arrange: Callable[[Iterator[Any]], Iterator[Any]] | None = None,
) -> None:
    """Call `reduce` on every key, with `partition` unless that is None, and emit what it gives."""
    extra = () if partition is None else (partition,)
    for key, source in merger.groups():
        values = Values(key, source if arrange is None else arrange(source))
        result: Any = reduce(values) if reduce in (sum, min, max) else reduce(key, values, *extra)
        if result is values:
            raise misuse.values_escaped()
        if hasattr(type(result), "__next__"):
            emit_pairs(result)
        elif result is not None:
            emit(key, result)
        values._stale = True
