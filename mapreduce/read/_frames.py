"""The rows of a data frame or an Arrow table, as dicts of Python's own values."""

import sys
from collections.abc import Iterator
from typing import Any

from ..errors import how_to_install

_ROWS = 4096


def _is_pandas(given: Any) -> bool:
    return isinstance(given, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_frame(given: Any) -> bool:
    kind = type(given)
    return _is_pandas(given) or (
        hasattr(kind, "__arrow_c_stream__") and (hasattr(kind, "columns") or hasattr(kind, "schema"))
    )


def rows_of(frame: Any) -> Iterator[dict[Any, Any]]:
    return _of_pandas(frame) if _is_pandas(frame) else _of_arrow(frame)


def _check_names(names: list[Any]) -> None:
    if twice := [name for at, name in enumerate(names) if name in names[:at]] if len(set(names)) < len(names) else []:
        raise ValueError(f"read.items was given a table with two columns named {twice[0]!r}; rename one")


def _of_pandas(frame: Any) -> Iterator[dict[Any, Any]]:
    """An index is a column, unless it is unnamed and only numbers the rows."""
    from .._values.plain import cells_of_series

    if frame.index.names == [None] and frame.index.dtype.kind not in "iu" and len(frame):
        frame = frame.rename_axis("index")
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    _check_names(names := list(frame.columns))
    for start in range(0, len(frame), _ROWS):
        columns = [cells_of_series(column) for _, column in frame.iloc[start : start + _ROWS].items()]
        yield from (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _of_arrow(frame: Any) -> Iterator[dict[Any, Any]]:
    try:
        import pyarrow
    except ImportError:
        raise ImportError(
            f"read.items needs pyarrow for a {type(frame).__name__}; {how_to_install('parquet')}"
        ) from None
    from .._values import arrow

    batches = pyarrow.RecordBatchReader.from_stream(frame)
    _check_names(batches.schema.names)
    for batch in batches:
        for start in range(0, len(batch), _ROWS):
            yield from arrow.values_of(batch.slice(start, _ROWS).to_struct_array())
