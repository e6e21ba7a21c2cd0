"""Tell a last line that is half written from one that only lacks a line end.

A local file is read up to the size that it had when the job was planned. If it ends there in the middle of a record,
and has grown since, then the record was half written, and is left out. If it has not grown yet, the record counts, and
the task reports the file's end. The coordinator has the task redone if the file grows before the job is over.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._fs import files
from ._splits import InputSplit

FileEnd = tuple[str, int]  # a file's location, and its planned size

_UNTERMINATED: ContextVar[set[FileEnd] | None] = ContextVar("unterminated ends", default=None)


def has_grown(location: str, planned_size: int) -> bool:
    """Return whether a file is now longer than it was when the job was planned."""
    return (files.size_of(location) or 0) > planned_size


def is_half_written(split: InputSplit) -> bool:
    """Return whether the unterminated record at the end of the split's file is known to be half written.

    If that is not known yet, note the file's end for `collecting_unterminated_ends`.
    """
    detail = split.detail
    if detail.member or detail.version.ends is None:  # only a local file may grow during a job
        return False
    if has_grown(split.location, detail.version.size):
        return True
    ends = _UNTERMINATED.get()
    if ends is not None:
        ends.add((split.location, detail.version.size))
    return False


@contextmanager
def collecting_unterminated_ends() -> Iterator[set[FileEnd]]:
    """Collect the ends of the files whose unterminated last record is taken for a whole one in this context."""
    ends: set[FileEnd] = set()
    token = _UNTERMINATED.set(ends)
    try:
        yield ends
    finally:
        _UNTERMINATED.reset(token)
