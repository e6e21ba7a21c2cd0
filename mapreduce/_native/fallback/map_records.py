"""Make the rows that a map receives from columns."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from ..._encoding.columns import as_list


def cells_of(array: Any) -> list[Any]:
    """Return the cells of a NumPy or Arrow array as Python values."""
    return as_list(array)


def types_of(cells: list[Any]) -> set[type]:
    """Return the exact types of a column's cells."""
    return set(map(type, cells))


def rows_of(names: Sequence[Any], cells_by_column: Sequence[Any], count: int) -> Sequence[dict[Any, Any]]:
    """Return `count` rows as dicts, given a list or an Arrow array for each name.

    The compiled version makes a row only when it is asked for, and makes it anew each time.
    """
    if not names:
        return [{} for _ in range(count)]
    return list(map(dict, map(zip, repeat(names), zip(*map(cells_of, cells_by_column), strict=True))))
