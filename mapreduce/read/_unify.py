"""One Arrow schema for files whose schemas differ, and batches cast to it without loss."""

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


def unified(schemas: Sequence[Any]) -> Any:
    """Return a schema that has every column of every schema, with a type that holds all of its values."""
    types_by_name = _types_by_name(schemas)
    widened = [pyarrow.schema(_widened_fields(schema, types_by_name, "")) for schema in schemas]
    try:
        return pyarrow.unify_schemas(widened, promote_options="permissive")
    except pyarrow.ArrowException as error:
        raise InputError(f"the files of read.columns do not fit one schema: {error}. Read them as rows") from None


def _types_by_name(field_lists: Iterable[Any]) -> dict[str, set[Any]]:
    types_by_name = defaultdict(set)
    for field in chain.from_iterable(field_lists):
        types_by_name[field.name].add(field.type)
    return types_by_name


def _widened_fields(fields: Any, types_by_name: dict[str, set[Any]], prefix: str) -> list[tuple[str, Any]]:
    return [(field.name, _widened(field.type, types_by_name[field.name], prefix + field.name)) for field in fields]


def _decoded(arrow_type: Any) -> Any:
    return arrow_type.value_type if types.is_dictionary(arrow_type) else arrow_type


def _widened(given: Any, all_types: set[Any], path: str) -> Any:
    """Change a type into one that Arrow can unify with all the types that the files have at the same path."""
    if len(all_types - {pyarrow.null()}) <= 1:
        return given
    given, all_types = _decoded(given), set(map(_decoded, all_types))
    if types.is_struct(given):
        return pyarrow.struct(_widened_fields(given, _types_by_name(filter(types.is_struct, all_types)), f"{path}."))
    if types.is_map(given):
        maps = list(filter(types.is_map, all_types))
        return pyarrow.map_(
            _widened(given.key_type, {other.key_type for other in maps}, f"{path}.key"),
            _widened(given.item_type, {other.item_type for other in maps}, f"{path}.value"),
        )
    if _is_list(given):
        item = _widened(given.value_type, {other.value_type for other in filter(_is_list, all_types)}, f"{path}.item")
        if types.is_fixed_size_list(given):
            return pyarrow.list_(item, given.list_size)
        return pyarrow.large_list(item) if types.is_large_list(given) else pyarrow.list_(item)
    if types.is_decimal(given) and any(map(types.is_floating, all_types)):
        raise InputError(f"the column {path} holds both decimals and floats, which would lose digits. Read rows")
    if types.is_decimal(given) and any(map(types.is_integer, all_types)):
        if given.precision <= _MOST_DECIMAL128_DIGITS:
            return pyarrow.decimal128(_MOST_DECIMAL128_DIGITS, given.scale)
        return pyarrow.decimal256(2 * _MOST_DECIMAL128_DIGITS, given.scale)
    if types.is_timestamp(given) and given.tz:
        return pyarrow.timestamp(given.unit, "UTC")
    return _WITHOUT_VIEW.get(given, given)


def _is_list(arrow_type: Any) -> bool:
    return hasattr(arrow_type, "value_field") and not types.is_map(arrow_type)


def conformed(batch: Any, schema: Any, path: str | None) -> Any:
    """Cast a batch to a unified schema. A column that it lacks is null."""
    if batch.schema == schema:
        return batch
    arrays, columns = [], dict(zip(batch.schema.names, batch.columns, strict=True))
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
            why = f"the column {field.name} does not fit {field.type}, which other files need ({error})"
            raise InputError(f"{RecordLocation(path)}: {why}. Read them as rows") from None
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
