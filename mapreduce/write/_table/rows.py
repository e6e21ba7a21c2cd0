"""Lay out a pair as a row: the key's columns, and then the value's."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..._encoding.misuse import short_repr
from ..._native.table_rows import numbered_names
from ..._types.plain import dataclass_fields
from .._sink import Row

if TYPE_CHECKING:
    from ..._types.column_types import ColumnKind, Columns

# A single name is used only if the key or value has no field names itself. A tuple gives exactly these columns.
ColumnNames = str | tuple[str, ...]

_SINGLE_CELL_TYPES = frozenset((str, int, float, bool, bytes, list))


def checked_column_names(option: str, given: Any) -> ColumnNames:
    """Return the argument of `option` as one name or a tuple of distinct names, and raise if it is neither."""
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(name, str) and name for name in names):
        raise TypeError(f"{option} must be a column's name, or a tuple of names; got {given!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"{option} names a column twice: {given!r}")
    if isinstance(given, str):
        return given
    return names


def as_tuple(names: ColumnNames) -> tuple[str, ...]:
    """Return column names as a tuple, also if there is only one."""
    return (names,) if isinstance(names, str) else names


class RowShape:
    """Turns pairs into rows, by the `key` and `value` options of `write.table`.

    `key` is `...` if the user gave no name. The key's column is then called "key", and a key of None gives no column.
    """

    keeps_whole = False  # the key and the value are one cell each, whatever they are

    def __init__(self, key: object, value: object) -> None:
        self.key_is_named = key is not ...
        self.key_names = checked_column_names("key", key) if self.key_is_named else "key"
        self.value_names = checked_column_names("value", value)
        self.drops_keys = self.key_names == ()
        # Whether a value that is a dict is the row as it stands, provided that its key is None or dropped.
        self.takes_dicts = isinstance(self.value_names, str) and (self.drops_keys or not self.key_is_named)

    def default_columns(self) -> list[str]:
        """Return the columns of a table that has no rows."""
        return list(dict.fromkeys(as_tuple(self.key_names) + as_tuple(self.value_names)))

    def cells_of(self, role: str, given: Any) -> Row:
        """Return the part of a row that comes from its "key" or from its "value"."""
        if role == "value":
            return _to_cells(role, given, self.value_names)
        if given is None and not self.key_is_named:
            return {}
        return _to_cells(role, given, self.key_names)

    def make_row(self, key: Any, value: Any) -> Row:
        """Return a pair's row. It may be the user's own dict, so the caller must not change it or keep it."""
        if type(value) is dict and self.takes_dicts and (key is None or self.drops_keys):
            return value
        value_cells = self.cells_of("value", value)
        key_cells = self.cells_of("key", key)
        if not key_cells:
            return value_cells
        row = key_cells | value_cells
        if len(row) < len(key_cells) + len(value_cells):
            name = next(name for name in key_cells if name in value_cells)
            raise ValueError(
                f"the key and the value both have a column {name!r}. "
                "Name the key's with `key`, or leave it out with key=()"
            )
        return row

    def column_kinds(self, key_kind: "ColumnKind", value_kind: "ColumnKind") -> "Columns":
        """Return the kind of each column that `make_row` makes of keys and values of these kinds."""
        return _to_column_kinds(key_kind, self.key_names) | _to_column_kinds(value_kind, self.value_names)


class PairShape(RowShape):
    """Turns each pair into a row with the two columns `key` and `value`."""

    keeps_whole = True

    def __init__(self) -> None:
        super().__init__("key", "value")

    def cells_of(self, role: str, given: Any) -> Row:
        return {role: given}

    def column_kinds(self, key_kind: "ColumnKind", value_kind: "ColumnKind") -> "Columns":
        return {"key": key_kind, "value": value_kind}


def _to_cells(role: str, given: Any, names: ColumnNames) -> Row:
    """Return the cells of a key or of a value. `role` says which it is, for the error.

    With the single name "x", a record gives its own fields, a plain tuple gives `x_0`, `x_1` and so on, and anything
    else gives the one cell `x`. With a tuple of names, there must be an item for each name, unless it is None.
    """
    if isinstance(names, str):
        if type(given) in _SINGLE_CELL_TYPES:
            return {names: given}
        fields = record_fields(given)
        if fields is not None:
            return fields
        if isinstance(given, tuple):
            return dict(zip(numbered_names(names, len(given)), given, strict=True))
        return {names: given}
    if given is None or not names:
        return dict.fromkeys(names)
    if isinstance(given, tuple | list) and len(given) == len(names):
        return dict(zip(names, given, strict=True))
    if len(names) == 1 and not isinstance(given, tuple):
        return {names[0]: given}
    raise ValueError(f"`{role}` names the columns {list(names)}, but the {role} is {short_repr(given)}")


def _to_column_kinds(kind: "ColumnKind", names: ColumnNames) -> "Columns":
    """Return the kinds of the cells that `_to_cells` makes of a key or value of this kind."""
    if kind.name == "null":
        return {}
    if isinstance(names, str):
        if kind.name == "tuple":
            return dict(zip(numbered_names(names, len(kind.parts)), kind.parts.values(), strict=True))
        if kind.name == "dict":
            return dict(kind.parts)
        return {names: kind}
    if kind.name == "tuple":
        return dict(zip(names, kind.parts.values(), strict=False))
    if kind.name == "list" and len(names) > 1:
        return dict.fromkeys(names, kind.parts["item"])
    return dict.fromkeys(names, kind)


def record_fields(given: Any) -> Row | None:
    """Return the fields of a mapping, named tuple or dataclass, and None for anything else."""
    if isinstance(given, Mapping):
        return dict(given)
    if isinstance(given, tuple):
        return given._asdict() if hasattr(given, "_asdict") else None
    if hasattr(type(given), "__dataclass_fields__"):
        return dataclass_fields(given)
    return None
