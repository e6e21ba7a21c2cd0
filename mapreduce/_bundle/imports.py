"""Watch what a process imports, so that no job mixes two versions of a module."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

from .._store import files
from ..errors import TaskError
from .origins import globals_of, is_installed, is_users, locate, users_files


def stamp(path: str) -> str:
    """Installed packages are large and replaced whole, so their size and time will do."""
    try:
        found = files.stamp(path)
        return f"{found.size} {found.version}" if is_installed(path) else files.digest(path, 0, found.size)
    except OSError:
        return "missing"


class ImportWatcher:
    """Of one job in one process."""

    def __init__(self) -> None:
        self._since = time.time()
        self._seen = {"__main__"}

    def new_modules(self, job_began: float, with_stamps: bool) -> list[tuple[str, str, str]]:
        """Those since the last call, as reads. Raises if this process has newer code than the job's first ones."""
        found = []
        for name in (sys.modules if with_stamps else users_files()).keys() - self._seen:
            self._seen.add(name)
            namespace = globals_of(sys.modules.get(name))
            path = namespace.get("__spec__") and namespace.get("__file__")  # a script's code is in the bundle
            if not isinstance(path, str) or not (is_users(path) or is_installed(path)) or not os.path.exists(path):
                continue
            path, edited = os.path.abspath(path), os.path.getmtime(path)
            if job_began < edited <= self._since:
                raise TaskError(f"{path} was edited while the job ran, so a new worker would not run the same code")
            if with_stamps:  # an edit since this process began may have come after the import
                found.append(("module", f"{name} {path}", "edited" if edited > self._since else stamp(path)))
        return found


def has_changed(name: str, path: str, earlier_stamp: str) -> bool:
    """Whether a module that a worker imported would not be the same if imported now."""
    found = locate(name)
    if not is_installed(path) or (found and is_users(found)):
        path = found or path
    elif not found and not os.path.exists(path):
        return False  # only a cluster's machines have it
    return stamp(path) != earlier_stamp


Listener = Callable[[str, dict[str, Any]], None]


class _Announcer:
    """A finder that finds what the others do, and tells a listener when such a module has been run."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))), None)
        if spec is not None and type(loader := spec.loader) is SourceFileLoader:
            execute = loader.exec_module

            def execute_and_tell(module: Any) -> None:
                vars(loader).pop("exec_module", None)
                execute(module)
                if self in sys.meta_path:
                    self._listener(name, vars(module))

            vars(loader)["exec_module"] = execute_and_tell
        return spec


@contextmanager
def after_imports(listener: Listener) -> Iterator[None]:
    sys.meta_path.insert(0, announcer := _Announcer(listener))
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.meta_path.remove(announcer)
