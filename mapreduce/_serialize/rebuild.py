"""The calls that a bundle's pickle makes in a worker."""

import abc
import enum
import functools
import sys
import types
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from .._encoding.sentinels import is_sentinel
from ..errors import TaskError
from . import structs
from .module_origins import is_python_made
from .object_paths import ObjectPath
from .unpicklable import Missing, describe


class ClassOutline(NamedTuple):
    """What cannot be given to a class once it has been made."""

    metaclass: type
    name: str
    bases: tuple[type, ...]
    body: dict[str, Any]
    members: dict[str, Any] | None  # of an Enum
    boundary: Any  # of a Flag
    hooked: list[type]  # the user's classes above it that have an __init_subclass__
    struct: structs.StructDefinition | None


class WorkerObject(NamedTuple):
    """Something that cannot be pickled, of which the worker's import of a module should have made one too."""

    place: ObjectPath
    kind: str
    why: str
    needed: bool


class Rebuilder:
    """The calls that need to know the bundle."""

    def __init__(self, classes: dict[int, Any], reserved: Iterable[Any]) -> None:
        """`classes` and sentinels exist already, under these numbers. The `reserved` instances keep their state."""
        self.spaces: list[types.ModuleType] = []
        self.classes = classes
        self.claimed: list[Any] = []  # the twins that have taken an instance's state
        self.loading = ""  # the name of the latest global
        self._twins: list[Any] = []
        self._taken = set(map(id, reserved))
        self._own: list[tuple[WorkerObject, Any]] = []
        self.holders: dict[int, Any] = {}
        self.opened_later: list[WorkerObject] = []  # that the job's functions will make

    def find_own(
        self, wanted: Iterable[WorkerObject], remade: Iterable[tuple[str, str]], twins: Iterable[ObjectPath]
    ) -> None:
        """Call this between the imports and the pickle. `remade` is the globals that the job's functions set."""
        self._twins = list(map(_found_at, twins))
        self._own = [(own, self._own_one(own, (own.place.module, own.place.steps[0][1]) in remade)) for own in wanted]

    def announce(self, name: str) -> None:
        self.loading = name

    def instance(self, twin: int | None, cls: type, base: Any, *fixed: Any) -> Any:
        """Two of the caller's objects may have been one at the import, so a twin serves only once."""
        found = None if twin is None else self._twins[twin]
        if twin is None or type(found) is not cls or id(found) in self._taken:
            return base.__new__(cls, *fixed)
        self._taken.add(id(found))
        self.claimed.append(found)
        return found

    def sentinel(self, number: int, new: Any) -> Any:
        """Return the sentinel that a Pool's `setup` got under this number, or else the new one."""
        if number not in self.classes or not is_sentinel(self.classes[number]):
            self.classes[number] = new
        return self.classes[number]

    def guard(self, twin: int | None, make: Any, *arguments: Any) -> Any:
        new = make(*arguments)
        return self._twins[twin] if twin is not None and type(self._twins[twin]) is type(new) else new

    def done(self) -> None:
        self._twins, self._own, self.loading = [], [], ""

    def _own_one(self, own: WorkerObject, remade: bool) -> Any:
        found = "nothing"
        with suppress(LookupError, AttributeError, TypeError, ValueError):
            *holders, value = own.place.follow()
            # Once the caller's copy has replaced it, a holder's __del__ could close what is still in use.
            self.holders.update((id(holder), holder) for holder in holders if hasattr(type(holder), "__del__"))
            if remade and value is None and len(own.place.steps) == 1:
                self.opened_later.append(own)
                return None
            if type(value) is not Missing:
                if (kind := describe(value)) == own.kind:
                    return value
                found = "None" if value is None else f"a {kind}"
        return _missing(own, f"importing {own.place.module} puts {found} there")

    def own(self, number: int) -> Any:
        own, value = self._own[number]
        return value._refuse() if type(value) is Missing and own.needed else value

    def space(self, number: int) -> types.ModuleType:
        return self.spaces[number]

    def define(self, number: int, place: ObjectPath | None, outline: ClassOutline, can_build: bool) -> type:
        """The class that importing made, if it has the same outline; or else a new one."""
        if number not in self.classes:
            found = place and _found_at(place)
            if not _has_outline(found, outline):
                if not can_build:
                    raise TaskError(f"the class {place} is not the one that importing its module makes")
                found = _build(outline)
            self.classes[number] = found
        cls: type = self.classes[number]
        return cls


