"""Join the forms that operators have for one row into one Python function, so that a step costs no call of ours.

Each operator adds lines that work on the variable `row`. One that drops or multiplies rows opens a block, in which the
lines of the later ones stand. `filter(is_paid).flat_map(items).group_by("name").agg(...)` becomes, in short:

    def push(row):
        if v0(row):
            for row in v1(row):
                v2(row[v3], row)

The text holds nothing of the user's. Their functions and field names are variables, such as `v0`.
"""

import os
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FrameType, FunctionType
from typing import Any

from .._shuffle.aggregates.base import field_of
from .steps import Function, Key, Step

_FILENAME = os.path.join(os.path.dirname(__file__), "<fused steps>")  # so that tracebacks leave it out, as ours
_IDENTITY = (lambda row: row).__code__


class FusedFunction:
    """Collects the lines of one function, and the values that they name."""

    def __init__(self, parameters: str = "row") -> None:
        self.depth = 1  # of the next line
        self.step: Step | None = None  # that the next lines belong to
        self._lines = [f"def push({parameters}):"]
        self._steps: list[Step | None] = [None, None]  # by the number of the line, which counts from 1
        self._values: dict[str, object] = {}

    def name(self, value: object) -> str:
        """Return the name under which the lines can use a value."""
        name = f"v{len(self._values)}"
        self._values[name] = value
        return name

    def key(self, key: Key) -> str:
        """Return the expression for a key of the row."""
        if isinstance(key, Function):
            return "row" if is_identity(key) else f"{self.name(key.call)}(row)"
        name = self.name(key)
        if isinstance(key, int):
            return f"row[{name}]"
        return f"(row[{name}] if type(row) is dict else {self.name(field_of)}(row, {name}))"

    def keys(self, keys: tuple[Key, ...]) -> str:
        """Return the expression for a tuple of keys of the row."""
        return f"({''.join(f'{self.key(key)}, ' for key in keys)})"

    def group_key(self, keys: tuple[Key, ...]) -> str:
        """Return the expression for the key of the row's group, which is a tuple unless there is just one key."""
        return self.key(keys[0]) if len(keys) == 1 else self.keys(keys)

    def add(self, line: str) -> None:
        """Add a line."""
        self._lines.append("    " * self.depth + line)
        self._steps.append(self.step)

    def open(self, line: str) -> None:
        """Add a line that opens a block, in which all later lines stand."""
        self.add(line)
        self.depth += 1

    def finish(self) -> Callable[..., Any]:
        """Return the function."""
        namespace: dict[str, Any] = self._values | {"__name__": __name__, "__package__": __package__}
        namespace["STEPS"] = self._steps
        exec(_compiled("\n".join(self._lines)), namespace)
        return namespace.pop("push")  # type: ignore[no-any-return]


@lru_cache(maxsize=64)
def _compiled(text: str) -> CodeType:
    return compile(text, _FILENAME, "exec")


def step_at(frame: FrameType, line: int) -> Step | None:
    """Return the step that a line of a frame belongs to, if that is the frame of a fused function."""
    if frame.f_code.co_filename != _FILENAME:
        return None
    return frame.f_globals["STEPS"][line]  # type: ignore[no-any-return]


def is_identity(key: Key) -> bool:
    """Return whether a key is a function that does nothing but return its one argument."""
    if not isinstance(key, Function) or type(key.call) is not FunctionType:
        return False
    code = key.call.__code__
    return code.co_code == _IDENTITY.co_code and code.co_argcount == 1 and not code.co_kwonlyargcount
