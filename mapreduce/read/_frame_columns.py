"""The source behind `read.items` of a large data frame, which travels to workers as columns and not as rows.

The frame is copied to a run in chunks of rows, and each chunk is one item there. A column of a chunk is in Arrow's
format if that gives exactly the values of `_frames.rows_of`, and otherwise is those values themselves, encoded. A
worker decodes only the columns that its map uses.
"""

import datetime
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from importlib.util import find_spec
from typing import Any, Self

from .._native import loops
from .._os import user_code
from ..errors import InputError
from ._column_rows import ColumnRows
from ._frames import arrow_batches, is_pandas, is_same_in_arrow, shape_of, with_checked_columns
from ._source import Source, SplitCapability
from ._splits import Batch, InputSplit, Reject
from ._stored import Items, locate_item, split_by_keys
from ._whole_text import with_whole_text

_FEWEST_CELLS = 100_000  # a smaller frame takes less time as rows than a worker's import of pyarrow does
_CHUNK_BYTES = 1 << 20
_CHUNK_ROWS = range(256, 32_768)  # the rows of the first chunk, and the most of any

_NEVER_MISSING = frozenset((str, bytes, int, bool, datetime.date, type(None)))  # pandas takes none of them for NaN
_IMMUTABLE = _NEVER_MISSING | {float, Decimal, datetime.datetime, datetime.time, datetime.timedelta}

# A column of a chunk is one of these forms, its data, and a detail:
# - _ARROW: the serialized schema and batch of one column; and a time zone, if its times are to be converted from UTC.
# - _LIST: the encoded list of its values.
# - _CELLS: each value encoded on its own, so that two rows never share one that can be changed.
_ARROW, _LIST, _CELLS = range(3)
_PackedColumn = tuple[int, list[bytes], Any]


def frame_source(frame: Any) -> Source:
    """Return the source of a data frame's rows."""
    shape = shape_of(frame)
    if (shape is not None and shape[0] * shape[1] < _FEWEST_CELLS) or find_spec("pyarrow") is None:
        return Items(frame)
    return FrameColumns(frame)


