"""The source behind `read.csv`.

`layout.py` works out a file's dialect and header, `boundaries.py` finds where it can be split, `rows.py` parses its
text into rows of cells, and `columns.py` or `arrow.py` makes records of those. Where types depend on the values,
`survey.py` goes through all rows first.
"""

import copy
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from ..._checks import flag
from ..._fs import files
from ...errors import BadFileError, InputError
from .._files import Paths, input_file_of, open_file, translating_errors
from .._growth import is_half_written
from .._location import RecordLocation, locate_line
from .._source import ArrowCapability, SchemaCapability, Source, SplitCapability
from .._spelling import Spelling
from .._splits import Batch, InputSplit, Reject, ignore_bad_record, split_at
from .._stated_columns import state_columns
from .._text import UNDECODABLE, Block, iter_lines, line_start
from .._text_source import TextSource
from .boundaries import BETWEEN_ROWS, UNREADABLE, BoundaryFinder, offset_after_lines
from .columns import CsvColumns
from .dialect import DEFAULT_QUOTE, Dialect
from .layout import CsvLayout, find_layout
from .options import checked_columns, checked_names, checked_types, matching_name
from .rows import ParseRules, RejectsInOrder, parse_rows, refusing_joined_rows
from .text_rows import TextRows

if TYPE_CHECKING:
    from ..._types.schema import DeclaredType
    from .._slices import Slicer

