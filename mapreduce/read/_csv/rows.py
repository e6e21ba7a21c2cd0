"""The rows of text in a piece of a CSV file. Compiled code takes blocks of plain rows, and the csv module the rest."""

import re
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from ..._encoding import tags
from ..._native import loops
from ...errors import InputError
from .._location import RecordLocation
from .._source import Reject
from .._text import UNDECODABLE, Block, count_lines, iter_lines, legible
from .dialect import STILL_OPEN, Dialect, cannot_skip, private_csv, why_misquoted
from .layout import TITLE_ADVICE, CsvLayout, is_empty, without_padding
from .long_rows import LineFeed, read_long_row

_LONG_ROW = 256 << 10  # a shorter row that spans blocks is parsed again with each of them


class TextRows:
    """Some rows of a block, with the numbers of the lines that they start on."""

    def __init__(self, cells: Any, numbers: Sequence[int], end: int, block: Block, top: int, dialect: Dialect) -> None:
        """`cells` is a list of rows, or the compiled CsvCells. Line `end` follows them, and `top` starts the block."""
        self.cells, self.numbers, self.origin, self.done = cells, numbers, block.origin, block.done
        self._starts, self._end, self._top, self._text, self._dialect = numbers, end, top, block.text, dialect
        self.is_compiled = not isinstance(cells, list)

    def column(self, place: int) -> list[str]:
        return self.cells.texts(place) if self.is_compiled else list(map(itemgetter(place), self.cells))

    def nullable_column(self, place: int) -> list[str | None]:
        """Return a column's texts, in which an empty cell is None unless it is in quotes."""
        if self.is_compiled:
            return self.cells.values(place, tags.TEXTS)  # type: ignore[no-any-return]
        texts = self.column(place)
        if "" not in texts or self._with_quotes_shown is None:
            return [text or None for text in texts]
        return [text if row[place] else None for text, row in zip(texts, self._with_quotes_shown, strict=True)]

    @cached_property
    def _with_quotes_shown(self) -> list[list[str]] | None:
        """The rows, in which only the cells that are empty and unquoted are empty; or None if that is so already.

        The csv module gives "" for an empty cell, quoted or not. So the rows are parsed again with each pair of quotes
        doubled, which moves no cell's borders, but leaves a quote inside each empty cell that was quoted.
        """
        pair, delimiter = 2 * (self._dialect.quote or ""), self._dialect.delimiter
        quotes, borders = re.escape(pair), re.escape(delimiter + "\r\n")
        if not pair or not re.search(f"{quotes}(?<![^{borders} ]{quotes})(?![^{borders}])", self._text):
            return None
        texts = map(self._raw_text_at, self.numbers)
        # Writers start a row that has no values with a pair of quotes, so that it is not taken for an empty line.
        doubled = (text if text.rstrip(delimiter + "\r\n") == pair else text.replace(pair, 2 * pair) for text in texts)
        return list(self._dialect.reader(doubled))

    @cached_property
    def _offsets(self) -> list[int]:
        """Where each row starts in the block's text, and where the last one ends."""
        lines, borders = iter_lines(self._text), [self._top, *self._starts, self._end]
        return list(accumulate(sum(map(len, islice(lines, end - start))) for start, end in pairwise(borders)))

    def _raw_text_at(self, number: int) -> str:
        after = bisect_right(self._starts, number)
        return self._text[self._offsets[after - 1] : self._offsets[after]]

    def text_at(self, number: int) -> str:
        """Of the row that starts on this line, as it is in the file."""
        return legible(self._raw_text_at(number).rstrip("\r\n"))

    def reject(self, number: int, why: str, reject: Reject) -> None:
        reject(self.origin._replace(line=number), why, self.text_at(number))


class Rules(NamedTuple):
    layout: CsvLayout
    doubts_quotes: bool
    check_padded: Callable[[list[str]], str | None]  # may find fault with a row that is padded further than the header
    reject: Reject
    has_grown: Callable[[], bool]  # if the file has, a last row that is unfinished was still being written


