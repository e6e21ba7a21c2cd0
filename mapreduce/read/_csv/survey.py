"""Go through all rows of CSV before the maps, to find the types that depend on the values.

Those are the inferred types and, for `read.columns`, details such as a Decimal's places. A *survey* has a finding for
each column, and travels as JSON. Bad rows are left out of it.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

from ..._types import capture, column_types
from ..._types.column_types import NULL, ColumnKind, Columns, SchemaConflict
from ..._types.schema import DeclaredType, fit_value
from ...errors import InputError
from .._converters import Converter, RefuseCell
from .._spelling import Spelling
from .columns import Column, ConstantColumn, CsvColumns
from .inference import Form, converter_for, type_name_for
from .inferred_cells import InferredCells, remarks_on, without_doubtful_floats
from .options import FIXED_ARROW_TYPES
from .text_rows import TextRows

_ADVICE = "Read it as rows, or give read.columns a `schema`"
_INFERRED = "infer"
_SAMPLE_FREE_TYPES = "str", "float", "bool", "date"  # each has one Arrow type, which holds all of its values


class Finding(NamedTuple):
    """Summarises the cells of one column."""

    type_name: str  # of its converter, which is "" for a function of the user's; or _INFERRED
    cells: InferredCells | None = None  # of an inferred column
    kind: ColumnKind = NULL  # of any other
    has_namesake: bool = False  # some file also has a column whose name differs only in letter case

    @classmethod
    def before_rows(cls, column: Column, delimiter: str = ",", *, decimal_was_given: bool = False) -> "Finding":
        """Return what is known of a column without a look at its cells."""
        name = column.kind.name
        if column.kind.is_inferred:
            return cls(_INFERRED, InferredCells.before_rows(column.kind.spelling, delimiter, decimal_was_given))
        return cls(name, kind=column_types.plain_kind(name) if name in FIXED_ARROW_TYPES else NULL)

    @property
    def final_kind(self) -> ColumnKind:
        """The kind of the column's values, once the finding covers all of them."""
        if self.cells is not None:
            forms = self.cells.forms
            name = type_name_for(forms)
            if name != "datetime":
                return column_types.plain_kind(name)
            name = "aware datetime" if forms & Form.AWARE else name
            return ColumnKind(name, detail=bool(forms & Form.NANOSECONDS))
        if self.kind.name == "null" and self.type_name not in ("", "list", "dict"):
            return ColumnKind(self.type_name)
        return self.kind


Survey = dict[str, Finding]  # by label


def survey_rows(
    blocks: Iterator[TextRows], columns: CsvColumns, delimiter: str, *, decimal_was_given: bool, for_arrow: bool
) -> str:
    """Return the survey of a split's rows. Unless it is `for_arrow`, only inferred columns are looked at."""
    new_finding = partial(Finding.before_rows, delimiter=delimiter, decimal_was_given=decimal_was_given)
    name_counts = Counter(column.label.casefold() for column in columns.known())
    survey = {
        column.label: new_finding(column)._replace(has_namesake=name_counts[column.label.casefold()] > 1)
        for column in columns.known()
    }
    for rows in blocks:
        samples = samples_of_good_rows(rows, columns, for_arrow=for_arrow)
        if not rows.numbers:
            continue
        for column in columns.of(rows):
            label = column.label
            finding = survey.get(label) or new_finding(column)
            if finding.cells is not None:
                cells = finding.cells.with_rows(column, rows)
                finding = finding if cells is finding.cells else finding._replace(cells=cells)
            elif label in samples:
                finding = finding._replace(kind=_widened(label, finding.kind, samples[label], rows))
            survey[label] = finding
        if len(survey) > column_types.MAX_COLUMNS and for_arrow:
            raise InputError(f"{rows.origin}: the rows have over {column_types.MAX_COLUMNS:,} columns. {_ADVICE}")
        is_settled = all(finding.cells.is_settled for finding in survey.values() if finding.cells is not None)
        if is_settled and not samples and not columns.is_open_ended:
            break
    return json.dumps(survey)


def samples_of_good_rows(rows: TextRows, columns: CsvColumns, *, for_arrow: bool) -> dict[str, list[Any]]:
    """Drop the bad rows. Return some values of each column whose Arrow type depends on them, which need the same type.

    The user's functions are called only if their values are needed.
    """
    while True:
        bad: dict[int, str] = {}
        samples = {}
        columns.check_widths(rows, bad.setdefault)
        for column in columns.of(rows):
            if for_arrow and column.kind.name not in _SAMPLE_FREE_TYPES and not column.kind.is_inferred:
                samples[column.label] = sample_of(column, columns.declared.get(column.label), rows, bad.setdefault)
            elif column.kind.name:
                column.check(rows, bad.setdefault)
        if not bad:
            return samples
        rows.drop(bad)


