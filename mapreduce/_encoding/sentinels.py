"""Recognise sentinels such as `MISSING = object()`, which mean nothing once they are copied."""

import sys
from importlib import import_module
from typing import Any

ACTIVITY = "encoding"  # for the report

PICKLING_HOOKS = frozenset(
    ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs_ex__", "__getattribute__")
)
# Bits of a class's `__flags__`. A class statement makes a heap type that is not immutable.
HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8


def is_sentinel(value: object) -> bool:
    """Return whether a value has no state, equals only itself, and has no way of its own to be pickled."""
    cls: Any = type(value)
    if cls is object:
        return True
    if cls.__eq__ is not object.__eq__ or (cls.__dictoffset__ and object.__getattribute__(value, "__dict__")):
        return False
    for base in cls.__mro__[:-1]:
        if base.__flags__ & (HEAP_TYPE | _IMMUTABLE_TYPE) != HEAP_TYPE or PICKLING_HOOKS & vars(base).keys():
            return False
    return object.__getstate__(value) is None  # This also looks at slots.


class ModuleSentinels:
    """Finds the names of plain `object()`s that are globals of importable modules.

    Such a module may be a library's, or one that map imports.
    """

    def __init__(self) -> None:
        self._modules_seen: set[str] = set()
        self._module_count = 0
        self._names: dict[int, tuple[str, str]] = {}

    def name_of(self, value: object) -> tuple[str, str] | None:
        """Return a module and the name of its global that is this object, or None if there is none."""
        if len(sys.modules) != self._module_count:
            self._module_count = len(sys.modules)
            for module in sorted(sys.modules.keys() - self._modules_seen):
                self._scan_module(module)
        name = self._names.get(id(value))
        return name if name and getattr(sys.modules.get(name[0]), name[1], None) is value else None

    def _scan_module(self, module: str) -> None:
        self._modules_seen.add(module)
        if issubclass(type(sys.modules.get(module)), type(sys)):
            # Ordinary attribute access would make a lazy module load itself.
            namespace = object.__getattribute__(sys.modules[module], "__dict__")
            if namespace.get("__spec__") is not None and not module.startswith("__"):
                for name, value in list(namespace.items()):
                    if type(value) is object:
                        self._names.setdefault(id(value), (module, name))


def module_sentinel(module: str, name: str) -> object:
    """Import a module and return its sentinel. Pickles of such sentinels call this function by name."""
    return getattr(import_module(module), name)
