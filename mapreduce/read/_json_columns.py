"""Hold a block of JSON Lines as columns, for `read.columns`. The compiled scanner has divided it into cells."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._encoding import tags
from .._native import loops
from .._types.column_types import Columns, call_for_field, infer_kind
from .._types.schema import DeclaredType
from ._checked_rows import fit_column

if TYPE_CHECKING:
    from .._types.tables import TableBuilder

# The Arrow types whose buffers the scanner can fill.
_KINDS = {"int64": tags.SIGNED, "double": tags.REALS, "bool": tags.BITS, "string": tags.TEXTS}
# For each declared type, the JSON values that need no parsing. Those are checked by their samples alone.
_TAKEN_AS_THEY_ARE: dict[str, set[type]] = {"bool": {bool}, "int": {int}, "float": {int, float}, "str": {str}}
_EXACT_IN_A_FLOAT = range(-(2**53), 2**53 + 1)


def scan_columns(data: bytes, wanted: Collection[str] | None, constants: Mapping[str, object]) -> "JsonColumns | None":
    """Return the wanted columns of a block, or None if it must be read as rows. A `wanted` of None means all."""
    from msgspec.json import decode

    cells = loops.JsonCells(data, None if wanted is None else {*wanted, *constants}, decode)
    if not cells.is_scanned or not constants.keys().isdisjoint(cells.names()):
        return None
    return JsonColumns(cells, constants)


class JsonColumns:
    """The columns of one block. `constants` are those that folders give, none of which a line may have."""

    def __init__(self, cells: Any, constants: Mapping[str, object]) -> None:
        self._cells = cells
        self._count: int = cells.count
        self.names: list[str] = cells.names()
        self.names[cells.first_width : cells.first_width] = constants  # where they first occur in the rows
        self._lists = {name: [value] * self._count for name, value in constants.items()}  # which are not in the cells
        self._samples: dict[str, list[Any]] = {}  # of the columns that have been fitted, but are still in the cells

    def __len__(self) -> int:
        return self._count

    def fit(self, declared: Mapping[str, DeclaredType]) -> None:
        """Convert the declared columns to their types. Raise as `fit_column` does if a value does not fit."""
        self.names = list(declared)
        for name, declared_type in declared.items():
            samples = self._samples_of(name)
            if name not in self._lists and _needs_no_conversion(samples, declared_type):
                self._samples[name] = fit_column(name, samples, declared_type)
            else:
                self._lists[name] = fit_column(name, self._values_of(name), declared_type)

    def kinds(self) -> Columns:
        """Return the kind of each column. Raise SchemaConflict if one has none."""
        return {name: call_for_field(name, infer_kind, self._samples_of(name)) for name in self.names}

    def record_batch(self, builder: "TableBuilder", fields: Sequence[Any]) -> Any:
        """Return a RecordBatch of these fields of the builder's schema."""
        import pyarrow

        return pyarrow.RecordBatch.from_arrays(list(self._arrays(builder, fields)), schema=pyarrow.schema(fields))

    def _arrays(self, builder: "TableBuilder", fields: Sequence[Any]) -> Iterator[Any]:
        import pyarrow

        present = set(self.names)
        for field in fields:
            kind = _KINDS.get(str(field.type))
            if field.name not in present or pyarrow.types.is_null(field.type):
                yield pyarrow.nulls(self._count, field.type)
            elif kind and field.name not in self._lists and (buffers := self._cells.buffers(field.name, kind)):
                yield pyarrow.Array.from_buffers(field.type, self._count, list(map(pyarrow.py_buffer, buffers)))
            else:
                yield builder.array(field.name, self._values_of(field.name))

    def _values_of(self, name: str) -> list[Any]:
        return self._lists.get(name) or self._cells.values(name)

    def _samples_of(self, name: str) -> list[Any]:
        return self._lists.get(name) or self._samples.get(name) or self._cells.samples(name)


def _needs_no_conversion(samples: list[Any], declared: DeclaredType) -> bool:
    """Return whether a column's values are of its declared type already, and all fit it if their samples do."""
    if not set(map(type, samples)) <= {type(None), *_TAKEN_AS_THEY_ARE.get(declared.name, ())}:
        return False
    if declared.name != "float":
        return True
    is_double = declared.detail in (None, 64)
    return is_double and all(sample in _EXACT_IN_A_FLOAT for sample in samples if type(sample) is int)
