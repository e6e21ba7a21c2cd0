"""Decide when a reduce should hand the rest of its keys on to idle workers, and where to cut them."""

import time
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, pairwise

from .._shuffle import loops, manifest, merging, ranges
from .._shuffle.ranges import KeyRange
from .._shuffle.runfile import INDEX_KEY_SIZE
from .._store import files
from ..errors import MapReduceError

_WORTH_SHARING = 0.15  # seconds of work
_COPY_RATES = {True: 200e6, False: 15e6}  # half the bytes a second at which pieces of a part are joined, if local


class Sharer:
    """`look` runs beside the task, and pauses its merge."""

    def __init__(
        self,
        merger: loops.Merger,
        spans: Sequence[merging.Span],
        keys: KeyRange,
        directory: str,
        parts: Callable[[], list[files.NewFile]],
    ) -> None:
        self._merger, self._spans, self._keys, self._directory, self._parts = merger, spans, keys, directory, parts
        self.seconds_between_looks = 0.05 if files.store_of(directory).is_local else 1.0
        self._last: tuple[float, int] | None = None  # when, and the weight of the keys that had been passed
        self._ways = 1
        self.is_over = False

    @cached_property
    def _sample(self) -> tuple[ranges.WeightedKeys, list[int]]:
        """And the weight before each of its keys."""
        sample = sorted(merging.sample_keys(self._spans, self._keys))
        return sample, list(accumulate((size for _, size in sample), initial=0))

    def _passed(self) -> int:
        return bisect_right(self._sample[0], self._merger.encoded_key, key=lambda entry: entry[0])

    def look(self) -> None:
        if self.is_over or (ways := manifest.ways_called_for(self._directory)) == 1:
            self._last = None
            return
        with suppress(MapReduceError):  # the task will meet it too
            weights = self._sample[1]
            now, done = time.monotonic(), weights[self._passed()]
            last, self._last = self._last, (now, done)
            cost = _WORTH_SHARING + self._seconds_to_join() * weights[-1] / max(1, done)
            if last and (weights[-1] - done) * (now - last[0]) > cost * (done - last[1]):
                self._ways, self._merger.pausing = ways, True

    def _seconds_to_join(self) -> float:
        return sum(part.size / _COPY_RATES[files.store_of(part.location).is_local] for part in self._parts())

    def keys_left(self) -> tuple[KeyRange, ...]:
        """For a paused merge. Empty if they cannot be shared."""
        low = self._merger.encoded_key + b"\0"
        points = ranges.split_points(self._sample[0][self._passed() :], self._ways)
        points = sorted({point[:INDEX_KEY_SIZE] for point in points if point[:INDEX_KEY_SIZE] > low})
        return tuple(pairwise([low, *points, self._keys[1]])) if points else ()
