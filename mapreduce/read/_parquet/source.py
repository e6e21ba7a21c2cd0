"""Rows of Parquet files, sharded by row group."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import accumulate, pairwise, repeat
from typing import Any, NamedTuple

from ..._native import loops
from ...errors import InputError, how_to_install
from .._files import FileSource, Paths, open_piece, reading, whole_of
from .._location import RecordLocation
from .._source import ArrowCapability, Batch, InputSplit, Planning, Reject, SplitCapability
from .._text import cut_at

_BATCH_BYTES, _BATCH_ROWS = 1 << 20, 8192
_SMALL_FILE = 4 << 20
# pyarrow can read a column as a dictionary only if its pages have these encodings. The last two are of its levels.
_DICTIONARY_READABLE = frozenset(("PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"))
_UNSUPPORTED = ("Not yet implemented", "too deeply nested")  # in the OSError that pyarrow raises for a valid file
_last_scanned: dict[Any, list[str]] = {}  # for one file, so that a worker does not scan it for each of its shards


class Parquet(FileSource):
    """A piece has the row groups whose middles are in its share of the rows, so planning opens no large file."""

    _has_columns = True

    def __init__(self, paths: Paths, columns: Sequence[str] | None) -> None:
        if find_spec("pyarrow") is None:
            raise ImportError(f"read.parquet needs pyarrow; {how_to_install('parquet')}")
        super().__init__(paths)
        self._columns = None if columns is None else _checked_columns(columns)

    def _list_input_files(self, index: int, planning: Planning) -> list[InputSplit]:
        wholes = super()._list_input_files(index, planning)
        if not wholes or not wholes[0].detail.folders:
            return wholes
        from .folders import with_typed_folders

        return with_typed_folders(wholes)

    @contextmanager
    def _open(self, piece: InputSplit, int96: str = "us", as_codes: bool = False) -> Iterator[Any]:
        with open_piece(piece, end=0) as file, _refusing_unsupported(piece.path):
            from pyarrow.parquet import ParquetFile

            options = {"coerce_int96_timestamp_unit": int96, "page_checksum_verification": True}
            parquet = ParquetFile(file, **(options := options | {"buffer_size": 1 << 20, "pre_buffer": False}))
            if as_codes and (coded := _repetitive_texts(parquet, _groups_of(piece, _first_rows(parquet)))):
                parquet = ParquetFile(file, metadata=parquet.metadata, read_dictionary=coded, **options)
            self._check_columns(piece, parquet)
            yield parquet

    def _check_columns(self, piece: InputSplit, parquet: Any) -> None:
        """Refuse a file that lacks one of the chosen columns, or in which two of them have one name."""
        from ..._types.from_arrow import repeated_name

        if self._columns and parquet.metadata.num_rows:
            leaves = parquet.reader.column_paths
            known = {*_range_indexes(parquet), *piece.detail.folders}.union(*map(_selectors, leaves))
            for name in self._columns:
                if name not in known:
                    near = [path for path in map(".".join, leaves) if path.startswith(name.partition(".")[0] + ".")]
                    present = ", ".join(near or [*parquet.schema_arrow.names, *piece.detail.folders])
                    raise InputError(f"{RecordLocation(piece.path)} has no column {name!r}; it has {present}")
        if (repeated := repeated_name(parquet.schema_arrow)) is not None:
            repeated = repeated_name(self._schema_of(parquet))
        if repeated is not None:
            raise InputError(
                f"{RecordLocation(piece.path)} has two columns named {repeated!r}, and a row can hold only one. "
                "Leave them out with `columns`, or rename one in the file"
            )

    def _schema_of(self, parquet: Any) -> Any:
        """Return the Arrow schema of the chosen columns."""
        return parquet.read_row_groups([], self._columns, use_threads=False).schema.remove_metadata()

    def _int96_columns(self, parquet: Any) -> list[str]:
        """Return the chosen names, or else top-level ones, that select the whole of each column with INT96 times."""
        leaves = parquet.reader.column_paths
        roots = {path[0] for path, leaf in zip(leaves, parquet.schema, strict=True) if leaf.physical_type == "INT96"}
        if self._columns is None:
            return sorted(roots)
        selectors = {selector for path in leaves if path[0] in roots for selector in _selectors(path)}
        return [name for name in self._columns if name in selectors]

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(self._cut)

    def _cut(self, whole: InputSplit, shares: Sequence[float]) -> list[InputSplit]:
        if whole.end <= _SMALL_FILE:  # it may have fewer groups than pieces, and a piece with none is a wasted task
            with self._open(whole) as parquet:
                starts = _first_rows(parquet)
            rows = {starts[bisect_left(starts, share * starts[-1])] for share in shares}
            shares = [row / starts[-1] for row in rows if row]
        return cut_at(whole, [int(share * whole.end) for share in shares])

    def _batches(
        self, piece: InputSplit, most_bytes: int, most_rows: int, as_codes: bool = False, only_int96: bool = False
    ) -> Iterator["_Read"]:
        with self._open(piece, as_codes=as_codes) as parquet, ExitStack() as stack:
            int96 = self._int96_columns(parquet)
            if only_int96 and not int96:
                return
            columns = int96 if only_int96 else self._columns
            finer = stack.enter_context(self._open(piece, int96="ns")) if int96 else None
            starts, extra = _first_rows(parquet), self._extra_columns(piece, parquet)
            groups = _groups_of(piece, starts)
            row, total = starts[groups.start], starts[groups.stop] - starts[groups.start]
            for number in groups:
                group = parquet.metadata.row_group(number)
                size = min(most_rows, 1 + most_bytes * group.num_rows // max(1, group.total_byte_size))
                fine_batches = finer.iter_batches(size, [number], int96, use_threads=False) if finer else repeat(None)
                for batch in parquet.iter_batches(size, [number], columns, use_threads=False):
                    rows = range(row, row := row + len(batch))
                    yield _Read(batch, next(fine_batches), extra, rows, (row - starts[groups.start]) / total)
                if row != starts[number + 1]:  # pyarrow stops in silence at some pages that it cannot use
                    raise ValueError(
                        f"row group {number} has {group.num_rows:,} rows, and {row - starts[number]:,} were read"
                    )

    def _extra_columns(self, piece: InputSplit, parquet: Any) -> dict[str, tuple[Any, Any]]:
        """Those that the file does not hold as columns: each a range or a constant, and its type."""
        extra: dict[str, tuple[Any, Any]] = {name: (numbers, int) for name, numbers in _range_indexes(parquet).items()}
        for name, (_, value, kind) in piece.detail.folders.items():
            if name not in parquet.schema_arrow.names:
                extra[name] = value, kind
        return {name: column for name, column in extra.items() if name in (self._columns or [name])}

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        with reading(piece.path):
            for read in self._batches(piece, _BATCH_BYTES, _BATCH_ROWS, as_codes=True):
                locate = partial(_locate_row, piece.path, read.rows.start)
                try:
                    columns = _cells_of(read.batch, read.with_nanoseconds())
                except (OverflowError, ValueError):
                    _blame_a_cell(read.batch, locate)
                    raise
                columns |= {name: _extra_cells(it, read.rows) for name, (it, _) in read.extra.items()}
                rows = loops.dicts_of(list(columns), list(columns.values()), len(read.rows))
                yield Batch(rows, locate, partial(list, read.rows), read.done)

    @property
    def _arrow_capability(self) -> ArrowCapability:
        return ArrowCapability(self._own_schema, self._record_batches)

    def _own_schema(self, piece: InputSplit) -> Any:
        with self._open(piece) as parquet:
            schema = self._schema_of(parquet)
            for name, (cells, kind) in self._extra_columns(piece, parquet).items():
                schema = schema.append(_extra_field(name, cells, kind))
        for name, arrow_type in self._nanosecond_types(piece).items():
            index = schema.get_field_index(name)
            schema = schema.set(index, schema.field(index).with_type(arrow_type))
        return schema

    def _nanosecond_types(self, piece: InputSplit) -> dict[str, Any]:
        """Read the piece's INT96 columns, and return the types of those that need nanoseconds."""
        types: dict[str, Any] = {}
        with reading(piece.path):
            for read in self._batches(piece, 8 * _BATCH_BYTES, 8 * _BATCH_ROWS, only_int96=True):
                types |= {name: fine.type for name, fine in read.with_nanoseconds().items()}
                if len(types) == read.fine.num_columns:
                    break
        return types

    def _nanosecond_columns_of_file(self, piece: InputSplit) -> Collection[str]:
        """Return the INT96 columns that need nanoseconds anywhere in the piece's file, so that its shards agree."""
        key = piece.location, piece.detail.stamp, piece.detail.member, repr(self._columns)
        if (names := _last_scanned.get(key)) is None:
            names = list(self._nanosecond_types(whole_of(piece)))
            _last_scanned.clear()
            _last_scanned[key] = names
        return names

    def _record_batches(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        for read in self._batches(piece, 8 * _BATCH_BYTES, 8 * _BATCH_ROWS):
            batch = read.batch.replace_schema_metadata()
            if read.fine is not None:
                # After a survey, the batch is cast to the schema that it found. An input of one file has no survey.
                names = read.with_nanoseconds() if piece.types else self._nanosecond_columns_of_file(piece)
                batch = _in_nanoseconds(batch, read.fine, names, piece.path)
            for name, (cells, kind) in read.extra.items():
                from ..._types.to_arrow import to_typed_array

                field = _extra_field(name, cells, kind)
                batch = batch.append_column(field, to_typed_array(_extra_cells(cells, read.rows), field.type))
            yield Batch(
                [batch], partial(_locate_row, piece.path, read.rows.start), partial(list, read.rows[:1]), read.done
            )


class _Read(NamedTuple):
    batch: Any
    fine: Any  # its INT96 columns in nanoseconds: see `_int96.py`
    extra: dict[str, tuple[Any, Any]]
    rows: range
    done: float

    def with_nanoseconds(self) -> dict[str, Any]:
        """Return the columns of `fine` that have digits which `batch` lacks."""
        if self.fine is None:
            return {}
        from .int96 import has_nanoseconds

        columns = zip(self.fine.schema.names, self.fine.columns, strict=True)
        return {name: fine for name, fine in columns if has_nanoseconds(self.batch[name], fine)}


@contextmanager
def _refusing_unsupported(path: str | None) -> Iterator[None]:
    """Keep a file that uses a feature which pyarrow lacks from being taken for a bad file, and skipped."""
    try:
        yield
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and not any(words in str(error) for words in _UNSUPPORTED):
            raise
        raise InputError(
            f"{RecordLocation(path)} uses a feature of Parquet that pyarrow cannot read ({error}). "
            "Leave that column out with `columns`, or write the file with other options"
        ) from None


def _selectors(path: list[str]) -> Iterator[str]:
    """Yield the names by which `columns` selects a leaf. A dot within one field's name separates nothing."""
    return accumulate(path, lambda parent, name: f"{parent}.{name}")


def _extra_cells(given: Any, rows: range) -> list[Any]:
    return list(given[rows.start : rows.stop]) if isinstance(given, range) else [given] * len(rows)


def _extra_field(name: str, given: Any, kind: Any) -> Any:
    import pyarrow

    from ..._types import column_types, nanos, to_arrow

    if isinstance(given, (int, *nanos.FINER)):  # whose size or nanoseconds pyarrow would not allow for
        return pyarrow.field(name, to_arrow.type_of(column_types.kind_of([given])))
    known = {int: pyarrow.int64(), str: pyarrow.string()}
    return pyarrow.field(name, known.get(kind) or pyarrow.scalar(given).type)


def _in_nanoseconds(batch: Any, fine: Any, names: Collection[str], path: str | None) -> Any:
    """Replace the named INT96 columns of a batch with their readings in nanoseconds."""
    from .int96 import wraps_around

    for name in names:
        if wraps_around(batch[name], fine[name]):
            raise InputError(
                f"{RecordLocation(path)}: the column {name!r} has times with nanoseconds, "
                "and times outside the years 1677 to "
                "2262. No Arrow type holds both. Read the file as rows, or leave the column out with `columns`"
            )
        batch = batch.set_column(batch.schema.get_field_index(name), fine.schema.field(name), fine[name])
    return batch


def _cells_of(batch: Any, in_nanoseconds: dict[str, Any]) -> dict[str, list[Any]]:
    columns = dict(zip(batch.schema.names, map(loops.cells_of, batch.columns), strict=True))
    for name, fine in in_nanoseconds.items():
        from .int96 import with_nanoseconds

        columns[name] = with_nanoseconds(columns[name], loops.cells_of(fine))
    return columns


def _blame_a_cell(batch: Any, locate: Callable[[int], RecordLocation]) -> None:
    for name in batch.schema.names:
        for index in range(len(batch)):
            try:
                _cells_of(batch.select([name]).slice(index, 1), {})
            except (OverflowError, ValueError) as error:
                raise InputError(
                    f"{locate(index)}: Python has no value for what the column {name!r} holds ({error}). "
                    "Leave it out with `columns`, or store it as another type"
                ) from None


def _range_indexes(parquet: Any) -> dict[str, range]:
    """pandas keeps a column that is the index, and counts evenly, in its metadata alone."""
    noted = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    found = {it["name"]: range(it["start"], it["stop"], it["step"]) for it in noted if isinstance(it, dict)}
    fitting = {name: numbers for name, numbers in found.items() if len(numbers) == parquet.metadata.num_rows}
    return {name: numbers for name, numbers in fitting.items() if name not in (None, *parquet.schema_arrow.names)}


def _repetitive_texts(parquet: Any, numbers: range) -> list[str]:
    """Return the text columns to read as dictionaries in these row groups, so that each value is made only once.

    They are those that take under a byte or so a row.
    """
    if not numbers:
        return []
    groups = list(map(parquet.metadata.row_group, numbers))
    return [
        column.path
        for at, column in enumerate(parquet.schema)
        if column.logical_type.type == "STRING"
        and column.path == column.name
        and groups[0].column(at).total_uncompressed_size < 1.25 * groups[0].num_rows
        and all(_DICTIONARY_READABLE.issuperset(group.column(at).encodings) for group in groups)
    ]


def _first_rows(parquet: Any) -> list[int]:
    sizes = (parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups))
    return list(accumulate(sizes, initial=0))


def _groups_of(piece: InputSplit, starts: list[int]) -> range:
    return range(*(_groups_before(starts, offset, piece.detail.size) for offset in (piece.start, piece.end)))


def _groups_before(starts: list[int], offset: int, size: int) -> int:
    """Those whose middle row is before that share of all rows."""
    middles = [(a + b) * size for a, b in pairwise(starts)]
    return len(middles) if offset == size else bisect_left(middles, 2 * offset * starts[-1])


def _locate_row(path: str | None, before: int, index: int) -> RecordLocation:
    return RecordLocation(path, note=f"row {before + index + 1}")


def _checked_columns(columns: object) -> list[str]:
    if isinstance(columns, Iterable) and not isinstance(columns, str | bytes | dict):
        names = list(columns)
        if all(isinstance(name, str) for name in names):
            return names
    example = columns if isinstance(columns, str) else "id"
    raise TypeError(f"columns must be a list of names, such as [{example!r}]; got {columns!r}")
