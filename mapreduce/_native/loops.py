"""Export the compiled inner loops, or their fallback in plain Python if they cannot be loaded or are turned off.

Each name is documented where `fallback` defines it.
"""

import os
import warnings
from typing import TYPE_CHECKING, Any

WHY_NOT_COMPILED = "MAPREDUCE_PURE_PYTHON is set" if os.environ.get("MAPREDUCE_PURE_PYTHON") else None

if TYPE_CHECKING or WHY_NOT_COMPILED:
    from . import fallback as _chosen
else:
    try:
        # The module is not safe without the GIL, so a free-threaded Python turns the GIL on when it is imported.
        # Every worker would print a warning about that.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"The global interpreter lock \(GIL\) has been enabled", RuntimeWarning)
            from . import _compiled as _chosen
    except ImportError as error:
        from . import fallback as _chosen

        WHY_NOT_COMPILED = f"its compiled module did not load: {error}"

COMPILED = WHY_NOT_COMPILED is None

Buffer = _chosen.Buffer
CallTarget = _chosen.CallTarget
Codec = _chosen.Codec
Merger = _chosen.Merger
ResultWriter = _chosen.ResultWriter
Target = _chosen.Target
TextWriter = _chosen.TextWriter
PendingEffects = _chosen.PendingEffects
RecordCursor = _chosen.RecordCursor
RecordGuard = _chosen.RecordGuard
TaskState = _chosen.TaskState
TaskView = _chosen.TaskView
context = _chosen.context
count = _chosen.count
emit_to = _chosen.emit_to
offsets_after_line_feeds = _chosen.offsets_after_line_feeds
set_task_state = _chosen.set_task_state
emit = _chosen.emit
emit_keys = _chosen.emit_keys
emit_pairs = _chosen.emit_pairs
forward = _chosen.forward
forward_keys = _chosen.forward_keys
forward_many = _chosen.forward_many
count_line_feeds = _chosen.count_line_feeds
lines_of = _chosen.lines_of
lines_of_bytes = _chosen.lines_of_bytes
partition_of = _chosen.partition_of
reduce_groups = _chosen.reduce_groups
reduce_partials = _chosen.reduce_partials
set_target = _chosen.set_target
AggregatingBuffer = _chosen.AggregatingBuffer
JsonEncoder = _chosen.JsonEncoder
JsonWriter = _chosen.JsonWriter
JoinInputBuilder = _chosen.JoinInputBuilder
JsonCells: Any = getattr(_chosen, "JsonCells", None)  # None in the fallback, where whole lines are parsed
CellCopier = _chosen.CellCopier
RowCollector = _chosen.RowCollector
pack_cells = _chosen.pack_cells
rows_by_label = _chosen.rows_by_label
csv_lines = _chosen.csv_lines
cells_of = _chosen.cells_of
rows_of = _chosen.rows_of
types_of = _chosen.types_of
emit_many = _chosen.emit_many
random_key = _chosen.random_key
sort_key = _chosen.sort_key
sort_keys_of_columns = _chosen.sort_keys_of_columns
# These five are None in the fallback, where rows are taken from a merger one at a time.
JoinPairer: Any = getattr(_chosen, "JoinPairer", None)
next_chunk_of_firsts: Any = getattr(_chosen, "next_chunk_of_firsts", None)
next_pair_chunk: Any = getattr(_chosen, "next_pair_chunk", None)
PairColumns: Any = getattr(_chosen, "PairColumns", None)
pairs_of_chunk: Any = getattr(_chosen, "pairs_of_chunk", None)
CsvCells: Any = getattr(_chosen, "CsvCells", None)  # None in the fallback, where the csv module does its job
CellCache: Any = getattr(_chosen, "CellCache", None)  # these two serve only `CsvCells`
CellParser: Any = getattr(_chosen, "CellParser", None)
