"""Rows made from Arrow arrays and from data frames have the values that the plain Python conversions give."""

import datetime
import gc
import uuid
import zoneinfo
from decimal import Decimal

import pandas
import polars
import pyarrow
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import records

from mapreduce import context, emit, read, run
from mapreduce._native import fallback, loops
from mapreduce._types.from_arrow import values_of
from mapreduce.errors import InputError
from mapreduce.read import _frame_columns, _frames

_SECONDS = st.integers(-(2**32), 2**32) | st.integers(1_698_537_600, 1_698_548_400)  # the hour that Berlin had twice


def _counts(per_second):
    return st.builds(lambda seconds, part: seconds * per_second + part % per_second, _SECONDS, st.integers(-1, 1000))


_UNITS = {"s": 1, "ms": 1000, "us": 10**6, "ns": 10**9}
_LEAVES = [
    (pyarrow.null(), st.none()),
    (pyarrow.bool_(), st.booleans()),
    (pyarrow.int16(), st.integers(-300, 300)),
    (pyarrow.uint64(), st.integers(0, 2**64 - 1)),
    (pyarrow.float32(), st.floats(width=32)),
    (pyarrow.string(), st.text("aé\0", max_size=9)),
    (pyarrow.string_view(), st.text("aé", max_size=15)),
    (pyarrow.large_binary(), st.binary(max_size=3)),
    (pyarrow.dictionary(pyarrow.uint8(), pyarrow.string()), st.sampled_from("abc")),
    (pyarrow.date32(), st.dates()),
    (pyarrow.decimal128(30, 3), st.integers(1 - 10**28, 10**28 - 1).map(lambda digits: Decimal(digits).scaleb(-3))),
    (pyarrow.time32("ms"), st.integers(0, 86_399_999)),
    (pyarrow.time64("ns"), st.integers(0, 86_400 * 10**9 - 1)),
    *[(pyarrow.duration(unit), _counts(scale)) for unit, scale in _UNITS.items()],
    *[
        (pyarrow.timestamp(unit, zone), _counts(scale))
        for unit, scale in _UNITS.items()
        for zone in (None, "UTC", "Europe/Berlin", "-03:30")
    ],
]


@st.composite
def _types_and_cells(draw, depth=2):
    shape = draw(st.sampled_from(["leaf", "leaf", "list", "large", "fixed", "struct", "map"] if depth else ["leaf"]))
    if shape == "leaf":
        return draw(st.sampled_from(_LEAVES))
    inner, cell = draw(_types_and_cells(depth - 1))
    cell |= st.none()
    return {
        "list": (pyarrow.list_(inner), st.lists(cell, max_size=3)),
        "large": (pyarrow.large_list(inner), st.lists(cell, max_size=3)),
        "fixed": (pyarrow.list_(inner, 2), st.lists(cell, min_size=2, max_size=2)),
        "struct": (pyarrow.struct({"x": inner, "y": inner}), st.fixed_dictionaries({"x": cell, "y": cell})),
        "map": (pyarrow.map_(pyarrow.int8(), inner), st.lists(st.tuples(st.integers(0, 2), cell), max_size=2)),
    }[shape]


@st.composite
def arrays(draw):
    arrow_type, cell = draw(_types_and_cells())
    cells = draw(st.lists(cell | st.none(), min_size=1, max_size=5))
    return pyarrow.array(cells, arrow_type).slice(draw(st.integers(0, len(cells) - 1)))


def exactly(value):
    """Return something that is equal only for values of the same types, with the same zones and folds."""
    if isinstance(value, dict):
        return [(name, exactly(item)) for name, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), list(map(exactly, value))
    return type(value), repr(value)


@settings(max_examples=5 * settings().max_examples)
@given(arrays())
def test_rows_have_the_values_of_arrow(array):
    expected = values_of(array)
    assert exactly(loops.cells_of(array)) == exactly(expected)
    assert exactly(list(loops.rows_of(["a"], [array], len(array)))) == exactly([{"a": cell} for cell in expected])


