"""The rows of text in a piece of a CSV file. Compiled code takes blocks of plain rows, and the csv module the rest."""

import csv
import io
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

from .._shuffle import loops
from .._shuffle.limits import MAX_RECORD_BYTES
from ..errors import InputError
from ._csv_dialect import QUOTE_ADVICE, Dialect
from ._csv_layout import TITLE_ADVICE, Layout, is_empty, without_padding
from ._place import Place
from ._source import Reject
from ._text import UNDECODABLE, Block, count_lines, legible, too_long, with_line_feeds

_LONGEST_REST = 1 << 20  # of a row that spans blocks, and is scanned again with each


class LineFeed:
    """Gives the csv module its lines, and knows how far it has got."""

    def __init__(self, blocks: Iterator[Block], first_line: int = 1) -> None:
        self._blocks, self._first_line = blocks, first_line
        self.block = Block("", Place(None), 0.0, "")
        self.fault = ""
        self._lines = io.StringIO()
        self.size = self.count = 0  # characters since the last row, and lines in all blocks so far
        self.ended = False
        self.texts: list[tuple[int, str]] = []  # of the last blocks, each with its first line's number

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(self._texts())

    def last_line(self) -> str:
        read = self.block.text[: self._lines.tell()].removesuffix("\n").removesuffix("\r")
        return read[max(read.rfind("\n"), read.rfind("\r")) + 1 :] + "\n"

    def _texts(self) -> Iterator[io.StringIO]:
        for self.block in self._blocks:  # noqa: B020
            self.fault = self.block.fault or self.fault
            self.size += len(self.block.text)
            if self.size > MAX_RECORD_BYTES:
                raise too_long("a row, perhaps with a quote left open,", Place(self.block.origin.path))
            self.texts.append((self._first_line + self.count, text := self.block.text))
            self.count += count_lines(text)
            self.count += not text.endswith(("\n", "\r"))
            self._lines = io.StringIO(text, newline="")
            yield self._lines
        self.block, self.ended = self.block._replace(text=""), True


class Rows:
    """Some rows, with the numbers of the lines that they start on."""

    def __init__(
        self, cells: Any, numbers: Sequence[int], last: int, block: Block, texts: list[tuple[int, str]]
    ) -> None:
        """`cells` is a list of rows, or the compiled CsvCells."""
        self.cells, self.numbers, self.origin, self.done = cells, numbers, block.origin, block.done
        self._starts, self._last, self._texts = numbers, last, texts
        self.is_compiled = not isinstance(cells, list)

    def column(self, place: int) -> list[str]:
        return self.cells.texts(place) if self.is_compiled else list(map(itemgetter(place), self.cells))

    @cached_property
    def _lines(self) -> list[str]:
        return io.StringIO("".join(text for _, text in self._texts), newline="").readlines()

    def text_at(self, number: int) -> str:
        """Of the row that starts on this line, as it is in the file."""
        after = bisect_right(self._starts, number)
        end, first = self._starts[after] if after < len(self._starts) else self._last + 1, self._texts[0][0]
        return legible("".join(self._lines[number - first : end - first]).rstrip("\r\n"))

    def reject(self, number: int, why: str, reject: Reject) -> None:
        reject(self.origin._replace(line=number), why, self.text_at(number))


class Rules(NamedTuple):
    layout: Layout
    doubts_quotes: bool
    check_padded: Callable[[list[str]], str | None]  # may find fault with a row that is padded further than the header
    reject: Reject


def rows_in(blocks: Iterator[Block], first_line: int, skipped: int, rules: Rules) -> Iterator[Rows]:
    """After `skipped` lines."""
    blocks, line, rest = _after(skipped, blocks), first_line + skipped, ""
    scan = _scanner(rules)
    for block in blocks:
        block = block._replace(text=rest + block.text)
        cells = scan(block.text) if scan and not block.fault and len(rest) < _LONGEST_REST else None
        if cells is None or not cells.is_plain:
            line, rest = (yield from _by_csv_module(chain([block], blocks), line, rules)), ""
            continue
        numbers = range(line, line + cells.rows) if cells.first_lines is None else [line + n for n in cells.first_lines]
        yield Rows(cells, numbers, line + cells.lines - 1, block, [(line, block.text)])
        line, rest = line + cells.lines, cells.rest
    if rest:
        yield from _by_csv_module(iter([block._replace(text=rest)]), line, rules)


def _scanner(rules: Rules) -> Callable[[str], Any] | None:
    dialect, names = rules.layout[:2]
    if loops.CsvCells is None or not names or dialect.escape or dialect.spaced:
        return None
    marks = [ord(mark[0]) if mark else -1 for mark in (dialect.delimiter, dialect.quote, dialect.comment)]
    return None if max(marks) > 127 else lambda text: loops.CsvCells(text, *marks, len(names), not rules.doubts_quotes)


