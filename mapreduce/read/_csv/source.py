"""Rows of CSV files."""

import copy
import io
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from ..._checks import flag
from ..._fs import files
from ...errors import BadFileError, InputError
from .._files import Paths, open_piece, reading, whole_of
from .._growth import is_half_written
from .._lines import locate_line
from .._location import RecordLocation
from .._source import ArrowCapability, Batch, InputSplit, Reject, Source, SplitCapability
from .._text import UNDECODABLE, Block, TextSource, cut_at, iter_lines, line_start
from .boundaries import BETWEEN_ROWS, UNREADABLE, RowBorders, offset_of_line
from .columns import Columns, checked_names, checked_types
from .dialect import USUAL_QUOTE, Dialect
from .layout import CsvLayout, find_layout
from .rows import Rules, TextRows, rows_in, sparing_rows

if TYPE_CHECKING:
    from .._slices import Slicer

_CHUNKS_IN_A_BATCH = 8
_SMALL_FILE, _FEW_CUTS = 4 << 20, 1024
_TO_BE_FOUND = BETWEEN_ROWS, BETWEEN_ROWS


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
        flag("header", header)
        if isinstance(skip_rows, bool) or not isinstance(skip_rows, int) or skip_rows < 0:
            raise ValueError(f"skip_rows must be a number of lines, not {skip_rows!r}")
        super().__init__(paths, encoding, errors)
        self._quote_is_chosen = dialect.quote is not USUAL_QUOTE
        self._dialect = dialect._replace(quote=dialect.quote and dialect.quote[0])
        self._names, self._columns = checked_names("names", names), checked_names("columns", columns)
        self._types = checked_types(types, self._columns)
        self._header, self._skip_rows = header and names is None, skip_rows
        if not header and names is None and (columns is not None or types):
            raise ValueError("`columns` and `types` go by name; for a file with no header, give `names`")

    def _with_text_columns(self, columns: Sequence[str]) -> Source:
        typed = copy.copy(self)
        typed._types = dict(self._types)
        for name in columns:
            if self._columns is None or name in self._columns:
                typed._types.setdefault(name, str)
        return typed

    def _layout(self, piece: InputSplit) -> CsvLayout:
        if piece.slice is not None:
            return cast(CsvLayout, piece.slice.layout)
        faults: list[str] = []
        with reading(piece.path), closing(self._blocks(whole_of(piece))) as blocks:  # type: ignore[type-var]
            lines = _lines_noting_faults(blocks, faults)
            try:
                layout = find_layout(lines, piece.path, self._dialect, self._header, self._skip_rows, self._names)
            except InputError as error:
                raise InputError(f"{RecordLocation(piece.path)}: {faults[0]}") if faults else error from None
        if faults and any(UNDECODABLE in name for name in layout.names or ()):
            raise InputError(f"{RecordLocation(piece.path, layout.preamble)}: {faults[0]}")
        return layout

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(self._cut, self._effect_of)

    def _can_cut(self, whole: InputSplit) -> bool:
        """Borders are found in bytes, where dropped or multi-byte characters would mislead."""
        return super()._can_cut(whole) and self._errors != "ignore" and _has_ascii_marks(self._layout(whole))

    def _cut(self, whole: InputSplit, shares: Sequence[float]) -> list[InputSplit]:
        """Workers find the borders that take a scan of a large file. A small one may have fewer rows than pieces."""
        if not self._can_cut(whole):
            return [whole]
        layout = self._layout(whole)
        with open_piece(whole, end=0) as file:
            first_row = offset_of_line(file, whole.end, layout.preamble)
            pieces = cut_at(whole, [at for share in shares if (at := round(share * whole.end)) > first_row])
            if len(pieces) == 1 or not (layout.dialect.quote or layout.dialect.escape):
                return pieces
            if whole.end > _SMALL_FILE:
                seen = _borders_at_a_glance(RowBorders(file, whole.end, layout.dialect), pieces[1:], first_row)
                return cut_at(whole, seen) if seen else [it._replace(states=_TO_BE_FOUND) for it in pieces]
            file.seek(0)
            content = io.BytesIO(file.read())
        borders, state, found = RowBorders(content, whole.end, layout.dialect), BETWEEN_ROWS, list[int]()
        for piece in pieces[:-1]:
            state = borders.effect(_first_line_of(piece, content, layout), piece.end)[state]
            if not found or found[-1] < piece.end:
                found.append(borders.next_from(piece.end, state, whole.end))
        return cut_at(whole, found)

    def _effect_of(self, piece: InputSplit) -> Sequence[int]:
        try:
            layout = self._layout(piece)
            with open_piece(piece, end=0) as file:
                borders = RowBorders(file, piece.detail.size, layout.dialect)
                return borders.effect(_first_line_of(piece, file, layout), piece.end)
        except BadFileError:
            return UNREADABLE  # so its map reads on to the file's end, and meets the fault

    def _between_borders(self, piece: InputSplit, layout: CsvLayout) -> InputSplit:
        if piece.states is None:
            return piece
        with open_piece(piece, end=0) as file:
            borders, size = RowBorders(file, piece.detail.size, layout.dialect), piece.detail.size
            start = piece.start and borders.next_from(piece.start, piece.states[0], piece.end)
            end = size if start == size else borders.next_from(piece.end, piece.states[1], size)
            return piece._replace(start=start, end=end)

    def _open_slicer(self, whole: InputSplit, threads: int) -> "Slicer":
        from .._slices import Slicer

        layout = self._layout(whole)
        return Slicer(whole, self._stretches(whole, threads, as_text=not _has_ascii_marks(layout)), False, layout)

    def _read(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        layout = self._layout(piece)
        marks = self._marks(piece := self._between_borders(piece, layout))
        columns, reject = self._columns_of(piece, layout), self._for_single_rows(reject, layout)
        for rows in self._rows(piece, layout, columns, reject):
            bad: dict[int, str] = {}
            records: list[Any] = rows.cells if columns is None else columns.records(rows, bad.setdefault)
            numbers = _without_bad(rows, bad, reject)
            records = [record for at, record in enumerate(records) if at not in bad] if bad else records
            locate, text_of = partial(locate_line, rows.origin, numbers), partial(_text_of, rows, numbers)
            yield Batch(records, locate, partial(marks.at, numbers), rows.done, text_of)

    def _for_single_rows(self, reject: Reject, layout: CsvLayout) -> Reject:
        return reject if self._quote_is_chosen else sparing_rows(reject, layout)

    def _columns_of(self, piece: InputSplit, layout: CsvLayout) -> Columns | None:
        return None if layout.names is None else Columns(piece, layout.names, self._columns, self._types)

    def _rows(
        self, piece: InputSplit, layout: CsvLayout, columns: Columns | None, reject: Reject, chunks_in_one: int = 1
    ) -> Iterator[TextRows]:
        delimiter = layout.dialect.delimiter
        check_padded = columns.split_number if columns and delimiter == "," else lambda row: None
        doubts_quotes = delimiter == "\t" and not self._quote_is_chosen
        rules = Rules(layout, doubts_quotes, check_padded, reject, has_grown=partial(is_half_written, piece))
        return rows_in(self._blocks(piece, chunks_in_one), piece.first_line, layout.preamble * piece.is_at_top, rules)

    @property
    def _arrow_capability(self) -> ArrowCapability | None:
        import datetime

        is_plain = all(kind in (str, int, float, bool, datetime.date) for kind in self._types.values())
        if is_plain and not self._errors.startswith("surrogate") and (self._header or self._names is not None):
            return ArrowCapability(self._own_schema, self._record_batches)
        return None

    def _own_schema(self, piece: InputSplit) -> Any:
        from .arrow import schema_of

        return schema_of(piece, self._columns_of(piece, self._layout(piece)))

    def _record_batches(self, piece: InputSplit, reject: Reject) -> Iterator[Batch]:
        from .arrow import record_batch, schema_of

        layout = self._layout(piece)
        marks = self._marks(piece := self._between_borders(piece, layout))
        if (columns := self._columns_of(piece, layout)) is None:
            return
        schema, reject = schema_of(piece, columns), self._for_single_rows(reject, layout)
        for rows in self._rows(piece, layout, columns, reject, _CHUNKS_IN_A_BATCH):
            batch = record_batch(rows, columns, schema, bad := dict[int, str]())
            if numbers := _without_bad(rows, bad, reject):
                yield Batch(
                    [batch], partial(locate_line, rows.origin, numbers), partial(marks.at, numbers[:1]), rows.done
                )


def _lines_noting_faults(blocks: Iterator[Block], faults: list[str]) -> Iterator[str]:
    for block in blocks:
        if block.fault:
            faults.append(block.fault)
        yield from iter_lines(block.text)


def _has_ascii_marks(layout: CsvLayout) -> bool:
    return all(mark.isascii() for mark in layout.dialect if isinstance(mark, str))


def _borders_at_a_glance(borders: RowBorders, pieces: Sequence[InputSplit], first_row: int) -> list[int]:
    """For the start of each, or of none. It spares the maps a wait for the last worker to start."""
    if len(pieces) > _FEW_CUTS or not files.store_of(pieces[0].location).is_local:
        return []
    found = []
    for piece in pieces:
        if (border := borders.at_a_glance(piece.start, first_row)) is None:
            return []
        found.append(border)
    return found


def _first_line_of(piece: InputSplit, file: BinaryIO, layout: CsvLayout) -> int:
    """Its offset, less any lines above the rows."""
    if piece.start:
        return line_start(file, piece.start, piece.end)
    return offset_of_line(file, piece.detail.size, layout.preamble)


def _without_bad(rows: TextRows, bad: dict[int, str], reject: Reject) -> Sequence[int]:
    """Rejects those, and returns the line numbers of the others."""
    for index in sorted(bad):
        rows.reject(rows.numbers[index], bad[index], reject)
    return [number for at, number in enumerate(rows.numbers) if at not in bad] if bad else rows.numbers


def _text_of(rows: TextRows, numbers: Sequence[int], index: int) -> str:
    return rows.text_at(numbers[index])
