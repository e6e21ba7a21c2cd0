"""What the compiled loops and their twin share of a join: where a large side waits, and its slower methods."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from .misuse import brief


class Chunks:
    """Encoded values: the first `memory` bytes of them here, and the rest on disk."""

    def __init__(self, memory: int) -> None:
        from .._os.overflow import Overflow

        self._room, self._held, self._overflow = memory, list[bytes](), Overflow()

    def add(self, chunk: bytes) -> None:
        self._room -= len(chunk)
        (self._held.append if self._room >= 0 else self._overflow.add)(chunk)

    def __iter__(self) -> Iterator[bytes]:
        yield from chain(self._held, self._overflow)  # a generator, which keeps this alive

    def __del__(self) -> None:
        self._overflow.clear()


def item_of(side: Any, index: Any) -> Any:
    """It reads from the start."""
    try:
        at = range(len(side))[index]
    except IndexError:
        raise IndexError(f"this input has {len(side)} values for the key, so there is none at {index}") from None
    if isinstance(at, int):
        return next(islice(side, at, None))
    return list(islice(side, at.start, at.stop, at.step)) if at.step > 0 else list(side)[index]


def describe(side: Any) -> str:
    return f"<{len(side):,} values: {', '.join(map(brief, islice(side, 3)))}{', ...' if len(side) > 3 else ''}>"
