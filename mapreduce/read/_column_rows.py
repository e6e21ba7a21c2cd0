"""A batch's rows, held as the columns that they were read as."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from .._native import loops


class ColumnRows(Sequence[dict[Any, Any]]):
    """Is a sequence of dicts, but makes none until one is asked for. A column is a list or an Arrow array."""

    def __init__(self, columns: dict[Any, Any], count: int) -> None:
        self.columns = columns
        self._count = count

    @cached_property
    def _rows(self) -> Sequence[dict[Any, Any]]:
        return loops.rows_of(list(self.columns), list(self.columns.values()), self._count)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __iter__(self) -> Iterator[dict[Any, Any]]:
        return iter(self._rows)
