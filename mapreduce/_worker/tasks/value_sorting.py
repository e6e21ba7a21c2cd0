"""Implement `sort_values`: order one key's values, in memory if they are few, and else by a shuffle of their own."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from ..._native import loops
from ..._shuffle.scratch_shuffle import ScratchShuffle
from ...errors import CallbackError, MapReduceError
from .base import Task

ACTIVITY = "shuffle"  # for the report

# As Python objects, values take some ten times their encoded size.
_MOST_VALUES, _MOST_BYTES = 20_000, 512 << 10


class ValueSorter:
    """Sorts the values of each key of a reduce task in turn."""

    def __init__(self, task: Task, merger: loops.Merger, memory: int, key: Callable[[Any], Any] | None) -> None:
        self._task, self._merger, self._memory = task, merger, memory
        self._key = key
        self._most_bytes = min(_MOST_BYTES, memory)
        self._shuffle: ScratchShuffle | None = None

    def sort(self, values: Iterator[Any], size: int = 0) -> Iterator[Any]:
        """Return the values in order. `size` is the bytes of those that have been read from the merger already."""
        if self._shuffle is not None:  # an earlier key's
            self._shuffle.remove_runs()
        merger, held = self._merger, []
        limit = merger.bytes_read + self._most_bytes - size
        try:
            for value in islice(values, _MOST_VALUES):
                held.append(value)
                if merger.bytes_read > limit:
                    break
            else:
                if len(held) < _MOST_VALUES:
                    return self._sort_in_memory(held)
            return self._sort_on_disk(chain(held, values))
        except MapReduceError:
            raise
        except (Exception, SystemExit) as error:
            raise CallbackError("sort_values", merger.key) from error

    def _sort_in_memory(self, values: list[Any]) -> Iterator[Any]:
        keys: list[Any] = values if self._key is None else [self._key(value) for value in values]
        if set(map(type, keys)) not in ({int}, {str}, {bytes}):  # only for these is Python's order sure to be ours
            keys = list(map(self._task.codec.encode_key, keys))
        if keys is values:
            return iter(sorted(values))
        return map(values.__getitem__, sorted(range(len(keys)), key=keys.__getitem__))

    def _sort_on_disk(self, values: Iterator[Any]) -> Iterator[Any]:
        shuffle = self._shuffle = ScratchShuffle(self._task.codec, self._memory, self._task.temporary_run)
        for value in values:
            shuffle.add(value if self._key is None else self._key(value), value)
        return self._stream(shuffle.merger())

    def _stream(self, sorted_values: loops.Merger) -> Iterator[Any]:
        try:
            while batch := sorted_values.next_batch():
                yield from batch
        except Exception as error:
            self._merger.broken = error
            raise
