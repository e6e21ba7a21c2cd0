"""Tell whether calls of a function have changed anything that it reaches."""

import collections
import contextvars
import functools
import gc
import itertools
import logging
import sys
import threading
import types
import zlib
from typing import Any

from . import arrays
from .bytecode import mentions_of
from .origins import globals_of, is_library, is_python_made
from .places import ATOMS

_CONTAINERS = dict, list, tuple, set, frozenset, collections.deque, collections.defaultdict, collections.OrderedDict
_HOLDERS = types.CellType, types.MethodType, types.SimpleNamespace, types.MappingProxyType, functools.partial
_OPEN = {
    object,
    str,
    int,
    float,
    *_CONTAINERS,
    *_HOLDERS,
    property,
    staticmethod,
    classmethod,
    type(functools.cache(id)),
}
_WITHOUT_DATA = logging.Logger, type(threading.Lock()), type(threading.RLock())
_MOST_OBJECTS, _MOST_ATOMS, _MOST_BYTES = 5000, 100_000, 8 << 20  # each takes a few milliseconds


class _Unseen(Exception):
    pass


def state_of(*roots: Any) -> int | None:
    """A number that changes with all that these reach. None if some of that is hidden, or there is too much of it."""
    waiting, seen, found = list(roots), dict[int, Any](), list[Any]()
    try:
        while waiting:
            if len(found) + len(waiting) > _MOST_OBJECTS:
                return None
            if type(value := waiting.pop()) in ATOMS:
                found.append(value.hex() if type(value) is float else value)
            elif id(value) not in seen:
                seen[id(value)] = value
                found.append(id(value))
                waiting += _parts_of(value)
    except _Unseen:
        return None
    return hash(tuple(found))


def _is_users(cls: type) -> bool:
    return cls.__module__ not in sys.modules or not is_library(globals_of(sys.modules[cls.__module__]))


def _parts_of(value: Any) -> list[Any]:
    kind = type(value)
    if kind is types.FunctionType:
        own = [] if is_library(value.__globals__) else _globals_used_by(value)
        return [*own, value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
    if issubclass(kind, types.ModuleType):
        names = {} if is_library(globals_of(value)) else globals_of(value)
        return [it for name, it in names.items() if not name.startswith("__")]
    if issubclass(kind, type):
        return [*(it for name, it in vars(value).items() if name != "_abc_impl"), value.__bases__] * _is_users(value)
    if kind is bytearray or arrays.is_plain(value):
        return _checksums(value)
    if kind is itertools.count:
        return [repr(value)]
    if kind in (types.BuiltinMethodType, types.MethodWrapperType):
        return [value.__self__]
    if issubclass(kind, _WITHOUT_DATA):
        return []
    if issubclass(kind, _CONTAINERS) and len(value) > _MOST_ATOMS:
        raise _Unseen
    is_open = all(cls in _OPEN or is_python_made(cls) for cls in kind.__mro__)
    if is_open and (_is_users(kind) or issubclass(kind, (*_CONTAINERS, *_HOLDERS)) or not _is_a_value(kind)):
        parts = [*gc.get_referents(value), *(dict.keys(value) if issubclass(kind, dict) else ())]
        return [hash(tuple(parts))] if len(parts) > 20 and ATOMS.issuperset(map(type, parts)) else parts
    is_a_function = callable(value) and hasattr(value, "__name__")
    if _is_a_value(kind) or is_a_function or hasattr(kind, "__set__") or kind.__module__ == "operator":
        return []
    raise _Unseen  # such as a connection, a file or an iterator


def _is_a_value(kind: type) -> bool:
    """What is hashed by its content does not change."""
    hasher: Any = kind.__hash__
    return hasher not in (None, object.__hash__) and kind is not contextvars.ContextVar


def _checksums(value: Any) -> list[int]:
    if type(value) is not bytearray and not value.flags.writeable:
        return []
    if (len(value) if type(value) is bytearray else value.nbytes) > _MOST_BYTES:
        raise _Unseen
    return list(map(zlib.crc32, [value] if type(value) is bytearray else arrays.chunks_of(value)))


def _globals_used_by(function: types.FunctionType) -> list[Any]:
    """Of another module of the user's, those that it names."""
    mentions = mentions_of(function.__code__, function.__doc__)
    if any(name.startswith((".", "*")) for name in mentions.modules):
        raise _Unseen
    waiting = [function.__globals__.get(name) for name, *_ in mentions.chains]
    waiting += map(sys.modules.get, mentions.modules)
    modules, found = set[int](), []
    for value in waiting:
        if not issubclass(type(value), types.ModuleType):
            found.append(value)
        elif id(value) not in modules and not is_library(names := globals_of(value)):
            modules.add(id(value))
            waiting += [names[name] for name in sorted(mentions.attributes) if name in names]
    return found
