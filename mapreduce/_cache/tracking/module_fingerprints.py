"""Fingerprint the user's modules by their syntax trees, which no comment or line number changes.

A module often holds the code of more than one task. So one fingerprint covers what importing the module runs. Each
function or constant that is merely defined there has its own, which counts once something takes it from the module.
"""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from types import ModuleType
from typing import Any

from ..._serialize.syntax_trees import SourceMentions

# These stand in place of a definition's name.
WHOLE = "*"  # the whole module
IMPORT = "-"  # what importing it runs

_DYNAMIC_LOOKUPS = frozenset(("globals", "vars", "locals", "eval", "exec", "__globals__", "f_globals", "__dict__"))


def _defined_by(statement: ast.stmt) -> str | None:
    """Return the name that a statement binds, if that is all that it does."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        is_inert = not statement.decorator_list and not _contains(statement.args, ast.Call)
        return statement.name if is_inert else None
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1 and not _contains(statement.value, ast.Name):
        return getattr(statement.targets[0], "id", None)
    return None


def _contains(tree: ast.AST, kind: type) -> bool:
    return any(isinstance(node, kind) for node in ast.walk(tree))


def _is_main_guard(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and not statement.orelse
        and ast.unparse(statement.test) == "__name__ == '__main__'"
    )


def _mentions(statements: Iterable[ast.stmt]) -> set[str]:
    """Return the names by which statements may refer to globals, including any of the `_DYNAMIC_LOOKUPS` they use."""
    mentions = SourceMentions(statements)
    return mentions.variables | (mentions.attributes & _DYNAMIC_LOOKUPS) | (mentions.strings - _DYNAMIC_LOOKUPS)


def _digest(statements: Iterable[ast.stmt]) -> str:
    return hashlib.sha256("".join(map(ast.dump, statements)).encode("utf-8", "surrogatepass")).hexdigest()[:32]


class ModuleFingerprints:
    """Makes the fingerprints of one module and of its definitions."""

    def __init__(self, tree: ast.Module) -> None:
        self._statements = [statement for statement in tree.body if not _is_main_guard(statement)]

    @cached_property
    def _by_name(self) -> dict[str, list[ast.stmt]]:
        """Return the statements that define each name. All other statements are under IMPORT."""
        statements = defaultdict(list)
        for statement in self._statements:
            name = _defined_by(statement)
            if name is None or name.startswith("__"):
                name = IMPORT
            statements[name].append(statement)
        return statements

    @cached_property
    def _of_whole(self) -> str:
        return _digest(self._statements)

    def of(self, member: str) -> str:
        """Return the fingerprint of one definition, or of IMPORT or WHOLE, with all that it mentions."""
        if member == WHOLE:
            return self._of_whole
        reached: set[str] = set()
        new_names = {member}
        while new_names:
            reached |= new_names
            new_names = _mentions(self._statements_of(new_names)) - reached - {IMPORT}
        if reached & _DYNAMIC_LOOKUPS:
            return self._of_whole
        chosen = set(self._statements_of(reached))
        return _digest(statement for statement in self._statements if statement in chosen)

    def _statements_of(self, names: Iterable[str]) -> list[ast.stmt]:
        return [statement for name in names for statement in self._by_name.get(name, ())]

    def watch(self, module: ModuleType, on_access: Callable[[str], bool]) -> None:
        """Call `on_access` whenever a definition is taken from the module, until it has returned True for that one."""

        def watching_property(name: str) -> property:
            def get(module: ModuleType) -> Any:
                if name not in vars(module):
                    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
                if on_access(name):
                    with suppress(AttributeError):
                        delattr(watched_class, name)
                return vars(module)[name]

            return property(
                get, lambda module, value: vars(module).update({name: value}), lambda module: vars(module).pop(name)
            )

        properties = {name: watching_property(name) for name in self._by_name.keys() - {IMPORT}}
        watched_class = type("module", (ModuleType,), properties)
        module.__class__ = watched_class
