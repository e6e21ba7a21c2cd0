"""Recreate the caller's modules, functions, classes and instances in a worker.

A bundle's pickle calls these functions as it is loaded. `pickler` decides which calls it makes.
"""

import abc
import enum
import functools
import sys
import types
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .._encoding.sentinels import is_sentinel
from ..errors import TaskError
from .module_origins import is_python_made
from .object_paths import ObjectPath

if TYPE_CHECKING:
    from .structs import StructDefinition
    from .unpicklable import WorkerObject, WorkerObjects

Value = TypeVar("Value")


class ClassSkeleton(NamedTuple):
    """Holds the parts of a class that cannot be set once the class has been created."""

    metaclass: type
    name: str
    bases: tuple[type, ...]
    body: dict[str, Any]
    enum_members: dict[str, Any] | None
    flag_boundary: enum.FlagBoundary | None
    hooked_bases: list[type]  # the user's classes above it that have an __init_subclass__
    struct: "StructDefinition | None"


class Rebuilder:
    """Provides the calls that need the state of the bundle that is being loaded.

    The pickle names them as `Rebuilder.module` and so on, and the unpickler binds them to its instance.
    """

    def __init__(self, numbered: dict[int, Any], reserved: Iterable[object]) -> None:
        """The `numbered` classes and sentinels exist already. The `reserved` instances must keep their state."""
        self.modules: list[types.ModuleType] = []  # by the numbers of their namespaces
        self.classes = numbered  # sentinels too
        self.claimed: list[object] = []  # the counterparts that have received an instance's state
        self.loading = ""  # what is being loaded, for error messages
        self.holders: dict[int, object] = {}  # by id, objects to keep alive because they hold a worker object
        self._counterparts: list[object] = []
        self._unavailable = set(map(id, reserved))
        self._worker_objects: WorkerObjects | None = None

    def find_counterparts(self, paths: Iterable[ObjectPath]) -> None:
        """Look up the counterparts. Call this after the imports, and before the pickle overwrites any global."""
        self._counterparts = [path.find() for path in paths]

    def find_worker_objects(
        self, wanted: "list[WorkerObject]", assigned_globals: Collection[tuple[str, str]]
    ) -> Callable[[], None] | None:
        """Look up the worker objects, also before the pickle is loaded. Return the check to run after each task."""
        if not wanted:
            return None
        from .unpicklable import WorkerObjects

        self._worker_objects = WorkerObjects(wanted, assigned_globals)
        self.holders.update(self._worker_objects.holders)
        return self._worker_objects.late_objects.check

    def finish(self) -> None:
        """Drop what only loading needed."""
        self._counterparts = []
        self._worker_objects = None
        self.loading = ""

    # The pickle calls the methods below.

    def announce(self, name: str) -> None:
        """Record what is about to be loaded."""
        self.loading = name

    def module(self, number: int) -> types.ModuleType:
        """Return the module that stands for one of the caller's namespaces."""
        return self.modules[number]

    def instance(self, counterpart: int | None, cls: type, base: Any, *new_arguments: object) -> object:
        """Return the counterpart with this number, if it is usable, or else a new and empty instance.

        Two of the caller's objects may have been one object at import time, so each counterpart is used only once.
        """
        if counterpart is not None:
            existing = self._counterparts[counterpart]
            if type(existing) is cls and id(existing) not in self._unavailable:
                self._unavailable.add(id(existing))
                self.claimed.append(existing)
                return existing
        return base.__new__(cls, *new_arguments)

    def sentinel(self, number: int, new: object) -> object:
        """Return the sentinel that a Pool's `setup` got under this number, or else the new one."""
        if number not in self.classes or not is_sentinel(self.classes[number]):
            self.classes[number] = new
        return self.classes[number]

    def lock(self, counterpart: int | None, make_lock: Callable[..., object], *arguments: object) -> object:
        """Return the counterpart with this number, if it is the same kind of lock, or else a new lock."""
        new = make_lock(*arguments)
        if counterpart is not None and type(self._counterparts[counterpart]) is type(new):
            return self._counterparts[counterpart]
        return new

    def worker_object(self, number: int) -> object:
        """Return this process's substitute for an object that could not be pickled."""
        assert self._worker_objects is not None
        return self._worker_objects.get(number)

    def define_class(self, number: int, path: ObjectPath | None, skeleton: ClassSkeleton, can_build: bool) -> type:
        """Return the class that an import made at `path`, if it has this skeleton, or else a new class."""
        if number not in self.classes:
            candidate = path.find() if path else None
            if _has_skeleton(candidate, skeleton):
                self.classes[number] = candidate
            elif can_build:
                self.classes[number] = _build_without_hooks(skeleton)
            else:
                raise TaskError(f"the class {path} is not the one that importing its module makes")
        cls: type = self.classes[number]
        return cls


