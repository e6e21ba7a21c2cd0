"""The aggregates that choose among a key's values: min, max, first, last and top."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from ..._encoding import tags
from .base import Aggregator, Field, checked_field, field_of, rank_of, to_python

if TYPE_CHECKING:
    from ..._native.loops import Codec

Ranked = tuple[bytes, bytes]  # a rank, and an encoded value

# Each type's name in messages, and the lowest tag that its keys can have, in ascending order.
_FIRST_TAG_OF_TYPE = {"number": 0} | {
    name[4:].lower().replace("_", " "): tag
    for name, tag in vars(tags).items()
    if name.startswith("KEY_") and tags.KEY_STR <= tag < tags.KEY_FRACTION
}


def _check_comparable(a: bytes, b: bytes) -> None:
    """Raise TypeError unless two ranks are both of numbers, or both of one other type."""
    if a[0] != b[0] and max(a[0], b[0]) > tags.KEY_NAN:
        names = sorted([type_name_of(a), type_name_of(b)])
        raise TypeError(f"its values are of kinds that do not compare: {' and '.join(names)}")


def type_name_of(rank: bytes) -> str:
    """Return what messages call the type of an encoded key. All numbers have one name."""
    return next(name for name, tag in reversed(_FIRST_TAG_OF_TYPE.items()) if tag <= rank[0])


class Min(Aggregator):
    """Finds the smallest value in the order of keys, in which NaN is the largest number.

    Of equal values, the first wins. A partial is the best value so far, or None.
    """

    kind = tags.MIN
    name = "min"
    _choose: Callable[..., Any] = staticmethod(min)

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        rank_of(item, codec)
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
    name = "max"
    _choose = staticmethod(max)


class First(Aggregator):
    """Keeps the first value. A partial is an encoded value, so that later changes to the object do not affect it."""

    kind = tags.FIRST
    name = "first"
    keeps_items_unchanged = True

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Any:
        return codec.encode(item)

    def merge(self, partials: Sequence[bytes], codec: "Codec") -> bytes:
        return partials[0 if self.kind == tags.FIRST else -1]

    def finish(self, partial: bytes, codec: "Codec") -> Any:
        return codec.decode(partial)


class Last(First):
    """Keeps the last value. Its partials are those of `First`."""

    kind = tags.LAST
    name = "last"


class Top(Aggregator):
    """Keeps the `k` values of the highest rank.

    A partial is a list of up to `k` `Ranked` items. They need not be sorted, but those that tie are in input order.
    """

    kind = tags.TOP
    name = "top"
    keeps_items_unchanged = True

    def __init__(self, k: int, by: Field | Callable[[Any], Any], field: Field) -> None:
        super().__init__(field)
        self.k = k
        self.by = by if callable(by) else checked_field(by)

    def __repr__(self) -> str:
        return f"agg.top({self.k})"

    def _prepare(self, item: Any, value: Any, codec: "Codec") -> Ranked | None:
        if self.by is None:
            rank = item
        elif callable(self.by):
            rank = self.by(value)
        else:
            rank = field_of(value, self.by)
        if to_python(rank) is None:
            return None
        return rank_of(rank, codec), codec.encode(item)

    def start(self, item: Ranked | None, codec: "Codec") -> list[Ranked]:
        return [] if item is None else [item]

    def merge(self, partials: Sequence[list[Ranked]], codec: "Codec") -> list[Ranked]:
        ranked = sorted(chain.from_iterable(partials), key=itemgetter(0), reverse=True)
        if ranked:
            _check_comparable(ranked[0][0], ranked[-1][0])
        return ranked[: self.k]

    def finish(self, partial: list[Ranked], codec: "Codec") -> list[Any]:
        return [codec.decode(data) for _, data in self.merge([partial], codec)]
