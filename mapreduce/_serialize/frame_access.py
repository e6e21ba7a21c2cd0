"""Tell whether anything could see a function's variables through its frame, without being given them.

A tracer can, and so can code that the function runs. All of the user's code that it can reach is searched for the names
that lead to a frame. A library that looks into its caller's frame is either a debugger, which is one of those names, or
is told the variable in a string, as in `frame.query("x > @row['x']")`.
"""

import gc
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType

from .bytecode import mentions_of, nested_codes
from .module_origins import globals_of, is_library

# Built-ins that look at the frame of their caller, or run code that is not known.
_BUILTINS = frozenset(("locals", "vars", "eval", "exec", "breakpoint", "__import__"))
_FRAME_ATTRIBUTES = frozenset(("f_locals", "f_back", "tb_frame", "gi_frame", "cr_frame", "ag_frame"))
_FRAME_FUNCTIONS = frozenset(("_getframe", "_current_frames", "currentframe", "getargvalues", "TracebackException"))
_DEBUGGERS = frozenset(("settrace", "setprofile", "set_trace", "post_mortem", "embed", "monitoring"))
_OTHER_WAYS = frozenset(("get_objects", "get_referrers", "globals", "import_module", "query", "__code__"))
_NAMES = _BUILTINS | _FRAME_ATTRIBUTES | _FRAME_FUNCTIONS | _DEBUGGERS | _OTHER_WAYS

_MOST_OBJECTS = 20_000  # a longer search could cost more than whole rows do
_MONITORING_TOOLS = range(6)


def is_traced() -> bool:
    """Return whether a debugger, or another tool that is shown frames, watches this thread. cProfile is not one."""
    profiler = sys.getprofile()
    if sys.gettrace() is not None or (profiler is not None and type(profiler).__module__ != "cProfile"):
        return True
    monitoring = getattr(sys, "monitoring", None)
    if monitoring is None:
        return False
    return any(monitoring.get_tool(tool) not in (None, "cProfile") for tool in _MONITORING_TOOLS)


def may_inspect_frames(roots: Iterable[object], variable: str) -> bool:
    """Return whether code that these objects can reach might read a variable of this name from a frame."""
    reached = list(roots)
    seen = set(map(id, reached))
    for value in reached:
        if _inspects_frames(value, variable):
            return True
        for part in filter(gc.is_tracked, _parts_of(value)):  # an untracked object holds no function
            if id(part) not in seen:
                seen.add(id(part))
                reached.append(part)
            if len(reached) > _MOST_OBJECTS:
                return True
    return False


def _inspects_frames(value: object, variable: str) -> bool:
    if type(value) is BuiltinFunctionType:
        return value.__name__ in _NAMES
    if type(value) is not FunctionType:
        return False
    if is_library(value.__globals__):
        return value.__name__ in _NAMES or "f_locals" in value.__code__.co_names
    return _code_inspects_frames(value.__code__, variable) or not all(map(_is_searchable, _imports_of(value)))


@lru_cache(maxsize=1024)
def _code_inspects_frames(function_code: CodeType, variable: str) -> bool:
    """Return whether code has one of the names, or a string that is one or that spells a use of the variable."""
    use = re.compile(rf"[@{{]{re.escape(variable)}\b|\b{re.escape(variable)}(\[|\.get\b)")
    for code in nested_codes(function_code):
        strings = [constant for constant in code.co_consts if type(constant) is str]
        if not _NAMES.isdisjoint(code.co_names) or not (_BUILTINS | _FRAME_ATTRIBUTES).isdisjoint(strings):
            return True
        if any(map(use.search, strings)):
            return True
    return False


def _imports_of(function: FunctionType) -> tuple[str, ...]:
    return mentions_of(function.__code__, None).modules


def _is_searchable(module: str) -> bool:
    """Return whether a module that a function imports is a library, or is loaded so that its code can be searched."""
    top = module.partition(".")[0]
    if module in sys.modules or top in sys.stdlib_module_names:
        return True
    return top in sys.modules and is_library(globals_of(sys.modules[top]))


def _parts_of(value: object) -> Iterable[object]:
    """Return the objects through which a value may lead to more of the user's code."""
    if type(value) is FunctionType:
        return _parts_of_function(value)
    if issubclass(type(value), ModuleType):
        namespace = globals_of(value)
        if is_library(namespace):
            return ()
        return [part for name, part in namespace.items() if not name.startswith("__")]
    if issubclass(type(value), type):
        home = sys.modules.get(getattr(value, "__module__", ""))
        if is_library(globals_of(home)):
            return ()
    return gc.get_referents(value)


def _parts_of_function(function: FunctionType) -> Iterator[object]:
    yield from (function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function))
    if is_library(function.__globals__):  # which may still hold one of the user's, as a decorator does
        return
    for name, *attributes in mentions_of(function.__code__, None).chains:
        value = function.__globals__.get(name)
        while attributes and type(value) is ModuleType and attributes[0] in vars(value):
            value = vars(value)[attributes.pop(0)]
        yield value
    yield from map(sys.modules.get, _imports_of(function))
