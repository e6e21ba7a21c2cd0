"""A column that is read has one type, and all of its values, or it is refused."""

import datetime
from decimal import Decimal

import numpy
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from support import keep, records

from mapreduce import InputError, TaskError, emit_many, read, run, write
from mapreduce._types import nanos

DAY = datetime.date(2024, 3, 1)
LAST_DAY = datetime.datetime(9999, 12, 31)
NANOSECONDS = pyarrow.timestamp("ns")
AS_SPARK = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def parquet(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table(columns), path, **options)
    return path


def table_of(source, **options):
    return pyarrow.Table.from_batches(records(read.columns(source), **options))


def united(directory, *arrays):
    """Read one column that has a different type in each file."""
    paths = [parquet(directory / str(number), {"x": array}) for number, array in enumerate(arrays)]
    table = table_of(read.parquet(paths))
    table.validate(full=True)
    return table["x"]


def time_at(nanoseconds):
    return nanos.from_numpy(numpy.datetime64(nanoseconds, "ns"))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["01234", "1234"], ["01234", "1234"]),
        (["-0", "0"], ["-0", "0"]),
        (["-7", "0", "1234"], [-7, 0, 1234]),
        (["1", "2147483648"], ["1", "2147483648"]),
    ],
)
def test_folders_are_ints_only_in_an_ints_own_spelling(file, tmp_path, texts, values):
    for text in texts:
        file("n\n1\n", f"csv/zip={text}/a")
        file('{"n": 1}', f"jsonl/zip={text}/a")
        parquet(tmp_path / f"parquet/zip={text}/a", {"n": [1]})
    for source in (read.csv(tmp_path / "csv"), read.jsonl(tmp_path / "jsonl"), read.parquet(tmp_path / "parquet")):
        assert [row["zip"] for row in source] == table_of(source)["zip"].to_pylist() == values


@pytest.mark.parametrize(
    ("ours", "theirs", "values"),
    [
        (DAY, "2024-03-02", [DAY, datetime.date(2024, 3, 2)]),
        (DAY, "2024-02-29", [datetime.date(2024, 2, 29), DAY]),
        (DAY, "__HIVE_DEFAULT_PARTITION__", [DAY, None]),
        (DAY, "unknown", ["2024-03-01", "unknown"]),
        ("1", "2", ["1", "2"]),
        (1234, "01234", ["01234", "1234"]),
        (2**40, "2", [2**40, 2]),
        (False, "true", [False, True]),
        (datetime.datetime(2024, 3, 1), "2024-03-02T00:00Z", ["2024-03-01T00:00:00", "2024-03-02T00:00Z"]),
    ],
)
def test_a_folder_from_another_writer_has_the_tables_type(inline, tmp_path, ours, theirs, values):
    sink = write.table(tmp_path / "t", "parquet", partition_by="day")
    inline(keep, inputs=read.items([{"day": ours, "n": 1}]), output=sink)
    parquet(tmp_path / f"t/day={theirs}/data_0.parquet", {"n": [2]})
    source = read.parquet(tmp_path / "t")
    assert repr([row["day"] for row in records(source)]) == repr(table_of(source)["day"].to_pylist()) == repr(values)


def test_folders_with_nanoseconds_and_large_ints_as_columns(inline, tmp_path):
    rows = [{"n": 1, "at": time_at(1), "id": 2**64 - 1}]
    inline(keep, inputs=read.items(rows), output=write.table(tmp_path / "t", "parquet", partition_by=["at", "id"]))
    assert list(read.items(table_of(read.parquet(tmp_path / "t")))) == rows


def test_a_folder_has_the_type_of_the_column_that_other_files_keep(tmp_path):
    parquet(tmp_path / "day=2024-03-01/a", {"n": [1], "day": [DAY]})
    parquet(tmp_path / "day=2024-03-02/a", {"n": [2]})
    assert [row["day"] for row in read.parquet(tmp_path)] == [DAY, datetime.date(2024, 3, 2)]


def test_a_bad_file_in_a_folder_can_still_be_skipped(file, tmp_path):
    file("not Parquet", "t/k=1/a")
    parquet(tmp_path / "t/k=2/a", {"n": [1]})
    assert records(read.parquet(tmp_path / "t"), skip_bad_files=1) == [{"n": 1, "k": 2}]


