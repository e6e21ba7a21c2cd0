"""Decide whether a Pool's worker may take another job, and clear away what the last one left.

The rule is that a job must not be able to tell a used worker from a fresh one. Loading a bundle overwrites globals and
settings. Where something is left that it cannot overwrite, the worker exits, and the pool starts another.
"""

import gc
import importlib
import os
import sys
from collections.abc import Collection
from contextlib import suppress

from .._serialize import module_origins
from .._serialize.bundle_format import BundleTable
from .._serialize.object_paths import ObjectPath
from .._serialize.reducers import LOCKS

_LOCK_KINDS = {kind.__qualname__ for kind in LOCKS}


class Residue:
    """What earlier jobs have left in this process."""

    def __init__(self) -> None:
        self._is_spent = False
        self._modules: dict[str, object] = {}  # the version of each of the user's modules that stays imported

    def note_job(self, table: BundleTable, has_setup: bool, shared: Collection[ObjectPath]) -> None:
        """Note a job that has been loaded. The `shared` objects belong to the Pool's `setup`, and so to all jobs."""
        # A `setup` may have configured any library. A connection or a thread-local is not replaced by the next bundle.
        self._is_spent |= has_setup or any(
            own.place.module in table.imports and own.kind not in _LOCK_KINDS and own.place not in shared
            for own in table.own
        )

    def keep_modules(self, names: Collection[str], table: BundleTable) -> None:
        """Note those of these newly imported modules that are the user's. They stay for later jobs."""
        for name, path in module_origins.users_files().items():
            if name in names:
                self._modules[name] = _version(name, path, table)

    def would_show_in(self, table: BundleTable) -> bool:
        """Return whether the job with this bundle could notice an earlier one."""
        if self._is_spent:
            return True
        paths = module_origins.users_files()
        return any(_version(name, paths.get(name, ""), table) != version for name, version in self._modules.items())

    def forget_late_imports(self) -> None:
        """Remove the user's modules that tasks imported, since those took their values from that job's data."""
        late = module_origins.users_files().keys() - self._modules.keys()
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


def _version(name: str, path: str, table: BundleTable) -> object:
    with suppress(OSError):
        status = os.stat(path)
        return table.import_counts.get(name), status.st_size, status.st_mtime_ns, status.st_ino
    return table.import_counts.get(name)
