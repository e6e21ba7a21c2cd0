"""The rules for `context`, `count` and held effects that the compiled loops and their fallback share."""

import sys
from typing import Any

from .._encoding.columns import Constant
from ..errors import TaskError

MANY_FILES: Any = object()  # the path of a batch whose records come from several files


def no_one_path() -> TaskError:
    """Return the error for asking for such a batch's path."""
    return TaskError(
        "context().path has no one answer, since this batch holds records of several files. "
        "A map that takes (path, batch) gets batches of one file each"
    )


def no_context() -> RuntimeError:
    """Return the error for a call to `context` or `count` when no task is running."""
    return RuntimeError(
        "context() and count() work only inside a job's functions, in their own process. "
        "The aggregate that counts rows is agg.count()"
    )


def late_pair() -> TaskError:
    """Return the error for a pair from a record of a concurrent map that is done."""
    return TaskError("a pair was emitted after its record's map had returned; wait for what map starts")


def counter_name(name: object) -> str:
    """Return a counter's name as a plain str. Raise TypeError if it is no text."""
    if not isinstance(name, str):
        raise TypeError(f"a counter's name must be a str, not {type(name).__name__}")
    return str.__str__(name)


def counter_amount(amount: Any) -> Any:
    """Return an amount as one of Python's own numbers. Raise TypeError if it is no number."""
    if hasattr(amount, "item"):  # a NumPy scalar
        return amount.item()
    if isinstance(amount, int | float):
        return amount + 0  # which drops a subclass
    raise TypeError(f"count() adds an int or a float, not {type(amount).__name__}")


def copy_column(column: Any, sizes: list[int]) -> Any:
    """Return a copy of a column from `row_chunks`, and append the bytes that its arrays take to `sizes`.

    Return None if it holds Python objects, which a copy of the column would share. An Arrow array is copied too, since
    it may be a view of a NumPy array that the map fills again.
    """
    if isinstance(column, dict):
        parts = copy_column(tuple(column.values()), sizes)
        return None if parts is None else dict(zip(column, parts, strict=True))
    if isinstance(column, tuple):
        parts = tuple(copy_column(part, sizes) for part in column)
        return None if any(part is None for part in parts) else parts
    if isinstance(column, Constant):
        return column if type(column.value) in (type(None), bool, int, float, str) else None
    numpy, pyarrow = sys.modules.get("numpy"), sys.modules.get("pyarrow")
    if numpy is not None and type(column) is numpy.ndarray and not column.dtype.hasobject:
        copy = column.copy()
    elif pyarrow is not None and isinstance(column, pyarrow.Array):
        copy = pyarrow.concat_arrays([column])
    else:
        return None
    sizes.append(copy.nbytes)
    return copy
