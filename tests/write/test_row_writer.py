"""The table writer gives the rows, types and errors of the Python rules, however its rows are batched or emitted."""

import datetime
import gzip
import io
import uuid
from decimal import Decimal

import duckdb
import numpy
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import emit_pair, keep

from mapreduce import TaskError, emit, emit_many, emit_to, read, write
from mapreduce._encoding import thrift
from mapreduce._native import fallback, loops
from mapreduce._plan import write_specs
from mapreduce._types import column_types
from mapreduce._types.capture import captured
from mapreduce._types.from_arrow import values_of
from mapreduce._types.maps import MapEntries
from mapreduce._types.tables import TableBuilder
from mapreduce.write._table import staged_runs, staging

PARIS = datetime.timezone(datetime.timedelta(hours=1))
MANY_KEYS = dict.fromkeys(map(str, range(1001)), 5)
MANY = settings(max_examples=3 * settings().max_examples)

ints = st.integers(-9, 9) | st.integers(-(2**63), 2**63 - 1) | st.sampled_from([2**53 + 1, 2**63, -(2**70)])
floats = st.floats() | st.integers(-(10**9), 10**9).map(lambda n: n / 10**6) | st.sampled_from([1e-4, 1e15, 0.5])
decimals = st.builds(lambda n, places: Decimal(n).scaleb(-places), st.integers(-(10**24), 10**24), st.integers(-2, 31))
decimals |= st.decimals(-100, 100, places=2)
texts = st.text('aé ,;#\t\n\r"\x0b\ufeff€😀', max_size=4)
SCALARS = [
    *(ints, floats, ints | floats, decimals, decimals | ints, texts, st.booleans(), st.binary(max_size=2)),
    *(st.dates(), st.datetimes(), st.times(), st.timedeltas(), st.uuids()),
    st.datetimes(timezones=st.sampled_from([datetime.UTC, PARIS])),
    st.sampled_from([numpy.int64(3), numpy.float64(0.5), numpy.uint8(7), numpy.float32(0.25)]),
]
unusual = st.sampled_from([1, "x", "\ud800", object(), [], {}, (), 1.5, {1, 2}, Decimal("NaN"), numpy.True_])


def containers_of(cells):
    cells = st.none() | cells
    lists = st.lists(cells, max_size=3)
    pairs = st.lists(st.tuples(st.sampled_from("ab"), cells), max_size=2)
    dicts = st.dictionaries(st.sampled_from("abc"), cells)
    shapes = [lists, lists | lists.map(tuple), st.tuples(cells, cells), pairs | pairs.map(MapEntries), dicts]
    return st.sampled_from([*shapes, st.dictionaries(st.integers(0, 2), cells)])


column_strategies = st.recursive(st.sampled_from(SCALARS), lambda inner: inner.flatmap(containers_of), max_leaves=3)


@st.composite
def tables(draw):
    """Rows whose columns mostly keep one type, and may be missing, come in another order, or change late."""
    cells = {name: st.none() | draw(column_strategies) for name in draw(st.sets(st.sampled_from("wxyz"), min_size=1))}
    rows = draw(st.lists(st.fixed_dictionaries({}, optional=cells), min_size=1, max_size=8))
    if draw(st.integers(0, 5)) == 0:
        rows.append({draw(st.sampled_from(sorted(cells))): draw(unusual)})
    return rows


def comparable(table):
    return table.schema.names, table.schema.types, repr([values_of(column) for column in table.columns])


def through_parquet(table):
    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file)
    return pyarrow.parquet.read_table(file)


def by_the_rules(rows):
    """Return the table that the rules give for all rows at once, or None if they refuse them."""
    try:
        rows = [captured(row) for row in rows]
        names = list({name: None for row in rows for name in row}) or ["key", "value"]
        return comparable(through_parquet(TableBuilder(column_types.infer_columns(rows, names), {}).table(rows)))
    except (TypeError, ValueError, OverflowError):
        return None


def outcome(sink, pairs):
    """Return the bytes or the error that a sink gives for some pairs."""
    file = io.BytesIO()
    writer = sink.open(file)
    try:
        for pair in pairs:
            writer.write(*pair)
        writer.close()
    except TaskError as error:
        return str(error)
    if sink._format == "parquet":
        return comparable(pyarrow.parquet.read_table(file))
    return file.getvalue()


