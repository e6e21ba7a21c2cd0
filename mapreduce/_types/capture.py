"""Copy an emitted value as the few plain types that columns can hold, or refuse it.

Such a copy is a *captured* value. Later changes to the user's object do not affect it.
"""

import datetime
import decimal
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from . import nanos
from .maps import MapEntries
from .plain import simplify_once
from .plain_cells import PlainCells

MAX_DIGITS = 76  # in Arrow's widest decimal
MAX_PARQUET_LEVELS = 98  # pyarrow reads a schema of 100 levels, of which its root and a leaf are two.
TOO_DEEP = (
    f"nested too deeply for Parquet's readers, which take {MAX_PARQUET_LEVELS} levels. A struct is one level, and a "
    "list or a map two. Flatten it, or write JSON Lines"
)

# The NumPy types that a captured value keeps, because Python's own numbers would become int64 or float64.
NARROW_INTS = {  # with their values, narrowest first
    "uint8": range(2**8),
    "int8": range(-(2**7), 2**7),
    "uint16": range(2**16),
    "int16": range(-(2**15), 2**15),
    "uint32": range(2**32),
    "int32": range(-(2**31), 2**31),
    "uint64": range(2**64),
}
NARROW_FLOATS = {"float16": 16, "float32": 32}  # with their bits

_PLAIN_KINDS = "null", "bool", "int", "float", "str", "bytes", "Decimal", "UUID"
_PLAIN_TIME_KINDS = "date", "datetime", "aware datetime", "time", "timedelta"
# The cells that need only a plain copy to be captured.
PLAIN_CELLS = PlainCells(frozenset(_PLAIN_KINDS + _PLAIN_TIME_KINDS), nests=True, converts_zones=True)

_AS_THEY_ARE = frozenset((type(None), bool, int, float, bytes, datetime.date))
# How to convert an instance of a subclass to its built-in base class, without calling any override.
_BASES: dict[type, Callable[[Any], object]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes.__bytes__,
}


def captured(value: Any, levels: int = sys.maxsize) -> Any:
    """Return a copy of a value that has only the plain types which columns can hold.

    Raise TypeError or ValueError if no column can hold it, or if it would take more than `levels` levels of a Parquet
    schema.
    """
    kind = type(value)
    if kind is str:
        if not value.isascii():
            value.encode()  # This raises for a lone surrogate.
        return value
    if kind in _AS_THEY_ARE or kind is getattr(sys.modules.get("uuid"), "UUID", None):  # which is slow to import
        return value
    if kind is datetime.datetime:
        return _capture_time(value, 0)
    if isinstance(value, dict):
        levels = _levels_left(levels - 1)
        return {captured(key, levels): captured(item, levels) for key, item in value.items()}
    if isinstance(value, tuple):
        if hasattr(value, "_asdict"):
            return captured(value._asdict(), levels)
        levels = _levels_left(levels - 1)
        return tuple([captured(item, levels) for item in value])
    if kind is MapEntries:
        return MapEntries([captured(entry, levels - 1) for entry in value])  # Its tuple takes the second level.
    if isinstance(value, list):
        levels = _levels_left(levels - 2)
        return [item if type(item) in _AS_THEY_ARE else captured(item, levels) for item in value]
    if _has_numpy_width(value):
        return _capture_numpy(value, levels)
    plainer = simplify_once(value)
    if plainer is not value:
        return captured(plainer, levels)
    if isinstance(value, datetime.datetime | datetime.time | datetime.timedelta):
        return _capture_time(*nanos.split(value))
    if kind is decimal.Decimal:
        if not value.is_finite() or value.adjusted() >= MAX_DIGITS:
            raise ValueError(f"no decimal column holds {value}")
        return value
    for base, convert in _BASES.items():
        if isinstance(value, base):
            return captured(convert(value))
    if isinstance(value, bytearray):
        return bytes(value)
    raise TypeError(
        f"no column can hold a value of type {kind.__name__}; convert it first, such as to a dict or a list"
    )


def _levels_left(levels: int) -> int:
    """Return `levels`, or raise ValueError if it is negative."""
    if levels < 0:
        raise ValueError(f"a value is {TOO_DEEP}")
    return levels


def _has_numpy_width(value: Any) -> bool:
    """Return whether this is a NumPy number or array whose type would be lost in Python's numbers."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.number | numpy.ndarray):
        return False
    return _is_narrow(value.dtype) or (value.ndim > 0 and value.dtype.char == "d")


@cache
def _is_narrow(dtype: Any) -> bool:
    return dtype.name in NARROW_INTS or dtype.name in NARROW_FLOATS


def _capture_numpy(value: Any, levels: int) -> Any:
    """Copy a NumPy value as a scalar, a vector, or lists of those, so that an embedding stays one array."""
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.number):
        return value
    if not value.ndim:
        if getattr(value, "mask", False):
            return None
        return captured(numpy.asarray(value)[()])
    levels = _levels_left(levels - 2)
    if hasattr(value, "mask"):
        return [captured(item, levels) for item in value]
    if value.ndim > 1:
        return [_capture_numpy(row, levels) for row in numpy.asarray(value)]
    return numpy.array(value, value.dtype.newbyteorder("="))


def _capture_time(plain: Any, nanoseconds: int) -> Any:
    """Return a time with its nanoseconds. An aware datetime is converted to UTC, since a column has one zone."""
    if not isinstance(plain, datetime.timedelta) and plain.utcoffset() is not None:
        if isinstance(plain, datetime.time):
            raise ValueError("no column holds a time of day with a zone")
        plain = plain.astimezone(datetime.UTC)
    return nanos.join(plain, nanoseconds)
