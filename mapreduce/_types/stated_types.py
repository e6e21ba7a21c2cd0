"""Describe the columns of a Parquet file, so that an output can give them the same types."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import pyarrow
from pyarrow import types

from ..._types.column_types import NULL
from ..._types.from_arrow import is_any_list
from ..._types.kept_fields import KeptField
from ..._types.stated_columns import StatedColumn, StatedColumns


def stated_columns_of(schema: Any, int96_columns: Collection[str]) -> StatedColumns:
    """Return the columns of an Arrow schema. An INT96 column's type is not certain, since it may have nanoseconds."""
    columns = {field.name: _stated_column(field.type) for field in schema}
    for name in int96_columns:
        root = name if name in columns else name.partition(".")[0]
        columns[root] = columns[root].uncertain()
    return columns


@lru_cache(maxsize=256)
def _stated_column(arrow_type: Any) -> StatedColumn:
    plain = _plain_type(arrow_type)
    kind = NULL
    if not types.is_null(plain):
        kind = NULL._replace(kept_field=KeptField(pyarrow.field("", plain), "the output").to_text())
    return StatedColumn(kind, is_certain=True, is_nested=plain.num_fields > 0)


def _plain_type(arrow_type: Any) -> Any:
    """Return a type with the same values, without what only says how Arrow holds them. Every field may be null."""
    if types.is_dictionary(arrow_type):
        return _plain_type(arrow_type.value_type)
    if isinstance(arrow_type, pyarrow.BaseExtensionType) and arrow_type != pyarrow.uuid():
        return _plain_type(arrow_type.storage_type)
    if types.is_large_string(arrow_type) or types.is_string_view(arrow_type):
        return pyarrow.string()
    if types.is_large_binary(arrow_type) or types.is_binary_view(arrow_type):
        return pyarrow.binary()
    if types.is_struct(arrow_type):
        return pyarrow.struct([(field.name, _plain_type(field.type)) for field in arrow_type])
    if types.is_map(arrow_type):
        return pyarrow.map_(_plain_type(arrow_type.key_type), _plain_type(arrow_type.item_type))
    if is_any_list(arrow_type) or types.is_list_view(arrow_type) or types.is_large_list_view(arrow_type):
        return pyarrow.list_(_plain_type(arrow_type.value_type))
    return arrow_type
