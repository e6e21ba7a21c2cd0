"""Carry what the caller has changed in the user's own modules over to workers, which import them afresh.

After `config.RATE = 5`, a sequential run would see 5. So the caller pickles those globals and class
attributes of the user's modules whose names the job's code mentions. A worker takes each one that
pickles differently from its own, and leaves the rest alone, which keeps sentinels what they are.
"""

import functools
import importlib
import io
import pickle
import sys
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

from .._shuffle.pickling import CACHED_FUNCTION, JobPickler, codes_in
from .imports import is_users

_LARGEST = 16 << 20  # a larger value is taken to be data that the import loads, such as a model
_ABSENT = object()


class Setting(NamedTuple):
    places: list[tuple[str, str]]  # a module, and a dotted name in it
    pickled: bytes


class _Limited(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _LARGEST:
            raise OverflowError
        return super().write(data)


def _pickled(value: Any) -> bytes | None:
    pickler = JobPickler(_Limited())
    try:
        pickler.dump(value)
    except Exception:  # a connection or a lock, of which each worker makes its own
        return None
    # A copy of a module's own lambda would no longer share the module's globals.
    is_modules_own = any(not sent.__module__.startswith("__") for sent in pickler.functions if sent.__module__)
    return None if is_modules_own and not pickler.classes else pickler.file.getvalue()


def _home(value: Any) -> types.ModuleType | None:
    """The user's module that this is, or that defines it."""
    module = value if isinstance(value, types.ModuleType) else sys.modules.get(getattr(value, "__module__", None) or "")
    path = vars(module).get("__file__") if module else None
    return module if module and path and not module.__name__.startswith("__") and is_users(path) else None


class _Walk:
    """Finds the user's modules and classes that some code can reach, and the names that the code mentions."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.spaces: dict[Any, tuple[str, str]] = {}
        self._seen: dict[int, Any] = {}

    def visit(self, value: Any, by_value: bool = False) -> None:
        kind = type(value)
        if not issubclass(kind, types.ModuleType | types.FunctionType | type):
            inner = [
                getattr(value, name) for name in ("__func__", "fget", "func", "__wrapped__") if _wraps(value, name)
            ]
            for part in [kind, *inner]:
                self.visit(part)
            return
        home = None if by_value else _home(value)  # what goes by value takes its globals along
        if id(value) in self._seen or not (home or by_value or hasattr(value, "__wrapped__")):
            return
        self._seen[id(value)] = value
        if home:
            self.spaces[home] = home.__name__, ""
        if isinstance(value, types.FunctionType):
            self.names.update(name for code in codes_in(value) for name in code.co_names)
            for part in [vars(value).get("__wrapped__"), *map(_contents, value.__closure__ or ())]:
                self.visit(part)
        elif isinstance(value, type) and home:
            if "<" not in value.__qualname__:
                self.spaces[value] = home.__name__, value.__qualname__ + "."
            for part in [*value.__bases__, *vars(value).values()]:
                self.visit(part)

    def mentioned(self) -> dict[tuple[str, str], Any]:
        found: dict[tuple[str, str], Any] = {}
        while True:
            size = len(self._seen)
            for name in self.names & sys.modules.keys():  # imported inside a function
                self.visit(sys.modules[name])
            for space, (module, prefix) in list(self.spaces.items()):
                for name in sorted(self.names & vars(space).keys()):
                    self.visit(value := vars(space)[name])
                    is_code = isinstance(value, types.ModuleType) or (prefix and hasattr(type(value), "__get__"))
                    if not is_code and not name.startswith("__"):
                        found[module, prefix + name] = value
            if len(self._seen) == size:
                return dict(sorted(found.items(), key=lambda item: item[0]))


def _wraps(value: Any, name: str) -> bool:
    wrappers = staticmethod, classmethod, property, types.MethodType, functools.partial, functools.cached_property
    return isinstance(value, (*wrappers, CACHED_FUNCTION)) and hasattr(value, name)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def capture(by_value: Iterable[types.FunctionType], by_name: Iterable[Any]) -> list[tuple[Setting, Any]]:
    """Each setting, with its value."""
    walk = _Walk()
    for function in by_value:
        walk.visit(function, by_value=True)
    for named in by_name:
        walk.visit(named)
    settings: dict[int, tuple[Setting, Any]] = {}
    for place, value in walk.mentioned().items():
        if id(value) not in settings and (pickled := _pickled(value)):
            settings[id(value)] = Setting([], pickled), value
        if id(value) in settings:
            settings[id(value)][0].places.append(place)
    return list(settings.values())


def apply(settings: Iterable[Setting]) -> None:
    for places, pickled in settings:
        value = _ABSENT
        for module, dotted in places:
            *steps, name = dotted.split(".")
            try:
                space = functools.reduce(getattr, steps, importlib.import_module(module))
            except (ImportError, AttributeError):  # the job mentions the name, but has no way to reach it
                continue
            if name not in vars(space) or _pickled(vars(space)[name]) != pickled:
                value = pickle.loads(pickled) if value is _ABSENT else value
                setattr(space, name, value)
