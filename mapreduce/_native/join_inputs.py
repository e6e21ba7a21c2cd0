"""The parts of a join input that the compiled loops and their fallback share.

In a join, reduce gets one list-like object for each input, which holds that input's values for the key. This module has
the storage for a large one, and the methods that need not be fast.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import eq
from typing import TYPE_CHECKING, Any

from .._encoding.misuse import short_repr

if TYPE_CHECKING:
    from typing import Protocol

    class JoinInput(Protocol):
        """What the functions here need of the compiled `Side` and of the fallback's."""

        def __len__(self) -> int: ...

        def __iter__(self) -> Iterator[Any]: ...

        # This has an underscore only to hide it from the user's reduce, which gets the object.
        def _near(self, index: int) -> tuple[Iterator[Any], int]: ...


class SpilledValues:
    """Holds chunks of encoded values: the first `memory` bytes in memory, and the rest on disk."""

    def __init__(self, memory: int) -> None:
        from .._os.overflow import OverflowFile

        self._memory_left = memory
        self._in_memory: list[bytes] = []
        self._overflow = OverflowFile()
        self._counts = [0]  # the number of values before each chunk, and then the total

    def add(self, chunk: bytes, count: int) -> None:
        """Append a chunk. `count` is the number of values in all chunks so far, including this one."""
        self._memory_left -= len(chunk)
        if self._memory_left >= 0:
            self._in_memory.append(chunk)
        else:
            self._overflow.add(chunk)
        self._counts.append(count)

    def near(self, index: int) -> tuple[Iterator[bytes], int]:
        """Return the chunks from the one that has the value at `index`, and the number of values before them."""
        first = bisect_right(self._counts, index) - 1
        return self._starting_at(first), self._counts[first]

    def _starting_at(self, first: int) -> Iterator[bytes]:
        yield from self._in_memory[first:]
        yield from self._overflow.starting_at(max(0, first - len(self._in_memory)))

    def __del__(self) -> None:
        self._overflow.clear()


def item_of(join_input: "JoinInput", index: int | slice) -> Any:
    """Return one value, or a list for a slice. Decoding starts at the chunk that has the first value wanted."""
    try:
        selected = range(len(join_input))[index]
    except IndexError:
        raise IndexError(f"this input has {len(join_input)} values for the key, so there is none at {index}") from None
    if isinstance(selected, int):
        return _values_at(join_input, range(selected, selected + 1))[0]
    if selected.step > 0:
        return _values_at(join_input, selected)
    return _values_at(join_input, selected[::-1])[::-1]


def _values_at(join_input: "JoinInput", positions: range) -> list[Any]:
    """Return the values at some ascending positions."""
    if not positions:
        return []
    values, skipped = join_input._near(positions.start)
    return list(islice(values, positions.start - skipped, positions.stop - skipped, positions.step))


def equals(join_input: "JoinInput", other: Any) -> Any:
    """Compare a join input with a list or another join input, as a list would. Otherwise return NotImplemented."""
    if not isinstance(other, list | type(join_input)):
        return NotImplemented
    return len(join_input) == len(other) and all(map(eq, join_input, other))


def joined(first: Iterable[Any], second: Iterable[Any]) -> list[Any]:
    """Concatenate the operands of `+` into a list."""
    return [*first, *second]


def describe(join_input: "JoinInput") -> str:
    """Return a repr that shows the number of values and the first three."""
    shown = ", ".join(map(short_repr, islice(join_input, 3)))
    if len(join_input) > 3:
        shown += ", ..."
    return f"<{len(join_input):,} values: {shown}>"
