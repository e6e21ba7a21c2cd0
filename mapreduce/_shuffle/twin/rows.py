"""Records from columns and from text, and rows as JSON."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from ..columns import as_list


def cells_of(array: Any) -> list[Any]:
    return as_list(array)


def dicts_of(names: Sequence[str], lists: list[list[Any]], count: int) -> list[dict[str, Any]]:
    return list(map(dict, map(zip, repeat(names), zip(*lists, strict=True) if lists else [()] * count)))


def lines_of(text: str) -> list[str]:
    lines = text.split("\n")
    return lines if lines[-1] else lines[:-1]


class JsonEncoder:
    """The compiled one takes plain values through msgspec, where that gives the same bytes as `otherwise`."""

    def __init__(self, otherwise: Callable[[Any], bytes]) -> None:
        self.text_of = otherwise
