"""Find row boundaries in a CSV file without parsing it.

A line end ends a row unless it is inside a quoted field, or escaped. So a scanner is in one of three states at the
start of a line: between rows, in quotes, or after an escaped line end. The state depends on all of the text before.

To split a large file, it is divided at arbitrary offsets. Workers find each split's *transitions*: the state at its
end, for each state that its start may have. Applied one after another, those give the state at every split point, and
from there it is a short way to the next row boundary.

Most of that scanning can be avoided:

- Text that has quotes usually *converges*: scanned from each state that it could begin in, it soon gives the same
  state every way. So the last few kilobytes before an offset are tried first. This saves most of the time on a file
  with quotes, and a second download of one in a remote store.
- If the text converges near every split point, the caller finds the boundaries itself, and the maps need not wait for
  a stage of workers.
- Text with no quote, such as the inside of a long quoted field, rarely needs a regular expression.
"""

import re
from codecs import BOM_UTF8
from collections import deque
from typing import AnyStr, BinaryIO

from ..._encoding.limits import MAX_RECORD_BYTES
from .._text import line_start
from .dialect import Dialect

_STATES = range(4)
BETWEEN_ROWS, QUOTED, _ESCAPED, _UNKNOWN = _STATES  # the state is unknown after text that could not be scanned
UNREADABLE = (_UNKNOWN,) * len(_STATES)  # the transitions of such text
_STATE_INSIDE_TOKEN = {"quoted": QUOTED, "escaped": _ESCAPED, None: BETWEEN_ROWS}  # by the name of its last group

_LOOK_BACK = 16 << 10  # how much text is tried for convergence
_GLANCES = 4 << 10, 128 << 10  # the same for the caller, which tries one after the other
_STEP = 1 << 20  # how much of a file is scanned at a time


class RowScanner:
    """Follows the state of a CSV reader through whole lines of text."""

    def __init__(self, dialect: Dialect) -> None:
        self._quote = dialect.quote
        self._escape = dialect.escape
        self._token = _token_pattern(dialect)
        # For each state that the dialect has, a text that would put a reader in it.
        self.openings = {BETWEEN_ROWS: ""}
        if dialect.quote:
            self.openings[QUOTED] = dialect.quote
        if dialect.escape:
            self.openings[_ESCAPED] = dialect.escape + "\n"

    def state_after(self, lines: str, state: int) -> int:
        """Return the state after these lines, given the state before them."""
        if len(lines) > 2 * _LOOK_BACK:
            tail_start = lines.find("\n", -_LOOK_BACK, -1) + 1
            if tail_start:
                converged = self.converged_state(lines[tail_start:])
                if converged is not None:
                    return converged
        return self._scan(lines, state)

    def converged_state(self, lines: str) -> int | None:
        """Return the state after these lines, or None if it depends on the state before them."""
        states = {self._scan(lines, state) for state in self.openings}
        return states.pop() if len(states) == 1 else None

    def rest_of_row(self, lines: str, state: int) -> tuple[int, int]:
        """Return how many characters of these lines belong to the current row, and the state after those."""
        opening = self.openings[state]
        text = opening + lines
        gap_start = 0  # only a line feed in a gap between tokens ends a row
        for token in self._token.finditer(text):
            feed = text.find("\n", gap_start, token.start())
            if feed >= 0:
                break
            gap_start = token.end()
        else:
            feed = text.find("\n", gap_start)
        if feed >= 0:
            return feed + 1 - len(opening), BETWEEN_ROWS
        return len(lines), self._scan(lines, state)

    def first_possible_end(self, text: AnyStr, start: int, state: int) -> int:
        """Return an offset in `text` before which the row that is in this state at `start` cannot end."""
        if state != QUOTED:
            return start
        quote = self.openings[QUOTED]
        position = text.find(quote if isinstance(text, str) else quote.encode(), start)
        return len(text) if position < 0 else position

    def _scan(self, lines: str, state: int) -> int:
        """Return the state after these lines, by going through all of them."""
        if not lines or state not in self.openings:
            return state
        has_quote = self._quote and self._quote in lines
        may_end_escaped = self._escape and self._escape in lines[-3:]
        if not has_quote and not may_end_escaped:
            return QUOTED if state == QUOTED else BETWEEN_ROWS
        text = self.openings[state] + lines
        last = deque(self._token.finditer(text), maxlen=1)
        if last and last[0].end() == len(text):
            return _STATE_INSIDE_TOKEN[last[0].lastgroup]
        return BETWEEN_ROWS


