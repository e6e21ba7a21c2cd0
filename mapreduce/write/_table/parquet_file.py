"""Write Arrow tables to one Parquet file. This is apart from `parquet.py` because it imports pyarrow."""

from typing import Any, BinaryIO

import pyarrow

from ..._types.kept_fields import uses_int96
from .format import Group, PartFile

_FOOTER_SLACK = 32  # bytes by which a column's entry in the footer may grow, when its data lies further into a file


class ParquetPart(PartFile):
    """Writes one Parquet file. It measures rows by writing them to a stream that only counts bytes."""

    def __init__(self, file: BinaryIO, schema: Any, compression: str) -> None:
        self._schema = schema
        self._compression = compression
        self._writer = self._new_writer(file)
        self._empty_size = 0

    def _new_writer(self, file: BinaryIO) -> Any:
        from pyarrow.parquet import ParquetWriter

        options = {"write_page_checksum": True, "use_deprecated_int96_timestamps": uses_int96(self._schema)}
        return ParquetWriter(file, self._schema, compression=self._compression, **options)

    def _measure_file(self, rows: Group | None) -> tuple[int, int]:
        """Return the size, and the number of leaf columns, of a file that held only these rows."""
        counter = pyarrow.MockOutputStream()
        with self._new_writer(counter) as writer:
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
        self._writer.write_table(rows)

    def close(self) -> None:
        self._writer.close()
