"""Note what the user's code reads for itself: modules, files, environment variables and arguments.

Python's audit events show the files that it opens. Compiled code opens them unseen, so a path also counts
when it is looked at, or expanded, which pyarrow and Polars do first, or when a command, a variable or a file of
settings names it.
"""

import ast
import hashlib
import multiprocessing.process
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from importlib.util import source_from_cache
from pathlib import PurePath
from string import Template
from types import CodeType, FrameType
from typing import Any

from .._os import clock, surroundings
from . import clocks, origins, stamps
from .imports import adapting_loaders
from .mentions import COMMAND, SCRIPT, SETTINGS, paths_in, script_in, settings_in
from .outlines import IMPORT, WHOLE, Outline
from .stamps import NOT_DATA, Read

_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_UNWATCHED = "process", "", stamps.UNKNOWN


@cache
def _role(path: str) -> str | None:
    """Of a frame's file. None for a library, which acts for whoever called it."""
    if not path.startswith(origins.PACKAGE_DIR):
        return "user" if not path.startswith("<frozen") and origins.is_users(path) else None
    own = path.removeprefix(origins.PACKAGE_DIR)
    if own.endswith(("mapping.py", "reducing.py", "skipping.py", "runner.py", "flight.py")):
        return "calls the user"
    return {"_cli": "user", "read": "reads", "_store": "reads"}.get(own.partition(os.sep)[0], "ours")


def _is_for_the_user(frame: FrameType | None) -> bool:
    """A source that the user iterates reads for them, and one that a task does is its input."""
    while frame is not None and frame.f_code.co_filename.endswith((__file__, "outlines.py")):
        frame = frame.f_back
    is_in_a_source = False
    while frame is not None:
        role = "ours" if frame.f_code.co_name == "_find_and_load" else _role(frame.f_code.co_filename)
        if role not in (None, "reads"):
            return role == "user" or (role == "calls the user" and not is_in_a_source)
        frame, is_in_a_source = frame.f_back, is_in_a_source or role == "reads"
    return not is_in_a_source and threading.current_thread().name != "fsspecIO"


