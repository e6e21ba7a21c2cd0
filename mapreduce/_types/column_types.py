"""Infer a column's type from its values. Nothing is converted with loss, and the order of rows makes no difference.

The values must come from `capture`. `infer_kind` summarises some of them as a `ColumnKind`, and two such summaries can
be merged, unless no column could hold both. `to_arrow` builds an array of any kind that covers its values.
docs/outputs.md has the table of types.
"""

import datetime
import decimal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from . import nanos
from .capture import MAX_DIGITS, NARROW_FLOATS, NARROW_INTS
from .maps import MapEntries

MAX_FIELDS = 1000  # Dicts with more keys than this are a map, and longer tuples are lists.
MAX_COLUMNS = 16_384
# The `detail` of a list, of which merging keeps the greatest. A column that has `MapEntries` is a map, unless another
# list in it could not be one.
PLAIN_LIST, MAP_ENTRIES, NEVER_A_MAP = range(3)
_WIDE_ROW_COLUMNS = 100
_EXACT_IN_A_FLOAT = 2**53

_Result = TypeVar("_Result")


class ColumnKind(NamedTuple):
    """Summarises a column's values, with all that is needed to choose a type that holds every one of them.

    `name` is "null", a Python type's name, "aware datetime" or "map". A kind travels between processes as JSON.
    """

    name: str
    # The bounds of integers, of decimals' whole parts, or of times in nanoseconds.
    low: int = 0
    high: int = 0
    detail: int = 0  # a float's bits, a decimal's places, whether a time has nanoseconds, or see PLAIN_LIST
    # The nested kinds: a dict's by field, a tuple's by position, a list's "item", or a map's "key" and "value".
    parts: Mapping[str, Any] = {}
    int_type: str = ""  # such as "uint16", if all of the integers came with a type that this one holds
    kept_field: str = ""  # the `KeptField` to cast the column to, as text, if its type is not up to its values

    @classmethod
    def from_json(cls, fields: list[Any]) -> "ColumnKind":
        """Rebuild a kind from the list that JSON made of it."""
        kind = cls(*fields)
        return kind._replace(parts={name: cls.from_json(part) for name, part in kind.parts.items()})

    @property
    def digits(self) -> int:
        """The number of digits that a decimal column needs for these numbers."""
        return len(str(max(-self.low, self.high))) + self.detail


NULL = ColumnKind("null")
Columns = dict[str, ColumnKind]
# The kinds of the types that Python's own numbers would not give back, by NumPy's names for them.
NARROW_NUMBERS = {
    **{name: ColumnKind("int", int_type=name) for name in NARROW_INTS},
    **{name: ColumnKind("float", detail=bits) for name, bits in NARROW_FLOATS.items()},
}


class SchemaConflict(ValueError):
    """Raised for values that no one column can hold. `path` names the column, and any fields within it."""

    def __init__(self, why: str, path: tuple[str, ...] = ()) -> None:
        super().__init__(f"the column {'.'.join(path)} {why}")
        self.why = why
        self.path = path


def plain_kind(type_name: str) -> ColumnKind:
    """Return the kind of a column of one Python type, before any value has been seen."""
    return ColumnKind(type_name, detail=64 if type_name == "float" else 0)


def infer_kind(values: list[Any]) -> ColumnKind:
    """Return the kind of a column of captured values. Raise SchemaConflict if no one type holds them all."""
    groups: dict[type, list[Any]] = dict.fromkeys(set(map(type, values)), values)
    if len(groups) > 1:
        groups = defaultdict(list)
        for value in values:
            groups[type(value)].append(value)
    return reduce(merge_kinds, (_check_limits(_kind_of_one_type(kind, group)) for kind, group in groups.items()), NULL)


def infer_columns(rows: list[dict[str, Any]], names: Iterable[str]) -> Columns:
    """Return the kind of each named column of some captured rows."""
    names = list(names)
    return {
        name: call_for_field(name, infer_kind, cells)
        for name, cells in zip(names, cells_by_column(rows, names), strict=True)
    }


def cells_by_column(rows: list[dict[str, Any]], names: list[str]) -> Iterator[list[Any]]:
    """Yield the cells of each named column, with None where a row lacks it."""
    if len(names) < _WIDE_ROW_COLUMNS or not rows:
        return ([row.get(name) for row in rows] for name in names)
    # A look-up in one wide dict after another would miss the CPU's cache each time.
    return map(list, zip(*[list(map(row.get, names)) for row in rows], strict=True))


