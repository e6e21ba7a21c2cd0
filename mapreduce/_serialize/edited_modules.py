"""Refuse a module whose file is no longer what the caller imported."""

import os
from collections import defaultdict
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from .._os import clock
from ..errors import TaskError
from . import autoreload, bytecode, definitions
from .namespaces import Space

_checked: dict[str, tuple[Any, tuple[int, int], bytes]] = {}  # by path: the import's spec, a stamp, the source


def check_unedited(space: Space) -> None:
    path, spec = space.namespace.get("__file__"), space.namespace.get("__spec__")
    if not isinstance(path, str) or not path.endswith(".py") or not os.path.isfile(path):
        return
    status, loader = os.stat(path), SourceFileLoader(space.name, path)
    stamp = status.st_size, status.st_mtime_ns
    earlier = _checked.get(path)
    # A reload makes a new spec, but IPython may only replace the definitions that have changed.
    if earlier is not None and earlier[0] is spec and not autoreload.has_seen(space.name, path, status.st_mtime):
        edited = earlier[1] != stamp and earlier[2] != loader.get_data(path)
    else:
        # A file from before this process is what was imported, even if a hook such as pytest's rewrote its code.
        margin = 1 if type(getattr(spec, "loader", None)) is not SourceFileLoader else -1
        edited = _has_other_functions(space, loader) and status.st_mtime > clock.start_of_this_process() + margin
    if edited:
        raise TaskError(
            f"{path} was edited after it was imported, so workers would not run the caller's code. "
            f"Call importlib.reload({space.name}), or start Python again"
        )
    if earlier is None or earlier[0] is not spec or earlier[1] != stamp:
        _checked[path] = spec, stamp, loader.get_data(path)


def _has_other_functions(space: Space, loader: SourceFileLoader) -> bool:
    try:
        module_code = loader.get_code(space.name)
    except (SyntaxError, ValueError):
        return True
    assert module_code is not None
    in_file = defaultdict(list)
    for code in bytecode.codes_in(module_code):
        in_file[code.co_qualname].append(code_without_positions(code))
    loaded = (code for code in _codes_of(space) if code.co_filename == loader.path and "<" not in code.co_qualname)
    # A reload leaves the functions that the file no longer has.
    for code in loaded:
        if code.co_qualname in in_file and code_without_positions(code) not in in_file[code.co_qualname]:
            patched = autoreload.compile_separately(loader.get_data(loader.path), code.co_name)
            if code_without_positions(code) not in map(code_without_positions, patched):
                return True
    return False


def _codes_of(space: Space) -> Iterator[CodeType]:
    for value in list(space.namespace.values()):
        for part in vars(value).values() if isinstance(value, type) and value.__module__ == space.name else [value]:
            if function := definitions.function_in(part):
                yield function.__code__


def code_without_positions(code: CodeType) -> tuple[Any, ...]:
    """Without its file and lines."""
    constants = tuple(code_without_positions(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars, code.co_exceptiontable, counts
