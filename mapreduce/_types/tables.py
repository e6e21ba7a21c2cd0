"""Build Arrow tables of one schema from captured rows, or from columns."""

import copy
import json
from collections.abc import Sequence
from typing import Any, Self

import pyarrow

from . import hive, to_arrow
from .casting import cast_array
from .column_types import Columns, cells_by_column
from .from_arrow import values_of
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
                fields.append(pyarrow.field(name, to_arrow.type_of(self._kinds[name])))
            else:
                fields.append(declared[name].field)
        self._types = {name: field.type for name, field in zip(columns, fields, strict=True)}  # before any kept field
        self._kept = {
            name: KeptField.from_text(kind.kept_field, name) for name, kind in columns.items() if kind.kept_field
        }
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
        names = self.schema.names
        return self.table_of_columns(dict(zip(names, cells_by_column(rows, names), strict=True)), len(rows))

    def table_of_columns(self, columns: dict[str, Any], count: int) -> Any:
        """Return `count` rows as a pyarrow Table. A column is a list of captured cells, an Arrow array, or absent."""
        nulls = pyarrow.nulls(count)
        arrays = [self.array(name, columns.get(name, nulls)) for name in self.schema.names]
        return pyarrow.Table.from_arrays(arrays, schema=self.schema)

    def array(self, name: str, column: Any) -> Any:
        """Return a list of captured cells, or an Arrow array, with the type of one of the schema's fields."""
        if name not in self._kept:
            return self._typed_array(name, column)
        kept = self._kept[name]
        is_final = (
            isinstance(column, pyarrow.Array)
            and column.type == kept.field.type
            and not column.type.num_fields
            and not pyarrow.types.is_dictionary(column.type)  # whose unused entries must not be written
        )
        return kept.cast(column if is_final else self._typed_array(name, column))

    def _typed_array(self, name: str, column: Any) -> Any:
        if isinstance(column, pyarrow.Array):
            array = cast_array(column, self._types[name])
            if array is not None:
                return array
            column = values_of(column)
        if name in self._kinds:
            return to_arrow.to_array(column, self._kinds[name])
        return to_arrow.to_typed_array(column, self._types[name])
