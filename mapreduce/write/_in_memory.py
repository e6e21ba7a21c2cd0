"""Pairs as an Arrow table."""

from collections import deque
from collections.abc import Iterable
from itertools import starmap
from typing import Any

import pyarrow

from .._shuffle import loops
from .._shuffle.classes import ClassTable
from .._values.tables import Tabulator
from ._drafts import Drafter, settle
from ._table import Table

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
