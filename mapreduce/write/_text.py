"""Sinks that write a line of UTF-8 for each pair."""

from functools import cache
from typing import Any, BinaryIO

from .._shuffle import loops
from .._shuffle.classes import ClassTable
from ._sink import PartWriter, Sink


class _TextPart:
    def __init__(self, file: BinaryIO, with_keys: bool) -> None:
        def render(value: Any) -> bytes:
            return _cells().cell(value, _cells().escaped if with_keys else bytes)  # type: ignore[no-any-return]

        target = loops.TextWriter(loops.Codec(ClassTable()), file, with_keys, render)
        self.write, self.close = target.add, target.finish


@cache
def _cells() -> Any:
    """Plain text and integers need none of its imports."""
    from . import _cells

    return _cells


class Tsv(Sink):
    r"""`key<TAB>value`: text and numbers as they are, anything else as JSON.

    In text, a backslash, tab, line feed and carriage return become `\\`, `\t`, `\n` and `\r`.
    """

    def open(self, file: BinaryIO) -> PartWriter:
        return _TextPart(file, with_keys=True)


class Lines(Sink):
    """The value alone, on a line. Text is not escaped."""

    def open(self, file: BinaryIO) -> PartWriter:
        return _TextPart(file, with_keys=False)


class _JsonPart:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, key: Any, value: Any) -> None:
        self._file.write(_cells().json_bytes({"key": key, "value": value}) + b"\n")

    def close(self) -> None:
        """Nothing is pending."""


class JsonLines(Sink):
    """`{"key": ..., "value": ...}` on each line."""

    def open(self, file: BinaryIO) -> PartWriter:
        return _JsonPart(file)
