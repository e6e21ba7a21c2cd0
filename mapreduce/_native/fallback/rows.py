"""Make records from columns and from text, and render rows as CSV and JSON."""

from collections.abc import Callable
from typing import Any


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


def are_plain(row: dict[Any, Any]) -> bool:
    """Return True only if no cell of a row can be changed later, or be refused by CSV or Parquet.

    False proves nothing: the compiled version recognises more types than this one.
    """
    return all(cell is None or type(cell) in (bool, float) for cell in row.values())


def csv_lines(
    rows: list[dict[str, Any]], names: tuple[str, ...], delimiter: bytes, render: Callable[[Any], bytes]
) -> list[bytes]:
    """Return each row's named cells as a line of CSV, without a line end.

    A cell that is bytes has been rendered already. `render` renders any other, and gets None for a missing one.
    """
    cells = ((row.get(name) for name in names) for row in rows)
    return [delimiter.join(cell if type(cell) is bytes else render(cell) for cell in row) for row in cells]


class JsonEncoder:
    """Renders values as JSON: `text_of(value)` returns the same bytes as `otherwise(value)`.

    The compiled version sends plain values through msgspec, where that gives those same bytes.
    """

    def __init__(self, otherwise: Callable[[Any], bytes]) -> None:
        self.text_of = otherwise
