"""Notice a number whose comma was taken for a delimiter.

Such a row is too long, and the error should say why. It may be longer than the header only by empty cells: under the
header `item,amount,note`, the row `pen,12,5,` would otherwise give the amount 12 and the note 5.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

# The parts of a number before and after a comma.
_INTEGER_PART = re.compile(r"\s*[-+]?\d+")
_THOUSANDS_GROUP = re.compile(r"\d{3}(\.\d+)?")
_ANY_DIGITS = re.compile(r"\d+(\.\d+)?")

# Whole cells that make one number with the commas between them, the likeliest first.
_SPLIT_NUMBERS = (
    re.compile(r"(?<![^,])\s*[-+]?[$€£]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?(?![^,])"),
    re.compile(r"(?<![^,])\s*[-+]?\d+(\.\d{3})*,\d+(?![^,])"),
)


class NumberColumn(NamedTuple):
    """Names a column that the user has declared to hold numbers."""

    name: str
    position: int
    is_int: bool


def split_number_advice(row: list[str], columns: int) -> str | None:
    """Return advice for a row that has more cells than its file has `columns`, if some of them may be one number."""
    text = ",".join(cell.replace(",", "_") for cell in row)
    match = next(filter(None, (pattern.search(text) for pattern in _SPLIT_NUMBERS)), None)
    if match is None:
        return None
    if columns == 1 and match[0] == text:
        return f"If {text.strip()} is one number, give `types`, and set `decimal` or `thousands` to ','"
    return f"If {match[0].strip()} is one number, its comma was taken for a delimiter, and it needs quotes"


def why_split(row: list[str], columns: Sequence[NumberColumn]) -> str | None:
    """Return why a row that is longer than the header is bad, if a comma in a number may have shifted its cells."""
    for name, position, is_int in columns:
        after_comma = _THOUSANDS_GROUP if is_int else _ANY_DIGITS
        if _INTEGER_PART.fullmatch(row[position]) and after_comma.fullmatch(row[position + 1]):
            return (
                f"this row has more cells than the header, and the column {name!r} may hold "
                f"{row[position]},{row[position + 1]} without quotes. "
                "Quote that, or take away the commas at the row's end"
            )
    return None
