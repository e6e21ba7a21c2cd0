"""Collect the user's own modules for a cluster, whose machines have only what is installed on them."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec

from .module_origins import installation_root, is_users


def collect(names: set[str]) -> dict[str, bytes]:
    """The sources, by relative path, of the user's modules among `names` and all that those import."""
    sources: dict[str, bytes] = {}
    waiting = {name.partition(".")[0] for name in names}
    seen = {"", "__main__", "mapreduce", *sys.stdlib_module_names}
    while waiting := waiting - seen:
        name = waiting.pop()
        seen.add(name)
        for relative, path in _files_of(name):
            with open(path, "rb") as file:
                sources[relative] = file.read()
            if relative.endswith(".py"):
                waiting |= _imports_in(sources[relative])
    return sources


def _files_of(name: str) -> Iterator[tuple[str, str]]:
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    if spec.origin and spec.origin.endswith(".py") and not spec.submodule_search_locations:
        if is_users(spec.origin):
            yield f"{name}.py", spec.origin
        return
    for root in filter(is_users, spec.submodule_search_locations or ()):
        if installation_root(root):
            yield from _installed_files(name, root)
            continue
        found = [
            os.path.join(directory, file)
            for directory, _, files in os.walk(root)
            for file in files
            if all(step.isidentifier() for step in os.path.relpath(directory, os.path.dirname(root)).split(os.sep))
        ]
        if not any(path.endswith(".so") for path in found):  # a package with compiled parts must be installed
            yield from ((os.path.join(name, os.path.relpath(p, root)), p) for p in found if p.endswith(".py"))


def _installed_files(name: str, root: str) -> list[tuple[str, str]]:
    """Return the modules and data files of a project that was installed from its directory.

    The copy hides any that a cluster's machine has installed, so it must be complete.
    """
    paths = [os.path.join(directory, file) for directory, _, files in os.walk(root) for file in files]
    paths = [path for path in paths if is_users(path) and not path.endswith(".pyc")]
    if any(path.endswith(".so") for path in paths):
        return []
    return [(os.path.join(name, os.path.relpath(path, root)), path) for path in paths]


def _imports_in(source: bytes) -> set[str]:
    names = set()
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names}


def unpack(sources: dict[str, bytes], directory: str) -> None:
    for relative, source in sources.items():
        path = os.path.join(directory, relative)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(source)
        os.utime(path, (0, 0))  # or a worker would take it for a module that was just edited
