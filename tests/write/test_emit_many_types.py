"""The columns of emit_many keep their widths in a Parquet output, and are Python's numbers everywhere else."""

import numpy
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
from support import collect

from mapreduce import emit, emit_many, read, write

IDS = numpy.array([1, 65535], "uint16")
MATRIX = numpy.array([[0.1, 0.2], [0.3, 0.4]], "float32")
UINT16, FLOAT32 = pyarrow.uint16(), pyarrow.float32()


@pytest.mark.parametrize("options", [{}, {"skip_bad_records": 1}, {"concurrency": 2}])
def test_ids_and_embeddings(inline, tmp_path, options):
    inline(lambda _: emit_many(IDS, MATRIX), inputs=read.items([0, 1]), output=write.parquet(tmp_path / "t"), **options)
    table = pyarrow.parquet.read_table(tmp_path / "t")
    assert table.schema.types == [UINT16, pyarrow.list_(FLOAT32)]
    assert table.to_pydict() == {"key": IDS.tolist() * 2, "value": MATRIX.tolist() * 2}


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (IDS, {}, {"value": UINT16}),
        (pandas.Series([1, None], dtype="UInt16"), {}, {"value": UINT16}),
        (pandas.Series([1, None], dtype="uint16[pyarrow]"), {}, {"value": UINT16}),
        (polars.Series([1, None], dtype=polars.UInt16), {}, {"value": UINT16}),
        (pyarrow.nulls(2, UINT16), {}, {"value": UINT16}),
        ((IDS, [1, 2]), {}, {"value_0": UINT16, "value_1": pyarrow.int64()}),
        ((IDS, "x"), {"value": ("a", "b")}, {"a": UINT16, "b": pyarrow.string()}),
        (MATRIX, {"value": ("a", "b")}, {"a": FLOAT32, "b": FLOAT32}),
        ({"a": IDS, "b": MATRIX}, {}, {"a": UINT16, "b": pyarrow.list_(FLOAT32)}),
        (IDS, {"schema": {"value": int}}, {"value": pyarrow.int64()}),
    ],
)
def test_each_form_of_column(inline, tmp_path, values, options, expected):
    sink = write.table(tmp_path / "t.parquet", **options)
    inline(lambda _: emit_many(None, values), inputs=read.items([0]), output=sink)
    assert pyarrow.parquet.read_schema(tmp_path / "t.parquet") == pyarrow.schema(expected)


def test_batches_from_parquet_to_parquet(run, tmp_path):
    point = pyarrow.struct({"x": pyarrow.float16(), "tokens": pyarrow.list_(UINT16)})
    table = pyarrow.table(
        {
            "n": pyarrow.array([-1, None], pyarrow.int8()),
            "point": pyarrow.array([{"x": 0.5, "tokens": [7]}, None], point),
            "scores": pyarrow.array([[(1, 0.5)], []], pyarrow.map_(pyarrow.int32(), FLOAT32)),
        }
    )
    pyarrow.parquet.write_table(table, tmp_path / "in", row_group_size=1)
    source = read.columns(read.parquet(tmp_path / "in"))
    run(lambda batch: emit_many(None, batch), inputs=source, output=tmp_path / "out.parquet", shard_size=1)
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").equals(table)


def test_pythons_numbers_in_the_same_column_widen_it(inline, tmp_path):
    def mixed(key, values):
        emit(-1, [0.1])
        emit_many(IDS, MATRIX)
        emit(2**40, [0.2])

    inline(lambda n: emit(n, n), mixed, inputs=read.items([0]), output=tmp_path / "t.parquet")
    expected = {"key": [-1, *IDS.tolist(), 2**40], "value": [[0.1], *MATRIX.tolist(), [0.2]]}
    assert pyarrow.parquet.read_table(tmp_path / "t.parquet").equals(pyarrow.table(expected))


def test_reduce_and_other_outputs_get_pythons_numbers(inline, tmp_path):
    def numbers(_):
        emit_many("k", IDS)

    inline(numbers, sum, inputs=read.items([0]), output=tmp_path / "t.parquet")
    assert list(read.parquet(tmp_path / "t.parquet")) == [{"key": "k", "value": 65536}]
    assert repr(list(inline(numbers, collect, inputs=read.items([0])))) == "[('k', [1, 65535])]"
    inline(numbers, inputs=read.items([0]), output=tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["key,value", "k,1", "k,65535"]
