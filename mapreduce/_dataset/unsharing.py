"""Copy the containers in a row, so that a change to it shows in no other row. All else in it stays the same object."""

import copy
from typing import Any

from .._native import loops
from .._types.plain import dataclass_fields
from .blocks import SCALAR_TYPES


def unshared(row: Any) -> Any:
    """Return a row in which every dict, list, set, tuple and dataclass is a copy."""
    return _copied(row, {})


def _copied(value: Any, copies: dict[int, Any]) -> Any:
    """Do the work of `unshared`. `copies` has those made so far by the ids of their originals, to end cycles."""
    kind = type(value)
    if kind in SCALAR_TYPES:
        return value
    if id(value) in copies:
        return copies[id(value)]
    if kind is dict:
        new = copies[id(value)] = value.copy()
        new.update({key: _copied(cell, copies) for key, cell in value.items() if type(cell) not in SCALAR_TYPES})
        return new
    if kind is list:
        items = copies[id(value)] = value.copy()
        if not loops.types_of(items) <= SCALAR_TYPES:
            items[:] = [_copied(item, copies) for item in value]
        return items
    if kind is set:
        return value.copy()
    if kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return tuple.__new__(kind, [_copied(item, copies) for item in value])
    if hasattr(kind, "__dataclass_fields__"):
        instance = copies[id(value)] = copy.copy(value)
        for name, cell in dataclass_fields(value).items():
            object.__setattr__(instance, name, _copied(cell, copies))  # which a frozen one allows too
        return instance
    return value
