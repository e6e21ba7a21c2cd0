"""Say where an object lies, by steps that a worker can follow in its own import of a module."""

import functools
import math
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from .module_origins import globals_of

ATOMS = frozenset((str, bytes, int, float, bool, complex, type(None)))
CACHED_FUNCTION = type(functools.cache(len))
_WRAPPED: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__defaults__", "__kwdefaults__"),
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}

Step = tuple[str, Any]


class ObjectPath(NamedTuple):
    module: str
    steps: tuple[Step, ...]

    def __str__(self) -> str:
        shown = (f"[{key!r}]" if how in ("item", "nth") else f".{key}" for how, key in self.steps)
        return f"{self.module}{''.join(shown)}".removeprefix("__main__.")

    def follow(self) -> list[Any]:
        """Every object on the way, and last the one at this place."""
        trail: list[Any] = [sys.modules.get(self.module) or import_module(self.module)]
        for how, key in self.steps:
            trail.append(_STEPS[how](trail[-1], key))
        return trail


def _item(holder: Any, key: Any) -> Any:
    if isinstance(holder, Mapping) and key not in holder:  # a defaultdict would make one up
        raise KeyError(key)
    return holder[key]


_STEPS: dict[str, Callable[[Any, Any], Any]] = {
    "variable": lambda holder, name: vars(holder)[name],
    "attribute": getattr,
    "item": _item,
    "nth": lambda holder, number: list(holder.values())[number],
    "cell": lambda function, name: function.__closure__[function.__code__.co_freevars.index(name)].cell_contents,
}


def filled_cells(function: types.FunctionType) -> Iterator[tuple[str, types.CellType]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            cell.cell_contents  # noqa: B018
        except ValueError:
            continue
        yield name, cell


def _parts(holder: Any) -> Iterator[tuple[Step, Any]]:
    kind = type(holder)
    if issubclass(kind, dict | types.MappingProxyType):
        for number, (key, value) in enumerate(list(holder.items())):
            yield ("item", key) if type(key) in ATOMS else ("nth", number), value
    elif issubclass(kind, list | tuple | deque):
        yield from ((("item", index), item) for index, item in enumerate(list(holder)))
    elif kind is types.FunctionType:
        yield from ((("cell", name), cell.cell_contents) for name, cell in filled_cells(holder))
    elif issubclass(kind, type):
        yield ("attribute", "__bases__"), holder.__bases__
    for name in (*_WRAPPED.get(kind, ()), *slots_of(kind)):
        with suppress(AttributeError):
            yield ("attribute", name), object.__getattribute__(holder, name)
    variables = vars(holder) if issubclass(kind, type) else globals_of(holder)
    yield from ((("variable", name), value) for name, value in list(variables.items()))


def slots_of(kind: type) -> list[str]:
    bodies = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for body in bodies for name, value in body.items() if type(value) is types.MemberDescriptorType]


def is_plain(value: Any) -> bool:
    return type(value) in ATOMS or (type(value) in (tuple, frozenset) and set(map(type, value)) <= ATOMS)


class Search:
    """Looks through namespaces, nearest first, and only as far as the questions so far have needed."""

    def __init__(
        self, roots: Iterable[tuple[str, dict[str, Any]]], is_open: Callable[[Any], bool], deepest: float = math.inf
    ) -> None:
        self._is_open, self._deepest = is_open, deepest
        self._seen: dict[
            int, tuple[Any, Any, Step, int]
        ] = {}  # an object, its holder's entry or module, a step, its depth
        self._waiting: deque[tuple[Any, Any, Step, int]] = deque()
        for module, namespace in roots:
            for name, value in list(namespace.items()):
                if name != "__builtins__":
                    self._meet(value, module, ("variable", name))

    def _meet(self, value: Any, holder: Any, step: Step) -> None:
        if type(value) not in ATOMS and id(value) not in self._seen:
            self._seen[id(value)] = entry = value, holder, step, holder[3] + 1 if isinstance(holder, tuple) else 1
            self._waiting.append(entry)

    def find(self, wanted: Any) -> ObjectPath | None:
        while id(wanted) not in self._seen and self._waiting:
            entry = self._waiting.popleft()
            if entry[3] < self._deepest and self._is_open(entry[0]):
                for step, part in _parts(entry[0]):
                    self._meet(part, entry, step)
        at: Any = self._seen.get(id(wanted))
        steps = []
        while isinstance(at, tuple):
            _, at, step, _ = at
            steps.append(step)
        return None if at is None else ObjectPath(at, tuple(reversed(steps)))
