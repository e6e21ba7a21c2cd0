"""Digest the code and data of one kind of task, and collect what else the cache must know about them."""

import pickle
import types
from collections import defaultdict
from contextlib import suppress
from typing import Any

from .._serialize import definitions, module_origins
from .._serialize.data import Unsendable
from .._serialize.object_paths import ATOMS, filled_cells
from .digest import digest
from .input_digests import text_digest
from .tracking.clocks import ClockFinder
from .tracking.modules import installed_package_of

_PICKLING_ERRORS = Unsendable, RecursionError, pickle.PicklingError
_TELLING_WORDS = ("hash", "__file__", "logging")  # code that has these depends on more of the process
_UNAUDITED = ("stat", "lstat", "fstat", "access", "readlink", "open", "scandir")  # functions of `os`


class CodeScan:
    """What has been met in the values that were digested so far."""

    def __init__(self, option: str) -> None:
        """`option` is "cache" or "resume"."""
        self._option = option
        self.classes: list[type] = []
        self.sentinels: list[Any] = []
        self.words: set[str] = set()
        self.has_hidden_state = False
        self._modules: set[str] = set()
        self._functions: dict[types.FunctionType, None] = {}
        self._variables: dict[str, Any] = {}
        self._os_functions: set[str] = set()
        self._clocks = ClockFinder()

    def digest(self, value: Any) -> str:
        """Return the digest of all the code and data that a value reaches."""
        try:
            result = digest(value, self._hear)
        except _PICKLING_ERRORS as error:
            raise TypeError(f"`{self._option}` needs a job that can be pickled, to recognise it: {error}") from None
        self.classes += result.classes
        self.sentinels += result.sentinels
        self.has_hidden_state |= result.has_hidden_state
        self._modules |= result.modules
        self._variables |= result.variables
        return result.text

    def _hear(self, value: Any) -> None:
        if type(value) is str:
            if value in _TELLING_WORDS:
                self.words.add(value)
        elif type(value) is types.FunctionType and not module_origins.is_library(value.__globals__):
            self._functions[value] = None
            self._clocks.add_function(value)
        elif isinstance(value, type | types.FunctionType):
            self._modules.add(str(value.__module__))
        else:
            self._clocks.add_object(value)
            if type(value) is types.BuiltinMethodType:
                self._modules.add(str(value.__module__))
                if value.__module__ == "posix" and value.__name__ in _UNAUDITED:
                    self._os_functions.add(f"os.{value.__name__}")

    def clock_readings(self) -> set[str]:
        return self._clocks.readings({module.partition(".")[0] for module in self._modules})

    def unobservable_in_caller(self) -> str | None:
        """Return a package or function whose reads an inline job could not see, since the caller has it already."""
        packages = {installed_package_of(module) for module in self._modules} - {None}
        packages |= {"ctypes", "dbm", "shelve"} & self._modules
        return min(map(str, packages | self._os_functions), default=None)

    def named_digests(self) -> dict[str, str]:
        """Return a digest of each function, class and variable by itself, so that a miss can name what changed."""
        parts: defaultdict[str, list[Any]] = defaultdict(list)
        for function in self._functions:
            name = function.__qualname__.rpartition("<locals>.")[2]
            words = "a lambda" if name == "<lambda>" else f"the function {_dotted(function.__module__, name)}"
            parts[words].append((function.__code__, function.__defaults__, function.__kwdefaults__))
            for variable, cell in filled_cells(function):
                parts[f"the variable {variable}"].append(cell.cell_contents)
        for cls in dict.fromkeys(self.classes):
            parts[f"the class {_dotted(cls.__module__, cls.__name__)}"].append(definitions.attributes_of(cls, None))
        for dotted, value in self._variables.items():
            if not isinstance(value, types.ModuleType):
                parts[f"the global {_dotted(*dotted.rsplit('.', 1))}"].append(value)
        return {words: text_digest(sorted(set(map(_digest_alone, values))))[:16] for words, values in parts.items()}


def _dotted(module: str, name: str) -> str:
    return name if str(module).startswith("__") else f"{module}.{name}"


def _digest_alone(value: Any) -> str:
    if type(value) in ATOMS and type(value) is not int:  # a huge int has no text
        return ascii(value)
    with suppress(*_PICKLING_ERRORS):
        return digest(value, code_by_name=True).text
    return ""
