"""Parse the types that a user declares for columns, and convert values to them where nothing is lost."""

import datetime
import decimal
import struct
import sys
import types
import typing
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._os import user_code
from . import column_types, nanos
from .column_types import ColumnKind, SchemaConflict, call_for_field
from .plain_cells import INT64

_SCALARS = bool, int, float, str, bytes, decimal.Decimal, uuid.UUID
_TIMES = datetime.date, datetime.datetime, datetime.time, datetime.timedelta
_FLOAT_CODES = {16: "e", 32: "f"}  # the `struct` formats of the narrow floats, by their bits


class DeclaredType(NamedTuple):
    """Describes the type that a schema gives to a column, or to a field within one."""

    name: str  # the name of a `ColumnKind`, or "any"
    label: str  # the type's name in messages, as the user knows it
    parts: Mapping[str, "DeclaredType"] = {}  # the types nested in it, named as in a `ColumnKind`
    within: range | None = None  # the limits on an int, a length, a decimal's digits as an int, or a time in its unit
    detail: int | None = None  # a float's bits, a decimal's places, or the nanoseconds in a time's unit
    is_zoned: bool | None = None  # whether a datetime must be aware or naive; None allows both
    is_nullable: bool = True
    field: Any = None  # the pyarrow field, if the type was declared with pyarrow

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the field as bytes, so that a cache does not take its loading for the user's use of pyarrow."""
        serialized = None
        if self.field is not None:
            serialized = sys.modules["pyarrow"].schema([self.field]).serialize().to_pybytes()
        return _rebuild_declared_type, (self[:-1], serialized)


def _rebuild_declared_type(others: tuple[Any, ...], serialized_field: bytes | None) -> DeclaredType:
    if serialized_field is None:
        return DeclaredType(*others)
    with user_code.suspended():
        import pyarrow

        field = pyarrow.ipc.read_schema(pyarrow.py_buffer(serialized_field)).field(0)
    return DeclaredType(*others)._replace(field=field)


ANY = DeclaredType("any", "any value")


def parse_schema(schema: Any) -> dict[str, DeclaredType]:
    """Parse a `schema` argument, which is a pyarrow schema or a dict of Python or pyarrow types."""
    if _is_from_arrow(schema) and hasattr(schema, "names"):
        if len(set(schema.names)) < len(schema.names):
            raise ValueError("the schema names a column twice")
        return {field.name: _parse_arrow_field(field) for field in schema}
    if not isinstance(schema, Mapping) or not schema or not all(isinstance(name, str) for name in schema):
        raise TypeError(f"schema must be a dict such as {{'id': int}}, or a pyarrow schema; got {schema!r}")
    columns = {}
    for name, given in schema.items():
        if _is_from_arrow(given):
            import pyarrow

            columns[name] = _parse_arrow_field(pyarrow.field(name, given))
        else:
            columns[name] = _parse_python_type(given)
    return columns


def _is_from_arrow(given: object) -> bool:
    return type(given).__module__.startswith("pyarrow")


def _parse_python_type(given: Any) -> DeclaredType:
    """Parse a type such as `int`, `list[str]` or `float | None`, or a dict of the types of a struct's fields."""
    origin = typing.get_origin(given) or given
    inner = typing.get_args(given)
    if origin in (types.UnionType, typing.Union):
        members = set(inner) - {type(None)}
        if len(members) == 1:
            return _parse_python_type(members.pop())
    if isinstance(given, dict) and given:
        return DeclaredType("dict", "dict", {name: _parse_python_type(part) for name, part in given.items()})
    if origin is list:
        return DeclaredType("list", "list", {"item": _parse_python_type(inner[0]) if inner else ANY})
    if origin is dict and inner:
        return DeclaredType("map", "dict", dict(zip(("key", "value"), map(_parse_python_type, inner), strict=True)))
    if given is dict:
        return DeclaredType("dict", "dict")
    if given is int:
        return DeclaredType("int", "int, of 64 bits", within=INT64)
    if given in _SCALARS or given in _TIMES:
        return DeclaredType(given.__name__, given.__name__)
    raise TypeError(
        f"a schema cannot hold {given!r}; its types are bool, int, float, str, bytes, Decimal, UUID, date, datetime, "
        "time, timedelta, list[...], dict[..., ...] and dicts of these. A whole column can also have a pyarrow type, "
        "such as pyarrow.list_(pyarrow.uint16())"
    )


def _parse_arrow_field(field: Any) -> DeclaredType:
    import pyarrow

    try:
        if field.type.num_fields or pyarrow.types.is_dictionary(field.type):  # the test is slow, as it imports pandas
            pyarrow.array([], field.type)
    except pyarrow.ArrowException:
        raise TypeError(
            f"the schema's column {field.name} has the type {field.type}, which cannot be written"
        ) from None
    return _parse_arrow_type(field.type)._replace(label=str(field.type), is_nullable=field.nullable, field=field)


