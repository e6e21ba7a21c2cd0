"""Sinks that write a line of UTF-8 for each pair."""

import codecs
import copy
import os
import re
from collections.abc import Callable
from functools import cache
from typing import Any, BinaryIO, Self

from .._compression import compressors as compressions
from .._encoding.class_table import ClassTable
from .._native import loops
from ..errors import redact
from ._sink import DEFAULT_NAME, FORMATS, REFUSALS, PartWriter, Sink, unwritable

# Whoever gives a path with one of these extensions expects a file in that format.
_FILE_EXTENSION = re.compile(
    r"\.(arrow|avro|db|duckdb|feather|geojson|h5|hdf5|html?|ipc|joblib|json|mat|md|msgpack|nc|npy|npz|ods|orc|pdf"
    r"|pickle|pkl|pq|pt|safetensors|sql|sqlite3?|tar|tgz|toml|txt|xlsm?|xml|ya?ml|zip)"
)


@cache
def _cells() -> Any:
    """Plain text and integers need none of its imports."""
    from . import _cells

    return _cells


class _TextPart:
    def __init__(self, file: BinaryIO, with_keys: bool, errors: str) -> None:
        def render(cell: Any, key: Any) -> bytes:
            try:
                return _cells().cell(cell, _cells().escaped if with_keys else bytes, errors)  # type: ignore[no-any-return]
            except REFUSALS as error:
                raise unwritable("write.tsv" if with_keys else "write.lines", key, error) from None

        target = loops.TextWriter(loops.Codec(ClassTable()), file, with_keys, render)
        self.write, self.close = target.add, target.finish


class _TextSink(Sink):
    def __init__(
        self,
        dir: str | os.PathLike[str],
        overwrite: bool = False,
        name: str = DEFAULT_NAME,
        compression: str | None = None,
        *,
        errors: str | None = None,
    ) -> None:
        """`errors` is for half a surrogate pair, as in `str.encode`. By default it follows the job's inputs."""
        super().__init__(dir, overwrite, name, compression)
        if not isinstance(errors, str | None):
            raise TypeError(f"errors must be the name of an error handler, such as 'replace', or None, not {errors!r}")
        try:
            codecs.lookup_error(errors or "strict")
        except LookupError as error:
            raise ValueError(str(error)) from None
        self._errors = errors
        self._check_directory()

    def _check_directory(self) -> None:
        """Raise if the directory's name does not suit this sink."""

    def _after(self, escapes_bytes: bool) -> Self:
        sink = copy.copy(self)
        sink._errors = self._errors or ("surrogateescape" if escapes_bytes else None)
        return sink


class Tsv(_TextSink):
    r"""`key<TAB>value`: text and numbers as they are, anything else as JSON.

    In text, a backslash, tab, line feed and carriage return become `\\`, `\t`, `\n` and `\r`.
    """

    def _check_directory(self) -> None:
        _refuse_other_formats(self.directory)

    def open(self, file: BinaryIO) -> PartWriter:
        return _TextPart(file, with_keys=True, errors=self._errors or "strict")


def _refuse_other_formats(path: str) -> None:
    """Raise if a path names a format that no sink writes. Any such path would get TSV, which is the default."""
    stem, extension = os.path.splitext(path.lower())
    if compressions.by_name(path):
        extension = os.path.splitext(stem)[1]
    if _FILE_EXTENSION.fullmatch(extension):
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise ValueError(
            redact(
                f"cannot write {path} as a {extension} file. For one file, use a name that ends in {endings}. "
                "For a directory of TSV parts, leave out the extension, or end the path with a slash"
            )
        )


class Lines(_TextSink):
    """The value alone, on a line. Text is not escaped."""

    def open(self, file: BinaryIO) -> PartWriter:
        return _TextPart(file, with_keys=False, errors=self._errors or "strict")


def key_and_value(key: Any, value: Any) -> dict[str, Any]:
    return {"key": key, "value": value}


class JsonPart:
    def __init__(
        self,
        file: BinaryIO,
        sink: str,
        row_of: Callable[[Any, Any], Any],
        takes_dicts: bool = False,
        drops_keys: bool = False,
    ) -> None:
        def refusal(key: Any, error: Exception) -> Exception:
            return unwritable(sink, key, error) if isinstance(error, REFUSALS) else error

        encoder = _cells().row_encoder()
        target = loops.JsonWriter(loops.Codec(ClassTable()), file, encoder, row_of, refusal, takes_dicts, drops_keys)
        self.write, self.close = target.add, target.finish


class JsonLines(Sink):
    """`{"key": ..., "value": ...}` on each line."""

    def open(self, file: BinaryIO) -> PartWriter:
        return JsonPart(file, "write.jsonl", key_and_value)
