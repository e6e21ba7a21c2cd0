"""Captured rows as Arrow tables, and those as Parquet files."""

import copy
import json
from collections.abc import Sequence
from typing import Any, BinaryIO, Self

import pyarrow

from .._values import arrow, hive
from .._values.schema import ANY, Declared, completed
from ._format import Columns, PartFile
from ._rows import Row

_OFFSETS = 32  # bytes by which a column's entry in the footer may grow, when it lies further into a file


class Batches:
    def __init__(self, columns: Columns, declared: dict[str, Declared]) -> None:
        self._declared = declared
        self._kinds = {
            name: arrow.settled(completed(kind, declared.get(name, ANY)))
            for name, kind in columns.items()
            if declared.get(name, ANY).field is None
        }
        self.schema = pyarrow.schema(
            (name, arrow.type_of(self._kinds[name])) if name in self._kinds else declared[name].field
            for name in columns
        )

    def without(self, names: Sequence[str]) -> Self:
        """Their types go in a note."""
        rest = copy.copy(self)
        if left_out := {name: self._type_name(name) for name in names if name in self.schema.names}:
            fields = [field for field in self.schema if field.name not in left_out]
            rest.schema = pyarrow.schema(fields, {hive.NOTE: json.dumps(left_out)})
        return rest

    def _type_name(self, name: str) -> str:
        return (self._kinds.get(name) or self._declared[name]).name.removeprefix("aware ")

    def table(self, rows: list[Row]) -> Any:
        arrays = []
        for name, field in zip(self.schema.names, self.schema, strict=True):
            values, kind = [row.get(name) for row in rows], self._kinds.get(name)
            arrays.append(arrow.to_typed_array(values, field.type) if kind is None else arrow.to_array(values, kind))
        return pyarrow.Table.from_arrays(arrays, schema=self.schema)


class ParquetPart(PartFile):
    def __init__(self, file: BinaryIO, schema: Any, codec: str) -> None:
        self._schema, self._codec = schema, codec
        self._writer = self._new_writer(file)
        self._empty_size = 0

    def _new_writer(self, file: Any) -> Any:
        from pyarrow.parquet import ParquetWriter

        return ParquetWriter(file, self._schema, compression=self._codec, write_page_checksum=True)

    def _written(self, rows: Any) -> tuple[int, int]:
        """The size and the leaf columns of a file that held just these."""
        with self._new_writer(counter := pyarrow.MockOutputStream()) as writer:
            if rows is not None:
                writer.write_table(rows)
        return counter.size(), writer.writer.metadata.num_columns

    def empty_size(self) -> int:
        self._empty_size = self._written(None)[0]
        return self._empty_size

    def trial(self, rows: Any) -> tuple[Any, int]:
        size, leaves = self._written(rows)
        return rows, size - self._empty_size + _OFFSETS * (leaves + 1)

    def add(self, rows: Any) -> None:
        self._writer.write_table(rows)

    def close(self) -> None:
        self._writer.close()
