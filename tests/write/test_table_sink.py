"""write.table."""

import csv
import dataclasses
import datetime
import gzip
import os
import uuid
from collections import namedtuple
from decimal import Decimal
from pathlib import Path

import duckdb
import openpyxl
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import collect, emit_pair, keep, records

from mapreduce import MapReduceError, StorageError, TaskError, emit, emit_to, read, write
from mapreduce._plan import write_specs
from mapreduce.write._table import xlsx

DAY, NOON = datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1, 12)
Place = namedtuple("Place", "x y")


@dataclasses.dataclass(frozen=True)
class Sale:
    item: str
    n: int


def tree(directory):
    return {str(p.relative_to(directory)): p.read_bytes() for p in Path(directory).rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    ("pair", "names", "text"),
    [
        (("a", 1), {}, "key,value\na,1\n"),
        ((None, {"x": 1, "y": ["a", "b"]}), {}, 'x,y\n1,"[""a"", ""b""]"\n'),
        ((("a", 2), (3, None)), {}, "key_0,key_1,value_0,value_1\na,2,3,\n"),
        ((("a", 2), [3, ""]), {"key": ("k", "n"), "value": ["p", "q"]}, 'k,n,p,q\na,2,3,""\n'),
        ((Place(1, 2), Sale("pen", 3)), {}, "x,y,item,n\n1,2,pen,3\n"),
        (("a", {"key": True}), {"key": ()}, "key\ntrue\n"),
        ((None, Decimal("0E-8")), {"key": "k", "value": "sum"}, "k,sum\n,0.00000000\n"),
        (("=1+1", 0), {"value": ()}, "key\n=1+1\n"),
    ],
)
def test_a_pair_as_a_row(inline, tmp_path, pair, names, text):
    result = inline(emit_pair, inputs=read.items([pair]), output=write.table(tmp_path / "out.csv", **names))
    assert (result.paths, len(result), os.listdir(tmp_path)) == ([f"{tmp_path}/out.csv"], 1, ["out.csv"])
    assert (tmp_path / "out.csv").read_text() == text
    assert inline(emit_pair, inputs=read.items([pair])).to_arrow(**names).schema.names == text.split()[0].split(",")


@pytest.mark.parametrize("partitioner", [None, "range"])
def test_one_file_is_in_the_order_of_the_result(run, tmp_path, partitioner):
    def rows(n, values):
        yield -n, {"values": len(list(values))} | ({"late": n} if n > 90 else {})
        yield None, {"values": 0}

    job = {"inputs": read.items([(n % 100, n) for n in range(300)]), "n_reducers": 3, "partitioner": partitioner}
    run(emit_pair, rows, output=tmp_path / "out.tsv.gz", **job)
    lines = [line for n in range(100) for line in (f"{-n}\t3\t{n if n > 90 else ''}", "\t0\t")]
    assert gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).decode().split("\n") == [
        "key\tvalues\tlate",
        *lines,
        "",
    ]


_TYPES = {"part": str, "text": str, "n": int, "real": float, "sum": Decimal, "day": datetime.date}
_TYPES |= {"at": datetime.datetime, "span": datetime.timedelta, "ok": bool}
_rows = st.fixed_dictionaries(
    {},
    optional={
        "text": st.text('aé ,;\t\n\r"\\#', min_size=1, max_size=4) | st.just("long " * 200),
        "n": st.integers(-(2**63), 2**63 - 1),
        "real": st.floats(allow_nan=False),
        "sum": st.decimals(-1000, 1000, places=3),
        "day": st.dates(),
        "at": st.datetimes(),
        "span": st.timedeltas(datetime.timedelta(-9999), datetime.timedelta(9999)),
        "ok": st.booleans(),
    },
).flatmap(lambda row: st.sampled_from([None, "007", "../x", "é", "null"]).map(lambda part: {"part": part} | row))


