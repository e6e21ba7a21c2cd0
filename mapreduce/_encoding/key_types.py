"""Keys beyond str, bytes, numbers and tuples: which are allowed, and what they compare as."""

import enum
import functools
import math
import struct
import sys
from collections.abc import Callable
from typing import Any

from . import tags
from .class_table import ClassTable
from .limits import MAX_KEY_DEPTH, MAX_KEY_DIGITS, MAX_RECORD_BYTES

ACTIVITY = "encoding"  # for the report

PLAIN = -1  # in place of a tag: the key equals the plain value that comes with it
ENCODED = -2  # likewise: the bytes that come with it are the key's
_PLAIN_BASES: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: bytes.__bytes__,
    tuple: lambda key: tuple(tuple.__iter__(key)),
}
_WAYS_OUT = {
    "list": "tuple(key)",
    "set": "frozenset(key)",
    "dict": "tuple(sorted(key.items()))",
    "bytearray": "bytes(key)",
    "ndarray": "tuple(key.tolist())",
    "NaTType": "None",
    "NAType": "None",
}


def _loaded(module: str, name: str) -> Any:
    """A class, or () if its module has not been imported: no key can then be one, and workers start sooner."""
    return getattr(sys.modules.get(module), name, ())


def too_deep() -> ValueError:
    return ValueError(f"a key may be nested at most {MAX_KEY_DEPTH} deep")


def too_large(what: str) -> ValueError:
    return ValueError(f"a {what} may take at most {MAX_RECORD_BYTES >> 20} MB; emit it in parts")


