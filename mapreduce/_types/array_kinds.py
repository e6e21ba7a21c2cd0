"""Find the kind of an Arrow array's values without making Python objects of them.

The result is always what `column_types.infer_kind` gives for the values of `from_arrow.values_of`, once captured.
"""

import datetime
from typing import Any

import pyarrow
import pyarrow.compute
from pyarrow import types

from . import nanos
from .column_types import MAP_ENTRIES, MAX_FIELDS, NEVER_A_MAP, NULL, PLAIN_LIST, ColumnKind
from .from_arrow import as_list_of_entries, is_any_list, repeated_name

_MAX_DEPTH = 24
_DAY = 86_400 * 10**9
# What Python can hold, in nanoseconds. A datetime has a day to spare at each end, for its zone.
_DATETIMES = range(
    nanos.to_nanoseconds(datetime.datetime.min) + _DAY, nanos.to_nanoseconds(datetime.datetime.max) - _DAY
)
_TIMEDELTAS = range(-(10**8) * _DAY, 10**8 * _DAY)
_SIMPLE_KINDS = {
    pyarrow.bool_(): ColumnKind("bool"),
    pyarrow.string(): ColumnKind("str"),
    pyarrow.large_string(): ColumnKind("str"),
    pyarrow.binary(): ColumnKind("bytes"),
    pyarrow.large_binary(): ColumnKind("bytes"),
    **dict.fromkeys((pyarrow.float16(), pyarrow.float32(), pyarrow.float64()), ColumnKind("float", detail=64)),
}


class _UnusualArray(Exception):
    """Raised for an array whose kind must be found from its Python values."""


def kind_of_array(array: Any) -> ColumnKind | None:
    """Return the kind of an array's values, or None if its type is unusual or a value is beyond Python's range."""
    try:
        return _kind_of(array, depth=0)
    except _UnusualArray:
        return None


def _kind_of(array: Any, depth: int) -> ColumnKind:
    arrow_type = array.type
    if depth > _MAX_DEPTH:
        raise _UnusualArray
    if types.is_dictionary(arrow_type):
        if depth or arrow_type.value_type != pyarrow.string() or array.dictionary.null_count:
            raise _UnusualArray
        arrow_type = arrow_type.value_type
    if array.null_count == len(array):
        return NULL
    if isinstance(arrow_type, pyarrow.BaseExtensionType):
        if arrow_type != pyarrow.uuid():
            raise _UnusualArray
        return ColumnKind("UUID")
    if arrow_type.num_fields:
        return _kind_of_nested(array, depth + 1)
    if arrow_type in _SIMPLE_KINDS:
        return _SIMPLE_KINDS[arrow_type]
    if types.is_integer(arrow_type):
        return ColumnKind("int", *_bounds(array))
    if types.is_decimal128(arrow_type) and 0 <= arrow_type.scale <= arrow_type.precision:
        return ColumnKind("Decimal", *_bounds(array), detail=arrow_type.scale)
    if types.is_date32(arrow_type):
        _checked_bounds(array, _DAY, _DATETIMES)
        return ColumnKind("date")
    if types.is_timestamp(arrow_type):
        return _kind_of_times(array, "aware datetime" if arrow_type.tz else "datetime", _DATETIMES)
    if types.is_time(arrow_type):
        return _kind_of_times(array, "time", range(_DAY))
    if types.is_duration(arrow_type):
        return _kind_of_times(array, "timedelta", _TIMEDELTAS)
    raise _UnusualArray


def _kind_of_nested(array: Any, depth: int) -> ColumnKind:
    arrow_type = array.type
    if types.is_struct(arrow_type) and arrow_type.num_fields <= MAX_FIELDS and repeated_name(arrow_type) is None:
        fields = zip(arrow_type, array.flatten(), strict=True)
        return ColumnKind("dict", parts={field.name: _kind_of(cells, depth) for field, cells in fields})
    if types.is_map(arrow_type):
        entries = as_list_of_entries(array).flatten()
        pair = NULL
        if len(entries):
            keys, values = entries.flatten()
            pair = ColumnKind("tuple", parts={"0": _kind_of(keys, depth), "1": _kind_of(values, depth)})
        return ColumnKind("list", detail=MAP_ENTRIES, parts={"item": pair})
    if is_any_list(arrow_type):
        items = array.flatten()
        detail = NEVER_A_MAP if len(items) else PLAIN_LIST
        return ColumnKind("list", detail=detail, parts={"item": _kind_of(items, depth)})
    raise _UnusualArray


def _bounds(numbers: Any) -> tuple[int, int]:
    """Return the whole parts of the least and the greatest number."""
    bounds = pyarrow.compute.min_max(numbers)
    return int(bounds[0].as_py()), int(bounds[1].as_py())


def _checked_bounds(times: Any, unit: int, allowed: range) -> tuple[int, int]:
    """Return the least and the greatest time in nanoseconds, given those in the array's unit."""
    low, high = _bounds(times.view(pyarrow.int32() if times.type.bit_width == 32 else pyarrow.int64()))
    if low * unit not in allowed or high * unit not in allowed:
        raise _UnusualArray
    return low * unit, high * unit


def _kind_of_times(times: Any, name: str, allowed: range) -> ColumnKind:
    low, high = _checked_bounds(times, nanos.PER_UNIT[times.type.unit], allowed)
    if low == -(2**63):  # which is beyond the limits of a column, so its error must be raised
        raise _UnusualArray
    return ColumnKind(name, low, high, detail=times.type.unit == "ns" and _has_nanoseconds(times))


def _has_nanoseconds(times: Any) -> bool:
    try:
        times.view(pyarrow.duration("ns")).cast(pyarrow.duration("us"))
    except pyarrow.ArrowInvalid:
        return True
    return False
