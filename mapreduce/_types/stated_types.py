"""Describe a column by its Arrow type, so that an output can give it the same one."""

from functools import lru_cache
from typing import Any

import pyarrow
from pyarrow import types

from .from_arrow import is_any_list
from .kept_fields import KeptField
from .stated_columns import StatedColumn


class _UnusualType(Exception):
    """Raised for a type to which its Python values might not be cast back."""


def stated_column(arrow_type: Any) -> StatedColumn:
    """Return what an Arrow type says of a column. An unusual type says nothing."""
    try:
        return _stated_column(_plain_type(arrow_type))
    except _UnusualType:
        return StatedColumn()


@lru_cache(maxsize=256)
def _stated_column(plain_type: Any) -> StatedColumn:
    if types.is_null(plain_type):
        return StatedColumn(is_certain=True)
    kept_field = KeptField(pyarrow.field("", plain_type), table=None).to_text()
    return StatedColumn(kept_field=kept_field, is_certain=True, is_nested=plain_type.num_fields > 0)


def _plain_type(arrow_type: Any) -> Any:
    """Return a type with the same values, without what only says how Arrow holds them. Every field may be null."""
    if types.is_dictionary(arrow_type):
        return _plain_type(arrow_type.value_type)
    if types.is_string(arrow_type) or types.is_large_string(arrow_type) or types.is_string_view(arrow_type):
        return pyarrow.string()
    if types.is_binary(arrow_type) or types.is_large_binary(arrow_type) or types.is_binary_view(arrow_type):
        return pyarrow.binary()
    if types.is_struct(arrow_type) and arrow_type.num_fields:
        return pyarrow.struct([(field.name, _plain_type(field.type)) for field in arrow_type])
    if types.is_map(arrow_type):
        return pyarrow.map_(_plain_type(arrow_type.key_type), _plain_type(arrow_type.item_type))
    if is_any_list(arrow_type):
        return pyarrow.list_(_plain_type(arrow_type.value_type))
    is_scalar = types.is_primitive(arrow_type) or types.is_decimal(arrow_type) or types.is_fixed_size_binary(arrow_type)
    if (is_scalar and not types.is_interval(arrow_type)) or arrow_type in (pyarrow.null(), pyarrow.uuid()):
        return arrow_type
    raise _UnusualType
