"""Let a map task take many records of a user's generator as one batch, although each must be used before the next."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from ..errors import blaming


class StreamedRecords(Sequence[Any]):
    """A batch's one record, and the iterator that it came from. `role` names that iterator's code in an error.

    `stream` takes further records from it. The length then counts all so far, but only the last of them can be had.
    """

    MOST = 1024

    def __init__(self, record: Any, rest: Iterator[Any], role: str) -> None:
        self._last = record
        self._count = 1
        self._rest = rest
        self._role = role

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self._count))

    def __getitem__(self, index: Any) -> Any:
        if self._count == 1:
            return [self._last][index]
        if index != self._count - 1:
            raise IndexError("only the latest record of a stream is kept")
        return self._last

    def stream(self) -> Iterator[Any]:
        """Yield the record, and then more, each when the one before is done with. Call this as the user's code."""
        yield self._last
        with blaming(self._role):
            for record in islice(self._rest, self.MOST - 1):
                self._last = record
                self._count += 1
                yield record


def in_turn(records: Sequence[Any]) -> Iterable[Any]:
    """Return a batch's records for a loop that is done with each before it takes the next. They may grow in number."""
    return records.stream() if type(records) is StreamedRecords else records