class ReadLog:
    """Of one job in one process. What a task has read stays in memory for the next, so it counts for all later ones."""

    def __init__(self) -> None:
        self._environment = stamps.environment()
        self._known: set[tuple[str, str]] = set()
        self._followed: set[tuple[str, str]] = set()
        self._made: set[str] = set()  # directories
        self._modules = {*origins.MAIN_NAMES}
        self._began = clock.start_of_this_process(), time.time()
        self._busy = threading.local()
        self.found: list[Read] = []
        self.name = ""  # of all that has been taken

    def note(self, kind: str, name: str, is_read: bool = True, stamp: Callable[[], str] | None = None) -> bool:
        """Returns whether it counts."""
        if (kind, name) not in self._known and not getattr(self._busy, "now", False):
            self._busy.now = True  # taking the stamp reads too
            try:
                if _is_for_the_user(sys._getframe()):
                    self._known.add((kind, name))
                    stamp = stamp or partial(stamps.of, kind, name, self._environment)
                    # A file that the job has written is no input.
                    self.found.append((kind, name, stamp()) if is_read else ("written", name, ""))
            finally:
                self._busy.now = False
        return (kind, name) in self._known

    def note_variable(self, name: str) -> None:
        if ("variable", name) not in self._known and self.note("variable", name):
            self.follow(self._environment.get(name, ""), ".", SETTINGS)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self.note_path("file", arguments[0], is_read=not arguments[2] & _WRITING)
        elif event == "sqlite3.connect":
            path = re.sub(r"^file:(//)?|\?.*", "", os.fsdecode(arguments[0]))
            for ending in ("", "-wal"):
                self.note_path("file", path + ending)
        elif event in ("os.listdir", "os.scandir"):  # whose entries also give sizes and times
            is_direct = event == "os.scandir" and _role(sys._getframe(2).f_code.co_filename) == "user"
            self.note_path("path" if is_direct else "directory", arguments[0] or ".")
        elif event == "tempfile.mkdtemp":
            self._made.add(os.path.abspath(os.fsdecode(arguments[0])))
        elif event == "os.fork":
            self.found.append(_UNWATCHED)
        elif self.note("variable", stamps.ALL_VARIABLES):  # a program may read any, and what its command names
            command, cwd, variables = arguments[1:] if event == "subprocess.Popen" else (arguments[0], None, None)
            for word in [command] if isinstance(command, str | bytes | os.PathLike) else command:
                with self._unheard():
                    text = Template(os.fsdecode(word)).safe_substitute(
                        {**(variables or os.environ), "PWD": os.getcwd()}
                    )
                self.follow(text, os.fsdecode(cwd or "."), COMMAND)

    def follow(self, text: str, beside: str, kind: str) -> None:
        """Note what a text names, and so on through the scripts and settings among that."""
        with self._unheard():
            named = [it for it in paths_in(text, beside, kind) if it not in self._followed]
        self._followed.update(named)
        for how, path in named:
            self.note_path(how, path)
            if how == "file" and kind != SETTINGS:
                with self._unheard():
                    script = script_in(path)
                self.follow(script, os.path.dirname(path), SCRIPT)

    @contextmanager
    def _unheard(self) -> Iterator[None]:
        was, self._busy.now = getattr(self._busy, "now", False), True
        try:
            yield
        finally:
            self._busy.now = was

    def note_path(self, kind: str, path: Any, is_read: bool = True) -> None:
        with suppress(TypeError, OSError, ValueError):  # such as a descriptor
            name = os.path.abspath(os.fsdecode(path))
            name = source_from_cache(name) if name.endswith(".pyc") and "__pycache__" in name else name
            is_data = not name.startswith(NOT_DATA) or name.startswith("/dev/shm/")
            if is_data and not (self._made and self._made.intersection([name, *map(str, PurePath(name).parents)])):
                is_new = (kind, name) not in self._known
                if self.note(kind, name, is_read) and is_new and is_read:
                    with self._unheard():
                        settings = settings_in(name)
                    self.follow(settings, os.path.dirname(name), SETTINGS)

    def _adapt(self, by_definition: bool, loader: SourceFileLoader) -> None:
        """Run the very source that is stamped. Python's own cache would miss an edit at the same size and time."""

        def get_code(name: str) -> CodeType:
            del vars(loader)["get_code"]
            with self._unheard():
                outline = Outline(tree := ast.parse(loader.get_data(loader.path), loader.path))
            module, first = sys.modules.get(name), IMPORT if by_definition else WHOLE
            self._modules.add(name)
            self.found.append(("module", f"{name} {first} {loader.path}", outline.stamp(first)))
            if by_definition and module is not None and origins.globals_of(module).get("__loader__") is loader:
                outline.guard(
                    module,
                    lambda it: self.note("module", f"{name} {it} {loader.path}", stamp=partial(outline.stamp, it)),
                )
            elif by_definition:
                self.found.append(("module", f"{name} {WHOLE} {loader.path}", outline.stamp(WHOLE)))
            code = compile(tree, loader.path, "exec", dont_inherit=True)
            for reading in () if by_definition else clocks.readings_in(code):
                self.found.append((clocks.KIND, reading, stamps.of(clocks.KIND, reading, {})))
            return code

        if origins.is_users(loader.path):
            vars(loader)["get_code"] = get_code

    def _note_absent(self, name: str) -> None:
        if ("absent module", name) not in self._known:
            self._known.add(("absent module", name))
            self.found.append(("absent module", name, ""))

    def take(self) -> tuple[Read, ...]:
        """Those since the last call, with the modules that have been imported in other ways."""
        for name in sys.modules.keys() - self._modules:
            self._modules.add(name)
            namespace = origins.globals_of(sys.modules.get(name))
            path = namespace.get("__spec__") and namespace.get("__file__")  # a script's code is in the bundle
            if isinstance(path, str) and (origins.is_users(path) or origins.is_installed(path)):
                with self._unheard(), suppress(OSError):
                    self.found.append(_of_imported(name, os.path.abspath(path), *self._began))
        found, self.found = tuple(sorted(self.found)), []
        self.name = hashlib.sha256(ascii((self.name, found)).encode()).hexdigest() if found else self.name
        return found

    @contextmanager
    def watching(self, is_loading: bool = False) -> Iterator[None]:
        """While a bundle `is_loading`, its modules count only for what importing runs, since the rest is in it."""
        _listen()
        with ExitStack() as undo:
            undo.enter_context(adapting_loaders(partial(self._adapt, is_loading), self._note_absent))
            for holder, name, stand_in in (
                (sys.modules[__name__], "_current", self),
                (os.environ, "__class__", _Environment),
                (sys, "argv", _Arguments(list.copy(sys.argv))),
                (os, "stat", _STAT),
                (os, "lstat", _LSTAT),
                (os, "access", _ACCESS),
                (os.path, "expanduser", _EXPAND),
            ):
                undo.callback(setattr, holder, name, getattr(holder, name))
                setattr(holder, name, stand_in)
            processes = _processes_made()
            yield
            if processes != _processes_made():
                self.found.append(_UNWATCHED)


