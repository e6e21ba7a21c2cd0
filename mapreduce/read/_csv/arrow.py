"""Make pyarrow RecordBatches from a CSV file's rows of text.

Compiled code fills the buffers of a column if it can take every cell. Otherwise its array is built from Python values.
"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow

from ..._types import to_arrow
from ..._types.column_types import ColumnKind, Columns
from ..._types.schema import DeclaredType
from .._column_rows import ColumnRows
from .._converters import RefuseCell
from .._splits import Reject
from .columns import CellColumn, Column, ConstantColumn, CsvColumns, in_checking_order
from .survey import Finding, kinds_in, sample_of, samples_of_good_rows, stored_cells
from .text_rows import TextRows

_NARROW_DIGITS = 18  # Arrow refuses arithmetic whose result could have over 38 digits
_FIXED_TYPES = {
    "str": pyarrow.string(),
    "int": pyarrow.int64(),
    "float": pyarrow.float64(),
    "bool": pyarrow.bool_(),
    "date": pyarrow.date32(),
}


class BatchBuilder:
    """Builds the RecordBatches of one split, which all have its `schema`."""

    def __init__(self, columns: CsvColumns, survey: str, fields: frozenset[str] | None, *, checks_texts: bool) -> None:
        """Without a `survey`, the schema is that of the file's own columns. `checks_texts` is for lone surrogates.

        If there are `fields`, other columns are left out unless they can make a row bad.
        """
        self._columns = columns
        self._checks_texts = checks_texts
        if survey:
            self._kinds = kinds_in(survey)
        else:
            self._kinds = {column.label: Finding.before_rows(column).final_kind for column in columns.known()}
        self._kinds = {label: to_arrow.final_kind(kind) for label, kind in self._kinds.items()}
        arrow_fields = _fields_of(self._kinds, columns.declared)
        if fields is not None and not checks_texts and not columns.declared:
            unused = {column.label for column in columns.known() if not column.can_refuse} - fields
            # A batch needs a column to have rows.
            arrow_fields = [field for field in arrow_fields if field.name not in unused] or arrow_fields[:1]
        self.schema = pyarrow.schema(arrow_fields)
        self._types = {field.name: field.type for field in arrow_fields}

    def build(self, rows: TextRows, reject: Reject) -> Any:
        """Reject and drop the bad rows, and return the RecordBatch of the others."""
        while True:
            bad: dict[int, str] = {}
            self._columns.check_widths(rows, bad.setdefault)
            arrays = {}
            for column in in_checking_order(self._columns.of(rows)):
                if column.label in self._types:
                    arrays[column.label] = self._array(column, rows, bad)
                else:
                    column.check(rows, bad.setdefault)
            if not bad:
                break
            rows.reject_and_drop(bad, reject)
        for label, arrow_type in self._types.items():
            if label not in arrays:
                arrays[label] = pyarrow.nulls(len(rows.numbers), arrow_type)
        return pyarrow.RecordBatch.from_arrays([arrays[label] for label in self._types], schema=self.schema)

    def _array(self, column: Column, rows: TextRows, bad: dict[int, str]) -> Any:
        """Return a column as an Arrow array, or else None once there are `bad` rows, to which this adds its own."""
        arrow_type = self._types[column.label]
        declared = self._columns.declared.get(column.label)
        buffer_type = _buffer_type(column.kind.name, arrow_type)
        if buffer_type is not None and not (self._checks_texts and column.kind.name == "str"):
            if isinstance(column, ConstantColumn):
                array = _repeated(column, buffer_type, len(rows.numbers))
            else:
                array = self._compiled_array(column, buffer_type, rows, bad)
            if array is not None and (not array.null_count or declared is None or declared.is_nullable):
                with suppress(pyarrow.ArrowException):  # such as for an int that is too large for a declared type
                    return array if buffer_type == arrow_type else array.cast(arrow_type)
        values = self._stored(column, column.values(rows, bad.setdefault), range(len(rows.numbers)), bad.setdefault)
        if bad:
            return None
        if self._columns.is_open_ended and isinstance(column, CellColumn):
            values = [
                value if width > column.position else None for value, width in zip(values, rows.widths(), strict=True)
            ]
        if (declared is not None and declared.field is not None) or column.kind.name == "Decimal":
            return to_arrow.to_typed_array(values, arrow_type)
        array = to_arrow.to_array(values, self._kinds[column.label])
        return array if array.type == arrow_type else array.cast(arrow_type)

    def _compiled_array(self, column: CellColumn, buffer_type: Any, rows: TextRows, bad: dict[int, str]) -> Any:
        """Return None if a cell needs Python. If all such cells are bad, the array has some value in their place."""
        parser, cells = column.parser_for(rows)
        if parser is None:
            return None
        declared = self._columns.declared.get(column.label)
        if declared is not None and declared.is_zoned is not None:  # buffers do not show which times are aware
            sample_of(column, declared, rows, bad.setdefault)
        places = getattr(buffer_type, "scale", 9 if getattr(buffer_type, "unit", "") == "ns" else 6)
        buffers, misses = parser.buffers(cells, column.position, places, getattr(buffer_type, "precision", 0))
        if misses:
            self._stored(column, column.convert(rows, misses, bad.setdefault), misses, bad.setdefault)
            if not all(index in bad for index in misses):
                return None
        buffers = [buffer and pyarrow.py_buffer(buffer) for buffer in buffers]
        return pyarrow.Array.from_buffers(buffer_type, len(rows.numbers), buffers)

    def _stored(self, column: Column, values: list[Any], indexes: Sequence[int], refuse: RefuseCell) -> list[Any]:
        """Return the values of some rows as the column holds them, and report those that it cannot hold."""
        declared = self._columns.declared.get(column.label)
        if declared is not None or column.kind.name != "int" or self._types[column.label] != pyarrow.int64():
            return stored_cells(column.label, values, indexes, declared, refuse)
        for index, value in zip(indexes, values, strict=True):
            if value is not None and not -(2**63) <= value < 2**63:
                refuse(index, f"the column {column.label!r} holds an int of over 64 bits; read it as text or a Decimal")
        return values


def column_rows(columns: CsvColumns, rows: TextRows, fields: frozenset[str] | None) -> ColumnRows | None:
    """Return just the rows that `columns.records` would, or None if some of them may be bad.

    A column is an Arrow array only if that gives the same values, which it would not for Decimals or aware times.
    """
    bad: dict[int, str] = {}
    built = {}
    for column in columns.known():
        if fields is None or column.label in fields:
            array = _exact_array(column, rows)
            built[column.label] = column.values(rows, bad.setdefault) if array is None else array
        else:
            column.check(rows, bad.setdefault)
    return None if bad else ColumnRows(built, len(rows.numbers))


def _exact_array(column: Column, rows: TextRows) -> Any:
    """Return a column of a plain type as an Arrow array, or None unless compiled code converts all of its cells."""
    arrow_type = _FIXED_TYPES.get(column.kind.name)
    if arrow_type is None or isinstance(column, ConstantColumn):
        return None
    parser, cells = column.parser_for(rows)
    if parser is None:
        return None
    buffers, misses = parser.buffers(cells, column.position, 0, 0)
    if misses:
        return None
    buffers = [buffer and pyarrow.py_buffer(buffer) for buffer in buffers]
    return pyarrow.Array.from_buffers(arrow_type, len(rows.numbers), buffers)


def _buffer_type(type_name: str, arrow_type: Any) -> Any:
    """Return the Arrow type whose buffers compiled code fills for such a column, or None if it cannot.

    A cast from there to `arrow_type` either keeps every value or raises.
    """
    unit = "ns" if getattr(arrow_type, "unit", "") == "ns" else "us"
    if type_name == "Decimal" and pyarrow.types.is_decimal128(arrow_type) and arrow_type.scale >= 0:
        return arrow_type
    if type_name == "datetime" and pyarrow.types.is_timestamp(arrow_type):
        return pyarrow.timestamp(unit, arrow_type.tz)
    if type_name == "time" and pyarrow.types.is_time(arrow_type):
        return pyarrow.time64(unit)
    if type_name == "float" and not pyarrow.types.is_float64(arrow_type):  # a cast would round
        return None
    return _FIXED_TYPES.get(type_name)


def _repeated(column: ConstantColumn, buffer_type: Any, count: int) -> Any:
    """Return an array of a folder's value, or None. It goes by way of text, since `pyarrow.array` imports pandas."""
    if column.value is None:
        return pyarrow.nulls(count, buffer_type)
    if column.kind.name not in _FIXED_TYPES:
        return None
    try:
        text = str(column.value).encode()
        offsets = bytes(4) + len(text).to_bytes(4, sys.byteorder)
        single = pyarrow.Array.from_buffers(pyarrow.string(), 1, [None, *map(pyarrow.py_buffer, (offsets, text))])
        return pyarrow.repeat((single if single.type == buffer_type else single.cast(buffer_type))[0], count)
    except ValueError:
        return None


