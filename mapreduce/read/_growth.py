"""Tell a last line that is half written from one that only lacks a line end.

A local file is read up to the size that it had when the job was planned. If it ends there in the middle of a record,
and has grown since, then the record was half written, and is left out. If it has not grown yet, the record counts, and
the task reports the file's end. The coordinator has the task redone if the file grows before the job is over.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._fs import files
from ._source import InputSplit

FileEnd = tuple[str, int]  # a file's location, and its planned size

_UNTERMINATED: ContextVar[set[FileEnd] | None] = ContextVar("unterminated ends", default=None)


def has_grown(location: str, planned_size: int) -> bool:
    return (files.size_of(location) or 0) > planned_size


def is_half_written(piece: InputSplit) -> bool:
    """Return whether the unterminated record at the end of the piece's file is known to be half written."""
    planned = piece.detail
    if planned.member or planned.stamp.ends is None:  # only a local file may grow during a job
        return False
    if has_grown(piece.location, planned.stamp.size):
        return True
    if (ends := _UNTERMINATED.get()) is not None:
        ends.add((piece.location, planned.stamp.size))
    return False


@contextmanager
def collecting_unterminated_ends() -> Iterator[set[FileEnd]]:
    """Collect the ends of the files whose unterminated last record the block takes for a whole one."""
    ends: set[FileEnd] = set()
    token = _UNTERMINATED.set(ends)
    try:
        yield ends
    finally:
        _UNTERMINATED.reset(token)
