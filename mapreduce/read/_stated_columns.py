"""Let a reader tell its task which columns a file states, at the time when it has the file open anyway."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from .._os import user_code
from ._splits import InputSplit

if TYPE_CHECKING:
    from .._types.stated_columns import StatedColumns

_COLLECTOR: "ContextVar[ColumnCollector | None]" = ContextVar("stated columns", default=None)


class ColumnCollector:
    """Gathers the stated columns of some splits' files. It ignores what a user's function reads."""

    def __init__(self, splits: Sequence[InputSplit]) -> None:
        self.unseen = {split.path for split in splits if split.location}
        self.tables: list[StatedColumns] = []

    def text(self) -> str | None:
        """Return the columns of all the files that were read together, as text, or None if they state none."""
        if not self.tables:
            return None
        from .._types.stated_columns import merge_stated, to_text

        return to_text(merge_stated(self.tables))


def state_columns(split: InputSplit, find: "Callable[[], StatedColumns]") -> None:
    """Tell the task the columns of a split's file. `find` is called only if it wants them."""
    collector = _COLLECTOR.get()
    if collector is not None and split.path in collector.unseen and not user_code.is_running():
        collector.unseen.remove(split.path)
        columns = find()
        if columns not in collector.tables[-1:]:
            collector.tables.append(columns)


@contextmanager
def collecting_stated_columns(splits: Sequence[InputSplit]) -> Iterator[ColumnCollector]:
    """Collect the columns that the files of these splits state, as they are read in this context."""
    collector = ColumnCollector(splits)
    token = _COLLECTOR.set(collector)
    try:
        yield collector
    finally:
        _COLLECTOR.reset(token)
