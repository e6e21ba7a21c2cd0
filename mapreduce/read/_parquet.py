"""Rows of Parquet files, sharded by row group."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import accumulate, pairwise, repeat
from typing import Any, NamedTuple

from .._shuffle import loops
from ..errors import InputError, how_to_install
from ._files import FileSource, Paths, open_piece, reading
from ._place import Place
from ._source import Batch, Piece, Reject
from ._text import cut_at

_BATCH_BYTES, _BATCH_ROWS = 1 << 20, 8192
_SMALL_FILE = 4 << 20


class Parquet(FileSource):
    """A piece has the row groups whose middles are in its share of the rows, so planning opens no large file."""

    _has_columns = True

    def __init__(self, paths: Paths, columns: Sequence[str] | None) -> None:
        if find_spec("pyarrow") is None:
            raise ImportError(f"read.parquet needs pyarrow; {how_to_install('parquet')}")
        if isinstance(columns, str):
            raise TypeError(f"columns must be a list of names, such as [{columns!r}]")
        super().__init__(paths)
        self._columns = None if columns is None else list(columns)

    @contextmanager
    def _open(self, piece: Piece, int96: str = "us", as_codes: bool = False) -> Iterator[Any]:
        with open_piece(piece, end=0) as file:
            from pyarrow.parquet import ParquetFile

            # Spark's INT96 times reach the year 9999, which nanoseconds in 64 bits do not.
            options = {"coerce_int96_timestamp_unit": int96, "page_checksum_verification": True}
            parquet = ParquetFile(file, **(options := options | {"buffer_size": 1 << 20, "pre_buffer": False}))
            if as_codes and (coded := _repetitive_texts(parquet)):
                parquet = ParquetFile(file, metadata=parquet.metadata, read_dictionary=coded, **options)
            paths = [column.path for column in parquet.schema] if self._columns and parquet.metadata.num_rows else []
            paths += [*_range_indexes(parquet), *piece.detail.folders] if paths else ()
            for name in self._columns or ():
                if paths and not any(f"{path}.".startswith(f"{name}.") for path in paths):
                    near = [path for path in paths if path.startswith(name.partition(".")[0] + ".")]
                    present = ", ".join(near or [*parquet.schema_arrow.names, *piece.detail.folders])
                    raise InputError(f"{Place(piece.path)} has no column {name!r}; it has {present}")
            yield parquet

    def _cut(self, whole: Piece, shares: Sequence[float]) -> list[Piece]:
        if whole.end <= _SMALL_FILE:  # it may have fewer groups than pieces, and a piece with none is a wasted task
            with self._open(whole) as parquet:
                starts = _first_rows(parquet)
            rows = {starts[bisect_left(starts, share * starts[-1])] for share in shares}
            shares = [row / starts[-1] for row in rows if row]
        return cut_at(whole, [int(share * whole.end) for share in shares])

    def _batches(self, piece: Piece, most_bytes: int, most_rows: int, as_codes: bool = False) -> Iterator["_Read"]:
        with self._open(piece, as_codes=as_codes) as parquet, ExitStack() as stack:
            wanted = [column for column in parquet.schema if self._columns is None or column.path in self._columns]
            int96 = [column.path for column in wanted if column.physical_type == "INT96" and column.path == column.name]
            finer = stack.enter_context(self._open(piece, int96="ns")) if int96 else None
            starts, extra = _first_rows(parquet), self._extra_columns(piece, parquet)
            groups = range(*(_groups_before(starts, at, piece.detail.size) for at in (piece.start, piece.end)))
            row, total = starts[groups.start], starts[groups.stop] - starts[groups.start]
            for number in groups:
                group = parquet.metadata.row_group(number)
                size = min(most_rows, 1 + most_bytes * group.num_rows // max(1, group.total_byte_size))
                fine_batches = finer.iter_batches(size, [number], int96, use_threads=False) if finer else repeat(None)
                for batch in parquet.iter_batches(size, [number], self._columns, use_threads=False):
                    rows = range(row, row := row + len(batch))
                    yield _Read(batch, next(fine_batches), extra, rows, (row - starts[groups.start]) / total)

    def _extra_columns(self, piece: Piece, parquet: Any) -> dict[str, tuple[Any, Any]]:
        """Those that the file does not hold as columns: each a range or a constant, and its type."""
        found = {name: (numbers, int) for name, numbers in _range_indexes(parquet).items()} | _of_folders(
            piece, parquet
        )
        return {name: it for name, it in found.items() if name in (self._columns or [name])}

    def _read(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        with reading(piece.path):
            for read in self._batches(piece, _BATCH_BYTES, _BATCH_ROWS, as_codes=True):
                locate = partial(_locate_row, piece.path, read.rows.start)
                try:
                    columns = _cells_of(read.batch, read.fine)
                except (OverflowError, ValueError):
                    _blame_a_cell(read.batch, locate)
                    raise
                columns |= {name: _extra_cells(it, read.rows) for name, (it, _) in read.extra.items()}
                rows = loops.dicts_of(list(columns), list(columns.values()), len(read.rows))
                yield Batch(rows, locate, partial(list, read.rows), read.done)

    def _has_own_schema(self) -> bool:
        return True

    def _own_schema(self, piece: Piece) -> Any:
        with self._open(piece) as parquet:
            schema = parquet.read_row_groups([], self._columns, use_threads=False).schema.remove_metadata()
            for name, (cells, kind) in self._extra_columns(piece, parquet).items():
                schema = schema.append(_extra_field(name, cells, kind))
        return schema

    def _record_batches(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        import pyarrow

        for read in self._batches(piece, 8 * _BATCH_BYTES, 8 * _BATCH_ROWS):
            batch = read.batch.replace_schema_metadata()
            for name, (cells, kind) in read.extra.items():
                field = _extra_field(name, cells, kind)
                batch = batch.append_column(field, pyarrow.array(_extra_cells(cells, read.rows), field.type))
            yield Batch(
                [batch], partial(_locate_row, piece.path, read.rows.start), partial(list, read.rows[:1]), read.done
            )


class _Read(NamedTuple):
    batch: Any
    fine: Any  # its INT96 columns in nanoseconds
    extra: dict[str, tuple[Any, Any]]
    rows: range
    done: float


def _extra_cells(given: Any, rows: range) -> list[Any]:
    return list(given[rows.start : rows.stop]) if isinstance(given, range) else [given] * len(rows)


def _extra_field(name: str, given: Any, kind: Any) -> Any:
    import pyarrow

    known = {int: pyarrow.int64(), str: pyarrow.string()}
    return pyarrow.field(name, known.get(kind) or pyarrow.scalar(given).type)


def _cells_of(batch: Any, fine: Any) -> dict[str, list[Any]]:
    """Nanoseconds may have wrapped around, but their last digits hold."""
    columns = dict(zip(batch.schema.names, map(loops.cells_of, batch.columns), strict=True))
    for name in fine.schema.names if fine else ():
        from .._values import nanos

        counts = (both[name].cast("int64").to_pylist() for both in (batch, fine))
        columns[name] = [
            time and nanos.join(time, (wrapped - 1000 * microseconds) % 2**64)
            for time, microseconds, wrapped in zip(columns[name], *counts, strict=True)
        ]
    return columns


def _blame_a_cell(batch: Any, locate: Callable[[int], Place]) -> None:
    for name in batch.schema.names:
        for index in range(len(batch)):
            try:
                _cells_of(batch.select([name]).slice(index, 1), None)
            except (OverflowError, ValueError) as error:
                raise InputError(
                    f"{locate(index)}: Python has no value for what the column {name!r} holds ({error}). "
                    "Leave it out with `columns`, or store it as another type"
                ) from None


def _of_folders(piece: Piece, parquet: Any) -> dict[str, tuple[Any, Any]]:
    """Our own files note the types that those columns had."""
    if not piece.detail.folders:
        return {}
    from .._values.hive import NOTE
    from ._converters import converted, kinds_by_name

    noted, found = json.loads((parquet.metadata.metadata or {}).get(NOTE, "{}")), {}
    for name, (text, value, guessed) in piece.detail.folders.items():
        if name not in parquet.schema_arrow.names:
            kind = kinds_by_name().get(noted.get(name))
            typed = text if kind is str else converted([text or ""], kind, lambda *bad: None)[0] if kind else None
            found[name] = (value, guessed) if typed is None and (text or not kind) else (typed, kind)
    return found


def _range_indexes(parquet: Any) -> dict[str, range]:
    """pandas keeps a column that is the index, and counts evenly, in its metadata alone."""
    noted = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    found = {it["name"]: range(it["start"], it["stop"], it["step"]) for it in noted if isinstance(it, dict)}
    fitting = {name: numbers for name, numbers in found.items() if len(numbers) == parquet.metadata.num_rows}
    return {name: numbers for name, numbers in fitting.items() if name not in (None, *parquet.schema_arrow.names)}


def _repetitive_texts(parquet: Any) -> list[str]:
    """Columns of text that take under a byte or so a row, whose few values are best made only once."""
    if not parquet.num_row_groups:
        return []
    group = parquet.metadata.row_group(0)
    return [
        column.path
        for at, column in enumerate(parquet.schema)
        if column.logical_type.type == "STRING"
        and column.path == column.name
        and group.column(at).total_uncompressed_size < 1.25 * group.num_rows
    ]


def _first_rows(parquet: Any) -> list[int]:
    sizes = (parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups))
    return list(accumulate(sizes, initial=0))


def _groups_before(starts: list[int], offset: int, size: int) -> int:
    """Those whose middle row is before that share of all rows."""
    middles = [(a + b) * size for a, b in pairwise(starts)]
    return len(middles) if offset == size else bisect_left(middles, 2 * offset * starts[-1])


def _locate_row(path: str | None, before: int, index: int) -> Place:
    return Place(path, note=f"row {before + index + 1}")
