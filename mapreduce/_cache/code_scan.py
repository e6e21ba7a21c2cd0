"""Digest the code and data of one kind of task, and collect what else the cache must know about them."""

import pickle
import types
from collections import defaultdict
from contextlib import suppress
from typing import Any

from .._serialize import definitions, module_origins
from .._serialize.object_paths import ATOMS, filled_cells
from .._serialize.unpicklable import UnsendableError
from .digest import digest
from .input_digests import text_digest
from .tracking.clocks import ClockFinder
from .tracking.modules import installed_package_of

_PICKLING_ERRORS = UnsendableError, RecursionError, pickle.PicklingError
_PROCESS_STATE_WORDS = ("hash", "__file__", "logging")  # code with these depends on more of the process
_UNAUDITED_OS_FUNCTIONS = ("stat", "lstat", "fstat", "access", "readlink", "open", "scandir")


class CodeScan:
    """Digests values, and collects the classes, functions, globals and modules that they reach."""

    def __init__(self, option: str) -> None:
        """`option` is "cache" or "resume", for error messages."""
        self._option = option
        self.classes: list[type] = []
        self.sentinels: list[object] = []
        self.words: set[str] = set()  # those of `_PROCESS_STATE_WORDS` that occur
        self.has_hidden_state = False
        self._modules: set[str] = set()
        self._functions: dict[types.FunctionType, None] = {}
        self._variables: dict[str, Any] = {}
        self._os_functions: set[str] = set()
        self._clocks = ClockFinder()

    def digest(self, value: object) -> str:
        """Return the digest of all the code and data that a value reaches."""
        try:
            result = digest(value, self._visit)
        except _PICKLING_ERRORS as error:
            raise TypeError(f"`{self._option}` needs a job that can be pickled, to recognise it: {error}") from None
        self.classes += result.classes
        self.sentinels += result.sentinels
        self.has_hidden_state |= result.has_hidden_state
        self._modules |= result.modules
        self._variables |= result.variables
        return result.text

    def _visit(self, value: Any) -> None:
        if type(value) is str:
            if value in _PROCESS_STATE_WORDS:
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
                if value.__module__ == "posix" and value.__name__ in _UNAUDITED_OS_FUNCTIONS:
                    self._os_functions.add(f"os.{value.__name__}")

    def clock_readings(self) -> set[str]:
        """Return a phrase for each place where the scanned code reads the date or the time."""
        return self._clocks.readings({module.partition(".")[0] for module in self._modules})

    def unobservable_in_caller(self) -> str | None:
        """Return a package or function whose reads an inline job could not see, since the caller has it already."""
        packages = {installed_package_of(module) for module in self._modules} - {None}
        packages |= {"ctypes", "dbm", "shelve"} & self._modules
        return min(map(str, packages | self._os_functions), default=None)

    def named_digests(self) -> dict[str, str]:
        """Return a digest of each function, class and variable by itself, so that a miss can name what changed."""
        parts: defaultdict[str, list[object]] = defaultdict(list)
        for function in self._functions:
            name = function.__qualname__.rpartition("<locals>.")[2]
            label = "a lambda" if name == "<lambda>" else f"the function {_display_name(function.__module__, name)}"
            parts[label].append((function.__code__, function.__defaults__, function.__kwdefaults__))
            for variable, cell in filled_cells(function):
                parts[f"the variable {variable}"].append(cell.cell_contents)
        for cls in dict.fromkeys(self.classes):
            parts[f"the class {_display_name(cls.__module__, cls.__name__)}"].append(
                definitions.attributes_of(cls, None)
            )
        for dotted, value in self._variables.items():
            if not isinstance(value, types.ModuleType):
                parts[f"the global {_display_name(*dotted.rsplit('.', 1))}"].append(value)
        return {label: text_digest(sorted(set(map(_digest_alone, values))))[:16] for label, values in parts.items()}


def _display_name(module: str, name: str) -> str:
    """Return a dotted name, without the module if that is a script."""
    if str(module).startswith("__"):
        return name
    return f"{module}.{name}"


def _digest_alone(value: object) -> str:
    """Return a digest in which the user's code counts only by name, or an empty text if there can be none."""
    if type(value) in ATOMS and type(value) is not int:  # a huge int has no text
        return ascii(value)
    with suppress(*_PICKLING_ERRORS):
        return digest(value, code_by_name=True).text
    return ""
