"""What each aggregate does: `take` a value, `start` a partial from that, `merge` partials, and `finish` one.

Partials are merged in input order, and how they are grouped makes no difference. `native/fold.pxi` makes the
same partials from many values at once.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from .._encoding import key_types, tags
from .._encoding.misuse import short_repr
from ..errors import CallbackError

ACTIVITY = "reduce"  # for the report

Field = int | str | None
_MOST_ADDENDS, _PARTIALS_AT_ONCE = 40, 8


class Aggregate:
    kind: int

    def __init__(self, field: Field = None) -> None:
        if field is not None and type(field) not in (int, str):
            raise TypeError(f"a field is an index or a name in the value, not {short_repr(field)}")
        self.field = field

    def __repr__(self) -> str:
        return f"agg.{type(self).__name__.lower()}({'' if self.field is None else repr(self.field)})"

    def take(self, value: Any, codec: Any) -> Any:
        """What it needs of a value. Raises if that cannot be aggregated."""
        try:
            item = _field_of(value, self.field)
            return self._checked(item if self.kind >= tags.FIRST else _plain(item), value, codec)
        except (TypeError, ValueError, LookupError) as error:
            if self.kind == tags.TOP and not isinstance(error, _Refusal):
                raise
            raise (TypeError if isinstance(error, TypeError) else ValueError)(
                f"{self!r} cannot take it: {error}"
            ) from None

    def _checked(self, item: Any, value: Any, codec: Any) -> Any:
        return item

    def start(self, item: Any) -> Any:
        return item

    def merge(self, partials: Sequence[Any], codec: Any) -> Any:
        raise NotImplementedError

    def finish(self, partial: Any, codec: Any) -> Any:
        return partial


class _Refusal(TypeError):
    """Ours, and not raised by the user's function."""


def _field_of(value: Any, field: Field) -> Any:
    if field is None:
        return value
    try:
        if isinstance(value, Mapping) or (type(field) is int and not isinstance(value, str | bytes)):
            return value[field]
        if not callable(found := getattr(value, field)):  # type: ignore[arg-type]
            return found
    except (TypeError, LookupError, AttributeError):
        pass
    raise _Refusal(f"the value {short_repr(value)} has no field {field!r}")


def _plain(item: Any) -> Any:
    """With None for the missing values of NumPy and pandas."""
    return None if type(item).__name__ in ("NAType", "NaTType") else key_types.without_numpy(item)


def _rank_of(item: Any, codec: Any) -> bytes:
    try:
        return codec.encode_key(item)  # type: ignore[no-any-return]
    except TypeError:
        raise _Refusal(
            f"only what is fit for a key can be compared, and {short_repr(item)} is not; name a field"
        ) from None


def _check_alike(a: bytes, b: bytes) -> None:
    if a[0] != b[0] and max(a[0], b[0]) > tags.KEY_NAN:
        names = (next(name for name, tag in reversed(_RANKED.items()) if tag <= rank[0]) for rank in (a, b))
        raise TypeError(f"its values are of kinds that do not compare: {' and '.join(sorted(names))}")


_RANKED = {"number": 0} | {
    name[4:].lower().replace("_", " "): tag
    for name, tag in vars(tags).items()
    if name.startswith("KEY_") and tags.KEY_STR <= tag < tags.KEY_FRACTION
}


class Count(Aggregate):
    kind = tags.COUNT

    def start(self, item: Any) -> int:
        return int(self.field is None or item is not None)

    def merge(self, partials: Sequence[int], codec: Any) -> int:
        return sum(partials)


class Sum(Aggregate):
    """A partial is a count, and then some numbers that have the same exact sum as the values."""

    kind = tags.SUM

    def _checked(self, item: Any, value: Any, codec: Any) -> Any:
        if item is None or type(item) is float or type(item) is int:
            return item
        from .exact_sums import addend

        return addend(item)

    def start(self, item: Any) -> list[Any]:
        return [0] if item is None else [1, item]

    def merge(self, partials: Sequence[list[Any]], codec: Any) -> list[Any]:
        merged = [0]
        for partial in partials:
            merged[0] += partial[0]
            merged += partial[1:]
        return merged if len(merged) <= _MOST_ADDENDS else [merged[0], *_fewer(merged[1:])]

    def finish(self, partial: list[Any], codec: Any) -> Any:
        return self._result(partial[1:], None) if partial[0] else None

    def _result(self, addends: list[Any], count: int | None) -> Any:
        kinds = set(map(type, addends))
        try:
            if kinds == {float} or kinds == {int}:
                total = math.fsum(addends) if float in kinds else sum(addends)
                return total if count is None else total / count
        except (OverflowError, ValueError):
            pass
        return _new_total(addends).result(count)


class Mean(Sum):
    def finish(self, partial: list[Any], codec: Any) -> Any:
        return self._result(partial[1:], partial[0]) if partial[0] else None


def _new_total(addends: Sequence[Any] = ()) -> Any:
    from .exact_sums import Total

    return Total(addends)


def _fewer(addends: list[Any]) -> list[Any]:
    """With the same exact sum. For floats, that is the rounded sum, then what the rounding lost, and so on."""
    if set(map(type, addends)) == {float}:
        taken: list[float] = []
        with suppress(OverflowError, ValueError):
            while math.isfinite(rest := math.fsum(addends + taken)):
                if not rest:
                    return [-one for one in taken] or [0.0]
                taken.append(-rest)
    return _new_total(addends).addends()  # type: ignore[no-any-return]


