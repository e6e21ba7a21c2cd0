"""Whose an object is, and where in a module it lies."""

import sys
import types
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from .._encoding.class_table import is_at_its_name
from . import definitions
from .module_origins import is_python_made
from .object_paths import CACHED_FUNCTION, ObjectPath, Search
from .reducers import is_holder
from .namespaces import Spaces

_DEEPEST_NAME = 4  # steps, as in helper.SERVICE.client.options.limits


class Homes:
    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self._users: dict[type, bool] = {}

    def is_users(self, kind: type) -> bool:
        """Whether the user's code made this class."""
        if kind not in self._users:
            home = self._spaces.named(kind.__module__)
            self._users[kind] = is_python_made(kind) and (home is None or not home.is_library)
        return self._users[kind]

    def is_librarys(self, definition: Any) -> bool:
        home = self._spaces.named(definition.__module__)
        return home is not None and home.is_library and is_at_its_name(definition)

    def of_class(self, cls: type) -> ObjectPath | None:
        home = self._spaces.named(cls.__module__)
        if home is None or not (home.is_importable or home.is_library):
            return None
        if is_at_its_name(cls):
            return self._imported(
                ObjectPath(home.name, tuple(("variable", name) for name in cls.__qualname__.split(".")))
            )
        return self._imported(self._classes.find(cls))

    def of_instance(self, value: Any) -> ObjectPath | None:
        """For one that has a name, and is not just an item among many."""
        return self._imported(self._named.find(value))

    def of_anything(self, value: Any) -> ObjectPath | None:
        return self._imported(self._everything.find(value))

    def in_a_library(self, value: Any) -> ObjectPath | None:
        return self._libraries.find(value)

    def search(self, roots: Iterable[tuple[str, dict[str, Any]]]) -> Search:
        return Search(roots, self._is_open)

    def _imported(self, place: ObjectPath | None) -> ObjectPath | None:
        if place and (home := self._spaces.named(place.module)):
            self._spaces.require(home)
        return place

    def _is_open(self, value: Any) -> bool:
        kind = type(value)
        if issubclass(kind, type):
            return not self.is_librarys(value)
        return self.is_users(kind) or is_holder(kind) or kind in (types.FunctionType, CACHED_FUNCTION)

    @cached_property
    def _modules(self) -> list[tuple[str, dict[str, Any]]]:
        """In the order in which their imports ended, so the module that made an object comes before its users."""
        return [(space.name, space.namespace) for space in self._spaces.importable()]

    @cached_property
    def _everything(self) -> Search:
        return self.search(self._modules)

    @cached_property
    def _named(self) -> Search:
        def is_open(value: Any) -> bool:
            return self.is_users(value if isinstance(value, type) else type(value)) and not is_holder(type(value))

        return Search(self._modules, is_open, _DEEPEST_NAME)

    @cached_property
    def _classes(self) -> Search:
        def is_open(value: Any) -> bool:
            return self._is_open(value) if issubclass(type(value), type) else definitions.are_classes(value)

        return Search(self._modules, is_open)

    @cached_property
    def _libraries(self) -> Search:
        spaces = filter(None, map(self._spaces.named, list(sys.modules)))
        return Search([(space.name, space.namespace) for space in spaces if space.is_library], lambda value: False)
