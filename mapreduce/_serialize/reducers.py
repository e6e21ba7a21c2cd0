"""Take data apart for pickling, as `__reduce__` does, and test beforehand whether a value can be pickled."""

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

from . import arrays
from .module_origins import globals_of, is_library
from .object_paths import CACHED_FUNCTION
from .unpicklable import LOCK_FACTORIES

Reduction = tuple[Any, ...]  # as `__reduce__` returns it

CODE_TYPES = (types.FunctionType, types.ModuleType, types.CodeType, types.CellType, type, CACHED_FUNCTION)
_CONTAINER_TYPES = (
    *(dict, list, tuple, set, frozenset, collections.deque, collections.ChainMap),
    *(collections.UserDict, collections.UserList, types.SimpleNamespace, types.MappingProxyType),
    *(types.MethodType, types.BuiltinMethodType, functools.partial, functools.partialmethod),
    *(functools.cached_property, functools.singledispatchmethod, property, staticmethod, classmethod),
)
_MSGSPEC_MODULES = ("msgspec", "msgspec.json", "msgspec.msgpack")


def _reduce_weak_reference(reference: Any) -> Reduction:
    if reference() is None:
        raise TypeError("its object is gone")
    return type(reference), (reference(),)


_REDUCERS: dict[type, Callable[[Any], Reduction]] = {
    types.MethodType: lambda method: (type(method), (method.__func__, method.__self__)),
    staticmethod: lambda method: (type(method), (method.__func__,)),
    classmethod: lambda method: (type(method), (method.__func__,)),
    functools.cached_property: lambda cached: (type(cached), (cached.func,), {"attrname": cached.attrname}),
    functools.singledispatchmethod: lambda method: (type(method), (method.func,), {"dispatcher": method.dispatcher}),
    typing.NewType: lambda new: (type(new), (new.__qualname__, new.__supertype__), {"__module__": new.__module__}),
    weakref.WeakKeyDictionary: lambda mapping: (type(mapping), (dict(mapping),)),
    weakref.WeakValueDictionary: lambda mapping: (type(mapping), (dict(mapping),)),
    weakref.ref: _reduce_weak_reference,
}


def is_container(kind: type) -> bool:
    """Return whether a type's instances only hold other objects, so that each of those can be judged by itself."""
    is_ours = str(kind.__module__).startswith("mapreduce.")
    is_parsed_arguments = (kind.__module__, kind.__name__) == ("argparse", "Namespace")
    return issubclass(kind, _CONTAINER_TYPES) or is_ours or is_parsed_arguments


class DataReducer:
    """Reduces objects other than code, including many that plain pickle refuses."""

    def __init__(self) -> None:
        self._global_names: dict[str, dict[int, str]] = {}  # for each library's module, by the ids of the values

    def _name_in(self, module: str, value: object) -> str | None:
        if module not in self._global_names:
            variables = globals_of(sys.modules.get(module))
            items = []
            if is_library(variables):
                items = list(variables.items())
            self._global_names[module] = {id(variable): name for name, variable in items if name != "_"}
        return self._global_names[module].get(id(value))

    def find_library_constant(self, value: object) -> tuple[str, str] | None:
        """Return the module and name of a library's object whose identity matters, such as a sentinel or os.environ."""
        kind = type(value)
        modules = list(sys.modules) if kind is object else [str(kind.__module__)]
        for module in modules:
            name = self._name_in(module, value)
            if name and (module.partition(".")[0] in sys.stdlib_module_names or not globals_of(value)):
                return module, name
        return None

    def reduce(self, value: object) -> Any:
        """Return what `__reduce__` would, or raise if the value cannot be pickled. Only a library's goes by name."""
        try:
            return self._reduce(value)
        except Exception:
            import cloudpickle  # which knows properties, views, type variables and the like

            if type(value) not in cloudpickle.Pickler.dispatch_table:
                raise
            return cloudpickle.Pickler.dispatch_table[type(value)](value)

    def _reduce(self, value: object) -> Reduction | str:
        kind = type(value)
        reduction: Reduction | str
        if reducer := _REDUCERS.get(kind) or copyreg.dispatch_table.get(kind):
            reduction = reducer(value)
        elif isinstance(value, getattr(sys.modules.get("random"), "SystemRandom", ())):
            reduction = kind, ()
        elif isinstance(value, getattr(sys.modules.get("ctypes"), "CDLL", ())):
            raise TypeError("a loaded library is an address in one process")
        elif kind.__module__ in _MSGSPEC_MODULES:
            from .structs import reduce_codec

            reduction = reduce_codec(value) or value.__reduce_ex__(5)
        else:
            reduction = arrays.reduce_memmap(value) or value.__reduce_ex__(5)
        if isinstance(reduction, str):
            module = getattr(value, "__module__", None) or kind.__module__
            if not is_library(globals_of(sys.modules.get(module))):
                raise TypeError(f"a {kind.__name__} is pickled by its name alone")
            pickle.dumps(value, 5)  # raises if the name does not lead to the value
        return reduction


class NullFile:
    """Discards what is written to it."""

    def write(self, data: object) -> None:
        pass


class _LockFinder(pickle.Pickler):
    """Pickles a value to nowhere, and lists the locks in it. Its output could not be loaded."""

    def __init__(self, reducer: DataReducer, is_user_class: Callable[[type], bool]) -> None:
        super().__init__(NullFile(), 5, buffer_callback=lambda buffer: None)
        self._reducer = reducer
        self._is_user_class = is_user_class
        self.locks: list[object] = []

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is tuple:  # which serves as the callable of every reduction below
            return NotImplemented
        if kind in LOCK_FACTORIES:
            self.locks.append(value)
            if kind is threading.Condition:
                self.locks.append(value._lock)
            return tuple, ()
        if (
            issubclass(kind, CODE_TYPES)
            or self._is_user_class(kind)
            or arrays.is_raw_array(value)
            or self._reducer.find_library_constant(value)
        ):
            return tuple, ()
        reduction = self._reducer.reduce(value)
        if isinstance(reduction, str):
            return reduction
        # The rest is pickled as state, once the object is in the memo. Otherwise a cycle would never end.
        state = [*reduction[2:3], *(list(items or ()) for items in reduction[3:5])]
        return tuple, reduction[:2], state, None, None, tuple


class TrialPickler:
    """Tests whether values can be pickled. It stops at code and at the user's instances, which are judged separately.

    All trials that pass share one memo, so the parts that they have in common are looked at once.
    """

    def __init__(self, reducer: DataReducer, is_user_class: Callable[[type], bool]) -> None:
        self._new_finder = functools.partial(_LockFinder, reducer, is_user_class)
        self._clean_finder: _LockFinder | None = None  # whose memo holds only what has passed

    def locks_in(self, value: object) -> list[object]:
        """Return the locks inside a value. Raise if it holds anything else that cannot be pickled."""
        finder = self._clean_finder or self._new_finder()
        self._clean_finder = None
        finder.dump(value)
        if not finder.locks:
            self._clean_finder = finder
        return finder.locks

    def can_pickle(self, value: object) -> bool:
        """Return whether a value can be pickled, and holds no lock."""
        try:
            return not self.locks_in(value)
        except Exception:
            return False
