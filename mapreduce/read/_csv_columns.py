"""From a CSV file's rows of text to records: the chosen columns, typed, and those of its folders."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

from ..errors import InputError
from ._converters import NUMBERS, Converter, converted
from ._place import Place
from ._source import Piece

_WHOLE, _THOUSANDS, _DIGITS = re.compile(r"\s*[-+]?\d+"), re.compile(r"\d{3}(\.\d+)?"), re.compile(r"\d+(\.\d+)?")


def checked_names(option: str, given: Any) -> tuple[str, ...] | None:
    if given is None:
        return None
    names = () if isinstance(given, str) or not hasattr(given, "__iter__") else tuple(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a list of names, such as ['id', 'amount']; got {given!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"{option} names a column twice: {given!r}")
    return names


def checked_types(types: Any, columns: Sequence[str] | None) -> dict[str, Converter]:
    if types is None:
        return {}
    if not isinstance(types, Mapping) or not all(isinstance(name, str) and callable(it) for name, it in types.items()):
        raise TypeError(f"types must be a dict of names and converters, such as {{'amount': float}}; got {types!r}")
    if unread := [name for name in types if columns is not None and name not in columns]:
        raise ValueError(f"`types` names the column {unread[0]!r}, which `columns` leaves out")
    return dict(types)


class Columns:
    def __init__(
        self, piece: Piece, names: Sequence[str], chosen: Sequence[str] | None, types: Mapping[str, Converter]
    ) -> None:
        self._piece, self._types = piece, types
        self.places = {name: at for at, name in enumerate(names)}
        present = [*names, *(name for name in piece.detail.folders if name not in self.places)]
        if missing := [name for name in (*(chosen or ()), *types) if name not in present]:
            raise InputError(f"{Place(piece.path)} has no column {missing[0]!r}; it has {', '.join(present)[:500]}")
        self.names = list(chosen or present)
        self.constants = {name: self._of_folder(name) for name in self.names if name not in self.places}

    def _of_folder(self, name: str) -> Any:
        text, value = self._piece.detail.folders[name]

        def refuse(index: int, why: str) -> None:
            raise InputError(f"{Place(self._piece.path)}: its folder for the column {name!r} {why}")

        return converted([text or ""], self._types[name], refuse)[0] if name in self._types else value

    def split_number(self, row: list[str]) -> str | None:
        """For a row that is too long only by empty cells: why a comma in a number may have made it so."""
        for name, kind in self._types.items():
            if kind not in NUMBERS or (at := self.places.get(name)) is None:
                continue
            if _WHOLE.fullmatch(row[at]) and (_THOUSANDS if kind is int else _DIGITS).fullmatch(row[at + 1]):
                return (
                    f"this row has more cells than the header, and the column {name!r} may hold "
                    f"{row[at]},{row[at + 1]} without quotes. Quote that, or take away the commas at the row's end"
                )
        return None

    def records(self, rows: list[list[str]], refuse: Callable[[int, str], object]) -> list[dict[str, Any]]:
        """`refuse` takes the index of each row that has a bad cell, and why."""
        if not self._types and self.names == list(self.places):
            return list(map(dict, map(zip, repeat(self.names), rows)))
        columns = [self._column(name, rows, refuse) for name in self.names]
        return list(map(dict, map(zip, repeat(self.names), zip(*columns, strict=True))))

    def _column(self, name: str, rows: list[list[str]], refuse: Callable[[int, str], object]) -> list[Any]:
        if name in self.constants:
            return [self.constants[name]] * len(rows)
        cells = list(map(itemgetter(self.places[name]), rows))
        if name not in self._types:
            return cells
        return converted(cells, self._types[name], lambda index, why: refuse(index, f"the column {name!r} {why}"))