def _token_pattern(dialect: Dialect) -> re.Pattern[str]:
    """Return a pattern for the spans of text in which quotes or line ends lose their meaning.

    These tokens are comments, quoted fields, and escaped characters.
    """
    delimiter = re.escape(dialect.delimiter)
    quote = re.escape(dialect.quote or "")
    escape = re.escape(dialect.escape or "")
    tokens = []
    if dialect.comment:
        tokens.append(rf"(?<![^\r\n]){re.escape(dialect.comment)}[^\r\n]*")
    if quote:
        # As in the csv module, a quote opens a field only at the field's start.
        opening = rf"{quote}(?<![^{delimiter}\r\n]{quote})"  # a pattern that starts with a literal is found faster
        if dialect.spaced:
            opening = rf"(?<![^{delimiter}\r\n]) *{quote}"
        ordinary = f"[^{quote}{escape}]*"
        literal = f"{quote}{quote}|{escape}." if escape else f"{quote}{quote}"
        # The repeat is possessive, or the regex engine would keep a state for each doubled quote.
        tokens.append(f"{opening}{ordinary}(?:(?:{literal}){ordinary})*+(?P<quoted>{quote}?)")
    if escape:  # what follows an escaped delimiter or line end is in the middle of a field
        tokens.append(rf"{escape}.[^{delimiter}{escape}\r\n]*(?P<escaped>)")
    return re.compile("|".join(tokens), re.DOTALL)


class BoundaryFinder:
    """Finds row boundaries by byte offset, in a file whose dialect has only ASCII characters.

    The state at an offset means the state at the first line that starts there or later.
    """

    def __init__(self, file: BinaryIO, size: int, dialect: Dialect) -> None:
        self._file = file
        self._size = size
        self._scanner = RowScanner(dialect)

    def nearby_boundary(self, offset: int, first_row: int) -> int | None:
        """Return the next boundary from `offset` on, or None if the text close by does not show it.

        `first_row` is the offset of the file's first row of data.
        """
        limit = min(self._size, offset + _GLANCES[-1])
        line = line_start(self._file, offset, limit)
        if line >= limit:
            return None
        for distance in _GLANCES:
            state = self._converged_state(max(first_row + 1, line - distance), line)
            if state is not None:
                boundary = self.next_boundary(line, state, limit)
                return boundary if boundary < limit else None
        return None

    def transitions(self, start: int, end: int) -> tuple[int, ...]:
        """Return the state at `end` for each state at `start`, which must be the start of a line."""
        states = tuple(_STATES)
        if start >= end:
            return states
        end = line_start(self._file, end, self._size)
        if end == self._size:  # no later split needs to know
            return states
        converged = self._converged_state(max(start + 1, end - _LOOK_BACK), end)
        if converged is not None:
            return tuple(_UNKNOWN if state == _UNKNOWN else converged for state in states)
        while start < end:
            stop = line_start(self._file, min(end, start + _STEP), end)
            if stop - start > MAX_RECORD_BYTES:
                return UNREADABLE
            lines = self._text(start, stop)
            after = {state: self._scanner.state_after(lines, state) for state in set(states) - {_UNKNOWN}}
            states = tuple(after.get(state, state) for state in states)
            start = stop
        return states

    def next_boundary(self, offset: int, state: int, limit: int) -> int:
        """Return the next boundary from `offset` on, given the state there.

        Return the size of the file if there is none before `limit`.
        """
        position = line_start(self._file, offset, limit)
        while state not in (BETWEEN_ROWS, _UNKNOWN) and position < limit:
            end = line_start(self._file, min(limit, position + _LOOK_BACK), limit)
            if end - offset > MAX_RECORD_BYTES:
                return self._size
            length, state = self._scanner.rest_of_row(self._text(position, end), state)
            position += length
        if state == _UNKNOWN or position >= limit:
            return self._size
        return position

    def _converged_state(self, start: int, end: int) -> int | None:
        return self._scanner.converged_state(self._text(line_start(self._file, start, end), end))

    def _text(self, start: int, end: int) -> str:
        """Read a range as Latin-1, so that each byte is one character."""
        self._file.seek(start)
        return self._file.read(end - start).decode("latin-1")


def offset_after_lines(file: BinaryIO, size: int, count: int) -> int:
    """Return the offset that follows a file's byte order mark, if it has one, and its first `count` lines."""
    file.seek(0)
    offset = 0
    if file.read(len(BOM_UTF8)) == BOM_UTF8:
        offset = len(BOM_UTF8)
    while count and offset < size:
        end = line_start(file, min(size, offset + _LOOK_BACK), min(size, offset + MAX_RECORD_BYTES))
        file.seek(offset)
        lines = file.read(end - offset).splitlines(keepends=True)[:count]
        offset += sum(map(len, lines))
        count -= len(lines)
    return offset
