"""Rows, objects and converted values: they need no pickle, and come back as pickle would give them."""

import collections
import dataclasses
import datetime
import enum
import fractions
import pathlib
import pickle
import threading
import uuid
import zoneinfo

import numpy
import pandas
import pydantic
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st

from mapreduce import emit, read, run
from mapreduce._encoding import tags
from mapreduce._encoding.class_table import ClassTable
from mapreduce._native import _compiled, fallback
from mapreduce._types import nanos
from mapreduce._types.maps import MapEntries


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __repr__(self):
        return f"Plain({vars(self)})"


@dataclasses.dataclass(slots=True)
class Slotted:
    first: object
    second: object = None


@dataclasses.dataclass(slots=True, frozen=True)
class FrozenSlotted:
    content: object


class Model(pydantic.BaseModel):
    name: str
    size: int = 3


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class OpenEnded(enum.Enum):
    KNOWN = 1

    @classmethod
    def _missing_(cls, value):
        member = object.__new__(cls)
        member._name_, member._value_ = "KNOWN", value
        return member


def described(value):
    """Return all that can be told about a value, as text."""
    if isinstance(value, numpy.ndarray):
        return repr((value, value.dtype, value.shape, value.flags.writeable, value.flags.f_contiguous))
    return repr((type(value), value))


def round_trip(value):
    """Encode a value in compiled code. Return whether it was pickled, and what each of the two decoders makes of it."""
    table = ClassTable()
    data = _compiled.Codec(table).encode(value)
    return data[0] == tags.PICKLE, [loops.Codec(table).decode(data) for loops in (_compiled, fallback)]


def read_only(array):
    array.flags.writeable = False
    return array


UNPICKLED = [
    2**63,
    -(2**63) - 1,
    -(2**127),
    complex(1.5, -0.0),
    fractions.Fraction(-(2**70), 3),
    bytearray(b"\0a"),
    set(),
    {1, 2},
    frozenset([(1, 2)]),
    collections.Counter("hello"),
    collections.defaultdict(list, a=[1]),
    collections.OrderedDict(b=1, a=2),
    collections.deque([1, 2], maxlen=5),
    pathlib.Path("/a/../b"),
    pathlib.PurePosixPath(""),
    strategies.Colour.RED,
    strategies.Level.HIGH,
    Access.READ | Access.WRITE,
    Access(0),
    MapEntries([("a", 1), ("a", 2)]),
    nanos.join(datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC), 5),
    nanos.join(datetime.time(1), 999),
    nanos.join(datetime.timedelta(-1), 1),
    pandas.Timestamp("2020-01-01 00:00:00.000000001"),
    pandas.Timedelta(seconds=1).as_unit("s"),
    numpy.arange(6, dtype="int8").reshape(2, 3),
    numpy.array(1.5, dtype=">f4"),
    numpy.zeros((0, 2), dtype=bool),
    numpy.array([1], dtype="datetime64[ns]"),
    read_only(numpy.arange(3.0)),
    *[numpy.dtype(code).type(100) for code in "?bBhHiIlLqQefd"],
    *[numpy.dtype(code).type(-100) for code in "bhilqefd"],
    Plain(a=[1], b=Plain(c=None)),
    Slotted(1, {"a": 2}),
    FrozenSlotted((1, 2)),
    Model(name="a"),
]


@pytest.mark.parametrize("value", UNPICKLED, ids=lambda value: type(value).__name__)
def test_common_types_need_no_pickle_and_come_back_as_they_were(value):
    was_pickled, copies = round_trip({"before": 1, "value": value, "after": 2})
    assert not was_pickled
    for copy in copies:
        assert (copy["before"], described(copy["value"]), copy["after"]) == (1, described(value), 2)


def test_what_a_conversion_would_lose_is_pickled():
    labelled = collections.OrderedDict(a=1)
    labelled.label = "kept"
    values = [
        labelled,
        collections.defaultdict(tuple),
        numpy.arange(6).reshape(2, 3).T,
        numpy.array([None]),
        numpy.zeros(1, numpy.dtype(float, metadata={"unit": "m"})),
        OpenEnded(7),
        pandas.Timestamp("2020-01-01", tz="UTC"),
        Plain(),
    ]
    for value in values:
        was_pickled, copies = round_trip(value)
        assert was_pickled
        assert [described(copy) for copy in copies] == 2 * [described(pickle.loads(pickle.dumps(value, 5)))]
    half_set = Slotted(1)
    del half_set.second
    [copy, _] = round_trip(half_set)[1]
    assert (copy.first, hasattr(copy, "second")) == (1, False)


def test_an_attribute_that_cannot_be_pickled_is_reported():
    for holder in (Plain(lock=threading.Lock()), Slotted(threading.Lock()), FrozenSlotted(threading.Lock())):
        with pytest.raises(TypeError, match=r"the value cannot be pickled: .*lock"):
            round_trip(holder)


