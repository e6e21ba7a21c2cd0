"""The table formats that have a line for each row: CSV, TSV and JSON Lines."""

import io
import re
from array import array
from collections.abc import Sequence
from typing import Any, BinaryIO

from ..._compression import compressors
from ..._encoding import columns as emitted_columns
from ..._encoding import tags
from ..._native import loops
from ..._types.column_types import Columns
from ..._types.plain_cells import PlainCells
from .._json_encoding import row_encoder
from .._text_cells import render_table_cell
from .format import PartFile, TableFormat
from .lines import CsvLayout, Lines

# The arrays whose cells CSV never refuses.
_RENDERABLE_ARRAYS = (
    *(tags.SIGNED, tags.UNSIGNED, tags.REALS, tags.DECIMALS),
    *(tags.BITS, tags.BOOLS, tags.TEXTS, tags.DAYS, tags.MOMENTS),
)

# Finds what makes a header's name, or a row's only cell, need quotes. Where no other cell shows which character is the
# delimiter, a reader might choose any of the usual ones. It might also drop white space, a comment, a byte order mark
# or an empty line.
_is_ambiguous = re.compile(rb'[,;|\t"\r\n]|^[\s#\xef]|\s\Z|\A\Z').search


class _LineFormat(TableFormat):
    """Writes parts that are a header, which may be empty, and then one line for each row."""

    _header = b""

    def __init__(self, compression: str | None) -> None:
        self._compression = compression

    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        self._has_part_size = has_part_size

    def load(self, data: bytes) -> Lines:
        return Lines.from_bytes(data)

    def convert(self, batch: Lines) -> tuple[Lines, int]:
        return batch, batch.size

    def concatenate(self, groups: Sequence[Lines]) -> Lines:
        return Lines.concatenate(groups)

    def open(self, file: BinaryIO, folder: str, *, is_continuation: bool = False) -> PartFile:
        header = b"" if is_continuation else self._header
        if self._has_part_size:
            return _SizeLimitedPart(file, header, self._compression)
        return _StreamedPart(file, header, self._compression)


class _StreamedPart(PartFile):
    """Writes all lines of a part through one compressor, if it has any."""

    def __init__(self, file: BinaryIO, header: bytes, compression: str | None) -> None:
        self._file = file
        self._stream = compressors.compressing(file, compression) if compression else file
        self._stream.write(header)

    def add(self, rows: Lines) -> None:
        self._stream.write(rows.data)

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

    def measure(self, rows: Lines) -> tuple[bytes, int]:
        data = rows.data
        if self._is_empty:
            data = self._header + data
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
            header, _ = self.measure(Lines.of([]))
            self.add(header)


class JsonLinesFormat(_LineFormat):
    """Stages each row as its finished line, for a table of JSON Lines that is one file, or has folders or a size."""

    def __init__(self, compression: str | None) -> None:
        super().__init__(compression)
        self.encode_row = row_encoder().text_of

    def pack(self, columns: dict[str, list[bytes]], count: int) -> tuple[Lines, Columns]:
        (objects,) = columns.values()
        return Lines(b"\n".join([*objects, b""]), array("I", [len(text) + 1 for text in objects])), {}


class CsvFormat(_LineFormat):
    """Writes CSV or TSV. A missing value is an empty cell, and an empty text is `""`."""

    plain_cells = PlainCells(
        frozenset(("null", "bool", "int", "float", "str", "Decimal", "date", "datetime", "aware datetime"))
    )

    def __init__(self, compression: str | None, delimiter: bytes, errors: str) -> None:
        super().__init__(compression)
        self._delimiter = delimiter
        self._errors = errors
        self._has_special_character = re.compile(rb'[%s"\r\n]' % delimiter).search

    def stage_cell(self, cell: Any) -> bytes:
        """Return a cell's text, in quotes if it needs them."""
        text = render_table_cell(cell, self._errors)
        if text is None:
            return b""
        if not text or self._has_special_character(text) or text.strip() != text:
            return _quoted(text)
        return text

    def takes_array(self, column: Any) -> bool:
        return emitted_columns.is_array(column) and emitted_columns.layout_of(column).kind in _RENDERABLE_ARRAYS

    def pack(self, columns: dict[str, Any], count: int) -> tuple[Lines, Columns]:
        data, lengths = loops.csv_lines(list(columns.values()), count, self._delimiter, self.stage_cell)
        return Lines(data, array("I", lengths), CsvLayout(tuple(columns), self._delimiter)), {}

    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        super().begin(columns, has_part_size=has_part_size)
        self._names = tuple(columns)
        cells = []
        for name in columns:
            text = name.encode("utf-8", self._errors)
            cells.append(_quoted(text) if _is_ambiguous(text) else text)
        self._header = self._delimiter.join(cells) + b"\n"

    def convert(self, batch: Lines) -> tuple[Lines, int]:
        batch = batch.with_columns(self._names)
        if self._may_have_ambiguous_lines(batch):
            batch = Lines.of(list(map(self._unambiguous, batch.split())), batch.layout)
        return batch, batch.size

    def _may_have_ambiguous_lines(self, batch: Lines) -> bool:
        """Return False if `_unambiguous` would change no line, which is far quicker to find for all lines at once."""
        if min(batch.lengths) <= len(self._names):
            return True
        if len(self._names) > 1:
            return False
        text = b"\n" + batch.data
        return any(sign in text for sign in (b",", b";", b"|", b"\t", b"\n#", b"\n\xef"))

    def _unambiguous(self, line: bytes) -> bytes:
        """Add the quotes that a line needs because it has only one cell, or no value at all."""
        if len(self._names) == 1 and not line.startswith(b'"') and _is_ambiguous(line[:-1]):
            return _quoted(line[:-1]) + b"\n"
        if len(line) <= len(self._names):  # it has only delimiters, and readers would skip it
            return b'""' + line
        return line


def _quoted(text: bytes) -> bytes:
    return b'"%s"' % text.replace(b'"', b'""')
