"""A value that is written to a table keeps its type and its text, or it is refused."""

import itertools
import json
import re
import zipfile
from decimal import Decimal
from xml.etree import ElementTree

import numpy
import pyarrow
import pyarrow.parquet
import pytest
from support import keep, records

from mapreduce import TaskError, emit, read, write

NUMBER_TYPES = [
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]


@pytest.fixture
def written(inline, tmp_path):
    """Write rows to one Parquet file, and return what pyarrow reads from it."""

    def call(rows, schema=None, **options):
        sink = write.table(tmp_path / "out.parquet", schema=schema, overwrite=True)
        inline(keep, inputs=read.items(rows), output=sink, **options)
        return pyarrow.parquet.read_table(tmp_path / "out.parquet")

    return call


@pytest.mark.parametrize("name", NUMBER_TYPES)
def test_numpy_numbers_keep_their_types(written, name):
    limits = numpy.finfo(name) if "float" in name else numpy.iinfo(name)
    vector = numpy.array([limits.min, 1, limits.max], name)
    row = {
        "scalar": vector[2],
        "vector": vector,
        "swapped": vector.astype(vector.dtype.newbyteorder()),
        "masked": numpy.ma.masked_array(vector, [False, True, False]),
        "matrix": numpy.stack([vector, vector]).T,
    }
    table, number = written([row, {}]), pyarrow.type_for_alias(name)
    assert table.schema.types == [number, *[pyarrow.list_(number)] * 3, pyarrow.list_(pyarrow.list_(number))]
    assert table.to_pylist() == [{column: cell.tolist() for column, cell in row.items()}, dict.fromkeys(row)]


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([numpy.uint8(255), numpy.int8(-1), numpy.uint16(9)], pyarrow.int32()),
        ([numpy.uint32(1), numpy.int8(-1)], pyarrow.int64()),
        ([numpy.uint8(1), 1000], pyarrow.int64()),
        ([numpy.float16(0.5), numpy.float32(0.1)], pyarrow.float32()),
        ([numpy.int32(2**31 - 1), numpy.float32(0.5)], pyarrow.float64()),
        ([numpy.uint64(2**64 - 1), numpy.int8(-1)], pyarrow.decimal128(38, 0)),
        ([numpy.int16(2), Decimal("0.5")], pyarrow.decimal128(38, 1)),
    ],
)
def test_mixed_widths_get_a_type_that_holds_them_all(written, numbers, expected):
    for ordered, shard_size in ((numbers, 1), (numbers[::-1], "1MB")):
        table = written([{"n": number, "list": numpy.array([number])} for number in ordered], shard_size=shard_size)
        assert table.schema.types == [expected, pyarrow.list_(expected)]
        plain = [numpy.array(number).item() for number in ordered]
        assert table.to_pylist() == [{"n": number, "list": [number]} for number in plain]


def test_a_schema_overrides_numpy_types(written):
    table = written([{"n": numpy.uint8(1), "list": numpy.ones(1, "uint8")}], {"n": int, "list": list[float]})
    assert table.equals(pyarrow.table({"n": [1], "list": [[1.0]]}))


def test_a_map_that_is_read_and_written_stays_a_map(inline, tmp_path):
    counts = pyarrow.map_(pyarrow.string(), pyarrow.int64())
    maps = [[("a", 1), ("a", 2), ("b", None)], [], None]
    table = pyarrow.table(
        {
            "map": pyarrow.array(maps, counts),
            "in_struct": pyarrow.array([{"a": entries} for entries in maps], pyarrow.struct({"a": counts})),
            "in_list": pyarrow.array([maps, None, []], pyarrow.list_(counts)),
            "in_map": pyarrow.array([list(enumerate(maps)), None, []], pyarrow.map_(pyarrow.int64(), counts)),
        }
    )
    pyarrow.parquet.write_table(table, tmp_path / "in", row_group_size=1)
    assert records(read.parquet(tmp_path / "in")) == table.to_pylist()
    for number, reduce in enumerate([None, lambda key, rows: [emit(key, row) for row in rows] and None]):
        output = tmp_path / f"{number}.parquet"
        inline(keep, reduce, inputs=read.parquet(tmp_path / "in"), output=output, shard_size=1)
        assert pyarrow.parquet.read_table(output).equals(table)
    assert inline(keep, inputs=read.items(table)).to_arrow().equals(table)
    inline(keep, inputs=read.items(table), output=tmp_path / "out.jsonl")
    assert records(read.jsonl(tmp_path / "out.jsonl")) == json.loads(json.dumps(table.to_pylist()))


