"""Report what the user's code imports, and keep Python's own reading of code from counting as a task's input."""

import builtins
import linecache
from collections.abc import Callable
from typing import Any

from ..._os import user_code
from .dependencies import DISTRIBUTIONS
from .listener import Patch, active_listener

METADATA_MODULES = ("importlib.metadata", "importlib_metadata")


def _importer(original: Callable[..., Any]) -> Callable[..., Any]:
    """Return an `__import__` that reports absolute imports, and does not count the engine's own as the user's."""

    def __import__(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        listener = active_listener()
        # Compiled code passes a list, and the globals of whichever function called it, which say nothing.
        if listener and not isinstance(fromlist, list):
            if isinstance(globals, dict) and str(globals.get("__package__")).partition(".")[0] == "mapreduce":
                with user_code.suspended():
                    return original(name, globals, locals, fromlist, level)
            if not level:
                listener.on_import(name)
        return original(name, globals, locals, fromlist, level)

    return __import__


def _metadata_search(original: Callable[..., Any]) -> Callable[..., Any]:
    """Return a search for installed versions that does not depend on the other files beside the user's script."""

    def search(directory: Any, name: Any) -> Any:
        if listener := active_listener():
            listener.on_path(DISTRIBUTIONS, directory.root or ".")
        with user_code.suspended():
            return original(directory, name)

    return search


def _source_reader(original: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function of `linecache`, so that code which is read for a warning or a traceback is no dependency."""

    def read(filename: Any = None, *arguments: Any, **options: Any) -> Any:
        is_data = isinstance(filename, str) and not filename.endswith(".py")
        with user_code.Region(user_code.is_running() and is_data):
            return original(filename, *arguments, **options)

    return read


def patches() -> list[Patch]:
    """Return the patches for `__import__` and `linecache`."""
    return [
        (linecache, "updatecache", _source_reader(linecache.updatecache)),
        (linecache, "checkcache", _source_reader(linecache.checkcache)),
        (builtins, "__import__", _importer(builtins.__import__)),
    ]


def metadata_patch(module: Any) -> Patch:
    """Return the patch for one of the METADATA_MODULES, once it has been imported."""
    return module.FastPath, "search", _metadata_search(module.FastPath.search)
