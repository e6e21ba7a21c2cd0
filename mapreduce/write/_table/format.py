"""What each file format of a table must provide.

A row takes three steps. Its cells are *staged* as it is emitted, and packed with those of its neighbours into a
*batch*. In the second pass, each batch is *converted* to the table's final columns. Converted batches are then joined
into a *group*, which is written to a part.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol, Self

from ..._fs import files
from ..._types.column_types import Columns
from ..._types.plain_cells import PlainCells
from .._sink import Row

if TYPE_CHECKING:
    from array import array

Group = Any  # converted rows, such as a pyarrow Table; it has a length and can be sliced

_MAX_BATCH_CELLS = 1 << 19


def batch_rows(columns: int) -> int:
    """Return the most rows to hold as columns at once. A row that lacks a column still takes a cell in it."""
    return max(1, _MAX_BATCH_CELLS // max(1, columns))


class Batch(Protocol):
    """Some staged rows, in a form that needs no more work for each row."""

    @property
    def size(self) -> int:
        """About how many bytes the rows take."""

    @property
    def width(self) -> int:
        """The number of arrays that hold the rows, each of which has a fixed cost."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice) -> Self: ...

    def take(self, rows: "array[int]") -> Self:
        """Return the rows with these indexes, which are unsigned integers of 32 bits."""

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return a copy of the rows of one or more batches, whose columns may differ."""

    def to_bytes(self) -> bytes | memoryview:
        """Return what `TableFormat.load` turns into this batch again."""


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

    plain_cells = PlainCells(frozenset(("null",)))  # the cells that may be staged without a call to `stage_cell`
    encode_row: Callable[[Row], bytes] | None = None  # if set, rows have no columns, and each is staged as one cell
    most_rows: int | None = None  # in the whole table
    has_fragments = True  # one file can be written in pieces, which `concatenate_fragments` joins
    group_bytes = 1 << 20  # a group is written once it has this size

    # `begin` may set these two.
    max_batch_rows = sys.maxsize  # `convert` gets this many rows at most
    max_pending_batches = sys.maxsize  # once this many converted batches wait, they are compacted

    # The first pass.

    def stage_cell(self, cell: Any) -> Any:
        """Return what to stage for a cell, which the user's code can no longer change. Raise if it cannot be held."""
        raise NotImplementedError

    def check_columns(self, row: Row) -> None:  # noqa: B027
        """Raise ValueError if the format cannot hold a row with only these columns."""

    def takes_array(self, column: Any) -> bool:
        """Return whether `pack` takes a column of `emit_many` as it is, and not as a list of staged cells."""
        return False

    def kinds_of(self, columns: dict[str, list[Any]]) -> Columns:
        """Return the kinds of some staged cells, for the columns whose types come from their values."""
        return {}

    @abstractmethod
    def pack(self, columns: dict[str, Any], count: int) -> tuple[Batch, Columns]:
        """Return `count` rows as a batch, and what `kinds_of` gives for them. Raise SchemaConflict if that does."""

    # The second pass.

    @abstractmethod
    def load(self, data: bytes) -> Batch:
        """Return the batch whose `to_bytes` gave these bytes."""

    @abstractmethod
    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        """Take the table's final columns. This comes before any of the methods below."""

    @abstractmethod
    def convert(self, batch: Any) -> tuple[Group, int]:
        """Return a batch with the final columns, in the form that a part takes, and about how many bytes that is."""

    @abstractmethod
    def concatenate(self, groups: Sequence[Group]) -> Group:
        """Join converted batches into one group."""

    def compact(self, groups: Sequence[Group]) -> Group:
        """Join converted batches so that they take less memory, even if that copies them."""
        return self.concatenate(groups)

    @abstractmethod
    def open(self, file: BinaryIO, folder: str, *, is_continuation: bool = False) -> PartFile:
        """Begin a part in `file`. `folder` is the part's Hive folder in the output, or "" if it has none.

        A continuation is a fragment of one file, other than its first.
        """

    def concatenate_fragments(self, fragments: Sequence[tuple[str, int]], file: files.NewFile) -> None:
        """Write one file from its fragments, given their paths and sizes."""
        for path, _ in fragments:
            files.copy_into(file, path)
