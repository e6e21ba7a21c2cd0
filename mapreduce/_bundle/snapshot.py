"""Tell whether tasks have changed objects: those that a worker would keep for its next job, or that reduce keeps."""

import collections
import functools
import gc
import itertools
import sys
import types
import zlib
from typing import Any

from . import arrays
from .bytecode import codes_in
from .origins import globals_of, is_library
from .places import ATOMS

_CONTAINERS = (list, set, collections.deque)
_HOLDERS = (types.CellType, types.MethodType, types.SimpleNamespace, functools.partial)
_MOST_ITEMS, _MOST_LOOKED_AT = 200, 5000


class Watched:
    """`objects` is every object of a pickle, so looking one level into each covers them all."""

    def __init__(self, objects: list[Any], modules: list[types.ModuleType]) -> None:
        self._objects = [found for found in objects if type(found) not in ATOMS and type(found) is not tuple]
        self._globals = [(vars(module), [n for n in vars(module) if not n.startswith("__")]) for module in modules]

    def snapshot(self) -> list[int]:
        variables = (hash(tuple(_identity(found.get(name)) for name in names)) for found, names in self._globals)
        return [*variables, *map(_contents, self._objects)]


def _identity(value: Any) -> Any:
    """A new number may get the address of the one that it replaces."""
    return value if type(value) in (int, str) else value.hex() if type(value) is float else id(value)


def _contents(value: Any) -> int:
    kind = type(value)
    if arrays.is_plain(value):
        is_own = value.flags.writeable and value.size and not arrays.reduce_mapped(value)
        return hash(tuple(map(zlib.crc32, arrays.chunks_of(value)))) if is_own else 0
    if kind is bytearray:
        return zlib.crc32(value)
    if issubclass(kind, type | types.ModuleType | types.FunctionType):
        return 0
    parts = [*globals_of(value).values()]
    if issubclass(kind, dict):
        parts += [*dict.keys(value), *dict.values(value)]
    elif issubclass(kind, _CONTAINERS):
        parts += value
    return hash(tuple(map(_identity, parts)))


def state_of(*roots: Any) -> int:
    """A number that changes with what the user's code among these keeps. Of a large container, it sees the length."""
    waiting, seen, found = list(roots), set(), list[Any]()
    while waiting and len(found) < _MOST_LOOKED_AT:
        if type(value := waiting.pop()) in ATOMS:
            found.append(_identity(value))
        elif id(value) not in seen:
            seen.add(id(value))
            found.append(id(value) if not arrays.is_plain(value) or value.size > _MOST_ITEMS else _contents(value))
            waiting += _parts_of(value)
    return hash(tuple(found))


def _parts_of(value: Any) -> list[Any]:
    kind = type(value)
    if kind is types.FunctionType:
        if is_library(value.__globals__):
            return [value.__closure__]
        names = dict.fromkeys(name for code in codes_in(value.__code__) for name in code.co_names)
        used = [value.__globals__.get(name) for name in names]
        modules = [globals_of(it) for it in used if isinstance(it, types.ModuleType) and not is_library(globals_of(it))]
        return [
            *used,
            *(it.get(name) for it in modules for name in names),
            value.__closure__,
            value.__defaults__,
            vars(value),
        ]
    if issubclass(kind, (dict, tuple, *_CONTAINERS)):
        return [len(value), *(() if len(value) > _MOST_ITEMS else value.values() if issubclass(kind, dict) else value)]
    if kind is itertools.count:
        return [repr(value)]
    cls = value if issubclass(kind, type) else kind
    is_users = cls.__module__ not in sys.modules or not is_library(globals_of(sys.modules[cls.__module__]))
    return gc.get_referents(value) if is_users or kind in _HOLDERS else []
