"""Notice a number whose comma was taken for a delimiter, in a row that is longer than the header only by empty cells.

Under the header `item,amount,note`, the row `pen,12,5,` would otherwise give the amount 12 and the note 5.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

# The parts of a number before and after a comma.
_INTEGER_PART = re.compile(r"\s*[-+]?\d+")
_THOUSANDS_GROUP = re.compile(r"\d{3}(\.\d+)?")
_ANY_DIGITS = re.compile(r"\d+(\.\d+)?")


class NumberColumn(NamedTuple):
    """Names a column that the user has declared to hold numbers."""

    name: str
    position: int
    is_int: bool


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