@given(
    st.lists(_rows, max_size=25),
    st.sampled_from(["parquet", "csv", "tsv", "jsonl"]),
    st.fixed_dictionaries(
        {},
        optional={
            "partition_by": st.just("part"),
            "part_size": st.sampled_from([1, 300, 6000, "1MB"]),
            "compression": st.sampled_from(["gzip", "zstd"]),
            "schema": st.just(_TYPES),
        },
    ),
    st.sampled_from([200, "1MB"]),
    st.sampled_from([1000, "1MB"]),
    st.sampled_from([1, 4 << 20]),
)
def test_any_rows_come_back(inline, tmp_path, monkeypatch, rows, format, options, shard_size, memory, share):
    monkeypatch.setattr(write_specs, "_MIN_TASK_BYTES", share)
    if format == "jsonl":
        rows = [{name: it for name, it in row.items() if _TYPES[name] in (str, int, float, bool)} for row in rows]
    rows, out = [row | {"id": n} for n, row in enumerate(rows)], tmp_path / "out"
    options |= {"schema": _TYPES | {"id": int}} if "schema" in options else {}
    sink = write.table(out, format, overwrite=True, **options)
    paths = inline(keep, inputs=read.items(rows), output=sink, shard_size=shard_size, memory=memory).paths
    assert sorted(tree(out)) == sorted(["_SUCCESS", *(os.path.relpath(path, out) for path in paths)])

    def is_there(name):
        return "schema" in options or any(name in row for row in rows)

    def rows_in(place):
        if format in ("parquet", "jsonl"):
            return list(getattr(read, format)(place))
        types = {name: kind for name, kind in (_TYPES | {"id": int}).items() if is_there(name)}
        return list(read.csv(place, delimiter="," if format == "csv" else "\t", quote='"', types=types))

    back = [{name: it for name, it in row.items() if it is not None} for row in rows_in(out)]
    wanted = [{name: it for name, it in row.items() if it is not None} for row in rows]
    assert (sorted(back, key=lambda row: row["id"]) if "partition_by" in options else back) == wanted
    for path in paths if rows else ():
        ids = [row["id"] for row in rows_in(path)]
        assert ids == sorted(ids) != []
        assert os.path.getsize(path) <= (sink._part_size or 2**30) or len(ids) == 1


@pytest.mark.parametrize(("format", "compression"), [("jsonl", None), ("csv", "gzip"), ("parquet", None)])
def test_small_parts_are_joined_up_to_the_size(inline, tmp_path, format, compression):
    rows = [{"id": n, "text": uuid.uuid5(uuid.NAMESPACE_URL, str(n)).hex} for n in range(6000)]
    sink = write.table(tmp_path / "out", format, part_size=40_000, compression=compression)
    result = inline(keep, inputs=read.items(rows), output=sink, shard_size=10_000)
    *full, last = map(os.path.getsize, result.paths)
    assert (result.stats.shards > 20, len(full) > 2, min(full) > 36_000, max(*full, last) <= 40_000) == (True,) * 4
    assert [row["text"] for row in getattr(read, format)(tmp_path / "out")] == [row["text"] for row in rows]


def test_no_rows(inline, tmp_path):
    def written(name, format=None, **options):
        sink = write.table(tmp_path / name, format, **options)
        return inline(keep, collect, 2, 3, inputs=read.items([]), output=sink).paths

    assert [Path(path).read_text() for path in written("a", "csv", key=("k", "j"))] == ["k,j,value\n"]
    assert (written("b", "jsonl"), list(read.jsonl(tmp_path / "b"))) == ([], [])
    assert [Path(path).read_text() for path in written("c.jsonl")] == [""]
    (path,) = written("d", "parquet", schema={"day": datetime.date, "tags": list[str]}, partition_by="day")
    assert [str(field.type) for field in pyarrow.parquet.read_schema(path)] == ["date32[day]", "list<element: string>"]


ROWS = [
    {"id": n, "country": country, "price": n / 4, "paid": n % 2 == 0, "note": note}
    for n, (country, note) in enumerate([("de", 'a "b",\nc'), ("fr", None), ("a/b é", "é"), ("de", "x")])
]


def as_rows(frame):
    return sorted(({name: row[name] for name in ROWS[0]} for row in read.items(frame)), key=lambda row: row["id"])


