"""Find row borders in a CSV file without parsing it.

A line feed ends a row unless it is inside a quoted field, or escaped. The text just before it usually
settles that: read from each state that it could begin in, it soon gives the same state every way. Where
it does not, as when it has no quotes, the scan goes on from the last known border.
"""

import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from .._shuffle.limits import MAX_RECORD_BYTES
from ._csv_dialect import Dialect
from ._text import line_start

_LOOK_BACK, _STEP = 16 << 10, 1 << 20


class RowBorders:
    """A state is the text that would put a reader in it: none between rows, a quote, or an escaped line end."""

    def __init__(self, file: BinaryIO, size: int, dialect: Dialect) -> None:
        self._file, self._size = file, size
        self._marks = [mark.encode() for mark in (dialect.quote, dialect.escape) if mark]
        marks = dialect.delimiter, dialect.quote, dialect.escape, dialect.comment
        delimiter, quote, escape, comment = (re.escape((mark or "").encode()) for mark in marks)
        self._states, tokens = {"between": b""}, []
        if comment:
            tokens.append(rb"(?<![^\r\n])%s[^\r\n]*" % comment)
        if quote:
            # As in the csv module, a quote opens a field only at the field's start. A literal first is found faster.
            start = rb"(?<![^D\r\n]) *Q" if dialect.spaced else rb"Q(?<![^D\r\n]Q)"
            other = rb"QQ|E." if escape else rb"QQ"
            field = start + rb"[^QE]*(?:(?:%s)[^QE]*)*(?P<quoted>Q?)" % other
            tokens.append(re.sub(b"[DQE]", lambda it: {b"D": delimiter, b"Q": quote, b"E": escape}[it[0]], field))
            self._states["quoted"] = self._marks[0]
        if escape:  # what follows an escaped delimiter or line end is in the middle of a field
            tokens.append(rb"%s.[^%s%s\r\n]*(?P<escaped>)" % (escape, delimiter, escape))
            self._states["escaped"] = self._marks[-1] + b"\n"
        self._token = re.compile(b"|".join(tokens), re.DOTALL)

    def near(self, first_row: int, offsets: Iterable[int]) -> Iterator[int]:
        """The first border at or after each offset."""
        known = first_row
        for offset in offsets:
            if offset <= known:
                continue
            border = line_start(self._file, offset, self._size)
            state = self._state_at(known, border) if border < self._size else b""
            while state and border < self._size and border - offset < MAX_RECORD_BYTES:
                start, border = border, line_start(self._file, border + 1, self._size)
                state = self._scan(start, border, state)
            if state != b"" or border == self._size:
                return
            yield (known := border)

    def _state_at(self, known: int, border: int) -> bytes | None:
        if border - _LOOK_BACK > known:
            start = line_start(self._file, border - _LOOK_BACK, border)
            if len(found := {self._scan(start, border, state) for state in self._states.values()}) == 1:
                return found.pop()
        state: bytes | None = b""
        while known < border and state is not None:
            start, known = known, line_start(self._file, min(border, known + _STEP), border)
            state = self._scan(start, known, state)
        return state

    def _scan(self, start: int, end: int, state: bytes) -> bytes | None:
        """The state after these whole lines. None if they are too long to look at."""
        if end - start > MAX_RECORD_BYTES:
            return None
        self._file.seek(start)
        lines = state + self._file.read(end - start)
        if not any(mark in lines for mark in self._marks):
            return b""
        last = deque(self._token.finditer(lines), maxlen=1)
        return self._states[last[0].lastgroup or "between"] if last and last[0].end() == len(lines) else b""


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
