"""Parquet as a table's format. pyarrow is needed only once all rows are drafted."""

from collections.abc import Sequence
from typing import Any, BinaryIO

from ..._native import loops
from ..._types import column_types
from ..._types.column_types import Columns
from ..._types.schema import DeclaredType
from ...errors import TaskError
from .format import Format, PartFile, batch_bytes, batch_rows
from .rows import Row, each_cell

_MOST_HELD_ARRAYS = 1 << 14  # each takes about 1 KB besides its cells


class Parquet(Format):
    """A column that makes folders is left out of the files, since pyarrow refuses a dataset that has it in both."""

    group_bytes = 16 << 20

    def __init__(self, codec: str, schema: dict[str, DeclaredType], partition_by: Sequence[str]) -> None:
        self._codec, self._schema, self._partition_by = codec, schema, partition_by

    def inferred(self, column: str) -> bool:
        return column not in self._schema or self._schema[column].field is None

    def draft(self, row: Row) -> Row:
        if self._partition_by and len(row) == len(self._partition_by):
            raise ValueError("`partition_by` takes all of its columns, which leaves none for the file")
        if self._schema:
            return row
        return row.copy() if loops.are_plain(row) else each_cell(_captured, row)

    def begin(self, columns: Columns, is_capped: bool) -> None:
        from ..._types.from_arrow import types_within
        from ..._types.tables import Tabulator

        self._whole = Tabulator(columns, self._schema)
        self._in_files = self._whole.without(self._partition_by)
        for field in self._in_files.schema:
            if _levels_of(field.type) > column_types.MOST_PARQUET_LEVELS:
                raise TaskError(f"the column {field.name} is {column_types.TOO_DEEP}")
        arrays = sum(1 for field in self._in_files.schema for _ in types_within(field.type)) or 1
        self.least_batch_bytes = batch_bytes(arrays)
        self.most_batch_rows = batch_rows(arrays)
        self.most_held_batches = max(2, _MOST_HELD_ARRAYS // arrays)

    def convert(self, staged_runs: list[Any]) -> tuple[Any, int]:
        table = self._in_files.table(staged_runs)
        return table, table.get_total_buffer_size() + len(table)

    def joined(self, groups: Sequence[Any]) -> Any:
        import pyarrow

        return pyarrow.concat_tables(groups)

    def compacted(self, groups: Sequence[Any]) -> Any:
        import pyarrow

        from ..._types.from_arrow import has_dictionary

        table = self.joined(groups)
        # The union of several dictionaries may not fit their index type.
        columns = [column if has_dictionary(column.type) else column.combine_chunks() for column in table.columns]
        return pyarrow.Table.from_arrays(columns, schema=table.schema)

    def open(self, file: BinaryIO, folder: str) -> PartFile:
        from .parquet_file import ParquetPart

        # The part that stands for no rows is in no folder.
        return ParquetPart(file, (self._in_files if folder else self._whole).schema, self._codec)


def _captured(cell: Any) -> Any:
    return column_types.captured(cell, column_types.MOST_PARQUET_LEVELS)


def _levels_of(arrow_type: Any) -> int:
    """Count the levels that a type takes in a Parquet schema, above its deepest leaf."""
    from pyarrow import types

    if not arrow_type.num_fields:
        return 0
    deepest = max(_levels_of(arrow_type.field(index).type) for index in range(arrow_type.num_fields))
    if types.is_struct(arrow_type) or types.is_map(arrow_type):  # a map's one field is a struct, which adds its second
        return deepest + 1
    return deepest + 2