def _fields_of(kinds: Columns, declared: Mapping[str, DeclaredType]) -> list[Any]:
    """Return the schema's fields: the declared ones, if there are any, and otherwise one for each kind."""
    if not declared:
        return [pyarrow.field(label, _type_of(kind)) for label, kind in kinds.items()]
    fields = []
    for label, column in declared.items():
        if column.field is not None:
            fields.append(column.field)
        elif column.name in _FIXED_TYPES:
            fields.append(pyarrow.field(label, _FIXED_TYPES[column.name]))
        else:
            fields.append(pyarrow.field(label, _type_of(kinds.get(label) or ColumnKind(column.name))))
    return fields


def _type_of(kind: ColumnKind) -> Any:
    if kind.name == "Decimal" and kind.digits <= _NARROW_DIGITS:
        return pyarrow.decimal128(_NARROW_DIGITS, kind.detail)
    return to_arrow.type_of(kind)


def identity_of(survey: str, declared: Mapping[str, DeclaredType]) -> str:
    """Return as much of a survey as makes a difference to the batches."""
    kinds = {label: to_arrow.final_kind(kind) for label, kind in kinds_in(survey).items()}
    return str(pyarrow.schema(_fields_of(kinds, declared)).serialize().to_pybytes().hex())


def placeholder_batch(columns: CsvColumns, rows: TextRows) -> Any:
    """Drop the bad rows, and return a RecordBatch that has a null for each of the others."""
    samples_of_good_rows(rows, columns, for_arrow=True)
    return pyarrow.RecordBatch.from_arrays([pyarrow.nulls(len(rows.numbers))], [""])
