"""Define what each aggregate of `mapreduce.agg` computes.

An aggregate works on *partials*, which are results for some of a key's values. It has four steps: `take` extracts what
it needs from a value, `start` makes a partial from that, `merge` combines partials, and `finish` turns the last partial
into the result. Partials are merged in input order, and how they are grouped makes no difference.

The compiled `AggregatingBuffer` makes the same partials from many values at once.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from .._encoding import key_types, tags
from .._encoding.misuse import short_repr
from ..errors import CallbackError

if TYPE_CHECKING:
    from .._native.loops import Codec
    from .exact_sums import ExactSum

ACTIVITY = "reduce"  # for the report

Field = int | str | None
_MAX_ADDENDS = 40  # A sum's partial that grows longer than this is condensed.
_PARTIALS_AT_ONCE = 8  # Reduce reads this many of a key's partials for each merge.


class Aggregate:
    """Describes one way to summarise a key's values, or one field of them. `mapreduce.agg` makes these."""

    kind: int  # one of the aggregate constants in `tags`, by which the compiled loops know it

    def __init__(self, field: Field = None) -> None:
        self.field = _checked_field(field)

    def __repr__(self) -> str:
        argument = "" if self.field is None else repr(self.field)
        return f"agg.{type(self).__name__.lower()}({argument})"

    def take(self, value: Any, codec: "Codec") -> Any:
        """Return what this aggregate needs of a value. Raise TypeError or ValueError if it cannot be aggregated."""
        try:
            item = _field_of(value, self.field)
            if self.kind < tags.FIRST:  # `first`, `last` and `top` give the item back unchanged.
                item = _to_python(item)
            return self._prepare(item, value, codec)
        except (TypeError, ValueError, LookupError) as error:
            if self.kind == tags.TOP and not isinstance(error, _UnfitValue):
                raise  # It may come from the user's `by` function.
            error_class = TypeError if isinstance(error, TypeError) else ValueError
            raise error_class(f"{self!r} cannot take it: {error}") from None

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        """Check `item`, which is the chosen field of `value`, and return it as `start` needs it."""
        return item

    def start(self, item: Any) -> Any:
        """Return the partial for one result of `take`."""
        return item

    def merge(self, partials: Sequence[Any], codec: "Codec") -> Any:
        """Combine partials, which are in input order, into one."""
        raise NotImplementedError

    def finish(self, partial: Any, codec: "Codec") -> Any:
        """Return the result for the partial of all of a key's values."""
        return partial


class _UnfitValue(TypeError):
    """Says that a value cannot be aggregated. Its class tells it from an error in the user's own function."""


def _checked_field(field: Field) -> Field:
    if field is not None and type(field) not in (int, str):
        raise TypeError(f"a field is an index or a name in the value, not {short_repr(field)}")
    return field


def _field_of(value: Any, field: Field) -> Any:
    """Return a value's item or attribute, or the whole value if `field` is None. A method is not a field."""
    if field is None:
        return value
    try:
        if isinstance(value, Mapping) or (type(field) is int and not isinstance(value, str | bytes)):
            return value[field]
        attribute = getattr(value, field)  # type: ignore[arg-type]
        if not callable(attribute):
            return attribute
    except (TypeError, LookupError, AttributeError):
        pass
    raise _UnfitValue(f"the value {short_repr(value)} has no field {field!r}")


def _to_python(item: Any) -> Any:
    """Return an item with Python's values in place of NumPy's scalars, or None for pandas' missing values."""
    if type(item).__name__ in ("NAType", "NaTType"):
        return None
    return key_types.without_numpy(item)


def _rank_of(item: Any, codec: "Codec") -> bytes:
    """Return the bytes by which an item is compared with others, which are its encoding as a key."""
    try:
        return codec.encode_key(item)
    except TypeError:
        raise _UnfitValue(
            f"only what is fit for a key can be compared, and {short_repr(item)} is not; name a field"
        ) from None


def _check_comparable(a: bytes, b: bytes) -> None:
    """Raise TypeError unless two ranks are both of numbers, or both of one other type."""
    if a[0] != b[0] and max(a[0], b[0]) > tags.KEY_NAN:
        names = sorted([_type_name_of(a), _type_name_of(b)])
        raise TypeError(f"its values are of kinds that do not compare: {' and '.join(names)}")


def _type_name_of(rank: bytes) -> str:
    return next(name for name, tag in reversed(_FIRST_TAG_OF_TYPE.items()) if tag <= rank[0])


# Each type's name in messages, and the lowest tag that its keys can have, in ascending order.
_FIRST_TAG_OF_TYPE = {"number": 0} | {
    name[4:].lower().replace("_", " "): tag
    for name, tag in vars(tags).items()
    if name.startswith("KEY_") and tags.KEY_STR <= tag < tags.KEY_FRACTION
}


