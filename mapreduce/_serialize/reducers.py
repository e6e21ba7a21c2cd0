"""How data is taken apart for the bundle, and whether it can be."""

import collections
import copyreg
import functools
import pickle
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable
from typing import Any

from . import arrays, structs
from .module_origins import globals_of, is_library
from .object_paths import CACHED_FUNCTION

LOCKS: dict[type, Any] = {type(make()): make for make in (threading.Lock, threading.RLock, threading.Condition)}
CODE = (types.FunctionType, types.ModuleType, types.CodeType, types.CellType, type, CACHED_FUNCTION)

# What only holds other things. Its parts travel, or do not, one by one.
_HOLDERS = (
    *(dict, list, tuple, set, frozenset, collections.deque, collections.ChainMap),
    *(collections.UserDict, collections.UserList, types.SimpleNamespace, types.MappingProxyType),
    *(types.MethodType, types.BuiltinMethodType, functools.partial, functools.partialmethod),
    *(functools.cached_property, functools.singledispatchmethod, property, staticmethod, classmethod),
)
_REDUCERS: dict[type, Callable[[Any], Any]] = {
    types.MethodType: lambda it: (type(it), (it.__func__, it.__self__)),
    staticmethod: lambda it: (type(it), (it.__func__,)),
    classmethod: lambda it: (type(it), (it.__func__,)),
    functools.cached_property: lambda it: (type(it), (it.func,), {"attrname": it.attrname}),
    functools.singledispatchmethod: lambda it: (type(it), (it.func,), {"dispatcher": it.dispatcher}),
    typing.NewType: lambda it: (type(it), (it.__qualname__, it.__supertype__), {"__module__": it.__module__}),
    weakref.WeakKeyDictionary: lambda it: (type(it), (dict(it),)),
    weakref.WeakValueDictionary: lambda it: (type(it), (dict(it),)),
    weakref.ref: lambda it: (type(it), (it(),)) if it() is not None else _refuse("its object is gone"),
}


def _refuse(why: str) -> Any:
    raise TypeError(why)


def is_holder(kind: type) -> bool:
    ours = str(kind.__module__).startswith("mapreduce.")
    return issubclass(kind, _HOLDERS) or ours or (kind.__module__, kind.__name__) == ("argparse", "Namespace")


class Reducers:
    def __init__(self) -> None:
        self._names: dict[str, dict[int, str]] = {}

    def _name_in(self, module: str, value: Any) -> str | None:
        if module not in self._names:
            namespace = globals_of(sys.modules.get(module))
            variables = list(namespace.items()) if is_library(namespace) else []
            self._names[module] = {id(found): name for name, found in variables if name != "_"}
        return self._names[module].get(id(value))

    def library_constant(self, value: Any) -> tuple[str, str] | None:
        """Where a library keeps an object whose identity is what matters, such as a sentinel or os.environ."""
        kind = type(value)
        for module in list(sys.modules) if kind is object else [str(kind.__module__)]:
            name = self._name_in(module, value)
            if name and (module.partition(".")[0] in sys.stdlib_module_names or not globals_of(value)):
                return module, name
        return None

    def reduce(self, value: Any) -> Any:
        """As `__reduce__`, but a name is only ever a library's. Raises if the value cannot be pickled."""
        try:
            return self._reduce(value)
        except Exception:
            import cloudpickle  # which knows properties, views, type variables and the like

            if type(value) not in cloudpickle.Pickler.dispatch_table:
                raise
            return cloudpickle.Pickler.dispatch_table[type(value)](value)

    def _reduce(self, value: Any) -> Any:
        kind = type(value)
        if reducer := _REDUCERS.get(kind) or copyreg.dispatch_table.get(kind):
            reduced = reducer(value)
        elif isinstance(value, getattr(sys.modules.get("random"), "SystemRandom", ())):
            reduced = kind, ()
        elif isinstance(value, getattr(sys.modules.get("ctypes"), "CDLL", ())):
            reduced = _refuse("a loaded library is an address in one process")
        else:
            reduced = arrays.reduce_mapped(value) or structs.reduce_codec(value) or value.__reduce_ex__(5)
        if isinstance(reduced, str):
            if not is_library(globals_of(sys.modules.get(getattr(value, "__module__", None) or kind.__module__))):
                _refuse(f"a {kind.__name__} is pickled by its name alone")
            pickle.dumps(value, 5)
        return reduced


class Nowhere:
    def write(self, data: Any) -> None:
        pass


class _Trial(pickle.Pickler):
    def __init__(self, reducers: Reducers, is_users: Callable[[type], bool]) -> None:
        super().__init__(Nowhere(), 5, buffer_callback=lambda buffer: None)
        self._reducers, self._is_users = reducers, is_users
        self.locks: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is tuple:
            return NotImplemented
        if kind in LOCKS:
            self.locks += [value, value._lock] if kind is threading.Condition else [value]
        elif not (
            issubclass(kind, CODE)
            or self._is_users(kind)
            or arrays.is_plain(value)
            or self._reducers.library_constant(value)
        ):
            reduced = self._reducers.reduce(value)
            if isinstance(reduced, str):
                return reduced
            # The rest goes as state, once the object is in the memo, or a cycle would never end.
            return (
                tuple,
                reduced[:2],
                [*reduced[2:3], *(list(items or ()) for items in reduced[3:5])],
                None,
                None,
                tuple,
            )
        return tuple, ()


class Trials:
    """Tries to pickle libraries' objects, up to the user's own inside them, which answer for themselves.

    One memo serves all trials that pass, so that parts which they share are looked at once.
    """

    def __init__(self, reducers: Reducers, is_users: Callable[[type], bool]) -> None:
        self._new = functools.partial(_Trial, reducers, is_users)
        self._trial: _Trial | None = None

    def locks_in(self, value: Any) -> list[Any]:
        """Raises if it holds anything else that cannot be pickled."""
        trial, self._trial = self._trial or self._new(), None
        trial.dump(value)
        self._trial = None if trial.locks else trial
        return trial.locks

    def passes(self, value: Any) -> bool:
        try:
            return not self.locks_in(value)
        except Exception:
            return False
