"""Watch what a process imports: run code around each import, and keep a job to one version of each module."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

from .._os import user_code
from ..errors import TaskError
from .module_origins import globals_of, users_files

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
    """Finds what Python's other finders do, and lets hooks change the loaders of source files."""

    def __init__(self) -> None:
        self.hooks: list[tuple[Adapt, Callable[[str], None]]] = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        with user_code.suspended():  # the directories that Python searches are no input of a task
            spec = next(filter(None, specs), None)
        for adapt, note_absent in list(self.hooks):
            if spec is None:
                note_absent(name)
            elif type(spec.loader) is SourceFileLoader:
                adapt(spec.loader)
        return spec


_FINDER = _Finder()


@contextmanager
def adapting_loaders(adapt: Adapt, note_absent: Callable[[str], None] = lambda name: None) -> Iterator[None]:
    """Pass the loader of each source module that is imported to `adapt`, and the name of a missing one on too."""
    _FINDER.hooks.append(hook := (adapt, note_absent))
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    try:
        yield
    finally:
        _FINDER.hooks.remove(hook)
        if not _FINDER.hooks:
            with suppress(ValueError):
                sys.meta_path.remove(_FINDER)


@contextmanager
def around_imports(surround: Callable[[str, dict[str, Any]], AbstractContextManager[object]]) -> Iterator[None]:
    """Run each source module that is imported inside `surround(name, its_globals)`."""
    is_active = True

    def adapt(loader: SourceFileLoader) -> None:
        execute = loader.exec_module

        def execute_surrounded(module: Any) -> None:
            vars(loader).pop("exec_module", None)
            if not is_active:  # a lazy module, which runs after the block has ended
                execute(module)
                return
            with surround(loader.name, vars(module)):
                execute(module)

        vars(loader)["exec_module"] = execute_surrounded

    try:
        with adapting_loaders(adapt):
            yield
    finally:
        is_active = False


_imports_seen: dict[str, tuple[ModuleSpec, int]] = {}


def import_counts() -> dict[str, int]:
    """Return a number for each of the user's modules, which grows when the module is reloaded or imported anew."""
    counts = {}
    for name in users_files():
        spec = globals_of(sys.modules.get(name))["__spec__"]  # each import makes a new one
        earlier_spec, count = _imports_seen.get(name, (None, 0))
        counts[name] = count if spec is earlier_spec else count + 1
        _imports_seen[name] = spec, counts[name]
    return counts
