"""Prepare the columns that `emit_many` takes and that rows are made from, for compiled code to read in place.

NumPy, pandas, Polars and pyarrow are not imported until the user's code has imported them.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from . import tags

ACTIVITY = "encoding"  # for the report

_CHUNK_ROWS = 1 << 16  # rows at a time, so that a column which must become objects takes little memory
_SMALL_DICTIONARY = 1024
_UNITS_PER_SECOND = {"s": 1, "ms": 1000, "us": 10**6, "ns": 10**9}


class Constant:
    """A column that has the same value in every row."""

    def __init__(self, value: Any) -> None:
        self.value = value


class ColumnLayout(NamedTuple):
    """Describes a column's memory to the compiled loops, which unpack these fields in order."""

    kind: int  # one of the column constants in `tags`
    rows: int = 0
    # The objects, the constant, a dict's keys, a decimal's exponent, a time's units in a second and its zone, or the
    # class of a list and the offset that the first row of its child column has.
    detail: Any = None
    parts: Sequence["ColumnLayout"] = ()  # the columns of a tuple or dict, a list's items, or what codes refer to
    data: object = None  # a buffer of the cells, or of their offsets in `text` or in the child column
    width: int = 0  # the bytes in one item of `data`; for lists that have no offsets, the length of each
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


def without_views(array: Any) -> Any:
    """Return an Arrow array of text or bytes with offsets in place of views, which few of Arrow's functions take."""
    import pyarrow

    if pyarrow.types.is_string_view(array.type):
        return array.cast(pyarrow.large_string())
    if pyarrow.types.is_binary_view(array.type):
        return array.cast(pyarrow.large_binary())
    return array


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
    if not len(array):  # it may have no buffers
        return None
    if types.is_dictionary(arrow_type):
        return _layout_of_codes(array)
    if arrow_type in (pyarrow.string(), pyarrow.large_string(), pyarrow.binary(), pyarrow.large_binary()):
        return _layout_of_strings(array)
    if types.is_string_view(arrow_type) or types.is_binary_view(arrow_type):
        return _layout_of_strings(without_views(array))
    if types.is_struct(arrow_type):
        return _layout_of_structs(array)
    if types.is_list(arrow_type) or types.is_large_list(arrow_type) or types.is_map(arrow_type):
        return _layout_of_lists(array)
    if types.is_fixed_size_list(arrow_type):
        size = arrow_type.list_size
        items = layout_of(array.values.slice(array.offset * size, len(array) * size))
        return _nested_layout(array, tags.LISTS, (list, array.offset * size), [items])._replace(width=size)
    if types.is_null(arrow_type):
        return ColumnLayout(tags.OBJECTS, len(array), [None] * len(array))
    kind_and_detail = _kind_of_fixed_width(arrow_type)
    if kind_and_detail is None:
        return None
    kind, detail = kind_and_detail
    validity, data = array.buffers()
    width = arrow_type.bit_width // 8
    return ColumnLayout(kind, len(array), detail, data=data, width=width, start=array.offset, validity=validity)


def _kind_of_fixed_width(arrow_type: Any) -> tuple[int, object] | None:
    """Return the kind and the detail for an Arrow type whose cells all have one width, if it has a kind."""
    import pyarrow
    from pyarrow import types

    if types.is_signed_integer(arrow_type):
        return tags.SIGNED, None
    if types.is_unsigned_integer(arrow_type):
        return tags.UNSIGNED, None
    if types.is_float64(arrow_type) or types.is_float32(arrow_type):
        return tags.REALS, None
    if types.is_boolean(arrow_type):
        return tags.BITS, None
    if types.is_date32(arrow_type):
        return tags.DAYS, None
    if types.is_decimal128(arrow_type):
        return tags.DECIMALS, -arrow_type.scale
    if types.is_timestamp(arrow_type):
        zone = pyarrow.lib.string_to_tzinfo(arrow_type.tz) if arrow_type.tz else None
        return tags.MOMENTS, (_UNITS_PER_SECOND[arrow_type.unit], zone)
    if types.is_time(arrow_type):
        return tags.CLOCKS, (_UNITS_PER_SECOND[arrow_type.unit], None)
    if types.is_duration(arrow_type):
        return tags.DURATIONS, (_UNITS_PER_SECOND[arrow_type.unit], None)
    if isinstance(arrow_type, pyarrow.UuidType):
        return tags.UUIDS, None
    return None


def _layout_of_codes(array: Any) -> ColumnLayout | None:
    """Describe a dictionary-encoded Arrow array."""
    from pyarrow import types

    from .._types.from_arrow import types_within

    if not len(array.dictionary):  # below a null struct, an index may be 0 all the same
        return ColumnLayout(tags.OBJECTS, len(array), [None] * len(array))
    indexes = array.indices
    if not types.is_signed_integer(indexes.type):
        indexes = indexes.cast("int64")
    # Each slice of a column has its whole dictionary, which must not be checked or converted again and again.
    is_large = len(array.dictionary) > max(len(array), _SMALL_DICTIONARY)
    if is_large and not any("view" in str(inner) for inner in types_within(array.type)):  # Arrow cannot decode views
        return layout_of(array.dictionary_decode())
    codes = _layout_of_arrow(indexes)
    assert codes is not None
    return codes._replace(kind=tags.CODES, parts=[layout_of(array.dictionary)])


def _layout_of_strings(array: Any) -> ColumnLayout:
    """Describe an Arrow array of text or bytes."""
    array.validate(full=True)  # The compiled loops rely on this check of its UTF-8.
    validity, offsets, text = array.buffers()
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


def _layout_of_structs(array: Any) -> ColumnLayout | None:
    """Describe an Arrow array of structs. Return None if two fields have one name."""
    names = tuple(sys.intern(field.name) for field in array.type)
    if len(set(names)) < len(names):
        return None
    return _nested_layout(array, tags.STRUCTS, names, [layout_of(array.field(index)) for index in range(len(names))])


def _layout_of_lists(array: Any) -> ColumnLayout:
    """Describe an Arrow array of lists or maps. Its child column has only the items of its own rows."""
    from pyarrow import types

    from .._types.maps import MapEntries

    offsets = array.offsets
    first = offsets[0].as_py()
    items = array.values.slice(first, offsets[-1].as_py() - first)
    if types.is_map(array.type):
        entries = layout_of((items.field(0), items.field(1)))._replace(rows=len(items))
        layout = _nested_layout(array, tags.LISTS, (MapEntries, first), [entries])
    else:
        layout = _nested_layout(array, tags.LISTS, (list, first), [layout_of(items)])
    return layout._replace(data=array.buffers()[1], width=offsets.type.bit_width // 8)


def _nested_layout(array: Any, kind: int, detail: object, parts: list[ColumnLayout]) -> ColumnLayout:
    return ColumnLayout(kind, len(array), detail, parts, start=array.offset, validity=array.buffers()[0])