class Count(Aggregate):
    """Counts values. A partial is a count."""

    kind = tags.COUNT

    def start(self, item: Any) -> int:
        return int(self.field is None or item is not None)

    def merge(self, partials: Sequence[int], codec: "Codec") -> int:
        return sum(partials)


class Sum(Aggregate):
    """Adds values exactly. A partial lists a count, and then some numbers with the same exact sum as the values."""

    kind = tags.SUM

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        if item is None or type(item) is float or type(item) is int:
            return item
        from .exact_sums import addend

        return addend(item)

    def start(self, item: Any) -> list[Any]:
        return [0] if item is None else [1, item]

    def merge(self, partials: Sequence[list[Any]], codec: "Codec") -> list[Any]:
        merged = [0]
        for partial in partials:
            merged[0] += partial[0]
            merged += partial[1:]
        if len(merged) <= _MAX_ADDENDS:
            return merged
        return [merged[0], *_condense(merged[1:])]

    def finish(self, partial: list[Any], codec: "Codec") -> Any:
        if not partial[0]:
            return None
        return self._result(partial[1:], count=None)

    def _result(self, addends: list[Any], count: int | None) -> Any:
        """Return the sum of the addends, divided by `count` unless that is None."""
        kinds = set(map(type, addends))
        try:
            if kinds == {float} or kinds == {int}:
                total = math.fsum(addends) if float in kinds else sum(addends)
                return total if count is None else total / count
        except (OverflowError, ValueError):
            pass
        return _new_exact_sum(addends).result(count)


class Mean(Sum):
    """Averages values. Its partials are those of `Sum`."""

    def finish(self, partial: list[Any], codec: "Codec") -> Any:
        if not partial[0]:
            return None
        return self._result(partial[1:], count=partial[0])


def _new_exact_sum(addends: Sequence[Any] = ()) -> "ExactSum":
    """Return an `ExactSum`. Its module is slow to import, and most sums do without it."""
    from .exact_sums import ExactSum

    return ExactSum(addends)


def _condense(addends: list[Any]) -> list[Any]:
    """Return a few numbers that have the same exact sum as the addends.

    For floats, those are the rounded sum, then what the rounding lost, and so on until nothing is left.
    """
    if set(map(type, addends)) == {float}:
        negated: list[float] = []
        with suppress(OverflowError, ValueError):
            while math.isfinite(remainder := math.fsum(addends + negated)):
                if not remainder:
                    return [-term for term in negated] or [0.0]
                negated.append(-remainder)
    return _new_exact_sum(addends).addends()


class Min(Aggregate):
    """Finds the smallest value in the order of keys, in which NaN is the largest number.

    Of equal values, the first wins. A partial is the best value so far, or None.
    """

    kind = tags.MIN
    _choose: Callable[..., Any] = staticmethod(min)

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        _rank_of(item, codec)
        return item

    def merge(self, partials: Sequence[Any], codec: "Codec") -> Any:
        present = [item for item in partials if item is not None]
        if not present:
            return None
        ranks = list(map(codec.encode_key, present))
        _check_comparable(min(ranks), max(ranks))
        return present[ranks.index(self._choose(ranks))]


class Max(Min):
    """Finds the largest value, by the rules of `Min`."""

    kind = tags.MAX
    _choose = staticmethod(max)


class First(Aggregate):
    """Keeps the first value. A partial is an encoded value, so that later changes to the object do not affect it."""

    kind = tags.FIRST

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        return codec.encode(item)

    def merge(self, partials: Sequence[bytes], codec: "Codec") -> bytes:
        return partials[0 if self.kind == tags.FIRST else -1]

    def finish(self, partial: bytes, codec: "Codec") -> Any:
        return codec.decode(partial)


class Last(First):
    """Keeps the last value. Its partials are those of `First`."""

    kind = tags.LAST


Ranked = tuple[bytes, bytes]  # a rank, and an encoded value


