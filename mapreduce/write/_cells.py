"""Values as text and as JSON."""

import datetime
import json
import numbers
import uuid
from collections.abc import Callable
from typing import Any

from .._values.plain import simpler

_ESCAPES = {b"\\": b"\\\\", b"\t": b"\\t", b"\n": b"\\n", b"\r": b"\\r"}


def _simplify(value: Any) -> Any:
    """The nearest thing that JSON has."""
    if (plainer := simpler(value)) is not value:
        return plainer
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, uuid.UUID | numbers.Number):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON; convert it before you emit it")


_to_json = json.JSONEncoder(ensure_ascii=False, default=_simplify).encode


def json_bytes(value: Any) -> bytes:
    return _to_json(value).encode("utf-8", "backslashreplace")  # which is JSON's escape for a lone surrogate


def cell(value: Any, text: Callable[[bytes], bytes], errors: str) -> bytes:
    if isinstance(value, str):
        return text(str.encode(value, "utf-8", errors))
    if isinstance(value, bytes):
        return text(value)
    if isinstance(value, float):
        return float.__repr__(value).encode()
    if value is None or isinstance(value, int | list | tuple | dict):
        return json_bytes(value)
    return cell(_simplify(value), text, errors)


def escaped(text: bytes) -> bytes:
    for special, escape in _ESCAPES.items():
        text = text.replace(special, escape)
    return text
