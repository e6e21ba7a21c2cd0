"""Sinks that write a line of UTF-8 for each pair."""

import dataclasses
import datetime
import enum
import json
import numbers
import os
import uuid
from collections.abc import Callable
from typing import Any, BinaryIO

from .._shuffle import loops
from .._shuffle.classes import ClassTable
from ._sink import PartWriter, Sink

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


def _json_bytes(value: Any) -> bytes:
    return _to_json(value).encode("utf-8", "backslashreplace")  # which is JSON's escape for a lone surrogate


def _cell(value: Any, text: Callable[[bytes], bytes]) -> bytes:
    if isinstance(value, str):
        return text(str.encode(value, "utf-8", "surrogateescape"))
    if isinstance(value, bytes):
        return text(value)
    if isinstance(value, float):
        return float.__repr__(value).encode()
    if value is None or isinstance(value, int | list | tuple | dict):
        return _json_bytes(value)
    return _cell(_simplify(value), text)


def _escaped(text: bytes) -> bytes:
    for special, escape in _ESCAPES.items():
        text = text.replace(special, escape)
    return text


class _TextPart:
    def __init__(self, file: BinaryIO, with_keys: bool, text: Callable[[bytes], bytes]) -> None:
        target = loops.TextWriter(loops.Codec(ClassTable()), file, with_keys, lambda value: _cell(value, text))
        self.write, self.close = target.add, target.finish


class Tsv(Sink):
    r"""`key<TAB>value`: text and numbers as they are, anything else as JSON.

    In text, a backslash, tab, line feed and carriage return become `\\`, `\t`, `\n` and `\r`.
    """

    def open(self, file: BinaryIO) -> PartWriter:
        return _TextPart(file, with_keys=True, text=_escaped)


class Lines(Sink):
    """The value alone, on a line. Text is not escaped."""

    def open(self, file: BinaryIO) -> PartWriter:
        return _TextPart(file, with_keys=False, text=bytes)


class _JsonPart:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, key: Any, value: Any) -> None:
        self._file.write(_json_bytes({"key": key, "value": value}) + b"\n")

    def close(self) -> None:
        """Nothing is pending."""


class JsonLines(Sink):
    """`{"key": ..., "value": ...}` on each line."""

    def open(self, file: BinaryIO) -> PartWriter:
        return _JsonPart(file)
