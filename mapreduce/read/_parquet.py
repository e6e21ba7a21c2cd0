"""Rows of Parquet files, sharded by row group."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import accumulate, pairwise, repeat
from typing import Any

from ..errors import InputError
from ._files import FileSource, Paths, open_piece
from ._place import Place
from ._source import Batch, Piece, Planning, Reject

_BATCH_BYTES, _BATCH_ROWS = 256 << 10, 2048
_ALL_GROUPS = -1


class Parquet(FileSource):
    """A piece's `start` and `end` count row groups."""

    _has_columns = True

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
    def _open(self, piece: Piece, int96: str = "us") -> Iterator[Any]:
        with open_piece(piece, end=0) as file:
            from pyarrow.parquet import ParquetFile

            # Spark's INT96 times reach the year 9999, which nanoseconds in 64 bits do not.
            options = {"coerce_int96_timestamp_unit": int96, "page_checksum_verification": True}
            parquet = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, **options)
            paths = [column.path for column in parquet.schema] if self._columns and parquet.metadata.num_rows else []
            paths += [*_range_indexes(parquet), *piece.detail.folders] if paths else ()
            for name in self._columns or ():
                if paths and not any(f"{path}.".startswith(f"{name}.") for path in paths):
                    near = [path for path in paths if path.startswith(name.partition(".")[0] + ".")]
                    present = ", ".join(near or [*parquet.schema_arrow.names, *piece.detail.folders])
                    raise InputError(f"{Place(piece.path)} has no column {name!r}; it has {present}")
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
        with self._open(piece) as parquet, ExitStack() as stack:
            wanted = [column for column in parquet.schema if self._columns is None or column.path in self._columns]
            int96 = [column.path for column in wanted if column.physical_type == "INT96" and column.path == column.name]
            finer = stack.enter_context(self._open(piece, int96="ns")) if int96 else None
            starts = _first_rows(parquet)
            indexes = {name: it for name, it in _range_indexes(parquet).items() if name in (self._columns or [name])}
            constants = {
                name: it for name, it in _of_folders(piece, parquet).items() if name in (self._columns or [name])
            }
            groups = range(piece.start, len(starts) - 1 if piece.end == _ALL_GROUPS else piece.end)
            row, total = starts[groups.start], starts[groups.stop] - starts[groups.start]
            for number in groups:
                group = parquet.metadata.row_group(number)
                size = min(_BATCH_ROWS, 1 + _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size))
                fine_batches = finer.iter_batches(size, [number], int96, use_threads=False) if finer else repeat(None)
                for batch in parquet.iter_batches(size, [number], self._columns, use_threads=False):
                    done = (row + len(batch) - starts[groups.start]) / total
                    locate = partial(_locate_row, piece.path, row)
                    try:
                        rows = _rows_of(batch, next(fine_batches))
                    except (OverflowError, ValueError):
                        _blame_a_cell(batch, locate)
                        raise
                    for name, numbers in indexes.items():
                        for record, label in zip(rows, numbers[row:], strict=False):
                            record[name] = label
                    for record in rows if constants else ():
                        record.update(constants)
                    yield Batch(rows, locate, partial(range, row, row + len(rows)), done)
                    row += len(batch)


def _rows_of(batch: Any, fine: Any) -> list[Any]:
    """`fine` has the INT96 columns in nanoseconds. Those may have wrapped around, but their last digits hold."""
    from .._values import arrow, nanos

    rows: list[Any] = (
        arrow.values_of(batch.to_struct_array())
        if any(map(arrow.has_nanoseconds, batch.schema.types))
        else batch.to_pylist()
    )
    for name in fine.schema.names if fine else ():
        counts = (columns[name].cast("int64").to_pylist() for columns in (batch, fine))
        for row, microseconds, wrapped in zip(rows, *counts, strict=True):
            if microseconds is not None:
                row[name] = nanos.join(row[name], (wrapped - 1000 * microseconds) % 2**64)
    return rows


def _blame_a_cell(batch: Any, locate: Callable[[int], Place]) -> None:
    for name in batch.schema.names:
        for index in range(len(batch)):
            try:
                _rows_of(batch.select([name]).slice(index, 1), None)
            except (OverflowError, ValueError) as error:
                raise InputError(
                    f"{locate(index)}: Python has no value for what the column {name!r} holds ({error}). "
                    "Leave it out with `columns`, or store it as another type"
                ) from None


def _of_folders(piece: Piece, parquet: Any) -> dict[str, Any]:
    """Our own files note the types that those columns had."""
    if not piece.detail.folders:
        return {}
    from .._values.hive import NOTE
    from ._converters import BY_NAME, converted

    noted, found = json.loads((parquet.metadata.metadata or {}).get(NOTE, "{}")), {}
    for name, (text, value) in piece.detail.folders.items():
        if name not in parquet.schema_arrow.names:
            kind = BY_NAME.get(noted.get(name))
            typed = text if kind is str else converted([text or ""], kind, lambda *bad: None)[0] if kind else None
            found[name] = value if typed is None else typed
    return found


def _range_indexes(parquet: Any) -> dict[str, range]:
    """pandas keeps a column that is the index, and counts evenly, in its metadata alone."""
    noted = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    found = {it["name"]: range(it["start"], it["stop"], it["step"]) for it in noted if isinstance(it, dict)}
    fitting = {name: numbers for name, numbers in found.items() if len(numbers) == parquet.metadata.num_rows}
    return {name: numbers for name, numbers in fitting.items() if name not in (None, *parquet.schema_arrow.names)}


def _first_rows(parquet: Any) -> list[int]:
    sizes = (parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups))
    return list(accumulate(sizes, initial=0))


def _locate_row(path: str | None, before: int, index: int) -> Place:
    return Place(path, note=f"row {before + index + 1}")
