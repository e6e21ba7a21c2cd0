"""The shuffle's loops in plain Python: their reference in tests, and their stand-in without a compiler.

Both read each other's files. This one pickles every container, and never folds or counts repeats.
"""

from .buffer import Buffer, partition_of
from .codec import Codec
from .merge import Merger, Values, reduce_groups
from .targets import CallTarget, ResultWriter, Target, TextWriter, check_thread, emit, emit_keys, emit_pairs, set_target

__all__ = [
    "Buffer",
    "CallTarget",
    "Codec",
    "Merger",
    "ResultWriter",
    "Target",
    "TextWriter",
    "Values",
    "check_thread",
    "emit",
    "emit_keys",
    "emit_pairs",
    "partition_of",
    "reduce_groups",
    "set_target",
]
