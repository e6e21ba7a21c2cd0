"""Find row borders in a CSV file without parsing it.

A line end ends a row unless it is inside a quoted field, or escaped. The text just before it usually
settles that: read from each state that it could begin in, it soon gives the same state every way. Where
it does not, as when it has no quotes, all the text is scanned.

For that, a file is cut anywhere. What each piece does to the state is found apart, and those effects, one after
another, give the state at every cut. From there it is a short way to the next border.
"""

import re
from codecs import BOM_UTF8
from collections import deque
from itertools import chain
from typing import AnyStr, BinaryIO

from ..._encoding.limits import MAX_RECORD_BYTES
from .._text import line_start
from .dialect import Dialect

BETWEEN_ROWS, QUOTED, _ESCAPED, _UNKNOWN = _STATES = range(4)
UNREADABLE = (_UNKNOWN,) * len(_STATES)  # as an effect
_LOOK_BACK, _STEP = 16 << 10, 1 << 20
_GLANCES = 4 << 10, 128 << 10


class RowScanner:
    def __init__(self, dialect: Dialect) -> None:
        self._marks = [mark for mark in (dialect.quote, dialect.escape) if mark]
        marks = dialect.delimiter, dialect.quote, dialect.escape, dialect.comment
        delimiter, quote, escape, comment = (re.escape(mark or "") for mark in marks)
        self.openings, tokens = {BETWEEN_ROWS: ""}, []  # for each state, a text that would put a reader in it
        if comment:
            tokens.append(rf"(?<![^\r\n]){comment}[^\r\n]*")
        if quote:
            # As in the csv module, a quote opens a field only at the field's start. A literal first is found faster.
            # The repeat is possessive, or the regex engine would keep a state for each doubled quote.
            start = r"(?<![^D\r\n]) *Q" if dialect.spaced else r"Q(?<![^D\r\n]Q)"
            field = start + rf"[^QE]*(?:(?:{'QQ|E.' if escape else 'QQ'})[^QE]*)*+(?P<quoted>Q?)"
            tokens.append(re.sub("[DQE]", lambda it: {"D": delimiter, "Q": quote, "E": escape}[it[0]], field))
            self.openings[QUOTED] = self._marks[0]
        if escape:  # what follows an escaped delimiter or line end is in the middle of a field
            tokens.append(rf"{escape}.[^{delimiter}{escape}\r\n]*(?P<escaped>)")
            self.openings[_ESCAPED] = self._marks[-1] + "\n"
        self._token = re.compile("|".join(tokens), re.DOTALL)

    def after(self, lines: str, state: int) -> int:
        """The state after these whole lines."""
        start = len(lines) > 2 * _LOOK_BACK and lines.find("\n", -_LOOK_BACK, -1) + 1
        settled = self.settled_by(lines[start:]) if start else None
        return self._scan(lines, state) if settled is None else settled

    def rest_of_row(self, lines: str, state: int) -> tuple[int, int]:
        """How much of these lines it takes, and the state after that."""
        text, outside = self.openings[state] + lines, 0
        for token in chain(self._token.finditer(text), [None]):
            if (found := text.find("\n", outside, token.start() if token else len(text))) >= 0:
                return found + 1 - len(self.openings[state]), BETWEEN_ROWS
            outside = token.end() if token else outside
        return len(lines), self._scan(lines, state)

    def first_possible_end(self, text: AnyStr, start: int, state: int) -> int:
        """Return an offset in `text` before which the row that is in this state at `start` cannot end."""
        if state != QUOTED:
            return start
        quote = self._marks[0]
        position = text.find(quote if isinstance(text, str) else quote.encode(), start)
        return len(text) if position < 0 else position

    def settled_by(self, lines: str) -> int | None:
        found = {self._scan(lines, state) for state in self.openings}
        return found.pop() if len(found) == 1 else None

    def _scan(self, lines: str, state: int) -> int:
        if not lines or state not in self.openings:
            return state
        if not any(mark in lines for mark in self._marks):
            return QUOTED if state == QUOTED else BETWEEN_ROWS
        last = deque(self._token.finditer(lines := self.openings[state] + lines), maxlen=1)
        inside = last[0].lastgroup if last and last[0].end() == len(lines) else None
        return {"quoted": QUOTED, "escaped": _ESCAPED, None: BETWEEN_ROWS}[inside]


class RowBorders:
    """In a file whose marks are ASCII. A state at an offset is that at the first line to start there or later."""

    def __init__(self, file: BinaryIO, size: int, dialect: Dialect) -> None:
        self._file, self._size, self._scanner = file, size, RowScanner(dialect)

    def _text(self, start: int, end: int) -> str:
        self._file.seek(start)
        return self._file.read(end - start).decode("latin-1")

    def _settled(self, start: int, end: int) -> int | None:
        return self._scanner.settled_by(self._text(line_start(self._file, start, end), end))

    def at_a_glance(self, offset: int, first_row: int) -> int | None:
        """The next border, if the text close by shows it."""
        limit = min(self._size, offset + _GLANCES[-1])
        end = line_start(self._file, offset, limit)
        for back in _GLANCES if end < limit else ():
            if (state := self._settled(max(first_row + 1, end - back), end)) is not None:
                border = self.next_from(end, state, limit)
                return border if border < limit else None
        return None

    def effect(self, start: int, end: int) -> tuple[int, ...]:
        """For each state at the start of a row or piece, that at `end`."""
        states = tuple(_STATES)
        if start >= end or (end := line_start(self._file, end, self._size)) == self._size:
            return states
        if (settled := self._settled(max(start + 1, end - _LOOK_BACK), end)) is not None:
            return (settled,) * _UNKNOWN + (_UNKNOWN,)
        while start < end:
            stop = line_start(self._file, min(end, start + _STEP), end)
            if stop - start > MAX_RECORD_BYTES:
                return UNREADABLE
            lines, start = self._text(start, stop), stop
            after = {state: self._scanner.after(lines, state) for state in set(states) - {_UNKNOWN}}
            states = tuple(after.get(state, state) for state in states)
        return states

    def next_from(self, offset: int, state: int, limit: int) -> int:
        """The file's end, if there is none before `limit`."""
        border = line_start(self._file, offset, limit)
        while state not in (BETWEEN_ROWS, _UNKNOWN) and border < limit:
            end = line_start(self._file, min(limit, border + _LOOK_BACK), limit)
            if end - offset > MAX_RECORD_BYTES:
                return self._size
            length, state = self._scanner.rest_of_row(self._text(border, end), state)
            border += length
        return self._size if state == _UNKNOWN or border >= limit else border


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