@pytest.mark.parametrize("others", [0, 100])
@pytest.mark.parametrize("shared", [{1}, [], Plain(a=1), Slotted(1), FrozenSlotted(1), numpy.arange(2)], ids=type)
def test_an_object_that_occurs_twice_is_still_one_object(shared, others):
    held_elsewhere = [[n] for n in range(others)]
    for copy in round_trip([*held_elsewhere, shared, Slotted(shared)])[1]:
        assert copy[-2] is copy[-1].first


def test_instances_with_one_dict_of_attributes_still_share_its_values():
    first, second = Plain(items=[]), Plain()
    second.__dict__ = first.__dict__
    for copy in round_trip([first, second])[1]:
        assert copy[0].items is copy[1].items


def test_many_objects_and_repeated_scalars_need_no_pickle():
    held_elsewhere = [{"n": n, "tags": {n}, "colour": strategies.Colour.RED, "none": ()} for n in range(100)]
    assert round_trip(list(held_elsewhere)) == (False, [held_elsewhere, held_elsewhere])


def test_a_cycle_through_a_converted_value_survives():
    node = Slotted(collections.deque())
    node.first.append(node)
    for copy in round_trip(node)[1]:
        assert copy.first[0] is copy


_NAMES = st.sampled_from(["", "a", "b", "ab", "abcdefgh", "abcdefgx", "a" * 17, "a" * 16 + "b", "é", "a" * 200, 1])
_ROWS = st.recursive(st.integers(0, 3), lambda cells: st.dictionaries(_NAMES, cells, max_size=4), max_leaves=8)


@given(st.lists(_ROWS, min_size=1, max_size=6), st.lists(st.integers(0, 5), max_size=40), st.booleans())
def test_rows_of_earlier_shapes_do_not_affect_later_ones(rows, order, as_objects):
    codec = _compiled.Codec(ClassTable())
    values = [rows[number % len(rows)] for number in order]
    if as_objects:
        values = [
            Plain(**{str(name): cell for name, cell in row.items()}) if type(row) is dict else row for row in values
        ]
    assert repr([codec.decode(codec.encode(value)) for value in values]) == repr(values)


@pytest.mark.parametrize("innermost", [(), {1}, strategies.Colour.RED, Plain(a=1)], ids=type)
def test_values_around_the_depth_limit_can_be_read_from_a_result(innermost):
    values = [innermost]
    for _ in range(tags.MAX_VALUE_DEPTH + 2):
        values.append([values[-1]])
    with run(lambda n: emit(n, values[n]), inputs=read.items(range(len(values))), backend="inline") as result:
        assert repr(list(result)) == repr(list(enumerate(values)))


def test_converted_values_of_one_key_span_blocks():
    def sets(n):
        for number in range(20_000):
            emit("all", {number})

    with run(sets, lambda key, values: len(set().union(*values)), inputs=read.items([0]), backend="inline") as result:
        assert list(result) == [("all", 20_000)]


@given(st.dates() | st.datetimes().map(lambda time: time.replace(fold=0)) | st.uuids() | st.just(uuid.UUID(int=0)))
def test_dates_and_uuids_are_decoded_from_their_key_bytes(key):
    for codec in (_compiled.Codec(ClassTable()), fallback.Codec(ClassTable())):
        for whole in (key, (key, 1.5, key)):
            assert repr(codec.decode_key(codec.encode_key(whole), b"")) == repr(whole)


def test_keys_keep_what_their_bytes_lack():
    oslo = zoneinfo.ZoneInfo("Europe/Oslo")
    keys = [
        datetime.datetime(2020, 1, 1, fold=1),
        datetime.datetime(2020, 10, 25, 2, 30, tzinfo=oslo),
        datetime.datetime(2020, 10, 25, 2, 30, tzinfo=oslo, fold=1),
        uuid.UUID(int=1, is_safe=uuid.SafeUUID.safe),
    ]
    with run(lambda n: emit(keys[n], 1), sum, inputs=read.items(range(4)), backend="inline") as result:
        found = [key for key, _ in result]
    assert (repr(found), found[-1].is_safe) == (repr(keys), uuid.SafeUUID.safe)


def test_a_scripts_own_classes_cross_processes(script):
    source = """
        import dataclasses, enum
        from mapreduce import emit, read, run

        Colour = enum.Enum("Colour", "RED BLUE")

        @dataclasses.dataclass(slots=True)
        class Slotted:
            z: object
            a: object

        @dataclasses.dataclass(slots=True, frozen=True)
        class Frozen:
            content: object

        class Plain:
            def __init__(self, content):
                self.content = content

        def mapper(n):
            emit(n % 2, Plain(Slotted(Colour.BLUE, Frozen({n}))))

        for _, values in run(mapper, lambda key, values: list(values), 2, inputs=read.items(range(4))):
            print([(type(value) is Plain, value.content.z is Colour.BLUE, value.content.a) for value in values])
    """
    assert script.output(source).splitlines() == [
        "[(True, True, Frozen(content={0})), (True, True, Frozen(content={2}))]",
        "[(True, True, Frozen(content={1})), (True, True, Frozen(content={3}))]",
    ]
