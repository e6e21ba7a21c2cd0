"""The table format for Parquet. It imports pyarrow only where there are rows, since the caller has no need of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from ..._encoding import columns as emitted_columns
from ..._fs import files
from ..._types import capture, column_types
from ..._types.column_types import Columns
from ..._types.schema import DeclaredType
from ...errors import TaskError
from .._sink import Row
from .format import Group, PartFile, TableFormat, batch_rows

if TYPE_CHECKING:
    from .column_batch import ColumnBatch

_CELL_BYTES = 8
_MAX_PENDING_ARRAYS = 1 << 14  # each Arrow array takes about 1 KB besides its cells


class ParquetFormat(TableFormat):
    """Stages rows as Arrow arrays, casts those to the table's schema, and writes them as row groups.

    The columns of `partition_by` are left out of the files, since pyarrow refuses a dataset that has a column both in
    its folders' names and in its files.
    """

    plain_cells = capture.PLAIN_CELLS
    group_bytes = 16 << 20

    def __init__(self, compression: str, schema: dict[str, DeclaredType], partition_by: Sequence[str]) -> None:
        self._compression = compression
        self._schema = schema
        self._partition_by = partition_by

    def stage_cell(self, cell: Any) -> Any:
        if self._schema:  # it was captured when it was fitted to the schema
            return cell
        return capture.captured(cell, capture.MAX_PARQUET_LEVELS)

    def check_columns(self, row: Row) -> None:
        if self._partition_by and len(row) == len(self._partition_by):
            raise ValueError("`partition_by` takes all of its columns, which leaves none for the file")

    def takes_array(self, column: Any) -> bool:
        return emitted_columns.is_array(column)

    def kinds_of(self, columns: dict[str, list[Any]]) -> Columns:
        return {
            name: column_types.call_for_field(name, column_types.infer_kind, cells)
            for name, cells in columns.items()
            if self._is_inferred(name)
        }

    def _is_inferred(self, name: str) -> bool:
        """Return whether the user's schema leaves the exact Arrow type of a column open."""
        return name not in self._schema or self._schema[name].field is None

    def pack(self, columns: dict[str, Any], count: int) -> tuple["ColumnBatch", Columns]:
        from ..._types.array_kinds import kind_of_array
        from .column_batch import ColumnBatch

        packed: dict[str, Any] = {}
        kinds: Columns = {}
        for name, column in columns.items():
            array = self._as_array(name, column)
            kind = None if array is None else kind_of_array(array)
            if kind is None:
                if not isinstance(column, list):
                    column = list(map(self.stage_cell, emitted_columns.as_list(column)))
                packed[name] = column
                kinds |= self.kinds_of({name: column})
                continue
            if kind != column_types.NULL:
                packed[name] = array
            if self._is_inferred(name):
                kinds[name] = kind
        return ColumnBatch(packed, count), kinds

    def _as_array(self, name: str, column: Any) -> Any | None:
        """Return a column as an Arrow array, or None if it must be staged as Python objects."""
        import pyarrow

        from . import arrays, coded_text

        if isinstance(column, list):
            if name in self._schema and _has_map(self._schema[name]):  # a struct would not tell None from no entry
                return None
            return arrays.array_of_cells(column)
        if not isinstance(column, pyarrow.Array):
            return arrays.array_of_numpy(column)
        column.validate(full=True)
        if coded_text.is_coded(column):
            return coded_text.in_smallest_form(column)
        return emitted_columns.without_views(column)

    def load(self, data: bytes) -> "ColumnBatch":
        from .column_batch import ColumnBatch

        return ColumnBatch.from_bytes(data)

    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        from ..._types.from_arrow import types_within
        from ..._types.tables import TableBuilder
        from .coded_text import CodedTableBuilder
        from .parquet_file import DictionaryChoice

        self._all_columns = TableBuilder(columns, self._schema)
        self._stored_columns = self._all_columns.without(self._partition_by)
        for field in self._stored_columns.schema:
            if _count_levels(field.type) > capture.MAX_PARQUET_LEVELS:
                raise TaskError(f"the column {field.name} is {capture.TOO_DEEP}")
        arrays = sum(1 for field in self._stored_columns.schema for _ in types_within(field.type)) or 1
        self._arrays = arrays
        self.max_batch_rows = batch_rows(arrays)
        self.max_pending_batches = max(2, _MAX_PENDING_ARRAYS // arrays)
        self._dictionaries = DictionaryChoice()
        self._tables = CodedTableBuilder(self._stored_columns)

    def convert(self, batch: "ColumnBatch") -> tuple[Group, int]:
        table = self._tables.table_of(batch.columns, len(batch))
        # Columns of nulls may share one buffer now, but each takes its own once batches are compacted.
        return table, max(table.get_total_buffer_size(), _CELL_BYTES * self._arrays * len(table))

    def concatenate(self, groups: Sequence[Group]) -> Group:
        import pyarrow

        return pyarrow.concat_tables(groups)

    def compact(self, groups: Sequence[Group]) -> Group:
        import pyarrow

        from ..._types.from_arrow import has_dictionary

        table = self.concatenate(groups)
        columns = []
        for name, column in zip(table.schema.names, table.columns, strict=True):
            # The union of several dictionaries may not fit the index type that the user declared.
            if has_dictionary(column.type) and name not in self._tables.coded_names:
                columns.append(column)
            else:
                columns.append(column.combine_chunks())
        return pyarrow.Table.from_arrays(columns, schema=table.schema)

    def open(self, file: BinaryIO, folder: str, *, is_continuation: bool = False) -> PartFile:
        from .parquet_file import ParquetPart

        # A partitioned table with no rows has one empty part, which is in no folder and so must name all columns.
        columns = self._stored_columns if folder else self._all_columns
        return ParquetPart(file, columns.schema, self._compression, self._dictionaries)

    def concatenate_fragments(self, fragments: Sequence[tuple[str, int]], file: files.NewFile) -> None:
        from .parquet_concat import concatenate_files

        concatenate_files(fragments, file)


def _has_map(declared: DeclaredType) -> bool:
    return declared.name == "map" or any(map(_has_map, declared.parts.values()))


def _count_levels(arrow_type: Any) -> int:
    """Count the levels that a type takes in a Parquet schema, above its deepest leaf."""
    from pyarrow import types

    if not arrow_type.num_fields:
        return 0
    deepest = max(_count_levels(arrow_type.field(index).type) for index in range(arrow_type.num_fields))
    if types.is_struct(arrow_type) or types.is_map(arrow_type):  # a map's one field is a struct, which adds its second
        return deepest + 1
    return deepest + 2
