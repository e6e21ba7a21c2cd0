"""A CSV file's rows as a RecordBatch."""

import datetime
from typing import Any

import pyarrow

from ..._encoding import tags
from .._converters import compiled_tag
from .._source import InputSplit
from .columns import Columns
from .rows import TextRows

ARROW_TYPES: dict[Any, Any] = {
    str: pyarrow.string(),
    int: pyarrow.int64(),
    float: pyarrow.float64(),
    bool: pyarrow.bool_(),
    datetime.date: pyarrow.date32(),
}


def schema_of(piece: InputSplit, columns: Columns | None) -> Any:
    if columns is None:
        return pyarrow.schema([])
    kinds = {name: piece.detail.folders[name][2] for name in columns.constants} | dict(columns.types)
    return pyarrow.schema((name, ARROW_TYPES[kinds.get(name, str)]) for name in columns.names)


def record_batch(rows: TextRows, columns: Columns, schema: Any, bad: dict[int, str]) -> Any:
    """Without the rows that it adds to `bad`."""
    arrays = [_array(name, given, rows, columns, bad) for name, given in zip(columns.names, schema.types, strict=True)]
    batch = pyarrow.RecordBatch.from_arrays(arrays, schema=schema)
    return batch.filter([at not in bad for at in range(len(batch))]) if bad else batch


def _array(name: str, arrow_type: Any, rows: TextRows, columns: Columns, bad: dict[int, str]) -> Any:
    kind = columns.types.get(name)
    if rows.is_compiled and name not in columns.constants and kind is not bool:
        tag = None if kind is None else compiled_tag(kind)
        buffers = rows.cells.buffers(columns.places[name], tags.TEXTS if tag is None else tag, kind is not None)
        if buffers is not None:
            return pyarrow.Array.from_buffers(
                arrow_type, len(rows.numbers), [it and pyarrow.py_buffer(it) for it in buffers]
            )
    cells = columns.cells(name, rows, bad.setdefault)
    for at, cell in enumerate(cells if kind is int else ()):
        if cell is not None and not -(2**63) <= cell < 2**63:
            cells[at] = None
            bad.setdefault(at, f"the column {name!r} holds an int of over 64 bits; read it as text or a Decimal")
    return pyarrow.array(cells, arrow_type)
