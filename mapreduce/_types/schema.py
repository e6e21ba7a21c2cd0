"""The types that a user declares for columns, and whether a value fits one without loss."""

import datetime
import decimal
import struct
import types
import typing
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import column_types, nanos
from .column_types import Kind, SchemaConflict, inside

_SCALARS = bool, int, float, str, bytes, decimal.Decimal, uuid.UUID
_TIMES = datetime.date, datetime.datetime, datetime.time, datetime.timedelta
_UNITS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
_FLOAT_CODES = {16: "e", 32: "f"}
_INT64 = range(-(2**63), 2**63)


class DeclaredType(NamedTuple):
    name: str  # as of a Kind, or "any"
    label: str  # as the user knows it
    parts: Mapping[str, Any] = {}
    within: range | None = None  # of an int, a length, a decimal's digits as an int, or a time in its unit
    detail: int | None = None  # a float's bits, a decimal's places, or the nanoseconds in a time's unit
    is_zoned: bool | None = None
    is_nullable: bool = True
    field: Any = None  # for a column that pyarrow's own type describes


ANY = DeclaredType("any", "any value")


def columns_of(schema: Any) -> dict[str, DeclaredType]:
    if _is_from_arrow(schema) and hasattr(schema, "names"):
        if len(set(schema.names)) < len(schema.names):
            raise ValueError("the schema names a column twice")
        return {field.name: _of_field(field) for field in schema}
    if not isinstance(schema, Mapping) or not schema or not all(isinstance(name, str) for name in schema):
        raise TypeError(f"schema must be a dict such as {{'id': int}}, or a pyarrow schema; got {schema!r}")
    columns = {}
    for name, given in schema.items():
        if _is_from_arrow(given):
            import pyarrow

            columns[name] = _of_field(pyarrow.field(name, given))
        else:
            columns[name] = _of_python(given)
    return columns


def _is_from_arrow(given: Any) -> bool:
    return type(given).__module__.startswith("pyarrow")


def _of_python(given: Any) -> DeclaredType:
    origin, inner = typing.get_origin(given) or given, typing.get_args(given)
    if origin in (types.UnionType, typing.Union) and len(rest := set(inner) - {type(None)}) == 1:
        return _of_python(rest.pop())
    if isinstance(given, dict) and given:
        return DeclaredType("dict", "dict", {name: _of_python(part) for name, part in given.items()})
    if origin is list:
        return DeclaredType("list", "list", {"item": _of_python(inner[0]) if inner else ANY})
    if origin is dict and inner:
        return DeclaredType("map", "dict", dict(zip(("key", "value"), map(_of_python, inner), strict=True)))
    if given is dict:
        return DeclaredType("dict", "dict")
    if given is int:
        return DeclaredType("int", "int, of 64 bits", within=_INT64)
    if given in _SCALARS or given in _TIMES:
        return DeclaredType(given.__name__, given.__name__)
    raise TypeError(
        f"a schema cannot hold {given!r}; its types are bool, int, float, str, bytes, Decimal, UUID, date, datetime, "
        "time, timedelta, list[...], dict[..., ...] and dicts of these"
    )


def _of_field(field: Any) -> DeclaredType:
    import pyarrow

    try:
        pyarrow.array([], field.type)
    except pyarrow.ArrowException:
        raise TypeError(
            f"the schema's column {field.name} has the type {field.type}, which cannot be written"
        ) from None
    return _of_arrow(field.type)._replace(label=str(field.type), is_nullable=field.nullable, field=field)


def _of_arrow(given: Any) -> DeclaredType:
    from pyarrow import types as arrow

    label = str(given)
    if arrow.is_dictionary(given):
        return _of_arrow(given.value_type)
    if arrow.is_integer(given):
        low = -(2 ** (given.bit_width - 1)) if arrow.is_signed_integer(given) else 0
        return DeclaredType("int", label, within=range(low, low + 2**given.bit_width))
    if arrow.is_floating(given):
        return DeclaredType("float", label, detail=given.bit_width)
    if arrow.is_decimal(given):
        return DeclaredType(
            "Decimal", label, within=range(1 - 10**given.precision, 10**given.precision), detail=given.scale
        )
    if arrow.is_timestamp(given):
        return DeclaredType("datetime", label, within=_INT64, detail=_UNITS[given.unit], is_zoned=given.tz is not None)
    if arrow.is_time(given) or arrow.is_duration(given):
        return DeclaredType(
            "time" if arrow.is_time(given) else "timedelta", label, within=_INT64, detail=_UNITS[given.unit]
        )
    if arrow.is_map(given):
        return DeclaredType("map", label, {"key": _of_field(given.key_field), "value": _of_field(given.item_field)})
    if arrow.is_struct(given):
        return DeclaredType("dict", label, {field.name: _of_field(field) for field in given})
    if hasattr(given, "value_field"):
        length = range(given.list_size, given.list_size + 1) if arrow.is_fixed_size_list(given) else None
        return DeclaredType("list", label, {"item": _of_field(given.value_field)}, length)
    if arrow.is_fixed_size_binary(given):
        return DeclaredType("bytes", label, within=range(given.byte_width, given.byte_width + 1))
    for word, name in {"string": "str", "binary": "bytes", "bool": "bool", "date": "date", "uuid": "UUID"}.items():
        if word in label:
            return DeclaredType(name, label)
    if arrow.is_null(given):
        return DeclaredType("null", label)
    raise TypeError(f"a schema cannot hold the type {label}")


