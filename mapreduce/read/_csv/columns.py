"""From a CSV file's rows of text to records: the chosen columns, typed, and those of its folders."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._native import loops
from ...errors import InputError
from .._converters import Converter, checked_converter, compiled_tag, converted, is_number
from .._location import RecordLocation
from .._source import InputSplit
from .rows import TextRows

Refuse = Callable[[int, str], object]  # takes the index of a row that has a bad cell, and why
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
    if not isinstance(types, Mapping) or not all(isinstance(name, str) for name in types):
        raise TypeError(f"types must be a dict of names and converters, such as {{'amount': float}}; got {types!r}")
    if unread := [name for name in types if columns is not None and name not in columns]:
        raise ValueError(f"`types` names the column {unread[0]!r}, which `columns` leaves out")
    return {name: checked_converter(name, given) for name, given in types.items()}


class Columns:
    def __init__(
        self, piece: InputSplit, names: Sequence[str], chosen: Sequence[str] | None, types: Mapping[str, Converter]
    ) -> None:
        self._piece, self.types = piece, types
        self.places = {name: at for at, name in enumerate(names)}
        present = [*names, *(name for name in piece.detail.folders if name not in self.places)]
        if missing := [name for name in (*(chosen or ()), *types) if name not in present]:
            advice = ". If that is several columns, set `delimiter`" if len(names) == 1 else ""
            listed = ", ".join(present)[:500]
            raise InputError(f"{RecordLocation(piece.path)} has no column {missing[0]!r}; it has {listed}{advice}")
        self.names = list(chosen or present)
        self.constants = {name: self._of_folder(name) for name in self.names if name not in self.places}

    def _of_folder(self, name: str) -> Any:
        text, value, _ = self._piece.detail.folders[name]

        def refuse(index: int, why: str) -> None:
            raise InputError(f"{RecordLocation(self._piece.path)}: its folder for the column {name!r} {why}")

        if self.types.get(name) is str:
            return text
        return converted([text or ""], self.types[name], refuse)[0] if name in self.types else value

    def split_number(self, row: list[str]) -> str | None:
        """For a row that is too long only by empty cells: why a comma in a number may have made it so."""
        for name, kind in self.types.items():
            if not is_number(kind) or (at := self.places.get(name)) is None:
                continue
            if _WHOLE.fullmatch(row[at]) and (_THOUSANDS if kind is int else _DIGITS).fullmatch(row[at + 1]):
                return (
                    f"this row has more cells than the header, and the column {name!r} may hold "
                    f"{row[at]},{row[at + 1]} without quotes. Quote that, or take away the commas at the row's end"
                )
        return None

    def records(self, rows: TextRows, refuse: Refuse) -> list[dict[str, Any]]:
        return loops.dicts_of(self.names, [self.cells(name, rows, refuse) for name in self.names], len(rows.numbers))

    def cells(self, name: str, rows: TextRows, refuse: Refuse) -> list[Any]:
        if name in self.constants:
            return [self.constants[name]] * len(rows.numbers)
        place, kind = self.places[name], self.types.get(name)
        if kind is None:
            return rows.column(place)
        if kind is str:
            return rows.nullable_column(place)
        found = rows.cells.values(place, tag) if rows.is_compiled and (tag := compiled_tag(kind)) is not None else None
        return found or converted(rows.column(place), kind, lambda at, why: refuse(at, f"the column {name!r} {why}"))
