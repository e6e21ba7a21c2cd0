"""Values as text and as JSON."""

import dataclasses
import datetime
import enum
import json
import numbers
import os
import uuid
from collections.abc import Callable
from typing import Any

_ESCAPES = {b"\\": b"\\\\", b"\t": b"\\t", b"\n": b"\\n", b"\r": b"\\r"}


def _simplify(value: Any) -> Any:
    """The nearest thing that JSON has."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, set | frozenset):
        try:
            return sorted(value)
        except TypeError:
            return sorted(value, key=_to_json)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    if isinstance(value, uuid.UUID | os.PathLike | numbers.Number):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON; convert it before you emit it")


_to_json = json.JSONEncoder(ensure_ascii=False, default=_simplify).encode


def json_bytes(value: Any) -> bytes:
    return _to_json(value).encode("utf-8", "backslashreplace")  # which is JSON's escape for a lone surrogate


def cell(value: Any, text: Callable[[bytes], bytes]) -> bytes:
    if isinstance(value, str):
        return text(str.encode(value, "utf-8", "surrogateescape"))
    if isinstance(value, bytes):
        return text(value)
    if isinstance(value, float):
        return float.__repr__(value).encode()
    if value is None or isinstance(value, int | list | tuple | dict):
        return json_bytes(value)
    return cell(_simplify(value), text)


def escaped(text: bytes) -> bytes:
    for special, escape in _ESCAPES.items():
        text = text.replace(special, escape)
    return text
