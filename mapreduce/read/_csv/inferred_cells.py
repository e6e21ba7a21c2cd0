"""Summarise the cells of an inferred column, as the user's options spell them and as other options would.

The other spellings serve two ends. They show that `1.250` may mean 1250, which keeps its column as text. And they show
which options would give a type to a column that stays text, so that the user can be told.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from ..._native import loops
from .._spelling import Spelling, common_formats, describe_marks
from .columns import CellColumn, Column
from .inference import Form, forms_of, is_text, type_name_for
from .text_rows import ScannedRows, TextRows

_COMMON_NULLS: tuple[str, ...] = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "\\N", "-", "?")
_COMMON_NULLS += ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!")  # a spreadsheet's errors
# The start of a date that is not in ISO 8601. With points and a short year, it could as well be a version.
_DATE = re.compile(r"\d+/\d+/\d+|\d\d?[-.]\d\d?[-.]\d{4}|\d{4}\.\d\d\.\d\d|\d\d?[- ][A-Za-z]+[- ]\d\d|\w+ \d\d?, \d{4}")
# A decimal mark and any thousands separator. The simplest come first.
_MARKS = (".", ",", ".,", ",.", ". ", ", ", ".'")
_GIVEN = ""  # stands for the user's own marks
_POINTS_AS_THOUSANDS = ",."
# These are plain ints, since arithmetic on flags is slow.
_TEXT = int(Form.TEXT)
_TEXT_OR_FLOAT = int(Form.TEXT | Form.FLOAT)
_MOST_EXAMPLES = 3
_MOST_DATES = 20
_MOST_REMARKS = 3


class InferredCells(NamedTuple):
    """Holds the forms that some cells of one column have."""

    forms: int
    other_forms: Mapping[str, int]  # by marks, with the common null markers taken as missing values
    has_semicolons: bool  # as its file's delimiter, which is usual where the decimal mark is a comma
    examples: list[str]  # of cells that are text, but would not be in another spelling
    dates: list[str]  # some of its first cells, if all of those look like dates that need a format
    is_doubtful: bool = False  # it is text because its points may separate thousands

    @classmethod
    def before_rows(cls, spelling: Spelling, delimiter: str, decimal_was_given: bool) -> "InferredCells":
        """Return the summary of no cells. It has only the spellings that agree with the marks that the user gave."""
        others = [] if spelling.thousands else [marks for marks in _MARKS if marks != spelling.decimal]
        if decimal_was_given:
            others = [marks for marks in others if marks[0] == spelling.decimal]
        return cls(0, dict.fromkeys([_GIVEN, *others], 0), has_semicolons=delimiter == ";", examples=[], dates=[])

    @property
    def is_settled(self) -> bool:
        """Whether the column is text in every spelling, so that no further cell can make a difference."""
        return is_text(self.forms) and all(map(is_text, self.other_forms.values()))

    @property
    def may_have_decimal_commas(self) -> bool:
        """Whether the column is text as it is spelled, and would be floats with a decimal comma."""
        with_comma = (forms for marks, forms in self.other_forms.items() if marks.startswith(","))
        return is_text(self.other_forms[_GIVEN]) and "float" in map(type_name_for, with_comma)

    @property
    def may_have_thousands_points(self) -> bool:
        """Whether the column would be floats, although each of its points could separate thousands."""
        as_thousands = self.other_forms.get(_POINTS_AS_THOUSANDS, Form.TEXT)
        return bool(self.other_forms[_GIVEN] & Form.FLOAT) and not as_thousands & _TEXT_OR_FLOAT

    def with_rows(self, column: Column, rows: TextRows) -> "InferredCells":
        """Return the summary that also covers the column's cells in these rows."""
        given = column.kind.spelling
        in_rows: dict[Spelling, int] = {}
        if not is_text(self.forms):
            in_rows[given] = _forms_in(column, rows, given, is_first=not self.forms)
            if self._already_covers(in_rows[given], given):
                return self
        elif self.is_settled:
            return self

        def widened(forms: int, spelling: Spelling) -> int:
            if is_text(forms):
                return forms
            implied = _implied_forms(in_rows, spelling)
            in_rows[spelling] = _forms_in(column, rows, spelling, is_first=not forms) if implied is None else implied
            return forms | in_rows[spelling]

        summary = self._replace(
            forms=self.forms | in_rows.get(given, 0),
            other_forms={marks: widened(forms, _respelled(given, marks)) for marks, forms in self.other_forms.items()},
        )
        if not in_rows.get(given, 0) & _TEXT:
            return summary
        if summary.is_settled:
            return summary._replace(dates=_first_dates(column, rows))
        return summary._replace(examples=summary._examples_in(column, rows))

    def _already_covers(self, forms: int, given: Spelling) -> bool:
        """Return whether more cells of these forms change nothing, in any spelling. That is so for most blocks."""
        if forms & ~self.forms:
            return False
        if not forms & _TEXT_OR_FLOAT:
            return True
        return all(is_text(other) for marks, other in self.other_forms.items() if marks and marks[0] != given.decimal)

    def _examples_in(self, column: Column, rows: TextRows) -> list[str]:
        """Return the first number that has other marks, if there is one, and the null markers."""
        given = column.kind.spelling
        texts = dict.fromkeys(text.strip(" ") for text in _texts_of(column, rows))
        markers = [marker for marker in _COMMON_NULLS if marker in texts and marker not in given.null]
        if not is_text(self.other_forms[_GIVEN]):
            return markers
        numbers = (text for text in texts if forms_of([text], _respelled(given, _GIVEN)) & Form.TEXT)
        return [*islice(numbers, 1), *markers]

    def merged(self, other: "InferredCells") -> "InferredCells":
        """Return the summary of the cells of both."""
        return InferredCells(
            self.forms | other.forms,
            {marks: forms | other.other_forms[marks] for marks, forms in self.other_forms.items()},
            self.has_semicolons or other.has_semicolons,
            _fewest_examples([*self.examples, *other.examples]),
            self.dates or other.dates,
        )