def without_compiled_code(patch):
    for name in ("RowCollector", "CellCopier", "csv_lines", "pack_cells"):
        patch.setattr(loops, name, getattr(fallback, name))


@pytest.mark.slow
@MANY
@given(tables(), st.sampled_from([1, 2, 100]), st.sampled_from([1, "1MB"]), st.booleans())
@example([{"x": {"a": 1, "b": 2}}, {"x": {"b": 3, "a": 4}}, {"x": MANY_KEYS}], 2, 1, False)
@example([{"x": 1}, {"x": None}, {"x": Decimal("0.25")}, {"x": 2**63}], 1, "1MB", True)
def test_parquet_follows_the_rules_in_any_batches_and_tasks(inline, tmp_path, rows, batch_rows, shard_size, in_folder):
    out = tmp_path / "out"
    sink = write.table(out, "parquet", partition_by="p" if in_folder else (), overwrite=True)
    rows = [row | {"n": n} for n, row in enumerate(rows)]

    def written():
        job = {"inputs": read.items(range(len(rows))), "output": sink, "shard_size": shard_size}
        try:
            paths = inline(lambda n: emit(None, rows[n] | {"p": 1} if in_folder else rows[n]), **job).paths
        except TaskError:
            return None
        return comparable(pyarrow.concat_tables(pyarrow.parquet.ParquetFile(path).read() for path in paths))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(staging, "_BATCH_ROWS", batch_rows)
        assert written() == by_the_rules(rows)


SCHEMAS = [
    None,
    None,
    {"key": int, "w": float, "x": list[int], "y": Decimal, "z": datetime.datetime},
    {"key": int, "w": str, "x": dict[str, int], "y": pyarrow.decimal128(5, 1), "z": pyarrow.int8()},
    {"key": int, "w": pyarrow.float32(), "x": pyarrow.timestamp("us", "UTC"), "y": bool, "z": pyarrow.large_string()},
]


@MANY
@given(tables(), st.sampled_from(["parquet", "csv", "tsv"]), st.sampled_from(SCHEMAS), st.sampled_from([1, 3, 100]))
def test_compiled_code_gives_the_same_bytes_and_errors(rows, format, schema, batch_rows):
    sink = write.table(f"out.{format}", schema=schema)
    pairs = list(enumerate(rows * 2))  # the first row of each shape goes to Python in any case
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(staging, "_BATCH_ROWS", batch_rows)
        compiled = outcome(sink, pairs)
    with pytest.MonkeyPatch.context() as patch:
        without_compiled_code(patch)
        patch.setattr(staging, "_BATCH_ROWS", batch_rows if format == "parquet" else 100)
        assert compiled == outcome(sink, pairs)


@MANY
@given(st.sampled_from(SCHEMAS[2:]), st.sampled_from("wxyz"), column_strategies.flatmap(lambda cells: cells))
def test_a_schema_judges_each_cell_as_its_rule_does(schema, name, cell):
    sink = write.table("out.parquet", schema=schema)
    pairs = [(0, {}), (1, {name: cell})]
    compiled = outcome(sink, pairs)
    with pytest.MonkeyPatch.context() as patch:
        without_compiled_code(patch)
        assert compiled == outcome(sink, pairs)


parts_of_pairs = st.sampled_from([None, 1, "a", (1,), (1, "a"), (), datetime.date.max])
values_of_pairs = parts_of_pairs | st.sampled_from([[1], [1, 2], {"a": 1}, {}, {2: 1}])
names_of_parts = st.sampled_from(["a", "b", (), ("a",), ("a", "b"), ("c", "d")])


@MANY
@given(
    st.lists(st.tuples(parts_of_pairs, values_of_pairs), max_size=4),
    st.fixed_dictionaries({}, optional={"key": names_of_parts, "value": names_of_parts}),
)
def test_compiled_code_lays_out_pairs_as_the_rule_does(pairs, names):
    sink = write.table("out.csv", **names)
    compiled = outcome(sink, pairs * 2)
    with pytest.MonkeyPatch.context() as patch:
        without_compiled_code(patch)
        assert compiled == outcome(sink, pairs * 2)


