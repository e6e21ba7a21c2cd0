"""Find a quantile of more values than fit in memory.

The values wait on disk. A random sample of them gives two pivots that very likely lie just below and just above the
wanted value. One pass counts the values outside the pivots and keeps those between, about a sixteenth of them, among
which the search goes on. This is the selection algorithm of Floyd and Rivest.
"""

import datetime
import math
import operator
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ..._os.overflow import OverflowFile
from . import formulas
from .base import ReduceResources

_VALUE_BYTES = 256  # a Decimal in a list, for each of the two lists that a pass reads and writes
_LEAST_IN_MEMORY = 64
_CHUNK_VALUES = 4096
_SAMPLE_VALUES = 4096


class QuantileAccumulator:
    """Collects the numbers or timedeltas of one key, and gives their quantile `q`."""

    def __init__(self, q: float, resources: ReduceResources) -> None:
        self._q = q
        self._values = SpillingList(resources)
        self._kinds: set[type] = set()
        self._has_nan = False

    def add(self, partial: Sequence[Any]) -> None:
        self._kinds.update(map(type, partial))
        self._has_nan = self._has_nan or any(map(operator.ne, partial, partial))
        if not self._has_nan:
            self._values.extend(partial)

    def result(self) -> Any:
        with self._values as values:
            if not self._kinds:
                return None
            kind = self._result_type()
            if self._has_nan:
                return kind("NaN")
            return formulas.quantile(self._q, values.count, kind, values.select)

    def _result_type(self) -> type:
        are_timedeltas = {issubclass(kind, datetime.timedelta) for kind in self._kinds}
        if len(are_timedeltas) > 1:
            raise TypeError("timedeltas and numbers cannot be compared")
        return datetime.timedelta if True in are_timedeltas else formulas.result_type(self._kinds)


class SpillingList:
    """Holds values that can be compared: in memory while they are few, and then on disk. `with` frees the disk."""

    def __init__(self, resources: ReduceResources) -> None:
        self._resources = resources
        self._limit = max(_LEAST_IN_MEMORY, resources.memory // _VALUE_BYTES)
        self._file = OverflowFile()
        self._held: list[Any] = []  # the values after those in the file
        self._partition: _Partition | None = None  # from the last search, which the next will likely need too
        self.count = 0

    def __enter__(self) -> "SpillingList":
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.clear()
        if self._partition is not None:
            self._partition.between.__exit__()

    def extend(self, values: Sequence[Any]) -> None:
        """Append values."""
        self._held += values
        self.count += len(values)
        if self.count > self._limit:
            size = min(_CHUNK_VALUES, self._limit)
            end = len(self._held) - len(self._held) % size
            for start in range(0, end, size):
                self._file.add(self._resources.codec.encode(self._held[start : start + size]))
            del self._held[:end]

    def chunks(self) -> Iterator[list[Any]]:
        """Yield all the values in order of arrival, some at a time."""
        yield from map(self._resources.codec.decode, self._file)
        yield self._held

    def select(self, index: int) -> Any:
        """Return the value that a stable sort would put at `index`. No values may be added afterwards."""
        if self.count <= self._limit:
            self._held.sort()
            return self._held[index]
        if self._partition is None:
            self._partition = _Partition(self, *self._pivots_around(index), SpillingList(self._resources))
        partition = self._partition
        low, high = partition.low, partition.high
        if index < partition.start_of_low:
            return self._select_among(lambda value: value < low, index)
        if index < partition.start_of_between:
            return self._occurrence(low, index - partition.start_of_low)
        if index < partition.start_of_high:
            return partition.between.select(index - partition.start_of_between)
        if index < partition.start_of_above:
            return self._occurrence(high, index - partition.start_of_high)
        return self._select_among(lambda value: value > high, index - partition.start_of_above)

    def _pivots_around(self, index: int) -> tuple[Any, Any]:
        """Return two of the values, between which the one at `index` very likely is."""
        rng = random.Random(0)
        sample = []
        for chunk in self.chunks():
            sample += rng.choices(chunk, k=math.ceil(len(chunk) * min(_SAMPLE_VALUES, self._limit) / self.count))
        sample.sort()
        middle = index * len(sample) // self.count
        margin = 2 * math.isqrt(len(sample))
        return sample[max(0, middle - margin)], sample[min(len(sample) - 1, middle + margin)]

    def _occurrence(self, wanted: Any, earlier: int) -> Any:
        """Return the value that equals `wanted`, and follows `earlier` such values. It may be 1.50 for 1.5."""
        equal = chain.from_iterable([value for value in chunk if value == wanted] for chunk in self.chunks())
        return next(islice(equal, earlier, None))

    def _select_among(self, is_kept: Callable[[Any], bool], index: int) -> Any:
        with SpillingList(self._resources) as kept:
            for chunk in self.chunks():
                kept.extend(list(filter(is_kept, chunk)))
            return kept.select(index)


class _Partition:
    """Divides values by two pivots into five parts, and knows the index at which each part would start if sorted.

    The parts are the values below `low`, equal to it, between the pivots, equal to `high`, and above it.
    """

    def __init__(self, values: SpillingList, low: Any, high: Any, between: SpillingList) -> None:
        below = equal_to_low = above = 0
        for chunk in values.chunks():
            upper = [value for value in chunk if value >= low]
            near = [value for value in upper if value <= high]
            between.extend([value for value in near if low < value < high])
            below += len(chunk) - len(upper)
            equal_to_low += near.count(low)
            above += len(upper) - len(near)
        self.low = low
        self.high = high
        self.between = between
        self.start_of_low = below
        self.start_of_between = below + equal_to_low
        self.start_of_high = self.start_of_between + between.count
        self.start_of_above = values.count - above
