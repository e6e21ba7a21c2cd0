"""Check an argument that is a count, a size in bytes, or a flag. `name` is the argument's name, for the message.

Sources and sinks use these too. `_api/checks.py` has the checks that only `run` and its companions need.
"""

import operator
import re
from typing import Any

_SIZE = r"(?i)\s*(\d+\.?\d*|\.\d+)\s*([kmgt]?)(i?b)?\s*"
_UNITS = ("", "k", "m", "g", "t")


def size(name: str, value: Any) -> int | None:
    """Return a number of bytes that was given as a number or as text such as "64MB", or None for None.

    Units are powers of 1024, however they are spelled.
    """
    if isinstance(value, float) and value.is_integer():
        return count(name, int(value))
    if not isinstance(value, str):
        return count(name, value)
    match = re.fullmatch(_SIZE, value)
    if match is None:
        raise ValueError(f"{name} must be a number of bytes, or text such as '64MB'; got {value!r}")
    unit = 1024 ** _UNITS.index(match[2].lower())
    return count(name, int(float(match[1]) * unit))


def count(name: str, value: Any, least: int = 1) -> int | None:
    """Return `value` as an int, or None for None. Raise if it is a bool, is no integer, or is below `least`."""
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(operator.index(value))


def worker_count(name: str, value: Any) -> int | None:
    """Return a number of workers, as `count` does. Its error helps those who give -1 to mean all cores."""
    try:
        return count(name, value)
    except ValueError as error:
        raise ValueError(f"{error}. To use all cores, leave it out") from None


def required_count(name: str, value: Any, least: int) -> int:
    """Return `value` as an int, as `count` does, but refuse None too."""
    checked = count(name, value, least)
    if checked is None:
        raise TypeError(f"{name} must be an int, not None")
    return checked


def flag(name: str, value: object) -> bool:
    """Return `value` if it is a bool, and raise TypeError if not. Its truth is no guide, since "false" is true."""
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value