def fitted(value: Any, declared: DeclaredType) -> Any:
    """A captured value, as one of the declared type that equals it."""
    if value is None and not declared.is_nullable:
        raise SchemaConflict("has no value, and the schema says that it must")
    if value is None or declared.name == "any":
        return value
    if declared.name in ("list", "dict", "map"):
        made = _fitted_container(value.tolist() if hasattr(value, "tolist") else value, declared)
    elif declared.name in ("int", "float", "Decimal"):
        made = _fitted_number(value.item() if hasattr(value, "dtype") and not value.ndim else value, declared)
    else:
        made = value if _is_fit(value, declared) else None
    if made is None:
        shown = repr(value)
        raise SchemaConflict(
            f"is {declared.label} in the schema, which cannot hold {shown[:80]}{'...' if shown[80:] else ''}"
        )
    return made


def fitted_fields(row: dict[Any, Any], fields: Mapping[str, DeclaredType]) -> dict[str, Any]:
    if not row.keys() <= fields.keys():
        raise SchemaConflict("is not in the schema", (str(next(name for name in row if name not in fields)),))
    return {name: inside(name, fitted, row.get(name), declared) for name, declared in fields.items()}


def _fitted_container(value: Any, declared: DeclaredType) -> Any:
    parts = declared.parts
    if declared.name == "list":
        if not isinstance(value, list | tuple) or (declared.within is not None and len(value) not in declared.within):
            return None
        return [inside("item", fitted, item, parts["item"]) for item in value]
    if declared.name == "dict":
        return None if not isinstance(value, dict) else fitted_fields(value, parts) if parts else value
    if isinstance(value, list) and all(type(pair) is tuple and len(pair) == 2 for pair in value):
        value = dict(value) if len(dict(value)) == len(value) else None  # as read.parquet gives a map
    if not isinstance(value, dict):
        return None
    return {
        inside("key", fitted, k, parts["key"]): inside("value", fitted, v, parts["value"]) for k, v in value.items()
    }


def _fitted_number(value: Any, declared: DeclaredType) -> Any:
    if type(value) not in (int, float, decimal.Decimal):
        return None
    made: Any
    try:
        if declared.name == "int":
            made = int(value)
            return made if made == value and made in (declared.within or ()) else None
        if declared.name == "float":
            made = float(value)
            if code := _FLOAT_CODES.get(declared.detail or 64):
                (made,) = struct.unpack(code, struct.pack(code, made))
            return made if made == value or value != value else None
    except (ValueError, OverflowError):
        return None
    if type(value) is float:  # whose exact digits are hardly ever what was meant
        return None
    if declared.within is not None:
        from fractions import Fraction

        scaled = Fraction(value) * Fraction(10) ** (declared.detail or 0)
        if scaled.denominator != 1 or int(scaled) not in declared.within:
            return None
    return decimal.Decimal(value)


def _is_fit(value: Any, declared: DeclaredType) -> bool:
    if type(value).__name__.lower().removeprefix("nano") != declared.name.lower():
        return False
    if declared.is_zoned is not None and (value.tzinfo is not None) != declared.is_zoned:
        return False
    if declared.within is None:
        return True
    if declared.name == "bytes":
        return len(value) in declared.within
    units, rest = divmod(nanos.count_of(value), declared.detail or 1)
    return not rest and units in declared.within


def completed(kind: Kind, declared: DeclaredType) -> Kind:
    """The kind of some fitted values, with the declared types where they show none."""
    if declared.name == "any" or (kind.name != "null" and not declared.parts):
        return kind
    if declared.name == "map" and kind.name == "dict":
        kind = column_types.as_map(kind)
    parts = {name: completed(kind.parts.get(name, column_types.NULL), part) for name, part in declared.parts.items()}
    return Kind(declared.name, detail=64 if declared.name == "float" else 0, parts=parts)