@given(st.lists(arrays(), min_size=3, max_size=3))
@example([pyarrow.array([-1, 2**40], pyarrow.timestamp("ms", zone)) for zone in (None, "UTC", "Europe/Berlin")])
@example([pyarrow.array([Decimal(f"-{'9' * digits}.5"), Decimal("0.0")]) for digits in (1, 18, 19)])
@example([pyarrow.array([datetime.date.min, datetime.date.max]), pyarrow.array([True, False])])
def test_emit_many_encodes_cells_as_emit_does(inline, drawn):
    def map_columns(_):
        for array in drawn:
            loops.emit_many(None, {"a": array})

    def pass_on(key, values):
        return ((key, value) for value in values)

    values = [value for _, value in inline(map_columns, pass_on, inputs=read.items([0]), n_reducers=1)]
    assert exactly(values) == exactly([{"a": cell} for array in drawn for cell in values_of(array)])


@pytest.mark.parametrize(
    "array",
    [
        pyarrow.array([uuid.UUID(int=5).bytes, None], pyarrow.binary(16)).cast(pyarrow.uuid()),
        pyarrow.array([f"{n % 700}" for n in range(3000)]),
        pyarrow.array([n % 1500 - 700 for n in range(3000)], pyarrow.date32()),
        pyarrow.array(map(str, range(3000))).dictionary_encode().slice(5, 3),
    ],
)
def test_cells_that_repeat_and_other_special_cases(array):
    assert exactly(loops.cells_of(array)) == exactly(array.to_pylist())


@pytest.mark.parametrize("arrow_type", [pyarrow.timestamp("s"), pyarrow.timestamp("s", "UTC"), pyarrow.duration("s")])
@pytest.mark.parametrize("count", [-(2**63), 2**50])
def test_a_time_that_python_lacks_is_refused_before_any_row(arrow_type, count):
    with pytest.raises(OverflowError):
        loops.rows_of(["a"], [pyarrow.array([[0], [count]], pyarrow.list_(arrow_type))], 2)


def test_a_date_that_python_lacks_is_refused_before_any_row():
    with pytest.raises(OverflowError):
        loops.rows_of(["a"], [pyarrow.array([0, 2_932_897], pyarrow.date32())], 2)


def test_a_row_that_comes_to_hold_a_list_is_tracked_by_the_collector():
    cells = [None, None, None, [], None, []]
    assert all(gc.is_tracked(row) for row in loops.rows_of(["a"], [cells], 6) if row["a"] is not None)


@given(st.lists(st.sampled_from(["keep", "read", "set", "add", "reorder", "clear"]), max_size=12))
def test_what_a_map_does_to_a_row_never_shows_in_another(actions):
    def observe(implementation):
        numbers = list(range(1000, 1000 + len(actions)))
        seen, kept = [], []
        for row in implementation.rows_of(["a", "b"], [pyarrow.array(numbers), numbers], len(actions)):
            action = actions[len(seen)]
            seen.append(list(row.items()))
            if action == "keep":
                kept.append(row)
            elif action in ("set", "add"):
                row["a" if action == "set" else "c"] = None
            elif action == "reorder":
                row["a"] = row.pop("a")
            elif action == "clear":
                row.clear()
        return seen, kept

    assert observe(loops) == observe(fallback)


def in_columns(frame):
    return records(_frame_columns.FrameColumns(frame))


@pytest.mark.slow
@given(arrays())
def test_an_arrow_table_gives_the_same_rows_as_columns(monkeypatch, array):
    monkeypatch.setattr(_frame_columns, "_CHUNK_ROWS", range(2, 3))
    table = pyarrow.table({"a": pyarrow.chunked_array([array, array])})
    assert exactly(in_columns(table)) == exactly([{"a": cell} for cell in 2 * values_of(array)])


