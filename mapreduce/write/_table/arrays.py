"""Make Arrow arrays of captured cells and of NumPy's arrays. Unlike `pyarrow.array`, this never imports pandas."""

import sys
import uuid
from array import array as c_array
from itertools import accumulate, chain
from types import NoneType
from typing import Any

import pyarrow

from ..._native import loops
from ..._types.column_types import MAX_FIELDS
from ..._types.maps import MapEntries

_MAX_LIST_ITEMS = 2**31 - 1
_SCALAR_TYPES = {
    "bool": pyarrow.bool_(),
    "int": pyarrow.int64(),
    "float": pyarrow.float64(),
    "str": pyarrow.string(),
    "bytes": pyarrow.binary(),
    "date": pyarrow.date32(),
    "datetime": pyarrow.timestamp("us"),
    "aware datetime": pyarrow.timestamp("us", "UTC"),
    "time": pyarrow.time64("us"),
    "timedelta": pyarrow.duration("us"),
}


def array_of_cells(cells: list[Any]) -> Any | None:
    """Return an array from which captured cells can be had again, or None if they are not of one common kind.

    What comes back may differ only in ways that no Parquet column shows: an int among floats is a float, Decimals have
    the same number of places, and a dict has None for the keys that only its neighbours have.
    """
    packed = loops.pack_cells(cells)
    if packed is not None:
        return array_of_packed(len(cells), packed)
    cell_types = set(map(type, cells))
    has_nulls = NoneType in cell_types
    cell_types.discard(NoneType)
    if not cell_types:
        return pyarrow.nulls(len(cells))
    if cell_types == {list}:
        return _array_of_lists(cells, has_nulls)
    if cell_types == {dict}:
        return _array_of_dicts(cells, has_nulls)
    if cell_types == {MapEntries}:
        return _array_of_maps(cells, has_nulls)
    if cell_types == {uuid.UUID}:
        data = b"".join([bytes(16) if cell is None else cell.bytes for cell in cells])
        return pyarrow.Array.from_buffers(pyarrow.uuid(), len(cells), [_validity(cells, has_nulls), _as_buffer(data)])
    return None


def array_of_packed(count: int, packed: tuple[str, int, list[bytes | None]]) -> Any:
    """Return the array for a result of `loops.pack_cells`."""
    name, places, buffers = packed
    arrow_type = pyarrow.decimal128(38, places) if name == "Decimal" else _SCALAR_TYPES[name]
    return pyarrow.Array.from_buffers(arrow_type, count, list(map(_as_buffer, buffers)))


def _as_buffer(data: Any) -> Any:
    return None if data is None else pyarrow.py_buffer(data)


def _validity(cells: list[Any], has_nulls: bool) -> Any:
    """Return Arrow's bitmap of the cells that are not None."""
    if not has_nulls:
        return None
    packed = loops.pack_cells([cell is not None for cell in cells])
    if packed is None:
        return pyarrow.array([cell is not None for cell in cells]).buffers()[1]
    return pyarrow.py_buffer(packed[2][1])


def _flattened(cells: list[Any], has_nulls: bool) -> tuple[list[Any], list[Any]]:
    """Return the items of some lists, and the buffers of an array that has those lists."""
    lists = [cell or [] for cell in cells] if has_nulls else cells
    offsets = pyarrow.py_buffer(c_array("i", accumulate(map(len, lists), initial=0)))
    return list(chain.from_iterable(lists)), [_validity(cells, has_nulls), offsets]


def _array_of_lists(cells: list[Any], has_nulls: bool) -> Any | None:
    item_cells, buffers = _flattened(cells, has_nulls)
    items = array_of_cells(item_cells)
    if items is None:
        return None
    return pyarrow.Array.from_buffers(pyarrow.list_(items.type), len(cells), buffers, children=[items])


def _array_of_maps(cells: list[Any], has_nulls: bool) -> Any | None:
    entries, buffers = _flattened(cells, has_nulls)
    if set(map(type, entries)) != {tuple} or set(map(len, entries)) != {2}:
        return None
    keys = array_of_cells([key for key, _ in entries])
    values = array_of_cells([value for _, value in entries])
    if keys is None or values is None or keys.null_count:
        return None
    arrow_type = pyarrow.map_(keys.type, values.type)
    pairs = pyarrow.StructArray.from_arrays([keys, values], fields=[arrow_type.key_field, arrow_type.item_field])
    return pyarrow.Array.from_buffers(arrow_type, len(cells), buffers, children=[pairs])


def _array_of_dicts(cells: list[Any], has_nulls: bool) -> Any | None:
    dicts = [cell or {} for cell in cells] if has_nulls else cells
    key_orders = dict.fromkeys(map(tuple, dicts))
    names = list(dict.fromkeys(chain.from_iterable(key_orders)))
    if not 0 < len(names) <= MAX_FIELDS or not all(type(name) is str for name in names):
        return None
    # The column may turn out to be a map, whose entries must have the order of each dict.
    position_of = {name: position for position, name in enumerate(names)}.__getitem__
    if any(list(keys) != sorted(keys, key=position_of) for keys in key_orders):
        return None
    fields = []
    for name in names:
        field = array_of_cells([row.get(name) for row in dicts])
        if field is None:
            return None
        fields.append(field)
    arrow_type = pyarrow.struct([(name, field.type) for name, field in zip(names, fields, strict=True)])
    return pyarrow.Array.from_buffers(arrow_type, len(cells), [_validity(cells, has_nulls)], children=fields)


def array_of_numpy(numbers: Any) -> Any | None:
    """Return a NumPy array of numbers as an Arrow array, with a list for each row if it has several dimensions."""
    dtype = numbers.dtype
    if dtype.kind not in "iuf" or not dtype.isnative or dtype.char == "g" or not 0 < numbers.size <= _MAX_LIST_ITEMS:
        return None
    data = pyarrow.py_buffer(sys.modules["numpy"].ascontiguousarray(numbers))
    array = pyarrow.Array.from_buffers(pyarrow.from_numpy_dtype(dtype), numbers.size, [None, data])
    for length in reversed(numbers.shape[1:]):
        array = pyarrow.FixedSizeListArray.from_arrays(array, length)
    return array


def array_of_indexes(indexes: "c_array[int]") -> Any:
    """Return unsigned integers of 32 bits as an Arrow array."""
    return pyarrow.Array.from_buffers(pyarrow.uint32(), len(indexes), [None, pyarrow.py_buffer(indexes)])
