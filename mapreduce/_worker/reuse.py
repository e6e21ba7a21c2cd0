"""Decide whether a Pool's worker may take another job, and clear away what the last one left.

The rule is that a job must not be able to tell a used worker from a fresh one. Loading a bundle overwrites globals and
settings. Where something is left that it cannot overwrite, the worker exits, and the pool starts another.
"""

import gc
import importlib
import sys
from collections.abc import Collection

from .._serialize import module_origins
from .._serialize.bundle_format import BundleTable
from .._serialize.module_versions import ModuleVersion, module_version
from .._serialize.object_paths import ObjectPath


class Residue:
    """What earlier jobs have left in this process."""

    def __init__(self) -> None:
        self._is_spent = False
        self._modules: dict[str, ModuleVersion] = {}  # for each of the user's modules that stays imported

    def note_job(self, table: BundleTable, has_setup: bool, shared: Collection[ObjectPath]) -> None:
        """Note a job that has been loaded. The `shared` objects belong to the Pool's `setup`, and so to all jobs."""
        # A `setup` may have configured any library. A connection or a thread-local is not replaced by the next bundle.
        self._is_spent |= has_setup or any(
            entry.path.module in table.imports and not entry.is_lock() and entry.path not in shared
            for entry in table.worker_objects
        )

    def keep_modules(self, names: Collection[str], table: BundleTable) -> None:
        """Note those of these newly imported modules that are the user's. They stay for later jobs."""
        for name, path in module_origins.user_module_files().items():
            if name in names:
                self._modules[name] = module_version(name, path, table.import_counts)

    def would_show_in(self, table: BundleTable) -> bool:
        """Return whether the job with this bundle could notice an earlier one."""
        if self._is_spent:
            return True
        paths = module_origins.user_module_files()
        return any(
            module_version(name, paths.get(name, ""), table.import_counts) != version
            for name, version in self._modules.items()
        )

    def forget_late_imports(self) -> None:
        """Remove the user's modules that tasks imported, since those took their values from that job's data."""
        late = module_origins.user_module_files().keys() - self._modules.keys()
        for name in late:
            _forget(name)
        if late:
            gc.collect()  # which closes their files and connections before they are opened again
        importlib.invalidate_caches()


def _forget(name: str) -> None:
    module = sys.modules.pop(name)
    parent, _, last = name.rpartition(".")
    if module_origins.globals_of(sys.modules.get(parent)).get(last) is module:
        delattr(sys.modules[parent], last)
