"""The columns that `emit_many` takes: as lists, and as buffers that compiled code can read in place."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from . import tags

ACTIVITY = "encoding"  # for the report

_STRETCH = 1 << 16  # rows at a time, so that a column which must become objects takes little memory
_MICROSECONDS = {"s": 10**6, "ms": 1000, "us": 1}


class Constant:
    """The same value in every row."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Layout(NamedTuple):
    kind: int
    rows: int = 0
    detail: Any = None
    parts: Sequence["Layout"] = ()
    data: Any = None  # the cells, or their offsets in `text`
    width: int = 0
    start: int = 0
    validity: Any = None
    text: Any = None


def _is(given: Any, module: str, *names: str) -> bool:
    return module in sys.modules and isinstance(given, tuple(getattr(sys.modules[module], name) for name in names))


def _normal(given: Any, lengths: set[int]) -> Any:
    """A tuple or dict of columns, a Constant, or something that has a length and slices."""
    if _is(given, "pyarrow", "RecordBatch", "Table"):
        from .._types.from_arrow import repeated_name

        if (name := repeated_name(given.schema)) is not None:
            raise ValueError(f"emit_many was given a table with two columns named {name!r}; rename one")
        given = dict(zip(given.schema.names, given.columns, strict=True))
    if isinstance(given, tuple):
        return tuple(_normal(part, lengths) for part in given)
    if isinstance(given, Mapping):
        return {name: _normal(part, lengths) for name, part in given.items()}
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
    if _is(given, "pandas", "Series", "Index"):
        from .._types.plain import cells_of_series

        given = (
            given.to_numpy()
            if _is(given.dtype, "numpy", "dtype") and given.dtype.kind in "iufb"
            else cells_of_series(given)
        )
    elif _is(given, "polars", "Series"):
        given = given.to_arrow() if "pyarrow" in sys.modules else given.to_list()
    lengths.add(len(given))
    return (
        given
        if hasattr(given, "tolist") or hasattr(given, "to_pylist") or isinstance(given, list | range)
        else list(given)
    )


def _sliced(column: Any, start: int, end: int) -> Any:
    if isinstance(column, tuple):
        return tuple(_sliced(part, start, end) for part in column)
    if isinstance(column, dict):
        return {name: _sliced(part, start, end) for name, part in column.items()}
    if isinstance(column, Constant):
        return column
    column = column[start:end] if len(column) > end - start else column
    if not hasattr(column, "chunks"):
        return column
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    return chunks[0] if len(chunks) == 1 else column.combine_chunks()


def _dictionary_changes(column: Any) -> Iterator[int]:
    """Yield the rows at which a chunk with its own dictionary ends. Arrow cannot always combine such chunks."""
    if isinstance(column, tuple | dict):
        for part in column.values() if isinstance(column, dict) else column:
            yield from _dictionary_changes(part)
    elif _is(column, "pyarrow", "ChunkedArray"):
        from .._types.from_arrow import has_dictionary

        if has_dictionary(column.type):
            yield from accumulate(map(len, column.chunks))


def stretches(keys: Any, values: Any, with_widths: bool = False) -> Iterator[tuple[Any, Any, int]]:
    """Yield some rows of both columns at a time, and how many.

    `with_widths` is for pairs that go straight to a Parquet output: see `_values/widths.py`.
    """
    both = _normal((keys, values), lengths := set[int]())
    if len(lengths) != 1:
        found = f"their lengths are {' and '.join(map(str, sorted(lengths)))}" if lengths else "it was given none"
        raise ValueError(f"emit_many needs columns of one length, and {found}")
    if with_widths:
        from .._types.widths import widths_of

        if (widths := widths_of(keys, values)) is not None:
            both = both[0], (Constant(widths), both[1])
    count = lengths.pop()
    for start, end in pairwise(sorted({*range(0, count, _STRETCH), *_dictionary_changes(both), count})):
        some_keys, some_values = _sliced(both, start, end)
        yield some_keys, some_values, end - start


def as_list(column: Any, rows: int = 0) -> list[Any]:
    """As `tolist`, but a time in nanoseconds stays a time. `rows` is for a Constant."""
    if isinstance(column, Constant):
        return [column.value] * rows
    if isinstance(column, tuple | dict):
        parts = [as_list(part, rows) for part in (column.values() if isinstance(column, dict) else column)]
        cells = list(zip(*parts, strict=True)) if parts else [()] * rows
        return [dict(zip(column, row, strict=True)) for row in cells] if isinstance(column, dict) else cells
    if hasattr(column, "to_pylist"):
        from .._types.from_arrow import values_of

        return values_of(column)
    if _is(column, "numpy", "ndarray") and column.dtype.kind in "Mm" and column.ndim == 1:
        from .._types.plain import simpler

        return list(map(simpler, column))
    return column.tolist() if hasattr(column, "tolist") else list(column)


def layout_of(column: Any) -> Layout:
    if isinstance(column, Constant):
        return Layout(tags.CONSTANT, detail=column.value)
    if isinstance(column, tuple):
        return Layout(tags.TUPLES, parts=list(map(layout_of, column)))
    if isinstance(column, dict):
        return Layout(tags.DICTS, detail=tuple(column), parts=list(map(layout_of, column.values())))
    found = None
    if _is(column, "pyarrow", "Array"):
        found = _of_arrow(column)
    elif type(column) is getattr(sys.modules.get("numpy"), "ndarray", None):
        found = _of_numpy(column)
    return found or Layout(tags.OBJECTS, len(column), as_list(column))


def _of_numpy(array: Any) -> Layout | None:
    dtype = array.dtype
    kind = {"i": tags.SIGNED, "u": tags.UNSIGNED, "f": tags.REALS, "b": tags.BOOLS}.get(dtype.kind)
    if kind is None or array.ndim != 1 or not dtype.isnative or dtype.char in "eg":
        return None
    return Layout(kind, len(array), data=sys.modules["numpy"].ascontiguousarray(array), width=dtype.itemsize)


def _of_arrow(array: Any) -> Layout | None:
    import pyarrow
    from pyarrow import types

    given, detail = array.type, None
    if types.is_dictionary(given) and types.is_signed_integer(given.index_type):
        array.validate(full=True)
        codes = _of_arrow(array.indices)
        return codes and codes._replace(kind=tags.CODES, parts=[layout_of(array.dictionary)])
    if given in (pyarrow.string(), pyarrow.large_string(), pyarrow.binary(), pyarrow.large_binary()):
        array.validate(full=True)  # its offsets, and its UTF-8
        validity, offsets, text = array.buffers()
        kind, width = tags.TEXTS if "string" in str(given) else tags.BINARIES, 8 if "large" in str(given) else 4
        return offsets and Layout(kind, len(array), None, (), offsets, width, array.offset, validity, text or b"")
    if types.is_integer(given):
        kind = tags.SIGNED if types.is_signed_integer(given) else tags.UNSIGNED
    elif types.is_float64(given) or types.is_float32(given):
        kind = tags.REALS
    elif types.is_boolean(given) or types.is_date32(given):
        kind = tags.BITS if types.is_boolean(given) else tags.DAYS
    elif types.is_decimal128(given):
        kind, detail = tags.DECIMALS, -given.scale
    elif types.is_timestamp(given) and given.unit in _MICROSECONDS and given.tz in (None, "UTC"):
        zone = given.tz and pyarrow.lib.string_to_tzinfo(given.tz)
        kind, detail = tags.MOMENTS, (_MICROSECONDS[given.unit], zone)
    else:
        return None
    validity, data = array.buffers()
    return Layout(kind, len(array), detail, (), data, given.bit_width // 8, array.offset, validity)
