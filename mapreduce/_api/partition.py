"""The default partitioner, for user code that wants to name or call it."""

from typing import Any

from .._encoding.class_table import ClassTable
from .._native import loops

_codec = loops.Codec(ClassTable())


def hash_partition(key: Any, n: int) -> int:
    """Return the number of the partition that `key` belongs to, out of `n` partitions.

    It is the same in every process, and for all keys that are equal.

    >>> hash_partition(1, 8) == hash_partition(1.0, 8)
    True
    """
    if not 0 < n < 2**32:
        raise ValueError(f"the number of partitions must be positive, not {n}")
    return loops.partition_of(_codec.encode_key(key), n)
