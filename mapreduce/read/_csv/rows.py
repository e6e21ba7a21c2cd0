"""Parse the blocks of a CSV file into rows of text cells, and reject the bad rows.

Compiled code takes blocks that have only plain rows, and the csv module takes the rest.
"""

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
from .._splits import Reject
from .._text import UNDECODABLE, Block, count_lines, iter_lines, legible
from .dialect import STILL_OPEN, Dialect, cannot_skip, private_csv, why_misquoted
from .layout import TITLE_ADVICE, CsvLayout, is_empty, without_padding
from .long_rows import WatchedLines, read_long_row

_LONG_ROW = 256 << 10  # a shorter row that spans blocks is parsed again with each of them

_CompiledParser = Callable[[str], Any]  # returns the `CsvCells` of a block's text


class TextRows:
    """Holds some rows of a block, with the numbers of the lines that they start on."""

    def __init__(
        self, cells: Any, numbers: Sequence[int], block: Block, dialect: Dialect, *, block_line: int, end_line: int
    ) -> None:
        """`cells` is a list of rows, or the compiled `CsvCells`.

        `block_line` is the number of the block's first line, and `end_line` that of the line after the rows.
        """
        self.cells = cells
        self.numbers = numbers
        self.is_compiled = not isinstance(cells, list)
        self.origin = block.origin
        self.done = block.done
        self._all_numbers = numbers  # also of the rows that are dropped from `cells` and `numbers` later
        self._block_line = block_line
        self._end_line = end_line
        self._text = block.text
        self._dialect = dialect

    def column(self, position: int) -> list[str]:
        """Return a column's texts."""
        if self.is_compiled:
            return self.cells.texts(position)  # type: ignore[no-any-return]
        return list(map(itemgetter(position), self.cells))

    def nullable_column(self, position: int) -> list[str | None]:
        """Return a column's texts, in which an empty cell is None unless it is in quotes."""
        if self.is_compiled:
            return self.cells.values(position, tags.TEXTS)  # type: ignore[no-any-return]
        texts = self.column(position)
        if "" not in texts or self._with_quotes_shown is None:
            return [text or None for text in texts]
        return [text if row[position] else None for text, row in zip(texts, self._with_quotes_shown, strict=True)]

    def text_at(self, number: int) -> str:
        """Return the text of the row that starts on this line, as it is in the file but without its line end."""
        return legible(self._raw_text_at(number).rstrip("\r\n"))

    def reject(self, number: int, reason: str, reject: Reject) -> None:
        """Pass the row that starts on this line to `reject`."""
        reject(self.origin._replace(line=number), reason, self.text_at(number))

    @cached_property
    def _with_quotes_shown(self) -> list[list[str]] | None:
        """The rows, in which only the cells that are empty and unquoted are empty; or None if that is so already.

        The csv module gives "" for an empty cell, quoted or not. So the rows are parsed again with each pair of quotes
        doubled, which moves no cell's boundaries, but leaves a quote inside each empty cell that was quoted.
        """
        if not self._dialect.quote:
            return None
        pair = 2 * self._dialect.quote
        separators = self._dialect.delimiter + "\r\n"
        quotes = re.escape(pair)
        cell_ends = re.escape(separators)
        if not re.search(f"{quotes}(?<![^{cell_ends} ]{quotes})(?![^{cell_ends}])", self._text):
            return None
        texts = map(self._raw_text_at, self.numbers)
        # Writers start a row that has no values with a pair of quotes, so that it is not taken for an empty line.
        doubled = (text if text.rstrip(separators) == pair else text.replace(pair, 2 * pair) for text in texts)
        return list(self._dialect.reader(doubled))

    @cached_property
    def _offsets(self) -> list[int]:
        """Where each row starts in the block's text, and where the last one ends."""
        lines = iter_lines(self._text)
        boundaries = [self._block_line, *self._all_numbers, self._end_line]
        return list(accumulate(sum(map(len, islice(lines, end - start))) for start, end in pairwise(boundaries)))

    def _raw_text_at(self, number: int) -> str:
        next_row = bisect_right(self._all_numbers, number)
        return self._text[self._offsets[next_row - 1] : self._offsets[next_row]]


