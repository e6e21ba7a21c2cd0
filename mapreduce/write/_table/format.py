"""What each file format of a table must provide.

A row takes three steps. It is *staged* by itself, in the task that emits it. Later it is *converted* in a batch of
rows, to lines or to an Arrow table. Converted batches are then joined into a *group*, which is written to a part.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

from ..._types.column_types import Columns
from .._sink import Row

Group = Any  # converted rows, as a list or a pyarrow Table; either has a length and can be sliced

_BATCH_BYTES_PER_COLUMN = 1 << 10
_MAX_BATCH_BYTES = 2 << 20
_MAX_BATCH_CELLS = 1 << 19


def batch_bytes(columns: int) -> int:
    """Return how many bytes of staged rows to gather before work that has a fixed cost for each column."""
    return min(_MAX_BATCH_BYTES, columns * _BATCH_BYTES_PER_COLUMN)


def batch_rows(columns: int) -> int:
    """Return the most rows to turn into columns at once. A row that lacks a column still takes a cell in it."""
    return max(1, _MAX_BATCH_CELLS // columns)


class PartFile(ABC):
    """Writes groups of rows to one part. Only a table with a `part_size` calls `empty_size` and `measure`."""

    def empty_size(self) -> int:
        """Return the bytes that the part takes besides those that `measure` counts. Call it before `measure`."""
        raise NotImplementedError

    def measure(self, rows: Group) -> tuple[Any, int]:
        """Encode rows without writing them. Return what to give to `add`, and at most how many bytes that adds."""
        raise NotImplementedError

    @abstractmethod
    def add(self, rows: Any) -> None:
        """Write a group of rows or, with a `part_size`, what `measure` made of one."""

    @abstractmethod
    def close(self) -> None:
        """Write whatever is pending. The file itself belongs to the caller."""


class TableFormat(ABC):
    """Stages, converts and writes rows in one file format."""

    has_columns = True  # if False, rows need not agree on their columns, and each is staged as its final bytes
    most_rows: int | None = None  # in the whole table
    group_bytes = 1 << 20  # a group is written once it has this size

    # `begin` may set these three.
    min_batch_bytes = 0  # `convert` gets about this many bytes of staged rows at least
    max_batch_rows = sys.maxsize  # and this many rows at most
    max_pending_batches = sys.maxsize  # once this many converted batches wait, they are compacted

    def __init__(self) -> None:
        # A format whose columns have types sets a function that says whether a column's type comes from its values.
        self.is_inferred: Callable[[str], bool] | None = None

    def stage_row(self, row: Row) -> Any:
        """Return what to stage for a row. Raise for a cell that the format cannot hold.

        That is a dict whose cells the user's code can no longer change, or bytes if the format has no columns.
        """
        raise NotImplementedError

    @abstractmethod
    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        """Take the table's final columns. This comes before any of the methods below."""

    def convert(self, staged_rows: list[Any]) -> tuple[Group, int]:
        """Return a batch of staged rows in the form that a part takes, and about how many bytes that is.

        By default the rows stay as they are, and each batch counts as a full group.
        """
        return staged_rows, self.group_bytes

    def concatenate(self, groups: Sequence[Group]) -> Group:
        """Join converted batches into one group."""
        return [row for group in groups for row in group]

    def compact(self, groups: Sequence[Group]) -> Group:
        """Join converted batches so that they take less memory, even if that copies them."""
        return self.concatenate(groups)

    @abstractmethod
    def open(self, file: BinaryIO, folder: str) -> PartFile:
        """Begin a part in `file`. `folder` is the part's Hive folder in the output, or "" if it has none."""
