"""Columns that folders such as `year=2024/` give to the rows of the files in them."""

import re
from typing import Any

from .._values import hive

_INTEGER = re.compile(r"-?[0-9]{1,10}")


def columns_of(paths: list[str]) -> list[dict[str, tuple[str | None, Any, type]]]:
    """Each file's columns: text, value and type. As in pyarrow, a column is text unless all of it fits 32 bits."""
    texts = list(map(hive.values_in, paths))
    names = dict.fromkeys(name for found in texts for name in found)
    counted = {name for name in names if all(_is_integer(found.get(name)) for found in texts)}
    return [
        {
            name: (text, int(text) if text and name in counted else text, int if name in counted else str)
            for name in names
            for text in [found.get(name)]
        }
        for found in texts
    ]


def _is_integer(text: str | None) -> bool:
    return text is None or (_INTEGER.fullmatch(text) is not None and -(2**31) <= int(text) < 2**31)
