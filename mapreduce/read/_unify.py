"""Find one Arrow schema for files whose schemas differ, and cast their batches to it without loss."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import Any

import pyarrow
from pyarrow import types

from .._types.from_arrow import types_within
from ..errors import InputError
from ._location import RecordLocation

_MOST_DECIMAL128_DIGITS = 38
_WITHOUT_VIEW = {pyarrow.string_view(): pyarrow.string(), pyarrow.binary_view(): pyarrow.binary()}


def unify_schemas(schemas: Sequence[Any]) -> Any:
    """Return a schema that has every column of every schema, with a type that holds all of its values."""
    types_by_name = _types_by_name(schemas)
    widened = [pyarrow.schema(_widened_fields(schema, types_by_name, "")) for schema in schemas]
    try:
        return pyarrow.unify_schemas(widened, promote_options="permissive")
    except pyarrow.ArrowException as error:
        raise InputError(f"the files of read.columns do not fit one schema: {error}. Read them as rows") from None


def _types_by_name(field_lists: Iterable[Any]) -> dict[str, set[Any]]:
    """Return all the types that each field name has in these schemas or structs."""
    types_by_name = defaultdict(set)
    for field in chain.from_iterable(field_lists):
        types_by_name[field.name].add(field.type)
    return types_by_name


def _widened_fields(fields: Any, types_by_name: dict[str, set[Any]], prefix: str) -> list[tuple[str, Any]]:
    return [(field.name, _widened(field.type, types_by_name[field.name], prefix + field.name)) for field in fields]


def _without_dictionary(arrow_type: Any) -> Any:
    if types.is_dictionary(arrow_type):
        return arrow_type.value_type
    return arrow_type


def _widened(arrow_type: Any, all_types: set[Any], path: str) -> Any:
    """Change a type into one that Arrow can unify with all the types that the files have at the same path."""
    if len(all_types - {pyarrow.null()}) <= 1:
        return arrow_type
    arrow_type = _without_dictionary(arrow_type)
    all_types = set(map(_without_dictionary, all_types))
    if types.is_struct(arrow_type):
        return pyarrow.struct(
            _widened_fields(arrow_type, _types_by_name(filter(types.is_struct, all_types)), f"{path}.")
        )
    if types.is_map(arrow_type):
        maps = list(filter(types.is_map, all_types))
        return pyarrow.map_(
            _widened(arrow_type.key_type, {other.key_type for other in maps}, f"{path}.key"),
            _widened(arrow_type.item_type, {other.item_type for other in maps}, f"{path}.value"),
        )
    if _is_list(arrow_type):
        item = _widened(
            arrow_type.value_type, {other.value_type for other in filter(_is_list, all_types)}, f"{path}.item"
        )
        if types.is_fixed_size_list(arrow_type):
            return pyarrow.list_(item, arrow_type.list_size)
        if types.is_large_list(arrow_type):
            return pyarrow.large_list(item)
        return pyarrow.list_(item)
    if types.is_decimal(arrow_type) and any(map(types.is_floating, all_types)):
        raise InputError(f"the column {path} holds both decimals and floats, which would lose digits. Read rows")
    if types.is_decimal(arrow_type) and any(map(types.is_integer, all_types)):
        if arrow_type.precision <= _MOST_DECIMAL128_DIGITS:
            return pyarrow.decimal128(_MOST_DECIMAL128_DIGITS, arrow_type.scale)
        return pyarrow.decimal256(2 * _MOST_DECIMAL128_DIGITS, arrow_type.scale)
    if types.is_timestamp(arrow_type) and arrow_type.tz:
        return pyarrow.timestamp(arrow_type.unit, "UTC")
    return _WITHOUT_VIEW.get(arrow_type, arrow_type)


def _is_list(arrow_type: Any) -> bool:
    """Return whether it is any of Arrow's kinds of list, other than a map."""
    return hasattr(arrow_type, "value_field") and not types.is_map(arrow_type)


def cast_batch(batch: Any, schema: Any, path: str | None) -> Any:
    """Cast a batch to a unified schema. A column that it lacks is null."""
    if batch.schema == schema:
        return batch
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    arrays = []
    for field in schema:
        column = columns.get(field.name)
        try:
            if column is None or types.is_null(column.type):
                arrays.append(pyarrow.nulls(len(batch), field.type))
            elif column.type == field.type:
                arrays.append(column)
            else:
                arrays.append(_without_list_views(column).cast(field.type))
        except pyarrow.ArrowException as error:
            reason = f"the column {field.name} does not fit {field.type}, which other files need ({error})"
            raise InputError(f"{RecordLocation(path)}: {reason}. Read them as rows") from None
    return pyarrow.RecordBatch.from_arrays(arrays, schema=schema)


def _is_list_view(arrow_type: Any) -> bool:
    return bool(types.is_list_view(arrow_type) or types.is_large_list_view(arrow_type))


def _without_list_views(array: Any) -> Any:
    """Rebuild an array with plain lists. Arrow's own cast of a list view gives an array with invalid offsets."""
    if not any(map(_is_list_view, types_within(array.type))):
        return array
    if types.is_struct(array.type):
        children = list(map(_without_list_views, array.flatten()))
        return pyarrow.StructArray.from_arrays(children, [field.name for field in array.type], mask=array.is_null())
    if types.is_map(array.type):
        keys, items = map(_without_list_views, array.values.flatten())
        return pyarrow.MapArray.from_arrays(array.offsets.to_pylist(), keys, items, mask=array.is_null())
    offsets = list(accumulate((length or 0 for length in array.value_lengths().to_pylist()), initial=0))
    return pyarrow.ListArray.from_arrays(offsets, _without_list_views(array.flatten()), mask=array.is_null())
