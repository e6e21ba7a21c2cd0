"""Parse the blocks of a CSV file into rows of text cells, and reject the bad rows.

Compiled code scans each block, and the csv module parses the rows that it finds doubtful. A block that has a misquoted
row or an undecodable byte goes to the csv module whole.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ..._native import loops
from ...errors import InputError
from .._location import RecordLocation
from .._splits import Reject
from .._text import UNDECODABLE, Block, count_lines, iter_lines, legible
from .dialect import STILL_OPEN, cannot_skip, private_csv, why_misquoted
from .layout import TITLE_ADVICE, CsvLayout, is_empty, without_padding
from .long_rows import WatchedLines, read_long_row
from .split_numbers import NumberColumn, split_number_advice, why_split
from .text_rows import ParsedRows, ScannedRows, TextRows

_LONG_ROW = 256 << 10  # a shorter row that spans blocks is parsed again with each of them


class ParseRules(NamedTuple):
    """Says how to parse the rows of one split, and what to do with doubtful ones."""

    layout: CsvLayout
    # Whether quotes may well be plain characters, so that a field of several lines needs a closer look.
    doubts_quotes: bool
    # The columns in which a number's comma may have been taken for a delimiter.
    number_columns: Sequence[NumberColumn]
    reject: Reject
    # Returns whether the file has grown. If so, a last row that is unfinished was still being written.
    has_grown: Callable[[], bool]


def parse_rows(blocks: Iterator[Block], first_line: int, lines_to_skip: int, rules: ParseRules) -> Iterator[TextRows]:
    """Yield the rows of a split's blocks. A row that is unfinished at a block's end joins the next block."""
    blocks = _skip_lines(blocks, lines_to_skip)
    line = first_line + lines_to_skip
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
        line, unfinished = yield from _parse_block(block, line, rules)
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


def _parse_block(block: Block, line: int, rules: ParseRules) -> Generator[TextRows, None, tuple[int, str]]:
    """Yield the whole rows of a block that starts on this line.

    Return the number of the line after them, and the text from there on.
    """
    cells = None
    if loops.CsvCells is not None and not block.fault:
        cells = loops.CsvCells(block.text, rules.layout.dialect, len(rules.layout.names or ()), rules.doubts_quotes)
    if cells is None or not cells.is_scanned:
        del cells  # which holds a copy of the text
        return (yield from _parse_with_csv_module(block, line, rules))
    rows = ScannedRows(cells, block, line)
    _settle_doubtful_rows(rows, rules)
    yield rows
    return line + cells.lines, cells.rest


def _settle_doubtful_rows(rows: ScannedRows, rules: ParseRules) -> None:
    """Parse the rows that the compiled scanner cannot judge with the csv module, and drop those that are irregular."""
    cells = rows.cells
    doubtful = set(cells.doubtful)
    if cells.widest > rules.layout.width:
        for column in rules.number_columns:
            doubtful.update(cells.rows_that_may_split_a_number(column.position, rules.layout.width, column.is_int))
    if not doubtful:
        return
    indexes = sorted(doubtful)
    parsed = list(rules.layout.dialect.reader(map(cells.row_text, indexes)))
    if rules.doubts_quotes:
        _check_for_swallowed_rows(parsed, [rows.numbers[index] for index in indexes], rows.origin)
    pairs = zip(indexes, parsed, strict=True)
    rows.drop({index for index, row in pairs if not _keep_or_reject(row, rows, rows.numbers[index], "", rules)})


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
        rows = ParsedRows(cells, numbers, block, dialect, block_line=block_line, end_line=end_line)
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


class RejectsInOrder:
    """Passes on the bad rows of a block in the order of their lines. Parsing and converting each find some of them."""

    def __init__(self, reject: Reject) -> None:
        self._reject = reject
        self._pending: list[tuple[RecordLocation, str, str | None]] = []

    def add(self, location: RecordLocation, reason: str, text: str | None) -> None:
        self._pending.append((location, reason, text))

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        for location, reason, text in sorted(pending, key=lambda bad: bad[0].line or 0):
            self._reject(location, reason, text)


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


def _drop_irregular_rows(rows: ParsedRows, fault: str, rules: ParseRules) -> None:
    """Remove the empty rows, and reject and remove the ragged and undecodable ones."""
    pairs = enumerate(zip(rows.numbers, rows.cells, strict=True))
    rows.drop({index for index, (number, row) in pairs if not _keep_or_reject(row, rows, number, fault, rules)})


def _keep_or_reject(row: list[str], rows: TextRows, number: int, fault: str, rules: ParseRules) -> bool:
    """Return whether the row that starts on this line is a record. Reject it if it is not, unless it is empty."""
    layout = rules.layout
    names = layout.names
    quote = layout.dialect.quote
    if is_empty(row):
        # A quote shows that empty cells were meant.
        is_meant = row and quote and quote in rows.text_at(number) and len(row) == len(names or row)
        if not is_meant:
            return False
    reason = None
    if fault and any(UNDECODABLE in cell for cell in row):
        reason = fault
    elif names is not None:
        width = len(without_padding(row, len(names)))
        if width != len(names):
            reason = _why_ragged(row[:width], layout)
        elif len(row) > layout.width:
            reason = why_split(row, rules.number_columns)
    if reason is not None:
        rows.reject(number, reason, rules.reject)
    return reason is None


def _why_ragged(row: list[str], layout: CsvLayout) -> str:
    width = len(row)
    expected = len(layout.names or ())
    delimiter = layout.dialect.delimiter
    advice = split_number_advice(row, expected) if delimiter == "," and width > expected else None
    if layout.has_header:
        problem = f"this row has {width} columns, but the header has {expected}"
        layout_advice = TITLE_ADVICE
        lists_advice = "To read rows of any length as lists, set `header=False`"
    else:
        problem = f"this row has {width} columns, but `names` has {expected}"
        layout_advice = f"If the file is not separated by {delimiter!r}, set `delimiter`"
        lists_advice = "To read rows of any length as lists, set `header=False` and leave out `names`"
    if advice is None and layout.is_doubtful:
        advice = layout_advice
    return ". ".join(filter(None, (problem, advice, lists_advice)))
