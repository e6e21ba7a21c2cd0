"""Each shortcut of a reader gives what the plain way does."""

import datetime
import io
import subprocess
import sys
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import context, emit, read, run
from mapreduce._native import loops
from mapreduce._types.schema import parse_schema
from mapreduce.errors import TaskError
from mapreduce.read._checked_rows import UNFIT_ERRORS, checked_row, checked_rows
from mapreduce.read._frame_columns import FrameColumns
from mapreduce.read._parquet.footer import read_footer

_ZONE = datetime.timezone(datetime.timedelta(hours=1))
_ALIKE = [
    [None, 1, 300, 2**63],
    [None, 0.5, 0.1, 2, 2**53 + 1],
    [None, "1", "", "2024-02-29", "\ud800"],
    [True, False, 1],
    [datetime.date.max, datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 1, tzinfo=_ZONE)],
    [Decimal("1.50"), Decimal("NaN")],
    [[], [1, None], ["\ud800"], [(1, 2)], {"x": [1.5]}, {"\ud800": 1}, {1: {2}}],
]
_TYPES = [None, int, float, str, bool, Decimal, datetime.date, list[float], pyarrow.int8(), pyarrow.float32()]


@settings(max_examples=10 * settings().max_examples)
@given(
    st.sampled_from(_ALIKE).flatmap(lambda cells: st.lists(st.sampled_from(cells), min_size=1, max_size=3)),
    st.sampled_from(_TYPES),
)
def test_rows_that_are_checked_at_once_equal_those_checked_one_by_one(cells, declared_type):
    declared = {} if declared_type is None else parse_schema({"a": declared_type})
    records = [{"a": cell, "b": 1} for cell in cells]
    try:
        expected = [checked_row(record, declared) for record in records]
    except UNFIT_ERRORS:
        expected = None
    rows = checked_rows(records, declared)
    if rows is not None or declared:  # without a schema, values that would change are left to `checked_row`
        assert repr(rows) == repr(expected)


@pytest.mark.parametrize(("rows", "group_size"), [(0, 1), (5, 2), (400, 20), (300, 300)])
def test_the_footer_is_read_as_pyarrow_reads_it(rows, group_size):
    file = io.BytesIO()
    table = pyarrow.table({"a": pyarrow.array(range(rows), "int64"), "b": [{"c": ["x"]}] * rows, "d": [0.5] * rows})
    pyarrow.parquet.write_table(table, file, row_group_size=group_size, write_page_index=True)
    metadata = pyarrow.parquet.read_metadata(file)
    footer = read_footer(file)
    assert footer.row_group_sizes == [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)]
    assert footer.key_values == metadata.metadata
    assert footer.names >= {b"a", b"b", b"d"}


def test_a_damaged_footer_is_read_or_is_left_to_pyarrow():
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"a": [1, 2]}), file, store_schema=False)
    data = file.getvalue()
    damaged = [data[:at] + bytes([byte]) + data[at + 1 :] for at in range(len(data)) for byte in (0, 0x19, 0xFC)]
    footers = [read_footer(io.BytesIO(each)) for each in damaged]
    assert None in footers
    assert all(size >= 0 for footer in filter(None, footers) for size in footer.row_group_sizes)


@pytest.mark.skipif(not loops.COMPILED, reason="pyarrow's own conversion imports them")
def test_reading_parquet_imports_no_more_than_it_needs(tmp_path):
    columns = {
        "zoned": pyarrow.array([1, 2], pyarrow.timestamp("ns", "Europe/Berlin")),
        "nested": [[{"day": datetime.date.max, "amount": Decimal("1.5"), "time": datetime.time(1)}]] * 2,
        "text": ["a", None],
    }
    (tmp_path / "year=1").mkdir()
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "year=1" / "f.parquet", row_group_size=1)
    program = (
        "import sys; from mapreduce import emit, read, run\n"
        "def loaded(row): emit(len(row), [name for name in ('pandas', 'pyarrow.compute') if name in sys.modules])\n"
        "print(list(run(loaded, inputs=read.parquet('.'), n_mappers=2)), 'pyarrow' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert output.stdout == "[(4, []), (4, [])] False\n"


class Numbers(read.Source):
    def __init__(self, container):
        self.container = container

    def shards(self):
        return [200]

    def records(self, shard):
        return self.container(range(shard))


@pytest.mark.parametrize("size", [1, 3, 64, 100])
def test_lists_of_records_have_the_same_places_however_they_are_read(size):
    def note(numbers):
        emit(context().position, numbers)
        if 130 in numbers:
            raise ValueError("bad")

    def outcome(container):
        result = run(note, inputs=read.batches(Numbers(container), size), backend="inline", skip_bad_records=1)
        return list(result), list(result.skipped)

    assert outcome(list) == outcome(iter)


def test_a_record_in_a_list_is_named_by_its_number():
    with pytest.raises(TaskError, match="record 131 of shard 200"):
        run(lambda n: emit(None, 1 / (n - 130)), inputs=Numbers(tuple), backend="inline")


@pytest.mark.parametrize("rows", [3, 1000])
def test_a_frame_of_few_chunks_is_still_shared_evenly(rows):
    source = FrameColumns(pyarrow.table({"n": range(rows)}))
    result = run(lambda row: emit(context().task, row["n"]), inputs=source, backend="inline", n_mappers=2)
    assert [number for _, number in result] == list(range(rows))
    assert len({task for task, _ in result}) == min(rows, 8)


class OneDict(read.Source):
    """Yields the same dict again and again, changed."""

    def shards(self):
        return [2500]

    def records(self, shard):
        row = {}
        for row["n"] in range(shard):
            yield row
        if self.fails:
            raise KeyError("the end")

    fails = False


def test_a_generator_is_read_one_record_at_a_time():
    def note(row):
        if row["n"] == 1500:
            raise ValueError("bad")
        emit(context().position[2], row["n"])

    result = run(note, inputs=OneDict(), backend="inline", skip_bad_records=1)
    assert list(result) == [(n + 1, n) for n in range(2500) if n != 1500]
    [skipped] = result.skipped
    assert "record 1501 of shard 2500" in skipped and "{'n': 1500}" in skipped
    assert result.stats.records == 2500


def test_an_error_in_a_generator_is_the_sources_and_is_never_skipped():
    source = OneDict()
    source.fails = True
    with pytest.raises(TaskError, match=r"^OneDict.records\(2500\) failed: KeyError"):
        run(lambda row: None, inputs=source, backend="inline", skip_bad_records=9)


def test_a_map_may_turn_out_to_be_async_in_the_middle_of_a_generator():
    async def later(number):
        emit(context().position[2], number)

    def mapper(number):
        return later(number) if number >= 50 else emit(context().position[2], number)

    result = run(mapper, inputs=Numbers(iter), backend="inline")
    assert list(result) == [(n + 1, n) for n in range(200)]
    assert result.stats.records == 200
