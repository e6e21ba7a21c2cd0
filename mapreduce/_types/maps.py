"""The Python value of an Arrow or Parquet map."""

from typing import Any


class MapEntries(list[tuple[Any, Any]]):
    """A list of (key, value) pairs that is written to Parquet as a map again.

    It is not a dict, because a map may repeat a key, and its keys need not be hashable.
    """

    __slots__ = ()
