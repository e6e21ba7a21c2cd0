"""Describe how a file writes missing values, numbers and dates, and advise on the options for a cell that differs."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

NUMBER_TYPES = "int", "float", "Decimal"
TIME_TYPES = "date", "datetime", "time"

# Spreadsheets write a space or an apostrophe between thousands in any of these ways.
_ALIKE_MARKS = " \xa0\u202f", "'\u2019"
_THOUSANDS_MARKS = ",._" + "".join(_ALIKE_MARKS)
_GROUPED_DIGITS = r"\d[,.' \xa0\u202f\u2019]\d"
_COMMON_DATES = (
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"))),
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_COMMON_CLOCKS = "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"
_OWN_FUNCTION = "give `types` a function of your own"


class Spelling(NamedTuple):
    """Holds the options of `read.csv` that say how the cells of one typed column are written."""

    null: tuple[str, ...] = ()
    decimal: str = "."
    thousands: str | None = None
    format: str | None = None  # for `strptime`; None for ISO 8601

    @property
    def has_plain_numbers(self) -> bool:
        """Whether numbers are written as in Python."""
        return self.decimal == "." and self.thousands is None

    @property
    def group_marks(self) -> str:
        """All the characters that may separate thousands."""
        if self.thousands is None:
            return ""
        return next((marks for marks in _ALIKE_MARKS if self.thousands in marks), self.thousands)

    def is_null_marker(self, text: str) -> bool:
        """Return whether the text stands for a missing value."""
        return text.strip(" ") in self.null

    def plain_number(self, text: str) -> str:
        """Rewrite a number as Python writes it. A misplaced thousands separator stays, or raises ValueError."""
        whole, point, fraction = text.strip().partition(self.decimal)
        if self.thousands and _grouped_number(self.group_marks).fullmatch(whole):
            whole = whole.translate(dict.fromkeys(map(ord, self.group_marks)))
        if "." in whole or "." in fraction:
            raise ValueError
        return f"{whole}.{fraction}" if point else whole


PLAIN = Spelling()


@cache
def _grouped_number(marks: str) -> re.Pattern[str]:
    """Return a pattern for whole numbers that are grouped as in 1,234,567, or as in India's 12,34,567."""
    mark = f"[{re.escape(marks)}]"
    return re.compile(rf"[-+]?[1-9](?:\d\d?)?(?:{mark}\d\d\d)+|[-+]?[1-9]\d?(?:{mark}\d\d)+{mark}\d\d\d", re.ASCII)


def checked_spelling(null: object, decimal: object, thousands: object) -> Spelling:
    """Return the spelling that the user's options describe, or raise if they are wrong."""
    markers = [null] if isinstance(null, str) else null
    if not isinstance(markers, list | tuple | set | frozenset) or not all(isinstance(text, str) for text in markers):
        raise TypeError(f"null must be the texts that stand for a missing value, such as ('NA', '-999'); got {null!r}")
    if decimal is None:
        decimal = "."
    if not isinstance(decimal, str):
        raise TypeError(f"decimal must be '.' or ',', not {decimal!r}")
    if not isinstance(thousands, str | None):
        raise TypeError(f"thousands must be one character, or None; got {thousands!r}")
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    if thousands not in (None, *_THOUSANDS_MARKS):
        raise ValueError(f"thousands must be a comma, a point, a space, an apostrophe or '_', not {thousands!r}")
    if thousands == decimal:
        other = "," if decimal == "." else "."
        raise ValueError(f"`thousands` and `decimal` must differ, but both are {decimal!r}. Set `decimal` to {other!r}")
    return Spelling(tuple(sorted({text.strip(" ") for text in markers})), decimal, thousands)


def advice_for(text: str, type_name: str, spelling: Spelling, converts: Callable[[Spelling], bool]) -> str:
    """Return the sentences that name the option which would take a cell.

    `converts` returns whether the cell converts to its column's type in another spelling.
    """
    if not re.search(r"[^\D0]", text) and type_name not in ("list", "dict"):
        return f"To take it as a missing value, add it to `null`. To convert it, {_OWN_FUNCTION}"
    if type_name in NUMBER_TYPES and re.search(_GROUPED_DIGITS, text):
        settings = [describe_marks(other, spelling) for other in _other_marks(text) if converts(other)]
        if settings:
            choices = ", or else ".join(settings)
            return f"It has a decimal comma or a thousands separator, or lacks one. To take it, set {choices}"
    if type_name in TIME_TYPES:
        formats = [repr(candidate) for candidate in common_formats(type_name) if converts(Spelling(format=candidate))]
        if spelling.format:
            problem = f"It does not fit that format, or is not a real {type_name}"
            return f"{problem}. It does fit {' or '.join(formats)}" if formats else problem
        if formats:
            return f"To take it, give the column's format in `formats`: {' or '.join(formats)}"
        return f"To take it, give the column's format in `formats`, or {_OWN_FUNCTION}"
    return f"To take it, {_OWN_FUNCTION}"


def _other_marks(text: str) -> Iterator[Spelling]:
    """Yield the ways in which the marks in a number could be meant."""
    grouping = [marks[0] for marks in (",", ".", *_ALIKE_MARKS) if set(marks) & set(text.strip())]
    for decimal in ".,":
        marks = [mark for mark in grouping if mark != decimal]
        if decimal in text or marks in ([","], ["."]) or decimal == ".":
            yield Spelling(decimal=decimal, thousands=marks[0] if marks else None)


def describe_marks(wanted: Spelling, given: Spelling) -> str:
    """Return the settings that turn the given spelling into the wanted one."""
    settings = []
    if wanted.decimal != given.decimal:
        settings.append(f"`decimal` to {wanted.decimal!r}")
    if wanted.thousands != given.thousands and (wanted.thousands or given.thousands == wanted.decimal):
        settings.append(f"`thousands` to {wanted.thousands!r}")
    return " and ".join(settings)


def common_formats(type_name: str) -> Iterable[str]:
    """Return the `strptime` formats in which people often write values of this type."""
    if type_name == "time":
        return _COMMON_CLOCKS
    return [*_COMMON_DATES, *(f"{date} {clock}" for date in _COMMON_DATES for clock in _COMMON_CLOCKS)]
