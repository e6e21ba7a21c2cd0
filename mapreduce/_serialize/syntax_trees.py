"""Read from a syntax tree what its code mentions.

This serves where there is only a file, or where single statements matter. `bytecode` serves for loaded functions.
"""

import ast
from collections.abc import Iterable


class SourceMentions:
    """Holds what some statements, and all that is nested in them, mention."""

    def __init__(self, trees: Iterable[ast.AST]) -> None:
        self.variables: set[str] = set()
        self.attributes: set[str] = set()
        self.strings: set[str] = set()
        self.absolute_imports: set[str] = set()
        for tree in trees:
            for node in ast.walk(tree):
                if isinstance(node, ast.Name):
                    self.variables.add(node.id)
                elif isinstance(node, ast.Attribute):
                    self.attributes.add(node.attr)
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    self.strings.add(node.value)
                elif isinstance(node, ast.Import):
                    self.absolute_imports.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    self.absolute_imports.add(node.module)
