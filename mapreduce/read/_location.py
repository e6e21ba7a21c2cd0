"""Say where a record is."""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from .._fs import files
from .._fs.base import FileVersion
from .._fs.names import STDIN
from ..errors import printable, redact

_STEP = 4 << 20


class RecordLocation(NamedTuple):
    path: str | None
    line: int | None = None  # counted from byte `start` of `location`
    location: str = ""
    start: int = 0
    note: str = ""
    only_line_feeds: bool = False  # end a line

    def exact(self) -> "RecordLocation":
        """With the line counted from the top of the file, where that is quick. A shard knows only its first byte."""
        if self.line and 0 < self.start <= files.store_of(self.location).quick_to_scan:
            with suppress(OSError):
                above = _lines_before(self.location, files.stamp(self.location), self.start, self.only_line_feeds)
                return self._replace(line=self.line + above, start=0)
        return self

    def __str__(self) -> str:
        name = "standard input" if self.path == STDIN else printable(redact(self.path or ""), keep="")
        line = f"line {self.line}" + (f" after byte {self.start}" if self.start else "") if self.line else ""
        return ", ".join(filter(None, (name, line, self.note)))


def _lines_before(location: str, stamp: FileVersion, offset: int, only_line_feeds: bool) -> int:
    return sum(
        _lines_in(location, stamp, at, min(offset, at + _STEP), only_line_feeds) for at in range(0, offset, _STEP)
    )


@lru_cache(maxsize=4096)
def _lines_in(location: str, stamp: FileVersion, start: int, end: int, only_line_feeds: bool) -> int:
    data, size = files.read_range(location, start, end + 1), end - start
    lone_returns = 0 if only_line_feeds else data.count(b"\r", 0, size) - data.count(b"\r\n")
    return data.count(b"\n", 0, size) + lone_returns
