"""Rows of Parquet files, sharded by row group."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import accumulate, pairwise
from typing import Any

from .._store import streams
from ..errors import InputError
from ._files import FileSource, Paths, reading
from ._place import Place
from ._source import Batch, Piece, Planning, Reject

_BATCH_BYTES, _BATCH_ROWS = 256 << 10, 2048
_ALL_GROUPS = -1


class Parquet(FileSource):
    """A piece's `start` and `end` count row groups."""

    def __init__(self, paths: Paths, columns: Sequence[str] | None) -> None:
        if find_spec("pyarrow") is None:
            raise ImportError("read.parquet needs pyarrow; install the 'parquet' extra")
        if isinstance(columns, str):
            raise TypeError(f"columns must be a list of names, such as [{columns!r}]")
        super().__init__(paths)
        self._columns = None if columns is None else list(columns)

    def _survey(self, index: int, planning: Planning) -> list[Piece]:
        return [whole._replace(end=_ALL_GROUPS) for whole in super()._survey(index, planning)]

    @contextmanager
    def _open(self, piece: Piece) -> Iterator[Any]:
        with reading(piece), streams.open_planned(piece.location, piece.detail, end=0) as file:
            from pyarrow.parquet import ParquetFile

            parquet = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            present = parquet.schema_arrow.names
            for name in self._columns or ():
                if name not in present and name.partition(".")[0] not in present and parquet.metadata.num_rows:
                    raise InputError(f"{Place(piece.path)} has no column {name!r}; it has {', '.join(present)}")
            yield parquet

    def _cut(self, whole: Piece, shares: Sequence[float]) -> list[Piece]:
        with self._open(whole) as parquet:
            starts = _first_rows(parquet)
        if not starts[-1]:
            return [whole]
        borders = sorted({0, len(starts) - 1, *(bisect_left(starts, s * starts[-1]) for s in shares)})
        return [
            whole._replace(start=a, end=b, weight=whole.weight * (starts[b] - starts[a]) // starts[-1])
            for a, b in pairwise(borders)
        ]

    def _read(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        with self._open(piece) as parquet:
            starts = _first_rows(parquet)
            groups = range(piece.start, len(starts) - 1 if piece.end == _ALL_GROUPS else piece.end)
            row, total = starts[groups.start], starts[groups.stop] - starts[groups.start]
            for number in groups:
                group = parquet.metadata.row_group(number)
                size = min(_BATCH_ROWS, 1 + _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size))
                for batch in parquet.iter_batches(size, [number], self._columns, use_threads=False):
                    done = (row + len(batch) - starts[groups.start]) / total
                    yield Batch(batch.to_pylist(), partial(_locate_row, piece.path, row), done)
                    row += len(batch)


def _first_rows(parquet: Any) -> list[int]:
    sizes = (parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups))
    return list(accumulate(sizes, initial=0))


def _locate_row(path: str | None, before: int, index: int) -> Place:
    return Place(path, note=f"row {before + index + 1}")
