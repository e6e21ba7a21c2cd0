"""Rows of CSV files."""

import csv
import datetime
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from .._shuffle.limits import MAX_RECORD_BYTES
from ..errors import InputError
from ._csv_columns import Columns, checked_names, checked_types
from ._csv_cuts import RowBorders, offset_of_line
from ._csv_dialect import USUAL_QUOTE, Dialect
from ._csv_layout import Layout, find_layout
from ._csv_rows import LineFeed, Rows, Rules, rows_in
from ._files import Paths, open_piece, reading
from ._lines import locate_line
from ._place import Place
from ._source import Batch, Piece, Reject
from ._text import UNDECODABLE, TextSource, cut_at

_CHUNKS_IN_A_BATCH = 8


class Csv(TextSource):
    _has_columns = True

    def __init__(
        self,
        paths: Paths,
        dialect: Dialect,
        header: bool,
        skip_rows: int,
        encoding: str,
        errors: str,
        *,
        columns: Any,
        types: Any,
        names: Any,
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
        self._names, self._columns = checked_names("names", names), checked_names("columns", columns)
        self._types = checked_types(types, self._columns)
        self._header, self._skip_rows = header and names is None, skip_rows
        if not header and names is None and (columns is not None or types):
            raise ValueError("`columns` and `types` go by name; for a file with no header, give `names`")

    def _layout(self, piece: Piece) -> Layout:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        whole = piece._replace(start=0, end=piece.detail.size)
        with reading(piece.path), closing(self._blocks(whole)) as blocks:  # type: ignore[type-var]
            feed = LineFeed(blocks)
            try:
                layout = find_layout(
                    feed.lines(), piece.path, self._dialect, self._header, self._skip_rows, self._names
                )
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
        layout, marks = self._layout(piece), self._marks(piece)
        columns = self._columns_of(piece, layout)
        for rows in self._rows(piece, layout, columns, reject):
            bad: dict[int, str] = {}
            records: list[Any] = rows.cells if columns is None else columns.records(rows, bad.setdefault)
            numbers = _without_bad(rows, bad, reject)
            records = [record for at, record in enumerate(records) if at not in bad] if bad else records
            locate, text_of = partial(locate_line, rows.origin, numbers), partial(_text_of, rows, numbers)
            yield Batch(records, locate, partial(marks.at, numbers), rows.done, text_of)

    def _columns_of(self, piece: Piece, layout: Layout) -> Columns | None:
        return None if layout.names is None else Columns(piece, layout.names, self._columns, self._types)

    def _rows(
        self, piece: Piece, layout: Layout, columns: Columns | None, reject: Reject, chunks_in_one: int = 1
    ) -> Iterator[Rows]:
        delimiter = layout.dialect.delimiter
        check_padded = columns.split_number if columns and delimiter == "," else lambda row: None
        rules = Rules(layout, delimiter == "\t" and not self._quote_is_chosen, check_padded, reject)
        return rows_in(self._blocks(piece, chunks_in_one), 0 if piece.start else layout.preamble, rules)

    def _has_own_schema(self) -> bool:
        is_plain = all(kind in (str, int, float, bool, datetime.date) for kind in self._types.values())
        return is_plain and not self._errors.startswith("surrogate") and (self._header or self._names is not None)

    def _own_schema(self, piece: Piece) -> Any:
        from ._csv_arrow import schema_of

        return schema_of(piece, self._columns_of(piece, self._layout(piece)))

    def _record_batches(self, piece: Piece, reject: Reject) -> Iterator[Batch]:
        from ._csv_arrow import record_batch, schema_of

        layout, marks = self._layout(piece), self._marks(piece)
        if (columns := self._columns_of(piece, layout)) is None:
            return
        schema = schema_of(piece, columns)
        for rows in self._rows(piece, layout, columns, reject, _CHUNKS_IN_A_BATCH):
            batch = record_batch(rows, columns, schema, bad := dict[int, str]())
            if numbers := _without_bad(rows, bad, reject):
                yield Batch(
                    [batch], partial(locate_line, rows.origin, numbers), partial(marks.at, numbers[:1]), rows.done
                )


def _without_bad(rows: Rows, bad: dict[int, str], reject: Reject) -> Sequence[int]:
    """Rejects those, and returns the line numbers of the others."""
    for index in sorted(bad):
        rows.reject(rows.numbers[index], bad[index], reject)
    return [number for at, number in enumerate(rows.numbers) if at not in bad] if bad else rows.numbers


def _text_of(rows: Rows, numbers: Sequence[int], index: int) -> str:
    return rows.text_at(numbers[index])
