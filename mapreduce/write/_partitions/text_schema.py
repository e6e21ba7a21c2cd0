"""The schema of a part that is text: the header of CSV and TSV, and none for JSON Lines."""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from functools import partial
from typing import BinaryIO, Self

from ..._compression import compressors
from ..._fs import files
from ..._fs.streams import open_planned
from ..._types.column_types import Columns
from .._table.sinks import Table
from .kept_schema import KeptSchema

_CHUNK_BYTES = 256 << 10
_MAX_HEADER_BYTES = 16 << 20
_DELIMITERS = {"csv": b",", "tsv": b"\t"}
_ROW = re.compile(rb'((?:[^"\n]++|"[^"]*+")*+)\n')  # a row, and the line feed that ends it


def read_head(location: str, table: Table) -> KeptSchema:
    """Read the start of a part, and return its schema."""
    with closing(_chunks(location)) as chunks:
        if table._format == "jsonl":
            return KeptSchema(table, has_rows=any(chunks))
        head = b""
        for chunk in chunks:
            head += chunk
            header, line_end, rest = _split_first_row(head)
            if line_end and rest:
                break
            if len(head) > _MAX_HEADER_BYTES:
                raise ValueError("its header does not end")
    if not head:
        return KeptSchema(table, has_rows=False)
    cells = _cells(header.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r"), table)
    return _Header(table, [cell or "" for cell in cells], has_rows=bool(rest))


class _Header(KeptSchema):
    """Holds the names of a CSV file's columns. They have no types, so any value fits."""

    def __init__(self, table: Table, names: list[str], has_rows: bool) -> None:
        super().__init__(table, has_rows)
        self._names = names

    def fit(self, columns: Columns) -> Columns:
        return self._in_kept_order(columns, self._names)

    def accepts(self, new: Self) -> bool:
        self._check_names(new._names, self._names)
        return new._names == self._names

    def rewrite(self, location: str, file: BinaryIO) -> None:
        table = self._table
        rows = (_cells(row, table) for row in _rows(_chunks(location)))
        names = next(rows)
        compression = compressors.by_name(table.name)
        with compressors.compressing(file, compression) if compression else nullcontext(file) as stream:
            writer = Table(table.directory, table._format, key=())._for_job_inputs(escapes_bytes=True).open(stream)
            for cells in rows:
                row = dict(zip(names, cells, strict=True))
                writer.write(None, {name: row.get(name) for name in self._names})
            writer.close()


def _chunks(location: str) -> Generator[bytes, None, None]:
    """Yield a file's bytes, decompressed."""
    with open_planned(location, files.version_of(location), end=0) as file:
        # A staged part's name does not show its compression, but its first bytes do.
        yield from compressors.decompressed(file, location, _CHUNK_BYTES) or iter(partial(file.read, _CHUNK_BYTES), b"")


def _split_first_row(text: bytes) -> tuple[bytes, bytes, bytes]:
    """Split text around its first line feed outside quotes, as `bytes.partition` does."""
    match = _ROW.match(text)
    if match is None:
        return text, b"", b""
    return match[1], b"\n", text[match.end() :]


def _rows(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the rows of CSV that we wrote, without their line feeds."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        start = 0
        while match := _ROW.match(pending, start):
            yield match[1]
            start = match.end()
        pending = pending[start:]


def _cells(row: bytes, table: Table) -> list[str | None]:
    """Return a row's cells. Unlike the `csv` module, this tells a missing value from empty text, which has quotes."""
    delimiter = _DELIMITERS[table._format]
    cells: list[str | None] = []
    for cell in re.findall(rb'%s((?:"[^"]*")+|[^%s]*)' % (delimiter, delimiter), delimiter + row):
        text = cell[1:-1].replace(b'""', b'"') if cell.startswith(b'"') else cell
        cells.append(text.decode("utf-8", "surrogateescape") if cell else None)
    return cells
