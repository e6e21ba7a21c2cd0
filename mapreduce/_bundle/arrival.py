"""The calls that a bundle's pickle makes in a worker."""

import abc
import contextvars
import enum
import functools
import io
import os
import sys
import types
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

from ..errors import TaskError
from .places import Place

ADVICE = "Make it in `setup`, and get it from context().state"


class Outline(NamedTuple):
    """What cannot be given to a class once it has been made."""

    metaclass: type
    name: str
    bases: tuple[type, ...]
    body: dict[str, Any]
    members: dict[str, Any] | None  # of an Enum
    boundary: Any  # of a Flag
    hooked: list[type]  # the user's classes above it that have an __init_subclass__


class Own(NamedTuple):
    """Something that cannot be pickled, of which the worker's import of a module should have made one too."""

    place: Place
    kind: str
    why: str
    needed: bool


class Missing:
    """Stands for what could not be sent, where the job might never use it."""

    _message: str

    def __init__(self, message: str) -> None:
        object.__setattr__(self, "_message", message)

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TaskError(f"{self._message}. {ADVICE}")

    __getattr__ = __setattr__ = __call__ = __bool__ = __enter__ = __exit__ = __iter__ = __next__ = _refuse
    __len__ = __getitem__ = __setitem__ = __contains__ = __str__ = __repr__ = __eq__ = __reduce_ex__ = _refuse
    __hash__ = object.__hash__


def kind_of(value: Any) -> str:
    """Enough to tell that it is not the same thing."""
    path = getattr(value, "name", None) if isinstance(value, io.IOBase) and getattr(value, "mode", "") == "rb" else None
    return type(value).__qualname__ + (f" of {os.path.basename(path)}" if isinstance(path, str) else "")


class Arrival:
    """The calls that need to know the bundle."""

    def __init__(self) -> None:
        self.spaces: list[types.ModuleType] = []
        self.classes: dict[int, type] = {}
        self._own: list[tuple[Own, Any]] = []
        self._holders: dict[int, Any] = {}

    def find_own(self, wanted: Iterable[Own], remade: Iterable[tuple[str, str]]) -> None:
        """Call this between the imports and the pickle. `remade` is the globals that the job's functions set."""
        self._own = [(own, self._own_one(own, (own.place.module, own.place.steps[0][1]) in remade)) for own in wanted]

    def _own_one(self, own: Own, remade: bool) -> Any:
        found = "nothing"
        with suppress(LookupError, AttributeError, TypeError, ValueError):
            *holders, value = own.place.follow()
            # Once the caller's copy has replaced it, a holder's __del__ could close what is still in use.
            self._holders.update((id(holder), holder) for holder in holders if hasattr(type(holder), "__del__"))
            if type(value) is not Missing:
                if kind_of(value) == own.kind or (remade and value is None and len(own.place.steps) == 1):
                    return value
                found = "None" if value is None else f"a {kind_of(value)}"
        return Missing(
            f"{own.place}, a {own.kind}, cannot be sent to workers ({own.why}), "
            f"and importing {own.place.module} puts {found} there"
        )

    def own(self, number: int) -> Any:
        own, value = self._own[number]
        return value._refuse() if type(value) is Missing and own.needed else value

    def space(self, number: int) -> types.ModuleType:
        return self.spaces[number]

    def define(self, number: int, place: Place | None, outline: Outline, can_build: bool) -> type:
        """The class that importing made, if it has the same outline; or else a new one."""
        if number not in self.classes:
            found = None
            with suppress(LookupError, AttributeError, TypeError):
                found = place and place.follow()[-1]
            if not _has_outline(found, outline):
                if not can_build:
                    raise TaskError(f"the class {place} is not the one that importing its module makes")
                found = _build(outline)
            self.classes[number] = found  # type: ignore[assignment]
        return self.classes[number]


def _has_outline(cls: Any, outline: Outline) -> bool:
    return (
        id(type(cls)) == id(outline.metaclass)
        and (cls.__qualname__, cls.__bases__) == (outline.body["__qualname__"], outline.bases)
        and vars(cls).get("__slots__") == outline.body.get("__slots__")
        and (outline.members is None or list(cls.__members__) == list(outline.members))
    )


def _build(outline: Outline) -> type:
    """No hook of the user's runs: what those did in the caller, such as filling a registry, arrives as data."""
    hooks = {base: vars(base)["__init_subclass__"] for base in outline.hooked if "__init_subclass__" in vars(base)}
    for base in hooks:
        type.__delattr__(base, "__init_subclass__")
    try:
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


def is_python_made(cls: type) -> bool:
    heap_type, immutable_type = 1 << 9, 1 << 8
    return cls.__flags__ & (heap_type | immutable_type) == heap_type


def nothing(*done: Any) -> None:
    """Its arguments have had their effect by being loaded."""


def same(value: Any) -> Any:
    return value


def library(name: str) -> types.ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        if "." not in name:
            raise
        import_module(name.partition(".")[0])  # an extension may make submodules that cannot be imported
        if name not in sys.modules:
            raise
        return sys.modules[name]


def bind(module: types.ModuleType, name: str, value: Any) -> None:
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


def settable_parts(value: Any) -> dict[str, Any]:
    """What a program may have set on an object that cannot be pickled."""
    if type(value) is contextvars.ContextVar:
        return {"value": value.get()} if value in contextvars.copy_context() else {}
    variables = getattr(value, "__dict__", None)
    return {n: part for n, part in variables.items() if not n.startswith("_")} if type(variables) is dict else {}


def set_parts(value: Any, parts: dict[str, Any]) -> None:
    if type(value) is contextvars.ContextVar:
        value.set(parts["value"])
    elif value is not None and type(value) is not Missing:
        vars(value).update(parts)


def cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def dispatching(registry: dict[type, Any]) -> Any:
    dispatcher = functools.singledispatch(registry[object])
    for cls, function in registry.items():
        dispatcher.register(cls, function)
    return dispatcher
