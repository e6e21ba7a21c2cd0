"""Describe where an object is, as a path that a worker can follow in its own import of a module."""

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
_WRAPPER_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__defaults__", "__kwdefaults__"),
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}

PATH_ERRORS = LookupError, AttributeError, TypeError, ValueError  # that following a path may raise

Step = tuple[str, Any]  # a key of `_STEP_FOLLOWERS`, and a name, key or index
_Visit = tuple[object, int | str, Step, int]  # an object; its holder's id or module's name; a step from there; a depth


class ObjectPath(NamedTuple):
    """Leads from a module to an object, as in `helper.OPTS["lock"]`."""

    module: str
    steps: tuple[Step, ...]

    def __str__(self) -> str:
        text = self.module
        for kind, key in self.steps:
            if kind in ("item", "nth"):
                text += f"[{key!r}]"
            else:
                text += f".{key}"
        return text.removeprefix("__main__.")

    def follow(self) -> list[Any]:
        """Return every object on the path, from the module to the one at its end. The module is imported if need be."""
        trail: list[Any] = [sys.modules.get(self.module) or import_module(self.module)]
        for kind, key in self.steps:
            trail.append(_STEP_FOLLOWERS[kind](trail[-1], key))
        return trail

    def find(self) -> Any:
        """Return the object at the end of the path, or None if the path leads nowhere in this process."""
        with suppress(*PATH_ERRORS):
            return self.follow()[-1]
        return None


def _get_item(holder: Any, key: Any) -> Any:
    if isinstance(holder, Mapping) and key not in holder:  # a defaultdict would make one up
        raise KeyError(key)
    return holder[key]


_STEP_FOLLOWERS: dict[str, Callable[[Any, Any], Any]] = {
    "variable": lambda holder, name: vars(holder)[name],
    "attribute": getattr,
    "item": _get_item,
    "nth": lambda holder, number: list(holder.values())[number],
    "cell": lambda function, name: function.__closure__[function.__code__.co_freevars.index(name)].cell_contents,
}


def filled_cells(function: types.FunctionType) -> Iterator[tuple[str, types.CellType]]:
    """Yield the name and cell of each variable in a function's closure that has a value."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            cell.cell_contents  # noqa: B018
        except ValueError:
            continue
        yield name, cell


def _parts_of(holder: Any) -> Iterator[tuple[Step, Any]]:
    """Yield the objects that an object holds, each with the step that leads to it."""
    kind = type(holder)
    if issubclass(kind, dict | types.MappingProxyType):
        for number, (key, value) in enumerate(list(holder.items())):
            if type(key) in ATOMS:
                yield ("item", key), value
            else:  # the key might not be picklable, or equal to the worker's
                yield ("nth", number), value
    elif issubclass(kind, list | tuple | deque):
        yield from ((("item", index), item) for index, item in enumerate(list(holder)))
    elif kind is types.FunctionType:
        yield from ((("cell", name), cell.cell_contents) for name, cell in filled_cells(holder))
    elif issubclass(kind, type):
        yield ("attribute", "__bases__"), holder.__bases__
    for name in (*_WRAPPER_ATTRIBUTES.get(kind, ()), *slots_of(kind)):
        with suppress(AttributeError):
            yield ("attribute", name), object.__getattribute__(holder, name)
    variables = vars(holder) if issubclass(kind, type) else globals_of(holder)
    yield from ((("variable", name), value) for name, value in list(variables.items()))


def slots_of(kind: type) -> list[str]:
    """Return the names of the slots of a class and its bases."""
    bodies = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [name for body in bodies for name, value in body.items() if type(value) is types.MemberDescriptorType]


def is_constant(value: Any) -> bool:
    """Return whether a value is a number, string, bytes or None, or a tuple or frozenset of only those."""
    return type(value) in ATOMS or (type(value) in (tuple, frozenset) and set(map(type, value)) <= ATOMS)


class PathSearch:
    """Searches namespaces breadth first for objects. It goes only as far as the calls of `find` so far have needed."""

    def __init__(
        self,
        roots: Iterable[tuple[str, dict[str, Any]]],
        may_enter: Callable[[object], bool],
        max_depth: float = math.inf,
    ) -> None:
        """Each root is a module's name and its globals. `may_enter` says whether to look inside an object."""
        self._may_enter = may_enter
        self._max_depth = max_depth
        self._visits: dict[int, _Visit] = {}  # by the id of the object
        self._waiting: deque[_Visit] = deque()
        for module, variables in roots:
            for name, value in list(variables.items()):
                if name != "__builtins__":
                    self._visit(value, module, ("variable", name), depth=1)

    def _visit(self, value: object, parent: int | str, step: Step, depth: int) -> None:
        if type(value) not in ATOMS and id(value) not in self._visits:
            visit = value, parent, step, depth
            self._visits[id(value)] = visit
            self._waiting.append(visit)

    def find(self, wanted: object) -> ObjectPath | None:
        """Return a shortest path to this very object, or None if there is none."""
        while id(wanted) not in self._visits:
            if not self._waiting:
                return None
            holder, _, _, depth = self._waiting.popleft()
            if depth < self._max_depth and self._may_enter(holder):
                holder_id = id(holder)
                for step, part in _parts_of(holder):
                    self._visit(part, holder_id, step, depth + 1)
        steps = []
        parent: int | str = id(wanted)
        while isinstance(parent, int):
            _, parent, step, _ = self._visits[parent]
            steps.append(step)
        return ObjectPath(parent, tuple(reversed(steps)))
