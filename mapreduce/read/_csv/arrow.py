"""Make pyarrow RecordBatches from a CSV file's rows of text."""

import datetime
from typing import Any

import pyarrow

from ..._encoding import tags
from .._converters import compiled_tag
from .._splits import InputSplit
from .columns import CsvColumns
from .rows import TextRows

_ARROW_TYPES: dict[object, Any] = {
    str: pyarrow.string(),
    int: pyarrow.int64(),
    float: pyarrow.float64(),
    bool: pyarrow.bool_(),
    datetime.date: pyarrow.date32(),
}


def schema_of(split: InputSplit, columns: CsvColumns | None) -> Any:
    """Return the Arrow schema of a file's chosen columns. An empty file has none."""
    if columns is None:
        return pyarrow.schema([])
    kinds = {name: split.detail.folders[name].kind for name in columns.constants} | dict(columns.types)
    return pyarrow.schema((name, _ARROW_TYPES[kinds.get(name, str)]) for name in columns.names)


def record_batch(rows: TextRows, columns: CsvColumns, schema: Any, bad: dict[int, str]) -> Any:
    """Return the RecordBatch of the good rows, and add the index of each other row to `bad`, with the reason."""
    arrays = [
        _array(name, arrow_type, rows, columns, bad=bad)
        for name, arrow_type in zip(columns.names, schema.types, strict=True)
    ]
    batch = pyarrow.RecordBatch.from_arrays(arrays, schema=schema)
    if bad:
        return batch.filter([index not in bad for index in range(len(batch))])
    return batch


def _array(name: str, arrow_type: Any, rows: TextRows, columns: CsvColumns, *, bad: dict[int, str]) -> Any:
    """Return one column as an Arrow array. Compiled code fills its buffers if it can take every cell."""
    converter = columns.types.get(name)
    if rows.is_compiled and name not in columns.constants and converter is not bool:
        is_typed = converter is not None  # an empty cell is then null
        tag = None if converter is None else compiled_tag(converter)
        buffers = rows.cells.buffers(columns.positions[name], tags.TEXTS if tag is None else tag, is_typed)
        if buffers is not None:
            arrow_buffers = [buffer and pyarrow.py_buffer(buffer) for buffer in buffers]
            return pyarrow.Array.from_buffers(arrow_type, len(rows.numbers), arrow_buffers)
    cells = columns.cells(name, rows, bad.setdefault)
    if converter is int:
        for index, cell in enumerate(cells):
            if cell is not None and not -(2**63) <= cell < 2**63:
                cells[index] = None
                bad.setdefault(index, f"the column {name!r} holds an int of over 64 bits; read it as text or a Decimal")
    return pyarrow.array(cells, arrow_type)
