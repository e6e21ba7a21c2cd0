"""Write Arrow tables to one Parquet file. This is apart from `parquet.py` because it imports pyarrow."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow
from pyarrow import types
from pyarrow.parquet import ParquetWriter

from ..._types.from_arrow import as_list_of_entries
from ..._types.kept_fields import uses_int96
from .format import Group, PartFile

_FOOTER_SLACK = 32  # bytes by which a column's entry in the footer may grow, when its data lies further into a file
_SAMPLE_CELLS = 16_384
_MIN_SAMPLE_ROWS = 1024
_MOST_DISTINCT_SHARE = 0.6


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


class ParquetPart(PartFile):
    """Writes one Parquet file. It measures rows by writing them to a stream that only counts bytes."""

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
        return ParquetWriter(
            file,
            self._schema,
            compression=self._compression,
            use_dictionary=self._use_dictionary,
            use_deprecated_int96_timestamps=uses_int96(self._schema),
            write_page_checksum=True,
            write_page_index=False,  # `parquet_concat.py` would have to move it
        )

    def _measure_file(self, rows: Group | None) -> tuple[int, int]:
        """Return the size, and the number of leaf columns, of a file that held only these rows."""
        counter = pyarrow.MockOutputStream()
        with self._new_writer(counter, rows) as writer:
            if rows is not None:
                writer.write_table(rows)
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
        self._writer.write_table(rows)

    def close(self) -> None:
        if self._writer is None:
            self._writer = self._new_writer(self._file, None)
        self._writer.close()
