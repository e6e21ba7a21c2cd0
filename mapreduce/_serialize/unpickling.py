"""Load a bundle in a worker: import its modules, apply its settings, and unpickle its code and data."""

import builtins
import gc
import importlib
import linecache
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any, BinaryIO, NamedTuple

from .._encoding import key_types
from .._encoding.class_table import ClassTable
from .._os import user_code
from .._os.environment import ProcessEnvironment
from . import module_origins, open_files, settings
from .bundle_format import BundleTable, Namespace
from .import_hooks import ImportWatcher
from .rebuild import Rebuilder, check_opened
from .rng import RngStart, TaskRngs


class LoadedBundle(NamedTuple):
    """A bundle, as objects of this process."""

    payload: Any  # a Job, or a Pool's `setup`
    classes: ClassTable
    streams: TaskRngs
    check: Callable[[], None]  # raises if a task has not run on the caller's code and data


class _Script(types.ModuleType):
    """multiprocessing would run a main module's file in each process that map spawns."""

    __file__ = property(lambda self: None)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, arrival: Rebuilder, buffers: list[memoryview]) -> None:
        super().__init__(file, buffers=buffers)
        self._arrival = arrival

    def find_class(self, module: str, name: str) -> Any:
        owner, _, method = name.partition(".")
        if method and (module, owner) == (Rebuilder.__module__, Rebuilder.__name__):
            return getattr(self._arrival, method)
        if module == "posix" and hasattr(os, name):  # after `from os import stat`; a cached job's `os` reports its use
            module = "os"
        return super().find_class(module, name)


class BundleLoader:
    """Loads one bundle, and holds its modules and settings until `release`."""

    def __init__(self, path: str, table: BundleTable, pool_classes: dict[int, type], reserved: Sequence[Any]) -> None:
        """`pool_classes` and the `reserved` instances are those that a Pool's `setup` has left in this process."""
        self._path, self.table = path, table
        classes = {number: pool_classes[in_pool] for number, in_pool in table.pool_classes.items()}
        self.arrival = Rebuilder(classes, reserved)
        self._undo = ExitStack()
        self.modules_imported: set[str] = set()  # by the bundle's imports, also indirectly

    def load(
        self,
        surroundings: ProcessEnvironment,
        of_caller: bool,
        began: float,
        generators: Iterable[tuple[Any, RngStart]],
    ) -> LoadedBundle:
        """Load the bundle of a job that `began` then. Tasks get random streams from the `generators` too.

        `of_caller` says that the surroundings already have whatever importing the job's modules does to them.
        """
        table, arrival, watcher = self.table, self.arrival, ImportWatcher()
        surroundings.enter()
        sys.argv[:] = table.argv
        self._make_modules(of_caller)
        if of_caller and table.imports:
            surroundings.enter()
        if table.default_connection is not None and self.modules_imported:
            from .databases import check_default_connection

            check_default_connection(table.default_connection)
        arrival.find_own(table.own, table.remade, table.twins)
        self._undo.enter_context(settings.apply(table.settings))
        linecache.cache.update(table.cells)  # type: ignore[arg-type]
        with open(self._path, "rb") as file:
            unpickler = _Unpickler(file, arrival, _mapped(file, table.buffers))
            with user_code.running():
                for _ in range(table.pickles - 1):
                    unpickler.load()
                payload, classes, sentinels, reached = unpickler.load()
        arrival.done()
        if table.lists_subclasses:
            key_types.forget_classes()
            gc.collect()  # an earlier job's script may have left its classes there
        unchecked = arrival.opened_later

        def check() -> None:
            watcher.check(began)
            unchecked[:] = [own for own in unchecked if not check_opened(own)]

        return LoadedBundle(payload, ClassTable(classes, sentinels), TaskRngs(table.chance, reached, generators), check)

    def release(self) -> None:
        """Take the bundle's scripts out of `sys.modules`, so that their data and open files can be freed."""
        self._undo.close()

    def _make_modules(self, is_local: bool) -> None:
        spaces = self.table.spaces
        made = [_new_module(space) for space in spaces]
        listed: dict[str, types.ModuleType] = {}
        for space, module in zip(spaces, made, strict=True):
            if space.how == "list":
                listed.setdefault(space.name, module)
        for name, module in listed.items():
            self._undo.callback(_put_back, name, sys.modules.get(name))
            sys.modules[name] = module
        known = set(sys.modules)
        with open_files.repeating_imports(self.table.shared_files, is_local) if self.table.imports else nullcontext():
            for name in self.table.imports:
                self.arrival.announce(f"the module {name}")
                with user_code.running():
                    importlib.import_module(name)
        self.modules_imported = sys.modules.keys() - known
        for space, module in zip(spaces, made, strict=True):
            is_imported = space.how in ("import", "reuse")
            self.arrival.spaces.append(sys.modules.get(space.name, module) if is_imported else module)


def _put_back(name: str, module: types.ModuleType | None) -> None:
    sys.modules.pop(name, None)
    if module is not None:
        sys.modules[name] = module


def _new_module(space: Namespace) -> types.ModuleType:
    module = (_Script if space.name in module_origins.MAIN_NAMES else types.ModuleType)(space.name)
    vars(module).update(__package__=space.package, __builtins__=vars(builtins))
    if space.file is not None:
        vars(module)["__file__"] = space.file
    return module


def _mapped(file: BinaryIO, spans: list[tuple[int, int]]) -> list[memoryview]:
    """All workers share these pages, until one writes to its own."""
    if not spans:
        return []
    import mmap

    whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return [whole[start:end] for start, end in spans]
