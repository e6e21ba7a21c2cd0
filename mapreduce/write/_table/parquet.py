"""The table format for Parquet. It imports pyarrow only in the second pass, since staging rows does not need it."""

from collections.abc import Sequence
from typing import Any, BinaryIO

from ..._native import loops
from ..._types import capture
from ..._types.column_types import Columns
from ..._types.schema import DeclaredType
from ...errors import TaskError
from .._sink import Row, convert_cells
from .format import Group, PartFile, TableFormat, batch_bytes, batch_rows

_MAX_PENDING_ARRAYS = 1 << 14  # each Arrow array takes about 1 KB besides its cells


class ParquetFormat(TableFormat):
    """Converts batches of rows to Arrow tables, and writes those as row groups.

    The columns of `partition_by` are left out of the files, since pyarrow refuses a dataset that has a column both in
    its folders' names and in its files.
    """

    group_bytes = 16 << 20

    def __init__(self, compression: str, schema: dict[str, DeclaredType], partition_by: Sequence[str]) -> None:
        super().__init__()
        self._compression = compression
        self._schema = schema
        self._partition_by = partition_by
        self.is_inferred = self._lacks_arrow_type

    def _lacks_arrow_type(self, column: str) -> bool:
        """Return whether the user's schema leaves the exact Arrow type of a column open."""
        return column not in self._schema or self._schema[column].field is None

    def stage_row(self, row: Row) -> Row:
        if self._partition_by and len(row) == len(self._partition_by):
            raise ValueError("`partition_by` takes all of its columns, which leaves none for the file")
        if self._schema:  # the sink made a copy when it fitted the row to the schema
            return row
        if loops.are_plain(row):
            return row.copy()
        return convert_cells(_copy_cell, row)

    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        from ..._types.from_arrow import types_within
        from ..._types.tables import TableBuilder

        self._all_columns = TableBuilder(columns, self._schema)
        self._stored_columns = self._all_columns.without(self._partition_by)
        for field in self._stored_columns.schema:
            if _count_levels(field.type) > capture.MAX_PARQUET_LEVELS:
                raise TaskError(f"the column {field.name} is {capture.TOO_DEEP}")
        arrays = sum(1 for field in self._stored_columns.schema for _ in types_within(field.type)) or 1
        self.min_batch_bytes = batch_bytes(arrays)
        self.max_batch_rows = batch_rows(arrays)
        self.max_pending_batches = max(2, _MAX_PENDING_ARRAYS // arrays)

    def convert(self, staged_rows: list[Any]) -> tuple[Group, int]:
        table = self._stored_columns.table(staged_rows)
        return table, table.get_total_buffer_size() + len(table)

    def concatenate(self, groups: Sequence[Group]) -> Group:
        import pyarrow

        return pyarrow.concat_tables(groups)

    def compact(self, groups: Sequence[Group]) -> Group:
        import pyarrow

        from ..._types.from_arrow import has_dictionary

        table = self.concatenate(groups)
        columns = []
        for column in table.columns:
            if has_dictionary(column.type):  # the union of several dictionaries may not fit their index type
                columns.append(column)
            else:
                columns.append(column.combine_chunks())
        return pyarrow.Table.from_arrays(columns, schema=table.schema)

    def open(self, file: BinaryIO, folder: str) -> PartFile:
        from .parquet_file import ParquetPart

        # A partitioned table with no rows has one empty part, which is in no folder and so must name all columns.
        columns = self._stored_columns if folder else self._all_columns
        return ParquetPart(file, columns.schema, self._compression)


def _copy_cell(cell: Any) -> Any:
    """Copy a cell as plain types. Raise if it is nested too deeply for Parquet."""
    return capture.captured(cell, capture.MAX_PARQUET_LEVELS)


def _count_levels(arrow_type: Any) -> int:
    """Count the levels that a type takes in a Parquet schema, above its deepest leaf."""
    from pyarrow import types

    if not arrow_type.num_fields:
        return 0
    deepest = max(_count_levels(arrow_type.field(index).type) for index in range(arrow_type.num_fields))
    if types.is_struct(arrow_type) or types.is_map(arrow_type):  # a map's one field is a struct, which adds its second
        return deepest + 1
    return deepest + 2
