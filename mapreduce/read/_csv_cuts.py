"""Find row borders in a CSV file without parsing it.

A line feed ends a row unless it is inside a quoted field. The text just before it usually settles
that: read once as if it began inside quotes and once as if outside, it soon gives the same state
either way. Where it does not, as when it has no quotes, the scan goes on from the last known border.
"""

import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from .._shuffle.limits import MAX_RECORD_BYTES
from ._text import line_start

_LOOK_BACK, _STEP = 16 << 10, 1 << 20


class RowBorders:
    def __init__(self, file: BinaryIO, size: int, delimiter: bytes, spaced: bool) -> None:
        self._file, self._size = file, size
        # As in the csv module, a quote opens a field only at the field's start.
        opening = rb'(?<![^%s\r\n]) *"' if spaced else rb'"(?<![^%s\r\n]")'  # a literal first is found faster
        self._quoted_field = re.compile(opening % re.escape(delimiter) + rb'[^"]*(?:""[^"]*)*"?')

    def near(self, first_row: int, offsets: Iterable[int]) -> Iterator[int]:
        """The first border at or after each offset."""
        known = first_row
        for offset in offsets:
            if offset <= known:
                continue
            border = line_start(self._file, offset, self._size)
            quoted = border < self._size and self._is_quoted(known, border)
            while quoted and border < self._size and border - offset < MAX_RECORD_BYTES:
                start, border = border, line_start(self._file, border + 1, self._size)
                quoted = self._scan(start, border, quoted)
            if quoted is not False or border == self._size:
                return
            yield (known := border)

    def _is_quoted(self, known: int, border: int) -> bool | None:
        if border - _LOOK_BACK > known:
            start = line_start(self._file, border - _LOOK_BACK, border)
            if (state := self._scan(start, border, False)) == self._scan(start, border, True):
                return state
        quoted: bool | None = False
        while known < border and quoted is not None:
            start, known = known, line_start(self._file, min(border, known + _STEP), border)
            quoted = self._scan(start, known, quoted)
        return quoted

    def _scan(self, start: int, end: int, quoted: bool) -> bool | None:
        """Whether these whole lines end inside quotes. None if they are too long to look at."""
        if end - start > MAX_RECORD_BYTES:
            return None
        self._file.seek(start)
        lines = self._file.read(end - start)
        if b'"' not in lines:
            return quoted
        lines = b'"' + lines if quoted else lines
        last = deque(self._quoted_field.finditer(lines), maxlen=1)
        return bool(last) and last[0].end() == len(lines)


def offset_of_line(file: BinaryIO, size: int, count: int) -> int:
    """Where the file goes on after `count` lines."""
    file.seek(0)
    offset = 3 if file.read(3) == BOM_UTF8 else 0
    while count and offset < size:
        end = line_start(file, min(size, offset + _LOOK_BACK), min(size, offset + MAX_RECORD_BYTES))
        file.seek(offset)
        lines = file.read(end - offset).splitlines(keepends=True)[:count]
        offset, count = offset + sum(map(len, lines)), count - len(lines)
    return offset
