"""Read and write an instance's fields and items directly, bypassing `__init__`, `__getattr__` and `__getstate__`."""

import collections
import copyreg
from contextlib import suppress
from typing import Any

from .module_origins import globals_of, is_python_made
from .object_paths import slots_of

_IMMUTABLE_BASES = (str, bytes, int, float, tuple, frozenset)
_MUTABLE_BASES = (dict, collections.OrderedDict, collections.defaultdict, list, set)
_PICKLING_HOOKS = ("__reduce__", "__reduce_ex__", "__setstate__", "__getnewargs__", "__getnewargs_ex__")


def defines(kind: type, *names: str) -> bool:
    """Return whether a class, or a base of it that is written in Python, defines any of these methods."""
    return any(vars(base).get(name) for base in kind.__mro__ if is_python_made(base) for name in names)


def builtin_base(kind: type) -> type:
    """Return the nearest base of a class that is not written in Python."""
    return next(base for base in kind.__mro__ if not is_python_made(base))


def plain_base(kind: type) -> type | None:
    """Return the built-in base through which instances can be copied, or None if the class says how to load them."""
    base = builtin_base(kind)
    is_known = base is object or base in _IMMUTABLE_BASES or base in _MUTABLE_BASES
    if not is_known or kind in copyreg.dispatch_table or defines(kind, *_PICKLING_HOOKS):
        return None
    return base


def new_arguments(value: object, base: Any) -> tuple[object, ...]:
    """Return the arguments for `base.__new__`, which are the content of an immutable instance."""
    if base in (tuple, frozenset):
        return (tuple(base.__iter__(value)),)
    if base in _IMMUTABLE_BASES:
        return tuple(base.__getnewargs__(value))
    return ()


def fields_of(value: object) -> dict[str, Any]:
    """Return the attributes in an instance's `__dict__` and slots."""
    fields = dict(globals_of(value))
    for name in slots_of(type(value)):
        with suppress(AttributeError):
            fields[name] = object.__getattribute__(value, name)
    return fields


def items_of(value: Any, base: Any) -> object:
    """Return the content of a mutable container, as `finish_fill` takes it, or None for any other instance."""
    if base not in _MUTABLE_BASES:
        return None
    if base is collections.defaultdict:
        return list(base.items(value)), value.default_factory
    if issubclass(base, dict):
        return list(base.items(value))
    return list(base.__iter__(value))


def _set_fields(value: object, fields: dict[str, Any]) -> None:
    slots = slots_of(type(value))
    for name, field in fields.items():
        if name in slots:
            object.__setattr__(value, name, field)
        else:
            globals_of(value)[name] = field


def begin_fill(value: object, early_fields: dict[str, Any], all_names: list[str]) -> None:
    """Set the fields that `__hash__` may need before the others arrive, and remove any that the caller's lacks."""
    for name in fields_of(value).keys() - set(all_names):
        if name in globals_of(value):
            del globals_of(value)[name]
        else:
            object.__delattr__(value, name)
    _set_fields(value, early_fields)


def finish_fill(value: Any, fields: dict[str, Any], base: Any, items: Any) -> None:
    """Set the remaining fields of an instance, and replace its items if it is a container."""
    _set_fields(value, fields)
    if base is collections.defaultdict:
        items, value.default_factory = items
    if base in _MUTABLE_BASES:
        base.clear(value)
        if issubclass(base, dict):
            for key, item in items:
                base.__setitem__(value, key, item)
        elif base is list:
            list.extend(value, items)
        else:
            set.update(value, items)


def restore_state(value: Any, state: object) -> None:
    """Call `__setstate__`, unless a counterpart has this state already. It may hold more than `__getstate__` shows."""
    with suppress(Exception):
        if fields_of(value) and bool(value.__getstate__() == state):
            return
    value.__setstate__(state)
