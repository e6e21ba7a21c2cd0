"""Choose the Arrow type for a column of captured values, and build its array."""

from decimal import Decimal
from itertools import accumulate, chain
from typing import Any

import pyarrow

from . import nanos
from .column_types import MAP_ENTRIES, NULL, ColumnKind, holds_pairs, merge_kinds
from .from_arrow import has_nanoseconds

_SCALARS = {
    "null": pyarrow.null(),
    "bool": pyarrow.bool_(),
    "str": pyarrow.string(),
    "bytes": pyarrow.binary(),
    "date": pyarrow.date32(),
    "UUID": pyarrow.uuid(),
}
_TAKEN_AS_DECIMALS = {Decimal, int, type(None)}  # pyarrow refuses NumPy's integers in a decimal array.
_FLOATS = {16: pyarrow.float16(), 32: pyarrow.float32(), 64: pyarrow.float64()}


def final_kind(kind: ColumnKind) -> ColumnKind:
    """Return a kind with the shapes that can be chosen only once all values are known.

    A list of map entries becomes a map, and so does a dict with no fields. A tuple whose items all have one type
    becomes a list.
    """
    if kind.name == "list" and kind.detail == MAP_ENTRIES and holds_pairs(kind.parts["item"]):
        key, value = kind.parts["item"].parts.values() or (ColumnKind("str"), NULL)
        return ColumnKind("map", detail=MAP_ENTRIES, parts={"key": final_kind(key), "value": final_kind(value)})
    parts = {name: final_kind(part) for name, part in kind.parts.items()}
    if kind.name == "dict" and not parts:  # Parquet has no empty struct
        return ColumnKind("map", parts={"key": ColumnKind("str"), "value": NULL})
    if kind.name == "tuple" and len({type_of(part) for part in parts.values()} - {pyarrow.null()}) <= 1:
        item = NULL
        try:
            for part in kind.parts.values():
                item = merge_kinds(item, part)
            # Finalising a part again would take exponential time in nested tuples.
            known = [parts[name] for name, part in kind.parts.items() if part == item]
            return ColumnKind("list", parts={"item": known[0] if known else final_kind(item)})
        except ValueError:  # The parts have one type in Arrow, but their kinds do not merge.
            pass
    return kind._replace(parts=parts)


def type_of(kind: ColumnKind) -> Any:
    """Return the Arrow type for a result of `final_kind`."""
    inner = {name: type_of(part) for name, part in kind.parts.items()}
    unit = "ns" if kind.detail else "us"
    match kind.name:
        case "int" if kind.int_type:
            return pyarrow.type_for_alias(kind.int_type)
        case "int" if kind.low >= -(2**63) and kind.high < 2**63:
            return pyarrow.int64()
        case "int" if kind.low >= 0 and kind.high < 2**64:
            return pyarrow.uint64()
        case "int" | "Decimal" if kind.digits <= 38:
            return pyarrow.decimal128(38, kind.detail)
        case "int" | "Decimal":
            return pyarrow.decimal256(76, kind.detail)
        case "float":
            return _FLOATS[kind.detail]
        case "datetime":
            return pyarrow.timestamp(unit)
        case "aware datetime":
            return pyarrow.timestamp(unit, "UTC")
        case "time":
            return pyarrow.time64(unit)
        case "timedelta":
            return pyarrow.duration(unit)
        case "list":
            return pyarrow.list_(inner["item"])
        case "map":
            return pyarrow.map_(inner["key"], inner["value"])
        case "dict" | "tuple":
            return pyarrow.struct(inner.items())
    return _SCALARS[kind.name]


def to_array(values: list[Any], kind: ColumnKind) -> Any:
    """Build an array of captured values. `kind` must come from `final_kind`, and must cover the values."""
    arrow_type = type_of(kind)
    parts = kind.parts
    if kind.name in ("dict", "tuple"):
        by_position = kind.name == "tuple"
        columns = [to_array(_cells_of_field(values, name, by_position), part) for name, part in parts.items()]
        absent = pyarrow.array([value is None for value in values], pyarrow.bool_())
        return pyarrow.StructArray.from_arrays(columns, fields=list(arrow_type), mask=absent)
    if kind.name == "list":
        item_kind = parts["item"]
        dtype = f"float{item_kind.detail}" if item_kind.name == "float" else item_kind.int_type
        if dtype and not any(isinstance(value, list | tuple) for value in values):  # They are NumPy vectors.
            return pyarrow.array([None if value is None else value.astype(dtype) for value in values], arrow_type)
        items = to_array([item for value in values if value is not None for item in value], item_kind)
        return pyarrow.ListArray.from_arrays(_offsets(values), items, arrow_type)
    if kind.name == "map":
        return _map_array(values, kind)
    if "time" in kind.name and kind.detail:
        values = [None if value is None else nanos.to_nanoseconds(value) for value in values]
    elif kind.name == "float":
        if set(map(type, values)) != {float}:
            values = [None if value is None else float(value) for value in values]
    elif pyarrow.types.is_decimal(arrow_type) and not set(map(type, values)) <= _TAKEN_AS_DECIMALS:
        values = [value.item() if hasattr(value, "dtype") else value for value in values]
    elif kind.name == "UUID":
        as_bytes = [None if value is None else value.bytes for value in values]
        return pyarrow.array(as_bytes, pyarrow.binary(16)).cast(arrow_type)
    return pyarrow.array(values, arrow_type)


def _map_array(rows: list[Any], kind: ColumnKind) -> Any:
    """Build a map array from lists of pairs, or from dicts."""
    if kind.detail != MAP_ENTRIES:
        if kind.parts["key"].name == "str":  # As with a struct's fields, a null item counts as a missing one.
            rows = [row and {key: item for key, item in row.items() if item is not None} for row in rows]
        rows = [row and row.items() for row in rows]
    entries = list(chain.from_iterable(filter(None, rows)))
    keys = to_array([key for key, _ in entries], kind.parts["key"])
    items = to_array([item for _, item in entries], kind.parts["value"])
    return pyarrow.MapArray.from_arrays(_offsets(rows), keys, items)


def _cells_of_field(rows: list[Any], name: str, by_position: bool) -> list[Any]:
    """Return one field of each dict or, with `by_position`, of each tuple. A null row gives None."""
    if by_position:
        return [None if row is None else row[int(name)] for row in rows]
    return [None if row is None else row.get(name) for row in rows]


def _offsets(values: list[Any]) -> Any:
    """Return Arrow's offsets for a column of lists or maps. A null offset marks a null row."""
    starts = accumulate((0 if value is None else len(value) for value in values), initial=0)
    return pyarrow.array(
        [None if value is None else start for value, start in zip([*values, ()], starts, strict=True)], pyarrow.int32()
    )


def to_typed_array(values: list[Any], arrow_type: Any) -> Any:
    """Build an array of a given Arrow type, from values that have been fitted to that type by `schema`."""
    if has_nanoseconds(arrow_type):
        values = _with_times_as_integers(values)
    return pyarrow.array(values, arrow_type)


def _with_times_as_integers(value: Any) -> Any:
    """Replace each time that has nanoseconds, at any depth, with its count of them, which pyarrow accepts."""
    if isinstance(value, list):
        return list(map(_with_times_as_integers, value))
    if isinstance(value, dict):
        return {_with_times_as_integers(key): _with_times_as_integers(item) for key, item in value.items()}
    if isinstance(value, nanos.NANOSECOND_TYPES):
        return nanos.to_nanoseconds(value)
    return value
