"""Carry rows through a job together with their positions, as `distinct` and `shuffle` must.

A positioned row is a dict, so that many of them can be decoded as columns. It has the field NUMBER, and for `distinct`
also TASK. The row itself is its field ROW or, if it came from a block, all of its other fields.
"""

from typing import Any

from .blocks import Columns

TASK = "\0t"  # stands for the map task and its input
NUMBER = "\0n"  # counts the rows
ROW = "\0r"


def can_add_positions(columns: Columns) -> bool:
    """Return whether a block's columns can stand beside those of the positions."""
    return columns.keys().isdisjoint((TASK, NUMBER, ROW))


def without_position(positioned: dict[Any, Any]) -> Any:
    """Return the row of a positioned row, or the column of rows for the columns of a block."""
    if ROW in positioned:
        return positioned[ROW]
    return {name: cell for name, cell in positioned.items() if name not in (TASK, NUMBER)}
