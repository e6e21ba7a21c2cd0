"""Make records from a CSV file's rows of text: choose the columns, convert their cells, and add those of folders."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._native import loops
from ...errors import InputError
from .._converters import Converter, RefuseCell, checked_converter, compiled_tag, convert_cells, is_number
from .._location import RecordLocation
from .._splits import InputSplit
from .rows import TextRows

# The parts of a number before and after a comma.
_INTEGER_PART = re.compile(r"\s*[-+]?\d+")
_THOUSANDS_GROUP = re.compile(r"\d{3}(\.\d+)?")
_ANY_DIGITS = re.compile(r"\d+(\.\d+)?")


def checked_names(option: str, given: Any) -> tuple[str, ...] | None:
    """Return the user's value of an option that lists column names. Raise unless they are distinct strings."""
    if given is None:
        return None
    names = () if isinstance(given, str) or not hasattr(given, "__iter__") else tuple(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a list of names, such as ['id', 'amount']; got {given!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"{option} names a column twice: {given!r}")
    return names


def checked_types(types: object, columns: Sequence[str] | None) -> dict[str, Converter]:
    """Return the converter of each column in the user's `types`. Raise if one is not among the chosen `columns`."""
    if types is None:
        return {}
    if not isinstance(types, Mapping) or not all(isinstance(name, str) for name in types):
        raise TypeError(f"types must be a dict of names and converters, such as {{'amount': float}}; got {types!r}")
    for name in types:
        if columns is not None and name not in columns:
            raise ValueError(f"`types` names the column {name!r}, which `columns` leaves out")
    return {name: checked_converter(name, given) for name, given in types.items()}


class CsvColumns:
    """Knows where each column of one file's records comes from, and how to convert it."""

    def __init__(
        self, split: InputSplit, header: Sequence[str], chosen: Sequence[str] | None, types: Mapping[str, Converter]
    ) -> None:
        """Raise if the file lacks a column that is chosen or has a type."""
        self._split = split
        self.types = types
        self.positions = {name: position for position, name in enumerate(header)}
        present = [*header, *(name for name in split.detail.folders if name not in self.positions)]
        for name in (*(chosen or ()), *types):
            if name not in present:
                advice = ""
                if len(header) == 1:
                    advice = ". If that is several columns, set `delimiter`"
                listed = ", ".join(present)[:500]
                raise InputError(f"{RecordLocation(split.path)} has no column {name!r}; it has {listed}{advice}")
        self.names = list(chosen or present)
        self.constants = {name: self._folder_value(name) for name in self.names if name not in self.positions}

    def _folder_value(self, name: str) -> Any:
        column = self._split.detail.folders[name]

        def refuse(index: int, reason: str) -> None:
            raise InputError(f"{RecordLocation(self._split.path)}: its folder for the column {name!r} {reason}")

        if name not in self.types:
            return column.value
        if self.types[name] is str:
            return column.text
        return convert_cells([column.text or ""], self.types[name], refuse)[0]

    def check_for_split_number(self, row: list[str]) -> str | None:
        """Return why a row is bad if a comma in a number may have shifted its cells, or else None.

        This is for a row that is longer than the header, but only by empty cells.
        """
        for name, converter in self.types.items():
            position = self.positions.get(name)
            if not is_number(converter) or position is None:
                continue
            after_comma = _THOUSANDS_GROUP if converter is int else _ANY_DIGITS
            if _INTEGER_PART.fullmatch(row[position]) and after_comma.fullmatch(row[position + 1]):
                return (
                    f"this row has more cells than the header, and the column {name!r} may hold "
                    f"{row[position]},{row[position + 1]} without quotes. "
                    "Quote that, or take away the commas at the row's end"
                )
        return None

    def records(self, rows: TextRows, refuse: RefuseCell) -> list[dict[str, Any]]:
        """Return a dict for each row. A cell that does not convert is None, and is reported to `refuse`."""
        return loops.dicts_of(self.names, [self.cells(name, rows, refuse) for name in self.names], len(rows.numbers))

    def cells(self, name: str, rows: TextRows, refuse: RefuseCell) -> list[Any]:
        """Return one column's values in these rows."""
        if name in self.constants:
            return [self.constants[name]] * len(rows.numbers)
        position = self.positions[name]
        converter = self.types.get(name)
        if converter is None:
            return rows.column(position)
        if converter is str:
            return rows.nullable_column(position)
        tag = compiled_tag(converter) if rows.is_compiled else None
        if tag is not None:
            values: list[Any] | None = rows.cells.values(position, tag)  # None if any cell needs Python's conversion
            if values:
                return values
        return convert_cells(
            rows.column(position), converter, lambda index, reason: refuse(index, f"the column {name!r} {reason}")
        )
