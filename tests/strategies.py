"""Keys and values for property tests."""

import dataclasses
import datetime
import decimal
import enum
import zoneinfo
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

import numpy
from hypothesis import strategies as st


class Point(NamedTuple):
    x: object
    y: object


@dataclasses.dataclass(frozen=True)
class Box:
    content: object


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


_edges = [sign * (2**bits + step) for bits in (7, 8, 23, 24, 53, 63, 64) for step in (-1, 0, 1) for sign in (1, -1)]
numbers = (
    st.integers(-2, 2)
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.sampled_from([*_edges, *map(float, _edges), 0.5, -0.5, -0.0, 1.0, 10**400, -(10**400)])
)


def _near(number, places, step):
    with decimal.localcontext(prec=2000):
        return decimal.Decimal(number) + decimal.Decimal(step).scaleb(-places)


_exact = st.sampled_from([0, 1, -1, 0.1, -0.1, 0.5, -0.5, 5e-324, 2**52 - 0.5, 2**53, -(2**53), 2**64, 10**400])
decimals = st.decimals(allow_nan=False) | st.builds(
    _near, _exact, st.sampled_from([1, 20, 21, 400]), st.integers(-11, 11)
)
mixed_numbers = numbers | decimals | _exact
text = (
    st.text("ab\0", max_size=3)
    | st.text(st.characters(), max_size=20)
    | st.builds(lambda n, end: "p" * n + end, st.integers(5, 40), st.text("a\0\xff\udc80", max_size=2))
)
binary = st.binary(max_size=20) | st.lists(st.sampled_from([0, 1, 255]), max_size=4).map(bytes)
_zones = st.sampled_from([None, datetime.UTC, datetime.timezone(datetime.timedelta(hours=1))])
_hours = st.builds(lambda hour, zone: datetime.datetime(2020, 1, 1, hour, tzinfo=zone), st.integers(0, 2), _zones)
_PATHS = Path("a/b"), PurePosixPath("a//b"), Path("a"), PureWindowsPath("A/b"), PureWindowsPath("a/B")
_rare = (
    st.dates()
    | st.times()
    | st.timedeltas()
    | st.datetimes()
    | _hours
    | st.uuids()
    | st.sampled_from([*Colour, *Level, *_PATHS])
)

keys = st.recursive(
    st.none() | mixed_numbers | text | binary | _rare,
    lambda inner: (
        st.lists(inner, max_size=3).map(tuple)
        | st.builds(Point, inner, inner)
        | st.builds(Box, inner)
        | st.frozensets(inner, max_size=1)
    ),
    max_leaves=4,
)
_named_zones = _zones | st.sampled_from(
    [zoneinfo.ZoneInfo("Europe/Paris"), datetime.timezone(datetime.timedelta(0), "a b")]
)
scalars = (
    decimals
    | st.sampled_from(["-0", "0e5", "9" * 19, "1" + "0" * 19, "9" * 38, "9" * 39, "1e-99999"]).map(decimal.Decimal)
    | st.dates()
    | st.datetimes(timezones=_named_zones)
    | st.times(timezones=_named_zones)
    | st.timedeltas()
    | st.uuids()
    | st.sampled_from([numpy.int8(-3), numpy.uint64(2**64 - 1), numpy.float32(0.1), numpy.True_, numpy.str_("é\0")])
)
values = st.recursive(
    st.none() | numbers | text | binary | scalars | st.binary(max_size=3).map(bytearray),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(text | st.integers(), inner, max_size=3)
        | st.builds(Point, inner, inner)
        | st.builds(Box, inner)
    ),
    max_leaves=5,
)


@st.composite
def pairs(draw):
    """Few keys, so that they repeat, and runs of one small value."""
    pool = draw(st.lists(keys, min_size=1, max_size=8))
    return draw(st.lists(st.tuples(st.sampled_from(pool), st.sampled_from([1, 1, 1, None, 300]) | values), max_size=40))
