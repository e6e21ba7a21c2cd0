"""Tell the user's modules from those of libraries, and find the files of modules."""

import os
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from .._os import user_code
from .local_installs import is_from_local_directory

MAIN_NAMES = ("__main__", "__mp_main__")
PACKAGE_DIR = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_HEAP_TYPE = 1 << 9  # bits of a class's `__flags__`
_IMMUTABLE_TYPE = 1 << 8
_known_libraries: set[str] = set()  # names, so that each job of a pool need not look at a thousand modules again


@cache
def _installed_in(directory: str) -> frozenset[str]:
    """Return the top-level names that `pip install --target` has put in a directory."""
    names: set[str] = set()
    with suppress(OSError), user_code.suspended():
        for entry in os.listdir(directory):
            if entry.endswith(".dist-info"):
                with open(os.path.join(directory, entry, "RECORD"), encoding="utf-8") as record:
                    names.update(line.partition(",")[0].partition("/")[0] for line in record)
    return frozenset(names)


def installation_root(path: str) -> str | None:
    """Return the directory of installed packages that holds a path, with a separator at its end."""
    for directory in (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}"):
        if directory in path:
            return path.rpartition(directory)[0] + directory
    roots = (entry.rstrip(os.sep) + os.sep for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry))
    for root in roots:
        if path.startswith(root) and path[len(root) :].partition(os.sep)[0] in _installed_in(root):
            return root
    return None


def is_installed(path: str) -> bool:
    """Return whether a path is in an installed library. A project that was installed from its directory is not one."""
    root = installation_root(path)
    return root is not None and not is_from_local_directory(root, path.removeprefix(root))


def is_user_file(path: str) -> bool:
    """Return whether a module's file is the user's: neither an installed library's, nor Python's, nor ours."""
    if (path + os.sep).startswith(PACKAGE_DIR):
        return False
    if path.startswith(_STANDARD_LIBRARY) and f"{os.sep}site-packages{os.sep}" not in path:  # which may lie inside it
        return False
    return not is_installed(path)


def globals_of(module: object) -> dict[str, Any]:
    """Return the `__dict__` of a module or any other object, or an empty dict. This does not trigger a lazy import."""
    try:
        return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def is_library(namespace: dict[str, Any]) -> bool:
    """Return whether these are the globals of a library, which workers import afresh and leave as it is."""
    name, path, spec = namespace.get("__name__"), namespace.get("__file__"), namespace.get("__spec__")
    if not isinstance(name, str) or name in MAIN_NAMES:
        return False
    if isinstance(path, str):
        return not path.endswith((".py", ".pyc", ".ipynb")) or not is_user_file(path)
    if folders := getattr(spec, "submodule_search_locations", None):  # a namespace package
        return not any(map(is_user_file, folders))
    top = name.partition(".")[0]
    return spec is not None or (top != name and top in sys.modules) or top in sys.stdlib_module_names


def user_module_files() -> dict[str, str]:
    """Return the file of each of the user's modules that this process has imported, by the module's name."""
    paths = {}
    for name in sys.modules.keys() - _known_libraries:
        namespace = globals_of(sys.modules.get(name))
        if is_library(namespace):
            _known_libraries.add(name)
        elif namespace.get("__spec__") and name not in MAIN_NAMES:
            paths[name] = namespace.get("__file__") or ""
    return paths


def locate(name: str) -> str | None:
    """Return the file that `import name` would run in a fresh process, without running any module.

    For a namespace package, return a directory.
    """
    top, *steps = name.split(".")
    if not top:
        return None
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
    if spec is None:
        return None
    if not steps and spec.has_location:
        return spec.origin
    bases = [os.path.join(root, *steps) for root in spec.submodule_search_locations or ()]
    paths = (base + ending for ending in (os.sep + "__init__.py", ".py", "") for base in bases)
    return next(filter(os.path.exists, paths), None)


def is_python_made(cls: type) -> bool:
    """Return whether a class is mutable and was created at run time, as by a `class` statement."""
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