def _processes_made() -> str:
    """By multiprocessing, not all of whose ways to start one have an audit event."""
    return repr(multiprocessing.process._process_counter)  # type: ignore[attr-defined]


def _of_imported(name: str, path: str, process_began: float, job_began: float) -> Read:
    """A file may have changed after its import. What a job reaches of the user's own earlier ones is in its digest."""
    status = os.stat(path)
    if origins.is_installed(path):
        is_sure = min(status.st_mtime, status.st_ctime) < process_began  # uv's links to its files change the second
        return "package", f"{name} {path}", stamps.of_package(path) if is_sure else stamps.UNKNOWN
    return "module", f"{name} {WHOLE} {path}", stamps.of_module(path) if status.st_ctime < job_began else stamps.UNKNOWN


_current: ReadLog | None = None
_EVENTS = frozenset(
    (
        "open",
        "sqlite3.connect",
        "os.listdir",
        "os.scandir",
        "tempfile.mkdtemp",
        "subprocess.Popen",
        "os.system",
        "os.fork",
    )
)


def _noting_path(kind: str, plain: Callable[..., Any], path: Any, *arguments: Any, **named: Any) -> Any:
    if _current is not None and (kind == "file" or not str(path).startswith("~")):
        _current.note_path(kind, path)
    return plain(path, *arguments, **named)


_STAT, _LSTAT, _ACCESS = (partial(_noting_path, "file", plain) for plain in (os.stat, os.lstat, os.access))
_EXPAND = partial(_noting_path, "path", os.path.expanduser)


@cache
def _listen() -> None:
    """Once, since a hook cannot be removed."""
    sys.addaudithook(
        lambda event, arguments: _current.hear(event, arguments) if event in _EVENTS and _current else None
    )
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        abilities.update(ours for ours in (_STAT, _LSTAT, _ACCESS) if ours.args[1] in abilities)


class _Environment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        if _current is not None and isinstance(name, str) and name not in surroundings.SET_FOR_WORKERS:
            _current.note_variable(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        if _current is not None:
            _current.note("variable", stamps.ALL_VARIABLES)
        return super().__iter__()

    def copy(self) -> dict[str, str]:
        return {name: super(_Environment, self).__getitem__(name) for name in self}


def _noting(method: str) -> Any:
    def noted(self: list[str], *arguments: Any) -> Any:
        if _current is not None:
            _current.note("arguments", "")
        return getattr(list, method)(self, *arguments)

    return noted


class _Arguments(list[str]):
    __getitem__, __iter__, __len__, __contains__, index = map(
        _noting, ("__getitem__", "__iter__", "__len__", "__contains__", "index")
    )