class ParseRules(NamedTuple):
    """Says how to parse the rows of one split, and what to do with doubtful ones."""

    layout: CsvLayout
    # Whether quotes may well be plain characters, so that a field of several lines needs a closer look.
    doubts_quotes: bool
    # Takes a row that is padded further than the header. Returns why it is bad, or None.
    check_padded: Callable[[list[str]], str | None] | None
    reject: Reject
    # Returns whether the file has grown. If so, a last row that is unfinished was still being written.
    has_grown: Callable[[], bool]


def parse_rows(blocks: Iterator[Block], first_line: int, lines_to_skip: int, rules: ParseRules) -> Iterator[TextRows]:
    """Yield the rows of a split's blocks. A row that is unfinished at a block's end joins the next block."""
    blocks = _skip_lines(blocks, lines_to_skip)
    line = first_line + lines_to_skip
    compiled_parser = _compiled_parser(rules)
    unfinished = ""
    fault = ""  # of the unfinished row
    for block in blocks:
        block = block._replace(text=unfinished + block.text, fault=fault or block.fault)
        location = block.origin._replace(line=line)
        if len(unfinished) >= _LONG_ROW:
            completed = read_long_row(block, blocks, rules.layout.dialect, location)
            if completed is None:
                if rules.has_grown():
                    return
                raise cannot_skip(location, STILL_OPEN)
            block = completed
        line, unfinished = yield from _parse_block(block, line, compiled_parser, rules)
        fault = ""
        if block.fault and UNDECODABLE in unfinished:
            fault = block.fault
    if unfinished and not rules.has_grown():
        location = location._replace(line=line)
        has_several_lines = any(islice(iter_lines(unfinished), 1, None))
        if has_several_lines:
            raise cannot_skip(location, STILL_OPEN)
        rules.reject(location, STILL_OPEN, legible(unfinished.rstrip("\r\n")))


def _skip_lines(blocks: Iterator[Block], count: int) -> Iterator[Block]:
    for block in blocks:
        if count:
            lengths = list(map(len, islice(iter_lines(block.text), count)))
            count -= len(lengths)
            block = block._replace(text=block.text[sum(lengths) :])
        if block.text:
            yield block


def _compiled_parser(rules: ParseRules) -> _CompiledParser | None:
    """Return None if the compiled code is missing, or cannot parse this layout."""
    dialect = rules.layout.dialect
    names = rules.layout.names
    if loops.CsvCells is None or not names or dialect.escape or dialect.spaced:
        return None
    codes = [ord(text[0]) if text else -1 for text in (dialect.delimiter, dialect.quote, dialect.comment)]
    if max(codes) > 127:
        return None
    return lambda text: loops.CsvCells(text, *codes, len(names), not rules.doubts_quotes)


def _parse_block(
    block: Block, line: int, compiled_parser: _CompiledParser | None, rules: ParseRules
) -> Generator[TextRows, None, tuple[int, str]]:
    """Yield the whole rows of a block that starts on this line.

    Return the number of the line after them, and the text from there on.
    """
    cells = None
    if compiled_parser and not block.fault:
        cells = compiled_parser(block.text)
    if cells is None or not cells.is_plain:
        del cells  # which holds a copy of the text
        return (yield from _parse_with_csv_module(block, line, rules))
    numbers: Sequence[int]
    if cells.first_lines is None:  # each row is one line
        numbers = range(line, line + cells.rows)
    else:
        numbers = [line + offset for offset in cells.first_lines]
    end_line = line + cells.lines
    yield TextRows(cells, numbers, block, rules.layout.dialect, block_line=line, end_line=end_line)
    return end_line, cells.rest


def _parse_with_csv_module(
    block: Block, block_line: int, rules: ParseRules
) -> Generator[TextRows, None, tuple[int, str]]:
    """Do the work of `_parse_block` for any text. Each round of the loop reads up to the next misquoted row."""
    watched = WatchedLines(block.text)
    dialect = rules.layout.dialect
    reader = dialect.reader(watched.lines, strict=True)
    while True:
        cells: list[list[str]] = []
        starts = [reader.line_num]  # the lines in the block before each row, and before what follows the rows
        failed = False
        try:
            for row in reader:
                cells.append(row)
                starts.append(reader.line_num)
        except private_csv().Error:
            failed = True
        first_line = block_line + starts[0]
        lines_parsed = starts.pop()
        end_line = block_line + lines_parsed
        numbers: Sequence[int] = range(first_line, end_line)
        if len(numbers) != len(cells):  # some row has several lines
            numbers = [block_line + start for start in starts]
            if rules.doubts_quotes:
                _check_for_swallowed_rows(cells, numbers, block.origin)
        rows = TextRows(cells, numbers, block, dialect, block_line=block_line, end_line=end_line)
        if block.fault or not _are_regular(cells, rules.layout.names):
            _drop_irregular_rows(rows, block.fault, rules)
        yield rows
        if not failed:
            return end_line, ""
        if watched.is_exhausted:  # the row is only unfinished
            return end_line, block.text[sum(map(len, islice(iter_lines(block.text), lines_parsed))) :]
        bad_line = next(islice(iter_lines(block.text), lines_parsed, None))
        further_lines = reader.line_num - 1 - lines_parsed
        _reject_misquoted(block.origin._replace(line=end_line), bad_line, further_lines, rules)


