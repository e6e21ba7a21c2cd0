"""Hold some rows as columns, each a list or an Arrow array, and choose rows from them without making a dict."""

import sys
from array import array
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from importlib.util import find_spec
from itertools import compress
from types import NoneType
from typing import Any, NamedTuple

from .._encoding.columns import Constant
from .._native import loops

Columns = dict[Any, Any]

SCALAR_TYPES = frozenset((str, int, float, bool, bytes, NoneType, date, datetime))  # the common immutable ones
FEWEST_ROWS = 128  # that are worth decoding as columns
_BYTES_WORTH_AN_IMPORT = 4 << 20  # of pyarrow
_EXACT_IN_ARROW = frozenset((int, float, bool, str, bytes, date))


class Block(NamedTuple):
    """Some rows that all have the same fields."""

    columns: Columns
    length: int
    origins: Callable[[], Sequence[int]]  # returns each row's index among the rows that the block was first made of

    @classmethod
    def of(cls, columns: Columns, length: int) -> "Block":
        return cls(columns, length, lambda: range(length))

    def rows(self, names: Iterable[Any] | None = None) -> Sequence[dict[Any, Any]]:
        """Return the rows as dicts, with all fields or with those of `names` that they have."""
        chosen = list(self.columns) if names is None else [name for name in names if name in self.columns]
        return loops.rows_of(chosen, [self.columns[name] for name in chosen], self.length)

    def with_columns(self, columns: Columns) -> "Block":
        return Block(columns, self.length, self.origins)

    def take(self, indexes: "array[int]") -> "Block":
        """Return the rows at these indexes."""
        outer_origins = self.origins
        known: list[Sequence[int]] = []

        def origins() -> Sequence[int]:
            if not known:
                known.append(list(map(outer_origins().__getitem__, indexes)))
            return known[0]

        return Block(take(self.columns, indexes), len(indexes), origins)

    def where(self, mask: Iterable[object]) -> "Block":
        """Return the rows whose item in the mask is true."""
        indexes = array("I", compress(range(self.length), mask))
        return self if len(indexes) == self.length else self.take(indexes)


def take(columns: Columns, indexes: "array[int]") -> Columns:
    """Return the cells of each column at these indexes."""
    return {name: _take_cells(column, indexes) for name, column in columns.items()}


def _take_cells(column: Any, indexes: "array[int]") -> Any:
    if not isinstance(column, list):
        from ..write._table.arrays import array_of_indexes

        with suppress(NotImplementedError):  # Arrow cannot take from some types, such as views
            return column.take(array_of_indexes(indexes))
    return list(map(cells_of(column).__getitem__, indexes))


def cells_of(column: Any) -> list[Any]:
    """Return a column as a list."""
    return column if isinstance(column, list) else loops.cells_of(column)


def has_containers(column: Any) -> bool:
    """Return whether a column is an Arrow array whose cells become lists or dicts, which a function could change."""
    if isinstance(column, list):
        return False
    from .._types.from_arrow import types_within

    return any(inner.num_fields for inner in types_within(column.type))


def packed(cells: list[Any], types: set[type] | None = None) -> Any:
    """Return cells of these types as an Arrow array if that gives just the same values again, or else as they are."""
    types = (types or loops.types_of(cells)) - {NoneType}
    if len(types) != 1 or not types <= _EXACT_IN_ARROW:
        return cells
    buffers = loops.pack_cells(cells)
    if buffers is not None:
        with suppress(ValueError):
            return _checked_array(len(cells), buffers)
    return cells


def _checked_array(length: int, buffers: Any) -> Any:
    """Return the array for a result of `pack_cells`. Raise ValueError if its text has half a surrogate pair."""
    from ..write._table.arrays import array_of_packed

    column = array_of_packed(length, buffers)
    column.validate(full=True)
    return column


def can_decode_columns(size: int) -> bool:
    """Return whether so many bytes of encoded rows can be decoded as columns, and are worth it."""
    if not loops.COMPILED:
        return False
    return "pyarrow" in sys.modules or (size >= _BYTES_WORTH_AN_IMPORT and find_spec("pyarrow") is not None)


def decode_columns(chunk: bytes, count: int, codec: loops.Codec) -> tuple[Columns | None, Columns | None]:
    """Return the columns of the first and of the second halves of some encoded pairs.

    Either is None unless those halves are all dicts with the same fields, and one type in each.
    """
    halves = None
    if count >= FEWEST_ROWS:
        with suppress(ValueError):
            halves = loops.PairColumns(chunk, count).columns(codec, _checked_array)
    if halves is None:
        return None, None
    return _columns_of_half(halves[0], count), _columns_of_half(halves[1], count)


def _columns_of_half(half: object, count: int) -> Columns | None:
    if not isinstance(half, dict):
        return None
    return {name: [None] * count if isinstance(column, Constant) else column for name, column in half.items()}
