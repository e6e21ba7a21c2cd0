"""Say where a record is."""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from .._storage import files
from .._storage.listing import STDIN
from ..errors import redact

# A shard knows its first byte but not its first line. Further in than this, counting takes too long.
_COUNT_LOCAL, _COUNT_REMOTE, _STEP = 1 << 30, 64 << 20, 4 << 20


class Place(NamedTuple):
    path: str | None
    line: int | None = None  # counted from byte `start` of `location`
    location: str = ""
    start: int = 0
    note: str = ""

    def exact(self) -> "Place":
        """With the line counted from the top of the file, where that is quick."""
        if self.line and 0 < self.start <= (_COUNT_REMOTE if files.is_url(self.location) else _COUNT_LOCAL):
            with suppress(OSError):
                above = _lines_before(self.location, files.stamp(self.location), self.start)
                return self._replace(line=self.line + above, start=0)
        return self

    def __str__(self) -> str:
        name = "standard input" if self.path == STDIN else redact(self.path or "")
        line = f"line {self.line}" + (f" after byte {self.start}" if self.start else "") if self.line else ""
        return ", ".join(filter(None, (name, line, self.note)))


def _lines_before(location: str, stamp: files.Stamp, offset: int) -> int:
    return sum(_lines_in(location, stamp, at, min(offset, at + _STEP)) for at in range(0, offset, _STEP))


@lru_cache(maxsize=4096)
def _lines_in(location: str, stamp: files.Stamp, start: int, end: int) -> int:
    data, size = files.read_range(location, start, end + 1), end - start
    return data.count(b"\n", 0, size) + data.count(b"\r", 0, size) - data.count(b"\r\n")
