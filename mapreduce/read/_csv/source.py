"""The source behind `read.csv`.

`layout.py` works out a file's dialect and header, `boundaries.py` finds where it can be split, `rows.py` parses its
text into rows of cells, and `columns.py` or `arrow.py` makes records of those.
"""

import copy
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from ..._checks import flag
from ..._fs import files
from ...errors import BadFileError, InputError
from .._converters import Converter
from .._files import Paths, input_file_of, open_file, translating_errors
from .._growth import is_half_written
from .._location import RecordLocation, locate_line
from .._source import ArrowCapability, Source, SplitCapability
from .._splits import Batch, InputSplit, Reject, split_at
from .._text import UNDECODABLE, Block, iter_lines, line_start
from .._text_source import TextSource
from .boundaries import BETWEEN_ROWS, UNREADABLE, BoundaryFinder, offset_after_lines
from .columns import CsvColumns, checked_names, checked_types
from .dialect import DEFAULT_QUOTE, Dialect
from .layout import CsvLayout, find_layout
from .rows import ParseRules, TextRows, parse_rows, refusing_joined_rows

if TYPE_CHECKING:
    from .._slices import Slicer

_CHUNKS_PER_ARROW_BATCH = 8
_SMALL_FILE = 4 << 20  # the caller scans all of a file up to this size
_MOST_NEARBY_SEARCHES = 1024  # by the caller, in one larger file
_STATES_TO_BE_FOUND = BETWEEN_ROWS, BETWEEN_ROWS  # a placeholder, which has workers find a split's real `states`