def _first_dates(column: Column, rows: TextRows) -> list[str]:
    """Return the column's first values if they all look like dates, and otherwise nothing."""
    if not isinstance(column, CellColumn):
        return []
    texts = rows.texts(column.position, range(min(len(rows.numbers), _MOST_DATES)))
    nulls = "", *_COMMON_NULLS, *column.kind.spelling.null
    values = [text for text in map(str.strip, texts) if text not in nulls]
    return values if all(len(text) < 40 and _DATE.match(text) for text in values) else []


def _formats_of(dates: list[str]) -> Iterator[str]:
    """Yield the common formats that fit all of these cells."""
    from datetime import datetime

    for time_format in common_formats("datetime"):
        with suppress(ValueError):
            for text in dates:
                datetime.strptime(text, time_format)
            yield time_format


def _fewest_examples(examples: list[str]) -> list[str]:
    """Return the first number among these cells, and each null marker once."""
    numbers = [text for text in examples if text not in _COMMON_NULLS]
    return numbers[:1] + [marker for marker in _COMMON_NULLS if marker in examples]


@lru_cache(maxsize=64)
def _respelled(given: Spelling, marks: str) -> Spelling:
    """Return the user's spelling with the common null markers added, and with other marks."""
    spelling = given._replace(null=(*given.null, *_COMMON_NULLS))
    if marks == _GIVEN:
        return spelling
    return spelling._replace(decimal=marks[0], thousands=marks[1:] or None)


def _implied_forms(known: Mapping[Spelling, int], wanted: Spelling) -> int | None:
    """Return the forms of some cells in the wanted spelling, if they follow from their forms in a simpler one."""
    for spelling, forms in known.items():
        differing = _TEXT if spelling.decimal == wanted.decimal else _TEXT_OR_FLOAT
        if not forms & differing and spelling.thousands in (None, wanted.thousands):
            return forms
    return None


def _texts_of(column: Column, rows: TextRows) -> list[str]:
    return rows.texts(column.position) if isinstance(column, CellColumn) else [column.text or ""]


def _forms_in(column: Column, rows: TextRows, spelling: Spelling, *, is_first: bool) -> int:
    """Return the forms of a column's cells. `is_first` says that no earlier cell of the split had a value."""
    if not isinstance(column, CellColumn) or not isinstance(rows, ScannedRows):
        return forms_of(_texts_of(column, rows), spelling)
    if is_first and forms_of(rows.texts(column.position, [0]), spelling) == Form.TEXT:
        return _TEXT  # as in most columns of text, which spares a pass for each spelling
    forms, misses = _parser_for(spelling).forms(rows.cells, column.position)
    if misses:
        forms |= forms_of(rows.texts(column.position, misses), spelling)
    return int(forms)


@lru_cache(maxsize=64)
def _parser_for(spelling: Spelling) -> Any:
    return loops.CellParser("str", spelling)


def without_doubtful_floats(columns: Mapping[str, InferredCells]) -> dict[str, InferredCells]:
    """Return an input's columns, with those made text in which `1.250` may well mean 1250."""
    shows_commas = any(cells.may_have_decimal_commas for cells in columns.values())
    checked = dict(columns)
    for label, cells in columns.items():
        if cells.may_have_thousands_points and (cells.has_semicolons or shows_commas):
            checked[label] = cells._replace(forms=Form.TEXT, is_doubtful=True)
    return checked


def remarks_on(columns: Mapping[str, InferredCells], given: Spelling) -> list[str]:
    """Return a few lines about the columns that stay text only for want of an option, such as `null`."""
    labels_by_remedy = defaultdict(list)
    for label, cells in columns.items():
        if is_text(cells.forms) and (remedy := ", and ".join(_remedies(cells, given))):
            labels_by_remedy[remedy].append(label)
    remarks = []
    for remedy, labels in islice(labels_by_remedy.items(), _MOST_REMARKS):
        first = columns[labels[0]]
        subject = f"the column {labels[0]!r}"
        if len(labels) > 1:
            subject += f" and {len(labels) - 1} more"
        cause = "cells such as " + " and ".join(map(repr, first.dates[:1] or first.examples[:_MOST_EXAMPLES]))
        if first.is_doubtful:
            cause = "points that may separate thousands"
        remarks.append(
            f"read.csv leaves {subject} as text, because of {cause}. To convert it, {remedy}. "
            "If it is text, give it `str` in `types`"
        )
    return remarks


def _remedies(cells: InferredCells, given: Spelling) -> Iterator[str]:
    """Yield the steps that would give a column of text another type, or nothing if no options would."""
    if cells.dates:
        if formats := " or ".join(map(repr, _formats_of(cells.dates))):
            yield f"give its format in `formats`: {formats}"
        return
    fitting = [marks for marks, forms in cells.other_forms.items() if type_name_for(forms) != "str"]
    if not fitting or not (cells.examples or cells.is_doubtful):
        return
    if cells.is_doubtful:
        yield "set `decimal` to '.', or else `decimal` to ',' and `thousands` to '.'"
    elif _GIVEN not in fitting:
        choices = fitting[:1]
        if choices == [","] and ".," in fitting:  # as 1,250 does
            choices.append(".,")
        yield "set " + ", or else ".join(describe_marks(_respelled(given, marks), given) for marks in choices)
    if markers := [text for text in cells.examples if text in _COMMON_NULLS]:
        yield f"add {' and '.join(map(repr, markers))} to `null`"
