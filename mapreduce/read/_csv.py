"""Rows of CSV files. The csv module does the parsing."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

from .._shuffle.limits import MAX_RECORD_BYTES
from ..errors import InputError
from ._csv_cuts import RowBorders, offset_of_line
from ._csv_dialect import QUOTE_ADVICE, USUAL_QUOTE, Dialect
from ._csv_layout import TITLE_ADVICE, Layout, find_layout, is_empty, without_padding
from ._files import Paths, open_piece, reading
from ._lines import locate_line
from ._place import Place
from ._source import Batch, Piece, Reject
from ._text import UNDECODABLE, Block, TextSource, cut_at, too_long, with_line_feeds


class _LineFeed:
    """Gives the csv module its lines, and knows how far it has got."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks = blocks
        self.block = Block("", Place(None), 0.0, "")
        self.fault = ""
        self._lines = io.StringIO()
        self.size = 0
        self.ended = False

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
            self._lines = io.StringIO(self.block.text, newline="")
            yield self._lines
        self.block, self.ended = self.block._replace(text=""), True


class Csv(TextSource):
    def __init__(
        self, paths: Paths, dialect: Dialect, header: bool, skip_rows: int, encoding: str, errors: str
    ) -> None:
        """An empty delimiter is worked out for each file."""
        if encoding is None:
            raise ValueError("read.csv needs an encoding")
        marks = {"delimiter": dialect.delimiter or None, "quote": dialect.quote, "escape": dialect.escape}
        for name, mark in marks.items():
            if mark is not None and (not isinstance(mark, str) or len(mark) != 1 or mark in "\r\n"):
                raise ValueError(f"{name} must be one character, and not a line end; got {mark!r}")
            if mark is not None and list(marks.values()).count(mark) > 1:
                raise ValueError(f"delimiter, quote and escape must differ, but two are {mark!r}")
        if dialect.comment is not None and (not isinstance(dialect.comment, str) or set(dialect.comment) & set("\r\n")):
            raise ValueError(f"comment must be the text that starts one, such as '#'; got {dialect.comment!r}")
        if not isinstance(header, bool):
            raise TypeError(f"header must be True or False, not {header!r}; `skip_rows` drops lines above it")
        if not isinstance(skip_rows, int) or skip_rows < 0:
            raise ValueError(f"skip_rows must be a number of lines, not {skip_rows!r}")
        super().__init__(paths, encoding, errors)
        self._quote_is_chosen = dialect.quote is not USUAL_QUOTE
        self._dialect = dialect._replace(quote=dialect.quote and dialect.quote[0])
        self._header, self._skip_rows = header, skip_rows

    def _layout(self, piece: Piece) -> Layout:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        whole = piece._replace(start=0, end=piece.detail.size)
        with reading(piece.path), closing(self._blocks(whole)) as blocks:  # type: ignore[type-var]
            feed = _LineFeed(blocks)
            try:
                layout = find_layout(feed.lines(), piece.path, self._dialect, self._header, self._skip_rows)
            except InputError as error:
                raise InputError(f"{Place(piece.path)}: {feed.fault}") if feed.fault else error from None
        if any(UNDECODABLE in name for name in layout.names or ()) and feed.fault:
            raise InputError(f"{Place(piece.path, layout.preamble)}: {feed.fault}")
        return layout

    def _cut(self, whole: Piece, shares: Sequence[float]) -> list[Piece]:
        # Borders are found in bytes, where dropped or multi-byte characters would mislead.
        if not self._can_cut(whole) or self._errors == "ignore":
            return [whole]
        layout = self._layout(whole)
        if not all(mark.isascii() for mark in layout.dialect if isinstance(mark, str)):
            return [whole]
        with open_piece(whole, end=0) as file:
            first_row = offset_of_line(file, whole.end, layout.preamble)
            borders = RowBorders(file, whole.end, layout.dialect)
            return cut_at(whole, list(borders.near(first_row, (round(s * whole.end) for s in shares))))

    def _read(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        layout = self._layout(piece)
        feed = _LineFeed(self._blocks(piece))
        skipped = 0 if piece.start else layout.preamble
        reader = layout.dialect.reader(islice(feed.lines(), skipped, None), strict=True)
        while not feed.ended:
            rows: list[list[str]] = []
            first, block, feed.size = reader.line_num + skipped + 1, feed.block, 0
            misquoted = False
            try:
                for row in reader:
                    rows.append(row)
                    if feed.block is not block:
                        break
            except csv.Error:
                misquoted = True
                rows.append([])
            last = reader.line_num + skipped
            origin, names = feed.block.origin, layout.names
            numbers: Sequence[int] = range(first, first + len(rows))
            if last + 1 != first + len(rows):
                numbers = _first_lines(rows, first)
                if layout.dialect.delimiter == "\t" and not self._quote_is_chosen:
                    _check_for_swallowed_rows(rows, numbers, origin)
            bad_row = origin._replace(line=numbers[-1]) if misquoted else None
            if feed.fault or not _are_regular(rows, names):
                rows, numbers = _sift(rows, numbers, names, origin, feed.fault, reject)
            records: list[Any] = rows if names is None else list(map(dict, map(zip, repeat(names), rows)))
            yield Batch(records, partial(locate_line, origin, numbers), feed.block.done)
            if bad_row is not None:
                _reject_misquoted(bad_row, bad_row.line == last, feed, layout.dialect, reject)


def _reject_misquoted(place: Place, is_one_line: bool, feed: _LineFeed, dialect: Dialect, reject: Reject) -> None:
    """It can be skipped only where that is sure to lose no other row."""
    if feed.ended:
        reason = f"a quoted field is still open at the end of the file. {QUOTE_ADVICE}"
    else:
        reason = f"a field that starts with a quote goes on after the closing one. {QUOTE_ADVICE}"
    if not is_one_line or not (feed.ended or dialect.is_whole_row(feed.last_line())):
        raise InputError(f"{place.exact()}: {reason}")
    reject(place, reason)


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
    rows: list[list[str]],
    numbers: Sequence[int],
    names: tuple[str, ...] | None,
    origin: Place,
    fault: str,
    reject: Reject,
) -> tuple[list[list[str]], list[int]]:
    kept = {}
    for number, row in zip(numbers, rows, strict=False):
        if is_empty(row):
            continue
        if fault and any(UNDECODABLE in cell for cell in row):
            reject(origin._replace(line=number), fault)
        elif names is None or len(row := without_padding(row, len(names))) == len(names):
            kept[number] = row
        else:
            reject(
                origin._replace(line=number),
                f"this row has {len(row)} columns, but the header has {len(names)}. {TITLE_ADVICE}; otherwise "
                "`header=False` gives rows of any length as lists, and `skip_bad_records` passes over this one",
            )
    return list(kept.values()), list(kept)
