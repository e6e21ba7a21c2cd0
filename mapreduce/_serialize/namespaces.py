"""Keep track of the modules and scripts that the pickler has met, and find objects in them."""

import os
import sys
import types
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from .._encoding.class_table import is_found_by_name
from .module_origins import MAIN_NAMES, globals_of, is_library, is_python_made, locate
from .object_paths import CACHED_FUNCTION, ObjectPath, PathSearch
from .reducers import is_container

_LONGEST_INSTANCE_NAME = 4  # in steps, as in helper.SERVICE.client.options.limits


class Namespace:
    """Holds the globals of a module, a script or code that was compiled at run time, and how workers get them."""

    def __init__(self, variables: dict[str, Any], *, is_running: bool, is_of_module: bool) -> None:
        self.variables = variables
        self.name = str(variables.get("__name__"))
        self.is_in_sys_modules = globals_of(sys.modules.get(self.name)) is variables
        # doctest runs the user's code in a copy of a library's globals.
        self.is_library = is_library(variables) and (self.is_in_sys_modules or is_of_module)
        # Whether it is a module of the user's that a worker can import. One whose import is still running is not,
        # because importing it would start this job again.
        self.is_importable = (
            not self.is_library and self.is_in_sys_modules and not is_running and self._is_found_by_name()
        )
        self.will_be_imported = False
        self.number: int | None = None  # given once the bundle refers to it
        self.sent: set[str] = set()  # the names of the globals that are in the bundle

    def _is_found_by_name(self) -> bool:
        """Return whether importing its name in a fresh process would run the same file."""
        if self.name in MAIN_NAMES or self.variables.get("__spec__") is None:
            return False
        location = locate(self.name)
        path = self.variables.get("__file__")
        return location is not None and (path is None or os.path.realpath(location) == os.path.realpath(path))


class Namespaces:
    """Holds one `Namespace` for each dict of globals, and tells the user's definitions from those of libraries."""

    def __init__(self) -> None:
        self.used: list[Namespace] = []  # those that the bundle refers to, by number
        self._by_id: dict[int, Namespace] = {}
        self._running = _ids_of_running_modules()
        self._is_user_class: dict[type, bool] = {}

    def of_globals(self, variables: dict[str, Any], is_of_module: bool = False) -> Namespace:
        """Return the namespace that has these globals."""
        key = id(variables)
        if key not in self._by_id:
            self._by_id[key] = Namespace(variables, is_running=key in self._running, is_of_module=is_of_module)
        return self._by_id[key]

    def of_module(self, module: object) -> Namespace:
        """Return the namespace of a module object, which need not be in `sys.modules`."""
        return self.of_globals(globals_of(module), is_of_module=True)

    def by_name(self, name: object) -> Namespace | None:
        """Return the namespace of the imported module that has this name, if there is one."""
        module = None
        if isinstance(name, str):
            module = sys.modules.get(name)
        if isinstance(module, types.ModuleType):
            return self.of_module(module)
        return None

    def number_of(self, namespace: Namespace) -> int:
        """Return the number by which the bundle refers to a namespace, and give it one if it has none."""
        if namespace.number is None:
            namespace.number = len(self.used)
            self.used.append(namespace)
        return namespace.number

    def require_import(self, namespace: Namespace) -> None:
        """Put a namespace into the bundle, and have workers import its module if they can."""
        self.number_of(namespace)
        namespace.will_be_imported = namespace.is_importable

    def all_importable(self) -> list[Namespace]:
        """Return the user's importable modules that the caller has loaded, in the order in which the imports ended."""
        loaded = map(globals_of, list(sys.modules.values()))
        namespaces = (self.of_globals(variables) for variables in loaded if variables and not is_library(variables))
        return [namespace for namespace in namespaces if namespace.is_importable]

    def is_user_class(self, cls: type) -> bool:
        """Return whether the user's code made this class."""
        if cls not in self._is_user_class:
            namespace = self.by_name(cls.__module__)
            self._is_user_class[cls] = is_python_made(cls) and (namespace is None or not namespace.is_library)
        return self._is_user_class[cls]

    def is_library_definition(self, definition: Any) -> bool:
        """Return whether a function or class can be found in a library under its own name."""
        namespace = self.by_name(definition.__module__)
        return namespace is not None and namespace.is_library and is_found_by_name(definition)


