"""Records from columns and from text, and rows as CSV and JSON."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from ..._encoding.columns import as_list


def cells_of(array: Any) -> list[Any]:
    return as_list(array)


def dicts_of(names: Sequence[str], lists: list[list[Any]], count: int) -> list[dict[str, Any]]:
    return list(map(dict, map(zip, repeat(names), zip(*lists, strict=True) if lists else [()] * count)))


def lines_of(text: str) -> list[str]:
    lines = text.split("\n")
    return lines if lines[-1] else lines[:-1]


def lines_of_bytes(data: bytes) -> list[bytes]:
    lines = data.split(b"\n")
    return lines if lines[-1] else lines[:-1]


def count_line_feeds(data: bytes) -> int:
    return data.count(b"\n")


def are_plain(row: dict[Any, Any]) -> bool:
    """True only if no cell can change, or be refused by CSV or Parquet."""
    return all(cell is None or type(cell) in (bool, float) for cell in row.values())


def csv_lines(
    rows: list[dict[str, Any]], names: tuple[str, ...], delimiter: bytes, render: Callable[[Any], bytes]
) -> list[bytes]:
    """Without line ends. A cell that is bytes has been rendered already."""
    cells = ((row.get(name) for name in names) for row in rows)
    return [delimiter.join(cell if type(cell) is bytes else render(cell) for cell in row) for row in cells]


class JsonEncoder:
    """The compiled one takes plain values through msgspec, where that gives the same bytes as `otherwise`."""

    def __init__(self, otherwise: Callable[[Any], bytes]) -> None:
        self.text_of = otherwise
