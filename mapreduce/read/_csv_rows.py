"""The rows of text in a piece of a CSV file. The csv module does the parsing."""

import csv
import io
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

from .._shuffle.limits import MAX_RECORD_BYTES
from ..errors import InputError
from ._csv_dialect import QUOTE_ADVICE, Dialect
from ._csv_layout import TITLE_ADVICE, Layout, is_empty, without_padding
from ._place import Place
from ._source import Reject
from ._text import UNDECODABLE, Block, legible, too_long, with_line_feeds


class LineFeed:
    """Gives the csv module its lines, and knows how far it has got."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks = blocks
        self.block = Block("", Place(None), 0.0, "")
        self.fault = ""
        self._lines = io.StringIO()
        self.size = 0
        self.ended = False
        self.texts: list[tuple[int, str]] = []  # of the last blocks, each with its first line's number
        self._next_line = 1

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
            self.texts.append((self._next_line, text := self.block.text))
            self._next_line += text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
            self._lines = io.StringIO(text, newline="")
            yield self._lines
        self.block, self.ended = self.block._replace(text=""), True


class Rows:
    """Some rows, with the numbers of the lines that they start on."""

    def __init__(self, cells: list[list[str]], numbers: Sequence[int], last: int, feed: LineFeed) -> None:
        self.cells, self.numbers, self.origin, self.done = cells, numbers, feed.block.origin, feed.block.done
        self._starts, self._last, self._texts = numbers, last, feed.texts

    @cached_property
    def _lines(self) -> list[str]:
        return io.StringIO("".join(text for _, text in self._texts), newline="").readlines()

    def text_at(self, number: int) -> str:
        """Of the row that starts on this line, as it is in the file."""
        after = bisect_right(self._starts, number)
        end, first = self._starts[after] if after < len(self._starts) else self._last + 1, self._texts[0][0]
        return legible("".join(self._lines[number - first : end - first]).removesuffix("\n").removesuffix("\r"))

    def reject(self, number: int, why: str, reject: Reject) -> None:
        reject(self.origin._replace(line=number), why, self.text_at(number))


def rows_in(
    blocks: Iterator[Block],
    layout: Layout,
    skipped: int,
    doubts_quotes: bool,
    check_padded: Callable[[list[str]], str | None],
    reject: Reject,
) -> Iterator[Rows]:
    """After `skipped` lines. `check_padded` may find fault with a row that is padded further than the header."""
    feed = LineFeed(blocks)
    reader = layout.dialect.reader(islice(feed.lines(), skipped, None), strict=True)
    while not feed.ended:
        cells: list[list[str]] = []
        first, block, feed.size, feed.texts = reader.line_num + skipped + 1, feed.block, 0, feed.texts[-1:]
        misquoted = False
        try:
            for row in reader:
                cells.append(row)
                if feed.block is not block:
                    break
        except csv.Error:
            misquoted = True
            cells.append([])
        last = reader.line_num + skipped
        numbers: Sequence[int] = range(first, first + len(cells))
        if last + 1 != first + len(cells):
            numbers = _first_lines(cells, first)
            if doubts_quotes:
                _check_for_swallowed_rows(cells, numbers, feed.block.origin)
        rows = Rows(cells, numbers, last, feed)
        if feed.fault or not _are_regular(cells, layout.names):
            _sift(rows, len(cells) - misquoted, layout, feed.fault, check_padded, reject)
        yield rows
        if misquoted:
            place = rows.origin._replace(line=numbers[-1])
            rows.reject(numbers[-1], _why_misquoted(place, numbers[-1] == last, feed, layout.dialect), reject)


def _why_misquoted(place: Place, is_one_line: bool, feed: LineFeed, dialect: Dialect) -> str:
    """Raises unless skipping it is sure to lose no other row."""
    if feed.ended:
        reason = f"a quoted field is still open at the end of the file. {QUOTE_ADVICE}"
    else:
        reason = f"a field that starts with a quote goes on after the closing one. {QUOTE_ADVICE}"
    if not is_one_line or not (feed.ended or dialect.is_whole_row(feed.last_line())):
        raise InputError(f"{place.exact()}: {reason}")
    return reason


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
        text = " ".join(row)
        line += 1 + text.count("\n") + text.count("\r") - text.count("\r\n")
    return numbers


def _are_regular(rows: list[list[str]], names: tuple[str, ...] | None) -> bool:
    """A quick test that no row is ragged or empty."""
    widths = set(map(len, rows))
    if 0 in widths or (names is not None and widths != {len(names)}):
        return False
    return not any(is_empty(row) for row in rows if not row[0].strip())


def _sift(
    rows: Rows, count: int, layout: Layout, fault: str, check_padded: Callable[[list[str]], str | None], reject: Reject
) -> None:
    """Keep the good ones among the first `count`."""
    kept, names, quote = {}, layout.names, layout.dialect.quote
    for number, row in zip(rows.numbers[:count], rows.cells, strict=False):
        # A quote shows that empty cells were meant.
        if is_empty(row) and not (row and quote and quote in rows.text_at(number) and len(row) == len(names or row)):
            continue
        why = None
        if fault and any(UNDECODABLE in cell for cell in row):
            why = fault
        elif names is not None and len(bare := without_padding(row, len(names))) != len(names):
            why = (
                f"this row has {len(bare)} columns, but the header has {len(names)}. {TITLE_ADVICE}; otherwise "
                "`header=False` gives rows of any length as lists, and `skip_bad_records` passes over this one"
            )
        elif names is not None:
            why, row = check_padded(row) if len(row) > layout.width else None, bare
        if why is None:
            kept[number] = row
        else:
            rows.reject(number, why, reject)
    rows.cells, rows.numbers = list(kept.values()), list(kept)
