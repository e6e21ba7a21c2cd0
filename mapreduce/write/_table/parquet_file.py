"""Arrow tables as a Parquet file."""

from typing import Any, BinaryIO

import pyarrow

from .format import PartFile

_OFFSETS = 32  # bytes by which a column's entry in the footer may grow, when it lies further into a file


class ParquetPart(PartFile):
    def __init__(self, file: BinaryIO, schema: Any, codec: str) -> None:
        self._schema, self._codec = schema, codec
        self._writer = self._new_writer(file)
        self._empty_size = 0

    def _new_writer(self, file: Any) -> Any:
        from pyarrow.parquet import ParquetWriter

        return ParquetWriter(file, self._schema, compression=self._codec, write_page_checksum=True)

    def _written(self, rows: Any) -> tuple[int, int]:
        """The size and the leaf columns of a file that held just these."""
        with self._new_writer(counter := pyarrow.MockOutputStream()) as writer:
            if rows is not None:
                writer.write_table(rows)
        return counter.size(), writer.writer.metadata.num_columns

    def empty_size(self) -> int:
        self._empty_size = self._written(None)[0]
        return self._empty_size

    def trial(self, rows: Any) -> tuple[Any, int]:
        size, leaves = self._written(rows)
        return rows, size - self._empty_size + _OFFSETS * (leaves + 1)

    def add(self, rows: Any) -> None:
        self._writer.write_table(rows)

    def close(self) -> None:
        self._writer.close()
