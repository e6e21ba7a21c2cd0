"""Find where a job's code reads the date or the time.

No audit event shows that, so it is inferred from bytecode. Each name is resolved to the object that it refers to, so
`import time as t` makes no difference. Where that leaves a doubt, the code counts as reading the clock, which costs
a cache miss and never a stale answer.
"""

import datetime
import inspect
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..._serialize import module_origins
from ..._serialize.bytecode import mentions_of, nested_codes
from ..._serialize.object_paths import filled_cells
from .references import Reference, local_imports, references_in, strings_in

_CLOCK_METHODS = ("now", "utcnow", "today")
# Each with the number of arguments at which it reads the clock. Given one more, it only converts a time.
_TIME_FUNCTIONS = {
    **dict.fromkeys(("time", "time_ns", "localtime", "gmtime", "ctime", "asctime"), 0),
    **dict.fromkeys(("strftime", "clock_gettime", "clock_gettime_ns"), 1),
}
_DATE_WORDS = ("now", "today")
_WORD_READERS = {"pandas", "dateparser", "datetime64", "getattr", "methodcaller"}  # that make a clock of such a word
_UNKNOWN: Any = object()


class _NotImported(NamedTuple):
    """Stands for a module, or a part of one, that this process has not loaded."""

    name: str


class ClockFinder:
    """Takes a job's functions and objects, and then says which clocks they read."""

    def __init__(self) -> None:
        self._readings: set[str] = set()
        self._functions: set[FunctionType] = set()
        self._names: set[str] = set()  # of the packages and functions that the code refers to
        self._word_users: set[str] = set()  # functions that have the word "now" or "today"
        # How often the job holds each clock, and the variables among those whose every use has been looked at.
        self._held = Counter[Any]()
        self._followed: defaultdict[Any, set[tuple[int, str]]] = defaultdict(set)

    def add_function(self, function: FunctionType) -> None:
        """Look through one of the user's functions, with its closure and defaults."""
        if function not in self._functions and not module_origins.is_library(function.__globals__):
            self._functions.add(function)
            closure = {name: cell.cell_contents for name, cell in filled_cells(function)}
            self._note_words(function.__qualname__, function.__defaults__ or ())
            self._note_words(function.__qualname__, [function.__kwdefaults__])
            self.add_code(function.__code__, function.__globals__, closure)

    def add_object(self, value: ModuleType | BuiltinMethodType | MethodType) -> None:
        """Note a module or method that the job holds, such as a default or an item of a dict."""
        if value is time or _time_function(value):
            self._held[value] += 1
        elif isinstance(value, BuiltinMethodType | MethodType) and _is_clock_method(value):
            owner: Any = value.__self__
            self._readings.add(f"{_unit(owner)} that `{owner.__name__}.{value.__name__}` reads")

    def add_code(self, outermost: CodeType, namespace: dict[str, Any], closure: Mapping[str, Any] = {}) -> None:
        """Look through a code object and those nested in it, which run with these globals and this closure."""
        imports = local_imports(outermost, namespace.get("__package__"))
        imports_time = "time" in mentions_of(outermost, None).modules
        for code in nested_codes(outermost):
            self._note_words(code.co_qualname, strings_in(code))
            for reference in references_in(code):
                root = _UNKNOWN
                variables = namespace if reference.is_global else closure
                if reference.name in variables:
                    root = variables[reference.name]
                    if _time_function(root) or (root is time and not reference.is_global):
                        scope = namespace if reference.is_global else outermost
                        self._followed[root].add((id(scope), reference.name))
                elif reference.name in imports:
                    root = _imported(imports[reference.name])
                if root is _UNKNOWN:
                    self._names.update((reference.name, *reference.attributes))
                if unit := self._unit_read(root, reference, code.co_qualname, imports_time):
                    self._readings.add(f"{unit} that `{code.co_qualname}` reads")

    def _unit_read(self, value: Any, reference: Reference, function: str, imports_time: bool) -> str | None:
        """Follow a reference from its root `value`, and return "date" or "time" if it reads the clock."""
        for attribute in reference.attributes:
            self._note_name(value)
            owner = value
            value = _member(owner, attribute)
            if isinstance(owner, ModuleType) and owner is not time and _time_function(value):
                self._followed[value].add((id(vars(owner)), attribute))
            if attribute in _CLOCK_METHODS and _is_library_function(value):
                return _unit(owner)
        self._note_name(value)
        self._note_words(function, [value])
        name = _time_function(value)
        if value is _UNKNOWN and reference.attributes and reference.is_called:
            if reference.attributes[-1] in _CLOCK_METHODS:
                return "time"
            name = reference.attributes[-1] if imports_time else None  # as in __import__("time").time()
        if name in _TIME_FUNCTIONS:
            only_converts = reference.arguments is not None and reference.arguments > _TIME_FUNCTIONS[name]
            return None if only_converts else "time"
        if isinstance(value, BuiltinMethodType | MethodType) and _is_clock_method(value):
            return _unit(value.__self__)
        return "time" if value is time else None  # the module itself is passed on

    def _note_name(self, value: Any) -> None:
        if type(value) is _NotImported:
            self._names.update(value.name.split("."))
        elif issubclass(type(value), ModuleType):
            self._names.add(str(module_origins.globals_of(value).get("__name__")).partition(".")[0])
        elif issubclass(type(value), type | FunctionType | BuiltinMethodType):
            self._names.update((value.__name__, str(value.__module__).partition(".")[0]))

    def _note_words(self, function: str, values: Iterable[Any]) -> None:
        for value in values:
            texts = value.values() if type(value) is dict else [value]
            if any(type(text) is str and text in _DATE_WORDS for text in texts):
                self._word_users.add(function)

    def readings(self, packages: Collection[str] = ()) -> set[str]:
        """Return a phrase for each reading, which starts with "date" or "time". The job also uses the `packages`."""
        readings = set(self._readings)
        for clock, count in self._held.items():
            if count > len(self._followed[clock]):
                name = "time" if clock is time else f"time.{clock.__name__}"
                readings.add(f"time that `{name}` reads")
        if not _WORD_READERS.isdisjoint((*self._names, *packages)):
            readings.update(f'time that "now" or "today" in `{function}` stands for' for function in self._word_users)
        return readings


