"""Convert any Arrow array to Python values, and inspect nested Arrow types."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any

import pyarrow
from pyarrow import types

from . import nanos
from .maps import MapEntries


def types_within(arrow_type: Any) -> Iterator[Any]:
    """Yield a type and every type that is nested in it."""
    yield arrow_type
    if types.is_dictionary(arrow_type):
        yield from types_within(arrow_type.value_type)
    elif isinstance(arrow_type, pyarrow.BaseExtensionType):
        yield from types_within(arrow_type.storage_type)
    else:
        for index in range(arrow_type.num_fields):
            yield from types_within(arrow_type.field(index).type)


def has_nanoseconds(arrow_type: Any) -> bool:
    """Return whether a type has times in nanoseconds, at any depth."""
    return any(getattr(inner, "unit", None) == "ns" for inner in types_within(arrow_type))


def has_dictionary(arrow_type: Any) -> bool:
    """Return whether a type is dictionary-encoded, at any depth."""
    return any(map(types.is_dictionary, types_within(arrow_type)))


def is_any_list(arrow_type: Any) -> bool:
    """Return whether a type is a list, a large list or a list of fixed size."""
    return bool(types.is_list(arrow_type) or types.is_large_list(arrow_type) or types.is_fixed_size_list(arrow_type))


def as_list_of_entries(maps: Any) -> Any:
    """Return an array of maps as lists of structs, which have more of pyarrow's methods."""
    list_type = pyarrow.list_(maps.type.field(0))
    return pyarrow.Array.from_buffers(
        list_type, len(maps), maps.buffers()[:2], offset=maps.offset, children=[maps.values]
    )


def repeated_name(fields: Iterable[Any]) -> str | None:
    """Return the dotted path of a name that two fields share, at any depth. A dict could hold only one of them."""
    fields = list(fields)
    for name, count in Counter(field.name for field in fields).items():
        if count > 1:
            return str(name)
    for field in fields:
        if field.type.num_fields:
            inner = repeated_name(map(field.type.field, range(field.type.num_fields)))
            if inner is not None:
                return f"{field.name}.{inner}"
    return None


def values_of(array: Any) -> list[Any]:
    """Convert an array as `to_pylist` does, except for maps and for times in nanoseconds.

    A map becomes `MapEntries`. pyarrow's own nanosecond times are pandas' if that is installed, and else an error.
    """
    arrow_type = array.type
    if not has_nanoseconds(arrow_type) and not any(map(types.is_map, types_within(arrow_type))):
        return array.to_pylist()  # type: ignore[no-any-return]
    if isinstance(array, pyarrow.ChunkedArray):
        return list(chain.from_iterable(map(values_of, array.chunks)))
    if not len(array):
        return []
    if isinstance(arrow_type, pyarrow.BaseExtensionType):
        return values_of(array.storage)
    if types.is_dictionary(arrow_type):
        return values_of(array.dictionary_decode())
    if types.is_run_end_encoded(arrow_type):
        run_ends = array.run_ends.to_pylist()
        run_values = values_of(array.values)
        return [run_values[bisect_right(run_ends, array.offset + row)] for row in range(len(array))]
    if types.is_union(arrow_type):
        return [values_of(pyarrow.repeat(cell.value, 1))[0] if cell.is_valid else None for cell in array]
    if not arrow_type.num_fields:
        return _times_of(array)
    rows = _nested_values_of(array)
    if not array.null_count:
        return rows
    return [row if present else None for row, present in zip(rows, array.is_valid().to_pylist(), strict=True)]


def _nested_values_of(array: Any) -> list[Any]:
    """Convert an array of structs, maps or lists. A row that is null gets an arbitrary value."""
    if types.is_struct(array.type):
        name = repeated_name(array.type)
        if name is not None:
            raise ValueError(f"a struct has two fields named {name!r}")
        names = [field.name for field in array.type]
        return [dict(zip(names, row, strict=True)) for row in zip(*map(values_of, array.flatten()), strict=True)]
    if types.is_map(array.type):
        offsets = array.offsets.to_pylist()
        entries = zip(*map(values_of, array.values[offsets[0] : offsets[-1]].flatten()), strict=True)
        return [MapEntries(islice(entries, end - start)) for start, end in pairwise(offsets)]
    items = iter(values_of(array.flatten()))
    return [list(islice(items, length or 0)) for length in array.value_lengths().to_pylist()]


def _times_of(array: Any) -> list[Any]:
    """Convert an array of timestamps, durations or times of day whose unit is the nanosecond."""
    if types.is_timestamp(array.type):
        coarse = pyarrow.timestamp("us", array.type.tz)
    elif types.is_duration(array.type):
        coarse = pyarrow.duration("us")
    else:
        coarse = pyarrow.time64("us")
    counts = array.cast(pyarrow.int64()).to_pylist()
    plain = pyarrow.array([None if count is None else count // 1000 for count in counts], coarse).to_pylist()
    return [nanos.join(value, count % 1000) if count else value for value, count in zip(plain, counts, strict=True)]