@MANY
@given(tables(), st.sampled_from([None, "n", "text", "pair"]), st.sampled_from([dict, tuple, next]))
@example([{"x": "a"}, {"x": "\ud800"}], "n", dict)
def test_stored_pairs_become_the_table_that_their_rows_would(inline, rows, key_kind, make_value):
    names = sorted({name for row in rows for name in row}) or ["x"]
    pairs = []
    for n, row in enumerate(rows):
        key = {None: None, "n": n or None, "text": str(n), "pair": (n, "a")}[key_kind]
        cells = {name: row.get(name) for name in names}
        pairs.append((key, cells if make_value is dict else make_value(iter(cells.values()))))
    result = inline(lambda _: pairs, inputs=read.items([0]))

    def converted(min_rows):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(staging, "_MIN_COLUMN_ROWS", min_rows)
            try:
                return comparable(result.to_arrow())
            except TaskError as error:
                return str(error)

    assert converted(min_rows=1) == converted(min_rows=100)


NOON = datetime.datetime(2024, 3, 1, 12)
ARRAYS = [
    pyarrow.array([1, None, -3], pyarrow.int16()),
    pyarrow.array([2**63, 0, None], pyarrow.uint64()),
    pyarrow.array([7, 8, 9]),
    pyarrow.array([0.1, None, float("inf")], pyarrow.float32()),
    pyarrow.array([0.1, 1e300, -0.0]),
    pyarrow.array([True, None, False]),
    pyarrow.array(['a"b', "", None], pyarrow.large_string()),
    pyarrow.array(["x", None, "x"]).dictionary_encode(),
    pyarrow.array(["x", None, "y"], pyarrow.string_view()),
    pyarrow.array([b"ab", None, b"cd"], pyarrow.binary(2)),
    pyarrow.array([Decimal("1.50"), None, Decimal("-0.01")], pyarrow.decimal128(5, 2)),
    pyarrow.array([NOON.date(), None, datetime.date.min]),
    pyarrow.array([NOON, None, NOON], pyarrow.timestamp("s")),
    pyarrow.array([NOON, None, NOON], pyarrow.timestamp("ns", "Europe/Paris")),
    pyarrow.array([1, None, 1000], pyarrow.timestamp("ns")),
    pyarrow.array([1, None, 2], pyarrow.time32("ms")),
    pyarrow.array([1, None, -2], pyarrow.duration("s")),
    pyarrow.array([uuid.UUID(int=1).bytes, None, None], pyarrow.binary(16)).cast(pyarrow.uuid()),
    pyarrow.nulls(3, pyarrow.string()),
    pyarrow.array([[1, None], None, []], pyarrow.large_list(pyarrow.uint8())),
    pyarrow.array([[], None, []], pyarrow.list_(pyarrow.string())),
    pyarrow.array([[0.5, 1], None, [2, 3]], pyarrow.list_(pyarrow.float32(), 2)),
    pyarrow.array([{"a": 1, "b": ["x"]}, None, {"a": None, "b": None}]),
    pyarrow.array([{"c": 1.5, "a": 2.5}, None, {"c": None, "a": 1}]),
    pyarrow.array([[("k", 1), ("k", None)], None, []], pyarrow.map_(pyarrow.string(), pyarrow.int32())),
    numpy.array([1, 2, 3], "uint16"),
    numpy.array([True, False, True]),
    numpy.arange(6, dtype="float32").reshape(3, 2),
    numpy.array(["a", "b", "c"]),
    [1, "mixed", None],
    [{"a": 1}, None, {"b": 2}],
    "a constant",
]
KEYS = [None, "k", pyarrow.array([1, 2, 3]), pyarrow.array(["a", None, "b"]), (numpy.arange(3), "k"), [1, 2, 3]]


