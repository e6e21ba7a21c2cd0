"""Collect the user's own modules for a cluster, whose machines have only what is installed on them."""

import ast
import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from .module_origins import installation_root, is_user_file
from .syntax_trees import SourceMentions


def collect(names: set[str]) -> dict[str, bytes]:
    """Return the files, by relative path, of the user's packages among `names` and of all that those import."""
    sources: dict[str, bytes] = {}
    waiting = {name.partition(".")[0] for name in names}
    seen = {"", "__main__", "mapreduce", *sys.stdlib_module_names}
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        for relative, path in _files_of(name):
            with open(path, "rb") as file:
                sources[relative] = file.read()
            if relative.endswith(".py"):
                waiting |= _imports_in(sources[relative])
    return sources


def _files_of(name: str) -> Iterator[tuple[str, str]]:
    """Yield the relative and the actual path of each file to send for a top-level module or package."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    if spec.origin and spec.origin.endswith(".py") and not spec.submodule_search_locations:
        if is_user_file(spec.origin):
            yield f"{name}.py", spec.origin
        return
    for root in filter(is_user_file, spec.submodule_search_locations or ()):
        paths = _installed_files(root) if installation_root(root) else _source_files(root)
        if any(path.endswith(".so") for path in paths):  # a package with compiled parts must be installed there
            continue
        for path in paths:
            yield os.path.join(name, os.path.relpath(path, root)), path


def _source_files(root: str) -> list[str]:
    """Return the Python and compiled modules of a package, from the directories whose names can be imported."""
    paths = []
    for directory, _, files in os.walk(root):
        steps = os.path.relpath(directory, os.path.dirname(root)).split(os.sep)
        if all(step.isidentifier() for step in steps):
            paths += [os.path.join(directory, file) for file in files if file.endswith((".py", ".so"))]
    return paths


def _installed_files(root: str) -> list[str]:
    """Return the modules and data files of a project that was installed from its directory.

    The copy hides any that a cluster's machine has installed, so it must be complete.
    """
    paths = [os.path.join(directory, file) for directory, _, files in os.walk(root) for file in files]
    return [path for path in paths if is_user_file(path) and not path.endswith(".pyc")]


def _imports_in(source: bytes) -> set[str]:
    """Return the top-level packages that a module's source imports."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return set()
    return {name.partition(".")[0] for name in SourceMentions([tree]).absolute_imports}


def unpack(sources: dict[str, bytes], directory: str) -> None:
    """Write the files from `collect` into a directory."""
    for relative, source in sources.items():
        path = os.path.join(directory, relative)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(source)
        os.utime(path, (0, 0))  # or a worker would take it for a module that was just edited
