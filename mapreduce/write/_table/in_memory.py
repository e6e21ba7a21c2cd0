"""Pairs as an Arrow table."""

from collections import deque
from collections.abc import Iterable
from itertools import starmap
from typing import Any

import pyarrow

from ..._encoding.class_table import ClassTable
from ..._native import loops
from ..._types.tables import Tabulator
from .sinks import Table
from .staging import RowStager, settle

_BATCH_ROWS = 8192


def table_of(pairs: Iterable[tuple[Any, Any]], key: Any, value: Any) -> Any:
    """The same two halves as for a file, with the staged rows in memory."""
    table = Table("the table", "parquet", key=key, value=value)
    table._label = "Result.to_arrow"
    staged_runs: list[bytes] = []
    drafter = RowStager(table, lambda folder, data: staged_runs.append(data), bytes)
    deque(starmap(drafter.write, pairs), maxlen=0)
    batches, decode = (
        Tabulator(settle(table, [drafter.summary()], len(staged_runs)), {}),
        loops.Codec(ClassTable()).decode,
    )
    starts = range(0, len(staged_runs) or 1, _BATCH_ROWS)
    return pyarrow.concat_tables(batches.table(list(map(decode, staged_runs[at : at + _BATCH_ROWS]))) for at in starts)