def test_a_repeated_column_name_is_refused_unless_it_is_left_out(tmp_path):
    flat = pyarrow.table([[1], [2], [3]], names=["a", "a", "b"])
    nested = {"s": pyarrow.StructArray.from_arrays([[1], [2]], names=["a", "a"]), "b": [3]}
    for columns, name in ((flat, "'a'"), (nested, "'s.a'")):
        path = parquet(tmp_path / "t", columns)
        for source in (read.parquet(path), read.columns(read.parquet(path))):
            with pytest.raises(InputError, match=f"two columns named {name}.*`columns`"):
                records(source, skip_bad_files=1)
        assert records(read.parquet(path, ["b"])) == [{"b": 3}]
        with pytest.raises(ValueError, match=f"two columns named {name}"):
            list(read.items(pyarrow.table(columns)))
    with pytest.raises(TaskError, match="two columns named 'a'"):
        emitted(flat)


def test_a_dot_in_a_name_does_not_make_it_nested(tmp_path):
    path = parquet(tmp_path / "t", {"user.id": [1], "n": [2]})
    assert records(read.parquet(path, ["user.id"])) == [{"user.id": 1}]
    for source in (read.parquet(path, ["user", "n"]), read.columns(read.parquet(path, ["user"]))):
        with pytest.raises(InputError, match=r"no column 'user'; it has user\.id"):
            records(source)


