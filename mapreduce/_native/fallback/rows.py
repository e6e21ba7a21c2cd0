"""Make records from columns and from text, and render values as JSON."""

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


class JsonEncoder:
    """Renders values as JSON: `text_of(value)` returns the same bytes as `otherwise(value)`.

    The compiled version sends plain values through msgspec, where that gives those same bytes.
    """

    def __init__(self, otherwise: Callable[[Any], bytes]) -> None:
        self.text_of = otherwise