def test_a_pandas_frame_gives_the_same_rows_as_columns(monkeypatch):
    monkeypatch.setattr(_frame_columns, "_CHUNK_ROWS", range(2, 3))
    moments = pandas.to_datetime([1_698_539_400 * 10**9, 1_698_543_000 * 10**9 + 7, None, -(10**18) - 1])
    in_utc = moments.tz_localize("UTC")
    columns = {
        "int": [1, 2, 3, 4],
        "float": [0.5, float("nan"), float("inf"), -0.0],
        "narrow": pandas.array([0.1, 1, 2, None], "float32"),
        "half": pandas.Series([0.1, 1, 2, None], dtype="float16").array,
        "bool": [True, False, True, True],
        "masked": pandas.array([1, None, 3, 2**62], "Int64"),
        "masked float": pandas.array([1.5, None, 3, 4], "Float64"),
        "masked bool": pandas.array([True, None, False, True], "boolean"),
        "text": ["a", None, "é" * 70, ""],
        "surrogate": pandas.array(["a", None, "\ud800", ""], "string[python]"),
        "arrow": pandas.array([1.5, None, float("nan"), 4], "double[pyarrow]"),
        "category": pandas.Categorical(["x", None, "y", "x"]),
        "int category": pandas.Categorical([1, None, 2, 1]),
        "naive": moments,
        "seconds": moments.as_unit("s"),
        "utc": in_utc,
        "zoned": in_utc.tz_convert(zoneinfo.ZoneInfo("Europe/Berlin")),
        "fixed": in_utc.tz_convert(datetime.timezone(datetime.timedelta(hours=2))),
        "duration": pandas.to_timedelta([1, -1, None, 10**15]),
        "dates": [datetime.date(2024, 1, 1), None, datetime.date.min, datetime.date.max],
        "mixed": [Decimal("1.50"), float("nan"), "a", pandas.NA],
        "period": pandas.period_range("2024-01", periods=4, freq="M"),
        "complex": [1j, 2, 3, 4],
        ("not", "text"): [[1], {"a": 2}, (3,), None],
    }
    frame = pandas.DataFrame(columns, index=pandas.Index(list("wxyz"), name="key"))
    assert exactly(in_columns(frame)) == exactly(list(_frames.rows_of(frame)))


def test_a_polars_frame_gives_the_same_rows_as_columns():
    frame = polars.DataFrame(
        {"text": ["a" * 20, None], "lists": [["b" * 20], []], "structs": [{"x": "c"}, None], "category": ["d", None]},
        schema_overrides={"category": polars.Categorical},
    )
    assert in_columns(frame) == frame.to_dicts()


def test_rows_of_a_frame_share_no_list():
    source = _frame_columns.FrameColumns(pandas.DataFrame({"a": [[1]] * 2}))
    result = run(lambda row: row["a"].append(2) or emit(None, row["a"]), inputs=source, backend="inline")
    assert [value for _, value in result] == [[1, 2], [1, 2]]


@pytest.mark.slow
def test_a_large_frame_is_shared_among_workers_in_chunks_of_bounded_size(monkeypatch):
    monkeypatch.setattr(_frame_columns, "_CHUNK_BYTES", 20_000)
    texts = ["a"] * 60_000 + ["b" * 30_000] * 20
    source = read.items(pyarrow.table({"n": range(len(texts)), "text": texts}))
    sizes = [len(columns["text"][1][1]) for _, (_, columns) in source._numbered_items()]
    assert max(sizes) <= 8 * 20_000
    result = run(lambda row: emit(context().task, row["n"]), inputs=source, n_mappers=2)
    assert [number for _, number in result] == list(range(len(texts)))
    assert len({task for task, _ in result}) >= 4


def test_a_cell_of_a_frame_that_cannot_be_sent_is_named():
    with pytest.raises(InputError, match=r"item 1 of read\.items"):
        in_columns(pandas.DataFrame({"a": [1, (n for n in ())]}))
    with pytest.raises(InputError, match=r"items 1 to 1 of read\.items.*Python has no value"):
        in_columns(pyarrow.table({"a": pyarrow.array([0, 10**7], pyarrow.date32())}))
