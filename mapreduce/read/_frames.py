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


def _repeated_column(name: Any) -> ValueError:
    return ValueError(f"read.items was given a table with two columns named {name!r}; rename one")


def _with_index_as_columns(frame: Any) -> Any:
    """Make a column of each level of the index, unless it is unnamed integers or a copy of its column."""
    from .._types.plain import cells_of_series

    index, names, levels = frame.index, [], []
    for level, name in enumerate(index.names):
        values = index.get_level_values(level)
        if name is None and values.dtype.kind not in "iu":
            name = "index" if index.nlevels == 1 else f"level_{level}"
        if name is not None and name in names:
            raise _repeated_column(name)
        names.append(name)
        if name is None:
            continue
        if name not in frame.columns:
            levels.append(level)
        elif frame[name].ndim > 1 or cells_of_series(frame[name]) != cells_of_series(values):
            raise ValueError(
                f"read.items was given a data frame whose index and one of whose columns are both named {name!r}. "
                "Rename the index with rename_axis(), or drop it with reset_index(drop=True)"
            )
    return frame.rename_axis(names).reset_index(levels) if levels else frame


def _of_pandas(frame: Any) -> Iterator[dict[Any, Any]]:
    from .._types.plain import cells_of_series

    if len(frame):
        frame = _with_index_as_columns(frame)
    if frame.columns.has_duplicates:
        raise _repeated_column(frame.columns[frame.columns.duplicated()][0])
    names = list(frame.columns)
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
    from .._types.from_arrow import repeated_name, values_of

    batches = pyarrow.RecordBatchReader.from_stream(frame)
    if (name := repeated_name(batches.schema)) is not None:
        raise _repeated_column(name)
    for batch in batches:
        for start in range(0, len(batch), _ROWS):
            yield from values_of(batch.slice(start, _ROWS).to_struct_array())
