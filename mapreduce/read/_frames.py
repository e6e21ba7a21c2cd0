"""Read a data frame or an Arrow table: its rows, as dicts of plain Python values, and its columns' types."""

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .._native import loops
from ..errors import how_to_install

if TYPE_CHECKING:
    from .._types.stated_columns import StatedColumns

_ROWS_AT_A_TIME = 4096


def is_pandas(given: object) -> bool:
    """Return whether it is a pandas DataFrame, without importing pandas."""
    return isinstance(given, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_frame(given: object) -> bool:
    """Return whether it is a pandas DataFrame, or any table that exports an Arrow stream, such as that of Polars."""
    kind = type(given)
    return is_pandas(given) or (
        hasattr(kind, "__arrow_c_stream__") and (hasattr(kind, "columns") or hasattr(kind, "schema"))
    )


def shape_of(frame: Any) -> tuple[int, int] | None:
    """Return the numbers of rows and columns of a frame that is in memory. Any other might have to run a query."""
    if type(frame).__module__.partition(".")[0] in ("pyarrow", "polars") or is_pandas(frame):
        return getattr(frame, "shape", None)
    return None


def rows_of(frame: Any) -> Iterator[dict[Any, Any]]:
    """Return an iterator over the rows of anything that `is_frame` accepts."""
    if is_pandas(frame):
        return _pandas_rows(frame)
    return _arrow_rows(frame)


def _repeated_column_error(name: object) -> ValueError:
    return ValueError(f"read.items was given a table with two columns named {name!r}; rename one")


def _with_index_as_columns(frame: Any) -> Any:
    """Make a column of each level of the index, unless it is unnamed integers or a copy of its column."""
    from .._types.plain import cells_of_series

    index = frame.index
    names = []  # of every level
    levels = []  # those that become columns
    for level, name in enumerate(index.names):
        values = index.get_level_values(level)
        if name is None and values.dtype.kind not in "iu":
            name = "index" if index.nlevels == 1 else f"level_{level}"
        if name is not None and name in names:
            raise _repeated_column_error(name)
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
    if levels:
        return frame.rename_axis(names).reset_index(levels)
    return frame


def with_checked_columns(frame: Any) -> Any:
    """Return a pandas frame whose columns are the fields of its rows. Raise if two have one name."""
    if len(frame):
        frame = _with_index_as_columns(frame)
    if frame.columns.has_duplicates:
        raise _repeated_column_error(frame.columns[frame.columns.duplicated()][0])
    return frame


def _pandas_rows(frame: Any) -> Iterator[dict[Any, Any]]:
    from .._types.plain import cells_of_series

    frame = with_checked_columns(frame)
    names = list(frame.columns)
    for start in range(0, len(frame), _ROWS_AT_A_TIME):
        columns = [cells_of_series(column) for _, column in frame.iloc[start : start + _ROWS_AT_A_TIME].items()]
        yield from (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def arrow_batches(frame: Any) -> Iterator[Any]:
    """Yield the RecordBatches of a frame that exports an Arrow stream. Raise if two columns have one name."""
    try:
        import pyarrow
    except ImportError:
        raise ImportError(
            f"read.items needs pyarrow for a {type(frame).__name__}; {how_to_install('parquet')}"
        ) from None
    from .._types.from_arrow import repeated_name

    batches = pyarrow.RecordBatchReader.from_stream(frame)
    name = repeated_name(batches.schema)
    if name is not None:
        raise _repeated_column_error(name)
    yield from batches


def _arrow_rows(frame: Any) -> Iterator[dict[Any, Any]]:
    for batch in arrow_batches(frame):
        for start in range(0, len(batch), _ROWS_AT_A_TIME):
            rows = batch.slice(start, _ROWS_AT_A_TIME)
            yield from loops.rows_of(rows.schema.names, rows.columns, len(rows))


def is_same_in_arrow(dtype: Any) -> bool:
    """Return whether Arrow gives the same Python values for a column of this pandas type as pandas does."""
    pandas = sys.modules["pandas"]
    if isinstance(dtype, pandas.CategoricalDtype):
        return bool(dtype.categories.inferred_type in ("string", "integer"))
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return type(dtype.tz).__name__ in ("timezone", "ZoneInfo")
    if isinstance(dtype, pandas.StringDtype):
        return True
    if isinstance(dtype, pandas.ArrowDtype):
        return dtype.kind in "iubU" or str(dtype.pyarrow_dtype) == "double"
    if isinstance(dtype, pandas.SparseDtype) or not type(dtype).__module__.startswith(("numpy", "pandas")):
        return False
    return dtype.kind in "iubMm" or dtype.name.lower() in ("float32", "float64")


def stated_columns_of(given: object) -> "StatedColumns | None":
    """Return the columns of a data frame that is in memory. Return None for anything else, or if a name is not text."""
    if not is_frame(given) or shape_of(given) is None or find_spec("pyarrow") is None:
        return None
    import pyarrow

    from .._types.stated_columns import StatedColumn
    from .._types.stated_types import stated_column

    frame: Any = given
    if not is_pandas(frame):
        schema = pyarrow.RecordBatchReader.from_stream(frame.slice(0, 0)).schema
        return {field.name: stated_column(field.type) for field in schema}
    columns = {}
    for name, series in with_checked_columns(frame).iloc[:0].items():
        if not isinstance(name, str):
            return None
        columns[name] = stated_column(pyarrow.array(series).type) if is_same_in_arrow(series.dtype) else StatedColumn()
    return columns
