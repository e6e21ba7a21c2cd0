"""Measure what the caller of `imap` spends its time on. Only a job with a report does this."""

from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any


class Stopwatch:
    """A context manager that adds up the time inside it, for one thread at a time."""

    def __init__(self) -> None:
        self.total = 0.0
        self._since: float | None = None

    def __enter__(self) -> None:
        self._since = monotonic()

    def __exit__(self, *exception: object) -> None:
        self.total, self._since = self.seconds, None

    @property
    def seconds(self) -> float:
        """The time so far, including that of a block which is still running."""
        since = self._since
        return self.total if since is None else self.total + monotonic() - since

    def timed_items(self, iterator: Iterator[Any]) -> Iterator[Any]:
        """Yield an iterator's items, and count the time that it takes to produce them."""
        self._since = monotonic()
        try:
            for item in iterator:  # `with` would cost several times as much for each item
                self.total += monotonic() - self._since
                self._since = None
                yield item
                self._since = monotonic()
        finally:
            self.__exit__()

    def timed_calls(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Return a function that calls this one, and counts the time that it takes."""

        def call(argument: Any) -> Any:
            start = monotonic()
            result = function(argument)
            self.total += monotonic() - start
            return result

        return call


class CallerTimes:
    """The stopwatches of one `imap`."""

    def __init__(self) -> None:
        self.feeding = Stopwatch()  # reading items and packing them
        self.iterating = Stopwatch()  # the part of that in the user's iterator
        self.yielding = Stopwatch()  # unpacking results and handing them to the user's loop
        self.unpacking = Stopwatch()  # the part of that which is ours

    @property
    def in_iterator(self) -> float:
        """The seconds in the user's iterator of items."""
        return self.iterating.seconds

    @property
    def in_loop(self) -> float:
        """The seconds in the body of the user's loop."""
        return self.yielding.seconds - self.unpacking.seconds

    @property
    def copying(self) -> float:
        """The seconds of packing items and unpacking results."""
        return self.feeding.seconds - self.iterating.seconds + self.unpacking.seconds
