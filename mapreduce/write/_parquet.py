"""Parquet as a table's format. pyarrow is needed only once all rows are drafted."""

from collections.abc import Sequence
from typing import Any, BinaryIO

from .._shuffle import loops
from .._values import kinds
from .._values.kinds import Columns
from .._values.schema import Declared
from ._format import Format, PartFile
from ._rows import Row, each_cell


class Parquet(Format):
    """A column that makes folders is left out of the files, since pyarrow refuses a dataset that has it in both."""

    group_bytes = 16 << 20

    def __init__(self, codec: str, schema: dict[str, Declared], partition_by: Sequence[str]) -> None:
        self._codec, self._schema, self._partition_by = codec, schema, partition_by

    def inferred(self, column: str) -> bool:
        return column not in self._schema or self._schema[column].field is None

    def draft(self, row: Row) -> Row:
        if self._partition_by and len(row) == len(self._partition_by):
            raise ValueError("`partition_by` takes all of its columns, which leaves none for the file")
        return row if self._schema else row.copy() if loops.are_plain(row) else each_cell(kinds.captured, row)

    def begin(self, columns: Columns, is_capped: bool) -> None:
        from .._values.tables import Tabulator

        self._whole = Tabulator(columns, self._schema)
        self._in_files = self._whole.without(self._partition_by)

    def convert(self, drafts: list[Any]) -> tuple[Any, int]:
        table = self._in_files.table(drafts)
        return table, table.nbytes + len(table)

    def joined(self, groups: Sequence[Any]) -> Any:
        import pyarrow

        return pyarrow.concat_tables(groups)

    def open(self, file: BinaryIO, folder: str) -> PartFile:
        from ._arrow import ParquetPart

        # The part that stands for no rows is in no folder.
        return ParquetPart(file, (self._in_files if folder else self._whole).schema, self._codec)
