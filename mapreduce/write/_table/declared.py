"""Fit rows to the schema that the user declared."""

import operator
from typing import Any

from ..._native import loops
from ..._types.capture import PLAIN_CELLS, captured
from ..._types.plain_cells import fitting_cells
from ..._types.schema import DeclaredType, fit_fields, fit_value
from .._sink import Row, convert_cells
from .rows import RowShape


class RowFitter:
    """Makes rows that have exactly the declared columns, in their order, and with cells of their types."""

    def __init__(self, shape: RowShape, schema: dict[str, DeclaredType]) -> None:
        self._shape = shape
        self._schema = schema
        self._empty_row = dict.fromkeys(schema)
        self._checks = [loops.CellCopier(fitting_cells(PLAIN_CELLS, declared)).accepts for declared in schema.values()]

    def make_row(self, key: Any, value: Any) -> Row:
        """Return a pair's row, which shares no container with the user's. Raise ValueError if it does not fit."""
        row = self._shape.make_row(key, value)
        ordered = self._empty_row | row
        if len(ordered) == len(self._schema) and all(map(operator.call, self._checks, ordered.values())):
            return ordered
        return fit_fields(convert_cells(captured, row), self._schema)


def fitted_cell(cell: Any, declared: DeclaredType) -> Any:
    """Return a copy of a cell as its column's declared type. Raise TypeError or ValueError if it does not fit."""
    return fit_value(captured(cell), declared)
