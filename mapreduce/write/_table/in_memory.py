"""Build an Arrow table in memory from pairs, for `Result.to_arrow`."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import Any

import pyarrow

from ..._encoding.class_table import ClassTable
from ..._native import loops
from ..._types.tables import TableBuilder
from .sinks import Table
from .staging import RowStager, resolve_columns

_BATCH_ROWS = 8192


def to_arrow_table(pairs: Iterable[tuple[Any, Any]], key: object, value: str | Sequence[str]) -> Any:
    """Return the pyarrow Table that `write.table` would write as Parquet, given the same `key` and `value`.

    It takes the same two passes as a file does, but keeps the staged rows in memory.
    """
    sink = Table("the table", "parquet", key=key, value=value)
    sink._label = "Result.to_arrow"
    staged_rows: list[bytes] = []
    stager = RowStager(sink, lambda folder, data: staged_rows.append(data))
    deque(starmap(stager.write, pairs), maxlen=0)  # a loop over the pairs that runs in C

    columns = resolve_columns(sink, [stager.summary()], len(staged_rows))
    tabulator = TableBuilder(columns, {})
    decode = loops.Codec(ClassTable()).decode
    batches = []
    for start in range(0, len(staged_rows) or 1, _BATCH_ROWS):  # with no rows, one empty batch carries the schema
        batches.append(tabulator.table(list(map(decode, staged_rows[start : start + _BATCH_ROWS]))))
    return pyarrow.concat_tables(batches)