class Csv(TextSource):
    """Reads the rows of CSV files. Each file has its own header and, unless one is given, its own delimiter."""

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
        columns: Sequence[str] | None,
        types: Mapping[str, Converter] | None,
        names: Sequence[str] | None,
    ) -> None:
        """Check the arguments of `read.csv`. An empty delimiter in `dialect` is worked out for each file."""
        if encoding is None:
            raise ValueError("read.csv needs an encoding")
        dialect.check()
        flag("header", header)
        if isinstance(skip_rows, bool) or not isinstance(skip_rows, int) or skip_rows < 0:
            raise ValueError(f"skip_rows must be a number of lines, not {skip_rows!r}")
        super().__init__(paths, encoding, errors)
        self._quote_was_given = dialect.quote is not DEFAULT_QUOTE
        self._dialect = dialect._replace(quote=dialect.quote[0] if dialect.quote else None)  # as a plain str
        self._names = checked_names("names", names)
        self._columns = checked_names("columns", columns)
        self._types = checked_types(types, self._columns)
        self._header = header and names is None
        self._skip_rows = skip_rows
        if not header and names is None and (columns is not None or types):
            raise ValueError("`columns` and `types` go by name; for a file with no header, give `names`")

    def _with_text_columns(self, columns: Sequence[str]) -> Source:
        typed = copy.copy(self)
        typed._types = dict(self._types)
        for name in columns:
            if self._columns is None or name in self._columns:
                typed._types.setdefault(name, str)
        return typed

    def _layout(self, split: InputSplit) -> CsvLayout:
        """Return the layout of the split's file. A slice carries it; otherwise the top of the file is read."""
        if split.slice is not None:
            return cast(CsvLayout, split.slice.layout)
        faults: list[str] = []
        with translating_errors(split.path), closing(self._blocks(input_file_of(split))) as blocks:
            lines = _lines_noting_faults(blocks, faults)
            try:
                layout = find_layout(
                    lines, split.path, self._dialect, header=self._header, skip_rows=self._skip_rows, names=self._names
                )
            except InputError as error:
                if faults:  # a wrong encoding is the likelier cause
                    raise InputError(f"{RecordLocation(split.path)}: {faults[0]}") from None
                raise error from None
        if faults and any(UNDECODABLE in name for name in layout.names or ()):
            raise InputError(f"{RecordLocation(split.path, layout.preamble)}: {faults[0]}")
        return layout

    # Splitting and slicing.

    @property
    def _split_capability(self) -> SplitCapability:
        return SplitCapability(self._split_file, self._state_transitions)

    def _can_split(self, input_file: InputSplit) -> bool:
        """Also require that boundaries can be found in bytes, where dropped or multi-byte characters would mislead."""
        return super()._can_split(input_file) and self._errors != "ignore" and self._layout(input_file).dialect.is_ascii

    def _split_file(self, input_file: InputSplit, fractions: Sequence[float]) -> list[InputSplit]:
        """Split at row boundaries, or leave those to the workers if it would take a scan of a large file."""
        if not self._can_split(input_file):
            return [input_file]
        layout = self._layout(input_file)
        size = input_file.end
        with open_file(input_file, end=0) as file:
            first_row = offset_after_lines(file, size, layout.preamble)
            offsets = (round(fraction * size) for fraction in fractions)
            splits = split_at(input_file, [offset for offset in offsets if offset > first_row])
            if len(splits) == 1 or not (layout.dialect.quote or layout.dialect.escape):  # each line is then a row
                return splits
            if size > _SMALL_FILE:
                boundaries = _nearby_boundaries(BoundaryFinder(file, size, layout.dialect), splits[1:], first_row)
                if boundaries is None:
                    return [split._replace(states=_STATES_TO_BE_FOUND) for split in splits]
                return split_at(input_file, boundaries)
            file.seek(0)
            content = io.BytesIO(file.read())
        # A small file may have fewer rows than splits, and a split with none is a wasted task.
        return split_at(input_file, _scan_for_boundaries(content, size, splits, layout))

    def _state_transitions(self, split: InputSplit) -> Sequence[int]:
        try:
            layout = self._layout(split)
            with open_file(split, end=0) as file:
                finder = BoundaryFinder(file, split.detail.size, layout.dialect)
                return finder.transitions(_scan_start(split, file, layout), split.end)
        except BadFileError:
            return UNREADABLE  # so its map reads on to the file's end, and meets the damage

    def _open_slicer(self, input_file: InputSplit, threads: int) -> "Slicer":
        from .slices import CsvSlicer

        layout = self._layout(input_file)
        blocks = self._blocks_to_slice(input_file, threads, must_decode=not layout.dialect.is_ascii)
        return CsvSlicer(input_file, blocks, layout)

    # Reading.

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        layout = self._layout(split)
        split = _aligned_to_rows(split, layout)
        marks = self._marks(split)
        columns = self._columns_of(split, layout)
        reject = self._guarded(reject, layout)
        for rows in self._rows(split, layout, columns, reject):
            bad: dict[int, str] = {}
            records: list[Any] = rows.cells if columns is None else columns.records(rows, bad.setdefault)
            numbers = _reject_bad_rows(rows, bad, reject)
            if bad:
                records = [record for index, record in enumerate(records) if index not in bad]
            locate = partial(locate_line, rows.origin, numbers)
            source_text = partial(_row_text, rows, numbers)
            yield Batch(records, locate, partial(marks.at, numbers), rows.done, source_text=source_text)

    def _guarded(self, reject: Reject, layout: CsvLayout) -> Reject:
        """Keep `reject` from skipping many rows as one, unless the user has confirmed that the file uses quotes."""
        if self._quote_was_given:
            return reject
        return refusing_joined_rows(reject, layout)

    def _columns_of(self, split: InputSplit, layout: CsvLayout) -> CsvColumns | None:
        """Return None for a file without column names, whose records are lists."""
        if layout.names is None:
            return None
        return CsvColumns(split, layout.names, self._columns, self._types)

    def _rows(
        self, split: InputSplit, layout: CsvLayout, columns: CsvColumns | None, reject: Reject, chunks_per_read: int = 1
    ) -> Iterator[TextRows]:
        delimiter = layout.dialect.delimiter
        rules = ParseRules(
            layout,
            doubts_quotes=delimiter == "\t" and not self._quote_was_given,
            check_padded=columns.check_for_split_number if columns and delimiter == "," else None,
            reject=reject,
            has_grown=partial(is_half_written, split),
        )
        lines_to_skip = layout.preamble if split.is_at_top else 0
        return parse_rows(self._blocks(split, chunks_per_read), split.first_line, lines_to_skip, rules)

    # Reading into Arrow.

    @property
    def _arrow_capability(self) -> ArrowCapability | None:
        """Return None unless the columns have names, and types that settle their Arrow types."""
        import datetime

        has_plain_types = all(kind in (str, int, float, bool, datetime.date) for kind in self._types.values())
        has_names = self._header or self._names is not None
        if has_plain_types and has_names and not self._errors.startswith("surrogate"):
            return ArrowCapability(self._arrow_schema, self._read_arrow)
        return None

    def _arrow_schema(self, split: InputSplit) -> Any:
        from .arrow import schema_of

        return schema_of(split, self._columns_of(split, self._layout(split)))

    def _read_arrow(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        from .arrow import record_batch, schema_of

        layout = self._layout(split)
        split = _aligned_to_rows(split, layout)
        marks = self._marks(split)
        columns = self._columns_of(split, layout)
        if columns is None:
            return
        schema = schema_of(split, columns)
        reject = self._guarded(reject, layout)
        for rows in self._rows(split, layout, columns, reject, chunks_per_read=_CHUNKS_PER_ARROW_BATCH):
            bad: dict[int, str] = {}
            batch = record_batch(rows, columns, schema, bad)
            numbers = _reject_bad_rows(rows, bad, reject)
            if numbers:
                locate = partial(locate_line, rows.origin, numbers)
                yield Batch([batch], locate, partial(marks.at, numbers[:1]), rows.done)


def _lines_noting_faults(blocks: Iterator[Block], faults: list[str]) -> Iterator[str]:
    """Yield the lines of the blocks, and append each block's fault to `faults`."""
    for block in blocks:
        if block.fault:
            faults.append(block.fault)
        yield from iter_lines(block.text)


def _nearby_boundaries(finder: BoundaryFinder, splits: Sequence[InputSplit], first_row: int) -> list[int] | None:
    """Return the row boundary near the start of each split, or None unless all of them are quick to find.

    This spares the maps a stage that would wait for the last worker to start.
    """
    if len(splits) > _MOST_NEARBY_SEARCHES or not files.store_of(splits[0].location).is_local:
        return None
    boundaries = []
    for split in splits:
        boundary = finder.nearby_boundary(split.start, first_row)
        if boundary is None:
            return None
        boundaries.append(boundary)
    return boundaries


def _scan_for_boundaries(file: BinaryIO, size: int, splits: Sequence[InputSplit], layout: CsvLayout) -> list[int]:
    """Go through all the splits of a file in order, and return the row boundaries that follow their ends."""
    finder = BoundaryFinder(file, size, layout.dialect)
    state = BETWEEN_ROWS
    boundaries: list[int] = []
    for split in splits[:-1]:
        state = finder.transitions(_scan_start(split, file, layout), split.end)[state]
        if not boundaries or boundaries[-1] < split.end:
            boundaries.append(finder.next_boundary(split.end, state, size))
    return boundaries


def _scan_start(split: InputSplit, file: BinaryIO, layout: CsvLayout) -> int:
    """Return the offset of the split's first line, leaving out any lines above the file's rows."""
    if split.start:
        return line_start(file, split.start, split.end)
    return offset_after_lines(file, split.detail.size, layout.preamble)


def _aligned_to_rows(split: InputSplit, layout: CsvLayout) -> InputSplit:
    """Move each end of a split that has `states` forward to the next row boundary."""
    if split.states is None:
        return split
    start_state, end_state = split.states
    size = split.detail.size
    with open_file(split, end=0) as file:
        finder = BoundaryFinder(file, size, layout.dialect)
        start = 0
        if split.start:
            start = finder.next_boundary(split.start, start_state, split.end)
        end = size if start == size else finder.next_boundary(split.end, end_state, size)
        return split._replace(start=start, end=end)


def _reject_bad_rows(rows: TextRows, bad: dict[int, str], reject: Reject) -> Sequence[int]:
    """Reject the rows in `bad`, which maps indexes to reasons, and return the line numbers of the others."""
    if not bad:
        return rows.numbers
    for index in sorted(bad):
        rows.reject(rows.numbers[index], bad[index], reject)
    return [number for index, number in enumerate(rows.numbers) if index not in bad]


def _row_text(rows: TextRows, numbers: Sequence[int], index: int) -> str:
    return rows.text_at(numbers[index])
