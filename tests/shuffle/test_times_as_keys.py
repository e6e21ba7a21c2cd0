"""Aware datetimes are keys by their instant, also in the hour that a zone repeats."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pandas
import pyarrow
import pytest
from dateutil import tz
from support import collect

from mapreduce import agg, emit, emit_many, hash_partition, read
from mapreduce._encoding.class_table import ClassTable
from mapreduce._native import fallback, loops
from mapreduce._types import nanos

OSLO = ZoneInfo("Europe/Oslo")
# Half an hour apart. In Oslo, the clock reads 01:30, 02:00, 02:30, 02:00, 02:30 and 03:00.
INSTANTS = [datetime(2024, 10, 26, 23, 30, tzinfo=UTC) + timedelta(minutes=30 * step) for step in range(6)]
LOCAL = [instant.astimezone(OSLO) for instant in INSTANTS]


def in_utc(moments):
    return [moment.astimezone(UTC) for moment in moments]


def test_the_repeated_hour_makes_separate_groups_in_order_of_time(inline):
    pairs = list(inline(lambda moment: emit(moment, 1), sum, inputs=read.items(LOCAL[::-1] + INSTANTS)))
    assert [(key.isoformat(), count) for key, count in pairs] == [(moment.isoformat(), 2) for moment in LOCAL]


def test_a_join_matches_each_local_time_with_its_instant(inline):
    inputs = {"local": read.items(list(enumerate(LOCAL))), "utc": read.items(list(enumerate(INSTANTS)))}
    result = inline(lambda pair: emit(pair[1], pair[0]), lambda key, local, utc: [*local, *utc], inputs=inputs)
    assert [matched for _, matched in result] == [[index, index] for index in range(6)]


@pytest.mark.parametrize("engine", [loops, fallback], ids=["chosen", "python"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda instant: instant.astimezone(OSLO),
        lambda instant: instant.astimezone(tz.gettz("Europe/Oslo")),
        lambda instant: pandas.Timestamp(instant).tz_convert("Europe/Oslo"),
        lambda instant: pandas.Timestamp(instant).tz_convert(OSLO),
    ],
    ids=["zoneinfo", "dateutil", "pandas", "pandas with zoneinfo"],
)
def test_a_key_depends_on_the_instant_alone(engine, convert):
    encode = engine.Codec(ClassTable()).encode_key
    for instant in INSTANTS:
        assert encode(convert(instant)) == encode(instant)
        assert encode(("a", convert(instant))) == encode(("a", instant))
        assert encode(nanos.join(instant.astimezone(OSLO), 7)) == encode(nanos.join(instant, 7)) > encode(instant)
        assert hash_partition(convert(instant), 1000) == hash_partition(instant, 1000)


def test_an_arrow_column_of_keys(inline):
    column = pyarrow.array(INSTANTS, pyarrow.timestamp("us", "Europe/Oslo"))
    result = inline(lambda _: emit_many(column, list(range(6))), collect, inputs=read.items([None]))
    assert [(key.astimezone(UTC), values) for key, values in result] == [(INSTANTS[n], [n]) for n in range(6)]


def test_sorted_values_and_aggregates_follow_the_instant(inline):
    job = {"map": lambda moment: emit("all", moment), "inputs": read.items([LOCAL[3], LOCAL[2]])}  # 02:00 is the later
    assert in_utc(dict(inline(reduce=collect, sort_values=True, **job))["all"]) == INSTANTS[2:4]
    row = dict(inline(reduce={"min": agg.min(), "max": agg.max(), "top": agg.top(1)}, **job))["all"]
    assert in_utc([row["min"], row["max"], *row["top"]]) == [INSTANTS[2], INSTANTS[3], INSTANTS[3]]


def test_a_time_of_day_whose_zone_gives_no_offset_is_naive(inline):
    keys = [time(11), time(12, tzinfo=OSLO), time(12)]
    assert list(inline(lambda key: emit(key, 1), sum, inputs=read.items(keys))) == [(time(11), 1), (time(12), 2)]
