"""Load a bundle in a worker: import its modules, apply its settings, and unpickle its code and data."""

import builtins
import gc
import importlib
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, BinaryIO, NamedTuple

from .._encoding import key_types
from .._encoding.class_table import ClassTable
from .._os import user_code
from .._os.environment import ProcessEnvironment
from . import module_origins, settings
from .bundle_format import BundleTable, ModuleEntry
from .module_versions import MidJobEditDetector
from .rebuild import Rebuilder
from .rng import RngStart, TaskRngs


class LoadedBundle(NamedTuple):
    """Holds the content of a bundle, as objects of this process."""

    payload: Any  # a Job, or a Pool's `setup`
    classes: ClassTable
    streams: TaskRngs
    check: Callable[[], None]  # raises if a task has not run on the caller's code and data


class _ScriptModule(types.ModuleType):
    """Stands in for the caller's script, and hides its file, which multiprocessing would run in each new process."""

    __file__ = property(lambda self: None)


class _BundleUnpickler(pickle.Unpickler):
    """Binds the methods of `Rebuilder` that a pickle names to one instance."""

    def __init__(self, file: BinaryIO, rebuilder: Rebuilder, buffers: list[memoryview]) -> None:
        super().__init__(file, buffers=buffers)
        self._rebuilder = rebuilder

    def find_class(self, module: str, name: str) -> Any:
        owner, _, method = name.partition(".")
        if method and (module, owner) == (Rebuilder.__module__, Rebuilder.__name__):
            return getattr(self._rebuilder, method)
        # After `from os import stat`, take the function from `os`, where a cached job has one that reports its use.
        if module == "posix" and hasattr(os, name):
            module = "os"
        return super().find_class(module, name)


class BundleLoader:
    """Loads one bundle, and holds its modules and settings until `release`."""

    def __init__(
        self, path: str, table: BundleTable, pool_classes: dict[int, type], reserved: Sequence[object]
    ) -> None:
        """`pool_classes` and the `reserved` instances are those that a Pool's `setup` has left in this process."""
        self._path = path
        self.table = table
        numbered = {number: pool_classes[in_pool] for number, in_pool in table.pool_numbers.items()}
        self.rebuilder = Rebuilder(numbered, reserved)
        self._undo = ExitStack()
        self.modules_imported: set[str] = set()  # by the bundle's imports, also indirectly

    def load(
        self,
        environment: ProcessEnvironment,
        is_local: bool,
        job_began: float,
        generators: Iterable[tuple[Any, RngStart]],
    ) -> LoadedBundle:
        """Load the bundle. Tasks get random streams from these `generators` as well as from those in the bundle.

        `is_local` says that the environment is the caller's, and so already has whatever importing the job's modules
        does to it.
        """
        table = self.table
        watcher = MidJobEditDetector()
        environment.enter()
        sys.argv[:] = table.argv
        self._make_modules(is_local)
        if is_local and table.imports:
            environment.enter()
        if table.default_connection is not None and self.modules_imported:
            from .databases import check_default_connection

            check_default_connection(table.default_connection)
        self.rebuilder.find_counterparts(table.counterparts)
        check_late_objects = self.rebuilder.find_worker_objects(table.worker_objects, table.assigned_globals)
        self._undo.enter_context(settings.apply(table.settings))
        if table.notebook_cells:
            import linecache

            linecache.cache.update(table.notebook_cells)  # type: ignore[arg-type]
        with open(self._path, "rb") as file:
            unpickler = _BundleUnpickler(file, self.rebuilder, _map_buffers(file, table.buffers))
            with user_code.running():
                for _ in range(table.pickle_count - 1):
                    unpickler.load()
                payload, classes, sentinels, reached = unpickler.load()
        self.rebuilder.finish()
        if table.lists_subclasses:
            key_types.forget_classes()
            gc.collect()  # or `__subclasses__` would list the classes of an earlier job's script

        def check() -> None:
            watcher.check(job_began)
            if check_late_objects is not None:
                check_late_objects()

        return LoadedBundle(
            payload, ClassTable(classes, sentinels), TaskRngs(table.rng_seeds, reached, generators), check
        )

    def release(self) -> None:
        """Take the bundle's scripts out of `sys.modules`, so that their data and open files can be freed."""
        self._undo.close()

    def _make_modules(self, is_local: bool) -> None:
        """Give the rebuilder a module for each namespace. Scripts come first, since an import may look for them."""
        entries = self.table.modules
        empty_modules = [_new_module(entry) for entry in entries]
        registered: dict[str, types.ModuleType] = {}
        for entry, module in zip(entries, empty_modules, strict=True):
            if entry.source == "register":
                registered.setdefault(entry.name, module)
        for name, module in registered.items():
            self._undo.callback(_restore_module, name, sys.modules.get(name))
            sys.modules[name] = module
        protecting_files = self._protecting_files(is_local)
        loaded_before = set(sys.modules)
        with protecting_files:
            for name in self.table.imports:
                self.rebuilder.announce(f"the module {name}")
                with user_code.running():
                    importlib.import_module(name)
        self.modules_imported = sys.modules.keys() - loaded_before
        for entry, module in zip(entries, empty_modules, strict=True):
            if entry.source in ("import", "reuse"):
                module = sys.modules.get(entry.name, module)
            self.rebuilder.modules.append(module)

    def _protecting_files(self, is_local: bool) -> AbstractContextManager[None]:
        if not self.table.imports:
            return nullcontext()
        from .open_files import protecting_callers_files

        return protecting_callers_files(self.table.shared_files, is_local)


def _restore_module(name: str, module: types.ModuleType | None) -> None:
    sys.modules.pop(name, None)
    if module is not None:
        sys.modules[name] = module


def _new_module(entry: ModuleEntry) -> types.ModuleType:
    module_class = _ScriptModule if entry.name in module_origins.MAIN_NAMES else types.ModuleType
    module = module_class(entry.name)
    vars(module).update(__package__=entry.package, __builtins__=vars(builtins))
    if entry.file is not None:
        vars(module)["__file__"] = entry.file
    return module


def _map_buffers(file: BinaryIO, spans: list[tuple[int, int]]) -> list[memoryview]:
    """Map the buffers into memory. All workers share their pages, and one that writes to a page gets a copy of it."""
    if not spans:
        return []
    import mmap

    content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return [content[start:end] for start, end in spans]
