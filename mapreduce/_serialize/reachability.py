"""Which globals the user's functions can get at."""

import builtins
import importlib.util
import sys
import types
from contextlib import suppress
from itertools import chain
from typing import Any

from . import bytecode, module_origins
from .namespaces import Space, Spaces

# What each process has of its own.
_LOCAL_NAMES = frozenset(
    [
        "__name__",
        "__file__",
        "__package__",
        "__path__",
        "__spec__",
        "__loader__",
        "__cached__",
        "__builtins__",
        "__warningregistry__",
        "__annotations__",
        "__annotate__",
        "__conditional_annotations__",
    ]
)

Name = tuple[Space, str]


class Reach:
    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self.needed = True  # or else the job only might use what is being pickled
        self.imports: set[str] = set()  # modules that functions import when they are called
        self.assigned: set[tuple[str, str]] = set()  # globals that the job's own functions set
        self._attributes: set[str] = set()
        self._loosely_used: set[str] = set()  # by code that the job only might call
        self._libraries: dict[Space, None] = {}
        self._whole: dict[Space, bool] = {}  # and whether it has been taken
        self._possible: list[Name] = []
        self._submodules: set[str] = set()

    def meet(self, space: Space) -> None:
        if space.is_library:
            self._libraries[space] = None

    def library_names(self) -> set[str]:
        """Return the libraries that the code so far holds, and the modules that it imports."""
        return {space.name for space in self._libraries} | self.imports

    def escape(self, space: Space) -> None:
        """Any of its names may be looked up."""
        self.meet(space)
        if not space.is_library:
            self._spaces.require(space)
            self._whole.setdefault(space, False)

    def names_of(self, function: types.FunctionType, space: Space) -> list[Name]:
        """The globals that it is sure to use. What it may use comes from `more_names`."""
        found = bytecode.mentions_of(function.__code__, function.__doc__ if type(function.__doc__) is str else None)
        if "<" not in function.__code__.co_qualname:  # a lambda or closure does without its module's import
            self._spaces.require(space)
        if self.needed:
            self._attributes |= found.attributes
            self.assigned.update((space.name, name) for name in found.assigned)
        else:
            self._loosely_used |= found.attributes
        for module in found.modules:
            self._import(module, space)
        # In a module, a look-up that we missed would find an old value. In a script it fails aloud.
        words = (word.removeprefix("@") for word in found.words if space.is_importable or word.startswith("@"))
        self._possible += [(space, word) for word in words if word in space.namespace]
        names = (name for steps in found.chains for name in self._follow(space, steps))
        return [(home, name) for home, name in dict.fromkeys(names) if name not in _LOCAL_NAMES]

    def may_use(self, space: Space, names: list[str]) -> None:
        """Note globals that the job might look up, so that they travel if they can."""
        self._possible += [(space, name) for name in names]

    def _follow(self, space: Space, steps: tuple[str, ...]) -> list[Name]:
        if steps[0] not in space.namespace and hasattr(builtins, steps[0]):
            return []
        names = []
        for name in steps:
            names.append((space, name))
            value = space.namespace.get(name)
            if (
                len(names) > 1
                and name not in space.namespace
                and (name[:2] == "__" or "__getattr__" in space.namespace)
            ):
                break
            if not issubclass(type(value), types.ModuleType):
                return names
            space = self._spaces.of_module(value)
            if space.is_library:
                return names
        self.escape(space)
        return names

    def _import(self, name: str, importer: Space) -> None:
        if name == bytecode.OWN_MODULE:
            self.escape(importer)
        elif name == bytecode.ANY_MODULE:
            for space in (importer, *self._spaces.importable()):
                self.escape(space)
        else:
            with suppress(ImportError):
                self.import_named(importlib.util.resolve_name(name, importer.namespace.get("__package__")))

    def import_named(self, name: str) -> None:
        if name in self.imports:
            return
        self.imports.add(name)
        parent = name.rpartition(".")[0]
        if space := self._spaces.named(name):
            if not space.is_library:
                self.escape(space)
        elif (path := module_origins.locate(name)) and module_origins.is_users(path):
            from .cluster_modules import collect

            # Workers will import it afresh, and it may read the modules that it imports in turn.
            for other in collect({name}):
                if loaded := self._spaces.named(other.removesuffix(".py").removesuffix("/__init__").replace("/", ".")):
                    self.escape(loaded)
        if parent:
            self.import_named(parent)

    def more_names(self) -> list[Name]:
        """Of the namespaces that go whole: the names that needed code uses as attributes, or else all."""
        names = [
            (space, n) for space in self._whole for n in space.namespace if not self.needed or n in self._attributes
        ]
        names += [] if self.needed else self._possible
        return [(space, name) for space, name in names if name not in space.bound and name not in _LOCAL_NAMES]

    def lists_subclasses(self) -> bool:
        return "__subclasses__" in self._attributes or "__subclasses__" in self._loosely_used

    def more_subclasses(self, classes: list[type]) -> list[type]:
        if not self.lists_subclasses():
            return []
        known = set(map(id, classes))
        below: list[type] = list(chain.from_iterable(map(type.__subclasses__, classes)))
        return [cls for cls in below if id(cls) not in known]

    def take_whole(self) -> list[Space]:
        fresh = [space for space, taken in self._whole.items() if not taken]
        self._whole = dict.fromkeys(self._whole, True)
        return fresh

    def take_submodules(self) -> list[str]:
        """Importing `xml` does not import `xml.etree`, which code then takes as an attribute."""
        attributes, found = sorted(self._attributes | self._loosely_used), []
        packages = [space.name for space in self._libraries]
        for package in packages:
            for name in (f"{package}.{attribute}" for attribute in attributes):
                module: Any = sys.modules.get(name)
                if module is not None and name not in packages and "__spec__" in module_origins.globals_of(module):
                    packages.append(name)
                    found.append(name)
        fresh = [name for name in found if name not in self._submodules]
        self._submodules.update(fresh)
        return fresh
