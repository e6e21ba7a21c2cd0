"""Check that records can be the rows of `read.columns`, and convert their cells to any declared types.

`checked_row` defines the rule. `checked_rows` does the same for many records at once, as long as none of them is bad.
"""

import datetime
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from .._native import loops
from .._types.capture import captured
from .._types.schema import DeclaredType, fit_fields, fit_value
from ._converters import convert_cells, converters_by_name

UNFIT_ERRORS = TypeError, ValueError, OverflowError, RecursionError  # what a record that cannot be a row raises

_NEEDS_NO_CHECK = frozenset((type(None), bool, int, float, bytes, datetime.date))
_MOST_LEVELS = 20  # deeper values are checked one by one
# For some declared types, the type of value of which all fit if the least and the greatest do.
_FITS_BY_RANGE: dict[str, type] = {"bool": bool, "int": int, "str": str, "date": datetime.date}


def checked_row(record: Any, declared: Mapping[str, DeclaredType]) -> dict[str, Any]:
    """Return a copy of a record that has plain values, of the declared types. Raise if it cannot be a row."""
    if not isinstance(record, dict) or not all(type(name) is str for name in record):
        raise TypeError(f"read.columns needs rows, as dicts with text keys, and this is a {type(record).__name__}")
    if not declared:
        return captured(record)  # type: ignore[no-any-return]
    cells = {name: _parse_cell(name, captured(record.get(name)), column.name) for name, column in declared.items()}
    return fit_fields(cells, declared)


def checked_rows(records: Sequence[Any], declared: Mapping[str, DeclaredType]) -> list[dict[str, Any]] | None:
    """Return rows that equal those of `checked_row`, but may not be copies. Return None to leave the records to it."""
    rows = list(records)
    if set(map(type, rows)) != {dict} or not {str}.issuperset(map(type, chain.from_iterable(rows))):
        return None
    try:
        if not declared:
            return rows if _are_captured(rows) else None
        columns = []
        for name, column in declared.items():
            cells = [row.get(name) for row in rows]
            columns.append(fit_column(name, cells if _are_captured(cells) else list(map(captured, cells)), column))
    except UNFIT_ERRORS:
        return None
    return list(loops.rows_of(list(declared), columns, len(rows)))


def _are_captured(values: list[Any], levels: int = _MOST_LEVELS) -> bool:
    """Return whether `captured` would give an equal copy of each value. Raise, or return False, if it would raise."""
    for kind in set(map(type, values)) - _NEEDS_NO_CHECK:
        alike: list[Any] = [value for value in values if type(value) is kind]
        if kind is str:
            captured("".join(alike))
        elif kind is dict or kind is list:
            parts = list(chain.from_iterable(alike))
            if kind is dict:
                parts += chain.from_iterable(map(dict.values, alike))
            if not levels or not _are_captured(parts, levels - 1):
                return False
        elif not all(captured(value) is value for value in alike):
            return False
    return True


def fit_column(name: str, cells: list[Any], declared: DeclaredType) -> list[Any]:
    """Return captured cells as their declared type. Raise one of UNFIT_ERRORS if any does not fit."""
    if _is_parsed(declared.name) and set(map(type, cells)) == {str}:
        cells = _parse_texts(name, cells, declared.name)
    elif not {str, float}.isdisjoint(map(type, cells)) and declared.name != "str":
        cells = [_parse_cell(name, cell, declared.name) for cell in cells]
    present = [cell for cell in cells if cell is not None]
    if len(present) < len(cells):
        fit_value(None, declared)
    kinds = set(map(type, present))
    if kinds == {float} and declared.name == "float" and declared.detail in (None, 64):
        return cells
    if kinds == {_FITS_BY_RANGE.get(declared.name)}:
        fit_value(min(present), declared)
        fit_value(max(present), declared)
        return cells
    return [fit_value(cell, declared) for cell in cells]


def _parse_cell(column: str, cell: Any, type_name: str) -> Any:
    """Convert a cell to its declared type if it is text. CSV has only text, and JSON has no dates or Decimals."""
    if type(cell) is float and type_name == "Decimal":
        cell = repr(cell)
    if type(cell) is str and _is_parsed(type_name):
        return _parse_texts(column, [cell], type_name)[0]
    return cell


def _is_parsed(type_name: str) -> bool:
    return type_name != "str" and type_name in converters_by_name()


def _parse_texts(column: str, texts: list[str], type_name: str) -> list[Any]:
    def refuse(index: int, reason: str) -> None:
        raise ValueError(f"the column {column!r} {reason.partition('. To take it')[0]}")

    return convert_cells(texts, converters_by_name()[type_name], refuse)