@pytest.mark.parametrize("partition_by", [(), "country"])
@pytest.mark.parametrize("format", ["parquet", "csv", "jsonl"])
def test_other_tools_read_ours(inline, tmp_path, format, partition_by):
    out = tmp_path / "out"
    inline(keep, inputs=read.items(ROWS), output=write.table(out, format, partition_by=partition_by), shard_size=1)
    pattern, paths = f"{out}/**/*.{format}", out.rglob(f"*.{format}")
    frames = [duckdb.sql(f"from '{pattern}'")]
    if format == "parquet":
        frames += [pandas.read_parquet(out), polars.read_parquet(out)]
    elif format == "csv":
        frames += [pandas.concat(map(pandas.read_csv, paths)), polars.read_csv(pattern)]
    else:
        frames += [pandas.concat(pandas.read_json(path, lines=True) for path in paths), polars.read_ndjson(pattern)]
    assert [repr(as_rows(frame)) for frame in frames] == [repr(ROWS)] * 3


def test_we_read_theirs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pyarrow.Table.from_pylist(ROWS)
    for format in ("parquet", "csv", "json"):
        duckdb.sql(f"""copy (from "table") to 'duck.{format}' (format {format})""")
    for format in ("parquet", "csv"):
        duckdb.sql(f"""copy (from "table") to 'folders.{format}' (format {format}, partition_by (country, id))""")
    frame, other = table.to_pandas(), polars.from_arrow(table)
    frame.to_parquet("pandas.parquet", partition_cols=["country"]), frame.to_csv("pandas.csv")
    frame.to_json("pandas.json", orient="records", lines=True)
    other.write_parquet("polars.parquet", partition_by="country"), other.write_csv("polars.csv")
    other.write_ndjson("polars.json")
    types = {"id": int, "price": float, "paid": bool, "note": str}
    readers = {".parquet": read.parquet, ".json": read.jsonl, ".csv": lambda path: read.csv(path, types=types)}
    found = {path.name: repr(as_rows(readers[path.suffix](path))) for path in tmp_path.iterdir()}
    assert (len(found), found) == (11, dict.fromkeys(found, repr(ROWS)))


def test_a_value_names_no_path_outside_and_keeps_its_type(run, tmp_path):
    names = ["../../x", "/etc", ".", "", "a\0\n\\", "%2F", "007", "NULL", "__HIVE_DEFAULT_PARTITION__", None]
    rows = [{"n": n, "name": name, "day": DAY} for n, name in enumerate(names)]
    sink = write.table(tmp_path / "deep/out", "parquet", partition_by=["name", "day"])
    paths = run(keep, inputs=read.items(rows), output=sink).paths
    assert {Path(path).resolve().parents[2] for path in paths} == {tmp_path / "deep/out"}
    assert sorted(read.parquet(tmp_path / "deep/out"), key=lambda row: row["n"]) == rows


def test_equal_numbers_share_a_folder(inline, tmp_path):
    sink = write.table(tmp_path / "out", "csv", partition_by="value")
    inline(keep, inputs=read.items([10, 10.0, Decimal("10.00"), 1.5, Decimal("1.50"), -0.0]), output=sink)
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "value=0", "value=1.5", "value=10"]


@pytest.mark.slow
def test_ten_thousand_folders_with_few_descriptors(script, tmp_path):
    out = script.output("""
        import resource
        from mapreduce import emit, read, run, write
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        def rows(start):
            for n in range(start, 30_000, 3):
                emit(n % 10_000, n)
        import os; os.fsync = int  # which would be most of this test's time
        sink = write.table("out", "csv", partition_by="key")
        print(len(run(rows, inputs=read.items(range(3)), output=sink, memory="1MB", backend="inline").paths))
    """)
    assert out == "10000\n"
    assert (tmp_path / "out/key=9999/part-00000.csv").read_text() == "key,value\n9999,9999\n9999,19999\n9999,29999\n"


