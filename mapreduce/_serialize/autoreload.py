"""Recognise the edits that IPython's `%autoreload` has applied to a module without importing it again."""

import sys
from types import CodeType


def has_seen(module: str, path: str, mtime: float) -> bool:
    """Return whether the extension is on, and has taken in this version of a module's file."""
    if "IPython.extensions.autoreload" not in sys.modules:
        return False
    shell = sys.modules["IPython"].get_ipython()
    magics = shell and shell.magics_manager.registry.get("AutoreloadMagics")
    if magics is None:
        return False
    return bool(magics._reloader.modules_mtimes.get(module) == mtime and path not in magics._reloader.failed)


def compile_separately(source: bytes, name: str) -> list[CodeType]:
    """Compile each function of this name by itself, as the extension does.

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
