"""Report the environment variables and command-line arguments that the user's code reads."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from ..._os import user_code
from .dependencies import VARIABLE_NAMES, is_session_variable
from .listener import Patch, active_listener


class _ObservedEnvironment(os._Environ):  # type: ignore[type-arg]
    """Becomes the class of `os.environ` and `os.environb`, and reports the variables that are read."""

    def __getitem__(self, name: Any) -> Any:
        listener = active_listener()
        if listener and isinstance(name, str | bytes):
            listener.on_variable(os.fsdecode(name))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[Any]:
        if listener := active_listener():
            listener.on_variable(VARIABLE_NAMES)
        return super().__iter__()

    def copy(self) -> dict[Any, Any]:
        """Read all variables. Those that change with each login are reported only when they are asked for by name."""
        variables = {}
        for name in self:
            with user_code.Region(user_code.is_running() and not is_session_variable(os.fsdecode(name))):
                variables[name] = self[name]
        return variables

    def items(self) -> Any:
        return self.copy().items()

    def values(self) -> Any:
        return self.copy().values()


def _reporting_method(method: str) -> Any:
    """Return the method of `list` that has this name, wrapped so that it reports a read of the arguments."""

    def report_and_call(self: list[str], *arguments: Any) -> Any:
        if listener := active_listener():
            listener.on_arguments()
        return getattr(list, method)(self, *arguments)

    return report_and_call


class _ObservedArguments(list[str]):
    """Takes the place of `sys.argv`, and reports when it is read."""

    __getitem__ = _reporting_method("__getitem__")
    __iter__ = _reporting_method("__iter__")
    __len__ = _reporting_method("__len__")
    __contains__ = _reporting_method("__contains__")
    __eq__ = _reporting_method("__eq__")
    __repr__ = _reporting_method("__repr__")
    index = _reporting_method("index")
    copy = _reporting_method("copy")


def patches() -> list[Patch]:
    """Return the patches for `os.environ`, `os.environb` and `sys.argv`."""
    return [
        (os.environ, "__class__", _ObservedEnvironment),
        (os.environb, "__class__", _ObservedEnvironment),
        (sys, "argv", _ObservedArguments(list.copy(sys.argv))),
    ]
