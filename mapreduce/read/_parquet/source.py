"""The source behind `read.parquet`. Files are split by row group."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import accumulate, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._encoding.columns import without_views
from ..._native import loops
from ...errors import InputError, how_to_install
from .._column_rows import ColumnRows
from .._files import FileSource, Paths, input_file_of, open_file, translating_errors
from .._location import RecordLocation
from .._source import ArrowCapability, Source, SplitCapability
from .._splits import Batch, InputSplit, ListingContext, Reject, split_at
from .._stated_columns import state_columns
from .._whole_text import with_whole_text
from .footer import read_footer
from .metadata import (
    int96_roots,
    leaves_of,
    range_indexes,
    repetitive_text_columns,
    row_group_starts,
    row_groups_of,
    selectors,
)

if TYPE_CHECKING:
    from ..._types.stated_columns import StatedColumns

_BATCH_BYTES = 1 << 20
_BATCH_ROWS = 8192
_ARROW_BATCH_SCALE = 8  # a batch that stays in Arrow is so many times larger
_SMALL_FILE = 4 << 20
_UNSUPPORTED = ("Not yet implemented", "too deeply nested")  # in the OSError that pyarrow raises for a valid file

# The INT96 columns that need nanoseconds in one file, so that a worker does not scan it for each of its splits.
_last_scanned: dict[object, list[str]] = {}

# A column that is not stored as one: a range with a value for each of the file's rows, or a constant; and its type.
_VirtualColumn = tuple[object, type]


class _ParquetRows(NamedTuple):
    """Holds some consecutive rows as pyarrow read them."""

    batch: Any  # a RecordBatch, with INT96 times in microseconds
    fine: Any  # a RecordBatch of the INT96 columns in nanoseconds (see `int96.py`), or None if there are none
    virtual_columns: dict[str, _VirtualColumn]
    indexes: range  # of the rows in their file
    done: float

    def nanosecond_columns(self) -> dict[str, Any]:
        """Return the columns of `fine` that have digits which `batch` lacks."""
        if self.fine is None:
            return {}
        from .int96 import has_nanoseconds

        columns = zip(self.fine.schema.names, self.fine.columns, strict=True)
        return {name: fine for name, fine in columns if has_nanoseconds(self.batch[name], fine)}


class Parquet(FileSource):
    """Reads the rows of Parquet files.

    A split is a range of bytes, which its worker turns into row groups. So planning opens no large file.
    """

    _has_columns = True
    _reads_unbuilt_fields = False

    def __init__(self, paths: Paths, columns: Sequence[str] | None) -> None:
        if find_spec("pyarrow") is None:
            raise ImportError(f"read.parquet needs pyarrow; {how_to_install('parquet')}")
        super().__init__(paths)
        self._columns = None if columns is None else _checked_columns(columns)

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        input_files = super()._list_input_files(index, planning)
        if not input_files or not input_files[0].detail.folders:
            return input_files
        from .folders import with_typed_folders

        return with_typed_folders(input_files)

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(self._split_file)

    def _split_file(self, input_file: InputSplit, fractions: Sequence[float]) -> list[InputSplit]:
        if input_file.end <= _SMALL_FILE:  # it may have fewer row groups than splits, and an empty one is a wasted task
            starts = self._row_group_starts(input_file)
            total = starts[-1]
            first_rows = {starts[bisect_left(starts, fraction * total)] for fraction in fractions}
            fractions = [row / total for row in first_rows if row]
        return split_at(input_file, [int(fraction * input_file.end) for fraction in fractions])

    def _row_group_starts(self, input_file: InputSplit) -> list[int]:
        with open_file(input_file, end=0) as file:
            footer = read_footer(file)
        if footer is not None:
            return list(accumulate(footer.row_group_sizes, initial=0))
        with self._open(input_file) as parquet:
            return row_group_starts(parquet)

    def _building_only(self, fields: frozenset[str]) -> Source:
        return self._with_fields(fields)

    def _giving_columns(self) -> Source:
        return self._with_columns_given()

    def _field_names(self, input_file: InputSplit) -> Sequence[str]:
        with translating_errors(input_file.path), self._open(input_file) as parquet:
            return [*self._stored_schema(parquet).names, *self._virtual_columns(input_file, parquet)]

    def _count_records(self, input_file: InputSplit) -> int | None:
        with translating_errors(input_file.path):
            if self._columns is None:
                return self._row_group_starts(input_file)[-1]
            with self._open(input_file) as parquet:  # which checks that it has those columns
                return row_group_starts(parquet)[-1]

    # Opening a file, and choosing its columns.

    @contextmanager
    def _open(self, split: InputSplit, *, int96_unit: str = "us", use_dictionaries: bool = False) -> Iterator[Any]:
        """Open the split's file as a `ParquetFile`. With `use_dictionaries`, repetitive text stays encoded."""
        with open_file(split, end=0) as file, _refusing_unsupported(split.path):
            from pyarrow.parquet import ParquetFile

            options = {
                "coerce_int96_timestamp_unit": int96_unit,
                "page_checksum_verification": True,
                "buffer_size": 1 << 20,
                "pre_buffer": False,
            }
            parquet = ParquetFile(file, **options)
            if use_dictionaries:
                groups = row_groups_of(split, row_group_starts(parquet))
                leaves = leaves_of(parquet, self._columns_to_read())
                repetitive = repetitive_text_columns(parquet, groups, leaves, self._batch_scale * _BATCH_ROWS)
                if repetitive:
                    parquet = ParquetFile(file, metadata=parquet.metadata, read_dictionary=repetitive, **options)
            self._check_columns(split, parquet)
            yield parquet

    @property
    def _batch_scale(self) -> int:
        """How many times larger than usual a batch of rows is."""
        return _ARROW_BATCH_SCALE if self._gives_columns else 1

    def _columns_to_read(self) -> Sequence[str] | None:
        """Return the names that select the chosen columns which are needed. None selects all."""
        if self._fields is None:
            return self._columns
        if self._columns is None:
            return sorted(self._fields)
        return [name for name in self._columns if not self._fields.isdisjoint(selectors(name.split(".")))]

    def _check_columns(self, split: InputSplit, parquet: Any) -> None:
        """Refuse a file that lacks one of the chosen columns, or in which two of them have one name."""
        from ..._types.from_arrow import repeated_name

        if self._columns and parquet.metadata.num_rows:
            leaves = parquet.reader.column_paths
            known = {*range_indexes(parquet), *split.detail.folders}.union(*map(selectors, leaves))
            for name in self._columns:
                if name not in known:
                    siblings = [path for path in map(".".join, leaves) if path.startswith(name.partition(".")[0] + ".")]
                    present = ", ".join(siblings or [*parquet.schema_arrow.names, *split.detail.folders])
                    raise InputError(f"{RecordLocation(split.path)} has no column {name!r}; it has {present}")
        if repeated_name(parquet.schema_arrow) is None:
            return
        repeated = repeated_name(self._stored_schema(parquet))
        if repeated is not None:
            raise InputError(
                f"{RecordLocation(split.path)} has two columns named {repeated!r}, and a row can hold only one. "
                "Leave them out with `columns`, or rename one in the file"
            )

    def _stored_schema(self, parquet: Any) -> Any:
        """Return the Arrow schema of the chosen columns that the file stores."""
        return parquet.read_row_groups([], self._columns, use_threads=False).schema.remove_metadata()

    def _virtual_columns(self, split: InputSplit, parquet: Any) -> dict[str, _VirtualColumn]:
        """Return the chosen columns that come from pandas' metadata or from folders."""
        virtual: dict[str, _VirtualColumn] = {name: (numbers, int) for name, numbers in range_indexes(parquet).items()}
        for name, column in split.detail.folders.items():
            if name not in parquet.schema_arrow.names:
                virtual[name] = column.value, column.kind
        return {name: column for name, column in virtual.items() if not self._columns or name in self._columns}

    def _columns_stated_in(self, parquet: Any, virtual_columns: Iterable[str]) -> "StatedColumns":
        from ..._types.stated_columns import StatedColumn
        from ..._types.stated_types import stated_column

        columns = {field.name: stated_column(field.type) for field in self._stored_schema(parquet)}
        for name in int96_roots(parquet) & columns.keys():  # which may have nanoseconds that the type lacks
            columns[name] = columns[name].uncertain()
        return columns | dict.fromkeys(virtual_columns, StatedColumn())

    def _int96_columns(self, parquet: Any) -> list[str]:
        """Return the chosen names, or else top-level ones, that select the whole of each column with INT96 times."""
        leaves = parquet.reader.column_paths
        roots = int96_roots(parquet)
        columns = self._columns_to_read()
        if columns is None:
            return sorted(roots)
        names = {selector for path in leaves if path[0] in roots for selector in selectors(path)}
        return [name for name in columns if name in names]

    # Reading.

    def _read_row_groups(
        self, split: InputSplit, *, as_rows: bool = False, only_int96: bool = False
    ) -> Iterator[_ParquetRows]:
        """Yield the rows of the split's row groups, in batches that suit Python's rows, or else Arrow."""
        with self._open(split, use_dictionaries=as_rows) as parquet, ExitStack() as stack:
            int96_columns = self._int96_columns(parquet)
            if only_int96 and not int96_columns:
                return
            columns = int96_columns if only_int96 else self._columns_to_read()
            leaves = leaves_of(parquet, columns)
            fine_parquet = None
            if int96_columns:
                fine_parquet = stack.enter_context(self._open(split, int96_unit="ns"))
            starts = row_group_starts(parquet)
            virtual_columns = self._virtual_columns(split, parquet)
            state_columns(split, partial(self._columns_stated_in, parquet, virtual_columns))
            groups = row_groups_of(split, starts)
            first_row = starts[groups.start]
            total = starts[groups.stop] - first_row
            row = first_row
            for number in groups:
                group = parquet.metadata.row_group(number)
                if as_rows:
                    stored_bytes = sum(group.column(leaf).total_uncompressed_size for leaf in leaves)
                    size = _batch_rows(group, stored_bytes, self._batch_scale)
                else:  # a map sees where these batches end, so that must not depend on the fields that it uses
                    size = _batch_rows(group, group.total_byte_size, scale=_ARROW_BATCH_SCALE)
                fine_batches = repeat(None)
                if fine_parquet:
                    fine_batches = fine_parquet.iter_batches(size, [number], int96_columns, use_threads=False)
                for batch in parquet.iter_batches(size, [number], columns, use_threads=False):
                    indexes = range(row, row + len(batch))
                    row = indexes.stop
                    yield _ParquetRows(
                        batch, next(fine_batches), virtual_columns, indexes, done=(row - first_row) / total
                    )
                if row != starts[number + 1]:  # pyarrow stops in silence at some pages that it cannot use
                    raise ValueError(
                        f"row group {number} has {group.num_rows:,} rows, and {row - starts[number]:,} were read"
                    )

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        batches = self._read_rows(split)
        if self._fields is None:
            return batches
        return with_whole_text(batches, partial(self._with_fields(None)._read_rows, split))

    def _read_rows(self, split: InputSplit) -> Iterator[Batch]:
        with translating_errors(split.path):
            for rows in self._read_row_groups(split, as_rows=True):
                locate = partial(_locate_row, split.path, rows.indexes.start)
                try:
                    columns = _columns_of(rows)
                    records: Sequence[Any] = ColumnRows(columns, len(rows.indexes))
                    if not self._gives_columns:
                        records = loops.rows_of(list(columns), list(columns.values()), len(rows.indexes))
                except (OverflowError, ValueError):
                    _raise_for_first_bad_cell(rows.batch, locate)
                    raise
                yield Batch(records, locate, partial(list, rows.indexes), rows.done)

    # Reading into Arrow.

    @property
    def _arrow_capability(self) -> ArrowCapability:
        return ArrowCapability(self._arrow_schema, self._read_arrow)

    def _arrow_schema(self, split: InputSplit) -> Any:
        with self._open(split) as parquet:
            schema = self._stored_schema(parquet)
            for name, (values, kind) in self._virtual_columns(split, parquet).items():
                schema = schema.append(_virtual_field(name, values, kind))
        for name, arrow_type in self._nanosecond_types(split).items():
            index = schema.get_field_index(name)
            schema = schema.set(index, schema.field(index).with_type(arrow_type))
        return schema

    def _read_arrow(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        for rows in self._read_row_groups(split):
            batch = rows.batch.replace_schema_metadata()
            if rows.fine is not None:
                # If a schema was inferred, the batch is cast to it later. An input of one file has none.
                names = rows.nanosecond_columns() if split.types else self._nanosecond_columns_of_file(split)
                batch = _in_nanoseconds(batch, rows.fine, names, split.path)
            for name, (values, kind) in rows.virtual_columns.items():
                from ..._types.to_arrow import to_typed_array

                field = _virtual_field(name, values, kind)
                batch = batch.append_column(field, to_typed_array(_virtual_cells(values, rows.indexes), field.type))
            locate = partial(_locate_row, split.path, rows.indexes.start)
            yield Batch([batch], locate, partial(list, rows.indexes[:1]), rows.done)

    def _nanosecond_types(self, split: InputSplit) -> dict[str, Any]:
        """Read the split's INT96 columns, and return the types of those that need nanoseconds."""
        types: dict[str, Any] = {}
        with translating_errors(split.path):
            for rows in self._read_row_groups(split, only_int96=True):
                types |= {name: fine.type for name, fine in rows.nanosecond_columns().items()}
                if len(types) == rows.fine.num_columns:
                    break
        return types

    def _nanosecond_columns_of_file(self, split: InputSplit) -> Collection[str]:
        """Return the INT96 columns that need nanoseconds anywhere in the split's file, so that its splits agree."""
        key = split.location, split.detail.version, split.detail.member, repr(self._columns_to_read())
        names = _last_scanned.get(key)
        if names is None:
            names = list(self._nanosecond_types(input_file_of(split)))
            _last_scanned.clear()
            _last_scanned[key] = names
        return names


def _checked_columns(columns: object) -> list[str]:
    if isinstance(columns, Iterable) and not isinstance(columns, str | bytes | dict):
        names = list(columns)
        if all(isinstance(name, str) for name in names):
            return names
    example = columns if isinstance(columns, str) else "id"
    raise TypeError(f"columns must be a list of names, such as [{example!r}]; got {columns!r}")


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


def _virtual_cells(values: object, indexes: range) -> list[object]:
    if isinstance(values, range):
        return list(values[indexes.start : indexes.stop])
    return [values] * len(indexes)


def _virtual_field(name: str, values: object, kind: type) -> Any:
    """Return the Arrow field of a virtual column."""
    import pyarrow

    from ..._types import column_types, nanos, to_arrow

    if isinstance(values, (int, *nanos.NANOSECOND_TYPES)):  # pyarrow would not allow for a huge int, or for nanoseconds
        return pyarrow.field(name, to_arrow.type_of(column_types.infer_kind([values])))
    known = {int: pyarrow.int64(), str: pyarrow.string()}
    return pyarrow.field(name, known.get(kind) or pyarrow.scalar(values).type)


def _in_nanoseconds(batch: Any, fine: Any, names: Collection[str], path: str | None) -> Any:
    """Replace the named INT96 columns of a batch with their readings in nanoseconds."""
    from .int96 import wraps_around

    for name in names:
        if wraps_around(batch[name], fine[name]):
            raise InputError(
                f"{RecordLocation(path)}: the column {name!r} has times with nanoseconds, "
                "and times outside the years 1677 to 2262. "
                "No Arrow type holds both. Read the file as rows, or leave the column out with `columns`"
            )
        batch = batch.set_column(batch.schema.get_field_index(name), fine.schema.field(name), fine[name])
    return batch


def _batch_rows(group: Any, size: int, scale: int = 1) -> int:
    """Return how many rows of a row group to read at once, given the bytes that it has in all."""
    rows_that_fit: int = scale * _BATCH_BYTES * group.num_rows // max(1, size)
    return min(scale * _BATCH_ROWS, 1 + rows_that_fit)


def _columns_of(rows: _ParquetRows) -> dict[str, Any]:
    """Return the columns of some rows, with the nanoseconds of INT96 times and the virtual columns."""
    columns = dict(zip(rows.batch.schema.names, map(without_views, rows.batch.columns), strict=True))
    for name, fine in rows.nanosecond_columns().items():
        from .int96 import with_nanoseconds

        columns[name] = with_nanoseconds(loops.cells_of(columns[name]), loops.cells_of(fine))
    for name, (values, _) in rows.virtual_columns.items():
        columns[name] = _virtual_cells(values, rows.indexes)
    return columns


def _raise_for_first_bad_cell(batch: Any, locate: Callable[[int], RecordLocation]) -> None:
    """Convert a batch again cell by cell, and raise an error that names the first one with no Python value."""
    for name in batch.schema.names:
        for index in range(len(batch)):
            try:
                loops.cells_of(batch[name].slice(index, 1))
            except (OverflowError, ValueError) as error:
                raise InputError(
                    f"{locate(index)}: Python has no value for what the column {name!r} holds ({error}). "
                    "Leave it out with `columns`, or store it as another type"
                ) from None


def _locate_row(path: str | None, rows_before: int, index: int) -> RecordLocation:
    return RecordLocation(path, note=f"row {rows_before + index + 1}")