def _unit(owner: object) -> str:
    if owner is datetime.date:
        return "date"
    return "time"


def _time_function(value: Any) -> str | None:
    """Return the name of a function of the `time` module that can read the clock, or None for any other value."""
    is_of_time = type(value) is BuiltinMethodType and value.__self__ is time
    if is_of_time and value.__name__ in _TIME_FUNCTIONS:
        return str(value.__name__)
    return None


def _is_clock_method(method: BuiltinMethodType | MethodType) -> bool:
    is_named_so = getattr(method, "__name__", "") in _CLOCK_METHODS and isinstance(method.__self__, type)
    return is_named_so and _is_library_function(getattr(method, "__func__", method))


def _is_library_function(value: Any) -> bool:
    """Return whether a value is, or may be, a library's callable. The user's functions are looked into instead."""
    if type(value) in (classmethod, staticmethod):
        value = value.__func__
    if type(value) is FunctionType:
        return module_origins.is_library(value.__globals__)
    return type(value) is _NotImported or (value is not _UNKNOWN and callable(value))


def _member(owner: Any, name: str) -> Any:
    """Return an attribute without running any code."""
    if type(owner) is _NotImported:
        return _NotImported(f"{owner.name}.{name}")
    if owner is _UNKNOWN:
        return _UNKNOWN
    value = inspect.getattr_static(owner, name, _UNKNOWN)
    is_computed = hasattr(type(value), "__get__") and not callable(value) and type(value) is not classmethod
    return _UNKNOWN if is_computed else value


def _imported(dotted: str) -> Any:
    """Return the object that an import of this dotted name would give, without importing anything."""
    top, *attributes = dotted.split(".")
    value: Any = sys.modules.get(top, _NotImported(top))
    for attribute in attributes:
        value = _member(value, attribute)
    return value