class Min(Aggregate):
    """In the order of keys, in which NaN is the largest number. Of equal values, the first."""

    kind = tags.MIN
    _choose: Callable[..., Any] = staticmethod(min)

    def _checked(self, item: Any, value: Any, codec: Any) -> Any:
        _rank_of(item, codec)
        return item

    def merge(self, partials: Sequence[Any], codec: Any) -> Any:
        present = [item for item in partials if item is not None]
        if not (ranks := list(map(codec.encode_key, present))):
            return None
        _check_alike(min(ranks), max(ranks))
        return present[ranks.index(self._choose(ranks))]


class Max(Min):
    kind = tags.MAX
    _choose = staticmethod(max)


class First(Aggregate):
    kind = tags.FIRST

    def _checked(self, item: Any, value: Any, codec: Any) -> Any:
        return codec.encode(item)

    def merge(self, partials: Sequence[bytes], codec: Any) -> bytes:
        return partials[0 if self.kind == tags.FIRST else -1]

    def finish(self, partial: bytes, codec: Any) -> Any:
        return codec.decode(partial)


class Last(First):
    kind = tags.LAST


Ranked = tuple[bytes, bytes]  # a rank, and an encoded value


class Top(Aggregate):
    kind = tags.TOP

    def __init__(self, k: int, by: Field | Callable[[Any], Any], field: Field) -> None:
        super().__init__(field)
        self.k, self.by = k, by if callable(by) else Aggregate(by).field

    def __repr__(self) -> str:
        return f"agg.top({self.k})"

    def _checked(self, item: Any, value: Any, codec: Any) -> Ranked | None:
        rank = item if self.by is None else self.by(value) if callable(self.by) else _field_of(value, self.by)
        return None if _plain(rank) is None else (_rank_of(rank, codec), codec.encode(item))

    def start(self, item: Ranked | None) -> list[Ranked]:
        return [] if item is None else [item]

    def merge(self, partials: Sequence[list[Ranked]], codec: Any) -> list[Ranked]:
        if ranked := sorted(chain.from_iterable(partials), key=itemgetter(0), reverse=True):
            _check_alike(ranked[0][0], ranked[-1][0])
        return ranked[: self.k]

    def finish(self, partial: list[Ranked], codec: Any) -> list[Any]:
        return [codec.decode(data) for _, data in partial]

    def new_heap(self) -> "_Heap":
        return _Heap(self.k)


class _Heap:
    """The largest so far, with the next to go on top."""

    __slots__ = ("_entries", "_k", "_seen")

    def __init__(self, k: int) -> None:
        self._k, self._seen, self._entries = k, 0, list[tuple[bytes, int, bytes]]()

    def add(self, item: Ranked) -> int:
        """Returns about how many bytes it has grown by."""
        rank, data = item
        if (entries := self._entries) and entries[0][0][0] != rank[0]:
            _check_alike(entries[0][0], rank)
        self._seen -= 1
        if len(entries) < self._k:
            heapq.heappush(entries, (rank, self._seen, data))
            return len(rank) + len(data) + 180
        gone = heapq.heappushpop(entries, (rank, self._seen, data))
        return len(rank) + len(data) - len(gone[0]) - len(gone[2])

    def in_order(self) -> list[Ranked]:
        return [(rank, data) for rank, _, data in sorted(self._entries, reverse=True)]


class Aggregates:
    """A job's reduce: one aggregate, or a dict of them. With several, a partial is a tuple of theirs."""

    new_total = staticmethod(_new_total)

    def __init__(self, given: Aggregate | Mapping[Any, Aggregate]) -> None:
        self.names = tuple(given) if isinstance(given, Mapping) else None
        self.parts = tuple(given.values()) if isinstance(given, Mapping) else (given,)
        for part in self.parts or (None,):
            if not isinstance(part, Aggregate):
                raise TypeError(
                    f"a dict as reduce must hold aggregates, such as {{'n': agg.count()}}; got {short_repr(part)}"
                )

    def start(self, value: Any, codec: Any) -> Any:
        partials = tuple(part.start(part.take(value, codec)) for part in self.parts)
        return partials if len(partials) > 1 else partials[0]

    def merge(self, codec: Any, key: Any, partials: list[Any]) -> Any:
        part = self.parts[0]
        try:
            if len(self.parts) == 1:
                return part.merge(partials, codec)
            merged = []
            for part, own in zip(self.parts, zip(*partials, strict=True), strict=True):
                merged.append(part.merge(own, codec))
            return tuple(merged)
        except TypeError as error:
            raise CallbackError(repr(part), key) from error

    def reducer(self, codec: Any, emit: Callable[[Any, Any], None]) -> Callable[..., Any]:
        parts, names, part = self.parts, self.names, self.parts[0]
        if names is None and part.kind == tags.COUNT:
            return sum
        if names is None and part.kind == tags.FIRST:
            return lambda key, partials: emit(key, codec.decode(next(partials)))

        def reduce(key: Any, partials: Iterator[Any]) -> None:
            merged = next(partials)
            while more := list(islice(partials, _PARTIALS_AT_ONCE)):
                merged = self.merge(codec, key, [merged, *more])
            try:
                if names is None:
                    result = part.finish(merged, codec)
                else:
                    own = merged if len(parts) > 1 else (merged,)
                    result = {name: it.finish(its, codec) for name, it, its in zip(names, parts, own, strict=False)}
            except (TypeError, ArithmeticError) as error:
                raise CallbackError("an aggregate", key) from error
            emit(key, result)

        return reduce
