"""Convert a column to a type that it must keep, or refuse it if a value would change.

That is its type in the parts that a table keeps, or in the input that it comes from.
`schema.fit_value` defines what fits. Arrow's casts do the common cases, and any other goes to that function.
"""

import base64
import json
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow
from pyarrow import types

from ..errors import TaskError
from .column_types import SchemaConflict, call_for_field
from .from_arrow import types_within, values_of
from .kept_errors import does_not_fit
from .maps import MapEntries
from .schema import DeclaredType, fit_value, parse_schema
from .to_arrow import to_typed_array

# In a field's metadata, this marks times that are stored as INT96. Spark reads no other form of nanoseconds.
INT96_KEY = b"mapreduce.int96"


def uses_int96(schema: Any) -> bool:
    """Return whether a Parquet file with this schema is to store its times as INT96."""
    return any(INT96_KEY in (field.metadata or {}) for field in schema)


class KeptField(NamedTuple):
    """Describes the type that one column must keep."""

    field: Any  # a pyarrow field
    table: str | None  # for errors: the name of the table that keeps its parts, or None if the type is an input's

    def to_text(self) -> str:
        """Return this as text, for `ColumnKind.kept_field`."""
        serialized = pyarrow.schema([self.field]).serialize().to_pybytes()
        return json.dumps([base64.b64encode(serialized).decode(), self.table])

    @classmethod
    def from_text(cls, text: str, name: str) -> "KeptField":
        """Rebuild what `to_text` was called on, for the column with this name."""
        serialized, table = json.loads(text)
        field = pyarrow.ipc.read_schema(pyarrow.py_buffer(base64.b64decode(serialized))).field(0)
        return cls(field.with_name(name), table)

    def cast(self, array: Any) -> Any:
        """Return an array or a chunked array with the field's type. Raise TaskError if that would change a value."""
        field = self.field
        if isinstance(array, pyarrow.ChunkedArray):
            return pyarrow.chunked_array([self.cast(chunk) for chunk in array.chunks], field.type)
        if array.null_count and not field.nullable:
            raise self._misfit(f"the column {field.name} has no value, and the schema says that it must")
        if types.is_timestamp(array.type) and uses_int96([field]):
            array = array.view(pyarrow.timestamp(array.type.unit))  # INT96 has no zone, and holds aware times in UTC
        try:
            return _converted(array, field.type, field.name)
        except SchemaConflict as conflict:
            reason = str(conflict)
            if any(map(types.is_null, types_within(field.type))):
                reason += (
                    " (it had only None when the table was made, so it has no type. A `schema` for this job cannot "
                    "change that: rewrite the whole table once, from itself, with a `schema` that gives it one)"
                )
        except (TypeError, ValueError, pyarrow.ArrowException) as error:
            reason = f"the column {field.name} is {field.type} in the schema, and {array.type} in the rows ({error})"
        raise self._misfit(reason)

    def _misfit(self, reason: str) -> TaskError:
        if self.table is None:
            return TaskError(f"a column cannot keep the type that it has in the input: {reason}. Give a `schema`")
        return does_not_fit(self.table, reason)


def _converted(array: Any, target: Any, name: str) -> Any:
    if array.type == target:
        return array
    if array.null_count == len(array):
        return pyarrow.nulls(len(array), target)
    if types.is_dictionary(array.type):
        return _converted(array.dictionary_decode(), target, name)
    if types.is_dictionary(target):
        return _converted(array, target.value_type, name).dictionary_encode().cast(target)
    if isinstance(target, pyarrow.BaseExtensionType) and target != pyarrow.uuid():
        return pyarrow.ExtensionArray.from_storage(target, _converted(array, target.storage_type, name))
    if _is_castable(array.type, target):
        with suppress(pyarrow.ArrowException):
            return _cast_exactly(array, target)
    declared = parse_schema({name: target})[name]
    values = [call_for_field(name, fit_value, _reshaped(value, declared), declared) for value in values_of(array)]
    return to_typed_array(values, target)


def _family(arrow_type: Any) -> object:
    """Return something that is equal for the flat types whose values are of one sort, such as all types of text."""
    if types.is_integer(arrow_type) or types.is_floating(arrow_type):
        return "number"
    if types.is_timestamp(arrow_type):
        return "naive" if arrow_type.tz is None else "aware"
    # Names such as `large_string`, `decimal128(5, 2)` and `time32[ms]` hold these words.
    words = ("string", "binary", "decimal", "date", "time", "duration")
    return next((word for word in words if word in str(arrow_type)), arrow_type)


def _is_castable(source: Any, target: Any) -> bool:
    """Return whether Arrow's cast between two types keeps the meaning of the values, if it keeps the values."""
    if source == target or types.is_null(source):
        return True
    if not source.num_fields and not target.num_fields:
        return _family(source) == _family(target) or (types.is_integer(source) and types.is_decimal(target))
    if source.num_fields != target.num_fields or types.is_map(source) != types.is_map(target):
        return False
    if types.is_struct(source) != types.is_struct(target):
        return False
    if types.is_struct(source) and source.names != target.names:
        return False
    return all(_is_castable(source.field(index).type, target.field(index).type) for index in range(source.num_fields))


def _cast_exactly(array: Any, target: Any) -> Any:
    """Cast an array. Raise ArrowException unless the result is valid, and a cast back gives the same values."""
    from pyarrow import compute

    if types.is_integer(array.type) and types.is_decimal(target):
        array = array.cast(pyarrow.decimal128(20, 0))  # Arrow casts ints only to decimals that hold all of their type
    cast = array.cast(target)
    back = cast.cast(array.type)
    if types.is_floating(array.type):
        is_same = compute.all(compute.or_(compute.equal(array, back), compute.is_nan(array))).as_py()
    else:
        is_same = back.equals(array)
    if not is_same or _lacks_required_value(cast):
        raise pyarrow.ArrowInvalid("a value does not fit")
    return cast


def _lacks_required_value(array: Any) -> bool:
    """Return whether a nested field that may not be null has a null, which Arrow's casts do not always check."""
    if not array.type.num_fields:
        return False
    children = array.flatten() if types.is_struct(array.type) else [array.values]
    return any(
        (child.null_count and not array.type.field(index).nullable) or _lacks_required_value(child)
        for index, child in enumerate(children)
    )


def _reshaped(value: Any, declared: DeclaredType) -> Any:
    """Undo the choice that one job's rows alone led to: between a struct and a map, or a tuple and a list."""
    parts = declared.parts
    if declared.name == "list":
        if isinstance(value, dict) and list(value) == _positions(value):
            value = list(value.values())
        if isinstance(value, list):
            return [_reshaped(item, parts["item"]) for item in value]
    elif declared.name == "map":
        if isinstance(value, dict):  # a struct has None for the keys that only other rows had
            value = MapEntries((key, item) for key, item in value.items() if item is not None)
        if isinstance(value, MapEntries):
            return [(key, _reshaped(item, parts["value"])) for key, item in value]
    elif declared.name == "dict":
        if isinstance(value, MapEntries):
            value = dict(value)
        elif isinstance(value, list) and list(parts) == _positions(value):
            value = dict(zip(parts, value, strict=True))
        if isinstance(value, dict):
            return {key: _reshaped(item, parts[key]) if key in parts else item for key, item in value.items()}
    return value


def _positions(items: Any) -> list[str]:
    """Return the names that a struct gives to the items of a tuple of this length."""
    return [str(index) for index in range(len(items))]