def rows_in(blocks: Iterator[Block], first_line: int, skipped: int, rules: Rules) -> Iterator[TextRows]:
    """Yield the rows that follow `skipped` lines. A row that is unfinished at a block's end joins the next block."""
    blocks, line = _after(skipped, blocks), first_line + skipped
    scan, rest, fault = _scanner(rules), "", ""
    for block in blocks:
        block = block._replace(text=rest + block.text, fault=fault or block.fault)
        place = block.origin._replace(line=line)
        if len(rest) >= _LONG_ROW:
            if (completed := read_long_row(block, blocks, rules.layout.dialect, place)) is None:
                if rules.has_grown():
                    return
                raise cannot_skip(place, STILL_OPEN)
            block = completed
        line, rest = yield from _rows_of_block(block, line, scan, rules)
        fault = block.fault if block.fault and UNDECODABLE in rest else ""
    if rest and not rules.has_grown():
        place = place._replace(line=line)
        if any(islice(iter_lines(rest), 1, None)):
            raise cannot_skip(place, STILL_OPEN)
        rules.reject(place, STILL_OPEN, legible(rest.rstrip("\r\n")))


def _rows_of_block(
    block: Block, line: int, scan: Callable[[str], Any] | None, rules: Rules
) -> Generator[TextRows, None, tuple[int, str]]:
    """Yield the block's whole rows. Return the number of the line after them, and the text from there on."""
    cells = scan(block.text) if scan and not block.fault else None
    if cells is None or not cells.is_plain:
        del cells  # which holds a copy of the text
        return (yield from _by_csv_module(block, line, rules))
    numbers = range(line, line + cells.rows) if cells.first_lines is None else [line + n for n in cells.first_lines]
    yield TextRows(cells, numbers, line + cells.lines, block, line, rules.layout.dialect)
    return line + cells.lines, cells.rest


def _scanner(rules: Rules) -> Callable[[str], Any] | None:
    dialect, names = rules.layout[:2]
    if loops.CsvCells is None or not names or dialect.escape or dialect.spaced:
        return None
    marks = [ord(mark[0]) if mark else -1 for mark in (dialect.delimiter, dialect.quote, dialect.comment)]
    return None if max(marks) > 127 else lambda text: loops.CsvCells(text, *marks, len(names), not rules.doubts_quotes)


