"""A batch of rows for Parquet, held as columns."""

from array import array
from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import pyarrow

from ..._encoding.class_table import ClassTable
from ..._native import loops, table_rows
from ..._types.from_arrow import values_of
from . import coded_text
from .arrays import array_of_indexes

_CODEC = loops.Codec(ClassTable())


class ColumnBatch:
    """Holds some rows as columns. One that has only nulls is left out.

    A column is an Arrow array or, where the right type may depend on other rows, a list of captured cells.
    """

    def __init__(self, columns: dict[str, Any], count: int) -> None:
        self.columns = columns
        self._count = count

    @property
    def size(self) -> int:
        return self._count + sum(map(_size_of, self.columns.values()))

    @property
    def width(self) -> int:
        return len(self.columns)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rows: slice) -> Self:
        count = len(range(self._count)[rows])
        if count == self._count:
            return self
        return type(self)({name: column[rows] for name, column in self.columns.items()}, count)

    def take(self, rows: "array[int]") -> Self:
        indexes = array_of_indexes(rows)
        columns = {}
        for name, column in self.columns.items():
            if isinstance(column, list):
                columns[name] = [column[row] for row in rows]
            else:
                columns[name] = column.take(indexes)
        return type(self)(columns, len(rows))

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        names = dict.fromkeys(chain.from_iterable(batch.columns for batch in batches))
        counts = list(map(len, batches))
        columns = {name: _concatenate([batch.columns.get(name) for batch in batches], counts) for name in names}
        return cls(columns, sum(counts))

    def to_bytes(self) -> bytes | memoryview:
        lists = {name: column for name, column in self.columns.items() if isinstance(column, list)}
        arrays = {
            name: coded_text.in_smallest_form(column) for name, column in self.columns.items() if name not in lists
        }
        stream = pyarrow.BufferOutputStream()
        head = _CODEC.encode((self._count, lists))
        stream.write(len(head).to_bytes(8) + head + bytes(-len(head) % 8))  # Arrow wants its buffers aligned
        record_batch = pyarrow.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))
        with pyarrow.ipc.new_stream(stream, record_batch.schema) as writer:
            writer.write_batch(record_batch)
        return memoryview(stream.getvalue())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Return the batch whose `to_bytes` gave these bytes."""
        head_end = 8 + int.from_bytes(data[:8])
        count, lists = _CODEC.decode(data[8:head_end])
        record_batch = pyarrow.ipc.open_stream(pyarrow.py_buffer(data)[head_end + -head_end % 8 :]).read_next_batch()
        return cls(lists | dict(zip(record_batch.schema.names, record_batch.columns, strict=True)), count)


def _size_of(column: Any) -> int:
    if isinstance(column, list):
        return table_rows.cell_size(column)
    if coded_text.is_coded(column):
        return coded_text.staged_size(column)
    return int(column.nbytes)


def _concatenate(pieces: list[Any], counts: list[int]) -> Any:
    """Join the pieces of a column, of which None stands for nulls. Pieces of different types give a list."""
    if not all(piece is None or coded_text.is_coded(piece) for piece in pieces):
        pieces = list(map(coded_text.decoded, pieces))
    present = [piece for piece in pieces if piece is not None]
    if all(isinstance(piece, pyarrow.Array) and piece.type == present[0].type for piece in present):
        arrow_type = present[0].type
        arrays = [
            pyarrow.nulls(count, arrow_type) if piece is None else piece
            for piece, count in zip(pieces, counts, strict=True)
        ]
        return pyarrow.concat_arrays(arrays)
    cells: list[Any] = []
    for piece, count in zip(pieces, counts, strict=True):
        if piece is None:
            cells += [None] * count
        elif isinstance(piece, list):
            cells += piece
        else:
            cells += values_of(piece)
    return cells
