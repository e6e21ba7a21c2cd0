"""The interface to the schema of a table's existing parts."""

from collections.abc import Collection, Iterable
from typing import BinaryIO, Self

from ..._types.column_types import NULL, Columns
from ..._types.kept_errors import does_not_fit
from ...errors import TaskError
from .._table.sinks import Table


class KeptSchema:
    """Holds what one part says about the columns of its table.

    This base class is for parts that say nothing, such as those of JSON Lines. Any rows fit them.
    """

    def __init__(self, table: Table, has_rows: bool) -> None:
        self._table = table
        self.has_rows = has_rows

    def fit(self, columns: Columns) -> Columns:
        """Return the columns to write, given those of the job's rows. Raise TaskError if the rows have others."""
        return columns

    def accepts(self, new: Self) -> bool:
        """Return whether a new part can join the table as it is. If not, `rewrite` may make one that can."""
        return True

    def rewrite(self, location: str, file: BinaryIO) -> None:
        """Write the rows of a new part to `file`, with this schema. Raise TaskError if they do not fit."""
        raise NotImplementedError

    def _misfit(self, reason: str) -> TaskError:
        return does_not_fit(self._table.directory, reason)

    def _check_names(self, new_names: Collection[str], kept_names: Collection[str]) -> None:
        """Raise unless rows with the columns `new_names` can be written as parts with the columns `kept_names`."""
        partition_by = self._table._partition_by
        known = {*kept_names, *partition_by}
        if len(set(kept_names)) < len(kept_names):
            raise self._misfit(f"their parts name a column twice: {_listed(kept_names)}")
        for name in new_names:
            if name not in known:
                raise self._misfit(f"the column {name} is not in their parts, which have {_listed(kept_names)}")
        for name in partition_by:
            if name in kept_names and name not in new_names:  # the job left it out to fit an earlier table
                raise self._misfit(f"the table was replaced while this job ran, and its parts now hold {name}")

    def _in_kept_order(self, columns: Columns, kept_names: Collection[str]) -> Columns:
        """Return the kind of each kept column, with NULL for those that the rows lack."""
        self._check_names(columns, kept_names)
        return {name: columns.get(name, NULL) for name in kept_names}


def _listed(names: Iterable[str]) -> str:
    text = ", ".join(names)
    return text if len(text) <= 300 else text[:300] + "..."