def merge_columns(a: Columns, b: Columns) -> Columns:
    """Merge the kinds of two sets of columns by name. The columns that only `b` has come last."""
    return a | {name: call_for_field(name, merge_kinds, a.get(name, NULL), kind) for name, kind in b.items()}


def columns_from_json(text: str) -> Columns:
    """Rebuild columns that were written with `json.dumps`."""
    import json

    return {name: ColumnKind.from_json(kind) for name, kind in json.loads(text).items()}


def call_for_field(name: str, function: Callable[..., _Result], *arguments: object) -> _Result:
    """Call a function for the column or field `name`, and put that name in the path of any SchemaConflict."""
    try:
        return function(*arguments)
    except SchemaConflict as conflict:
        raise SchemaConflict(conflict.why, (name, *conflict.path)) from None


def _kind_of_one_type(kind: type, values: list[Any]) -> ColumnKind:
    """Return the kind of some values that all have the Python type `kind`."""
    if kind is int:
        return ColumnKind("int", min(values), max(values))
    if kind is float:
        return ColumnKind("float", detail=64)
    if kind.__module__ == "numpy":
        return _kind_of_numpy(values)
    if kind is decimal.Decimal:
        places = max(0, -min(value.as_tuple().exponent for value in values))
        return ColumnKind("Decimal", int(min(values)), int(max(values)), places)
    if issubclass(kind, datetime.datetime | datetime.time | datetime.timedelta):
        return reduce(merge_kinds, _kinds_of_times(kind, values))
    if kind is dict:
        return _kind_of_dicts(values)
    if kind is tuple:
        lengths = set(map(len, values))
        if len(lengths) == 1 and 0 < lengths.pop() <= MAX_FIELDS:
            columns = enumerate(map(list, zip(*values, strict=True)))
            return ColumnKind(
                "tuple", parts={str(index): call_for_field(str(index), infer_kind, column) for index, column in columns}
            )
    if issubclass(kind, list | tuple):
        return _kind_of_lists(kind, values)
    return NULL if values[0] is None else ColumnKind(kind.__name__)


def _kind_of_lists(kind: type, values: list[Any]) -> ColumnKind:
    """Return the kind of some lists, or of tuples that cannot be a struct, and note whether they can be a map."""
    items = list(chain.from_iterable(values))
    item_kind = call_for_field("item", infer_kind, items)
    detail = MAP_ENTRIES if kind is MapEntries else PLAIN_LIST
    if kind is tuple or not holds_pairs(item_kind) or any(pair is None or pair[0] is None for pair in items):
        detail = NEVER_A_MAP
    return ColumnKind("list", detail=detail, parts={"item": item_kind})


def holds_pairs(item_kind: ColumnKind) -> bool:
    """Return whether a list with such items has nothing but pairs and nulls."""
    return item_kind.name == "null" or (item_kind.name == "tuple" and len(item_kind.parts) == 2)


def _kind_of_numpy(values: list[Any]) -> ColumnKind:
    """Return the kind of some NumPy scalars, or of some vectors."""
    numpy = sys.modules["numpy"]
    kind = NULL
    are_vectors = values[0].ndim == 1
    for dtype in {value.dtype for value in values}:
        of_dtype = NARROW_NUMBERS.get(dtype.name, ColumnKind("float", detail=64))
        if of_dtype.name == "int":
            alike = [value for value in values if value.dtype == dtype]
            numbers = numpy.concatenate(alike) if are_vectors else numpy.array(alike)
            of_dtype = of_dtype._replace(low=int(numbers.min(initial=0)), high=int(numbers.max(initial=0)))
        kind = call_for_field("item", merge_kinds, kind, of_dtype) if are_vectors else merge_kinds(kind, of_dtype)
    if are_vectors:
        return ColumnKind("list", detail=NEVER_A_MAP, parts={"item": kind})
    return kind


def _kinds_of_times(kind: type, values: list[Any]) -> Iterable[ColumnKind]:
    """Yield one kind for the naive values among some times of one type, and one for the aware values."""
    if issubclass(kind, datetime.datetime):
        name = "datetime"
    elif issubclass(kind, datetime.time):
        name = "time"
    else:
        name = "timedelta"
    for zoned in {getattr(value, "tzinfo", None) is not None for value in values}:
        alike = [value for value in values if (getattr(value, "tzinfo", None) is not None) == zoned]
        low = nanos.to_nanoseconds(min(alike))
        high = nanos.to_nanoseconds(max(alike))
        yield ColumnKind(f"aware {name}" if zoned else name, low, high, detail=kind in nanos.NANOSECOND_TYPES)


