"""The formats that have a line for each row: CSV, TSV and JSON Lines."""

import datetime
import io
import re
from typing import Any, BinaryIO

from ..._compression import compressors
from ..._native import loops
from ..._types.column_types import Columns
from .._cells import row_encoder, table_cell
from .format import Format, PartFile
from .rows import Row, each_cell

# Where no other cell shows which is the delimiter, a reader might choose any of these.
_AMBIGUOUS = re.compile(rb'[,;|\t"\r\n]|^[\s#\xef]|\s\Z|\A\Z').search


class _Lines(Format):
    header = b""

    def __init__(self, codec: str | None) -> None:
        self._codec = codec

    def begin(self, columns: Columns, is_capped: bool) -> None:
        self._is_capped = is_capped

    def convert(self, staged_runs: list[Any]) -> tuple[list[bytes], int]:
        return staged_runs, sum(map(len, staged_runs))

    def open(self, file: BinaryIO, folder: str) -> PartFile:
        return (_CappedPart if self._is_capped else _Part)(file, self.header, self._codec)


class _Part(PartFile):
    def __init__(self, file: BinaryIO, header: bytes, codec: str | None) -> None:
        self._file, self._stream = file, compressors.compressing(file, codec) if codec else file
        self._stream.write(header)

    def add(self, rows: list[bytes]) -> None:
        self._stream.write(b"".join(rows))

    def close(self) -> None:
        if self._stream is not self._file:
            self._stream.close()


class _Unclosed(io.BytesIO):
    def close(self) -> None:
        """A compressor may close what it wraps."""


class _CappedPart(PartFile):
    """Each group is compressed by itself, since only then is its size known before it is written."""

    def __init__(self, file: BinaryIO, header: bytes, codec: str | None) -> None:
        self._file, self._header, self._codec = file, header, codec
        self._is_empty = True

    def empty_size(self) -> int:
        return 0

    def trial(self, rows: list[bytes]) -> tuple[bytes, int]:
        data = b"".join([self._header, *rows] if self._is_empty else rows)
        if self._codec:
            with compressors.compressing(packed := _Unclosed(), self._codec) as stream:
                stream.write(data)
            data = packed.getvalue()
        return data, len(data)

    def add(self, rows: bytes) -> None:
        self._file.write(rows)
        self._is_empty = False

    def close(self) -> None:
        if self._is_empty:
            self.add(self.trial([])[0])


class JsonLines(_Lines):
    has_columns = False

    def __init__(self, codec: str | None) -> None:
        super().__init__(codec)
        self._text_of = row_encoder().text_of

    def draft(self, row: Row) -> bytes:
        return self._text_of(row) + b"\n"


class Delimited(_Lines):
    """No value is nothing, and an empty text is `""`."""

    def __init__(self, codec: str | None, delimiter: bytes, errors: str) -> None:
        super().__init__(codec)
        self._delimiter, self._errors = delimiter, errors
        self._needs_quotes = re.compile(rb'[%s"\r\n]' % delimiter).search

    def _cell(self, value: Any) -> bytes:
        if type(value) is int or type(value) is float:
            return repr(value).encode()
        if type(value) is datetime.date or type(value) is datetime.datetime:
            return value.isoformat().encode()
        text = value.encode("utf-8", self._errors) if type(value) is str else table_cell(value, self._errors)
        if text is None:
            return b""
        return _quoted(text) if not text or self._needs_quotes(text) or text.strip() != text else text

    def draft(self, row: Row) -> Row:
        return row if loops.are_plain(row) else each_cell(self._cell, row)

    def begin(self, columns: Columns, is_capped: bool) -> None:
        super().begin(columns, is_capped)
        self._names = tuple(columns)
        names = (name.encode("utf-8", self._errors) for name in columns)
        self.header = self._delimiter.join(_quoted(name) if _AMBIGUOUS(name) else name for name in names) + b"\n"

    def convert(self, staged_runs: list[Any]) -> tuple[list[bytes], int]:
        lines = loops.csv_lines(staged_runs, names := self._names, self._delimiter, self._cell)
        if len(names) == 1:
            lines = [_quoted(line) if line[:1] != b'"' and _AMBIGUOUS(line) else line for line in lines]
        # Readers pass over a row of delimiters alone.
        return super().convert([line + b"\n" if len(line) >= len(names) else b'""' + line + b"\n" for line in lines])


def _quoted(text: bytes) -> bytes:
    return b'"%s"' % text.replace(b'"', b'""')
