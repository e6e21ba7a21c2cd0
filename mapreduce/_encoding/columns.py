"""Prepare the columns that `emit_many` takes, as lists or as buffers that compiled code can read in place.

NumPy, pandas, Polars and pyarrow are not imported until the user's code has imported them.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from . import tags

ACTIVITY = "encoding"  # for the report

_CHUNK_ROWS = 1 << 16  # rows at a time, so that a column which must become objects takes little memory
_MICROSECONDS_PER_UNIT = {"s": 10**6, "ms": 1000, "us": 1}


class Constant:
    """A column that has the same value in every row."""

    def __init__(self, value: Any) -> None:
        self.value = value


class ColumnLayout(NamedTuple):
    """Describes a column's memory to the compiled loops, which unpack these fields in order."""

    kind: int  # one of the column constants in `tags`
    rows: int = 0
    detail: Any = None  # the objects, the constant, a dict's keys, a decimal's exponent, or a time's unit and zone
    parts: Sequence["ColumnLayout"] = ()  # the columns of a tuple or dict, or the dictionary that codes refer to
    data: object = None  # a buffer of the cells, or of their offsets in `text`
    width: int = 0  # the bytes in one item of `data`
    start: int = 0  # the position of the first row in the buffers
    validity: object = None  # Arrow's bitmap of the rows that are not null
    text: object = None  # a buffer of the bytes of all strings


def _is_instance(given: object, module: str, *names: str) -> bool:
    """Return whether a value is an instance of one of a module's named classes, without importing the module."""
    return module in sys.modules and isinstance(given, tuple(getattr(sys.modules[module], name) for name in names))


def is_array(column: object) -> bool:
    """Return whether a column from `row_chunks` is an Arrow array, or a NumPy array of no subclass."""
    if _is_instance(column, "pyarrow", "Array"):
        return True
    return type(column) is getattr(sys.modules.get("numpy"), "ndarray", None)


def _normalize(given: Any, lengths: set[int]) -> Any:
    """Return a column as a tuple or dict of columns, a `Constant`, or something that has a length and slices.

    Add the length of each real column in it to `lengths`.
    """
    if _is_instance(given, "pyarrow", "RecordBatch", "Table"):
        from .._types.from_arrow import repeated_name

        name = repeated_name(given.schema)
        if name is not None:
            raise ValueError(f"emit_many was given a table with two columns named {name!r}; rename one")
        given = dict(zip(given.schema.names, given.columns, strict=True))
    if isinstance(given, tuple):
        return tuple(_normalize(part, lengths) for part in given)
    if isinstance(given, Mapping):
        return {name: _normalize(part, lengths) for name, part in given.items()}
    if isinstance(given, Constant):
        return given
    if isinstance(given, Iterator | set | frozenset) or hasattr(given, "columns"):
        raise TypeError(
            f"emit_many takes lists, NumPy or Arrow arrays, or tuples of them; got a {type(given).__name__}"
        )
    if type(given).__name__ in ("Expr", "Expression"):
        raise TypeError("emit_many takes columns, and not an expression that has yet to be evaluated")
    if isinstance(given, str | bytes) or not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0:
        return Constant(given)
    if _is_instance(given, "pandas", "Series", "Index"):
        from .._types.plain import cells_of_series

        if _is_instance(given.dtype, "numpy", "dtype") and given.dtype.kind in "iufb":
            given = given.to_numpy()
        else:
            given = cells_of_series(given)
    elif _is_instance(given, "polars", "Series"):
        given = given.to_arrow() if "pyarrow" in sys.modules else given.to_list()
    lengths.add(len(given))
    if hasattr(given, "tolist") or hasattr(given, "to_pylist") or isinstance(given, list | range):
        return given
    return list(given)


def slice_rows(column: Any, start: int, end: int) -> Any:
    """Return a range of rows of a normalized column, with the chunks of an Arrow array combined into one."""
    if isinstance(column, tuple):
        return tuple(slice_rows(part, start, end) for part in column)
    if isinstance(column, dict):
        return {name: slice_rows(part, start, end) for name, part in column.items()}
    if isinstance(column, Constant):
        return column
    if len(column) > end - start:
        column = column[start:end]
    if not hasattr(column, "chunks"):
        return column
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    if len(chunks) == 1:
        return chunks[0]
    return column.combine_chunks()


def _dictionary_changes(column: Any) -> Iterator[int]:
    """Yield the rows at which a chunk with its own dictionary ends. Arrow cannot always combine such chunks."""
    if isinstance(column, dict):
        column = tuple(column.values())
    if isinstance(column, tuple):
        for part in column:
            yield from _dictionary_changes(part)
    elif _is_instance(column, "pyarrow", "ChunkedArray"):
        from .._types.from_arrow import has_dictionary

        if has_dictionary(column.type):
            yield from accumulate(map(len, column.chunks))


def row_chunks(keys: Any, values: Any, with_widths: bool = False) -> Iterator[tuple[Any, Any, int]]:
    """Check the arguments of `emit_many`, and yield them in chunks, as `(keys, values, number of rows)`.

    Pass `with_widths` for pairs that go straight to a Parquet output. `_types/widths.py` explains it.
    """
    lengths: set[int] = set()
    both = _normalize((keys, values), lengths)
    if not lengths:
        raise ValueError("emit_many needs columns of one length, and it was given none")
    if len(lengths) > 1:
        listed = " and ".join(map(str, sorted(lengths)))
        raise ValueError(f"emit_many needs columns of one length, and their lengths are {listed}")
    if with_widths:
        from .._types.widths import widths_of

        widths = widths_of(keys, values)
        if widths is not None:
            both = both[0], (Constant(widths), both[1])
    count = lengths.pop()
    boundaries = sorted({*range(0, count, _CHUNK_ROWS), *_dictionary_changes(both), count})
    for start, end in pairwise(boundaries):
        some_keys, some_values = slice_rows(both, start, end)
        yield some_keys, some_values, end - start


