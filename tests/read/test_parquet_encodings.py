"""Whatever pyarrow can write as Parquet, we read what pyarrow reads, by rows and by columns."""

import itertools
from decimal import Decimal

import duckdb
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import keep, records

from mapreduce import InputError, read

COMPRESSIONS = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
PAGE_VERSIONS = ["1.0", "2.0"]
_INTEGERS = ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
_TEXTS = ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]
_FIXED = ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]
# Each type's values, two examples, and its encodings other than PLAIN and a dictionary.
TYPES = {
    pyarrow.bool_(): (st.booleans(), [True, False], ["RLE"]),
    pyarrow.int32(): (st.integers(-(2**31), 2**31 - 1), [-1, 2**31 - 1], _INTEGERS),
    pyarrow.uint64(): (st.integers(0, 2**64 - 1), [0, 2**64 - 1], _INTEGERS),
    pyarrow.timestamp("us"): (st.datetimes(), [0, 10**15 + 1], _INTEGERS),
    pyarrow.float32(): (st.floats(width=32), [0.5, -0.0], ["BYTE_STREAM_SPLIT"]),
    pyarrow.float64(): (st.floats(), [0.1, float("nan")], ["BYTE_STREAM_SPLIT"]),
    pyarrow.string(): (st.text(max_size=9), ["", "north é"], _TEXTS),
    pyarrow.large_string(): (st.text(max_size=9), ["a", "b"], _TEXTS),
    pyarrow.string_view(): (st.text(max_size=20), ["a", "longer than twelve bytes"], _TEXTS),
    pyarrow.binary(): (st.binary(max_size=9), [b"", b"\xff"], _TEXTS),
    pyarrow.binary(2): (st.binary(min_size=2, max_size=2), [b"ab", b"\0\xff"], _FIXED),
    pyarrow.decimal128(20, 2): (st.decimals(-1000, 1000, places=2), [Decimal("-1.25"), Decimal(10**17)], _FIXED),
}
ENCODED_TYPES = [
    (arrow_type, encoding)
    for arrow_type, (_, _, encodings) in TYPES.items()
    for encoding in ["PLAIN", "RLE_DICTIONARY", *encodings]
]


def write_encoded(path, columns, **options):
    """Write pairs of an array and its encoding, and check that pyarrow used those encodings."""
    table = pyarrow.table({f"c{index}": array for index, (array, _) in enumerate(columns)})
    leaves = [f"{field.name}.list.element" if field.type.num_fields else field.name for field in table.schema]
    encodings = dict(zip(leaves, (encoding for _, encoding in columns), strict=True))
    coded = [leaf for leaf in leaves if encodings[leaf] == "RLE_DICTIONARY"]
    others = {leaf: encoding for leaf, encoding in encodings.items() if leaf not in coded}
    pyarrow.parquet.write_table(table, path, use_dictionary=coded, column_encoding=others, **options)
    group = pyarrow.parquet.read_metadata(path).row_group(0)
    for chunk in map(group.column, range(group.num_columns)):
        assert encodings[chunk.path_in_schema] in chunk.encodings or chunk.physical_type == "BOOLEAN"


def assert_read_as_by_pyarrow(path, read_all=list):
    expected = pyarrow.parquet.ParquetFile(path).read()
    expected_rows = list(map(repr, expected.to_pylist()))  # in which NaN equals NaN, and 1 differs from 1.0
    assert list(map(repr, read_all(read.parquet(path)))) == expected_rows
    table = pyarrow.Table.from_batches(read_all(read.columns(read.parquet(path))))
    assert table.schema == expected.schema
    assert list(map(repr, table.to_pylist())) == expected_rows


@pytest.mark.parametrize(("compression", "page_version"), list(itertools.product(COMPRESSIONS, PAGE_VERSIONS)))
def test_every_encoding_of_repetitive_and_mostly_null_columns(tmp_path, compression, page_version):
    columns = []
    for arrow_type, encoding in ENCODED_TYPES:
        first, second = TYPES[arrow_type][1]
        for common in (first, None):
            columns.append((pyarrow.array([second, None] + [common] * 254, arrow_type), encoding))
    write_encoded(tmp_path / "t", columns, compression=compression, data_page_version=page_version)
    assert_read_as_by_pyarrow(tmp_path / "t")


@st.composite
def encoded_columns(draw, rows):
    arrow_type, encoding = draw(st.sampled_from(ENCODED_TYPES))
    cells = TYPES[arrow_type][0] | st.none()
    if arrow_type != pyarrow.string_view() and draw(st.booleans()):
        arrow_type, cells = pyarrow.list_(arrow_type), st.lists(cells, max_size=2) | st.none()
    runs = draw(st.lists(st.tuples(cells, st.sampled_from([1, 2, 300])), min_size=1, max_size=5))
    pattern = itertools.cycle(cell for cell, length in runs for _ in range(length))
    return pyarrow.array(list(itertools.islice(pattern, rows)), arrow_type), encoding


@given(
    columns=st.sampled_from([1, 7, 600]).flatmap(lambda rows: st.lists(encoded_columns(rows), min_size=1, max_size=3)),
    compression=st.sampled_from(COMPRESSIONS),
    data_page_version=st.sampled_from(PAGE_VERSIONS),
    row_group_size=st.sampled_from([250, 1000]),
    data_page_size=st.sampled_from([64, 1 << 20]),
    store_schema=st.booleans(),
)
@pytest.mark.slow
def test_any_columns_in_any_encoding(tmp_path, columns, **options):
    write_encoded(tmp_path / "t", columns, write_batch_size=100, **options)
    assert_read_as_by_pyarrow(tmp_path / "t")


def test_row_groups_whose_encodings_differ(tmp_path):
    texts = "case when i < 2048 then 'same' when i % 2 = 0 then i::varchar end"
    options = "format parquet, parquet_version v2, row_group_size 2048"
    duckdb.sql(f"copy (select {texts} as text from range(6144) numbers(i)) to '{tmp_path}/t' ({options})")
    metadata = pyarrow.parquet.read_metadata(tmp_path / "t")
    assert "RLE_DICTIONARY" in metadata.row_group(0).column(0).encodings
    assert "DELTA_LENGTH_BYTE_ARRAY" in metadata.row_group(1).column(0).encodings
    for shard_size in (1, "1MB"):
        assert_read_as_by_pyarrow(tmp_path / "t", lambda source, size=shard_size: records(source, shard_size=size))


def test_rows_that_pyarrow_drops_are_an_error(tmp_path):
    path = tmp_path / "t"
    pyarrow.parquet.write_table(pyarrow.table({"n": [1, 2, 3]}), path, use_dictionary=False, data_page_version="1.0")
    data_page_header = b"\x2c\x15\x06"  # in Thrift: its first field is the number of values, doubled
    path.write_bytes(path.read_bytes().replace(data_page_header, b"\x2c\x15\x04", 1))
    with pytest.raises(InputError, match="row group 0 has 3 rows, and 2 were read"):
        list(read.parquet(path))


def test_a_valid_file_that_pyarrow_cannot_read_is_not_skipped_as_bad(inline, tmp_path):
    write_encoded(tmp_path / "t", [(pyarrow.array(["a"]).dictionary_encode(), "DELTA_BYTE_ARRAY")])
    for source in (read.parquet(tmp_path / "t"), read.columns(read.parquet(tmp_path / "t"))):
        with pytest.raises(InputError, match="a feature of Parquet that pyarrow cannot read"):
            inline(keep, inputs=source, skip_bad_files=1)
