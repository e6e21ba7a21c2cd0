"""Captured rows as Arrow tables."""

import copy
import json
from collections.abc import Sequence
from typing import Any, Self

import pyarrow

from . import hive, to_arrow
from .column_types import Columns, cells_by_column
from .schema import ANY, DeclaredType, completed


class Tabulator:
    def __init__(self, columns: Columns, declared: dict[str, DeclaredType]) -> None:
        self._declared = declared
        self._kinds = {
            name: to_arrow.settled(completed(kind, declared.get(name, ANY)))
            for name, kind in columns.items()
            if declared.get(name, ANY).field is None
        }
        self.schema = pyarrow.schema(
            (name, to_arrow.type_of(self._kinds[name])) if name in self._kinds else declared[name].field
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

    def table(self, rows: list[dict[str, Any]]) -> Any:
        arrays = []
        for field, values in zip(self.schema, cells_by_column(rows, self.schema.names), strict=True):
            kind = self._kinds.get(field.name)
            arrays.append(
                to_arrow.to_typed_array(values, field.type) if kind is None else to_arrow.to_array(values, kind)
            )
        return pyarrow.Table.from_arrays(arrays, schema=self.schema)
