"""Refuse to guess whether `1.250` is 1.25 or 1250, in a column that the user has declared a float or a Decimal.

A semicolon is the usual delimiter where the decimal mark is a comma, and the point separates thousands. So in such a
file the number is ambiguous, unless the user has set `decimal`, or the file's first rows show a decimal point.
"""

import re
from collections.abc import Sequence

from ...errors import InputError
from .._location import RecordLocation

FRACTION_TYPES = "float", "Decimal"

_AMBIGUOUS = re.compile(r"\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*", re.ASCII)
_WITH_POINT = re.compile(r"\s*[-+]?\d*\.\d+([eE][-+]?\d+)?\s*", re.ASCII)


def columns_with_decimal_points(rows: Sequence[Sequence[str]], width: int, delimiter: str) -> tuple[int, ...]:
    """Return the positions at which some row has a number whose point cannot separate thousands.

    A row that does not have `width` cells, apart from empty ones on the right, shows nothing. 0 allows any width.
    Only a file with semicolons is looked at, since no other needs this.
    """
    if delimiter != ";":
        return ()
    positions = {
        position
        for row in rows
        if not width or (len(row) >= width and not any(row[width:]))
        for position, cell in enumerate(row)
        if "." in cell and _WITH_POINT.fullmatch(cell) and not _AMBIGUOUS.fullmatch(cell)
    }
    return tuple(sorted(positions))


def first_ambiguous(texts: Sequence[str]) -> int | None:
    """Return the index of the first text whose point may separate thousands, or None."""
    return next((index for index, text in enumerate(texts) if _AMBIGUOUS.fullmatch(text)), None)


def ambiguity_error(location: RecordLocation, label: str, text: str) -> InputError:
    """Return the error for an ambiguous cell. It is no bad record, since skipping it would drop a valid row."""
    text = text.strip()
    return InputError(
        f"{location.exact()}: the column {label!r} holds {text!r}, which is ambiguous in a file with semicolons. "
        f"If it means {float(text)}, set `decimal` to '.'; "
        f"if it means {text.replace('.', '')}, set `decimal` to ',' and `thousands` to '.'"
    )