def test_a_schema(inline, tmp_path):
    fields = {
        "n": pyarrow.int8(),
        "sum": pyarrow.decimal128(5, 2),
        "at": pyarrow.timestamp("ms", "Europe/Paris"),
        "tags": pyarrow.map_(pyarrow.string(), pyarrow.float32()),
        "kind": pyarrow.dictionary(pyarrow.int32(), pyarrow.string()),
    }
    row = {"sum": 3, "n": 2.0, "at": NOON.replace(tzinfo=datetime.UTC), "tags": {"a": 0.5}, "kind": "x"}
    inline(keep, inputs=read.items([row]), output=write.table(tmp_path / "a.parquet", schema=pyarrow.schema(fields)))
    table = pyarrow.parquet.read_table(tmp_path / "a.parquet")
    assert (table.schema.types, table.to_pylist()) == (list(fields.values()), [row | {"tags": [("a", 0.5)]}])
    schema = {"real": float, "none": int | None, "inner": {"day": datetime.date}, "tags": dict[str, int]}
    inline(
        keep,
        inputs=read.items([{"real": 1, "tags": {"a": 1}}]),
        output=write.table(tmp_path / "b.parquet", schema=schema),
    )
    types = [str(it).split(" ('")[0] for it in pyarrow.parquet.read_schema(tmp_path / "b.parquet").types]
    assert types == ["double", "int64", "struct<day: date32[day]>", "map<string, int64"]


@pytest.mark.parametrize(
    ("name", "options", "value", "message"),
    [
        ("o.csv", {}, {"n": object()}, "item 1: .*key 'k': in the column n, a object"),
        ("o.csv", {}, {"n": b"x"}, "item 1: .*column n, text cannot hold bytes"),
        ("o.csv", {}, {"n": "\ud800"}, "item 1: .*column n holds .*surrogate"),
        ("o.jsonl", {}, {"n": b"x"}, "item 1: .*column n, a bytes"),
        ("o.xlsx", {}, {"n": "x" * 40_000}, "item 1: .*column n, a text of 40,000"),
        ("o.csv", {}, {"key": 1}, "item 1: .*both have a column 'key'"),
        ("o.csv", {}, {3: 1}, "item 1: .*name must be a str"),
        ("o.csv", {}, {str(n): n for n in range(20_000)}, "item 1: .*at most 16,384 columns"),
        ("o.parquet", {}, {"n": "one"}, "key 'k': .*column n holds both int and str"),
        ("o.csv", {"schema": {"key": str, "n": int}}, {"n": 1.5}, "item 1: .*key 'k': the column n is int.*1.5"),
        ("o.jsonl", {"schema": {"key": str, "n": int}}, {"n": True}, "column n is int.*True"),
        ("o.csv", {"schema": {"key": str, "n": int}}, {"m": 1}, "item 1: .*column m is not in the schema"),
        ("o.parquet", {"schema": {"key": str, "n": float}}, {"n": 2**53 + 1}, "column n is float"),
        ("o.parquet", {"schema": {"key": str, "n": pyarrow.int8()}}, {"n": 128}, "column n is int8"),
        ("o.parquet", {"schema": {"key": str, "n": pyarrow.float32()}}, {"n": 0.1}, "column n is float"),
        ("o.parquet", {"schema": {"key": str, "n": pyarrow.decimal128(4, 1)}}, {"n": Decimal("0.25")}, "0.25"),
        ("o", {"format": "csv", "partition_by": "n"}, {"m": 1}, "item 1: .*has only key, m"),
        ("o", {"format": "csv", "partition_by": "n"}, {"n": "é" * 50}, "item 1: .*too long for a folder"),
        ("o", {"format": "jsonl", "partition_by": "n"}, {"n": [1]}, "item 1: .*cannot name a folder"),
    ],
)
def test_a_bad_row_names_its_place_and_leaves_the_earlier_output(inline, tmp_path, name, options, value, message):
    sink, good = write.table(tmp_path / name, overwrite=True, **options), ("j", {"n": 1})
    inline(emit_pair, inputs=read.items([good]), output=sink)
    before = tree(tmp_path)
    with pytest.raises(TaskError, match=message):
        inline(emit_pair, inputs=read.items([good, ("k", value)]), output=sink, shard_size="1MB", skip_bad_records=9)
    assert tree(tmp_path) == before


