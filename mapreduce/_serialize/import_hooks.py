"""Run code of ours around each import of a source module."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from .._os import user_code

LoaderHook = Callable[[SourceFileLoader], None]


class _HookingFinder:
    """Finds what Python's other finders do, and lets hooks change the loaders of source files."""

    def __init__(self) -> None:
        self.hooks: list[tuple[LoaderHook, Callable[[str], None]]] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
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


_FINDER = _HookingFinder()


@contextmanager
def adapting_loaders(adapt: LoaderHook, note_absent: Callable[[str], None] = lambda name: None) -> Iterator[None]:
    """Inside the block, pass each source module's loader to `adapt`, and a missing module's name to `note_absent`."""
    hook = adapt, note_absent
    _FINDER.hooks.append(hook)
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

        def execute_surrounded(module: ModuleType) -> None:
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


def after_import(name: str, action: Callable[[], None]) -> None:
    """Call `action` as soon as a module of the standard library has been imported, by whatever code needs it.

    It is called at once if the module is loaded already, or if the library has no source files to hook.
    """
    if name in sys.modules or type(getattr(contextlib.__spec__, "loader", None)) is not SourceFileLoader:
        action()
        return

    @contextmanager
    def calling_afterwards(module: str, namespace: dict[str, Any]) -> Iterator[None]:
        yield
        if module == name:
            hooked.close()
            action()

    hooked = ExitStack()
    hooked.enter_context(around_imports(calling_afterwards))
