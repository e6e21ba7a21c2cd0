"""The shuffle's loops in plain Python: their reference in tests, and their stand-in without a compiler.

Both read each other's files. This one pickles every container, and never folds or counts repeats.
"""

from .buffer import AggregatingBuffer, Buffer, partition_of
from .codec import Codec
from .merge import Merger, SideMaker, reduce_groups
from .rows import JsonEncoder, are_plain, cells_of, count_line_feeds, csv_lines, dicts_of, lines_of, lines_of_bytes
from .targets import (
    CallTarget,
    JsonWriter,
    ResultWriter,
    Target,
    TextWriter,
    emit,
    emit_keys,
    emit_many,
    emit_pairs,
    set_target,
    target_here,
)

__all__ = [
    "AggregatingBuffer",
    "Buffer",
    "CallTarget",
    "Codec",
    "JsonEncoder",
    "JsonWriter",
    "Merger",
    "ResultWriter",
    "SideMaker",
    "Target",
    "TextWriter",
    "are_plain",
    "cells_of",
    "count_line_feeds",
    "csv_lines",
    "dicts_of",
    "emit",
    "emit_keys",
    "emit_many",
    "emit_pairs",
    "lines_of",
    "lines_of_bytes",
    "partition_of",
    "reduce_groups",
    "set_target",
    "target_here",
]
