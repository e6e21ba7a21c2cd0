"""Observe what the user's code reads in one process, through audit events and the stand-ins of `patches`."""

import multiprocessing.process
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import filterfalse
from typing import Any
from urllib.parse import unquote, urlsplit

from ..._os import environment, user_code
from ..._serialize.import_hooks import around_imports
from ..extras import NewReads
from . import dependencies, patches
from .dependencies import ARGUMENTS, JOURNAL, LISTING, UNOBSERVED, VARIABLE, VARIABLE_NAMES
from .log import DependencyLog
from .modules import ModuleTracker
from .paths import PathTracker

_PROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.exec")
_METADATA_MODULES = ("importlib.metadata", "importlib_metadata")


class Observer:
    """Collects the dependencies of all cached jobs that a process runs."""

    def __init__(self, on_unobserved: Callable[[str], None] = lambda reason: None, in_caller: bool = False) -> None:
        """`on_unobserved` is told at once when code runs whose reads cannot be seen."""
        self._on_unobserved, self._log = on_unobserved, DependencyLog()
        self._paths = PathTracker(self._log)
        self._modules = ModuleTracker(self._log, self._note_unobserved, in_caller)
        self._declared: str | None = None
        self._variables: Mapping[str, str] = {}
        self._variables_noted: set[str] = set()
        self._unobserved: set[str] = set()
        self._processes_made = ""
        self._handlers: dict[str, Callable[..., object]] = {
            "open": self._hear_open_event,
            "os.listdir": self._hear_listing,
            "os.scandir": self._hear_listing,
            "os.mkdir": lambda path, mode, dir_fd: self._hear_write(path, dir_fd),
            "os.rename": lambda source, target, source_dir, target_dir: self._hear_write(target, target_dir),
            "pickle.find_class": lambda module, name: self.hear_import(module),
            "tempfile.mkdtemp": self._hear_temporary_directory,
            "sqlite3.connect": self._hear_sqlite,
            "ctypes.dlopen": self._hear_dlopen,
            "ctypes.dlsym": lambda library, name: self._note_unobserved("uses ctypes"),
            **dict.fromkeys(_PROCESS_EVENTS, self._hear_process),
        }

    def can_continue(self, declared: str | None) -> bool:
        """Return whether all that this process has read is still so, for a job that declares these files."""
        if declared != self._declared or (self._unobserved and declared is None):
            return False
        return not any(dependencies.changes(self._log.everything()))

    def begin_job(self, declared: str | None) -> None:
        self._declared = declared
        self._log.begin_job()
        self._paths.begin_job()

    def use_environment(self, environment: Mapping[str, str]) -> None:
        """Fingerprint variables as they are here. What a task sets for itself is no input."""
        self._variables, self._variables_noted = dependencies.visible_variables(environment), set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._processes_made = _processes_made()
        with ExitStack() as undo:

            @contextmanager
            def patching_metadata(name: str, namespace: object) -> Iterator[None]:
                yield
                if name in _METADATA_MODULES:
                    undo.enter_context(patches.watching_metadata(sys.modules[name]))

            for name in sys.modules.keys() & _METADATA_MODULES:
                undo.enter_context(patches.watching_metadata(sys.modules[name]))
            with around_imports(patching_metadata), self._modules.watching(), patches.reporting_to(self):
                yield

    @contextmanager
    def loading_bundle(self) -> Iterator[None]:
        self._modules.is_loading_bundle = True
        try:
            yield
        finally:
            self._modules.is_loading_bundle = False

    def take_new_reads(self) -> NewReads:
        """Return what has been read since the last call."""
        if self._processes_made != _processes_made():
            self._hear_process()
        self._modules.finish_task()
        self._paths.finish_task()
        earlier, reads = self._log.name, self._log.take()
        return NewReads(self._log.name, earlier, reads)

    def _note_unobserved(self, reason: str) -> None:
        if reason not in self._unobserved:
            self._unobserved.add(reason)
            self._log.add((UNOBSERVED, reason, ""))
            self._on_unobserved(reason)

    # What `patches` reports.

    def hear_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "import" and arguments[1] is not None:  # only a compiled module's has a file
            self._modules.note_extension(arguments[0], arguments[1])
        elif event in self._handlers and user_code.is_running():
            self._handlers[event](*arguments)

    def hear_path(self, kind: str, path: Any, dir_fd: int | None = None) -> str | None:
        """Returns the absolute path, if it counts."""
        with user_code.suspended():
            if resolved := self._paths.resolve(path, dir_fd):
                self._paths.note(kind, resolved)
            return resolved

    def hear_open(self, path: Any, flags: int, dir_fd: int | None = None) -> None:
        with user_code.suspended():
            if resolved := self._paths.resolve(path, dir_fd):
                self._paths.note_open(resolved, flags)

    def hear_variable(self, name: str) -> None:
        if name not in self._variables_noted and name not in environment.SET_FOR_WORKERS:
            self._variables_noted.add(name)
            self._log.add((VARIABLE, name, dependencies.of_variable(name, self._variables)))

    def hear_arguments(self) -> None:
        self._log.add((ARGUMENTS, "", dependencies.of_arguments()))

    def hear_import(self, module: str) -> None:
        self._modules.note_import_statement(module)

    def _hear_open_event(self, path: Any, mode: str | None, flags: int) -> None:
        if not isinstance(path, int):  # a descriptor was heard of when it was opened
            self.hear_open(path, flags)

    def _hear_dlopen(self, library: str | None) -> None:
        if library is not None:  # importing ctypes opens Python itself
            self._note_unobserved("uses ctypes")

    def _hear_listing(self, path: Any) -> None:
        self.hear_path(LISTING, "." if path is None else path)

    def _hear_write(self, path: Any, dir_fd: int) -> None:
        with user_code.suspended():
            if resolved := self._paths.resolve(path, dir_fd if dir_fd >= 0 else None):
                self._paths.note_write(resolved)

    def _hear_temporary_directory(self, path: Any) -> None:
        self._paths.note_temporary_directory(os.path.abspath(os.fsdecode(path)))

    def _hear_sqlite(self, database: Any) -> None:
        """SQL can attach other files, so this is not all that the connection may read."""
        self._note_unobserved("uses sqlite3")
        name = os.fsdecode(database)
        path = unquote(urlsplit(name).path) if name.startswith("file:") else name
        if path not in ("", ":memory:"):
            self.hear_open(path, os.O_RDONLY)
            self.hear_path(JOURNAL, f"{path}-wal")

    def _hear_process(self, *arguments: Any) -> None:
        self._note_unobserved("starts a process")
        for name in (VARIABLE_NAMES, *filterfalse(dependencies.is_of_session, self._variables)):  # it inherits them
            self.hear_variable(name)


def _processes_made() -> str:
    """Return the state of multiprocessing's counter, since not all of its ways to start a process have an event."""
    return repr(multiprocessing.process._process_counter)  # type: ignore[attr-defined]
