"""Make the rows that a map receives from columns."""

from collections.abc import Sequence
from typing import Any

from .rows import cells_of, dicts_of


def rows_of(names: Sequence[Any], cells_by_column: Sequence[Any], count: int) -> Sequence[dict[Any, Any]]:
    """Return `count` rows as dicts, given a list or an Arrow array for each name.

    The compiled version makes a row only when it is asked for, and makes it anew each time.
    """
    return dicts_of(names, list(map(cells_of, cells_by_column)), count)
