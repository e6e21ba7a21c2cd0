"""Lay out the arguments of `emit_many` as a table's columns, where every row is certain to have the same ones."""

from typing import Any

from ..._encoding import columns as emitted_columns
from ..._encoding import tags
from ..._encoding.columns import Constant
from ..._native import loops
from .rows import RowShape

# The arrays whose every cell is a valid key.
_KEY_ARRAYS = tags.SIGNED, tags.UNSIGNED, tags.BITS, tags.BOOLS, tags.TEXTS, tags.BINARIES, tags.DAYS


def first_pair(keys: Any, values: Any) -> tuple[Any, Any]:
    """Return the first row of a chunk from `row_chunks`, as the pair that `emit` would get."""
    (pair,) = emitted_columns.as_list(emitted_columns.slice_rows((keys, values), 0, 1), 1)
    return pair  # type: ignore[no-any-return]


def cells_of(column: Any, count: int) -> list[Any]:
    """Return the cells of a column from `row_chunks`, as the Python values that `emit` would get."""
    if emitted_columns.is_array(column):
        return loops.cells_of(column)
    return emitted_columns.as_list(column, count)


def columns_of(shape: RowShape, keys: Any, values: Any) -> dict[str, Any] | None:
    """Return the table's columns by name, or None if a row's columns, or its key's validity, depend on its cells."""
    if isinstance(keys, Constant) and keys.value is None:
        keys = None
    elif not _are_valid_keys(keys):
        return None
    if not shape.keeps_whole and not (_has_fixed_cells(keys) and _has_fixed_cells(values)):
        return None
    if isinstance(values, dict) and not (shape.keeps_whole or isinstance(shape.value_names, str)):
        return None
    columns = shape.make_row(keys, values)
    return {name: Constant(None) if column is None else column for name, column in columns.items()}


def _are_valid_keys(keys: Any) -> bool:
    """Return whether all keys are valid, given that the first is, and none is None."""
    if isinstance(keys, Constant):
        return type(keys.value) in (str, int)
    if isinstance(keys, tuple):
        return all(map(_are_valid_keys, keys))
    if not emitted_columns.is_array(keys) or getattr(keys, "null_count", None):
        return False
    return emitted_columns.layout_of(keys).kind in _KEY_ARRAYS


def _has_fixed_cells(given: Any) -> bool:
    """Return whether a row's key or value is one cell, or else has one cell from each of several columns."""
    if given is None or isinstance(given, tuple | dict):
        return True
    if isinstance(given, Constant):
        return type(given.value) in (str, int, float)
    return emitted_columns.is_array(given) and emitted_columns.layout_of(given[:1]).kind >= tags.SIGNED
