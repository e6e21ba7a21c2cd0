"""Check one argument that is a duration, a path or a function. `name` is what an error message calls it.

Counts, sizes and flags are checked in `_checks.py`.
"""

import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import TYPE_CHECKING, TypeGuard

from .._fs import files

if TYPE_CHECKING:
    from inspect import Signature

_MAX_SECONDS = 1e9
_ASYNC_FLAGS = 0x80 | 0x200  # CO_COROUTINE and CO_ASYNC_GENERATOR


def check_seconds(name: str, value: object) -> float | None:
    """Return a positive number of seconds as a float. None and infinity both give None, which means no limit."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number of seconds, not {type(value).__name__}")
    if not value > 0:  # this refuses NaN too
        raise ValueError(f"{name} must be more than 0 seconds, not {value}")
    if math.isinf(value):
        return None
    return min(float(value), _MAX_SECONDS)


def check_location(name: str, value: object) -> str | None:
    """Return a path or URL in its absolute form, or None if none was given."""
    if value is None:
        return None
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {type(value).__name__}")
    return files.absolute(files.normalize(value))


def check_function(name: str, function: object, forms: dict[int, str], *, suggests_unpacking: bool = False) -> int:
    """Return how many arguments to call a user's function with: the fewest of the allowed numbers that it accepts.

    `forms` gives the allowed numbers in rising order, each with the parameters that an error message shows for it, as
    in `{1: "record", 2: "path, record"}`. With `suggests_unpacking`, it also shows how to pass a tuple as arguments.
    """
    if not callable(function):
        raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    if is_async(function) and name not in ("map", "function", "setup"):
        raise TypeError(f"{name} must be a plain function, not an async one")
    if _is_bare(function) and not function.__code__.co_kwonlyargcount and function.__code__.co_argcount == min(forms):
        return min(forms)
    try:
        # A decorator's own parameters decide, unless it takes `*args`. Then those of the function that it wraps do.
        signature = _signature(function, follow_wrapped=False)
        if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in signature.parameters.values()):
            signature = _signature(function, follow_wrapped=True)
    except (TypeError, ValueError):  # a builtin that has no signature
        return min(forms)
    for count in forms:
        try:
            signature.bind(*range(count))
        except TypeError:
            continue
        return count
    expected = " or ".join(f"{name}({form})" for form in forms.values())
    own_name = getattr(function, "__name__", "it")
    message = f"expected {expected}, but {own_name} takes {signature}"
    if suggests_unpacking and len(signature.parameters) > 1:
        shown = own_name if own_name.isidentifier() and own_name != "it" else "f"
        message += f". If each item holds the arguments, as those of `zip` do, pass `lambda pair: {shown}(*pair)`"
    raise TypeError(message)


def check_join_order(reduce: Callable[..., object], input_names: tuple[str, ...]) -> None:
    """Raise TypeError if a join's reduce has a parameter that is named after one input but would get another.

    Such a reduce gets its inputs by position, whatever its parameters are called.
    """
    with suppress(ValueError):  # a builtin that has no signature
        parameters_after_key = list(_signature(reduce, follow_wrapped=True).parameters)[1:]
        for parameter, name in zip(parameters_after_key, input_names, strict=False):
            if parameter != name and parameter in input_names:
                raise TypeError(
                    f"reduce's `{parameter}` would get the input {name!r}; the order is {', '.join(input_names)}"
                )


def is_async(function: Callable[..., object]) -> bool:
    """Return whether a function, or a callable object's `__call__`, is defined with `async def`."""
    if _is_bare(function):
        return bool(function.__code__.co_flags & _ASYNC_FLAGS)
    import inspect

    candidates = function, type(function).__call__
    return any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in candidates)


def _is_bare(function: object) -> TypeGuard[FunctionType]:
    """Return whether a function's code says all that `inspect` would, which is slow to import."""
    return type(function) is FunctionType and not vars(function)


def _signature(function: Callable[..., object], *, follow_wrapped: bool) -> "Signature":
    import inspect

    if sys.version_info < (3, 14):
        return inspect.signature(function, follow_wrapped=follow_wrapped)
    else:  # annotations would be evaluated now, and may name what is imported only under TYPE_CHECKING
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING)
