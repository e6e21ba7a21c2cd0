"""Decide which keys are allowed beyond str, bytes, numbers and tuples, and what each of them compares as.

This module also defines the encoding of numbers in keys.
"""

import enum
import functools
import math
import struct
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import tags
from .class_table import ClassTable
from .limits import MAX_KEY_DEPTH, MAX_KEY_DIGITS, MAX_RECORD_BYTES

if TYPE_CHECKING:
    from datetime import datetime
    from decimal import Decimal

ACTIVITY = "encoding"  # for the report

# `decompose_key` can return these in place of a tag.
PLAIN = -1  # The key equals the plain value that comes with it.
ENCODED = -2  # The bytes that come with it are the key's encoding.

# How to convert an enum or a named tuple to its built-in base class, without calling any override.
_PLAIN_BASES: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: bytes.__bytes__,
    tuple: lambda key: tuple(tuple.__iter__(key)),
}
_OTHER_TIMES = ("datetime", "time"), ("datetime", "timedelta"), ("pandas", "Timestamp"), ("pandas", "Timedelta")
_Decomposer = Callable[[Any, ClassTable, Callable[[Any], bytes]], tuple[int, Any]]
# What an error suggests in place of a key of each type.
_ALTERNATIVES = {
    "list": "tuple(key)",
    "set": "frozenset(key)",
    "dict": "tuple(sorted(key.items()))",
    "bytearray": "bytes(key)",
    "ndarray": "tuple(key.tolist())",
    "NaTType": "None",
    "NAType": "None",
}


def _loaded_class(module: str, name: str) -> Any:
    """Return a module's class, or `()` if the module has not been imported.

    No key can then be an instance of the class, and workers start sooner without the import.
    """
    return getattr(sys.modules.get(module), name, ())


def too_deep() -> ValueError:
    """Return the error for a key that is nested too deeply."""
    return ValueError(f"a key may be nested at most {MAX_KEY_DEPTH} deep")


def too_large(what: str) -> ValueError:
    """Return the error for a key or value whose encoding is too large. `what` says which of the two it is."""
    return ValueError(f"a {what} may take at most {MAX_RECORD_BYTES >> 20} MB; emit it in parts")