def _reject_misquoted(location: RecordLocation, line: str, further_lines: int, rules: ParseRules) -> None:
    """Reject a row with text after a closing quote. Raise unless skipping it is sure to lose no other row."""
    reason = why_misquoted(further_lines)
    line = line.rstrip("\r\n")
    if further_lines or not rules.layout.dialect.is_whole_row(line + "\n"):
        raise cannot_skip(location, reason)
    rules.reject(location, reason, legible(line))


def refusing_joined_rows(reject: Reject, layout: CsvLayout) -> Reject:
    """Wrap `reject` so that it raises for a bad row whose lines look like rows of their own.

    Two stray quotes make one bad row of all the rows between them, which must not be skipped with it.
    """
    if not layout.names or not layout.dialect.quote:
        return reject
    delimiter_counts = {len(layout.names) - 1, layout.width - 1}

    def reject_single_row(location: RecordLocation, reason: str, text: str | None) -> None:
        lines = 0
        row_like_lines = 0
        for line in iter_lines(text or ""):
            if line.strip("\r\n"):
                lines += 1
                if line.count(layout.dialect.delimiter) in delimiter_counts:
                    row_like_lines += 1
        if lines > 1 and row_like_lines > 0.75 * lines:  # prose has the right number of commas now and then
            raise InputError(
                f"{location.exact()}: a quote joins {lines:,} lines that look like rows into one bad row. "
                "Close the quote, or if quotes in this file are plain characters, set `quote=None`. "
                'If it is one row, set `quote` to "'
            )
        reject(location, reason, text)

    return reject_single_row


def _check_for_swallowed_rows(rows: list[list[str]], numbers: Sequence[int], origin: RecordLocation) -> None:
    """Raise if each line of a row has as many tabs as a whole row.

    Tab-separated files often have no quoting, and two stray quotes then look like one long field.
    """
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
    """Return whether no row is ragged or empty. This is much quicker than `_drop_irregular_rows`."""
    widths = set(map(len, rows))
    if 0 in widths or (names is not None and widths != {len(names)}):
        return False
    return not any(is_empty(row) for row in rows if not row[0].strip())


def _drop_irregular_rows(rows: TextRows, fault: str, rules: ParseRules) -> None:
    """Remove the empty rows, reject and remove the ragged and undecodable ones, and trim the padding of the rest."""
    layout = rules.layout
    names = layout.names
    quote = layout.dialect.quote
    kept = {}
    for number, row in zip(rows.numbers, rows.cells, strict=True):
        if is_empty(row):
            # A quote shows that empty cells were meant.
            is_meant = row and quote and quote in rows.text_at(number) and len(row) == len(names or row)
            if not is_meant:
                continue
        reason = None
        if fault and any(UNDECODABLE in cell for cell in row):
            reason = fault
        elif names is not None:
            trimmed = without_padding(row, len(names))
            if len(trimmed) != len(names):
                reason = _why_ragged(len(trimmed), layout)
            elif len(row) > layout.width and rules.check_padded is not None:
                reason = rules.check_padded(row)
            row = trimmed
        if reason is None:
            kept[number] = row
        else:
            rows.reject(number, reason, rules.reject)
    rows.cells = list(kept.values())
    rows.numbers = list(kept)


def _why_ragged(width: int, layout: CsvLayout) -> str:
    expected = len(layout.names or ())
    delimiter = layout.dialect.delimiter
    if layout.has_header:
        problem = f"but the header has {expected}. {TITLE_ADVICE}"
    else:
        problem = f"but `names` has {expected}. If the file is not separated by {delimiter!r}, set `delimiter`"
    return (
        f"this row has {width} columns, {problem}; otherwise "
        "`header=False` gives rows of any length as lists, and `skip_bad_records` skips this one"
    )