NESTINGS = {
    "flat": lambda array: array,
    "list": lambda array: pyarrow.ListArray.from_arrays([0, 1], array),
    "struct": lambda array: pyarrow.StructArray.from_arrays([array], ["a"]),
    "map": lambda array: pyarrow.MapArray.from_arrays([0, 1], ["key"], array),
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_types_are_united_alike_at_any_depth(tmp_path, nest):
    decimal = pyarrow.array([Decimal("12345678901234567.89")])
    with pytest.raises(InputError, match=r"the column x\S* holds both decimals and floats"):
        united(tmp_path, nest(decimal), nest(pyarrow.array([0.5])))
    for pair in [
        (decimal, pyarrow.array([2**62])),
        (pyarrow.array(["a"]), pyarrow.array(["b"], pyarrow.string_view())),
        (pyarrow.array([b"a"], pyarrow.large_binary()), pyarrow.array([b"b"], pyarrow.binary_view())),
        (pyarrow.array(["a"]).dictionary_encode(), pyarrow.array(["b"])),
        (
            pyarrow.array([1], pyarrow.timestamp("ms", "Europe/Oslo")),
            pyarrow.array([1], pyarrow.timestamp("us", "UTC")),
        ),
    ]:
        arrays = list(map(nest, pair))
        assert united(tmp_path, *arrays).to_pylist() == [array[0].as_py() for array in arrays]


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_a_list_view_beside_a_list(tmp_path, nest):
    view = pyarrow.array([[1, 2]], pyarrow.list_view(pyarrow.int8()))
    arrays = [nest(view), nest(pyarrow.array([[3]])), nest(pyarrow.nulls(1, view.type))]
    try:
        parquet(tmp_path / "t", {"x": view})
    except NotImplementedError:
        pytest.skip("this pyarrow has no list views in Parquet")
    assert united(tmp_path, *arrays).to_pylist() == [array[0].as_py() for array in arrays]


@pytest.mark.parametrize("files", [1, 2])
def test_int96_columns_have_nanoseconds_in_every_shard_if_any_time_needs_them(tmp_path, files):
    counts = [0, 1000, None, -1001]
    columns = {
        "fine": pyarrow.array(counts, NANOSECONDS),
        "nested": pyarrow.array(
            [{"at": [count]} for count in counts], pyarrow.struct({"at": pyarrow.list_(NANOSECONDS)})
        ),
        "far": [LAST_DAY] * 4,
    }
    table, rows = pyarrow.table(columns), 4 // files
    for number in range(files):
        parquet(tmp_path / str(number), table.slice(number * rows, rows), row_group_size=1, **AS_SPARK)
    assert table_of(read.parquet(tmp_path), shard_size=1) == table
    assert table_of(read.parquet(tmp_path, ["nested.at"])) == table.select(["nested"])
    times = [None if count is None else time_at(count) for count in counts]
    assert records(read.parquet(tmp_path)) == [{"fine": at, "nested": {"at": [at]}, "far": LAST_DAY} for at in times]


def test_int96_times_that_no_arrow_type_holds_are_read_as_rows_only(tmp_path):
    both = pyarrow.StructArray.from_arrays([pyarrow.array([1], NANOSECONDS), pyarrow.array([LAST_DAY])], ["a", "b"])
    source = read.parquet(parquet(tmp_path / "t", {"at": both}, **AS_SPARK))
    assert records(source) == [{"at": {"a": time_at(1), "b": LAST_DAY}}]
    with pytest.raises(InputError, match=r"'at' has times with nanoseconds.*as rows"):
        table_of(source)
    paths = [parquet(tmp_path / name, {"at": both.field(name)}, **AS_SPARK) for name in "ab"]
    with pytest.raises(InputError, match=r"does not fit timestamp\[ns\].*as rows"):
        table_of(read.parquet(paths))


@pytest.mark.parametrize("count", [1, 3, 4, 9])
def test_columns_of_a_head_are_the_first_rows_of_the_columns(file, tmp_path, count):
    small = pyarrow.array([1, 2, 3], pyarrow.int8())
    parquet(tmp_path / "parquet/a", {"n": small, "x": small.cast("float32")}, row_group_size=2)
    parquet(tmp_path / "parquet/b", {"n": small.cast("int16"), "late": ["a", "b", "c"]})
    file("n,x\n,a\n2,b\n3,c\n", "csv/a")
    file("n,late\n4,d\n5,e\n", "csv/b")
    for source in (read.parquet(tmp_path / "parquet"), read.csv(tmp_path / "csv", types={"n": int})):
        expected = table_of(source).slice(0, count)
        assert table_of(read.head(source, count)) == table_of(read.head(read.head(source, 20), count)) == expected
        assert pyarrow.Table.from_batches(read.columns(read.head(source, count))) == expected


def test_a_bad_row_past_the_head_is_not_reported(inline, file):
    source = read.columns(read.head(read.csv(file("n\n1\nbad\n2\nworse\n3\n"), types={"n": int}), 2))
    result = inline(lambda batch: emit_many(batch["n"], 0), inputs=source, skip_bad_records=1)
    assert (list(result), [skip.line for skip in result.skipped]) == ([(1, 0), (2, 0)], [3])


def test_an_index_is_never_lost():
    frame = pandas.DataFrame({"id": [1, 2], "index": [3, 4]})
    for index in (pandas.Index([7, 8], name="id"), pandas.Index(["a", "b"])):
        with pytest.raises(ValueError, match=r"index and one of whose columns are both named.*rename_axis"):
            list(read.items(frame.set_axis(index)))
    with pytest.raises(ValueError, match="two columns named 'k'"):
        list(read.items(frame.set_axis(pandas.MultiIndex.from_tuples([(1, 2), (3, 4)], names=["k", "k"]))))
    assert list(read.items(frame.set_index("id", drop=False))) == frame.to_dict("records")
    stacked = pandas.concat({"a": frame[:1], "b": frame[1:]})
    assert list(read.items(stacked)) == [{"level_0": "a", "id": 1, "index": 3}, {"level_0": "b", "id": 2, "index": 4}]


def emitted(column):
    return [value for _, value in run(lambda _: emit_many(0, column), inputs=read.items([0]), backend="inline")]


def test_chunks_with_different_dictionaries():
    words = [[f"{letter}{number}" for number in range(100)] for letter in "ab"] + [[], ["c", None]]
    chunks = [
        pyarrow.DictionaryArray.from_arrays(pyarrow.array(range(len(some)), "int8"), pyarrow.array(some, "string"))
        for some in words
    ]
    column = pyarrow.chunked_array(chunks)
    table = pyarrow.table({"word": column, "n": pyarrow.chunked_array([range(7), range(7, len(column))])})
    assert emitted(column) == column.to_pylist()
    assert emitted(table) == list(read.items(table)) == table.to_pylist()


def test_nanoseconds_in_every_kind_of_array():
    times = pyarrow.array([1, 1002, None], NANOSECONDS)
    first, second = time_at(1), time_at(1002)
    mask = pyarrow.array([False, False, True])
    cases = [
        (
            pyarrow.ListViewArray.from_arrays([1, 0, 0], [2, 2, 1], times, mask=mask),
            [[second, None], [first, second], None],
        ),
        (pyarrow.LargeListViewArray.from_arrays([1, 0], [1, 0], times), [[second], []]),
        (
            pyarrow.ListArray.from_arrays([0, 1, 2, 3], times, mask=pyarrow.array([False, True, False])),
            [[first], None, [None]],
        ),
        (pyarrow.FixedSizeListArray.from_arrays(times, 1, mask=mask), [[first], [second], None]),
        (
            pyarrow.MapArray.from_arrays([0, 1, 3], ["a", "b", "c"], times),
            [[("a", first)], [("b", second), ("c", None)]],
        ),
        (times.dictionary_encode(), [first, second, None]),
        (pyarrow.RunEndEncodedArray.from_arrays([2, 3, 4], times), [first, first, second, None]),
        (
            pyarrow.UnionArray.from_sparse(pyarrow.array([1, 0, 0], "int8"), [times, pyarrow.array("abc")]),
            ["a", second, None],
        ),
    ]
    for array, expected in cases:
        for start in (0, 1):
            assert repr(emitted(array[start:])) == repr(expected[start:])
            assert repr([row["x"] for row in read.items(pyarrow.table({"x": array[start:]}))]) == repr(expected[start:])