def encode_number(number: int | float) -> bytes:
    """Encode a number as a key. Equal numbers give equal bytes, whatever their types, and these sort as numbers do.

    An integer is a tag that gives its sign and length, and then its big-endian bytes. A float with a fraction is its
    floor, then KEY_FRACTION, and then its bits, flipped so that they sort in numeric order.
    """
    if isinstance(number, float):
        if not math.isfinite(number):
            if math.isnan(number):
                return bytes([tags.KEY_NAN])
            return bytes([tags.KEY_INFINITY if number > 0 else tags.KEY_MINUS_INFINITY])
        floor = encode_number(math.floor(number))
        if number.is_integer():
            return floor
        (bits,) = struct.unpack(">Q", struct.pack(">d", number))
        flipped = 2**64 - 1 if number < 0 else 2**63
        return floor + struct.pack(">BQ", tags.KEY_FRACTION, bits ^ flipped)
    if number < 0:
        length = max(1, ((~number).bit_length() + 7) // 8)
        digits = (number + (1 << 8 * length)).to_bytes(length)
        if number >= -(2**63):
            return bytes([tags.KEY_ZERO - length]) + digits
        return struct.pack(">Bi", tags.KEY_HUGE_NEGATIVE, -length) + digits
    length = (number.bit_length() + 7) // 8
    digits = number.to_bytes(length)
    if number < 2**63:
        return bytes([tags.KEY_ZERO + length]) + digits
    return struct.pack(">Bi", tags.KEY_HUGE_POSITIVE, length) + digits


def _encode_decimal(number: "Decimal") -> bytes:
    """Encode a Decimal as the int or float that equals it, or else as the one just below it and then its own digits."""
    if not number.is_finite():
        return encode_number(math.nan if number.is_nan() else float(number))
    if number and number.adjusted() >= MAX_KEY_DIGITS:
        raise ValueError(f"a Decimal in a key may have at most {MAX_KEY_DIGITS:,} digits before its point")
    floor = math.floor(number)
    if floor == number:
        return encode_number(floor)

    below = 0.0
    if abs(floor) <= 2**53:  # Further from zero, no float has a fraction.
        below = float(number)
        exactly = number.from_float(below)
        if exactly == number:
            return encode_number(below)
        if exactly > number:
            below = math.nextafter(below, -math.inf)
    if below.is_integer():
        # These bits sort before those of every float with a fraction, since none of those are all zero.
        prefix = encode_number(floor) + bytes([tags.KEY_FRACTION]) + bytes(8)
    else:
        prefix = encode_number(below)

    digits = bytes(digit + 1 for digit in bytes(number.as_tuple().digits).rstrip(b"\0"))
    magnitude = struct.pack(">Q", number.adjusted() + 2**63) + digits + b"\0"
    if floor < 0:
        magnitude = bytes(255 - byte for byte in magnitude)
    return prefix + bytes([tags.KEY_FRACTION]) + magnitude


def decompose_key(key: Any, table: ClassTable, encode: Callable[[Any], bytes]) -> tuple[int, Any]:
    """Reduce a key to simpler ones that compare as it does. Raise TypeError if its type is not allowed.

    The result is one of these:

    - a key tag and a tuple of simpler keys, which the caller encodes like a tuple with that tag;
    - PLAIN and one simpler key, which the caller encodes in its place;
    - ENCODED and the key's finished bytes.

    `encode` encodes a nested key, and is needed to sort the items of a frozenset.
    """
    return _decomposer_of(type(key))(key, table, encode)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def _decomposer_of(cls: Any) -> _Decomposer:
    """Return the function that does the work of `decompose_key` for one class."""
    if cls is _loaded_class("datetime", "date"):
        return lambda key, table, encode: (tags.KEY_DATE, (key.toordinal(),))
    if cls is _loaded_class("datetime", "datetime"):
        return lambda key, table, encode: _decompose_datetime(key)
    if any(cls is _loaded_class(*name) for name in _OTHER_TIMES) or _is_nanosecond_class(cls):
        return lambda key, table, encode: _decompose_time(key)
    if cls is _loaded_class("decimal", "Decimal"):
        return lambda key, table, encode: (ENCODED, _encode_decimal(key))
    if issubclass(cls, _loaded_class("pathlib", "PureWindowsPath")):
        return lambda key, table, encode: (tags.KEY_PATH, (True, *map(str.lower, key.parts)))
    if issubclass(cls, _loaded_class("pathlib", "PurePath")):
        return lambda key, table, encode: (tags.KEY_PATH, (False, *key.parts))
    if cls is _loaded_class("uuid", "UUID"):
        return lambda key, table, encode: (tags.KEY_UUID, (key.bytes,))
    if cls is frozenset:  # Its length comes first, so that a subset sorts first.
        return lambda key, table, encode: (tags.KEY_FROZENSET, (len(key), *sorted(map(encode, key))))
    if issubclass(cls, enum.Enum) or is_plain_named_tuple(cls):
        bases = [base for base in _PLAIN_BASES if issubclass(cls, base) and cls.__eq__ is base.__eq__]
        if bases:
            to_plain = _PLAIN_BASES[bases[0]]
            return lambda key, table, encode: (PLAIN, to_plain(key))
        if issubclass(cls, enum.Flag) and cls.__eq__ is object.__eq__:
            return lambda key, table, encode: (tags.KEY_ENUM, (table.label(cls), key._value_))
        if issubclass(cls, enum.Enum) and cls.__eq__ is object.__eq__:
            return lambda key, table, encode: (tags.KEY_ENUM, (table.label(cls), key._name_))
    if issubclass(cls, _loaded_class("numpy", "generic")):
        return lambda key, table, encode: _decompose_numpy(key)
    fields = _compared_fields(cls)
    if fields is None:
        raise _unsupported_key(cls)
    return lambda key, table, encode: (tags.KEY_DATACLASS, (table.label(cls), *[getattr(key, name) for name in fields]))


@functools.lru_cache(maxsize=1024)
def is_plain_named_tuple(cls: Any) -> bool:
    """Return whether a class is a named tuple that compares as a tuple does."""
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and cls.__eq__ is tuple.__eq__


def _decompose_numpy(key: Any) -> tuple[int, Any]:
    item = _numpy_item(key)
    if _is_numpy_scalar(item):
        raise _unsupported_key(type(key))
    return PLAIN, item


def compose_key(tag: int, parts: list[Any]) -> Any:
    """Return the tuple, date, naive datetime or UUID that has this tag and these parts."""
    if tag == tags.KEY_TUPLE:
        return tuple(parts)
    if tag == tags.KEY_UUID:
        import uuid

        return uuid.UUID(bytes=parts[0])
    import datetime

    if tag == tags.KEY_DATE:
        return datetime.date.fromordinal(*parts)
    if tag == tags.KEY_NAIVE_DATETIME:
        return datetime.datetime.min + datetime.timedelta(microseconds=parts[0])
    raise ValueError("malformed shuffle data")


def _unsupported_key(cls: type) -> TypeError:
    """Return the error for a key of a type that is not allowed, which suggests what to use instead."""
    described = cls.__name__
    if hasattr(cls, "__dataclass_fields__"):
        alternative = "@dataclass(frozen=True), with the __eq__ that it generates"
    else:
        if hasattr(cls.__eq__, "__code__"):
            described += ", which has its own __eq__,"
        if hasattr(cls, "to_pylist") or cls.__name__ == "Series":
            alternative = "emit_many, which takes columns"
        else:
            alternative = _ALTERNATIVES.get(cls.__name__, "str(key), a tuple of its fields, or a frozen dataclass")
    return TypeError(f"a key of type {described} cannot be grouped or sorted across processes; use {alternative}")


def _decompose_datetime(key: "datetime") -> tuple[int, tuple[int]]:
    """Return the tag and the microseconds since the year 1. An aware datetime counts in UTC.

    This departs from `==` in the hour that a zone repeats. There Python holds two instants equal if their clocks read
    the same, and holds neither equal to its own instant in another zone.
    """
    wall_clock = (key.replace(tzinfo=None) - key.min) // key.resolution
    offset = key.utcoffset()
    if offset is None:
        return tags.KEY_NAIVE_DATETIME, (wall_clock,)
    return tags.KEY_AWARE_DATETIME, (wall_clock - offset // key.resolution,)


def _decompose_time(key: object) -> tuple[int, tuple[int, ...]]:
    """Return the tag and the parts of a time of day, a timedelta, or a datetime that may have nanoseconds."""
    from .._types import nanos

    plain, nanoseconds = nanos.split(key)
    if type(plain) is _loaded_class("datetime", "datetime"):
        tag, (microseconds,) = _decompose_datetime(plain)
        if nanoseconds:
            return tag, (microseconds, nanoseconds)
        return tag, (microseconds,)
    if type(plain) is _loaded_class("datetime", "timedelta"):
        return tags.KEY_TIMEDELTA, (nanos.to_nanoseconds(key),)
    if plain.utcoffset() is None:  # This is also so in a zone such as Europe/Oslo, whose offset needs a date.
        return tags.KEY_TIME, (False, nanos.to_nanoseconds(plain.replace(tzinfo=None)) + nanoseconds)
    return tags.KEY_TIME, (True, nanos.to_nanoseconds(key))


def _numpy_item(scalar: Any) -> Any:
    """Return a NumPy scalar as a Python value. A time keeps its nanoseconds."""
    if scalar.dtype.kind not in "Mm":
        return scalar.item()
    from .._types import nanos

    return nanos.from_numpy(scalar)


def _is_numpy_scalar(key: object) -> bool:
    return isinstance(key, _loaded_class("numpy", "generic"))


def _compared_fields(cls: type) -> tuple[str, ...] | None:
    """Return the fields that `==` compares, or None unless this is a frozen dataclass with the generated `__eq__`."""
    owner: Any = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    code = getattr(owner.__eq__, "__code__", None)
    if code and code.co_qualname.startswith("__create_fn__") and owner.__dataclass_params__.frozen:
        import dataclasses

        return tuple(field.name for field in dataclasses.fields(owner) if field.compare)
    return None


def without_numpy(key: Any) -> Any:
    """Return an allowed key as reduce will get it, with Python's values in place of NumPy's scalars."""
    if "numpy" not in sys.modules:
        return key
    if _is_numpy_scalar(key):
        return without_numpy(_numpy_item(key))
    if isinstance(key, tuple | frozenset) and not isinstance(key, enum.Enum):
        items = [without_numpy(item) for item in key]
        if any(new is not old for new, old in zip(items, key, strict=True)):
            return getattr(key, "_make", type(key))(items)
    return key


def forget_classes() -> None:
    """Drop what has been cached about key classes, and the references to them."""
    _decomposer_of.cache_clear()
    is_plain_named_tuple.cache_clear()


def _is_nanosecond_class(cls: type) -> bool:
    """Return whether a class is one of our times with nanoseconds. Only a subclass of a time needs that module."""
    if not any(base.__module__ == "datetime" for base in cls.__mro__[1:]):
        return False
    from .._types import nanos

    return cls in nanos.NANOSECOND_TYPES
