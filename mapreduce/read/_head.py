"""The first records of another source."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from .._store.base import Stamp
from .._values.amounts import required_count
from ..errors import BadFileError, CallbackError, MapReduceError
from ._batches import Wrapper
from ._place import Place
from ._source import Batch, Piece, Planning, Reject, Source


class Head(Wrapper):
    """The caller counts records, to find the files that it takes. A piece's `detail` is one, and the most to read."""

    def __init__(self, source: Source, count: int) -> None:
        self._count = required_count("the number of records", count, 0)
        super().__init__(source._first(self._count))
        self._gives_pairs = source._gives_pairs

    def _survey(self, index: int, planning: Planning) -> list[Piece]:
        pieces, left = [], self._count
        for whole in self._source._survey(index, planning):
            if not left:
                break
            pieces.append(piece := whole._replace(detail=(whole, left)))
            try:
                left -= sum(len(batch.records) for batch in self._read(piece, lambda *bad: None))
            except BadFileError:  # its task fails on it, or passes over it
                continue
            except (MapReduceError, CallbackError):  # its task says more
                break
        return pieces

    def _cut(self, whole: Piece, shares: Sequence[float]) -> list[Piece]:
        return [whole]

    def _length_to_slice(self, whole: Piece) -> int | None:
        return None

    def _types_in(self, piece: Piece) -> str:
        return self._source._types_in(piece.detail[0])

    def _identify(self, piece: Piece) -> Any:
        return self._source._identify(piece.detail[0]), piece.detail[1]

    def _file_of(self, piece: Piece) -> tuple[str, Stamp] | None:
        return self._source._file_of(piece.detail[0])

    def _hint(self, piece: Piece) -> str:
        return self._source._hint(piece.detail[0])

    def _read(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        whole, left = piece.detail
        rejected: list[tuple[Place, str, str | None]] = []  # which may lie beyond the last record
        for batch in self._source._read(whole._replace(types=piece.types), lambda *bad: rejected.append(bad)):
            last = batch.locate(left - 1).line if len(batch.records) >= left else None
            for bad in rejected:
                if last is None or (bad[0].line or 0) < last:
                    reject(*bad)
            rejected.clear()
            yield batch._replace(records=batch.records[:left], marks=partial(_first_marks, batch, left))
            if (left := left - len(batch.records)) <= 0:
                return
        for bad in rejected:
            reject(*bad)


def _first_marks(batch: Batch, count: int) -> Any:
    return batch.marks()[:count]
