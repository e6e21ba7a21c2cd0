"""Columns that folders such as `year=2024/` give to the rows of the files in them."""

import re
from typing import Any

from .._types import hive

_INT_SPELLING = re.compile(r"0|-?[1-9][0-9]*")
_LONGEST_INT32 = len(str(-(2**31)))


def columns_of(paths: list[str]) -> list[dict[str, tuple[str | None, Any, type]]]:
    """Return each file's columns, as text, value and type.

    A column is text unless all of its values are ints of 32 bits, spelled as `str` spells them. So `01234` stays
    text, and two folders never give the same value.
    """
    texts = list(map(hive.values_in, paths))
    names = dict.fromkeys(name for found in texts for name in found)
    counted = {name for name in names if all(_is_int32(found.get(name)) for found in texts)}
    return [
        {
            name: (text, int(text) if text and name in counted else text, int if name in counted else str)
            for name in names
            for text in [found.get(name)]
        }
        for found in texts
    ]


def is_int_spelling(text: str) -> bool:
    return _INT_SPELLING.fullmatch(text) is not None


def _is_int32(text: str | None) -> bool:
    return text is None or (is_int_spelling(text) and len(text) <= _LONGEST_INT32 and -(2**31) <= int(text) < 2**31)
