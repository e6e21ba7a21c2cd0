"""Observe what the user's code reads in one process, through audit events and patches."""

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
from . import dependencies, environment_patches, file_patches, import_patches
from .dependencies import ARGUMENTS, JOURNAL, LISTING, UNOBSERVED, VARIABLE, VARIABLE_NAMES
from .import_patches import METADATA_MODULES
from .listener import listening, patched
from .log import DependencyLog
from .modules import ModuleTracker
from .paths import PathTracker

_PROCESS_EVENTS = ("subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.exec")


class Observer:
    """Collects the dependencies of all cached jobs that a process runs."""

    def __init__(self, on_unobserved: Callable[[str], None] = lambda reason: None, in_caller: bool = False) -> None:
        """`on_unobserved` is told at once when code runs whose reads cannot be seen."""
        self._on_unobserved = on_unobserved
        self._log = DependencyLog()
        self._paths = PathTracker(self._log)
        self._modules = ModuleTracker(self._log, self._note_unobserved, in_caller=in_caller)
        self._declared: str | None = None
        self._variables: Mapping[str, str] = {}
        self._variables_noted: set[str] = set()
        self._unobserved: set[str] = set()
        self._processes_made = ""
        self._handlers: dict[str, Callable[..., object]] = {
            "open": self._on_open_event,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
            "os.mkdir": lambda path, mode, dir_fd: self._on_write(path, dir_fd),
            "os.rename": lambda source, target, source_dir, target_dir: self._on_write(target, target_dir),
            "pickle.find_class": lambda module, name: self.on_import(module),
            "tempfile.mkdtemp": self._on_temporary_directory,
            "sqlite3.connect": self._on_sqlite,
            "ctypes.dlopen": self._on_dlopen,
            "ctypes.dlsym": lambda library, name: self._note_unobserved("uses ctypes"),
            **dict.fromkeys(_PROCESS_EVENTS, self._on_process),
        }

    def can_continue(self, declared: str | None) -> bool:
        """Return whether all that this process has read is still so, for a job that declares these files."""
        if declared != self._declared or (self._unobserved and declared is None):
            return False
        return not any(dependencies.changes(self._log.everything()))

    def begin_job(self, declared: str | None) -> None:
        """Start a job. `declared` is the digest of the files in its `depends_on`, if it has that."""
        self._declared = declared
        self._log.begin_job()
        self._paths.begin_job()

    def use_environment(self, environment: Mapping[str, str]) -> None:
        """Fingerprint variables by these values from now on, since what a task sets for itself is no input."""
        self._variables = dependencies.visible_variables(environment)
        self._variables_noted = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Observe inside the block. The patches are in place only for that long."""
        self._processes_made = _processes_made()
        with ExitStack() as undo:

            @contextmanager
            def patching_metadata(name: str, namespace: object) -> Iterator[None]:
                yield
                if name in METADATA_MODULES:
                    undo.enter_context(patched(*import_patches.metadata_patch(sys.modules[name])))

            for name in sys.modules.keys() & METADATA_MODULES:
                undo.enter_context(patched(*import_patches.metadata_patch(sys.modules[name])))
            with around_imports(patching_metadata), self._modules.watching(), listening(self), _patches_applied():
                yield

    @contextmanager
    def loading_bundle(self) -> Iterator[None]:
        """Mark the block in which the bundle is loaded, whose modules are tracked one definition at a time."""
        self._modules.is_loading_bundle = True
        try:
            yield
        finally:
            self._modules.is_loading_bundle = False

    def take_new_reads(self) -> NewReads:
        """Return what has been read since the last call."""
        self._note_processes_and_imports()
        self._paths.finish_task()
        earlier, reads = self._log.name, self._log.take()
        return NewReads(self._log.name, earlier, reads)

    def peek_new_reads(self) -> NewReads:
        """Return what a running task has read so far, as a branch of the log. Another thread may call this."""
        self._note_processes_and_imports()
        self._paths.check_again()
        name, reads = self._log.peek()
        return NewReads(name, self._log.name, reads)

    def _note_processes_and_imports(self) -> None:
        if self._processes_made != _processes_made():
            self._on_process()
        self._modules.note_imports()

    def _note_unobserved(self, reason: str) -> None:
        if reason not in self._unobserved:
            self._unobserved.add(reason)
            self._log.add((UNOBSERVED, reason, ""))
            self._on_unobserved(reason)

    # The methods of `Listener`, and the handlers of audit events.

    def on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "import" and arguments[1] is not None:  # only a compiled module's has a file
            self._modules.note_extension(arguments[0], arguments[1])
        elif event in self._handlers and user_code.is_running():
            self._handlers[event](*arguments)

    def on_path(self, kind: str, path: object, dir_fd: int | None = None) -> str | None:
        with user_code.suspended():
            if resolved := self._paths.resolve(path, dir_fd):
                self._paths.note(kind, resolved)
            return resolved

    def on_open(self, path: object, flags: int, dir_fd: int | None = None) -> None:
        with user_code.suspended():
            if resolved := self._paths.resolve(path, dir_fd):
                self._paths.note_open(resolved, flags)

    def on_variable(self, name: str) -> None:
        if name not in self._variables_noted and name not in environment.SET_FOR_WORKERS:
            self._variables_noted.add(name)
            self._log.add((VARIABLE, name, dependencies.of_variable(name, self._variables)))

    def on_arguments(self) -> None:
        self._log.add((ARGUMENTS, "", dependencies.of_arguments()))

    def on_import(self, module: str) -> None:
        self._modules.note_import_statement(module)

    def _on_open_event(self, path: object, mode: str | None, flags: int) -> None:
        if not isinstance(path, int):  # a descriptor was noted when it was opened
            self.on_open(path, flags)

    def _on_dlopen(self, library: str | None) -> None:
        if library is not None:  # importing ctypes opens Python itself
            self._note_unobserved("uses ctypes")

    def _on_listing(self, path: object) -> None:
        self.on_path(LISTING, "." if path is None else path)

    def _on_write(self, path: object, dir_fd: int) -> None:
        with user_code.suspended():
            if resolved := self._paths.resolve(path, dir_fd if dir_fd >= 0 else None):
                self._paths.note_write(resolved)

    def _on_temporary_directory(self, path: str | bytes) -> None:
        self._paths.note_temporary_directory(os.path.abspath(os.fsdecode(path)))

    def _on_sqlite(self, database: Any) -> None:
        """Record a database's file. The task also counts as unobserved, because SQL can attach other files."""
        self._note_unobserved("uses sqlite3")
        name = os.fsdecode(database)
        path = name
        if name.startswith("file:"):
            path = unquote(urlsplit(name).path)
        if path not in ("", ":memory:"):
            self.on_open(path, os.O_RDONLY)
            self.on_path(JOURNAL, f"{path}-wal")

    def _on_process(self, *arguments: object) -> None:
        self._note_unobserved("starts a process")
        for name in (
            VARIABLE_NAMES,
            *filterfalse(dependencies.is_session_variable, self._variables),
        ):  # it inherits them
            self.on_variable(name)


@contextmanager
def _patches_applied() -> Iterator[None]:
    with ExitStack() as undo:
        for patch in (*file_patches.patches(), *environment_patches.patches(), *import_patches.patches()):
            undo.enter_context(patched(*patch))
        yield


def _processes_made() -> str:
    """Return the state of multiprocessing's counter, since not all of its ways to start a process have an event."""
    return repr(multiprocessing.process._process_counter)  # type: ignore[attr-defined]
