"""Where a record is: its location for messages, and its mark for ordering. Both are worked out only on demand."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from .._fs import files
from .._fs.base import FileVersion
from .._fs.names import STDIN
from ..errors import printable, redact

_COUNTING_STEP = 4 << 20  # lines are counted, and the counts cached, in ranges of so many bytes


class RecordLocation(NamedTuple):
    """Names a record in a message, as in "logs/a.txt, line 12"."""

    path: str | None
    line: int | None = None  # counted from byte `start` of the file at `location`
    location: str = ""
    start: int = 0
    note: str = ""
    only_line_feeds: bool = False  # whether a lone carriage return is no line end

    def exact(self) -> "RecordLocation":
        """Return the location with its line counted from the top of the file, if that is quick to do.

        A split knows only its first byte, so the lines above it must be read and counted.
        """
        if self.line and 0 < self.start <= files.store_of(self.location).quick_to_scan:
            with suppress(OSError):
                above = _lines_before(self.location, files.version_of(self.location), self.start, self.only_line_feeds)
                return self._replace(line=self.line + above, start=0)
        return self

    def __str__(self) -> str:
        line = ""
        if self.line:
            line = f"line {self.line}"
            if self.start:
                line += f" after byte {self.start}"
        return ", ".join(filter(None, (_shown_name(self.path), line, self.note)))


@lru_cache(maxsize=1)  # for a file with many bad records
def _shown_name(path: str | None) -> str:
    return "standard input" if path == STDIN else printable(redact(path or ""), keep="")


def locate_line(origin: RecordLocation, line_numbers: Sequence[int], index: int) -> RecordLocation:
    """Return the location of a batch's record, given the numbers of the lines that its records start on."""
    return origin._replace(line=line_numbers[index])


def _lines_before(location: str, version: FileVersion, offset: int, only_line_feeds: bool) -> int:
    return sum(
        _count_line_ends(location, version, start, min(offset, start + _COUNTING_STEP), only_line_feeds=only_line_feeds)
        for start in range(0, offset, _COUNTING_STEP)
    )


@lru_cache(maxsize=4096)
def _count_line_ends(location: str, version: FileVersion, start: int, end: int, *, only_line_feeds: bool) -> int:
    """Count the line ends in a range of a file. `version` serves only as part of the cache's key."""
    data = files.read_range(location, start, end + 1)  # one more byte shows whether a last "\r" is half of "\r\n"
    size = end - start
    lone_returns = 0
    if not only_line_feeds:
        lone_returns = data.count(b"\r", 0, size) - data.count(b"\r\n")
    return data.count(b"\n", 0, size) + lone_returns


class LazyMarks:
    """Supplies `Batch.marks`, the values that order the records of a file at any sharding.

    Finding them may take a second read of the split, which starts only if the map asks for a mark.
    """

    def __init__(self, read_marks: Callable[[], Iterator[object]], first: int = 1) -> None:
        """`read_marks` yields a mark for each of the split's lines, or other units, which are numbered from `first`."""
        self._read_marks = read_marks
        self._unread: Iterator[object] | None = None
        self._window: list[object] = []  # the consecutive marks that were read last
        self._window_start = first

    def at(self, numbers: Sequence[int]) -> Sequence[object]:
        """Return the marks with these ascending numbers, which must be those of the last call or come after them."""
        if self._unread is None:
            self._unread = self._read_marks()
        window_end = self._window_start + len(self._window)
        if window_end <= numbers[0]:
            self._window = list(islice(self._unread, numbers[0] - window_end, numbers[-1] + 1 - window_end))
            self._window_start = numbers[0]
        if len(numbers) == len(self._window):
            return self._window
        return [self._window[number - self._window_start] for number in numbers]