@pytest.mark.slow
@MANY
@given(
    st.lists(st.tuples(st.sampled_from(ARRAYS), st.integers(0, 2)), min_size=1, max_size=2),
    st.sampled_from(KEYS),
    st.sampled_from([lambda array: array, lambda array: {"x": array, "y": 1}, lambda array: (array, 1)]),
    st.sampled_from([{"format": "parquet"}, {"format": "csv"}, {"format": "parquet", "partition_by": "x"}, None]),
)
def test_columns_pass_through_as_their_rows_would(inline, tmp_path, arrays, keys, wrap, options):
    def emit_arrays(_):
        for array, start in arrays:
            some_keys = keys if keys is None or isinstance(keys, str | tuple) else keys[start:]
            first = 0 if isinstance(keys, tuple) else start
            emit_many(some_keys, wrap(array if isinstance(array, str) else array[first:]))

    def written(min_rows):
        out = tmp_path / "out"
        sink = write.parquet(out, overwrite=True) if options is None else write.table(out, overwrite=True, **options)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(staging, "_MIN_COLUMN_ROWS", min_rows)
            try:
                result = inline(emit_arrays, inputs=read.items([0]), output=sink)
            except TaskError as error:
                return str(error)
        if sink._format == "csv":
            return len(result), [open(path, "rb").read() for path in result.paths]
        return len(result), {path: comparable(pyarrow.parquet.ParquetFile(path).read()) for path in result.paths}

    assert written(min_rows=1) == written(min_rows=100)


@pytest.mark.skipif(not loops.COMPILED, reason="the fallback goes row by row")
@pytest.mark.parametrize("options", [{}, {"skip_bad_records": 1}])
@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_arrow_columns_make_no_rows(inline, tmp_path, monkeypatch, name, options):
    batch = pyarrow.record_batch({"n": range(1000), "text": ["a"] * 1000, "tags": [[1]] * 1000})
    monkeypatch.setattr(staging.RowStager, "write_rows", None)
    result = inline(lambda _: emit_many(None, batch), inputs=read.items([0]), output=tmp_path / name, **options)
    assert (len(result), duckdb.sql(f"select sum(n) from '{tmp_path / name}'").fetchall()) == (1000, [(499500,)])


