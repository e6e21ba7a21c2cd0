"""Make pyarrow RecordBatches from a CSV file's rows of text."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pyarrow

from ..._types import to_arrow
from ..._types.column_types import ColumnKind, Columns
from .._converters import RefuseCell
from .._splits import Reject
from .columns import CellColumn, Column, CsvColumns
from .survey import Finding, captured_cells, kinds_in, samples_of_good_rows
from .text_rows import TextRows

_NARROW_DIGITS = 18  # Arrow refuses arithmetic whose result could have over 38 digits


class BatchBuilder:
    """Builds the RecordBatches of one split, which all have its `schema`."""

    def __init__(self, columns: CsvColumns, survey: str, fields: frozenset[str] | None, *, checks_texts: bool) -> None:
        """Without a `survey`, the schema is that of the file's own columns. `checks_texts` is for lone surrogates.

        If there are `fields`, other columns are left out unless they can make a row bad.
        """
        self._columns = columns
        self._checks_texts = checks_texts
        if survey:
            self._kinds, self.schema = _surveyed_schema(survey)
        else:
            self._kinds = {column.label: Finding.before_rows(column).final_kind for column in columns.known()}
            self.schema = _schema_of(self._kinds)
        if fields is not None and not checks_texts:
            unused = {column.label for column in columns.known() if not column.can_refuse} - fields
            kept = [field for field in self.schema if field.name not in unused]
            self.schema = pyarrow.schema(kept or list(self.schema)[:1])  # a batch needs a column to have rows
        self._types = dict(zip(self.schema.names, self.schema.types, strict=True))

    def build(self, rows: TextRows, reject: Reject) -> Any:
        """Reject and drop the bad rows, and return the RecordBatch of the others."""
        while True:
            bad: dict[int, str] = {}
            self._columns.check_widths(rows, bad.setdefault)
            arrays = {}
            for column in self._columns.of(rows):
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
        count = len(rows.numbers)
        refuse = bad.setdefault
        if isinstance(column, CellColumn) and not (self._checks_texts and column.kind.name == "str"):
            parser, cells = column.parser_for(rows)
            digits = _places_and_precision(self._kinds[column.label], arrow_type)
            if parser is not None and digits is not None:
                buffers, misses = parser.buffers(cells, column.position, *digits)
                if not misses:
                    buffers = [buffer and pyarrow.py_buffer(buffer) for buffer in buffers]
                    return pyarrow.Array.from_buffers(arrow_type, count, buffers)
                self._fitted(column, column.convert(rows, misses, refuse), misses, refuse)
                if bad:
                    return None
        values = self._fitted(column, column.values(rows, refuse), range(count), refuse)
        if bad:
            return None
        if self._columns.is_open_ended and isinstance(column, CellColumn):
            values = [
                value if width > column.position else None for value, width in zip(values, rows.widths(), strict=True)
            ]
        if pyarrow.types.is_decimal(arrow_type) and arrow_type.precision == _NARROW_DIGITS:
            return to_arrow.to_array(values, self._kinds[column.label]).cast(arrow_type)
        return to_arrow.to_array(values, self._kinds[column.label])

    def _fitted(self, column: Column, values: list[Any], indexes: Sequence[int], refuse: RefuseCell) -> list[Any]:
        """Return the values of some rows as the column holds them, and report those that it cannot hold."""
        if column.kind.converter is int and self._types[column.label] == pyarrow.int64():
            for index, value in zip(indexes, values, strict=True):
                if value is not None and not -(2**63) <= value < 2**63:
                    problem = "holds an int of over 64 bits; read it as text or a Decimal"
                    refuse(index, f"the column {column.label!r} {problem}")
            return values
        return captured_cells(values, indexes, refuse)


def _places_and_precision(kind: ColumnKind, arrow_type: Any) -> tuple[int, int] | None:
    """Return those arguments of `CellParser.buffers`, or None for a type whose buffers it cannot fill."""
    if kind.name == "Decimal":
        return (arrow_type.scale, arrow_type.precision) if pyarrow.types.is_decimal128(arrow_type) else None
    if kind.name == "int" and not pyarrow.types.is_int64(arrow_type):
        return None
    return 9 if kind.detail else 6, 0


def _schema_of(kinds: Columns) -> Any:
    return pyarrow.schema((label, _type_of(kind)) for label, kind in kinds.items())


def _type_of(kind: ColumnKind) -> Any:
    if kind.name == "Decimal" and kind.digits <= _NARROW_DIGITS:
        return pyarrow.decimal128(_NARROW_DIGITS, kind.detail)
    return to_arrow.type_of(kind)


@lru_cache(maxsize=16)
def _surveyed_schema(survey: str) -> tuple[Columns, Any]:
    kinds = {label: to_arrow.final_kind(kind) for label, kind in kinds_in(survey).items()}
    return kinds, _schema_of(kinds)


def identity_of(survey: str) -> str:
    """Return as much of a survey as makes a difference to the batches."""
    _, schema = _surveyed_schema(survey)
    return str(schema.serialize().to_pybytes().hex())


def placeholder_batch(columns: CsvColumns, rows: TextRows) -> Any:
    """Drop the bad rows, and return a RecordBatch that has a null for each of the others."""
    samples_of_good_rows(rows, columns, for_arrow=True)
    return pyarrow.RecordBatch.from_arrays([pyarrow.nulls(len(rows.numbers))], [""])
