"""Lists of another source's records."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from ._place import Place
from ._source import Batch, Piece, Planning, Reject, Source


def in_lists(records: Iterable[Any], size: int) -> Iterator[list[Any]]:
    rest = iter(records)
    return iter(lambda: list(islice(rest, size)), [])


class Batches(Source):
    def __init__(self, source: Source, size: int) -> None:
        if not isinstance(size, int) or size < 1:
            raise ValueError(f"the size of a batch must be a positive int, not {size!r}")
        self._source, self._size, self._escapes_bytes = source, size, source._escapes_bytes

    def shards(self) -> Iterable[Any]:
        return self._source.shards()

    def records(self, shard: Any) -> Iterable[Any]:
        return in_lists(self._source.records(shard), self._size)

    def fingerprint(self) -> Any:
        return self._source.fingerprint()

    def _survey(self, index: int, planning: Planning) -> list[Piece]:
        return self._source._survey(index, planning)

    def _cut(self, whole: Piece, shares: Sequence[float]) -> list[Piece]:
        return self._source._cut(whole, shares)

    def _identify(self, piece: Piece) -> Any:
        return self._source._identify(piece)

    def _read(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        pending: list[Any] = []
        for batch in self._source._read(piece, reject):
            taken = 0
            while taken < len(batch.records):
                if not pending:
                    locate = partial(_locate_first, batch.locate(taken))
                more = batch.records[taken : taken + self._size - len(pending)]
                pending += more
                taken += len(more)
                if len(pending) == self._size:
                    yield Batch([pending], locate, batch.done)
                    pending = []
        if pending:
            yield Batch([pending], locate, 1.0)


def _locate_first(first: Place, index: int) -> Place:
    return first._replace(note=f"{first.note} or later in its batch".strip())