def sample_of(column: Column, declared: DeclaredType | None, rows: TextRows, refuse: RefuseCell) -> list[Any]:
    """Return some values that need the same Arrow type as the whole column, and refuse those that fit none."""
    indexes = range(len(rows.numbers))
    if isinstance(column, ConstantColumn):
        return _sample_of_constant(column, declared, indexes, refuse)
    parser, cells = column.parser_for(rows)
    if parser is None:
        return stored_cells(column.label, column.values(rows, refuse), indexes, declared, refuse)
    extremes = parser.extremes(cells, column.position)
    unfit: dict[int, str] = {}
    sample = stored_cells(column.label, column.convert(rows, extremes, refuse), extremes, declared, unfit.setdefault)
    if not unfit:
        return sample
    # Any number of other values may not fit either.
    return stored_cells(column.label, column.values(rows, refuse), indexes, declared, refuse)


def _sample_of_constant(
    column: ConstantColumn, declared: DeclaredType | None, indexes: range, refuse: RefuseCell
) -> list[Any]:
    def refuse_all(first: int, reason: str) -> None:
        for index in indexes:
            refuse(index, reason)

    return stored_cells(column.label, [column.value], [0], declared, refuse_all)


def stored_cells(
    label: str, values: Iterable[Any], indexes: Iterable[int], declared: DeclaredType | None, refuse: RefuseCell
) -> list[Any]:
    """Return the values of some rows as their column holds them. One that it cannot is None, and goes to `refuse`."""
    cells = []
    for index, value in zip(indexes, values, strict=True):
        try:
            cell = capture.captured(value)
            cells.append(cell if declared is None else column_types.call_for_field(label, fit_value, cell, declared))
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            refuse(index, str(error))
            cells.append(None)
    return cells


def _inferred_in(survey: Survey) -> dict[str, InferredCells]:
    return {label: finding.cells for label, finding in survey.items() if finding.cells is not None}


def _widened(label: str, kind: ColumnKind, values: list[Any], rows: TextRows) -> ColumnKind:
    try:
        of_values = column_types.call_for_field(label, column_types.infer_kind, values)
        return column_types.call_for_field(label, column_types.merge_kinds, kind, of_values)
    except SchemaConflict as conflict:
        location = rows.origin._replace(line=rows.numbers[0], note="or later")
        raise InputError(f"{location.exact()}: {conflict}. {_ADVICE}") from None


def merge_surveys(surveys: Sequence[str]) -> str:
    """Return the survey that covers the rows of all of these, with the columns in the order of their appearance."""
    try:
        return json.dumps(reduce(_merge_two, map(_parse, dict.fromkeys(surveys))))
    except SchemaConflict as conflict:
        raise InputError(f"the rows of read.columns do not fit one schema: {conflict}. {_ADVICE}") from None


def _merge_two(first: Survey, second: Survey) -> Survey:
    merged = dict(first)
    for label, finding in second.items():
        merged[label] = _merge_findings(label, first.get(label, finding), finding)
    return merged


def _merge_findings(label: str, first: Finding, second: Finding) -> Finding:
    kind = column_types.call_for_field(label, column_types.merge_kinds, first.kind, second.kind)
    cells = first.cells.merged(second.cells) if first.cells and second.cells else None
    return Finding(first.type_name, cells, kind, first.has_namesake or second.has_namesake)


def _parse(survey: str) -> Survey:
    return {
        label: Finding(name, cells and InferredCells(*cells), ColumnKind.from_json(kind), has_namesake)
        for label, (name, cells, kind, has_namesake) in json.loads(survey).items()
    }


def _concluded(survey: str) -> Survey:
    """Parse the survey of a whole input, and make the decisions that need all of it.

    Inferred columns whose names differ only in letter case become one, under the first name, unless a file has both.
    """
    parsed = _parse(survey)
    kept_apart = {label.casefold() for label, finding in parsed.items() if finding.has_namesake or not finding.cells}
    first_labels: dict[str, str] = {}
    findings: Survey = {}
    for label, finding in parsed.items():
        folded = label.casefold()
        first = label if folded in kept_apart else first_labels.setdefault(folded, label)
        findings[first] = _merge_findings(first, findings.get(first, finding), finding)
    for label, cells in without_doubtful_floats(_inferred_in(findings)).items():
        findings[label] = findings[label]._replace(cells=cells)
    return findings


def remarks(survey: str, spelling: Spelling) -> list[str]:
    """Return what the user should know of the columns that stay text."""
    return remarks_on(_inferred_in(_concluded(survey)), spelling)


@lru_cache(maxsize=16)
def inferred_types(survey: str) -> dict[str, Converter]:
    """Return the converter of each inferred column, by label."""
    return {label: converter_for(cells.forms) for label, cells in _inferred_in(_concluded(survey)).items()}


def identity_of(survey: str) -> str:
    """Return as much of a survey as makes a difference to the rows."""
    return repr(sorted((label, converter.__name__) for label, converter in inferred_types(survey).items()))


@lru_cache(maxsize=16)
def kinds_in(survey: str) -> Columns:
    """Return the kind of each column's values."""
    return {label: finding.final_kind for label, finding in _concluded(survey).items()}
