"""What the compiled loops and their twin share of a join: where a large side waits, and its slower methods."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from operator import eq
from typing import Any

from .._encoding.misuse import short_repr


class SpilledValues:
    """Encoded values: the first `memory` bytes of them here, and the rest on disk."""

    def __init__(self, memory: int) -> None:
        from .._os.overflow import Overflow

        self._room, self._held, self._overflow = memory, list[bytes](), Overflow()
        self._counts = [0]

    def add(self, chunk: bytes, count: int) -> None:
        """`count` is of all values so far."""
        self._room -= len(chunk)
        (self._held.append if self._room >= 0 else self._overflow.add)(chunk)
        self._counts.append(count)

    def near(self, index: int) -> tuple[Iterator[bytes], int]:
        """The chunks from the one that has this value, and how many values come before that one."""
        first = bisect_right(self._counts, index) - 1
        return self._starting_at(first), self._counts[first]

    def _starting_at(self, first: int) -> Iterator[bytes]:
        yield from self._held[first:]
        yield from self._overflow.starting_at(max(0, first - len(self._held)))

    def __del__(self) -> None:
        self._overflow.clear()


def item_of(side: Any, index: Any) -> Any:
    try:
        at = range(len(side))[index]
    except IndexError:
        raise IndexError(f"this input has {len(side)} values for the key, so there is none at {index}") from None
    wanted = range(at, at + 1) if isinstance(at, int) else at if at.step > 0 else at[::-1]
    if not wanted:
        return []
    values, before = side._near(wanted.start)
    found = list(islice(values, wanted.start - before, wanted.stop - before, wanted.step))
    return found[0] if isinstance(at, int) else found if at.step > 0 else found[::-1]


def equals(side: Any, other: Any) -> Any:
    """As a list would."""
    if not isinstance(other, list | type(side)):
        return NotImplemented
    return len(side) == len(other) and all(map(eq, side, other))


def joined(first: Any, second: Any) -> list[Any]:
    return [*first, *second]


def describe(side: Any) -> str:
    return f"<{len(side):,} values: {', '.join(map(short_repr, islice(side, 3)))}{', ...' if len(side) > 3 else ''}>"
