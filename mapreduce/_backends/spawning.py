"""How to start a fresh Python that sees what the caller sees, and does not run the caller's script."""

import os
import sys
import weakref
from contextlib import suppress
from typing import Any, NamedTuple

from . import marks

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_private: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Surroundings(NamedTuple):
    path: list[str]
    cwd: str | None
    env: dict[str, str]

    @classmethod
    def of_this_process(cls) -> "Surroundings":
        env = {name: value for name, value in os.environ.items() if name != marks.VARIABLE}
        if config := sys.modules.get("fsspec.config"):
            import json

            for protocol, options in config.conf.items():
                with suppress(TypeError):
                    env[f"FSSPEC_{protocol.upper()}"] = json.dumps(options)
        path = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
        return cls([*path, _PACKAGE_PARENT], os.getcwd(), env | {"PYTHONHASHSEED": "0"})

    def command(self, module: str, arguments: str) -> list[str]:
        """A command line that calls `main` of a module in this package."""
        flags = ["-O"] * sys.flags.optimize + ["-B"] * sys.dont_write_bytecode + ["-Xutf8"] * sys.flags.utf8_mode
        code = f"import sys; sys.path[:] = {self.path!a}; from {__package__}.{module} import main; main({arguments})"
        return [sys.executable, "-P", *flags, *(f"-W{option}" for option in sys.warnoptions), "-c", code]


def keep_from_forks(end: Any) -> None:
    """The other side learns of our death when this file or socket closes, so no fork may hold it open."""
    _private.add(end)


def _close_private() -> None:
    for end in list(_private):
        end.close()


os.register_at_fork(after_in_child=_close_private)
