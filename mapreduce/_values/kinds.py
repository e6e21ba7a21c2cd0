"""How Python values become a column. Nothing is converted with loss, and the order of rows makes no difference.

`captured` copies a value as one of a few plain types. `kind_of` sums up a column of those, and `merged` two such
summaries, or refuses. `arrow.py` makes an array of any kind that covers its values. docs/files.md has the table.
"""

import datetime
import decimal
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

from . import nanos
from .plain import simpler

MOST_FIELDS = 1000  # past this many keys, dicts are a map; and past it, tuples are lists
MOST_DIGITS = 76
MOST_COLUMNS = 16_384
_EXACT_IN_A_FLOAT = 2**53
_AS_THEY_ARE = frozenset((type(None), bool, int, float, bytes, datetime.date, uuid.UUID))
_BASES: dict[type, Any] = {str: str.__str__, int: int.__int__, float: float.__float__, bytes: bytes.__bytes__}


class Kind(NamedTuple):
    name: str
    low: int = 0  # of integers, of decimals' whole parts, or of times in nanoseconds
    high: int = 0
    detail: int = 0  # a float's bits, a decimal's places, or whether a time has nanoseconds
    parts: Mapping[str, Any] = {}  # the kinds inside it

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Kind":
        return cls(*fields[:4], {name: cls.from_json(part) for name, part in fields[4].items()})  # type: ignore[call-arg]

    @property
    def digits(self) -> int:
        return len(str(max(-self.low, self.high))) + self.detail


NULL = Kind("null")
Columns = dict[str, Kind]


class Misfit(ValueError):
    """Values that no one column can hold."""

    def __init__(self, why: str, path: tuple[str, ...] = ()) -> None:
        super().__init__(f"the column {'.'.join(path)} {why}")
        self.why, self.path = why, path


def captured(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        if not value.isascii():
            value.encode()  # which refuses half a surrogate pair
        return value
    if kind in _AS_THEY_ARE:
        return value
    if isinstance(value, dict):
        return {captured(key): captured(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return captured(value._asdict()) if hasattr(value, "_asdict") else tuple(map(captured, value))
    if isinstance(value, list):
        return list(map(captured, value))
    if _is_vector(value) or kind is getattr(sys.modules.get("numpy"), "float32", None):
        return value.copy()
    if (plainer := simpler(value)) is not value:
        return captured(plainer)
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


def _is_vector(value: Any) -> bool:
    """An embedding stays an array, and keeps its width."""
    is_array = type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)
    return is_array and value.ndim == 1 and value.dtype.str in ("<f4", "<f8")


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
    return {name: inside(name, kind_of, [row.get(name) for row in rows]) for name in names}


def merged_columns(a: Columns, b: Columns) -> Columns:
    return a | {name: inside(name, merged, a.get(name, NULL), kind) for name, kind in b.items()}


def columns_from_json(text: str) -> Columns:
    import json

    return {name: Kind.from_json(kind) for name, kind in json.loads(text).items()}


def inside(name: str, make: Any, *arguments: Any) -> Kind:
    try:
        return make(*arguments)  # type: ignore[no-any-return]
    except Misfit as misfit:
        raise Misfit(misfit.why, (name, *misfit.path)) from None


def _kind_of_alike(kind: type, values: list[Any]) -> Kind:
    if kind is int:
        return Kind("int", min(values), max(values))
    if kind is float or kind.__name__ == "float32":
        return Kind("float", detail=64 if kind is float else 32)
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
    if kind is list or kind is tuple:
        return Kind("list", parts={"item": inside("item", kind_of, list(chain.from_iterable(values)))})
    if kind.__name__ == "ndarray":
        return Kind("list", parts={"item": Kind("float", detail=8 * max(value.itemsize for value in values))})
    return NULL if values[0] is None else Kind(kind.__name__)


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
        raise Misfit("holds a dict with the key None")
    items = [item for row in values for item in row.values()]
    return Kind("map", parts={"key": inside("key", kind_of, keys), "value": inside("value", kind_of, items)})


def merged(a: Kind, b: Kind) -> Kind:
    if a.name == "null" or b.name == "null":
        return b if a.name == "null" else a
    names = {a.name, b.name}
    if names <= {"tuple", "list"} and ("list" in names or len(a.parts) != len(b.parts)):
        return Kind("list", parts={"item": inside("item", _all_merged, [*a.parts.values(), *b.parts.values()])})
    if names <= {"dict", "map"} and ("map" in names or len(a.parts.keys() | b.parts.keys()) > MOST_FIELDS):
        a, b = as_map(a), as_map(b)
    elif len(names) > 1 and names not in ({"int", "float"}, {"int", "Decimal"}):
        raise Misfit(f"holds both {' and '.join(sorted(names))} values")
    name = b.name if a.name == "int" else a.name
    inner = {
        part: inside(part, merged, a.parts.get(part, NULL), b.parts.get(part, NULL)) for part in {**a.parts, **b.parts}
    }
    detail = 64 if names == {"int", "float"} else max(a.detail, b.detail)
    return _checked(Kind(name, min(a.low, b.low), max(a.high, b.high), detail, inner))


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
        raise Misfit("holds both floats and an int that is too large to be one exactly")
    if kind.name in ("int", "Decimal") and (largest >= 10**MOST_DIGITS or kind.digits > MOST_DIGITS):
        raise Misfit(f"needs more than {MOST_DIGITS} digits")
    if "time" in kind.name and largest >= 2**63 * (1 if kind.detail else 1000):
        raise Misfit("holds a time that is too far from 1970 for its precision")
    return kind