def _has_skeleton(cls: Any, skeleton: ClassSkeleton) -> bool:
    return (
        id(type(cls)) == id(skeleton.metaclass)
        and (cls.__qualname__, cls.__bases__) == (skeleton.body["__qualname__"], skeleton.bases)
        and vars(cls).get("__slots__") == skeleton.body.get("__slots__")
        and (skeleton.enum_members is None or list(cls.__members__) == list(skeleton.enum_members))
    )


def _build_without_hooks(skeleton: ClassSkeleton) -> type:
    """Create a class without running the user's metaclass or `__init_subclass__`.

    What those did in the caller, such as filling a registry, arrives as data.
    """
    hook_name = "__init_subclass__"
    hooks = {base: vars(base)[hook_name] for base in skeleton.hooked_bases if hook_name in vars(base)}
    for base in hooks:
        type.__delattr__(base, hook_name)
    try:
        return _build(skeleton)
    finally:
        for base, hook in hooks.items():
            type.__setattr__(base, hook_name, hook)


def _build(skeleton: ClassSkeleton) -> type:
    metaclass, name, bases = skeleton.metaclass, skeleton.name, skeleton.bases
    if skeleton.struct is not None:
        from . import structs

        return structs.build(metaclass, name, bases, skeleton.body, definition=skeleton.struct)
    if skeleton.enum_members is not None:
        maker: Any = enum.EnumType
        body = maker.__prepare__(name, bases)
        for key, value in (skeleton.body | skeleton.enum_members).items():
            body[key] = value
        enum_class: type = maker.__new__(metaclass, name, bases, body, boundary=skeleton.flag_boundary)
        return enum_class
    makers: Any = (base for base in metaclass.__mro__ if base is abc.ABCMeta or not is_python_made(base))
    cls: type = next(makers).__new__(metaclass, name, bases, skeleton.body)
    return cls


def do_nothing(*loaded: object) -> None:
    """Ignore the arguments, which have had their effect by being unpickled."""


def identity(value: Value) -> Value:
    """Return the argument, so that one object can be pickled as another."""
    return value


def import_library(name: str) -> types.ModuleType:
    """Import and return a library's module."""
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


def set_global(announcement: None, module: types.ModuleType, name: str, value: object) -> None:
    """Set a module's global. The first argument lets the pickle call `Rebuilder.announce` before it loads the value."""
    vars(module)[name] = value


def delete_global(module: types.ModuleType, name: str) -> None:
    """Remove a global that the caller's module does not have."""
    vars(module).pop(name, None)


def prune(owner: type | types.ModuleType, names: list[str]) -> None:
    """Remove all but these names from a class or module. A module also keeps its special names and submodules."""
    for name in vars(owner).keys() - set(names):
        if isinstance(owner, type):
            with suppress(AttributeError, TypeError):
                type.__delattr__(owner, name)
        elif not name.startswith("__") and f"{owner.__name__}.{name}" not in sys.modules:
            del vars(owner)[name]


def new_cell() -> types.CellType:
    """Return an empty cell for a closure."""
    return types.CellType()


def new_function(
    code: types.CodeType, module: types.ModuleType, cells: tuple[types.CellType, ...] | None
) -> types.FunctionType:
    """Return a function whose globals are those of the module."""
    return types.FunctionType(code, vars(module), closure=cells)


def new_cached_function(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    """Return the function under an empty `functools.lru_cache` with these parameters."""
    return functools.lru_cache(**parameters)(function)


def new_singledispatch(registry: dict[type, Callable[..., object]]) -> object:
    """Return a `functools.singledispatch` function with these implementations."""
    dispatcher = functools.singledispatch(registry[object])
    for cls, function in registry.items():
        dispatcher.register(cls, function)
    return dispatcher


def set_fields(owner: object, fields: dict[str, Any]) -> None:
    """Set attributes of a function or an Enum member, bypassing any `__setattr__`."""
    for name, value in fields.items():
        object.__setattr__(owner, name, value)


def set_attribute(owner: Any, name: str, value: object) -> None:
    """Set an attribute of a class or function, bypassing any `__setattr__` of a metaclass written in Python."""
    try:
        type.__setattr__(owner, name, value)
    except TypeError:  # a function, or a class whose metaclass is compiled
        setattr(owner, name, value)


def register_subclass(cls: abc.ABCMeta, subclass: type) -> None:
    """Register a virtual subclass, even if the class has a `register` attribute of its own."""
    abc.ABCMeta.register(cls, subclass)
