"""The inner loops in plain Python. They define what the compiled loops do, and replace them where there is no compiler.

Follow a pair through the modules in this order:

- `emitting` and `targets`: `emit` hands the pair to the current `Target`, which is a buffer or a writer.
- `codec`: the key and the value become bytes.
- `buffer`: a map's pairs are grouped by key, and spilled as sorted runs.
- `blocks`: a run's records are packed into blocks.
- `merge`: a reducer merges the runs, and calls reduce for each key.

`rows` has the loops that sources and sinks use for lines and JSON, and `tables` those of the table writer.
`task_state`, `record_cursor` and `pending_effects` do the work that counters, positions and skipping need for each
record.

Tests compare the two implementations, and each reads the other's files. Those files need not be identical: this one
pickles every container, and never folds integers or counts repeated values.
"""

from .buffer import AggregatingBuffer, Buffer, partition_of
from .codec import Codec
from .emitting import emit, emit_keys, emit_many
from .map_records import cells_of, rows_of, types_of
from .merge import JoinInputBuilder, Merger, reduce_groups, reduce_partials
from .pending_effects import PendingEffects
from .record_cursor import RecordCursor, RecordGuard, offsets_after_line_feeds
from .rows import JsonEncoder, count_line_feeds, lines_of, lines_of_bytes
from .sort_keys import random_key, sort_key, sort_keys_of_columns
from .tables import CellCopier, RowCollector, csv_lines, pack_cells, rows_by_label
from .targets import (
    CallTarget,
    JsonWriter,
    ResultWriter,
    Target,
    TextWriter,
    emit_pairs,
    forward,
    forward_keys,
    forward_many,
    set_target,
)
from .task_state import TaskState, TaskView, context, count, emit_to, set_task_state

__all__ = [
    "AggregatingBuffer",
    "Buffer",
    "CallTarget",
    "CellCopier",
    "Codec",
    "JoinInputBuilder",
    "JsonEncoder",
    "JsonWriter",
    "Merger",
    "PendingEffects",
    "RecordCursor",
    "RecordGuard",
    "ResultWriter",
    "RowCollector",
    "Target",
    "TaskState",
    "TaskView",
    "TextWriter",
    "cells_of",
    "context",
    "count",
    "count_line_feeds",
    "csv_lines",
    "emit",
    "emit_keys",
    "emit_many",
    "emit_pairs",
    "emit_to",
    "forward",
    "forward_keys",
    "forward_many",
    "lines_of",
    "lines_of_bytes",
    "offsets_after_line_feeds",
    "pack_cells",
    "partition_of",
    "random_key",
    "reduce_groups",
    "reduce_partials",
    "rows_by_label",
    "rows_of",
    "set_target",
    "set_task_state",
    "sort_key",
    "sort_keys_of_columns",
    "types_of",
]
