"""What orders the records of a file at any sharding. It is found by a second read, and only if map asks for it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any


class Marks:
    def __init__(self, every: Callable[[], Iterator[Any]], first: int = 1) -> None:
        """`every` gives the marks of a piece's lines, or of whatever else is numbered from `first`."""
        self._every = every
        self._rest: Iterator[Any] | None = None
        self._first, self._window = first, list[Any]()

    def at(self, numbers: Sequence[int]) -> Sequence[Any]:
        """They ascend, and are the last call's or come after them."""
        self._rest = self._rest or self._every()
        if (after := self._first + len(self._window)) <= numbers[0]:
            self._first, self._window = (
                numbers[0],
                list(islice(self._rest, numbers[0] - after, numbers[-1] + 1 - after)),
            )
        return self._window if len(numbers) == len(self._window) else [self._window[n - self._first] for n in numbers]