def _parse_arrow_type(given: Any) -> DeclaredType:
    from pyarrow import types as arrow

    label = str(given)
    if arrow.is_dictionary(given):
        return _parse_arrow_type(given.value_type)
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
        return DeclaredType(
            "datetime", label, within=INT64, detail=nanos.PER_UNIT[given.unit], is_zoned=given.tz is not None
        )
    if arrow.is_time(given):
        return DeclaredType("time", label, within=INT64, detail=nanos.PER_UNIT[given.unit])
    if arrow.is_duration(given):
        return DeclaredType("timedelta", label, within=INT64, detail=nanos.PER_UNIT[given.unit])
    if arrow.is_map(given):
        return DeclaredType(
            "map", label, {"key": _parse_arrow_field(given.key_field), "value": _parse_arrow_field(given.item_field)}
        )
    if arrow.is_struct(given):
        return DeclaredType("dict", label, {field.name: _parse_arrow_field(field) for field in given})
    if hasattr(given, "value_field"):
        length = None
        if arrow.is_fixed_size_list(given):
            length = range(given.list_size, given.list_size + 1)
        return DeclaredType("list", label, {"item": _parse_arrow_field(given.value_field)}, within=length)
    if arrow.is_fixed_size_binary(given):
        return DeclaredType("bytes", label, within=range(given.byte_width, given.byte_width + 1))
    for word, name in {"string": "str", "binary": "bytes", "bool": "bool", "date": "date", "uuid": "UUID"}.items():
        if word in label:
            return DeclaredType(name, label)
    if arrow.is_null(given):
        return DeclaredType("null", label)
    raise TypeError(f"a schema cannot hold the type {label}")


def fit_value(value: Any, declared: DeclaredType) -> Any:
    """Return a captured value as an equal one of the declared type. Raise SchemaConflict if there is none."""
    if value is None and not declared.is_nullable:
        raise SchemaConflict("has no value, and the schema says that it must")
    if value is None or declared.name == "any":
        return value
    if declared.name in ("list", "dict", "map"):
        converted = _fit_container(value.tolist() if hasattr(value, "tolist") else value, declared)
    elif declared.name in ("int", "float", "Decimal"):
        is_numpy_scalar = hasattr(value, "dtype") and not value.ndim
        converted = _fit_number(value.item() if is_numpy_scalar else value, declared)
    elif _scalar_fits(value, declared):
        return value
    else:
        converted = None
    if converted is None:
        shown = repr(value)
        if len(shown) > 80:
            shown = shown[:80] + "..."
        raise SchemaConflict(f"is {declared.label} in the schema, which cannot hold {shown}")
    return converted


def fit_fields(row: dict[Any, Any], fields: Mapping[str, DeclaredType]) -> dict[str, Any]:
    """Convert a row or a struct to its declared fields, with None for those that it lacks.

    Raise SchemaConflict if a value does not fit, or if its name is not declared.
    """
    if not row.keys() <= fields.keys():
        raise SchemaConflict("is not in the schema", (str(next(name for name in row if name not in fields)),))
    return {name: call_for_field(name, fit_value, row.get(name), declared) for name, declared in fields.items()}


def _fit_container(value: Any, declared: DeclaredType) -> Any:
    """Convert a value to a declared list, struct or map, or return None if it has the wrong shape."""
    parts = declared.parts
    if declared.name == "list":
        if not isinstance(value, list | tuple) or (declared.within is not None and len(value) not in declared.within):
            return None
        return [call_for_field("item", fit_value, item, parts["item"]) for item in value]
    if declared.name == "dict":
        if not isinstance(value, dict):
            return None
        return fit_fields(value, parts) if parts else value
    if isinstance(value, list) and all(type(pair) is tuple and len(pair) == 2 for pair in value):
        # read.parquet gives a map as a list of pairs.
        as_dict = dict(value)
        if len(as_dict) < len(value):
            return None
        value = as_dict
    if not isinstance(value, dict):
        return None
    return {
        call_for_field("key", fit_value, key, parts["key"]): call_for_field("value", fit_value, item, parts["value"])
        for key, item in value.items()
    }


def _fit_number(value: Any, declared: DeclaredType) -> Any:
    """Convert a number to a declared numeric type, or return None if that would change its value."""
    if type(value) not in (int, float, decimal.Decimal):
        return None
    converted: Any
    try:
        if declared.name == "int":
            converted = int(value)
            if converted == value and converted in (declared.within or ()):
                return converted
            return None
        if declared.name == "float":
            converted = float(value)
            code = _FLOAT_CODES.get(declared.detail or 64)
            if code:
                (converted,) = struct.unpack(code, struct.pack(code, converted))
            if converted == value or value != value:  # NaN fits, although it equals nothing.
                return converted
            return None
    except (ValueError, OverflowError):
        return None
    if type(value) is float:  # As a Decimal, its exact digits are hardly ever what was meant.
        return None
    if declared.within is not None:
        from fractions import Fraction

        scaled = Fraction(value) * Fraction(10) ** (declared.detail or 0)
        if scaled.denominator != 1 or int(scaled) not in declared.within:
            return None
    return decimal.Decimal(value)


def _scalar_fits(value: Any, declared: DeclaredType) -> bool:
    """Return whether a value that is neither a number nor a container has the declared type, and is in its limits."""
    if type(value).__name__.lower().removeprefix("nano") != declared.name.lower():
        return False
    if declared.is_zoned is not None and (value.tzinfo is not None) != declared.is_zoned:
        return False
    if declared.within is None:
        return True
    if declared.name == "bytes":
        return len(value) in declared.within
    units, rest = divmod(nanos.to_nanoseconds(value), declared.detail or 1)
    return not rest and units in declared.within


def with_declared_types(kind: ColumnKind, declared: DeclaredType) -> ColumnKind:
    """Return the kind of some values that fit a declared type, with that type wherever they show none.

    A column of nulls, for example, gets its declared type.
    """
    if declared.name == "any" or (kind.name != "null" and not declared.parts):
        return kind
    if declared.name == "map" and kind.name == "dict":
        kind = column_types.as_map(kind)
    parts = {
        name: with_declared_types(kind.parts.get(name, column_types.NULL), part)
        for name, part in declared.parts.items()
    }
    return ColumnKind(declared.name, detail=64 if declared.name == "float" else 0, parts=parts)
