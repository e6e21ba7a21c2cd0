"""Read Parquet's INT96 times exactly. Spark, Hive and Impala write them; they count nanoseconds up to the year 9999.

No Arrow type holds all of them, so such a column is read twice. In microseconds (`coarse`) it has the right range.
In nanoseconds (`fine`) it wraps around outside the years 1677 to 2262, but the difference between the two, modulo
2**64, is always the last three digits.
"""

import datetime
from collections.abc import Iterator
from typing import Any

from pyarrow import compute, types

from ..._types import nanos

# The range of 64 bits of nanoseconds.
_LEAST_MICROSECONDS = -(2**63) // 1000
_MOST_MICROSECONDS = (2**63 - 1) // 1000


def _int96_leaves(coarse: Any, fine: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each INT96 leaf of a column as two int64 arrays, of microseconds and of nanoseconds."""
    if coarse.type == fine.type:
        return
    if types.is_timestamp(coarse.type):
        yield coarse.cast("int64"), fine.cast("int64")
    elif types.is_struct(coarse.type):
        for children in zip(coarse.flatten(), fine.flatten(), strict=True):
            yield from _int96_leaves(*children)
    else:
        yield from _int96_leaves(coarse.values, fine.values)


def has_nanoseconds(coarse: Any, fine: Any) -> bool:
    """Return whether any time in the column is not a whole number of microseconds."""
    return any(
        compute.any(compute.not_equal(compute.multiply(microseconds, 1000), wrapped)).as_py()
        for microseconds, wrapped in _int96_leaves(coarse, fine)
    )


def wraps_around(coarse: Any, fine: Any) -> bool:
    """Return whether any time in the column is outside the range of nanoseconds in 64 bits."""
    for microseconds, wrapped in _int96_leaves(coarse, fine):
        out_of_range = compute.or_(
            compute.less(microseconds, _LEAST_MICROSECONDS), compute.greater(microseconds, _MOST_MICROSECONDS)
        )
        # Within the first and the last microsecond of the range, only the sign shows it.
        changed_sign = compute.less(compute.bit_wise_xor(microseconds, wrapped), 0)
        if compute.any(compute.or_(out_of_range, changed_sign)).as_py():
            return True
    return False


def with_nanoseconds(coarse: Any, fine: Any) -> Any:
    """Combine the two readings of a Python value, which may be nested, into the exact one."""
    if isinstance(coarse, dict):
        return {name: with_nanoseconds(item, fine[name]) for name, item in coarse.items()}
    if isinstance(coarse, list | tuple):
        return type(coarse)(map(with_nanoseconds, coarse, fine))
    if isinstance(coarse, datetime.datetime):
        return nanos.join(coarse, (nanos.to_nanoseconds(fine) - nanos.to_nanoseconds(coarse)) % 2**64)
    return coarse
