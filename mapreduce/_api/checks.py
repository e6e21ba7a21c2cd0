"""Check one argument of a common kind, and say what is wrong with it."""

import inspect
import math
import os
import sys
from contextlib import suppress
from typing import Any

from .._fs import files


def seconds(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number of seconds, not {type(value).__name__}")
    if not value > 0:
        raise ValueError(f"{name} must be more than 0 seconds, not {value}")
    return None if math.isinf(value) else min(float(value), 1e9)


def location(name: str, value: Any) -> str | None:
    if value is not None and not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {type(value).__name__}")
    return None if value is None else files.absolute(files.normalize(value))


def _signature(function: Any, follow_wrapped: bool) -> inspect.Signature:
    if sys.version_info < (3, 14):
        return inspect.signature(function, follow_wrapped=follow_wrapped)
    else:  # annotations are evaluated only now, and may name what is imported under TYPE_CHECKING
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING)


def is_async(function: Any) -> bool:
    """Also of an object that is called."""
    forms = function, type(function).__call__
    return any(inspect.iscoroutinefunction(form) or inspect.isasyncgenfunction(form) for form in forms)


def same_order(reduce: Any, inputs: tuple[str, ...]) -> None:
    """A join's reduce gets its inputs by position, whatever its parameters are called."""
    with suppress(ValueError):  # a builtin that does not say
        for parameter, name in zip(list(_signature(reduce, True).parameters)[1:], inputs, strict=False):
            if parameter != name and parameter in inputs:
                raise TypeError(
                    f"reduce's `{parameter}` would get the input {name!r}; the order is {', '.join(inputs)}"
                )


def arguments(name: str, function: Any, forms: dict[int, str]) -> int:
    """How many arguments to call `function` with: the fewest of the allowed numbers that it accepts."""
    if not callable(function):
        raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    if is_async(function) and name not in ("map", "setup"):
        raise TypeError(f"{name} must be a plain function, not an async one")
    # A decorator's own parameters come first; only where it takes anything does what it wraps decide.
    for follow in (False, True):
        try:
            signature = _signature(function, follow)
        except (TypeError, ValueError):  # a builtin that does not say
            return min(forms)
        if not any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values()):
            break
    for number in forms:
        try:
            signature.bind(*range(number))
            return number
        except TypeError:
            continue
    wanted = " or ".join(f"{name}({form})" for form in forms.values())
    raise TypeError(f"expected {wanted}, but {getattr(function, '__name__', 'it')} takes {signature}")