_CHUNKS_PER_BLOCK_OF_COLUMNS = 8  # blocks can be larger where their rows do not become objects
_FEWEST_ROWS_AS_COLUMNS = 1000  # so that a small file does not cost the import of pyarrow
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
        columns: object,
        types: object,
        names: object,
        spelling: Spelling,
        decimal_was_given: bool,
        formats: object,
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
        self._names = checked_names(names)
        self._header = header and names is None
        self._skip_rows = skip_rows
        self._decimal_was_given = decimal_was_given
        self._columns = checked_columns(columns, self._names, has_header=self._header)
        self._types = checked_types(types, formats, spelling, self._columns, self._names, has_header=self._header)

    @property
    def _has_names(self) -> bool:
        """Whether its records are dicts, rather than lists."""
        return self._header or self._names is not None

    def _building_only(self, fields: frozenset[str]) -> Source:
        return self._with_fields(fields)

    def _giving_columns(self) -> Source:
        if not self._has_names or self._errors.startswith("surrogate") or find_spec("pyarrow") is None:
            return self
        return self._with_columns_given()

    def _field_names(self, input_file: InputSplit) -> Sequence[str] | None:
        if not self._has_names:
            return None
        _, _, columns = self._open(input_file)
        return [column.label for column in columns.known()]

    def _with_schema(self, declared: Mapping[str, "DeclaredType"]) -> Source:
        if not self._has_names and not all(name.isdecimal() and str(int(name)) == name for name in declared):
            raise ValueError("the schema has names, but the file has no header. Give `names`, or the names 0, 1, ...")
        typed = copy.copy(self)
        if self._columns is None:
            typed._columns = tuple(declared)
        else:
            respelled = {matching_name(name, self._columns): name for name in declared}
            typed._columns = tuple(respelled.get(label, label) for label in self._columns)
        typed._types = self._types.for_schema(declared, typed._columns)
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
                    lines,
                    split.path,
                    self._dialect,
                    header=self._header,
                    skip_rows=self._skip_rows,
                    names=self._names,
                    spelling=self._types.others.spelling,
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
        split, layout, columns = self._open(split)
        if self._has_names:
            state_columns(split, columns.stated)
        marks = self._marks(split)
        rejects = RejectsInOrder(self._guarded(reject, layout))
        chunks_per_read = _CHUNKS_PER_BLOCK_OF_COLUMNS if self._gives_columns else 1
        for rows in self._rows(split, layout, columns, rejects.add, chunks_per_read):
            bad: dict[int, str] = {}
            records: Sequence[Any] | None = None
            if self._gives_columns and len(rows.numbers) >= _FEWEST_ROWS_AS_COLUMNS:
                from .arrow import column_rows

                records = column_rows(columns, rows, self._fields)
            if records is None:
                records = columns.records(rows, bad, self._fields)
            if bad:
                rows.reject_and_drop(bad, rejects.add)
            rejects.flush()
            locate = partial(locate_line, rows.origin, rows.numbers)
            yield Batch(records, locate, partial(marks.at, rows.numbers), rows.done, source_text=rows.text_of)
        rejects.flush()

    def _open(self, split: InputSplit) -> tuple[InputSplit, CsvLayout, CsvColumns]:
        """Return the split with its ends at row boundaries, and the layout and the columns of its file."""
        layout = self._layout(split)
        inferred = {}
        if split.types and self._types.has_inferred:
            from .survey import inferred_types

            inferred = inferred_types(split.types)
        columns = CsvColumns(
            split,
            layout,
            self._columns,
            self._types,
            inferred,
            has_names=self._has_names,
            decimal_was_given=self._decimal_was_given,
        )
        return _aligned_to_rows(split, layout), layout, columns

    def _guarded(self, reject: Reject, layout: CsvLayout) -> Reject:
        """Keep `reject` from skipping many rows as one, unless the user has confirmed that the file uses quotes."""
        if self._quote_was_given:
            return reject
        return refusing_joined_rows(reject, layout)

    def _rows(
        self, split: InputSplit, layout: CsvLayout, columns: CsvColumns, reject: Reject, chunks_per_read: int = 1
    ) -> Iterator[TextRows]:
        delimiter = layout.dialect.delimiter
        rules = ParseRules(
            layout,
            doubts_quotes=delimiter == "\t" and not self._quote_was_given,
            number_columns=columns.number_columns() if delimiter == "," else (),
            reject=reject,
            has_grown=partial(is_half_written, split),
        )
        lines_to_skip = layout.preamble if split.is_at_top else 0
        return parse_rows(self._blocks(split, chunks_per_read), split.first_line, lines_to_skip, rules)

    # Finding the types that depend on the values.

    @property
    def _schema_capability(self) -> SchemaCapability | None:
        return self._inference(for_arrow=False) if self._types.has_inferred else None

    def _inference(self, *, for_arrow: bool) -> SchemaCapability:
        from . import survey

        def infer(split: InputSplit) -> str:
            split, layout, columns = self._open(split)
            blocks = self._rows(split, layout, columns, ignore_bad_record, _CHUNKS_PER_BLOCK_OF_COLUMNS)
            return survey.survey_rows(
                blocks,
                columns,
                layout.dialect.delimiter,
                decimal_was_given=self._decimal_was_given,
                for_arrow=for_arrow,
            )

        return SchemaCapability(
            is_needed=lambda input_files: True,
            infer=infer,
            merge=survey.merge_surveys,
            identity=self._arrow_identity if for_arrow else survey.identity_of,
            reads_records=True,
            needs_all_files=True,
            remarks=partial(survey.remarks, spelling=self._types.others.spelling),
        )

    # Reading into Arrow.

    @property
    def _arrow_capability(self) -> ArrowCapability:
        inference = self._inference(for_arrow=True) if self._arrow_needs_survey else None
        return ArrowCapability(
            self._arrow_schema, self._read_arrow, inference, follows_schema=bool(self._types.declared)
        )

    @property
    def _arrow_needs_survey(self) -> bool:
        """Whether the columns, or their Arrow types, depend on the rows."""
        return not self._types.settle_arrow_types or not (self._has_names or self._columns)

    def _arrow_identity(self, survey: str) -> str:
        from .arrow import identity_of

        return identity_of(survey, self._types.declared)

    def _arrow_schema(self, split: InputSplit) -> Any:
        from .arrow import BatchBuilder

        _, _, columns = self._open(split._replace(states=None))
        return BatchBuilder(columns, survey="", fields=None, checks_texts=False).schema

    def _read_arrow(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        from .arrow import BatchBuilder, placeholder_batch

        split, layout, columns = self._open(split)
        marks = self._marks(split)
        rejects = RejectsInOrder(self._guarded(reject, layout))
        survey = split.types if self._arrow_needs_survey else ""
        builder = BatchBuilder(columns, survey, self._fields, checks_texts=self._errors.startswith("surrogate"))
        is_counting = self._arrow_needs_survey and not survey  # as `read.head` does, before the survey
        for rows in self._rows(split, layout, columns, rejects.add, _CHUNKS_PER_BLOCK_OF_COLUMNS):
            batch = placeholder_batch(columns, rows) if is_counting else builder.build(rows, rejects.add)
            rejects.flush()
            if rows.numbers:
                locate = partial(locate_line, rows.origin, rows.numbers)
                yield Batch([batch], locate, partial(marks.at, rows.numbers[:1]), rows.done)
        rejects.flush()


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