def test_a_sheet(inline, tmp_path):
    texts = ["=1+1", "@SUM(A1)", "007", "http://a.test", "<r><t>x</t></r>", " é\n"]
    kept = [*texts, 0.1 + 0.2, 10**14, True, NOON, NOON.time()]
    as_text = [2**60, Decimal("0.1234567890123456"), float("inf"), datetime.date(1800, 1, 1)]
    values = [*kept, Decimal("1.25"), DAY, *as_text]
    inline(lambda value: emit(None, {"=a": value}), inputs=read.items(values), output=tmp_path / "out.xlsx")
    cells = [cell for (cell,) in openpyxl.load_workbook(tmp_path / "out.xlsx").active]
    assert [cell.value for cell in cells] == ["=a", *kept, 1.25, NOON.replace(hour=0), *map(str, as_text)]
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink]


@pytest.mark.parametrize(("shard_size", "place"), [("1MB", "item 3: .*"), (1, "")])
def test_a_sheet_past_the_row_limit(inline, tmp_path, monkeypatch, shard_size, place):
    assert xlsx.XlsxFormat.most_rows + 1 == 2**20
    monkeypatch.setattr(xlsx.XlsxFormat, "most_rows", 3)
    sink = write.table(tmp_path / "out.xlsx", overwrite=True)
    inline(keep, inputs=read.items(range(3)), output=sink)
    before = tree(tmp_path)
    with pytest.raises(MapReduceError, match=place + r"out.xlsx would have 4 rows or more, and a sheet holds 3"):
        inline(keep, inputs=read.items(range(4)), output=sink, shard_size=shard_size)
    assert tree(tmp_path) == before


def test_what_is_replaced(inline, file, tmp_path):
    path, out = file("a\n1\n", "one.csv"), tmp_path / "out"
    os.chmod(path, 0o600)
    with pytest.raises(StorageError, match=r"exists.*`overwrite`"):
        inline(keep, inputs=read.items([1]), output=path)
    with pytest.raises(StorageError, match="is the input"):
        inline(keep, inputs=path, output=write.table(path, overwrite=True))
    inline(keep, inputs=read.items([2]), output=write.table(path, overwrite=True))
    assert (list(csv.reader(Path(path).read_text().split())), os.stat(path).st_mode & 0o777) == (
        [["value"], ["2"]],
        0o600,
    )
    for format, values in (("csv", [1, 2]), ("jsonl", [2, 3])):
        inline(keep, inputs=read.items(values), output=write.table(out, format, partition_by="value", overwrite=True))
    assert sorted(os.listdir(out)) == ["_SUCCESS", "value=2", "value=3"]
    assert sorted(tree(out)) == ["_SUCCESS", "value=2/part-00000.jsonl", "value=3/part-00000.jsonl"]
    file("mine", "out/value=3/notes.txt")
    with pytest.raises(StorageError, match=r"'value=3/notes.txt', which is no part"):
        inline(keep, inputs=read.items([1]), output=write.table(out, "csv", overwrite=True))


@pytest.mark.slow
def test_tables_in_a_bucket(inline, bucket):
    for values in ([1, 2], [2, 3]):
        folders = write.table(bucket + "/out", "csv", partition_by="value", overwrite=True)
        one = write.table(bucket + "/one.parquet", overwrite=True)
        inline(
            lambda n: keep(n) or emit_to("one", None, n),
            inputs=read.items(values),
            output=folders,
            side_outputs={"one": one},
        )
    assert records(read.csv(bucket + "/out", types={"value": int})) == [{"value": 2}, {"value": 3}]
    assert records(read.parquet(bucket + "/one.parquet")) == [{"value": 2}, {"value": 3}]


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("out", {}),
        ("out", {"format": "xlsx"}),
        ("out.csv", {"partition_by": "a"}),
        ("out.csv", {"part_size": 9}),
        ("out.csv.gz", {"compression": "zstd"}),
        ("out.parquet.gz", {}),
        ("out.csv", {"key": ("a", "a")}),
        ("out", {"format": "csv", "partition_by": "_a"}),
    ],
)
def test_bad_options(path, options):
    with pytest.raises(ValueError):
        write.table(path, **options)


def test_a_schema_with_a_type_that_no_column_has():
    with pytest.raises(TypeError):
        write.table("out.csv", schema={"a": set})
