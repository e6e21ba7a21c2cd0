"""The sinks that write one line of UTF-8 for each pair: `write.tsv`, `write.lines` and `write.jsonl`."""

import codecs
import copy
import os
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, BinaryIO, Self

from .._compression import compressors
from .._encoding.class_table import ClassTable
from .._native import loops
from ..errors import redact
from ._sink import (
    CONVERSION_ERRORS,
    DEFAULT_NAME,
    FORMATS,
    PartWriter,
    Sink,
    TargetWriter,
    refusing_table_options,
    unwritable_pair,
)

# Whoever gives a path with one of these extensions expects a file in that format.
_UNSUPPORTED_EXTENSION = re.compile(
    r"\.(arrow|avro|db|duckdb|feather|geojson|h5|hdf5|html?|ipc|joblib|json|mat|md|msgpack|nc|npy|npz|ods|orc|pdf"
    r"|pickle|pkl|pq|pt|safetensors|sql|sqlite3?|tar|tgz|toml|txt|xlsm?|xml|ya?ml|zip)"
)


@cache
def _load_cell_renderer(is_tsv: bool) -> Callable[[Any, str], bytes]:
    """Import the code that renders any value. The compiled writer needs none of it for plain text and integers."""
    from ._text_cells import escape_tsv, render_cell

    return partial(render_cell, escape_tsv if is_tsv else bytes)


def _open_text_part(file: BinaryIO, *, is_tsv: bool, errors: str) -> PartWriter:
    """Return a writer of escaped `key<TAB>value` lines if `is_tsv`, and otherwise of the unescaped values alone."""
    sink_label = "write.tsv" if is_tsv else "write.lines"

    def render(cell: Any, key: Any) -> bytes:
        try:
            return _load_cell_renderer(is_tsv)(cell, errors)
        except CONVERSION_ERRORS as error:
            raise unwritable_pair(sink_label, key, error, row=cell) from None

    return TargetWriter(loops.TextWriter(loops.Codec(ClassTable()), file, is_tsv, render))


class _TextSink(Sink):
    """Adds the option `errors` for the sinks that write text as it is, and so may meet what UTF-8 cannot hold."""

    @refusing_table_options
    def __init__(
        self,
        dir: str | os.PathLike[str],
        overwrite: bool = False,
        name: str = DEFAULT_NAME,
        compression: str | None = None,
        *,
        errors: str | None = None,
    ) -> None:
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

    def _for_job_inputs(self, escapes_bytes: bool) -> Self:
        sink = copy.copy(self)
        if not self._errors:
            sink._errors = "surrogateescape" if escapes_bytes else None
        return sink


class Tsv(_TextSink):
    r"""`write.tsv`: a sink that writes a directory of `key<TAB>value` lines, in UTF-8.

    Text and numbers are written as they are, and anything else as JSON. In text, a backslash, tab, line feed and
    carriage return become `\\`, `\t`, `\n` and `\r`. For a TSV file with a header, use `write.table`.

    Args:
        dir: The directory or URL to write. It must be new or empty, unless `overwrite` is True.
        overwrite: True replaces an earlier job's output, once this job has succeeded.
        name: The template for the name of each file, which is formatted with the file's number.
        compression: "gzip", "bz2", "xz" or "zstd". Its extension is added to the names. By default there is none.
        errors: What to do with a lone surrogate, which UTF-8 cannot hold, as for `str.encode`. By default it is an
            error, unless an input was read with `errors="surrogateescape"`.

    Example:
        >>> from mapreduce import read, run, write
        >>> result = run(lambda pair: [pair], inputs=read.items([("a", [1, 2])]), output=write.tsv("out"))
        >>> result.paths, list(read.lines("out"))
        (['out/part-00000'], ['a\t[1, 2]'])
    """

    def _check_directory(self) -> None:
        _refuse_other_formats(self.directory)

    def open(self, file: BinaryIO) -> PartWriter:
        return _open_text_part(file, is_tsv=True, errors=self._errors or "strict")


def _refuse_other_formats(path: str) -> None:
    """Raise if a path names a format that no sink writes. Any such path would get TSV, which is the default."""
    stem, extension = os.path.splitext(path.lower())
    if compressors.by_name(path):
        extension = os.path.splitext(stem)[1]
    if _UNSUPPORTED_EXTENSION.fullmatch(extension):
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise ValueError(
            redact(
                f"cannot write {path} as a {extension} file. For one file, use a name that ends in {endings}. "
                "For a directory of TSV parts, leave out the extension, or end the path with a slash"
            )
        )


class Lines(_TextSink):
    """`write.lines`: a sink that writes a directory of UTF-8 files with each value on a line. Keys are left out.

    Text and numbers are written as they are, with no escaping, and anything else as JSON.

    Args:
        dir: The directory or URL to write. It must be new or empty, unless `overwrite` is True.
        overwrite: True replaces an earlier job's output, once this job has succeeded.
        name: The template for the name of each file, which is formatted with the file's number.
        compression: "gzip", "bz2", "xz" or "zstd". Its extension is added to the names. By default there is none.
        errors: What to do with a lone surrogate, which UTF-8 cannot hold, as for `str.encode`. By default it is an
            error, unless an input was read with `errors="surrogateescape"`.

    Example:
        >>> from mapreduce import read, run, write
        >>> result = run(lambda pair: [pair], inputs=read.items([(1, "up"), (2, "down")]), output=write.lines("out"))
        >>> list(read.lines("out"))
        ['up', 'down']
    """

    def open(self, file: BinaryIO) -> PartWriter:
        return _open_text_part(file, is_tsv=False, errors=self._errors or "strict")


def _key_value_row(key: Any, value: Any) -> dict[str, Any]:
    """Return a pair as a row with the two columns `key` and `value`."""
    return {"key": key, "value": value}


class JsonLines(Sink):
    """`write.jsonl`: a sink that writes a directory of `{"key": ..., "value": ...}` lines.

    Dates are written in ISO form, Decimals as text, sets as sorted lists and dataclasses as objects. Bytes are
    refused. To write dicts as they are, use `write.table`.

    Args:
        dir: The directory or URL to write. It must be new or empty, unless `overwrite` is True.
        overwrite: True replaces an earlier job's output, once this job has succeeded.
        name: The template for the name of each file, which is formatted with the file's number.
        compression: "gzip", "bz2", "xz" or "zstd". Its extension is added to the names. By default there is none.

    Example:
        >>> from mapreduce import read, run, write
        >>> result = run(lambda pair: [pair], inputs=read.items([("a", [1, 2])]), output=write.jsonl("out"))
        >>> list(read.jsonl("out"))
        [{'key': 'a', 'value': [1, 2]}]
    """

    def open(self, file: BinaryIO) -> PartWriter:
        from ._json_encoding import open_json_lines

        return open_json_lines(file, "write.jsonl", _key_value_row)