class Top(Aggregate):
    """Keeps the `k` values of the highest rank. A partial is a list of `Ranked` items, highest first."""

    kind = tags.TOP

    def __init__(self, k: int, by: Field | Callable[[Any], Any], field: Field) -> None:
        super().__init__(field)
        self.k = k
        self.by = by if callable(by) else _checked_field(by)

    def __repr__(self) -> str:
        return f"agg.top({self.k})"

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Ranked | None:
        if self.by is None:
            rank = item
        elif callable(self.by):
            rank = self.by(value)
        else:
            rank = _field_of(value, self.by)
        if _to_python(rank) is None:
            return None
        return _rank_of(rank, codec), codec.encode(item)

    def start(self, item: Ranked | None) -> list[Ranked]:
        return [] if item is None else [item]

    def merge(self, partials: Sequence[list[Ranked]], codec: "Codec") -> list[Ranked]:
        ranked = sorted(chain.from_iterable(partials), key=itemgetter(0), reverse=True)
        if ranked:
            _check_comparable(ranked[0][0], ranked[-1][0])
        return ranked[: self.k]

    def finish(self, partial: list[Ranked], codec: "Codec") -> list[Any]:
        return [codec.decode(data) for _, data in partial]

    def new_heap(self) -> "_TopHeap":
        """Return an empty heap, in which the compiled buffer collects one key's items."""
        return _TopHeap(self.k)


class _TopHeap:
    """Holds the `k` highest items so far. Its root is the next to be dropped: the lowest or, in a tie, the latest."""

    __slots__ = ("_entries", "_k", "_seen")

    def __init__(self, k: int) -> None:
        self._k = k
        self._seen = 0  # This counts down, so that a later item compares lower.
        self._entries: list[tuple[bytes, int, bytes]] = []

    def add(self, item: Ranked) -> int:
        """Offer an item, and return about how many bytes the heap has grown by."""
        rank, data = item
        entries = self._entries
        if entries and entries[0][0][0] != rank[0]:
            _check_comparable(entries[0][0], rank)
        self._seen -= 1
        if len(entries) < self._k:
            heapq.heappush(entries, (rank, self._seen, data))
            return len(rank) + len(data) + 180
        dropped = heapq.heappushpop(entries, (rank, self._seen, data))
        return len(rank) + len(data) - len(dropped[0]) - len(dropped[2])

    def in_order(self) -> list[Ranked]:
        """Return the items as a partial of `Top`."""
        return [(rank, data) for rank, _, data in sorted(self._entries, reverse=True)]


class Aggregates:
    """Holds a job's reduce when that is one aggregate, or a dict of them.

    With several aggregates, a partial is a tuple of their partials.
    """

    new_exact_sum = staticmethod(_new_exact_sum)  # The compiled buffer calls this for what its own sums cannot hold.

    def __init__(self, given: Aggregate | Mapping[Any, Aggregate]) -> None:
        self.names: tuple[Any, ...] | None
        if isinstance(given, Mapping):
            self.names = tuple(given)
            self.parts = tuple(given.values())
        else:
            self.names = None
            self.parts = (given,)
        for part in self.parts or (None,):  # An empty dict is refused too.
            if not isinstance(part, Aggregate):
                raise TypeError(
                    f"a dict as reduce must hold aggregates, such as {{'n': agg.count()}}; got {short_repr(part)}"
                )

    def start(self, value: Any, codec: "Codec") -> Any:
        """Return the partial for one value."""
        partials = tuple(part.start(part.take(value, codec)) for part in self.parts)
        return partials if len(partials) > 1 else partials[0]

    def merge(self, codec: "Codec", key: Any, partials: list[Any]) -> Any:
        """Combine a key's partials into one. Raise CallbackError, naming the aggregate, if they do not combine."""
        part = self.parts[0]
        try:
            if len(self.parts) == 1:
                return part.merge(partials, codec)
            merged = []
            for part, partials_of_part in zip(self.parts, zip(*partials, strict=True), strict=True):
                merged.append(part.merge(partials_of_part, codec))
            return tuple(merged)
        except TypeError as error:
            raise CallbackError(repr(part), key) from error

    def reducer(self, codec: "Codec", emit: Callable[[Any, Any], None]) -> Callable[..., Any]:
        """Return a reduce function that merges a key's partials, and gives the finished result.

        It calls `emit` itself where the result may be None, which would otherwise be dropped.
        """
        parts = self.parts
        names = self.names
        first_part = parts[0]
        if names is None and first_part.kind == tags.COUNT:
            return sum
        if names is None and first_part.kind == tags.FIRST:
            return lambda key, partials: emit(key, codec.decode(next(partials)))

        def reduce(key: Any, partials: Iterator[Any]) -> None:
            merged = next(partials)
            while more := list(islice(partials, _PARTIALS_AT_ONCE)):
                merged = self.merge(codec, key, [merged, *more])
            try:
                if names is None:
                    result = first_part.finish(merged, codec)
                else:
                    if len(parts) == 1:
                        merged = (merged,)
                    result = {
                        name: part.finish(partial, codec)
                        for name, part, partial in zip(names, parts, merged, strict=False)
                    }
            except (TypeError, ArithmeticError) as error:
                raise CallbackError("an aggregate", key) from error
            emit(key, result)

        return reduce