def test_plain_lists_beside_a_map(written):
    map_type = pyarrow.map_(pyarrow.string(), pyarrow.int64())
    (row,) = read.items(pyarrow.table({"x": pyarrow.array([[("a", 1)]], map_type)}))
    for shard_size in (1, "1MB"):
        table = written([row, {"x": []}, {"x": [("b", 2)]}], shard_size=shard_size)
        assert table["x"].equals(pyarrow.chunked_array([[[("a", 1)], [], [("b", 2)]]], map_type))
        table = written([row, {"x": [(None, 2)]}], shard_size=shard_size)
        assert table["x"].to_pylist() == [[{"0": "a", "1": 1}], [{"0": None, "1": 2}]]


def nested(wrap, depth, value=1):
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("wrap", "deepest", "place"),
    [
        (lambda value: [value], 49, "item 0.*"),
        (lambda value: {"a": value}, 98, "item 0.*"),
        (lambda value: {1: value}, 49, ""),
        (lambda value: (value,), 49, ""),
    ],
)
def test_what_is_too_deep_to_read_is_not_written(written, tmp_path, wrap, deepest, place):
    with pytest.raises(TaskError, match=f"{place}the column x.*nested too deeply.*JSON Lines"):
        written([{"x": nested(wrap, deepest + 1)}])
    assert not (tmp_path / "out.parquet").exists()
    rows = written([{"x": nested(wrap, deepest)}]).to_pylist()
    assert records(read.parquet(tmp_path / "out.parquet")) == rows


def test_a_schema_that_is_too_deep_to_read_is_refused(written):
    for deep in (nested(pyarrow.list_, 50, pyarrow.int64()), nested(lambda item: list[item], 50, int)):
        with pytest.raises(TaskError, match="the column x is nested too deeply"):
            written([{"x": None}], {"x": deep})


def test_any_text_in_a_sheet(inline, tmp_path):
    pieces = ["_", "_x0041", "x0042_", "_x005F_", "\x01", "\r", "\uffff", "<&"]
    texts = ["".join(some) for length in (1, 2, 3) for some in itertools.product(pieces, repeat=length)]
    texts += [f"<r>{text}</r>" for text in texts]
    inline(keep, inputs=read.items(texts), output=tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = ElementTree.fromstring(book.read("xl/worksheets/sheet1.xml"))
    # openpyxl leaves the format's escapes in the text.
    cells = ["".join(cell.itertext()) for cell in sheet.findall(".//{*}c")]
    decoded = [re.sub("_x([0-9A-Fa-f]{4})_", lambda match: chr(int(match[1], 16)), cell) for cell in cells]
    assert decoded == ["value", *texts]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "cells_in_a_row"), [(3000, 2000), (10_000, 1)])
def test_a_wide_table_stays_within_memory(script, tmp_path, rows, cells_in_a_row):
    source = """
        import os, resource, sys, threading, time
        import psutil, pyarrow.compute, pyarrow.parquet
        from mapreduce import emit, read, run

        rows, cells_in_a_row = map(int, sys.argv[1:])
        names = [f"c{number}" for number in range(2000)]

        def wide_row(row):
            emit(None, {names[column % 2000]: row for column in range(row, row + cells_in_a_row)})

        def enforce(most_bytes):  # since macOS has no limit on a process's memory
            while psutil.Process().memory_info().rss < most_bytes:
                time.sleep(0.01)
            os._exit(99)

        pyarrow.array([1])  # libraries come on top of the bound, and this call imports pandas
        resource.setrlimit(resource.RLIMIT_CPU, (25, 25))
        bound = psutil.Process().memory_info().rss + ((128 + 40) << 20)
        threading.Thread(target=enforce, args=[bound], daemon=True).start()
        run(wide_row, inputs=read.items(range(rows)), output="wide.parquet", memory="128MB", backend="inline")
    """
    script.output(source, rows, cells_in_a_row)
    table = pyarrow.parquet.read_table(tmp_path / "wide.parquet")
    assert table.shape == (rows, 2000)
    assert table["c1999"].to_pylist() == [row if (1999 - row) % 2000 < cells_in_a_row else None for row in range(rows)]
