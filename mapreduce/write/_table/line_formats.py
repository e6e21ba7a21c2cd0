"""The table formats that have a line for each row: CSV, TSV and JSON Lines."""

import datetime
import io
import re
from typing import Any, BinaryIO

from ..._compression import compressors
from ..._native import loops
from ..._types.column_types import Columns
from .._json_encoding import JsonLinesEncoder
from .._sink import Row, convert_cells
from .._text_cells import render_table_cell
from .format import PartFile, TableFormat

# Finds what makes a header's name, or a row's only cell, need quotes. Where no other cell shows which character is the
# delimiter, a reader might choose any of the usual ones. It might also drop white space, a comment, a byte order mark
# or an empty line.
_is_ambiguous = re.compile(rb'[,;|\t"\r\n]|^[\s#\xef]|\s\Z|\A\Z').search


class _LineFormat(TableFormat):
    """Writes parts that are a header, which may be empty, and then one line for each row."""

    _header = b""

    def __init__(self, compression: str | None) -> None:
        super().__init__()
        self._compression = compression

    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        self._has_part_size = has_part_size

    def convert(self, staged_rows: list[Any]) -> tuple[list[bytes], int]:
        return staged_rows, sum(map(len, staged_rows))

    def open(self, file: BinaryIO, folder: str) -> PartFile:
        if self._has_part_size:
            return _SizeLimitedPart(file, self._header, self._compression)
        return _StreamedPart(file, self._header, self._compression)


class _StreamedPart(PartFile):
    """Writes all lines of a part through one compressor, if it has any."""

    def __init__(self, file: BinaryIO, header: bytes, compression: str | None) -> None:
        self._file = file
        self._stream = compressors.compressing(file, compression) if compression else file
        self._stream.write(header)

    def add(self, rows: list[bytes]) -> None:
        self._stream.write(b"".join(rows))

    def close(self) -> None:
        if self._stream is not self._file:
            self._stream.close()


class _UnclosableBuffer(io.BytesIO):
    """Keeps its bytes when it is closed, since a compressor may close the file that it wraps."""

    def close(self) -> None:
        pass


class _SizeLimitedPart(PartFile):
    """Compresses each group of lines by itself, since only then is its size known before it is written."""

    def __init__(self, file: BinaryIO, header: bytes, compression: str | None) -> None:
        self._file = file
        self._header = header
        self._compression = compression
        self._is_empty = True

    def empty_size(self) -> int:
        return 0  # the header is measured with the first group

    def measure(self, rows: list[bytes]) -> tuple[bytes, int]:
        if self._is_empty:
            rows = [self._header, *rows]
        data = b"".join(rows)
        if self._compression:
            compressed = _UnclosableBuffer()
            with compressors.compressing(compressed, self._compression) as stream:
                stream.write(data)
            data = compressed.getvalue()
        return data, len(data)

    def add(self, rows: bytes) -> None:
        self._file.write(rows)
        self._is_empty = False

    def close(self) -> None:
        if self._is_empty:
            header, _ = self.measure([])
            self.add(header)


class JsonLinesFormat(_LineFormat):
    """Stages each row as its finished line, for a table of JSON Lines that is one file, or has folders or a size."""

    has_columns = False

    def __init__(self, compression: str | None) -> None:
        super().__init__(compression)
        self.stage_row = JsonLinesEncoder().encode_line  # type: ignore[method-assign]  # spares a call for each row


class CsvFormat(_LineFormat):
    """Writes CSV or TSV. A missing value is an empty cell, and an empty text is `""`."""

    def __init__(self, compression: str | None, delimiter: bytes, errors: str) -> None:
        super().__init__(compression)
        self._delimiter = delimiter
        self._errors = errors
        self._has_special_character = re.compile(rb'[%s"\r\n]' % delimiter).search

    def _cell(self, value: Any) -> bytes:
        """Return a value's text, in quotes if it needs them."""
        if type(value) is int or type(value) is float:
            return repr(value).encode()
        if type(value) is datetime.date or type(value) is datetime.datetime:
            return value.isoformat().encode()
        text = value.encode("utf-8", self._errors) if type(value) is str else render_table_cell(value, self._errors)
        if text is None:
            return b""
        if not text or self._has_special_character(text) or text.strip() != text:
            return _quoted(text)
        return text

    def stage_row(self, row: Row) -> Row:
        if loops.are_plain(row):  # no cell can change or be refused, so `convert` renders them later, in bulk
            return row
        return convert_cells(self._cell, row)

    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        super().begin(columns, has_part_size=has_part_size)
        self._names = tuple(columns)
        cells = []
        for name in columns:
            text = name.encode("utf-8", self._errors)
            cells.append(_quoted(text) if _is_ambiguous(text) else text)
        self._header = self._delimiter.join(cells) + b"\n"

    def convert(self, staged_rows: list[Any]) -> tuple[list[bytes], int]:
        lines = loops.csv_lines(staged_rows, self._names, self._delimiter, self._cell)
        width = len(self._names)
        if width == 1:
            lines = [_quoted(line) if line[:1] != b'"' and _is_ambiguous(line) else line for line in lines]
        # A line with fewer bytes than columns has only delimiters. Readers would skip it, so quote its first cell.
        return super().convert([line + b"\n" if len(line) >= width else b'""' + line + b"\n" for line in lines])


def _quoted(text: bytes) -> bytes:
    return b'"%s"' % text.replace(b'"', b'""')
