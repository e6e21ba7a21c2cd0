"""What the two passes need from a table sink.

The sink starts those passes itself when it is given a single open file, so they know it only by this protocol. Only
the type checker imports this module.
"""

from collections.abc import Callable
from typing import Any, Protocol

from ..._types.schema import DeclaredType
from .._sink import Row
from .format import TableFormat
from .rows import RowShape


class TableHooks(Protocol):
    """Lists the internal interface of `write.table` and `write.parquet`, whose methods `sinks.py` describes."""

    directory: str
    _label: str  # what messages call the sink
    _shape: RowShape
    _schema: dict[str, DeclaredType]  # empty if the user declared none
    _partition_by: tuple[str, ...]
    _part_size: int | None
    _errors: str  # as in `str.encode`

    def _row_maker(self) -> Callable[[Any, Any], Row]: ...

    def _new_format(self) -> TableFormat: ...
