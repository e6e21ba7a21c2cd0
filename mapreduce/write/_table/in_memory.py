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
from .staging import Drafter, settle

_BATCH_ROWS = 8192


def table_of(pairs: Iterable[tuple[Any, Any]], key: Any, value: Any) -> Any:
    """The same two halves as for a file, with the drafts in memory."""
    table = Table("the table", "parquet", key=key, value=value)
    table._label = "Result.to_arrow"
    drafts: list[bytes] = []
    drafter = Drafter(table, lambda folder, data: drafts.append(data), bytes)
    deque(starmap(drafter.write, pairs), maxlen=0)
    batches, decode = Tabulator(settle(table, [drafter.summary()], len(drafts)), {}), loops.Codec(ClassTable()).decode
    starts = range(0, len(drafts) or 1, _BATCH_ROWS)
    return pyarrow.concat_tables(batches.table(list(map(decode, drafts[at : at + _BATCH_ROWS]))) for at in starts)