def _kind_of_dicts(values: list[dict[Any, Any]]) -> ColumnKind:
    """Return the kind of some dicts: a struct if their keys are strings and not too many, and otherwise a map."""
    names = dict.fromkeys(chain.from_iterable(values))
    if len(names) <= MAX_FIELDS and all(type(name) is str for name in names):
        return ColumnKind(
            "dict", parts={name: call_for_field(name, infer_kind, [row.get(name) for row in values]) for name in names}
        )
    keys = list(chain.from_iterable(values))
    if any(key is None for key in keys):
        raise SchemaConflict("holds a dict with the key None")
    items = [item for row in values for item in row.values()]
    return ColumnKind(
        "map",
        parts={"key": call_for_field("key", infer_kind, keys), "value": call_for_field("value", infer_kind, items)},
    )


def merge_kinds(a: ColumnKind, b: ColumnKind) -> ColumnKind:
    """Return the kind that covers the values of two kinds. Raise SchemaConflict if there is none.

    Ints merge with floats or with Decimals. Tuples become lists if they meet lists, or differ in length. Dicts become
    maps if they meet maps, or have too many keys.
    """
    if a.name == "null":
        return b
    if b.name == "null":
        return a
    names = {a.name, b.name}
    if names <= {"tuple", "list"} and ("list" in names or len(a.parts) != len(b.parts)):
        item_kind = call_for_field("item", _merge_all, [*a.parts.values(), *b.parts.values()])
        detail = NEVER_A_MAP if "tuple" in names else max(a.detail, b.detail)
        return ColumnKind("list", detail=detail, parts={"item": item_kind})
    if names <= {"dict", "map"} and ("map" in names or len(a.parts.keys() | b.parts.keys()) > MAX_FIELDS):
        a = as_map(a)
        b = as_map(b)
    elif len(names) > 1 and names not in ({"int", "float"}, {"int", "Decimal"}):
        raise SchemaConflict(f"holds both {' and '.join(sorted(names))} values")
    name = b.name if a.name == "int" else a.name
    parts = {
        part: call_for_field(part, merge_kinds, a.parts.get(part, NULL), b.parts.get(part, NULL))
        for part in {**a.parts, **b.parts}
    }
    detail = 64 if names == {"int", "float"} else max(a.detail, b.detail)
    int_type = ""
    if a.int_type and b.int_type:
        int_type = _common_int_type(a.int_type, b.int_type)
    return _check_limits(
        ColumnKind(name, min(a.low, b.low), max(a.high, b.high), detail, parts=parts, int_type=int_type)
    )


def _common_int_type(a: str, b: str) -> str:
    """Return the narrowest integer type that holds both, or "" if it takes int64 or more."""
    low = min(NARROW_INTS[a][0], NARROW_INTS[b][0])
    high = max(NARROW_INTS[a][-1], NARROW_INTS[b][-1])
    return next((name for name, numbers in NARROW_INTS.items() if low in numbers and high in numbers), "")


def count_leaves(columns: Mapping[str, ColumnKind]) -> int:
    """Count the flat arrays that it takes to store these columns."""
    return sum(count_leaves(kind.parts) or 1 for kind in columns.values())


def _merge_all(kinds: Iterable[ColumnKind]) -> ColumnKind:
    return reduce(merge_kinds, kinds, NULL)


def as_map(kind: ColumnKind) -> ColumnKind:
    """Return the kind of some dicts as that of a map, whose value covers all of their fields."""
    if kind.name == "map":
        return kind
    value = call_for_field("value", _merge_all, kind.parts.values())
    return ColumnKind("map", parts={"key": ColumnKind("str") if kind.parts else NULL, "value": value})


def _check_limits(kind: ColumnKind) -> ColumnKind:
    """Return a kind, or raise SchemaConflict if no Arrow type holds its range of values exactly."""
    largest = max(-kind.low, kind.high)
    if kind.name == "float" and largest > _EXACT_IN_A_FLOAT:
        raise SchemaConflict("holds both floats and an int that is too large to be one exactly")
    if kind.name in ("int", "Decimal") and (largest >= 10**MAX_DIGITS or kind.digits > MAX_DIGITS):
        raise SchemaConflict(f"needs more than {MAX_DIGITS} digits")
    if "time" in kind.name:
        nanoseconds_per_unit = 1 if kind.detail else 1000
        if largest >= 2**63 * nanoseconds_per_unit:
            raise SchemaConflict("holds a time that is too far from 1970 for its precision")
    return kind
