"""Build Arrow tables from captured rows."""

import copy
import json
from collections.abc import Sequence
from typing import Any, Self

import pyarrow

from . import hive, to_arrow
from .column_types import Columns, cells_by_column
from .kept_fields import KeptField
from .schema import ANY, DeclaredType, with_declared_types


class TableBuilder:
    """Builds Arrow tables that all have one `schema`, which it derives from inferred and declared columns."""

    def __init__(self, columns: Columns, declared: dict[str, DeclaredType]) -> None:
        self._declared = declared
        # A column that was declared with a pyarrow type has no entry here, and takes exactly that type.
        self._kinds = {
            name: to_arrow.final_kind(with_declared_types(kind, declared.get(name, ANY)))
            for name, kind in columns.items()
            if declared.get(name, ANY).field is None
        }
        fields = []
        for name in columns:
            if name in self._kinds:
                fields.append((name, to_arrow.type_of(self._kinds[name])))
            else:
                fields.append(declared[name].field)
        self._kept = {name: KeptField.from_text(kind.kept_field) for name, kind in columns.items() if kind.kept_field}
        self.schema = pyarrow.schema(
            self._kept[name].field if name in self._kept else field for name, field in zip(columns, fields, strict=True)
        )

    def without(self, names: Sequence[str]) -> Self:
        """Return a copy that leaves these columns out, and records their types in the schema's metadata.

        This is for the columns whose values are in the names of folders.
        """
        rest = copy.copy(self)
        left_out = {
            name: self._type_name(name) for name in names if name in self.schema.names and name not in self._kept
        }
        if left_out:
            fields = [field for field in self.schema if field.name not in left_out]
            rest.schema = pyarrow.schema(fields, {hive.FOLDER_TYPES_KEY: json.dumps(left_out)})
        return rest

    def _type_name(self, name: str) -> str:
        return (self._kinds.get(name) or self._declared[name]).name.removeprefix("aware ")

    def table(self, rows: list[dict[str, Any]]) -> Any:
        """Return captured rows as a pyarrow Table."""
        arrays = list(map(self.array, self.schema, cells_by_column(rows, self.schema.names)))
        return pyarrow.Table.from_arrays(arrays, schema=self.schema)

    def array(self, field: Any, values: list[Any]) -> Any:
        """Return the captured values of one of the schema's fields as a pyarrow Array."""
        kind = self._kinds.get(field.name)
        if kind is None:
            array = to_arrow.to_typed_array(values, self._declared[field.name].field.type)
        else:
            array = to_arrow.to_array(values, kind)
        if field.name in self._kept:
            return self._kept[field.name].cast(array)
        return array
