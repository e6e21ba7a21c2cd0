"""How Python values become a column. Nothing is converted with loss, and the order of rows makes no difference.

`captured` copies a value as one of a few plain types. `kind_of` sums up a column of those, and `merged` two such
summaries, or refuses. `arrow.py` makes an array of any kind that covers its values. docs/outputs.md has the table.
"""

import datetime
import decimal
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, reduce
from itertools import chain
from typing import Any, NamedTuple

from . import nanos
from .maps import MapEntries
from .plain import simpler

MOST_FIELDS = 1000  # past this many keys, dicts are a map; and past it, tuples are lists
MOST_DIGITS = 76
MOST_COLUMNS = 16_384
MOST_PARQUET_LEVELS = 98  # pyarrow reads a schema of 100 levels, of which its root and a leaf are two
TOO_DEEP = (
    f"nested too deeply for Parquet's readers, which take {MOST_PARQUET_LEVELS} levels. A struct is one level, and a "
    "list or a map two. Flatten it, or write JSON Lines"
)
# The `detail` of a list, of which merging keeps the greatest. A column that has `MapEntries` is a map, unless another
# list in it could not be one.
PLAIN_LIST, MAP_ENTRIES, NEVER_A_MAP = range(3)
_INT_TYPES = {  # but for int64, which is the default. Narrowest first
    "uint8": range(2**8),
    "int8": range(-(2**7), 2**7),
    "uint16": range(2**16),
    "int16": range(-(2**15), 2**15),
    "uint32": range(2**32),
    "int32": range(-(2**31), 2**31),
    "uint64": range(2**64),
}
_WIDE = 100  # columns
_EXACT_IN_A_FLOAT = 2**53
_AS_THEY_ARE = frozenset((type(None), bool, int, float, bytes, datetime.date, uuid.UUID))
_BASES: dict[type, Any] = {str: str.__str__, int: int.__int__, float: float.__float__, bytes: bytes.__bytes__}


class Kind(NamedTuple):
    name: str
    low: int = 0  # of integers, of decimals' whole parts, or of times in nanoseconds
    high: int = 0
    detail: int = 0  # a float's bits, a decimal's places, whether a time has nanoseconds, or see PLAIN_LIST
    parts: Mapping[str, Any] = {}  # the kinds inside it
    int_type: str = ""  # such as "uint16", if all of the integers came with a type that this one holds

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Kind":
        kind = cls(*fields)
        return kind._replace(parts={name: cls.from_json(part) for name, part in kind.parts.items()})

    @property
    def digits(self) -> int:
        return len(str(max(-self.low, self.high))) + self.detail


NULL = Kind("null")
Columns = dict[str, Kind]
# By NumPy's names: the types that Python's own numbers would not give back.
NARROW_NUMBERS = {name: Kind("int", int_type=name) for name in _INT_TYPES} | {
    "float16": Kind("float", detail=16),
    "float32": Kind("float", detail=32),
}


class SchemaConflict(ValueError):
    """Values that no one column can hold."""

    def __init__(self, why: str, path: tuple[str, ...] = ()) -> None:
        super().__init__(f"the column {'.'.join(path)} {why}")
        self.why, self.path = why, path


def captured(value: Any, levels: int = sys.maxsize) -> Any:
    """Copy a value as plain types. Refuse it if it would take more than `levels` levels of a Parquet schema."""
    kind = type(value)
    if kind is str:
        if not value.isascii():
            value.encode()  # which refuses half a surrogate pair
        return value
    if kind in _AS_THEY_ARE:
        return value
    if isinstance(value, dict):
        levels = _levels_left(levels - 1)
        return {captured(key, levels): captured(item, levels) for key, item in value.items()}
    if isinstance(value, tuple):
        if hasattr(value, "_asdict"):
            return captured(value._asdict(), levels)
        levels = _levels_left(levels - 1)
        return tuple([captured(item, levels) for item in value])
    if kind is MapEntries:
        return MapEntries([captured(entry, levels - 1) for entry in value])  # with its tuple, an entry takes two
    if isinstance(value, list):
        levels = _levels_left(levels - 2)
        return [item if type(item) in _AS_THEY_ARE else captured(item, levels) for item in value]
    if _has_numpy_width(value):
        return _captured_numpy(value, levels)
    if (plainer := simpler(value)) is not value:
        return captured(plainer, levels)
    if isinstance(value, datetime.datetime | datetime.time | datetime.timedelta):
        return _captured_time(*nanos.split(value))
    if kind is decimal.Decimal:
        if not value.is_finite() or value.adjusted() >= MOST_DIGITS:
            raise ValueError(f"no decimal column holds {value}")
        return value
    for base, convert in _BASES.items():
        if isinstance(value, base):
            return captured(convert(value))
    if isinstance(value, bytearray):
        return bytes(value)
    raise TypeError(f"a {kind.__name__} has no type of column; convert it before you emit it")


