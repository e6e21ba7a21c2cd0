"""A pair as a row: the key's columns, and then the value's."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..._encoding.misuse import short_repr

if TYPE_CHECKING:
    from ..._types.column_types import Columns, Kind

Row = dict[str, Any]
Names = str | tuple[str, ...]
_SCALARS = frozenset((str, int, float, bool, bytes, list))


def checked_names(option: str, given: Any) -> Names:
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(name, str) and name for name in names):
        raise TypeError(f"{option} must be a column's name, or a tuple of names; got {given!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"{option} names a column twice: {given!r}")
    return given if isinstance(given, str) else names


class Shape:
    def __init__(self, key: Any, value: Any) -> None:
        """`key` is ... where it has no name."""
        self._key_is_named = key is not ...
        self._key = "key" if key is ... else checked_names("key", key)
        self._value = checked_names("value", value)
        self.drops_keys = self._key == ()
        # Whether a dict is a row as it stands, if its key is None or dropped.
        self.takes_dicts = isinstance(self._value, str) and (self.drops_keys or not self._key_is_named)

    def known_names(self) -> list[str]:
        """The columns of a table that has no rows."""
        both = self._key, self._value
        return list(dict.fromkeys(name for names in both for name in ([names] if isinstance(names, str) else names)))

    def key_columns(self, key: Any) -> Row:
        return {} if key is None and not self._key_is_named else _columns("key", key, self._key)

    def row(self, key: Any, value: Any) -> Row:
        """It may be the user's own dict."""
        if type(value) is dict and self.takes_dicts and (key is None or self.drops_keys):
            return value
        back = _columns("value", value, self._value)
        if not (front := self.key_columns(key)):
            return back
        row = front | back
        if len(row) < len(front) + len(back):
            name = next(name for name in front if name in back)
            raise ValueError(
                f"the key and the value both have a column {name!r}. "
                "Name the key's with `key`, or leave it out with key=()"
            )
        return row

    def column_kinds(self, of_keys: "Kind", of_values: "Kind") -> "Columns":
        """Return the kind of each column that `row` makes of keys and values of these kinds."""
        return _column_kinds(of_keys, self._key) | _column_kinds(of_values, self._value)


def _column_kinds(kind: "Kind", names: Names) -> "Columns":
    if kind.name == "null":
        return {}
    if isinstance(names, str):
        if kind.name == "tuple":
            return {f"{names}_{index}": part for index, part in kind.parts.items()}
        return dict(kind.parts) if kind.name == "dict" else {names: kind}
    if kind.name == "tuple":
        return dict(zip(names, kind.parts.values(), strict=False))
    if kind.name == "list" and len(names) > 1:
        return dict.fromkeys(names, kind.parts["item"])
    return dict.fromkeys(names, kind)


def _columns(role: str, given: Any, names: Names) -> Row:
    if isinstance(names, str):
        if type(given) in _SCALARS:
            return {names: given}
        if (fields := _fields(given)) is not None:
            return fields
        return {f"{names}_{at}": item for at, item in enumerate(given)} if isinstance(given, tuple) else {names: given}
    if given is None or not names:
        return dict.fromkeys(names)
    if isinstance(given, tuple | list) and len(given) == len(names):
        return dict(zip(names, given, strict=True))
    if len(names) == 1 and not isinstance(given, tuple):
        return {names[0]: given}
    raise ValueError(f"`{role}` names the columns {list(names)}, but the {role} is {short_repr(given)}")


def _fields(given: Any) -> Row | None:
    if isinstance(given, Mapping):
        return dict(given)
    if isinstance(given, tuple):
        return given._asdict() if hasattr(given, "_asdict") else None
    if hasattr(type(given), "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(given, field.name) for field in dataclasses.fields(given)}
    return None


def each_cell(convert: Callable[[Any], Any], row: Row) -> Row:
    """The row's cells converted, with the column's name in any refusal."""
    cells, name = {}, ""
    try:
        for name, value in row.items():
            cells[name] = convert(value)
    except UnicodeEncodeError as error:
        half = error.object[error.start]
        raise ValueError(f"the column {name} holds {half!a}, half a surrogate pair, which UTF-8 cannot hold") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"in the column {name}, {error}") from None
    return cells
