"""Watch what a process imports, so that no job mixes two versions of a module."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

from ..errors import TaskError
from .origins import users_files

Adapt = Callable[[SourceFileLoader], None]


class ImportWatcher:
    """Of one job in one process."""

    def __init__(self) -> None:
        self._since = time.time()
        self._seen: set[str] = set()

    def check(self, job_began: float) -> None:
        """Raises if this process has newer code than the job's first ones."""
        for name, path in users_files().items():
            if name not in self._seen and os.path.isfile(path) and job_began < os.path.getmtime(path) <= self._since:
                raise TaskError(f"{path} was edited while the job ran, so a new worker would not run the same code")
            self._seen.add(name)


class _Finder:
    """It finds what the others do, and lets `adapt` change the loaders of source files."""

    def __init__(self, adapt: Adapt, note_absent: Callable[[str], None]) -> None:
        self._adapt, self._note_absent = adapt, note_absent

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))), None)
        if spec is not None and type(spec.loader) is SourceFileLoader:
            self._adapt(spec.loader)
        elif spec is None:
            self._note_absent(name)
        return spec


@contextmanager
def adapting_loaders(adapt: Adapt, note_absent: Callable[[str], None] = lambda name: None) -> Iterator[None]:
    sys.meta_path.insert(0, finder := _Finder(adapt, note_absent))
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.meta_path.remove(finder)


@contextmanager
def after_imports(listener: Callable[[str, dict[str, Any]], None]) -> Iterator[None]:
    """Tell the listener of each module that has been run, with its globals."""
    is_listening = True

    def adapt(loader: SourceFileLoader) -> None:
        execute = loader.exec_module

        def execute_and_tell(module: Any) -> None:
            vars(loader).pop("exec_module", None)
            execute(module)
            if is_listening:
                listener(loader.name, vars(module))

        vars(loader)["exec_module"] = execute_and_tell

    try:
        with adapting_loaders(adapt):
            yield
    finally:
        is_listening = False
