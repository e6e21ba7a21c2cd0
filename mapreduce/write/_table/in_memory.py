"""Build an Arrow table in memory from pairs, for `Result.to_arrow`."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import Any

import pyarrow

from ..._encoding.class_table import ClassTable
from ..._native import loops
from ..._types.tables import TableBuilder
from .column_batch import ColumnBatch
from .final_columns import resolve_columns
from .sinks import Table
from .staging import RowStager


def to_arrow_table(pairs: Iterable[tuple[Any, Any]], key: object, value: str | Sequence[str]) -> Any:
    """Return the pyarrow Table that `write.table` would write as Parquet, given the same `key` and `value`.

    It takes the same two passes as a file does, but keeps the staged batches in memory.
    """
    sink = Table("the table", "parquet", key=key, value=value)
    sink._label = "Result.to_arrow"
    batches: list[Any] = []
    stager = RowStager(sink, loops.Codec(ClassTable()), lambda batch, labels: batches.append(batch))
    deque(starmap(stager.collector.add, pairs), maxlen=0)  # a loop over the pairs that runs in C
    stager.collector.finish()

    builder = TableBuilder(resolve_columns(sink, [stager.summary()], stager.collector.count), {})
    if not batches:
        batches.append(ColumnBatch({}, 0))  # which carries the schema
    return pyarrow.concat_tables([builder.table_of_columns(batch.columns, len(batch)) for batch in batches])
