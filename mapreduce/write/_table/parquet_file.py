"""Write Arrow tables to one Parquet file. This is apart from `parquet.py` because it imports pyarrow."""

from base64 import b64encode
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow
from pyarrow import types
from pyarrow.parquet import ParquetWriter

from ..._types.from_arrow import as_list_of_entries
from ..._types.kept_fields import uses_int96
from .coded_text import without_unused_entries
from .format import Group, PartFile

_FOOTER_SLACK = 32  # bytes by which a column's entry in the footer may grow, when its data lies further into a file
_SAMPLE_CELLS = 16_384
_MIN_SAMPLE_ROWS = 1024
_MOST_DISTINCT_SHARE = 0.6
_PAGE_BYTES = 1 << 20  # these three are pyarrow's defaults
_PAGE_ROWS = 20_000
_WRITE_BATCH_ROWS = 1024


class DictionaryChoice:
    """Chooses the columns to encode with a dictionary: those whose values repeat.

    By default pyarrow tries one for every column, which takes half of its time. A task chooses once, from its first
    group that is large enough to tell.
    """

    def __init__(self) -> None:
        self._chosen: list[str] | None = None

    def columns_for(self, rows: Group | None) -> list[str] | bool:
        """Return the `use_dictionary` option for a file that starts with these rows."""
        if self._chosen is None and rows is not None and len(rows) >= _MIN_SAMPLE_ROWS:
            self._chosen = [
                path
                for name, column in zip(rows.schema.names, rows.columns, strict=True)
                for path, cells in _leaves(name, column[:_SAMPLE_CELLS].chunks)
                if _repeats(cells[:_SAMPLE_CELLS])
            ]
        return True if self._chosen is None else self._chosen


def _leaves(path: str, chunks: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yield each flat column within an Arrow column, with its path in a Parquet schema."""
    arrow_type = chunks[0].type
    if isinstance(arrow_type, pyarrow.BaseExtensionType):
        yield from _leaves(path, [chunk.storage for chunk in chunks])
    elif types.is_struct(arrow_type):
        for field, *field_chunks in zip(arrow_type, *[chunk.flatten() for chunk in chunks], strict=True):
            yield from _leaves(f"{path}.{field.name}", field_chunks)
    elif types.is_map(arrow_type):
        entries = [as_list_of_entries(chunk).flatten().flatten() for chunk in chunks]
        yield from _leaves(f"{path}.key_value.key", [keys for keys, _ in entries])
        yield from _leaves(f"{path}.key_value.value", [values for _, values in entries])
    elif arrow_type.num_fields:
        yield from _leaves(f"{path}.list.element", [chunk.flatten() for chunk in chunks])
    else:
        yield path, pyarrow.chunked_array(chunks)


def _repeats(cells: Any) -> bool:
    if types.is_dictionary(cells.type) or cells.null_count == len(cells):
        return True
    return bool(len(cells.unique()) <= _MOST_DISTINCT_SHARE * (len(cells) - cells.null_count))


def _write_batch_rows(rows: Group | None) -> int:
    """Return how many rows pyarrow should encode at once. More are faster, but a page can end only between batches."""
    if rows is None:
        return _WRITE_BATCH_ROWS
    widest: int = max((column.nbytes for column in rows.columns), default=0)
    return max(_WRITE_BATCH_ROWS, min(_PAGE_ROWS, _PAGE_BYTES * len(rows) // (1 + widest)))


class ParquetPart(PartFile):
    """Writes one Parquet file. It measures rows by writing them to a stream that only counts bytes.

    Rows have the file's schema, except that a column of strings may be dictionary-encoded (see `coded_text.py`).
    """

    def __init__(self, file: BinaryIO, schema: Any, compression: str, dictionaries: DictionaryChoice) -> None:
        self._file = file
        self._schema = schema
        self._compression = compression
        self._dictionaries = dictionaries
        self._use_dictionary: list[str] | bool = True
        self._writer: Any = None  # made for the first rows, which may decide its options
        self._empty_size = 0

    def _new_writer(self, file: BinaryIO, rows: Group | None) -> Any:
        if self._writer is None:
            self._use_dictionary = self._dictionaries.columns_for(rows)
        has_coded_text = rows is not None and rows.schema != self._schema
        writer = ParquetWriter(
            file,
            self._schema if rows is None else rows.schema,
            store_schema=not has_coded_text,
            write_batch_size=_write_batch_rows(rows),
            compression=self._compression,
            use_dictionary=self._use_dictionary,
            use_deprecated_int96_timestamps=uses_int96(self._schema),
            write_page_checksum=True,
            write_page_index=False,  # `parquet_concat.py` would have to move it
        )
        if has_coded_text:  # store what pyarrow would for the file's schema, so that readers get plain strings
            arrow_schema = b64encode(self._schema.serialize())
            writer.add_key_value_metadata({**(self._schema.metadata or {}), b"ARROW:schema": arrow_schema})
        return writer

    def _write(self, writer: Any, rows: Group) -> None:
        for index, (field, column) in enumerate(zip(rows.schema, rows.columns, strict=True)):
            if field.type != self._schema[index].type:
                rows = rows.set_column(index, field, without_unused_entries(column.combine_chunks()))
        writer.write_table(rows)

    def _measure_file(self, rows: Group | None) -> tuple[int, int]:
        """Return the size, and the number of leaf columns, of a file that held only these rows."""
        counter = pyarrow.MockOutputStream()
        with self._new_writer(counter, rows) as writer:
            if rows is not None:
                self._write(writer, rows)
        return counter.size(), writer.writer.metadata.num_columns

    def empty_size(self) -> int:
        self._empty_size, _ = self._measure_file(None)
        return self._empty_size

    def measure(self, rows: Group) -> tuple[Group, int]:
        size, leaves = self._measure_file(rows)
        return rows, size - self._empty_size + _FOOTER_SLACK * (leaves + 1)

    def add(self, rows: Group) -> None:
        if self._writer is None:
            self._writer = self._new_writer(self._file, rows)
        self._write(self._writer, rows)

    def close(self) -> None:
        if self._writer is None:
            self._writer = self._new_writer(self._file, None)
        self._writer.close()
