"""Instances as they are: their attributes and items, past any `__init__`, `__getattr__` or `__getstate__`."""

import collections
import copyreg
from contextlib import suppress
from typing import Any

from .module_origins import globals_of, is_python_made
from .object_paths import slots_of

_FIXED = (str, bytes, int, float, tuple, frozenset)
_FILLED = (dict, collections.OrderedDict, collections.defaultdict, list, set)
_OWN_WAYS = ("__reduce__", "__reduce_ex__", "__setstate__", "__getnewargs__", "__getnewargs_ex__")


def defines(kind: type, *names: str) -> bool:
    return any(vars(base).get(name) for base in kind.__mro__ if is_python_made(base) for name in names)


def builtin_base(kind: type) -> type:
    return next(base for base in kind.__mro__ if not is_python_made(base))


def plain_base(kind: type) -> type | None:
    """The built-in class that holds its items; None if its class has its own way to be loaded."""
    base = builtin_base(kind)
    known = base is object or base in _FIXED or base in _FILLED
    return base if known and kind not in copyreg.dispatch_table and not defines(kind, *_OWN_WAYS) else None


def fixed_part(value: Any, base: Any) -> tuple[Any, ...]:
    """The arguments of `base.__new__`."""
    if base in (tuple, frozenset):
        return (tuple(base.__iter__(value)),)
    return base.__getnewargs__(value) if base in _FIXED else ()


def fields_of(value: Any) -> dict[str, Any]:
    fields = dict(globals_of(value))
    for name in slots_of(type(value)):
        with suppress(AttributeError):
            fields[name] = object.__getattribute__(value, name)
    return fields


def items_of(value: Any, base: Any) -> Any:
    if base is collections.defaultdict:
        return list(base.items(value)), value.default_factory
    return list(base.items(value) if issubclass(base, dict) else base.__iter__(value)) if base in _FILLED else None


def set_fields(value: Any, fields: dict[str, Any]) -> None:
    slots = slots_of(type(value))
    for name, field in fields.items():
        if name in slots:
            object.__setattr__(value, name, field)
        else:
            globals_of(value)[name] = field


def begin(value: Any, fields: dict[str, Any], names: list[str]) -> None:
    """Give it the fields that its `__hash__` may need before the rest arrive, and drop those that it should lack."""
    for name in fields_of(value).keys() - set(names):
        globals_of(value).pop(name) if name in globals_of(value) else object.__delattr__(value, name)
    set_fields(value, fields)


def fill(value: Any, fields: dict[str, Any], base: Any, items: Any) -> None:
    set_fields(value, fields)
    if base is collections.defaultdict:
        items, value.default_factory = items
    if base in _FILLED:
        base.clear(value)
        if issubclass(base, dict):
            for key, item in items:
                base.__setitem__(value, key, item)
        else:
            (list.extend if base is list else set.update)(value, items)


def restore(value: Any, state: Any) -> None:
    """An import's own object that has this state already may hold more, which `__getstate__` leaves out."""
    with suppress(Exception):
        if fields_of(value) and bool(value.__getstate__() == state):
            return
    value.__setstate__(state)
