"""The rules about a table's rows that the compiled `RowCollector`, its fallback and the stager share."""

import sys
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

_CELL_BYTES = 8
_NUMBER_TYPES = frozenset((int, float))
# Equal values of these types have the same folder, and never equal a value of another of them.
_OWN_KEY_TYPES = frozenset(("builtins.str", "builtins.int", "builtins.NoneType", "datetime.date"))
# So have equal values of any one of these, but True equals 1, and 1e16 equals 10**16.
_TAGGED_KEY_TYPES = frozenset(("builtins.bool", "builtins.float", "uuid.UUID", "numpy.int64"))


@lru_cache(maxsize=64)
def numbered_names(prefix: str, count: int) -> tuple[str, ...]:
    """Return the columns for the items of a tuple that has no names, such as `key_0` and `key_1`."""
    return tuple(f"{prefix}_{index}" for index in range(count))


def cell_size(cell: Any) -> int:
    """Return about how many bytes a staged cell takes."""
    if isinstance(cell, str | bytes):
        return _CELL_BYTES + len(cell)
    if isinstance(cell, dict):
        return _CELL_BYTES + sum(map(cell_size, cell)) + sum(map(cell_size, cell.values()))
    if isinstance(cell, list | tuple):
        if _NUMBER_TYPES.issuperset(map(type, cell)):
            return _CELL_BYTES * (1 + len(cell))
        return _CELL_BYTES + sum(map(cell_size, cell))
    return getattr(cell, "nbytes", None) or sys.getsizeof(cell) // 4


def folder_key_of(cell: Any) -> Hashable:
    """Return a key under which to remember the folder for a cell. It is a new object if the cell's type has none."""
    cls: type = type(cell)
    type_name = _name_of(cls)
    if type_name in _OWN_KEY_TYPES:
        return cell  # type: ignore[no-any-return]
    if type_name in _TAGGED_KEY_TYPES:
        return type_name, cell
    if type_name in ("datetime.datetime", "decimal.Decimal"):  # equal ones may differ in their zones or digits
        return type_name, str(cell)
    return object()


def is_own_folder_key(cls: type) -> bool:
    """Return whether `folder_key_of` gives back each cell of this type."""
    return _name_of(cls) in _OWN_KEY_TYPES


@lru_cache(maxsize=64)
def _name_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
