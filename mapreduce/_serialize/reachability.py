"""Work out which globals, subclasses and modules the user's functions can reach.

A global is *required* if bytecode loads it by name, as in `LIMIT` or `helper.LIMIT`. If it cannot be sent, the job is
refused. A global is *optional* if code only might look it up, and then it is sent if it can be.

A namespace is sent *whole* when code can look up any name in it: through `globals()` or `eval`, or because the module
is imported inside a function, or is passed around as a value. Its globals are required where required code uses their
names as attributes of anything, and are otherwise optional.
"""

import builtins
import sys
import types
from contextlib import suppress

from . import bytecode, module_origins
from .namespaces import Namespace, Namespaces

# Each process has its own values for these, so they are never sent.
_PROCESS_LOCAL_NAMES = frozenset(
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

Global = tuple[Namespace, str]


class ReachableGlobals:
    """Collects what the functions that have been pickled so far can reach."""

    def __init__(self, namespaces: Namespaces) -> None:
        self._namespaces = namespaces
        self.is_required = True  # False while the pickler is adding what the job only might use
        self.imports: set[str] = set()  # modules that functions import when they are called
        self.assigned: set[tuple[str, str]] = set()  # the module and name of each global that required code assigns
        self._required_attributes: set[str] = set()  # the attribute names that required code uses
        self._optional_attributes: set[str] = set()
        self._optional_globals: list[Global] = []
        self._libraries: dict[Namespace, None] = {}  # an ordered set
        self._whole: dict[Namespace, bool] = {}  # with whether `take_whole_namespaces` has returned each
        self._taken_submodules: set[str] = set()

    def note_module(self, namespace: Namespace) -> None:
        """Note that the job holds a module."""
        if namespace.is_library:
            self._libraries[namespace] = None

    def add_whole_namespace(self, namespace: Namespace) -> None:
        """Note that the job holds a module, and may look up any of its names."""
        self.note_module(namespace)
        if not namespace.is_library:
            self._namespaces.require_import(namespace)
            self._whole.setdefault(namespace, False)

    def add_optional_globals(self, namespace: Namespace, names: list[str]) -> None:
        """Note globals that the job might look up, so that they are sent if they can be."""
        self._optional_globals += [(namespace, name) for name in names]

    def add_function(self, function: types.FunctionType, namespace: Namespace) -> list[Global]:
        """Return the globals that a function loads by name. Those that it might use are kept for `unsent_globals`."""
        docstring = None
        if type(function.__doc__) is str:
            docstring = function.__doc__
        mentions = bytecode.mentions_of(function.__code__, docstring)
        if "<" not in function.__code__.co_qualname:  # a lambda or a closure does without the import of its module
            self._namespaces.require_import(namespace)
        if self.is_required:
            self._required_attributes |= mentions.attributes
            self.assigned.update((namespace.name, name) for name in mentions.assigned)
        else:
            self._optional_attributes |= mentions.attributes
        for module in mentions.modules:
            self._add_mentioned_module(module, namespace)
        # If we missed a look-up by a word in a string, a module would silently give the value from its import.
        # A script would raise an error, so there only pandas' explicit "@name" counts.
        for word in mentions.words:
            name = word.removeprefix("@")
            if (namespace.is_importable or word.startswith("@")) and name in namespace.variables:
                self._optional_globals.append((namespace, name))
        loaded = dict.fromkeys(entry for chain in mentions.chains for entry in self._follow_chain(namespace, chain))
        return [(owner, name) for owner, name in loaded if name not in _PROCESS_LOCAL_NAMES]

    def _follow_chain(self, namespace: Namespace, chain: tuple[str, ...]) -> list[Global]:
        """Return the globals that an expression such as `package.helper.LIMIT` loads from the user's namespaces."""
        if chain[0] not in namespace.variables and hasattr(builtins, chain[0]):
            return []
        loaded = []
        for name in chain:
            loaded.append((namespace, name))
            is_absent_attribute = len(loaded) > 1 and name not in namespace.variables
            if is_absent_attribute and (name.startswith("__") or "__getattr__" in namespace.variables):
                break  # as with `helper.__dict__`, anything in the module may be used
            value = namespace.variables.get(name)
            if not issubclass(type(value), types.ModuleType):
                return loaded
            namespace = self._namespaces.of_module(value)
            if namespace.is_library:
                return loaded
        self.add_whole_namespace(namespace)
        return loaded

    def _add_mentioned_module(self, name: str, importer: Namespace) -> None:
        if name == bytecode.OWN_MODULE:
            self.add_whole_namespace(importer)
        elif name == bytecode.ANY_MODULE:
            for namespace in (importer, *self._namespaces.all_importable()):
                self.add_whole_namespace(namespace)
        else:
            from importlib.util import resolve_name

            with suppress(ImportError):
                self.add_import(resolve_name(name, importer.variables.get("__package__")))

    def add_import(self, name: str) -> None:
        """Note that the job will import the module with this absolute name, and so its parent packages too."""
        if name in self.imports:
            return
        self.imports.add(name)
        if namespace := self._namespaces.by_name(name):
            if not namespace.is_library:
                self.add_whole_namespace(namespace)
        elif (path := module_origins.locate(name)) and module_origins.is_user_file(path):
            self._add_imports_of_unloaded(name)
        if parent := name.rpartition(".")[0]:
            self.add_import(parent)

    def _add_imports_of_unloaded(self, name: str) -> None:
        """Add the modules that a module which the caller has not loaded imports, since it may read their globals."""
        from .cluster_modules import collect

        for path in collect({name}):
            module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            if namespace := self._namespaces.by_name(module):
                self.add_whole_namespace(namespace)

    def unsent_globals(self) -> list[Global]:
        """Return the globals that are still to be sent: only the required ones, as long as `is_required` is set."""
        candidates = [
            (namespace, name)
            for namespace in self._whole
            for name in namespace.variables
            if not self.is_required or name in self._required_attributes
        ]
        if not self.is_required:
            candidates += self._optional_globals
        return [
            (namespace, name)
            for namespace, name in candidates
            if name not in namespace.sent and name not in _PROCESS_LOCAL_NAMES
        ]

    def lists_subclasses(self) -> bool:
        """Return whether any of the code uses `__subclasses__`."""
        return "__subclasses__" in self._required_attributes or "__subclasses__" in self._optional_attributes

    def unsent_subclasses(self, sent: list[type]) -> list[type]:
        """Return the other classes that code could find by calling `__subclasses__` on those that have been sent."""
        if not self.lists_subclasses():
            return []
        sent_ids = set(map(id, sent))
        subclasses: list[type] = []
        for cls in sent:
            subclasses += type.__subclasses__(cls)
        return [cls for cls in subclasses if id(cls) not in sent_ids]

    def library_names(self) -> set[str]:
        """Return the libraries that the code holds, and the modules that it imports."""
        return {namespace.name for namespace in self._libraries} | self.imports

    def take_whole_namespaces(self) -> list[Namespace]:
        """Return the namespaces that are sent whole, except those that an earlier call has returned."""
        untaken = [namespace for namespace, is_taken in self._whole.items() if not is_taken]
        self._whole = dict.fromkeys(self._whole, True)
        return untaken

    def take_submodules(self) -> list[str]:
        """Return the libraries' submodules that workers must import, except those that an earlier call has returned.

        Importing `xml` does not import `xml.etree`, which code may still use as an attribute of `xml`.
        """
        attributes = sorted(self._required_attributes | self._optional_attributes)
        packages = [namespace.name for namespace in self._libraries]
        untaken = []
        for package in packages:  # the list grows on the way
            for attribute in attributes:
                name = f"{package}.{attribute}"
                module = sys.modules.get(name)
                if module is not None and name not in packages and "__spec__" in module_origins.globals_of(module):
                    packages.append(name)
                    if name not in self._taken_submodules:
                        untaken.append(name)
        self._taken_submodules.update(untaken)
        return untaken