def _missing(own: WorkerObject, instead: str) -> Missing:
    return Missing(f"{own.place}, a {own.kind}, cannot be sent to workers ({own.why}), and {instead}")


def check_opened(own: WorkerObject) -> bool:
    """Refuse the job if it has made an object that differs from the caller's. Returns whether it has made one."""
    value = _found_at(own.place)
    if value is not None and (kind := describe(value)) != own.kind:
        _missing(own, f"the job puts a {kind} there")._refuse()
    return value is not None


def _found_at(place: ObjectPath) -> Any:
    with suppress(LookupError, AttributeError, TypeError, ValueError):
        return place.follow()[-1]
    return None


def _has_outline(cls: Any, outline: ClassOutline) -> bool:
    return (
        id(type(cls)) == id(outline.metaclass)
        and (cls.__qualname__, cls.__bases__) == (outline.body["__qualname__"], outline.bases)
        and vars(cls).get("__slots__") == outline.body.get("__slots__")
        and (outline.members is None or list(cls.__members__) == list(outline.members))
    )


def _build(outline: ClassOutline) -> type:
    """No hook of the user's runs: what those did in the caller, such as filling a registry, arrives as data."""
    hooks = {base: vars(base)["__init_subclass__"] for base in outline.hooked if "__init_subclass__" in vars(base)}
    for base in hooks:
        type.__delattr__(base, "__init_subclass__")
    try:
        if outline.struct is not None:
            return structs.build(outline.metaclass, outline.name, outline.bases, outline.body, outline.struct)
        if outline.members is not None:
            maker: Any = enum.EnumType
            body = maker.__prepare__(outline.name, outline.bases)
            for name, value in (outline.body | outline.members).items():
                body[name] = value
            made: type = maker.__new__(outline.metaclass, outline.name, outline.bases, body, boundary=outline.boundary)
            return made
        makers: Any = (m for m in outline.metaclass.__mro__ if m is abc.ABCMeta or not is_python_made(m))
        return next(makers).__new__(outline.metaclass, outline.name, outline.bases, outline.body)  # type: ignore[no-any-return]
    finally:
        for base, hook in hooks.items():
            type.__setattr__(base, "__init_subclass__", hook)


def nothing(*done: Any) -> None:
    """Its arguments have had their effect by being loaded."""


def same(value: Any) -> Any:
    return value


def library(name: str) -> types.ModuleType:
    try:
        __import__(name)
        return sys.modules[name]
    except ModuleNotFoundError:
        if "." not in name:
            raise
        __import__(name.partition(".")[0])  # an extension may make submodules that cannot be imported
        if name not in sys.modules:
            raise
        return sys.modules[name]


def bind(announced: None, module: types.ModuleType, name: str, value: Any) -> None:
    vars(module)[name] = value


def unbind(module: types.ModuleType, name: str) -> None:
    vars(module).pop(name, None)


def prune(holder: Any, names: list[str]) -> None:
    """Remove from a module or class what the caller's does not have."""
    for name in vars(holder).keys() - set(names):
        if isinstance(holder, type):
            with suppress(AttributeError, TypeError):
                type.__delattr__(holder, name)
        elif not name.startswith("__") and f"{holder.__name__}.{name}" not in sys.modules:
            del vars(holder)[name]


def new_cell() -> types.CellType:
    return types.CellType()


def new_function(code: types.CodeType, module: types.ModuleType, cells: Any) -> types.FunctionType:
    return types.FunctionType(code, vars(module), closure=cells)


def set_fields(holder: Any, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        object.__setattr__(holder, name, value)


def set_attribute(holder: Any, name: str, value: Any) -> None:
    try:
        type.__setattr__(holder, name, value)  # past any hook of a metaclass
    except TypeError:  # a function, or a class whose metaclass is compiled
        setattr(holder, name, value)


def register(cls: abc.ABCMeta, subclass: type) -> None:
    abc.ABCMeta.register(cls, subclass)


def cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def dispatching(registry: dict[type, Any]) -> Any:
    dispatcher = functools.singledispatch(registry[object])
    for cls, function in registry.items():
        dispatcher.register(cls, function)
    return dispatcher
