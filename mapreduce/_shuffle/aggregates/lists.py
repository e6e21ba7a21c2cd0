"""The aggregates that need every value of a key: collect, quantile and count_distinct.

Each partial is a list of items. The compiled buffer spills a long list as several partials, so that reduce can read it
a piece at a time.
"""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..._encoding import tags
from .base import Accumulator, Aggregator, Field, ReduceResources, rank_of

if TYPE_CHECKING:
    from ..._native.loops import Codec
    from ..scratch_shuffle import ScratchShuffle

_SET_ENTRY_BYTES = 120  # for a bytes object in a set, besides its content


class _Listing(Aggregator):
    """The base of the aggregates whose partial lists the items that are not None."""

    def start(self, item: Any, codec: "Codec") -> list[Any]:
        return [] if item is None else [item]

    def merge(self, partials: Sequence[list[Any]], codec: "Codec") -> list[Any]:
        return list(chain.from_iterable(partials))


class Collect(_Listing):
    """Lists the values in input order. An item is an encoded value, so a value of None is kept."""

    kind = tags.COLLECT
    name = "collect"
    keeps_items_unchanged = True

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> bytes:
        return codec.encode(item)

    def new_accumulator(self, resources: ReduceResources) -> Accumulator:
        return _Collector(resources.codec)


class _Collector:
    def __init__(self, codec: "Codec") -> None:
        self._codec = codec
        self._values: list[Any] = []

    def add(self, partial: list[bytes]) -> None:
        self._values += map(self._codec.decode, partial)

    def result(self) -> list[Any]:
        return self._values


class Quantile(_Listing):
    """Finds the quantile `q`, by linear interpolation. An item is a plain number or a timedelta."""

    kind = tags.QUANTILE
    name = "quantile"

    def __init__(self, q: float, field: Field) -> None:
        super().__init__(field)
        self.q = q

    def __repr__(self) -> str:
        arguments = (self.q,) if self.field is None else (self.q, self.field)
        return f"agg.quantile({', '.join(map(repr, arguments))})"

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        if item is None or type(item) is float or type(item) is int:
            return item
        from .exact_sums import number_or_timedelta

        return number_or_timedelta(item)

    def new_accumulator(self, resources: ReduceResources) -> Accumulator:
        from .selection import QuantileAccumulator

        return QuantileAccumulator(self.q, resources)


class Median(Quantile):
    """Finds the quantile 0.5."""

    name = "median"

    def __init__(self, field: Field) -> None:
        super().__init__(0.5, field)

    def __repr__(self) -> str:
        return Aggregator.__repr__(self)


class CountDistinct(_Listing):
    """Counts the values that differ as keys do. An item is a value's encoding as a key."""

    kind = tags.DISTINCT
    name = "count_distinct"

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> bytes | None:
        return None if item is None else rank_of(item, codec)

    def new_accumulator(self, resources: ReduceResources) -> Accumulator:
        return _DistinctCounter(resources)


class _DistinctCounter:
    """Counts distinct items in a set. If that grows too large, they become the keys of a shuffle of their own."""

    def __init__(self, resources: ReduceResources) -> None:
        self._resources = resources
        self._items: set[bytes] = set()
        self._size = 0
        self._shuffle: ScratchShuffle | None = None

    def add(self, partial: list[bytes]) -> None:
        if self._shuffle is not None:
            self._shuffle.add_keys(partial)
            return
        new_items = set(partial) - self._items
        self._items |= new_items
        self._size += sum(map(len, new_items)) + _SET_ENTRY_BYTES * len(new_items)
        if self._size > self._resources.memory:
            from ..scratch_shuffle import ScratchShuffle

            self._shuffle = ScratchShuffle(*self._resources)
            self._shuffle.add_keys(self._items)
            self._items = set()

    def result(self) -> int:
        if self._shuffle is None:
            return len(self._items)
        try:
            return self._shuffle.count_keys()
        finally:
            self._shuffle.remove_runs()