def as_list(column: Any, rows: int = 0) -> list[Any]:
    """Return a column's cells as Python values, as `tolist` does, except that a time in nanoseconds stays a time.

    `rows` gives the length of a column that has none of its own, such as a `Constant`.
    """
    if isinstance(column, Constant):
        return [column.value] * rows
    if isinstance(column, dict):
        return [dict(zip(column, row, strict=True)) for row in as_list(tuple(column.values()), rows)]
    if isinstance(column, tuple):
        if not column:
            return [()] * rows
        return list(zip(*[as_list(part, rows) for part in column], strict=True))
    if hasattr(column, "to_pylist"):
        from .._types.from_arrow import values_of

        return values_of(column)
    if _is_instance(column, "numpy", "ndarray") and column.dtype.kind in "Mm" and column.ndim == 1:
        from .._types.plain import simplify_once

        return list(map(simplify_once, column))
    if hasattr(column, "tolist"):
        return column.tolist()  # type: ignore[no-any-return]
    return list(column)


def layout_of(column: Any) -> ColumnLayout:
    """Describe a column from `row_chunks`. One that cannot be read in place is converted to Python objects."""
    if isinstance(column, Constant):
        return ColumnLayout(tags.CONSTANT, detail=column.value)
    if isinstance(column, tuple):
        return ColumnLayout(tags.TUPLES, parts=list(map(layout_of, column)))
    if isinstance(column, dict):
        return ColumnLayout(tags.DICTS, detail=tuple(column), parts=list(map(layout_of, column.values())))
    layout = None
    if _is_instance(column, "pyarrow", "Array"):
        layout = _layout_of_arrow(column)
    elif type(column) is getattr(sys.modules.get("numpy"), "ndarray", None):
        layout = _layout_of_numpy(column)
    return layout or ColumnLayout(tags.OBJECTS, len(column), as_list(column))


def _layout_of_numpy(array: Any) -> ColumnLayout | None:
    """Describe a vector of native numbers or booleans. Return None for any other array."""
    dtype = array.dtype
    kind = {"i": tags.SIGNED, "u": tags.UNSIGNED, "f": tags.REALS, "b": tags.BOOLS}.get(dtype.kind)
    if kind is None or array.ndim != 1 or not dtype.isnative or dtype.char in "eg":  # half and long floats
        return None
    return ColumnLayout(kind, len(array), data=sys.modules["numpy"].ascontiguousarray(array), width=dtype.itemsize)


def _layout_of_arrow(array: Any) -> ColumnLayout | None:
    """Describe an Arrow array, or return None if the compiled loops cannot read its type in place."""
    import pyarrow
    from pyarrow import types

    arrow_type = array.type
    if types.is_dictionary(arrow_type) and types.is_signed_integer(arrow_type.index_type):
        array.validate(full=True)
        codes = _layout_of_arrow(array.indices)
        if codes is None:
            return None
        return codes._replace(kind=tags.CODES, parts=[layout_of(array.dictionary)])
    if arrow_type in (pyarrow.string(), pyarrow.large_string(), pyarrow.binary(), pyarrow.large_binary()):
        return _layout_of_strings(array)

    detail: object = None
    if types.is_signed_integer(arrow_type):
        kind = tags.SIGNED
    elif types.is_unsigned_integer(arrow_type):
        kind = tags.UNSIGNED
    elif types.is_float64(arrow_type) or types.is_float32(arrow_type):
        kind = tags.REALS
    elif types.is_boolean(arrow_type):
        kind = tags.BITS
    elif types.is_date32(arrow_type):
        kind = tags.DAYS
    elif types.is_decimal128(arrow_type):
        kind = tags.DECIMALS
        detail = -arrow_type.scale
    elif (
        types.is_timestamp(arrow_type) and arrow_type.unit in _MICROSECONDS_PER_UNIT and arrow_type.tz in (None, "UTC")
    ):
        kind = tags.MOMENTS
        zone = pyarrow.lib.string_to_tzinfo(arrow_type.tz) if arrow_type.tz else None
        detail = (_MICROSECONDS_PER_UNIT[arrow_type.unit], zone)
    else:
        return None
    validity, data = array.buffers()
    width = arrow_type.bit_width // 8
    return ColumnLayout(kind, len(array), detail, data=data, width=width, start=array.offset, validity=validity)


def _layout_of_strings(array: Any) -> ColumnLayout | None:
    """Describe an Arrow array of text or bytes. Return None if it has no offsets."""
    array.validate(full=True)  # The compiled loops rely on this check of its offsets and its UTF-8.
    validity, offsets, text = array.buffers()
    if not offsets:
        return None
    type_name = str(array.type)
    return ColumnLayout(
        kind=tags.TEXTS if "string" in type_name else tags.BINARIES,
        rows=len(array),
        data=offsets,
        width=8 if "large" in type_name else 4,
        start=array.offset,
        validity=validity,
        text=text or b"",
    )