def _ids_of_running_modules() -> set[int]:
    """Return the ids of the globals of the modules whose top-level code is on this thread's stack."""
    ids = set()
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "<module>":
            ids.add(id(frame.f_globals))
        frame = frame.f_back
    return ids


class ObjectLocator:
    """Finds the path at which a worker's imports will have made the counterpart of an object.

    Finding an object in one of the user's modules also has workers import that module.
    """

    def __init__(self, namespaces: Namespaces) -> None:
        self._namespaces = namespaces

    def path_of_class(self, cls: type) -> ObjectPath | None:
        """Return the path of a class, or None if no import makes it."""
        namespace = self._namespaces.by_name(cls.__module__)
        if namespace is None or not (namespace.is_importable or namespace.is_library):
            return None
        if is_found_by_name(cls):
            steps = tuple(("variable", name) for name in cls.__qualname__.split("."))
            return self._require_import(ObjectPath(namespace.name, steps))
        return self._require_import(self._class_search.find(cls))

    def path_of_named_instance(self, value: object) -> ObjectPath | None:
        """Return the path of an instance that has a dotted name, and is not merely an item in a container."""
        return self._require_import(self._instance_search.find(value))

    def path_in_user_modules(self, value: object) -> ObjectPath | None:
        """Return the path of an object that one of the user's modules holds, at any depth."""
        return self._require_import(self._full_search.find(value))

    def path_in_libraries(self, value: object) -> ObjectPath | None:
        """Return the path of an object that is a global of a library."""
        return self._library_search.find(value)

    def search_from(self, roots: Iterable[tuple[str, dict[str, Any]]]) -> PathSearch:
        """Return a search through these named dicts, and through the containers and user's objects in them."""
        return PathSearch(roots, self._may_enter)

    def _require_import(self, path: ObjectPath | None) -> ObjectPath | None:
        if path and (namespace := self._namespaces.by_name(path.module)):
            self._namespaces.require_import(namespace)
        return path

    def _may_enter(self, value: object) -> bool:
        kind = type(value)
        if issubclass(kind, type):
            return not self._namespaces.is_library_definition(value)
        is_function = kind in (types.FunctionType, CACHED_FUNCTION)
        return self._namespaces.is_user_class(kind) or is_container(kind) or is_function

    @cached_property
    def _user_modules(self) -> list[tuple[str, dict[str, Any]]]:
        """Return the roots to search. The module that made an object comes before those that imported it from there."""
        return [(namespace.name, namespace.variables) for namespace in self._namespaces.all_importable()]

    @cached_property
    def _full_search(self) -> PathSearch:
        return self.search_from(self._user_modules)

    @cached_property
    def _instance_search(self) -> PathSearch:
        def may_enter(value: object) -> bool:
            cls = value if isinstance(value, type) else type(value)
            return self._namespaces.is_user_class(cls) and not is_container(type(value))

        return PathSearch(self._user_modules, may_enter, max_depth=_LONGEST_INSTANCE_NAME)

    @cached_property
    def _class_search(self) -> PathSearch:
        def may_enter(value: object) -> bool:
            if issubclass(type(value), type):
                return self._may_enter(value)
            return type(value) is tuple and all(isinstance(item, type) for item in value)  # such as `__bases__`

        return PathSearch(self._user_modules, may_enter)

    @cached_property
    def _library_search(self) -> PathSearch:
        namespaces = filter(None, map(self._namespaces.by_name, list(sys.modules)))
        roots = [(namespace.name, namespace.variables) for namespace in namespaces if namespace.is_library]
        return PathSearch(roots, may_enter=lambda value: False)
