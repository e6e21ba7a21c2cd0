"""Columns of captured values to Arrow arrays, and any Arrow array to Python values."""

from itertools import accumulate, chain, pairwise
from typing import Any

import pyarrow
from pyarrow import types

from . import nanos
from .kinds import NULL, Kind, merged

_SCALARS = {
    "null": pyarrow.null(),
    "bool": pyarrow.bool_(),
    "str": pyarrow.string(),
    "bytes": pyarrow.binary(),
    "date": pyarrow.date32(),
    "UUID": pyarrow.uuid(),
}


def settled(kind: Kind) -> Kind:
    """With the shapes that can be chosen only once all values are known."""
    parts = {name: settled(part) for name, part in kind.parts.items()}
    if kind.name == "dict" and not parts:  # Parquet has no empty struct
        return Kind("map", parts={"key": Kind("str"), "value": NULL})
    if kind.name == "tuple" and len({type_of(part) for part in parts.values()} - {pyarrow.null()}) <= 1:
        item = NULL
        try:
            for part in kind.parts.values():
                item = merged(item, part)
            return Kind("list", parts={"item": settled(item)})
        except ValueError:  # alike in Arrow, yet not in Python
            pass
    return kind._replace(parts=parts)


def type_of(kind: Kind) -> Any:
    """Of a settled kind."""
    inner, unit = {name: type_of(part) for name, part in kind.parts.items()}, "ns" if kind.detail else "us"
    match kind.name:
        case "int" if kind.low >= -(2**63) and kind.high < 2**63:
            return pyarrow.int64()
        case "int" if kind.low >= 0 and kind.high < 2**64:
            return pyarrow.uint64()
        case "int" | "Decimal":
            return pyarrow.decimal128(38, kind.detail) if kind.digits <= 38 else pyarrow.decimal256(76, kind.detail)
        case "float":
            return pyarrow.float32() if kind.detail == 32 else pyarrow.float64()
        case "datetime" | "aware datetime":
            return pyarrow.timestamp(unit, None if kind.name == "datetime" else "UTC")
        case "time" | "timedelta":
            return pyarrow.time64(unit) if kind.name == "time" else pyarrow.duration(unit)
        case "list":
            return pyarrow.list_(inner["item"])
        case "map":
            return pyarrow.map_(inner["key"], inner["value"])
        case "dict" | "tuple":
            return pyarrow.struct(inner.items())
    return _SCALARS[kind.name]


def to_array(values: list[Any], kind: Kind) -> Any:
    """`kind` is settled, and covers the values."""
    arrow_type, parts = type_of(kind), kind.parts
    if kind.name in ("dict", "tuple"):
        columns = [to_array(_field(values, name, kind.name == "tuple"), part) for name, part in parts.items()]
        absent = pyarrow.array([value is None for value in values], pyarrow.bool_())
        return pyarrow.StructArray.from_arrays(columns, fields=list(arrow_type), mask=absent)
    if kind.name == "list":
        if parts["item"].name == "float" and not any(type(value) in (list, tuple) for value in values):
            return pyarrow.array(
                [v if v is None else v.astype(f"f{parts['item'].detail // 8}") for v in values], arrow_type
            )
        items = to_array([item for value in values if value is not None for item in value], parts["item"])
        return pyarrow.ListArray.from_arrays(_offsets(values), items, arrow_type)
    if kind.name == "map":
        if parts["key"].name == "str":  # as a struct's fields would be: one that is null is one that is missing
            values = [row and {key: item for key, item in row.items() if item is not None} for row in values]
        keys = to_array(list(chain.from_iterable(filter(None, values))), parts["key"])
        items = to_array([item for row in filter(None, values) for item in row.values()], parts["value"])
        return pyarrow.MapArray.from_arrays(_offsets(values), keys, items)
    if "time" in kind.name and kind.detail:
        values = [None if value is None else nanos.count_of(value) for value in values]
    elif kind.name == "float":
        values = values if set(map(type, values)) == {float} else [v if v is None else float(v) for v in values]
    elif kind.name == "UUID":
        return pyarrow.array([value and value.bytes for value in values], pyarrow.binary(16)).cast(arrow_type)
    return pyarrow.array(values, arrow_type)


def _field(rows: list[Any], name: str, by_position: bool) -> list[Any]:
    if by_position:
        return [None if row is None else row[int(name)] for row in rows]
    return [None if row is None else row.get(name) for row in rows]


def _offsets(values: list[Any]) -> Any:
    starts = accumulate((0 if value is None else len(value) for value in values), initial=0)
    return pyarrow.array(
        [None if value is None else start for value, start in zip([*values, ()], starts, strict=True)], pyarrow.int32()
    )


def to_typed_array(values: list[Any], arrow_type: Any) -> Any:
    """Of values that `schema.fitted` has passed for this type."""
    return pyarrow.array(_with_counts(values) if has_nanoseconds(arrow_type) else values, arrow_type)


def _with_counts(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_counts, value))
    if isinstance(value, dict):
        return {_with_counts(key): _with_counts(item) for key, item in value.items()}
    return nanos.count_of(value) if isinstance(value, nanos.FINER) else value


def has_nanoseconds(arrow_type: Any) -> bool:
    inner = (arrow_type.field(at).type for at in range(arrow_type.num_fields))
    return getattr(arrow_type, "unit", None) == "ns" or any(map(has_nanoseconds, inner))


def values_of(array: Any) -> list[Any]:
    """As `to_pylist`, whose nanosecond times are pandas' if that is installed, and else an error."""
    arrow_type = array.type
    if not has_nanoseconds(arrow_type):
        return array.to_pylist()  # type: ignore[no-any-return]
    if not arrow_type.num_fields:
        return _times_of(array)
    if types.is_struct(arrow_type):
        names = [field.name for field in arrow_type]
        rows: list[Any] = [
            dict(zip(names, row, strict=True)) for row in zip(*map(values_of, array.flatten()), strict=True)
        ]
    else:
        if types.is_fixed_size_list(arrow_type):
            offsets = [(array.offset + at) * arrow_type.list_size for at in range(len(array) + 1)]
        else:
            offsets = array.offsets.to_pylist()
        items = values_of(array.values[offsets[0] : offsets[-1]])
        items = [tuple(entry.values()) for entry in items] if types.is_map(arrow_type) else items
        rows = [items[start - offsets[0] : end - offsets[0]] for start, end in pairwise(offsets)]
    return [row if present else None for row, present in zip(rows, array.is_valid().to_pylist(), strict=True)]


def _times_of(array: Any) -> list[Any]:
    if types.is_timestamp(array.type):
        coarse = pyarrow.timestamp("us", array.type.tz)
    else:
        coarse = pyarrow.duration("us") if types.is_duration(array.type) else pyarrow.time64("us")
    counts = array.cast(pyarrow.int64()).to_pylist()
    plain = pyarrow.array([count and count // 1000 for count in counts], coarse).to_pylist()
    return [nanos.join(value, count % 1000) if count else value for value, count in zip(plain, counts, strict=True)]