def _levels_left(levels: int) -> int:
    if levels < 0:
        raise ValueError(f"a value is {TOO_DEEP}")
    return levels


def _has_numpy_width(value: Any) -> bool:
    """Return whether this is a NumPy number or array whose type would be lost in Python's numbers."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.number | numpy.ndarray):
        return False
    return _is_narrow(value.dtype) or (value.ndim > 0 and value.dtype.char == "d")


@cache
def _is_narrow(dtype: Any) -> bool:
    return dtype.name in NARROW_NUMBERS


def _captured_numpy(value: Any, levels: int) -> Any:
    """Copy a NumPy value as a scalar, a vector, or lists of those. An embedding so stays one array."""
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.number):
        return value
    if not value.ndim:
        return None if getattr(value, "mask", False) else captured(numpy.asarray(value)[()])
    levels = _levels_left(levels - 2)
    if hasattr(value, "mask"):
        return [captured(item, levels) for item in value]
    if value.ndim > 1:
        return [_captured_numpy(row, levels) for row in numpy.asarray(value)]
    return numpy.array(value, value.dtype.newbyteorder("="))


def _captured_time(plain: Any, nanoseconds: int) -> Any:
    if not isinstance(plain, datetime.timedelta) and plain.utcoffset() is not None:
        if isinstance(plain, datetime.time):
            raise ValueError("no column holds a time of day with a zone")
        plain = plain.astimezone(datetime.UTC)  # a column has one zone
    return nanos.join(plain, nanoseconds)


def kind_of(values: list[Any]) -> Kind:
    groups: dict[type, list[Any]] = dict.fromkeys(set(map(type, values)), values)
    if len(groups) > 1:
        groups = defaultdict(list)
        for value in values:
            groups[type(value)].append(value)
    return reduce(merged, (_checked(_kind_of_alike(kind, group)) for kind, group in groups.items()), NULL)


def columns_of(rows: list[dict[str, Any]], names: Iterable[str]) -> Columns:
    names = list(names)
    return {name: inside(name, kind_of, cells) for name, cells in zip(names, cells_by_column(rows, names), strict=True)}


def cells_by_column(rows: list[dict[str, Any]], names: list[str]) -> Iterator[list[Any]]:
    """Yield the cells of each named column, with None where a row lacks it."""
    if len(names) < _WIDE or not rows:
        return ([row.get(name) for row in rows] for name in names)
    # A look-up in one wide dict after another would miss the CPU's cache each time.
    return map(list, zip(*[list(map(row.get, names)) for row in rows], strict=True))


def merged_columns(a: Columns, b: Columns) -> Columns:
    return a | {name: inside(name, merged, a.get(name, NULL), kind) for name, kind in b.items()}


def columns_from_json(text: str) -> Columns:
    import json

    return {name: Kind.from_json(kind) for name, kind in json.loads(text).items()}


def inside(name: str, make: Any, *arguments: Any) -> Kind:
    try:
        return make(*arguments)  # type: ignore[no-any-return]
    except SchemaConflict as misfit:
        raise SchemaConflict(misfit.why, (name, *misfit.path)) from None


def _kind_of_alike(kind: type, values: list[Any]) -> Kind:
    if kind is int:
        return Kind("int", min(values), max(values))
    if kind is float:
        return Kind("float", detail=64)
    if kind.__module__ == "numpy":
        return _kind_of_numpy(values)
    if kind is decimal.Decimal:
        places = max(0, -min(value.as_tuple().exponent for value in values))
        return Kind("Decimal", int(min(values)), int(max(values)), places)
    if issubclass(kind, datetime.datetime | datetime.time | datetime.timedelta):
        return reduce(merged, _kinds_of_times(kind, values))
    if kind is dict:
        return _kind_of_dicts(values)
    if kind is tuple and (shortest := min(map(len, values))) == max(map(len, values)) and 0 < shortest <= MOST_FIELDS:
        columns = enumerate(map(list, zip(*values, strict=True)))
        return Kind("tuple", parts={str(at): inside(str(at), kind_of, column) for at, column in columns})
    if issubclass(kind, list | tuple):
        return _kind_of_lists(kind, values)
    return NULL if values[0] is None else Kind(kind.__name__)


def _kind_of_lists(kind: type, values: list[Any]) -> Kind:
    items = list(chain.from_iterable(values))
    item_kind = inside("item", kind_of, items)
    detail = MAP_ENTRIES if kind is MapEntries else PLAIN_LIST
    if kind is tuple or not holds_pairs(item_kind) or any(pair is None or pair[0] is None for pair in items):
        detail = NEVER_A_MAP
    return Kind("list", detail=detail, parts={"item": item_kind})


def holds_pairs(item_kind: Kind) -> bool:
    """Return whether a list with such items has nothing but pairs and nulls."""
    return item_kind.name == "null" or (item_kind.name == "tuple" and len(item_kind.parts) == 2)


def _kind_of_numpy(values: list[Any]) -> Kind:
    """Return the kind of some NumPy scalars, or of some vectors."""
    numpy, kind = sys.modules["numpy"], NULL
    are_vectors = values[0].ndim == 1
    for dtype in {value.dtype for value in values}:
        of_dtype = NARROW_NUMBERS.get(dtype.name, Kind("float", detail=64))
        if of_dtype.name == "int":
            alike = [value for value in values if value.dtype == dtype]
            numbers = numpy.concatenate(alike) if are_vectors else numpy.array(alike)
            of_dtype = of_dtype._replace(low=int(numbers.min(initial=0)), high=int(numbers.max(initial=0)))
        kind = inside("item", merged, kind, of_dtype) if are_vectors else merged(kind, of_dtype)
    return Kind("list", detail=NEVER_A_MAP, parts={"item": kind}) if are_vectors else kind


def _kinds_of_times(kind: type, values: list[Any]) -> Iterable[Kind]:
    name = (
        "datetime"
        if issubclass(kind, datetime.datetime)
        else "time"
        if issubclass(kind, datetime.time)
        else "timedelta"
    )
    for zoned in {getattr(value, "tzinfo", None) is not None for value in values}:
        alike = [value for value in values if (getattr(value, "tzinfo", None) is not None) == zoned]
        low, high = nanos.count_of(min(alike)), nanos.count_of(max(alike))
        yield Kind(f"aware {name}" if zoned else name, low, high, kind in nanos.FINER)


def _kind_of_dicts(values: list[dict[Any, Any]]) -> Kind:
    names = dict.fromkeys(chain.from_iterable(values))
    if len(names) <= MOST_FIELDS and all(type(name) is str for name in names):
        return Kind("dict", parts={name: inside(name, kind_of, [row.get(name) for row in values]) for name in names})
    keys = list(chain.from_iterable(values))
    if any(key is None for key in keys):
        raise SchemaConflict("holds a dict with the key None")
    items = [item for row in values for item in row.values()]
    return Kind("map", parts={"key": inside("key", kind_of, keys), "value": inside("value", kind_of, items)})


def merged(a: Kind, b: Kind) -> Kind:
    if a.name == "null" or b.name == "null":
        return b if a.name == "null" else a
    names = {a.name, b.name}
    if names <= {"tuple", "list"} and ("list" in names or len(a.parts) != len(b.parts)):
        item_kind = inside("item", _all_merged, [*a.parts.values(), *b.parts.values()])
        detail = NEVER_A_MAP if "tuple" in names else max(a.detail, b.detail)
        return Kind("list", detail=detail, parts={"item": item_kind})
    if names <= {"dict", "map"} and ("map" in names or len(a.parts.keys() | b.parts.keys()) > MOST_FIELDS):
        a, b = as_map(a), as_map(b)
    elif len(names) > 1 and names not in ({"int", "float"}, {"int", "Decimal"}):
        raise SchemaConflict(f"holds both {' and '.join(sorted(names))} values")
    name = b.name if a.name == "int" else a.name
    inner = {
        part: inside(part, merged, a.parts.get(part, NULL), b.parts.get(part, NULL)) for part in {**a.parts, **b.parts}
    }
    detail = 64 if names == {"int", "float"} else max(a.detail, b.detail)
    int_type = _common_int_type(a.int_type, b.int_type) if a.int_type and b.int_type else ""
    return _checked(Kind(name, min(a.low, b.low), max(a.high, b.high), detail, inner, int_type))


def _common_int_type(a: str, b: str) -> str:
    """Return the narrowest integer type that holds both, or "" if it takes int64 or more."""
    low, high = min(_INT_TYPES[a][0], _INT_TYPES[b][0]), max(_INT_TYPES[a][-1], _INT_TYPES[b][-1])
    return next((name for name, numbers in _INT_TYPES.items() if low in numbers and high in numbers), "")


def count_leaves(columns: Mapping[str, Kind]) -> int:
    """Count the flat arrays that it takes to store these columns."""
    return sum(count_leaves(kind.parts) or 1 for kind in columns.values())


def _all_merged(kinds: Iterable[Kind]) -> Kind:
    return reduce(merged, kinds, NULL)


def as_map(kind: Kind) -> Kind:
    if kind.name == "map":
        return kind
    value = inside("value", _all_merged, kind.parts.values())
    return Kind("map", parts={"key": Kind("str") if kind.parts else NULL, "value": value})


def _checked(kind: Kind) -> Kind:
    largest = max(-kind.low, kind.high)
    if kind.name == "float" and largest > _EXACT_IN_A_FLOAT:
        raise SchemaConflict("holds both floats and an int that is too large to be one exactly")
    if kind.name in ("int", "Decimal") and (largest >= 10**MOST_DIGITS or kind.digits > MOST_DIGITS):
        raise SchemaConflict(f"needs more than {MOST_DIGITS} digits")
    if "time" in kind.name and largest >= 2**63 * (1 if kind.detail else 1000):
        raise SchemaConflict("holds a time that is too far from 1970 for its precision")
    return kind