class FrameColumns(Items):
    """Reads a data frame's rows from chunks of its columns.

    A chunk's key is the index of its first row. Its value is its number of rows, and its columns by name.
    """

    _copies_fields = True

    def __copy__(self) -> Self:
        """Return a copy that has the frame too, which a pickle leaves out."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def _numbered_items(self) -> Iterator[tuple[int, Any]]:
        self._start_reading()
        frame, codec = self._iterable, loops.Codec(self._classes)
        pack: Callable[[loops.Codec, Any, int], _PackedColumn]
        if is_pandas(frame):
            tables, columns_of, pack = iter([with_checked_columns(frame)]), _pandas_columns, _pack_series
        else:
            tables, columns_of, pack = arrow_batches(frame), _arrow_columns, _pack_array
        first, rows = 0, _CHUNK_ROWS.start
        for table in tables:
            start = 0
            while start < len(table):
                count = min(rows, len(table) - start)
                columns = {
                    name: pack(codec, column, first)
                    for name, column in columns_of(table, start, count)
                    if self._fields is None or name in self._fields
                }
                size = sum(sum(map(len, data)) for _, data, _ in columns.values())
                rows = min(_CHUNK_ROWS.stop, 1 + count * _CHUNK_BYTES // max(1, size))
                if size <= 8 * _CHUNK_BYTES or count == 1:  # or else it is made again, with fewer rows
                    yield first, (count, columns)
                    start += count
                    first += count

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(_split_within_chunks)

    def _split_identity(self, split: InputSplit) -> object:
        return super()._split_identity(split), split.start, split.end

    def _building_only(self, fields: frozenset[str]) -> Source:
        if isinstance(vars(self).get("_iterable"), Iterator):  # a copy could not note here that it has been used up
            return self
        return self._with_fields(fields)

    def _giving_columns(self) -> Source:
        if isinstance(vars(self).get("_iterable"), Iterator):
            return self
        return self._with_columns_given()

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        batches = self._read_chunks(split, self._fields)
        if self._fields is None:
            return batches
        return with_whole_text(batches, partial(self._read_chunks, split, None))

    def _read_chunks(self, split: InputSplit, fields: frozenset[str] | None) -> Iterator[Batch]:
        codec = loops.Codec(self._classes)
        for first, columns, wanted, done in self._chunks_of(split):
            names = [name for name in columns if fields is None or name in fields]
            part = slice(wanted.start - first, wanted.stop - first)
            try:
                with user_code.running():  # unpickling a value runs the code of its class
                    cells = [_unpack(codec, *columns[name], part) for name in names]
                records: Sequence[Any] = ColumnRows(dict(zip(names, cells, strict=True)), len(wanted))
                if not self._gives_columns:
                    records = loops.rows_of(names, cells, len(wanted))
            except (OverflowError, ValueError) as error:
                where = f"items {wanted[0]} to {wanted[-1]} of read.items()"
                raise InputError(f"{where}: Python has no value for one of their cells ({error})") from None
            yield Batch(records, partial(locate_item, wanted.start), partial(range, wanted.start, wanted.stop), done)

    def _chunks_of(self, split: InputSplit) -> Iterator[tuple[int, dict[Any, _PackedColumn], range, float]]:
        """Yield each chunk's first row and columns, the rows of it that the split has, and the fraction done."""
        if not split.end:
            for pairs, done in self._read_pairs(split):
                for first, (count, columns) in pairs:
                    yield first, columns, range(first, first + count), done
            return
        shared = [pair for pairs, _ in self._read_pairs(split) for pair in pairs]
        total = sum(count for _, (count, _) in shared)
        for first, (count, columns) in shared:
            start, stop = (shared[0][0] + total * share // split.end for share in (split.start, split.start + 1))
            if wanted := range(max(start, first), min(stop, first + count)):
                yield first, columns, wanted, (wanted.stop - start) / (stop - start)


def _split_within_chunks(all_keys: InputSplit, fractions: Sequence[float]) -> list[InputSplit]:
    """Divide a frame between its chunks and, if they are too few, within them.

    A split that has only a share of the rows of its chunks is share number `start` of `end` equal ones.
    """
    splits = split_by_keys(all_keys, fractions)
    total = sum(split.weight for split in splits)
    divided = []
    for split in splits:
        shares = round((len(fractions) + 1) * split.weight / max(1, total))
        if shares > 1 and split.weight <= 16 * _CHUNK_BYTES:
            divided += [split._replace(start=n, end=shares, weight=split.weight // shares) for n in range(shares)]
        else:
            divided.append(split)
    return divided


def _pandas_columns(table: Any, start: int, count: int) -> Iterator[tuple[Any, Any]]:
    return table.iloc[start : start + count].items()  # type: ignore[no-any-return]


def _arrow_columns(table: Any, start: int, count: int) -> Iterator[tuple[Any, Any]]:
    return zip(table.schema.names, table.slice(start, count).columns, strict=True)


def _pack_series(codec: loops.Codec, series: Any, first: int) -> _PackedColumn:
    """Pack a column of a pandas frame, whose first row has the index `first`."""
    import pyarrow

    from .._types.plain import cells_of_series

    if is_same_in_arrow(series.dtype):
        with suppress(pyarrow.ArrowException, UnicodeError):  # such as text with half a surrogate pair
            zone = getattr(series.dtype, "tz", None)
            array = pyarrow.array(series if zone is None else series.dt.tz_convert(None))
            if isinstance(array, pyarrow.ChunkedArray):
                array = array.combine_chunks()
            if series.dtype.kind != "f" or array.null_count == series.isna().sum():  # NaN may be either
                form, data, _ = _pack_array(codec, array, first)
                return form, data, zone
    if series.dtype == object:
        cells = series.tolist()
        if _NEVER_MISSING.issuperset(map(type, cells)):
            return _pack_values(codec, cells, first, are_immutable=True)
    return _pack_values(codec, cells_of_series(series), first)


def _pack_array(codec: loops.Codec, array: Any, first: int) -> _PackedColumn:
    """Pack an Arrow array, whose first row has the index `first`."""
    import pyarrow

    from .._types.from_arrow import values_of

    with suppress(pyarrow.ArrowException):
        compact_type = _compact_type(array.type)
        if compact_type is not None:
            compact = array if compact_type == array.type else array.cast(compact_type)
            batch = pyarrow.RecordBatch.from_arrays([compact], [""])
            return _ARROW, [batch.schema.serialize().to_pybytes(), batch.serialize().to_pybytes()], None
    return _pack_values(codec, values_of(array), first)


def _compact_type(arrow_type: Any) -> Any:
    """Return a type with the same values, of which a slice is serialized without the rest of its array; or None.

    An extension type has none, since a worker may not know it.
    """
    import pyarrow
    from pyarrow import types

    if types.is_dictionary(arrow_type):
        return _compact_type(arrow_type.value_type)
    if types.is_string_view(arrow_type):
        return pyarrow.large_string()
    if types.is_binary_view(arrow_type):
        return pyarrow.large_binary()
    if isinstance(arrow_type, pyarrow.BaseExtensionType):
        return None
    fields = [arrow_type.field(index) for index in range(arrow_type.num_fields)]
    inner = [_compact_type(field.type) for field in fields]
    if any(part is None for part in inner) or "list_view" in str(arrow_type):
        return None
    if inner == [field.type for field in fields]:
        return arrow_type
    if types.is_struct(arrow_type):
        return pyarrow.struct([field.with_type(part) for field, part in zip(fields, inner, strict=True)])
    if types.is_list(arrow_type) or types.is_large_list(arrow_type):
        return pyarrow.large_list(inner[0])
    return None


def _pack_values(codec: loops.Codec, cells: list[Any], first: int, *, are_immutable: bool = False) -> _PackedColumn:
    if are_immutable or _IMMUTABLE.issuperset(map(type, cells)):
        with suppress(TypeError, ValueError):  # too large together, or one cannot be pickled
            return _LIST, [codec.encode(cells)], None
    encoded = []
    for number, cell in enumerate(cells, first):
        try:
            encoded.append(codec.encode(cell))
        except (TypeError, ValueError) as error:
            raise InputError(f"item {number} of read.items(): {error}") from None
    return _CELLS, encoded, None


def _unpack(codec: loops.Codec, form: int, data: list[bytes], zone: datetime.tzinfo | None, rows: slice) -> Any:
    """Return some rows of a chunk's column as a list or as an Arrow array."""
    if form == _LIST:
        return codec.decode(data[0])[rows]
    if form == _CELLS:
        return list(map(codec.decode, data[rows]))
    import pyarrow

    schema, batch = map(pyarrow.py_buffer, data)
    array = pyarrow.ipc.read_record_batch(batch, pyarrow.ipc.read_schema(schema)).column(0)[rows]
    if zone is None:
        return array
    in_utc = loops.cells_of(array.view(pyarrow.timestamp(array.type.unit, "+00:00")))
    return [moment and moment.astimezone(zone) for moment in in_utc]
