"""What a table's format must do. Rows are drafted one at a time, converted in batches, and written in groups."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, BinaryIO

from ..._types.column_types import Columns
from .rows import Row

Group = Any  # converted rows, which have a length and can be sliced
_BYTES_FOR_A_COLUMN, _MOST_BATCH_BYTES = 1 << 10, 2 << 20
_MOST_BATCH_CELLS = 1 << 19


def batch_bytes(columns: int) -> int:
    """Return how many bytes of staged rows to gather before work that has a fixed cost for each column."""
    return min(_MOST_BATCH_BYTES, columns * _BYTES_FOR_A_COLUMN)


def batch_rows(columns: int) -> int:
    """Return the most rows to turn into columns at once. A row that lacks a column still takes a cell in it."""
    return max(1, _MOST_BATCH_CELLS // columns)


class PartFile(ABC):
    def empty_size(self) -> int:
        """With no rows. Only asked under `part_size`, as is `trial`."""
        raise NotImplementedError

    def trial(self, rows: Group) -> tuple[Any, int]:
        """What to give to `add` for these rows, and at most how many bytes that adds."""
        raise NotImplementedError

    @abstractmethod
    def add(self, rows: Any) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Format(ABC):
    has_columns = True
    inferred: Any = None  # or a function that says whether a column's type comes from its values
    most_rows: int | None = None
    group_bytes = 1 << 20
    # `begin` may set these. `convert` gets about this many bytes of staged rows at least, and this many rows at most.
    least_batch_bytes = 0
    most_batch_rows = sys.maxsize
    most_held_batches = sys.maxsize  # before they are compacted

    @abstractmethod
    def draft(self, row: Row) -> Any:
        """The row as bytes, or as a dict whose cells cannot change. Raises for a cell that the format cannot hold."""

    @abstractmethod
    def begin(self, columns: Columns, is_capped: bool) -> None:
        """Comes before the methods below."""

    def convert(self, staged_runs: list[Any]) -> tuple[Group, int]:
        """With about how many bytes that takes."""
        return staged_runs, self.group_bytes

    def joined(self, groups: Sequence[Group]) -> Group:
        return [row for group in groups for row in group]

    def compacted(self, groups: Sequence[Group]) -> Group:
        """Join groups so that they take less memory, even if that copies them."""
        return self.joined(groups)

    @abstractmethod
    def open(self, file: BinaryIO, folder: str) -> PartFile: ...