def _after(count: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        if count:
            lengths = list(map(len, islice(iter_lines(block.text), count)))
            count -= len(lengths)
            block = block._replace(text=block.text[sum(lengths) :])
        if block.text:
            yield block


def _by_csv_module(block: Block, top: int, rules: Rules) -> Generator[TextRows, None, tuple[int, str]]:
    """Do the work of `_rows_of_block` for any text. `top` is the number of its first line."""
    feed, dialect = LineFeed(block.text), rules.layout.dialect
    reader = dialect.reader(feed.lines, strict=True)
    while True:
        cells: list[list[str]] = []
        starts, failed = [reader.line_num], False  # counted from `top`, and with one more for what follows the rows
        try:
            for row in reader:
                cells.append(row)
                starts.append(reader.line_num)
        except private_csv().Error:
            failed = True
        first, end = top + starts[0], top + starts.pop()
        numbers: Sequence[int] = range(first, end)
        if len(numbers) != len(cells):
            numbers = [top + start for start in starts]
            if rules.doubts_quotes:
                _check_for_swallowed_rows(cells, numbers, block.origin)
        rows = TextRows(cells, numbers, end, block, top, dialect)
        if block.fault or not _are_regular(cells, rules.layout.names):
            _sift(rows, block.fault, rules)
        yield rows
        if not failed:
            return end, ""
        if feed.is_exhausted:
            return end, block.text[sum(map(len, islice(iter_lines(block.text), end - top))) :]
        first_line = next(islice(iter_lines(block.text), end - top, None))
        _reject_misquoted(block.origin._replace(line=end), first_line, top + reader.line_num - 1 - end, rules)


def _reject_misquoted(place: RecordLocation, line: str, further_lines: int, rules: Rules) -> None:
    """Reject a row with text after a closing quote. Raise unless skipping it is sure to lose no other row."""
    reason, line = why_misquoted(further_lines), line.rstrip("\r\n")
    if further_lines or not rules.layout.dialect.is_whole_row(line + "\n"):
        raise cannot_skip(place, reason)
    rules.reject(place, reason, legible(line))


def sparing_rows(reject: Reject, layout: CsvLayout) -> Reject:
    """Two stray quotes make one bad row of all the rows between them, which must not be skipped with it."""
    counts = {len(layout.names or ()) - 1, layout.width - 1}

    def reject_one(place: RecordLocation, why: str, text: str | None) -> None:
        lines = like_rows = 0
        for line in iter_lines(text or ""):
            if line.strip("\r\n"):
                lines += 1
                like_rows += line.count(layout.dialect.delimiter) in counts
        if lines > 1 and like_rows > 0.75 * lines:  # prose has the right number of commas now and then
            raise InputError(
                f"{place.exact()}: a quote joins {lines:,} lines that look like rows into one bad row. "
                "Close the quote, or if quotes in this file are plain characters, set `quote=None`. "
                'If it is one row, set `quote` to "'
            )
        reject(place, why, text)

    return reject_one if layout.names and layout.dialect.quote else reject


def _check_for_swallowed_rows(rows: list[list[str]], numbers: Sequence[int], origin: RecordLocation) -> None:
    """Tab-separated files often have no quoting, and two stray quotes then look like one long field."""
    for row, number in zip(rows, numbers, strict=True):
        text = "\t".join(row)
        lines = 1 + count_lines(text)
        if lines == 1 or len(row) == 1 or text.endswith(("\r", "\n")):
            continue
        if all(line.count("\t") == len(row) - 1 for line in iter_lines(text)):
            raise InputError(
                f"{origin._replace(line=number).exact()}: a quote joins {lines} lines that each look like a row. "
                'If quotes in this file are plain characters, set `quote=None`; if it is one row, set `quote` to "'
            )


def _are_regular(rows: list[list[str]], names: tuple[str, ...] | None) -> bool:
    """A quick test that no row is ragged or empty."""
    widths = set(map(len, rows))
    if 0 in widths or (names is not None and widths != {len(names)}):
        return False
    return not any(is_empty(row) for row in rows if not row[0].strip())


def _why_ragged(width: int, layout: CsvLayout) -> str:
    expected, delimiter = len(layout.names or ()), layout.dialect.delimiter
    if layout.has_header:
        problem = f"but the header has {expected}. {TITLE_ADVICE}"
    else:
        problem = f"but `names` has {expected}. If the file is not separated by {delimiter!r}, set `delimiter`"
    return (
        f"this row has {width} columns, {problem}; otherwise "
        "`header=False` gives rows of any length as lists, and `skip_bad_records` passes over this one"
    )


def _sift(rows: TextRows, fault: str, rules: Rules) -> None:
    """Keep the good rows, and reject the bad ones."""
    layout = rules.layout
    kept, names, quote = {}, layout.names, layout.dialect.quote
    for number, row in zip(rows.numbers, rows.cells, strict=True):
        # A quote shows that empty cells were meant.
        if is_empty(row) and not (row and quote and quote in rows.text_at(number) and len(row) == len(names or row)):
            continue
        why = None
        if fault and any(UNDECODABLE in cell for cell in row):
            why = fault
        elif names is not None and len(bare := without_padding(row, len(names))) != len(names):
            why = _why_ragged(len(bare), layout)
        elif names is not None:
            why, row = rules.check_padded(row) if len(row) > layout.width else None, bare
        if why is None:
            kept[number] = row
        else:
            rows.reject(number, why, rules.reject)
    rows.cells, rows.numbers = list(kept.values()), list(kept)
