"""Note what the user's code reads for itself: files, environment variables and arguments.

Work is used again only while those are unchanged. Python's audit events show the files. Compiled code opens
them unseen, so any file that the job's code or data names counts as read too, unless a task writes it.
"""

import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from types import FrameType
from typing import Any

from .._os import surroundings
from . import imports, origins

Read = tuple[str, str, str]  # its kind, its name, and a stamp of what was found

_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_NOT_DATA = ("/proc/", "/sys/", "/dev/")
# Those that a new login or terminal changes. They count only when read by name.
_OF_A_SESSION = r"_|SHLVL|(OLD)?PWD|TERM.*|SSH_.*|XDG_SESSION.*|TMUX.*|STY|WINDOW.*|DISPLAY|DBUS_.*|COLUMNS|LINES"
_ALL = "*"
_LONGEST_NAMING, _LONGEST_SCRIPT = 10_000, 1 << 20
_SCRIPTS = (".py", ".sh", ".awk", ".pl", ".rb", ".js", ".R")


def _digest(value: object) -> str:
    import hashlib  # a variable may be a secret

    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _stamp(kind: str, name: str, environment: dict[str, str]) -> str:
    if kind == "variable":
        lasting = (item for item in environment.items() if not re.fullmatch(_OF_A_SESSION, item[0]))
        return _digest(sorted(lasting) if name == _ALL else environment.get(name))
    if kind == "arguments":
        return _digest(list.copy(sys.argv))
    try:
        if kind == "directory":
            return _digest(sorted(os.listdir(name)))
        status = os.stat(name)
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {_digest(os.path.realpath(name))}"
    except OSError:
        return "missing"


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in surroundings.SET_FOR_WORKERS}


def changed(reads: Iterable[Sequence[str]]) -> str | None:
    """A phrase for the first that would not be found the same now."""
    environment, reads = _environment(), list(reads)
    written = {name for kind, name, _ in reads if kind == "written"}
    for kind, name, stamp in reads:
        if kind == "written" or (kind == "named file" and name in written):
            continue
        if kind == "module":
            module, _, path = name.partition(" ")
            if imports.has_changed(module, path, stamp):
                return f"the module {module}"
        elif _stamp(kind, name, environment) != stamp:
            return "the environment" if name == _ALL else f"the {kind} {name}".rstrip()
    return None


@cache
def _whose(path: str) -> str | None:
    """Of a frame's file: "ours" where we read for ourselves, "theirs" where the user does, or None to look further."""
    if path.startswith("<frozen importlib"):
        return "ours"
    if path.startswith(origins.PACKAGE_DIR):
        return (
            "theirs"
            if path.endswith(("mapping.py", "reducing.py", "skipping.py", "runner.py")) or "_cli" in path
            else "ours"
        )
    return "theirs" if not path.startswith("<frozen") and origins.is_users(path) else None


def _is_for_the_user(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    while frame is not None and (whose := _whose(frame.f_code.co_filename)) is None:
        frame = frame.f_back
    return whose == "theirs" if frame is not None else threading.current_thread().name != "fsspecIO"


class NamedFiles:
    def __init__(self) -> None:
        self.found: set[tuple[str, ...]] = set()

    def hear(self, text: str) -> None:
        if len(text) < _LONGEST_NAMING and ("." in text or "/" in text):
            for name in text.split("'"):  # as in SQL
                if not name.endswith(".py") and os.path.isfile(name):  # modules are watched as they are imported
                    path = os.path.abspath(name)
                    if not path.startswith(_NOT_DATA):
                        self.found.add(("named file", path, _stamp("file", path, {})))


class ReadLog:
    def __init__(self) -> None:
        self._environment = _environment()
        self._known: set[tuple[str, str]] = set()
        self._followed: set[str] = set()
        self._busy = threading.local()
        self.found: list[Read] = []

    def note(self, kind: str, name: str, is_read: bool = True) -> None:
        if (kind, name) in self._known or getattr(self._busy, "now", False):
            return
        self._busy.now = True  # taking the stamp reads too
        try:
            if _is_for_the_user(sys._getframe()):
                self._known.add((kind, name))
                # A file that the job has written is no input.
                self.found.append(
                    (kind, name, _stamp(kind, name, self._environment)) if is_read else ("written", name, "")
                )
        finally:
            self._busy.now = False

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note_path("file", arguments[0], is_read=not arguments[2] & _WRITING)
        elif event == "sqlite3.connect":
            self._note_path("file", arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            self._note_path("directory", arguments[0] or ".")
        else:  # a program may read any variable, and the files that its command names
            self.note("variable", _ALL)
            command = arguments[1] if event == "subprocess.Popen" else arguments[0]
            for word in [command] if isinstance(command, str | bytes | os.PathLike) else command:
                self._note_named(os.fsdecode(word), beside=".", is_command=True)

    def _note_named(self, text: str, beside: str, is_command: bool) -> None:
        """The files that a command or a script names, a Python module too, and so on through the scripts among them."""
        import shutil

        for word in {text[:_LONGEST_NAMING], *re.split(r"[\s;|&<>()'\"=,`]+", text)} - {""}:
            names = word, word.replace(".", "/") + ".py"
            paths = {os.path.join(directory, name) for directory in {".", beside} for name in names}
            if is_command:
                paths.add(shutil.which(word.replace("\0", "")) or "")
            for path in map(os.path.abspath, filter(os.path.isfile, paths)):
                if path not in self._followed:
                    self._followed.add(path)
                    self._note_path("file", path)
                    self._note_named(self._script(path), os.path.dirname(path), is_command=False)

    def _script(self, path: str) -> str:
        with suppress(OSError), open(path, "rb") as file:
            if path.endswith(_SCRIPTS) or file.peek(2).startswith(b"#!"):
                return os.fsdecode(file.read(_LONGEST_SCRIPT))
        return ""

    def _note_path(self, kind: str, path: Any, is_read: bool = True) -> None:
        with suppress(TypeError, OSError):  # a descriptor
            if not (name := os.path.abspath(os.fsdecode(path))).startswith(_NOT_DATA) or name.startswith("/dev/shm/"):
                self.note(kind, name, is_read)

    @contextmanager
    def watching(self) -> Iterator[None]:
        global _current
        _listen()
        outer, _current = _current, self
        plain_class, os.environ.__class__ = os.environ.__class__, _Environment
        arguments, sys.argv = sys.argv, _Arguments(list.copy(sys.argv))
        try:
            yield
        finally:
            _current, os.environ.__class__, sys.argv = outer, plain_class, arguments


_current: ReadLog | None = None
_EVENTS = frozenset(("open", "sqlite3.connect", "os.listdir", "os.scandir", "subprocess.Popen", "os.system"))


@cache
def _listen() -> None:
    """Once, since a hook cannot be removed."""
    sys.addaudithook(
        lambda event, arguments: _current.hear(event, arguments) if event in _EVENTS and _current else None
    )


class _Environment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        if _current is not None and isinstance(name, str) and name not in surroundings.SET_FOR_WORKERS:
            _current.note("variable", name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        if _current is not None:
            _current.note("variable", _ALL)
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
