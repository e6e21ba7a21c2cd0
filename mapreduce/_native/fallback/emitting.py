"""Define `emit` and its variants, as users call them."""

from collections.abc import Iterable
from typing import Any

from ..._encoding import misuse
from .targets import forward, forward_keys, forward_many
from .task_state import running_task


def _check_allowed(name: str) -> None:
    state = running_task()
    if state is not None and state.refuses_emit:
        raise misuse.emit_in_a_step(name)


def emit(key: Any, value: Any) -> None:
    """Send one `(key, value)` pair from a map to the reduce, or from a reduce to the job's result.

    In a job with no reduce, the map's pairs are the result. Call `emit` only on the thread that runs the map or reduce.

    Args:
        key: What the values are grouped by. It may be None, a number, str, bytes, date, time, UUID, Path or Enum
            member, or a tuple, frozenset or frozen dataclass of these.
        value: Anything that can be pickled. It is copied at once, so you may change it afterwards.

    Example:
        >>> from mapreduce import emit, read, run
        >>> dict(run(lambda word: emit(word[0], len(word)), max, inputs=read.items(["at", "ant", "bee"])))
        {'a': 3, 'b': 3}
    """
    _check_allowed("emit")
    forward(key, value)


def emit_keys(keys: Iterable[Any], value: Any) -> None:
    """Emit the same value under each of several keys. This is faster than calling `emit` in a loop.

    Args:
        keys: An iterable of keys, or a NumPy or Arrow array.
        value: The value of every pair.

    Example:
        >>> from mapreduce import emit_keys, read, run
        >>> dict(run(lambda line: emit_keys(line.split(), 1), sum, inputs=read.items(["up up down"])))
        {'down': 1, 'up': 2}
    """
    _check_allowed("emit_keys")
    forward_keys(keys, value)


def emit_many(keys: Any, values: Any) -> None:
    """Emit one pair for each row of a column of keys and a column of values, with no Python call for each row.

    A column is a list, a NumPy or Arrow array, or a pandas or Polars Series. A tuple of columns gives a tuple for each
    row. A dict of columns or a pyarrow RecordBatch gives a dict for each row. A str, or anything that has no length, is
    repeated in every row. Use `read.columns` to read the input as columns.

    Args:
        keys: The column of keys.
        values: The column of values.

    Example:
        >>> from mapreduce import emit_many, read, run
        >>> batch = {"shop": ["north", "south", "north"], "units": [2, 5, 1]}
        >>> dict(run(lambda batch: emit_many(batch["shop"], batch["units"]), sum, inputs=read.items([batch])))
        {'north': 3, 'south': 5}
    """
    _check_allowed("emit_many")
    forward_many(keys, values)
