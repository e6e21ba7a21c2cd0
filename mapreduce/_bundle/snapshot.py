"""Tell whether tasks have changed the objects that a worker would keep for its next job."""

import collections
import types
import zlib
from typing import Any

from . import arrays
from .origins import globals_of
from .places import ATOMS

_CONTAINERS = (list, set, collections.deque)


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
