"""Rows of CSV files. The csv module does the parsing."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

from .._shuffle.limits import MAX_RECORD_BYTES
from .._store import streams
from ..errors import InputError
from ._csv_cuts import RowBorders, offset_of_line
from ._csv_layout import TITLE_ADVICE, Layout, find_layout, is_empty, without_padding
from ._files import Paths, reading
from ._lines import locate_line
from ._place import Place
from ._source import Batch, Piece, Reject
from ._text import UNDECODABLE, Block, TextSource, cut_at, too_long


class _LineFeed:
    """Gives the csv module its lines, and knows how far it has got."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks = blocks
        self.block = Block("", Place(None), 0.0, "")
        self.fault = ""
        self.size = 0
        self.ended = False

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(self._texts())

    def _texts(self) -> Iterator[io.StringIO]:
        for self.block in self._blocks:  # noqa: B020
            self.fault = self.block.fault or self.fault
            self.size += len(self.block.text)
            if self.size > MAX_RECORD_BYTES:
                raise too_long("a row, perhaps with a quote left open,", Place(self.block.origin.path))
            yield io.StringIO(self.block.text, newline="")
        self.block, self.ended = self.block._replace(text=""), True


class Csv(TextSource):
    def __init__(
        self, paths: Paths, delimiter: str | None, header: bool, skip_rows: int, encoding: str, errors: str
    ) -> None:
        if encoding is None:
            raise ValueError("read.csv needs an encoding")
        if delimiter is not None and (not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be one character, and not a quote or line end; got {delimiter!r}")
        if not isinstance(header, bool):
            raise TypeError(f"header must be True or False, not {header!r}; `skip_rows` drops lines above it")
        if not isinstance(skip_rows, int) or skip_rows < 0:
            raise ValueError(f"skip_rows must be a number of lines, not {skip_rows!r}")
        super().__init__(paths, encoding, errors)
        self._delimiter, self._header, self._skip_rows = delimiter, header, skip_rows

    def _layout(self, piece: Piece) -> Layout:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        whole = piece._replace(start=0, end=piece.detail.size)
        with reading(piece), closing(self._blocks(whole)) as blocks:  # type: ignore[type-var]
            feed = _LineFeed(blocks)
            try:
                layout = find_layout(feed.lines(), piece.path, self._delimiter, self._header, self._skip_rows)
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
        if not layout.delimiter.isascii():
            return [whole]
        with reading(whole), streams.open_planned(whole.location, whole.detail, end=0) as file:
            first_row = offset_of_line(file, whole.end, layout.preamble)
            borders = RowBorders(file, whole.end, layout.delimiter.encode(), layout.spaced)
            return cut_at(whole, list(borders.near(first_row, (round(s * whole.end) for s in shares))))

    def _read(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        layout = self._layout(piece)
        feed = _LineFeed(self._blocks(piece))
        skipped = 0 if piece.start else layout.preamble
        lines = islice(feed.lines(), skipped, None)
        reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=layout.spaced)
        while not feed.ended:
            rows: list[list[str]] = []
            first, block, feed.size = reader.line_num + skipped + 1, feed.block, 0
            left_open = False
            for row in reader:
                rows.append(row)
                if feed.block is not block:
                    left_open = feed.ended  # only an open quote makes the reader ask for a line too many
                    break
            numbers: Sequence[int] = range(first, first + len(rows))
            if reader.line_num + skipped + 1 != first + len(rows):
                numbers = _first_lines(rows, first)
            origin = feed.block.origin
            if left_open:
                rows.pop()
                reject(origin._replace(line=numbers[-1]), "a quoted field is still open at the end of the file")
            names = layout.names
            if feed.fault or not _are_regular(rows, names):
                rows, numbers = _sift(rows, numbers, names, origin, feed.fault, reject)
            records: list[Any] = rows if names is None else list(map(dict, map(zip, repeat(names), rows)))
            yield Batch(records, partial(locate_line, origin, numbers), feed.block.done)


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