def encode_number(number: int | float) -> bytes:
    """Equal numbers give equal bytes, whatever their types, and the bytes sort as the numbers do."""
    if isinstance(number, float):
        if not math.isfinite(number):
            infinity = tags.KEY_INFINITY if number > 0 else tags.KEY_MINUS_INFINITY
            return bytes([tags.KEY_NAN if math.isnan(number) else infinity])
        floor = encode_number(math.floor(number))
        if number.is_integer():
            return floor
        (bits,) = struct.unpack(">Q", struct.pack(">d", number))
        return floor + struct.pack(">BQ", tags.KEY_FRACTION, bits ^ (2**64 - 1 if number < 0 else 2**63))
    negative = number < 0
    length = max(negative, ((~number if negative else number).bit_length() + 7) // 8)
    digits = (number % (1 << 8 * length)).to_bytes(length)
    if -(2**63) <= number < 2**63:
        return bytes([tags.KEY_ZERO + (-length if negative else length)]) + digits
    if negative:
        return struct.pack(">Bi", tags.KEY_HUGE_NEGATIVE, -length) + digits
    return struct.pack(">Bi", tags.KEY_HUGE_POSITIVE, length) + digits


def _encode_decimal(number: Any) -> bytes:
    """As the int or float that equals it; or else as the one just below it, and then its own digits."""
    if not number.is_finite():
        return encode_number(math.nan if number.is_nan() else float(number))
    if number and number.adjusted() >= MAX_KEY_DIGITS:
        raise ValueError(f"a Decimal in a key may have at most {MAX_KEY_DIGITS:,} digits before its point")
    if (floor := math.floor(number)) == number:
        return encode_number(floor)
    below = 0.0
    if abs(floor) <= 2**53:  # further out, no float has a fraction
        if (exactly := number.from_float(below := float(number))) == number:
            return encode_number(below)
        if exactly > number:
            below = math.nextafter(below, -math.inf)
    # No float with a fraction has bits that are all zero.
    front = encode_number(floor) + bytes([tags.KEY_FRACTION, *[0] * 8]) if below.is_integer() else encode_number(below)
    digits = bytes(digit + 1 for digit in bytes(number.as_tuple().digits).rstrip(b"\0"))
    own = struct.pack(">Q", number.adjusted() + 2**63) + digits + b"\0"
    return front + bytes([tags.KEY_FRACTION]) + (bytes(255 - byte for byte in own) if floor < 0 else own)


def take_apart(key: Any, table: ClassTable, encode: Callable[[Any], bytes]) -> tuple[int, Any]:
    """A tag and a tuple of simpler keys that compare as `key` does, PLAIN and one simpler key, or ENCODED and bytes."""
    cls: Any = type(key)
    if cls is _loaded("datetime", "date"):
        return tags.KEY_DATE, (key.toordinal(),)
    if cls is _loaded("datetime", "datetime"):
        return _take_datetime_apart(key)
    if cls is _loaded("datetime", "time") or cls is _loaded("datetime", "timedelta") or _is_finer_time(cls):
        return _take_time_apart(key)
    if cls is _loaded("decimal", "Decimal"):
        return ENCODED, _encode_decimal(key)
    if cls is _loaded("pandas", "Timestamp") or cls is _loaded("pandas", "Timedelta"):
        return _take_time_apart(key)
    if isinstance(key, _loaded("pathlib", "PurePath")):
        is_windows = isinstance(key, _loaded("pathlib", "PureWindowsPath"))
        return tags.KEY_PATH, (is_windows, *(map(str.lower, key.parts) if is_windows else key.parts))
    if cls is _loaded("uuid", "UUID"):
        return tags.KEY_UUID, (key.bytes,)
    if cls is frozenset:
        return tags.KEY_FROZENSET, (len(key), *sorted(map(encode, key)))  # a subset sorts first
    if _is_numpy_scalar(key) and not _is_numpy_scalar(item := _item_of(key)):
        return PLAIN, item
    if isinstance(key, enum.Enum) or (isinstance(key, tuple) and hasattr(cls, "_fields")):
        for base, to_plain in _PLAIN_BASES.items():
            if isinstance(key, base) and cls.__eq__ is base.__eq__:
                return PLAIN, to_plain(key)
        if isinstance(key, enum.Enum) and cls.__eq__ is object.__eq__:
            return tags.KEY_ENUM, (table.label(cls), key.value if isinstance(key, enum.Flag) else key.name)
    fields = _compared_fields(cls)
    if fields is not None:
        return tags.KEY_DATACLASS, (table.label(cls), *[getattr(key, name) for name in fields])
    way_out = _WAYS_OUT.get(cls.__name__, "str(key), a tuple of its fields, or a frozen dataclass")
    if hasattr(cls, "to_pylist") or cls.__name__ == "Series":
        way_out = "emit_many, which takes columns"
    own = ", which has its own __eq__," if hasattr(cls.__eq__, "__code__") else ""
    if hasattr(cls, "__dataclass_fields__"):
        own, way_out = "", "@dataclass(frozen=True), with the __eq__ that it generates"
    raise TypeError(f"a key of type {cls.__name__}{own} cannot be grouped or sorted across processes; use {way_out}")


def _take_datetime_apart(key: Any) -> tuple[int, Any]:
    """Return the tag and the microseconds since the year 1. An aware datetime counts in UTC.

    This departs from `==` in the hour that a zone repeats. There Python holds two instants equal if their clocks read
    the same, and holds neither equal to its own instant in another zone.
    """
    wall_clock = (key.replace(tzinfo=None) - key.min) // key.resolution
    offset = key.utcoffset()
    if offset is None:
        return tags.KEY_NAIVE_DATETIME, (wall_clock,)
    return tags.KEY_AWARE_DATETIME, (wall_clock - offset // key.resolution,)


def _take_time_apart(key: Any) -> tuple[int, Any]:
    from .._types import nanos

    plain, nanoseconds = nanos.split(key)
    if type(plain) is _loaded("datetime", "datetime"):
        tag, (microseconds,) = _take_datetime_apart(plain)
        return tag, (microseconds, nanoseconds) if nanoseconds else (microseconds,)
    if type(plain) is _loaded("datetime", "timedelta"):
        return tags.KEY_TIMEDELTA, (nanos.count_of(key),)
    if plain.utcoffset() is None:  # also in a zone such as Europe/Oslo, whose offset needs a date
        return tags.KEY_TIME, (False, nanos.count_of(plain.replace(tzinfo=None)) + nanoseconds)
    return tags.KEY_TIME, (True, nanos.count_of(key))


def _item_of(scalar: Any) -> Any:
    if scalar.dtype.kind not in "Mm":
        return scalar.item()
    from .._types import nanos

    return nanos.from_numpy(scalar)


def _is_numpy_scalar(key: Any) -> bool:
    return isinstance(key, _loaded("numpy", "generic"))


@functools.lru_cache(maxsize=1024)
def _compared_fields(cls: type) -> tuple[str, ...] | None:
    """For a frozen dataclass whose __eq__ is the generated one."""
    owner: Any = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    code = getattr(owner.__eq__, "__code__", None)
    if code and code.co_qualname.startswith("__create_fn__") and owner.__dataclass_params__.frozen:
        import dataclasses

        return tuple(field.name for field in dataclasses.fields(owner) if field.compare)
    return None


def without_numpy(key: Any) -> Any:
    """The form in which an allowed key comes back."""
    if "numpy" not in sys.modules:
        return key
    if _is_numpy_scalar(key):
        return without_numpy(_item_of(key))
    if isinstance(key, tuple | frozenset) and not isinstance(key, enum.Enum):
        items = [without_numpy(item) for item in key]
        if any(new is not old for new, old in zip(items, key, strict=True)):
            return getattr(key, "_make", type(key))(items)
    return key


forget_classes = _compared_fields.cache_clear


def _is_finer_time(cls: type) -> bool:
    """Return whether a class is one of our times with nanoseconds. Only a subclass of a time needs that module."""
    if not any(base.__module__ == "datetime" for base in cls.__mro__[1:]):
        return False
    from .._types import nanos

    return cls in nanos.FINER
