"""What can be learnt of, and done to, an object that cannot be pickled."""

import contextvars
import io
import os
import types
from contextlib import suppress
from typing import Any, NoReturn

from ..errors import TaskError

ADVICE = "Make it in `setup`, and get it from context().state"
_SETTABLE = (property, types.GetSetDescriptorType, types.MemberDescriptorType)


class Missing:
    """Stands for what could not be sent, where the job might never use it."""

    _message: str

    def __init__(self, message: str) -> None:
        object.__setattr__(self, "_message", message)

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise TaskError(f"{self._message}. {ADVICE}")

    __getattr__ = __setattr__ = __call__ = __bool__ = __enter__ = __exit__ = __iter__ = __next__ = _refuse
    __len__ = __getitem__ = __setitem__ = __contains__ = __str__ = __repr__ = __eq__ = __reduce_ex__ = _refuse
    __hash__ = object.__hash__


def describe(value: Any) -> str:
    """Return a text that a worker's own object must share with the caller's in order to stand in for it."""
    from . import databases

    kind, detail = type(value), databases.describe(value)
    with suppress(Exception):
        if isinstance(value, io.IOBase) and getattr(value, "mode", "") == "rb":
            detail = f" of {os.path.basename(value.name)}"  # type: ignore[attr-defined]
        elif hasattr(kind, "hexdigest") and hasattr(kind, "copy"):
            import hashlib

            detail = f" in state {hashlib.sha256(value.copy().digest()).hexdigest()[:8]}"
    return kind.__qualname__ + detail


def settable_parts(value: Any) -> dict[str, Any]:
    """What a program may have set on it."""
    if type(value) is contextvars.ContextVar:
        return {"value": value.get()} if value in contextvars.copy_context() else {}
    variables = getattr(value, "__dict__", None)
    parts = dict(variables) if type(variables) is dict else {}
    for name, attribute in (item for base in type(value).__mro__ for item in vars(base).items()):
        if isinstance(attribute, _SETTABLE) and getattr(attribute, "fset", True) and not name.startswith("_"):
            with suppress(Exception):
                parts[name] = getattr(value, name)
    return {name: part for name, part in parts.items() if not name.startswith("_")}


def set_parts(value: Any, parts: dict[str, Any]) -> None:
    if type(value) is contextvars.ContextVar:
        value.set(parts["value"])
    elif value is not None and type(value) is not Missing:
        for name, part in parts.items():
            with suppress(Exception):
                if bool(getattr(value, name) == part):
                    continue
            with suppress(AttributeError, TypeError):  # compiled classes do not say which are read-only
                setattr(value, name, part)