def test_embeddings_with_missing_rows(inline, tmp_path):
    vectors = pyarrow.array([[0.5, 1], None] * 100, pyarrow.list_(pyarrow.float32(), 2))
    inline(lambda _: emit_many(None, {"v": vectors}), inputs=read.items([0]), output=tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet")["v"].to_pylist() == vectors.to_pylist()


def test_an_array_is_copied_when_it_is_emitted(inline, tmp_path):
    def reuse(_):
        numbers = numpy.zeros(200, "int64")
        for _ in range(2):
            emit_many(None, {"n": numbers, "p": "a"})
            numbers += 1

    inline(reuse, inputs=read.items([0]), output=write.table(tmp_path / "out", "parquet", partition_by="p"))
    assert [row["n"] for row in read.parquet(tmp_path / "out")] == [0] * 200 + [1] * 200


@pytest.mark.parametrize("partitioner", [None, "range", "no reduce"])
@pytest.mark.parametrize("name", ["out.parquet", "out.csv.gz", "out.jsonl.zst"])
def test_one_file_from_fragments(inline, tmp_path, monkeypatch, name, partitioner):
    planned = []

    def plan_for_four_workers(*arguments, plan=write_specs._specs_for_one_file):
        planned.extend(plan(*arguments[:-1], 4))
        return planned

    monkeypatch.setattr(write_specs, "_specs_for_one_file", plan_for_four_workers)
    monkeypatch.setattr(write_specs, "_MIN_TASK_BYTES", 1)
    monkeypatch.setattr(staged_runs, "_RECORD_BYTES", 500)

    def rows_of(n):
        return [(None, {"n": n, "copy": copy} | ({"late": "a,b"} if n > 250 else {})) for copy in range(n % 3)]

    job = {"inputs": read.items(range(300)), "output": tmp_path / name}
    if partitioner == "no reduce":
        inline(rows_of, **job)
    else:
        inline(lambda n: emit(n, n), lambda n, _: iter(rows_of(n)), n_reducers=3, partitioner=partitioner, **job)
    expected = [(row["n"], row["copy"], row.get("late")) for n in range(300) for _, row in rows_of(n)]
    assert len(planned) > 3
    path = str(tmp_path / name)
    if name == "out.jsonl.zst":
        assert [(row["n"], row["copy"], row.get("late")) for row in read.jsonl(path)] == expected
        assert polars.read_ndjson(path, infer_schema_length=None).rows() == expected
    elif name == "out.csv.gz":
        assert (polars.read_csv(path).rows(), len(pandas.read_csv(path))) == (expected, len(expected))
        assert gzip.open(path).read().count(b"n,copy,late") == 1
    else:
        table = pyarrow.parquet.read_table(path, page_checksum_verification=True)
        assert polars.read_parquet(path).rows() == polars.from_arrow(table).rows() == expected
    assert duckdb.sql(f"from '{path}'").fetchall() == expected


@pytest.mark.slow
def test_workers_share_one_file_and_a_side_output(run, tmp_path):
    def copy_twice(start):
        for n in range(start, start + 20_000):
            emit(None, {"n": n, "text": f"{n:0200}"})
            emit_to("side", None, {"n": n, "text": f"{n:0200}"})

    job = {"output": tmp_path / "out.parquet", "side_outputs": {"side": tmp_path / "side.csv"}, "shard_size": 1}
    result = run(copy_twice, None, 2, inputs=read.items(range(0, 80_000, 20_000)), **job)
    assert (result.paths, result.side_paths) == ([f"{tmp_path}/out.parquet"], {"side": [f"{tmp_path}/side.csv"]})
    for name in ("out.parquet", "side.csv"):
        assert duckdb.sql(f"select n from '{tmp_path / name}'").fetchnumpy()["n"].tolist() == list(range(80_000))


def test_a_footer_is_written_as_it_was_read():
    file = io.BytesIO()
    table = pyarrow.table({f"c{n}": array for n, array in enumerate(ARRAYS[:7] * 3 + ARRAYS[-10:-7])})
    pyarrow.parquet.write_table(table, file, sorting_columns=[pyarrow.parquet.SortingColumn(0)])
    data = file.getvalue()
    footer = data[-8 - int.from_bytes(data[-8:-4], "little") : -8]
    assert thrift.encode(thrift.Reader(footer).struct()) == footer


def test_only_columns_that_repeat_get_a_dictionary(inline, tmp_path):
    rows = [{"id": n, "kind": n % 3, "tags": [n % 2], "point": {"x": n / 7, "y": "a"}} for n in range(2000)]
    inline(keep, inputs=read.items(rows), output=tmp_path / "out.parquet")
    group = pyarrow.parquet.read_metadata(tmp_path / "out.parquet").row_group(0)
    chunks = map(group.column, range(group.num_columns))
    assert [chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page] == [
        "kind",
        "tags.list.element",
        "point.y",
    ]


def test_a_result_goes_straight_into_other_libraries(inline):
    pairs = [("a", {"n": 2**62 + 1, "share": 0.5}), ("b", {"n": None, "share": 1})]
    expected = [("a", 2**62 + 1, 0.5), ("b", None, 1.0)]
    result = inline(emit_pair, inputs=read.items(pairs))
    assert polars.DataFrame(result).rows() == duckdb.sql("from result").fetchall() == expected
    assert pyarrow.table(result).equals(result.to_arrow())
    frame = result.to_pandas(key="name")
    assert (list(frame), frame["n"][0], str(frame["n"].dtype)) == (["name", "n", "share"], 2**62 + 1, "Int64")
    assert polars.DataFrame(inline(emit_pair, inputs=read.items([]))).columns == ["key", "value"]


def test_a_sheet_has_its_name(inline, tmp_path):
    inline(keep, inputs=read.items([1]), output=write.table(tmp_path / "out.xlsx", sheet="Q1 <sales>"))
    assert list(pandas.read_excel(tmp_path / "out.xlsx", sheet_name=None)) == ["Q1 <sales>"]
    for name in ("", "a/b", "x" * 32, "'a"):
        with pytest.raises(ValueError, match="Excel would refuse"):
            write.table("out.xlsx", sheet=name)
    with pytest.raises(ValueError, match="is for an xlsx file"):
        write.table("out.csv", sheet="a")
