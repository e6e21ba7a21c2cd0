"""Stamps of the user's modules, which no comment or line number changes.

A module often holds more than one task's code. So its stamp is of what importing it runs, and each function or
constant that is only defined there has a stamp of its own, which counts when something asks the module for it.
"""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from types import ModuleType
from typing import Any

WHOLE, IMPORT = "*", "-"  # in place of a definition's name
_SEE_ALL = frozenset(("globals", "vars", "locals", "eval", "exec", "__globals__", "f_globals", "__dict__"))


def _defined_by(statement: ast.stmt) -> str | None:
    """The name that it binds, if that is all that it does."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        is_inert = not statement.decorator_list and not _has(statement.args, ast.Call)
        return statement.name if is_inert else None
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1 and not _has(statement.value, ast.Name):
        return getattr(statement.targets[0], "id", None)
    return None


def _has(tree: ast.AST, kind: type) -> bool:
    return any(isinstance(node, kind) for node in ast.walk(tree))


def _is_for_a_script(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and not statement.orelse
        and ast.unparse(statement.test) == "__name__ == '__main__'"
    )


def _mentions(statements: Iterable[ast.stmt]) -> set[str]:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    words = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)} & _SEE_ALL
    return {node.id for node in nodes if isinstance(node, ast.Name)} | attributes | words - _SEE_ALL


def _digest(statements: Iterable[ast.stmt]) -> str:
    return hashlib.sha256("".join(map(ast.dump, statements)).encode("utf-8", "surrogatepass")).hexdigest()[:32]


class ModuleOutline:
    def __init__(self, tree: ast.Module) -> None:
        self._statements = [statement for statement in tree.body if not _is_for_a_script(statement)]

    @cached_property
    def _by_name(self) -> dict[str, list[ast.stmt]]:
        found = defaultdict(list)
        for statement in self._statements:
            name = _defined_by(statement)
            found[IMPORT if name is None or name.startswith("__") else name].append(statement)
        return found

    @cached_property
    def _of_whole(self) -> str:
        return _digest(self._statements)

    def stamp(self, name: str) -> str:
        """Of one definition, or of `IMPORT` or `WHOLE`, with all that it mentions."""
        names, fresh = set[str](), {name} - {WHOLE}
        while fresh:
            names |= fresh
            fresh = _mentions(statement for it in fresh for statement in self._by_name.get(it, ())) - names - {IMPORT}
        if name == WHOLE or names & _SEE_ALL:
            return self._of_whole
        chosen = {statement for it in names for statement in self._by_name.get(it, ())}
        return _digest(statement for statement in self._statements if statement in chosen)

    def guard(self, module: ModuleType, asked: Callable[[str], bool]) -> None:
        """Tell `asked` of each definition that is taken from the module, until it has said True for that one."""

        def watched(name: str) -> property:
            def get(module: ModuleType) -> Any:
                if name not in vars(module):
                    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
                if asked(name):
                    with suppress(AttributeError):
                        delattr(kind, name)
                return vars(module)[name]

            return property(
                get, lambda module, value: vars(module).update({name: value}), lambda module: vars(module).pop(name)
            )

        kind = type("module", (ModuleType,), {name: watched(name) for name in self._by_name.keys() - {IMPORT}})
        module.__class__ = kind