def _after(count: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        if count:
            lines = io.StringIO(block.text, newline="")
            count -= sum(1 for _ in islice(lines, count))
            block = block._replace(text=lines.read())
        if block.text:
            yield block


def _by_csv_module(blocks: Iterator[Block], line: int, rules: Rules) -> Generator[Rows, None, int]:
    """Until a row ends where a block does. Returns the next line's number."""
    feed, layout = LineFeed(blocks, line), rules.layout
    reader = layout.dialect.reader(feed.lines(), strict=True)
    while not feed.ended and not 0 < reader.line_num == feed.count:
        cells: list[list[str]] = []
        first, count, feed.size, feed.texts = line + reader.line_num, feed.count, 0, feed.texts[-1:]
        misquoted = False
        try:
            for row in reader:
                cells.append(row)
                if reader.line_num >= (count := count or feed.count):
                    break
        except csv.Error:
            misquoted = True
            cells.append([])
        last = line + reader.line_num - 1
        numbers: Sequence[int] = range(first, first + len(cells))
        if last + 1 != first + len(cells):
            numbers = _first_lines(cells, first)
            if rules.doubts_quotes:
                _check_for_swallowed_rows(cells, numbers, feed.block.origin)
        rows = Rows(cells, numbers, last, feed.block, feed.texts)
        if feed.fault or not _are_regular(cells, layout.names):
            _sift(rows, len(cells) - misquoted, feed.fault, rules)
        yield rows
        if misquoted:
            place = rows.origin._replace(line=numbers[-1])
            rows.reject(numbers[-1], _why_misquoted(place, last - numbers[-1], feed, layout.dialect), rules.reject)
    return int(line + reader.line_num)


def _why_misquoted(place: Place, further_lines: int, feed: LineFeed, dialect: Dialect) -> str:
    """Raises unless skipping it is sure to lose no other row."""
    if feed.ended:
        reason = f"a quoted field is still open at the end of the file. {QUOTE_ADVICE}"
    else:
        reason = f"a field that starts with a quote goes on after the closing one. {QUOTE_ADVICE}"
    if further_lines and not feed.ended:
        reason += f". If its own closing quote is missing, add it: the next is {further_lines:,} lines further down"
    if further_lines or not (feed.ended or dialect.is_whole_row(feed.last_line())):
        raise InputError(f"{place.exact()}: {reason}. The row cannot be skipped, since it is not clear where it ends")
    return reason


def sparing_rows(reject: Reject, layout: Layout) -> Reject:
    """Two stray quotes make one bad row of all the rows between them, which must not be skipped with it."""
    counts = {len(layout.names or ()) - 1, layout.width - 1}

    def reject_one(place: Place, why: str, text: str | None) -> None:
        lines = [line for line in with_line_feeds(text or "").split("\n") if line]
        like_rows = sum(line.count(layout.dialect.delimiter) in counts for line in lines)
        if len(lines) > 1 and like_rows > 0.75 * len(lines):  # prose has the right number of commas now and then
            raise InputError(
                f"{place.exact()}: a quote joins {len(lines):,} lines that look like rows into one bad row. "
                "Close the quote, or if quotes in this file are plain characters, set `quote=None`. "
                'If it is one row, set `quote` to "'
            )
        reject(place, why, text)

    return reject_one if layout.names and layout.dialect.quote else reject


def _check_for_swallowed_rows(rows: list[list[str]], numbers: Sequence[int], origin: Place) -> None:
    """Tab-separated files often have no quoting, and two stray quotes then look like one long field."""
    for row, number in zip(rows, numbers, strict=True):
        lines = with_line_feeds("\t".join(row)).split("\n")
        if len(lines) > 1 and len(row) > 1 and {line.count("\t") for line in lines} == {len(row) - 1}:
            raise InputError(
                f"{origin._replace(line=number).exact()}: a quote joins {len(lines)} lines that each look like a row. "
                'If quotes in this file are plain characters, set `quote=None`; if it is one row, set `quote` to "'
            )


def _first_lines(rows: list[list[str]], line: int) -> list[int]:
    numbers = []
    for row in rows:
        numbers.append(line)
        line += 1 + count_lines(" ".join(row))
    return numbers


def _are_regular(rows: list[list[str]], names: tuple[str, ...] | None) -> bool:
    """A quick test that no row is ragged or empty."""
    widths = set(map(len, rows))
    if 0 in widths or (names is not None and widths != {len(names)}):
        return False
    return not any(is_empty(row) for row in rows if not row[0].strip())


def _sift(rows: Rows, count: int, fault: str, rules: Rules) -> None:
    """Keep the good ones among the first `count`."""
    layout, _, check_padded, reject = rules
    kept, names, quote = {}, layout.names, layout.dialect.quote
    header = "the header" if layout.has_header else "`names`"
    for number, row in zip(rows.numbers[:count], rows.cells, strict=False):
        # A quote shows that empty cells were meant.
        if is_empty(row) and not (row and quote and quote in rows.text_at(number) and len(row) == len(names or row)):
            continue
        why = None
        if fault and any(UNDECODABLE in cell for cell in row):
            why = fault
        elif names is not None and len(bare := without_padding(row, len(names))) != len(names):
            why = (
                f"this row has {len(bare)} columns, but {header} has {len(names)}. {TITLE_ADVICE}; otherwise "
                "`header=False` gives rows of any length as lists, and `skip_bad_records` passes over this one"
            )
        elif names is not None:
            why, row = check_padded(row) if len(row) > layout.width else None, bare
        if why is None:
            kept[number] = row
        else:
            rows.reject(number, why, reject)
    rows.cells, rows.numbers = list(kept.values()), list(kept)
