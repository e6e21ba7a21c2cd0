"""The scalars of the standard library and NumPy that have value tags of their own, and so need no pickle.

Only the compiled loops write them, and `decode` reads them for the fallback. These are their payloads, with sizes in
bytes. Numbers are little-endian, except in dates and times.

DECIMAL    sign (1), exponent (4), and the digits in one or two words of 19 (8 each)
DATE       year (2), month, day
TIME       hour, minute, second, microsecond (3), fold, and any zone's reference
DATETIME   a date, and then a time
TIMEDELTA  days, seconds, microseconds (4 each)
UUID       its 16 bytes
NUMPY      the dtype's character, and an int64, a double or UTF-8
"""

import struct
import sys
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from . import tags

if TYPE_CHECKING:
    from datetime import timedelta, tzinfo

ACTIVITY = "encoding"  # for the report

_TAGS = {
    "decimal": {"Decimal": tags.DECIMAL},
    "datetime": {"date": tags.DATE, "datetime": tags.DATETIME, "time": tags.TIME, "timedelta": tags.TIMEDELTA},
    "uuid": {"UUID": tags.UUID},
}
# The characters of the NumPy dtypes that are supported.
_NUMPY_FLOATS = "efd"
_NUMPY_CODES = _NUMPY_FLOATS + "?bBhHiIlLqQU"


def tag_of(cls: type) -> int:
    """Return a class's value tag, or 0 if it has none. For a NumPy class, bits 8 to 15 hold the dtype's character."""
    module = sys.modules.get(cls.__module__) if isinstance(cls.__module__, str) else None
    if module is None or cls.__module__ not in (*_TAGS, "numpy") or getattr(module, cls.__name__, None) is not cls:
        return 0
    if cls.__module__ != "numpy":
        return _TAGS[cls.__module__].get(cls.__name__, 0)
    if not issubclass(cls, module.generic):
        return 0
    code = module.dtype(cls).char
    if code not in _NUMPY_CODES:
        return 0
    return tags.NUMPY | ord(code) << 8


def zone_reference(zone: Any) -> bytes | None:
    """Return the bytes that stand for a time zone, or None if the zone must be pickled.

    A fixed zone is its offset in microseconds and any name. A `ZoneInfo` is a slash and its key.
    """
    import datetime

    if type(zone) is datetime.timezone:
        return _fixed_reference(*zone.__getinitargs__())  # type: ignore[attr-defined]
    if type(zone) is getattr(sys.modules.get("zoneinfo"), "ZoneInfo", None) and zone.key is not None:
        return b"/" + zone.key.encode()  # type: ignore[no-any-return]
    return None


@lru_cache(maxsize=256)
def _fixed_reference(offset: "timedelta", *name: str) -> bytes:
    return " ".join([str(offset // offset.resolution), *name]).encode("utf-8", "surrogatepass")


@lru_cache(maxsize=1024)
def zone_of(reference: bytes) -> "tzinfo":
    """Return the time zone that a result of `zone_reference` stands for."""
    import datetime

    text = reference.decode("utf-8", "surrogatepass")
    if text.startswith("/"):
        from zoneinfo import ZoneInfo

        return ZoneInfo(text[1:])
    offset, *name = text.split(" ", 1)
    return datetime.timezone(datetime.timedelta(microseconds=int(offset)), *name)


@lru_cache
def numpy_type(code: int) -> Any:
    """Return the NumPy scalar class for the code of a dtype's character."""
    import numpy

    if chr(code) not in _NUMPY_CODES:
        raise ValueError("malformed shuffle data")
    return numpy.dtype(chr(code)).type


def decode(tag: int, data: bytes) -> Any:
    """Return the scalar that has this tag and payload."""
    import datetime
    import decimal
    import uuid

    match tag:
        case tags.DECIMAL:
            sign, exponent, low, high = struct.unpack("<BiQQ", data.ljust(21, b"\0"))
            return decimal.Decimal(f"{'-' if sign else ''}{high * 10**19 + low}e{exponent}")
        case tags.DATE:
            return datetime.date(*struct.unpack(">HBB", data))
        case tags.TIME:
            zone = zone_of(data[7:]) if data[7:] else None
            return datetime.time(data[0], data[1], data[2], int.from_bytes(data[3:6]), zone, fold=data[6])
        case tags.DATETIME:
            return datetime.datetime.combine(decode(tags.DATE, data[:4]), decode(tags.TIME, data[4:]))
        case tags.TIMEDELTA:
            return datetime.timedelta(*struct.unpack("<iii", data))
        case tags.UUID:
            return uuid.UUID(bytes=data)
    code = chr(data[0])
    if code == "U":
        return numpy_type(data[0])(data[1:].decode("utf-8", "surrogatepass"))
    return numpy_type(data[0])(*struct.unpack("<d" if code in _NUMPY_FLOATS else "<q", data[1:]))
