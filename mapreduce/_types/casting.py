"""Give an Arrow array another type that is known to hold all of its values, without making Python objects."""

from array import array as c_array
from itertools import accumulate
from typing import Any

import pyarrow
from pyarrow import types

from .from_arrow import as_list_of_entries, is_any_list


def cast_array(array: Any, target: Any) -> Any | None:
    """Return an array as the type `target`, or None if that changes its shape or Arrow has no such cast.

    A struct's fields are matched by name, and those that it lacks become null.
    """
    try:
        return _cast(array, target)
    except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError, pyarrow.ArrowTypeError):
        return None


def _cast(array: Any, target: Any) -> Any:
    source = array.type
    if source.equals(target) and not (types.is_list(source) and array.null_count):
        return array
    if array.null_count == len(array):
        return pyarrow.nulls(len(array), target)
    if types.is_dictionary(source):
        return _cast(array.dictionary_decode(), target)
    if types.is_struct(source) and types.is_struct(target):
        return _cast_struct(array, target)
    if types.is_map(source) and types.is_map(target):
        return _cast_map(array, target)
    if is_any_list(source) and is_any_list(target):
        return _cast_list(array, target)
    if source.num_fields or target.num_fields:
        raise pyarrow.ArrowNotImplementedError("the shapes differ")
    if types.is_integer(source) and types.is_decimal(target):  # Arrow wants room for any integer of the source's type
        array = array.cast(pyarrow.decimal128(20, 0))
    return array.cast(target)


def _cast_struct(array: Any, target: Any) -> Any:
    given = dict(zip(array.type.names, array.flatten(), strict=True))
    absent = pyarrow.nulls(len(array))
    fields = [_cast(given.get(field.name, absent), field.type) for field in target]
    return pyarrow.StructArray.from_arrays(fields, fields=list(target), mask=array.is_null())


def _cast_list(array: Any, target: Any) -> Any:
    lists = array.cast(pyarrow.list_(array.type.value_field))
    offsets, items = _offsets_and_items(lists)
    cast_items = _cast(items, target.value_type)
    list_type = pyarrow.list_(target.value_field)
    return pyarrow.ListArray.from_arrays(offsets, cast_items, list_type, mask=lists.is_null()).cast(target)


def _cast_map(array: Any, target: Any) -> Any:
    offsets, entries = _offsets_and_items(as_list_of_entries(array))
    keys, values = entries.flatten()
    cast_keys, cast_values = _cast(keys, target.key_type), _cast(values, target.item_type)
    return pyarrow.MapArray.from_arrays(offsets, cast_keys, cast_values, target, mask=array.is_null())


def _offsets_and_items(lists: Any) -> tuple[Any, Any]:
    """Return offsets that start at 0, and the items. A null list gets none, or pyarrow 24 could not write it."""
    lengths = [length or 0 for length in lists.value_lengths().to_pylist()]
    offsets = pyarrow.py_buffer(c_array("i", accumulate(lengths, initial=0)))
    return pyarrow.Array.from_buffers(pyarrow.int32(), len(lists) + 1, [None, offsets]), lists.flatten()
