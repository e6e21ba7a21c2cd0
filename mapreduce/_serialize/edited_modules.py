"""Refuse a job if the file of one of its modules is no longer what the caller imported.

The first time that a module is checked, its loaded functions are compared with those that its file compiles to. After
that, the file is compared with the source that it had then. IPython's `%autoreload` applies edits to a module without
importing it again, and such edits are accepted.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType

from .._os import clock
from ..errors import TaskError
from . import definitions
from .bytecode import code_without_positions, nested_codes
from .module_versions import SizeAndTime, file_version
from .namespaces import Namespace

_accepted: dict[str, tuple[object, SizeAndTime, bytes]] = {}  # by path: the import's spec, the version, the source


def check_unedited(namespace: Namespace) -> None:
    """Raise TaskError if a worker that imported this module would not get the code that the caller has."""
    path = namespace.variables.get("__file__")
    if not isinstance(path, str) or not path.endswith(".py") or not os.path.isfile(path):
        return
    spec = namespace.variables.get("__spec__")
    status = os.stat(path)
    version = file_version(status)
    loader = SourceFileLoader(namespace.name, path)
    accepted_spec, accepted_version, accepted_source = _accepted.get(path, (None, None, None))
    is_same_import = path in _accepted and accepted_spec is spec  # a reload makes a new spec
    if is_same_import and not _autoreload_has_applied(namespace.name, path, status.st_mtime):
        is_edited = accepted_version != version and accepted_source != loader.get_data(path)
    else:
        # A file from before this process is what was imported, even if a hook such as pytest's rewrote its code.
        margin = 1
        if type(getattr(spec, "loader", None)) is SourceFileLoader:
            margin = -1
        is_edited = _functions_differ(namespace, loader) and status.st_mtime > clock.start_of_this_process() + margin
    if is_edited:
        raise TaskError(
            f"{path} was edited after it was imported, so workers would not run the caller's code. "
            f"Call importlib.reload({namespace.name}), or start Python again"
        )
    if not is_same_import or accepted_version != version:
        _accepted[path] = spec, version, loader.get_data(path)


def _functions_differ(namespace: Namespace, loader: SourceFileLoader) -> bool:
    """Return whether any of a module's loaded functions has other bytecode than its file now gives it."""
    try:
        module_code = loader.get_code(namespace.name)
    except (SyntaxError, ValueError):
        return True
    assert module_code is not None
    in_file = defaultdict(list)
    for code in nested_codes(module_code):
        in_file[code.co_qualname].append(code_without_positions(code))
    for code in _loaded_codes(namespace):
        if code.co_filename != loader.path or "<" in code.co_qualname:
            continue
        if code.co_qualname not in in_file:  # a reload leaves the functions that the file no longer has
            continue
        loaded = code_without_positions(code)
        if loaded not in in_file[code.co_qualname]:
            patched = _compile_as_autoreload(loader.get_data(loader.path), code.co_name)
            if loaded not in map(code_without_positions, patched):
                return True
    return False


def _loaded_codes(namespace: Namespace) -> Iterator[CodeType]:
    """Yield the code of a module's functions, and of the methods of the classes that it defines."""
    for value in list(namespace.variables.values()):
        is_defined_class = isinstance(value, type) and value.__module__ == namespace.name
        candidates = vars(value).values() if is_defined_class else [value]
        for candidate in candidates:
            if function := definitions.function_in(candidate):
                yield function.__code__


def _autoreload_has_applied(module: str, path: str, mtime: float) -> bool:
    """Return whether `%autoreload` is on, and has taken in this version of a module's file."""
    if "IPython.extensions.autoreload" not in sys.modules:
        return False
    shell = sys.modules["IPython"].get_ipython()
    magics = shell and shell.magics_manager.registry.get("AutoreloadMagics")
    if magics is None:
        return False
    return bool(magics._reloader.modules_mtimes.get(module) == mtime and path not in magics._reloader.failed)


def _compile_as_autoreload(source: bytes, name: str) -> list[CodeType]:
    """Compile each function of this name by itself, as `%autoreload` does.

    The bytecode differs from that of the whole file, where the compiler knows the imports and `__future__` flags.
    """
    import ast
    import textwrap

    codes = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
            module = compile(textwrap.dedent(ast.unparse(node)), "<autoreload>", "exec", dont_inherit=True)
            codes += [code for code in module.co_consts if isinstance(code, CodeType) and code.co_name == name]
    return codes
