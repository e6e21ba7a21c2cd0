"""Make records from columns and from text, and render values as JSON."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from ..._encoding.columns import as_list


def cells_of(array: Any) -> list[Any]:
    """Return the cells of a NumPy or Arrow array as Python values."""
    return as_list(array)


def dicts_of(names: Sequence[str], lists: list[list[Any]], count: int) -> list[dict[str, Any]]:
    """Turn one list for each named column into `count` rows, as dicts."""
    if not lists:
        return [{} for _ in range(count)]
    return list(map(dict, map(zip, repeat(names), zip(*lists, strict=True))))


def lines_of(text: str) -> list[str]:
    """Split text at line feeds, and drop them. A final line feed does not start another line."""
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def lines_of_bytes(data: bytes) -> list[bytes]:
    """Split bytes as `lines_of` splits text."""
    lines = data.split(b"\n")
    if not lines[-1]:
        lines.pop()
    return lines


def count_line_feeds(data: bytes) -> int:
    """Return the number of `\\n` bytes, which the compiled version counts faster than `bytes.count`."""
    return data.count(b"\n")


class JsonEncoder:
    """Renders values as JSON: `text_of(value)` returns the same bytes as `otherwise(value)`.

    The compiled version sends plain values through msgspec, where that gives those same bytes.
    """

    def __init__(self, otherwise: Callable[[Any], bytes]) -> None:
        self.text_of = otherwise
