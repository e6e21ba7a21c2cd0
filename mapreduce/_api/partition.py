"""The default partitioner, for user code that wants to name or call it."""

from typing import Any

from .._encoding.class_table import ClassTable
from .._native import loops

_codec = loops.Codec(ClassTable())


def hash_partition(key: Any, n: int) -> int:
    """Return the number of the partition that a key belongs to. This is the default `partitioner` of `run`.

    The number is the same in every process, and for all keys that are equal.

    Args:
        key: Anything that `emit` accepts as a key.
        n: The number of partitions.

    Returns:
        An int from 0 to `n - 1`.

    Example:
        >>> from mapreduce import hash_partition
        >>> hash_partition("pen", 8) in range(8)
        True
        >>> hash_partition(1, 8) == hash_partition(1.0, 8)
        True
    """
    if not 0 < n < 2**32:
        raise ValueError(f"the number of partitions must be positive, not {n}")
    return loops.partition_of(_codec.encode_key(key), n)
