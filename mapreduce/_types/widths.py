"""Carry the widths of the numbers in the columns of an `emit_many` through to a Parquet output.

Rows hold Python's ints and floats, which have no width. So each value goes to such an output as the tuple
`(SourceWidths, value)`, and the output narrows the kinds that it infers from those rows.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from .column_types import NARROW_NUMBERS, NULL, ColumnKind

_ARROW_FLOATS = {"halffloat": "float16", "float": "float32"}


class SourceWidths(NamedTuple):
    """Holds the kinds of the key column and the value column of one call to `emit_many`."""

    text: str  # the two kinds as JSON, which is quick to copy and compare for each row

    def kinds(self) -> tuple[ColumnKind, ColumnKind]:
        """Return the kind of the keys and the kind of the values."""
        of_keys, of_values = json.loads(self.text)
        return ColumnKind.from_json(of_keys), ColumnKind.from_json(of_values)


def widths_of(keys: Any, values: Any) -> SourceWidths | None:
    """Describe two columns. Return None if they have only the widths that Python's numbers get anyway."""
    kinds = _kind_of_column(keys), _kind_of_column(values)
    if kinds == (NULL, NULL):
        return None
    return SourceWidths(json.dumps(kinds))


def with_source_widths(inferred: ColumnKind, source: ColumnKind) -> ColumnKind:
    """Give a kind that was inferred from Python values the widths of the column that they came from."""
    if source.name in ("int", "float") and inferred.name in (source.name, "null"):
        return source._replace(low=inferred.low, high=inferred.high)
    if inferred.name != source.name:
        return inferred
    parts = {name: with_source_widths(part, source.parts.get(name, NULL)) for name, part in inferred.parts.items()}
    return inferred._replace(parts=parts)


def _container(name: str, parts: dict[str, ColumnKind]) -> ColumnKind:
    """Return the kind of a container with these parts, or NULL if none of them holds a narrow number."""
    if all(part == NULL for part in parts.values()):
        return NULL
    return ColumnKind(name, parts=parts)


def _kind_of_column(column: Any) -> ColumnKind:
    """Return the column's kind, with NULL in place of every part that holds no narrow number."""
    library = type(column).__module__.partition(".")[0]
    if isinstance(column, tuple):
        return _container("tuple", {str(index): _kind_of_column(part) for index, part in enumerate(column)})
    if isinstance(column, Mapping):
        return _container("dict", {name: _kind_of_column(part) for name, part in column.items() if type(name) is str})
    if library == "polars" and hasattr(column, "dtype"):
        return _kind_of_arrow(column.head(0).to_arrow().type)
    if library == "pyarrow" and hasattr(column, "schema"):
        return _kind_of_fields(column.schema)
    if library == "pyarrow" and hasattr(column, "type"):
        return _kind_of_arrow(column.type)
    dtype = getattr(column, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):
        return _kind_of_arrow(dtype.pyarrow_dtype)  # type: ignore[union-attr]
    # NumPy, pandas and torch spell one type uint8, UInt8 and torch.uint8.
    kind = NARROW_NUMBERS.get(str(getattr(dtype, "name", dtype)).lower().removeprefix("torch."), NULL)
    for _ in range(1, getattr(column, "ndim", 1)):
        kind = _container("list", {"item": kind})
    return kind


def _kind_of_fields(fields: Any) -> ColumnKind:
    return _container("dict", {field.name: _kind_of_arrow(field.type) for field in fields})


def _kind_of_arrow(arrow_type: Any) -> ColumnKind:
    from pyarrow import types

    if hasattr(arrow_type, "storage_type"):
        return _kind_of_arrow(arrow_type.storage_type)
    if types.is_struct(arrow_type):
        return _kind_of_fields(arrow_type)
    if types.is_map(arrow_type):
        entry = {"0": _kind_of_arrow(arrow_type.key_type), "1": _kind_of_arrow(arrow_type.item_type)}
        return _container("list", {"item": _container("tuple", entry)})
    if hasattr(arrow_type, "value_field"):
        return _container("list", {"item": _kind_of_arrow(arrow_type.value_type)})
    if hasattr(arrow_type, "value_type"):  # dictionary or run-end encoding
        return _kind_of_arrow(arrow_type.value_type)
    return NARROW_NUMBERS.get(_ARROW_FLOATS.get(str(arrow_type), str(arrow_type)), NULL)
