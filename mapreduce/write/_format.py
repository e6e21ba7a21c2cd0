"""What a table's format must do. Rows are drafted one at a time, converted in batches, and written in groups."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, BinaryIO

from .._values.kinds import Columns
from ._rows import Row

Group = Any  # converted rows, which have a length and can be sliced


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

    @abstractmethod
    def draft(self, row: Row) -> Any:
        """The row as bytes, or as a dict whose cells cannot change. Raises for a cell that the format cannot hold."""

    @abstractmethod
    def begin(self, columns: Columns, is_capped: bool) -> None:
        """Comes before the methods below."""

    def convert(self, drafts: list[Any]) -> tuple[Group, int]:
        """With about how many bytes that takes."""
        return drafts, self.group_bytes

    def joined(self, groups: Sequence[Group]) -> Group:
        return [row for group in groups for row in group]

    @abstractmethod
    def open(self, file: BinaryIO, folder: str) -> PartFile: ...
