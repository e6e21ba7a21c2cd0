"""Which folders and files `overwrite="partitions"` replaces, keeps and refuses."""

import datetime
import gzip
import os
import stat
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from partitioned_tables import day, files_in, rows_of, update
from support import keep

import mapreduce
from mapreduce import StorageError, TaskError, emit, emit_to, read, write
from mapreduce._fs.local import LocalStore

FORMATS = ["parquet", "csv", "tsv", "jsonl"]


@pytest.fixture(autouse=True)
def no_syncs(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "table"


ROW = st.fixed_dictionaries(
    {"day": st.sampled_from(["a", "b c", "1", "1.0"]), "shop": st.sampled_from(["x", "y"]), "amount": st.just("v")}
)


@given(
    st.sampled_from(FORMATS),
    st.sampled_from([("day",), ("day", "shop")]),
    st.lists(st.lists(ROW, max_size=3), max_size=3),
)
def test_each_job_replaces_its_partitions_and_keeps_the_others(tmp_path_factory, format, columns, jobs):
    table = tmp_path_factory.mktemp("table") / "table"
    partitions = {}
    for number, rows in enumerate(jobs):
        rows = [row | {"amount": f"job {number}"} for row in rows]
        update(table, rows, format, columns)
        keys = [tuple(row[name] for name in columns) for row in rows]
        partitions |= {key: [row for row, other in zip(rows, keys, strict=True) if other == key] for key in keys}
        expected = [row for rows in partitions.values() for row in rows]
        assert sorted(sorted(row.items()) for row in rows_of(table, format)) == sorted(
            sorted(row.items()) for row in expected
        )
        assert any(table.glob("part-*")) == (not expected)  # the empty part that carries the schema


@pytest.mark.parametrize("format", ["parquet", pytest.param("csv", marks=pytest.mark.slow)])
def test_a_table_in_a_bucket(bucket, s3, format):
    update(f"{bucket}/table", day("mon", "a") + day("tue", "b"), format)
    s3.pipe_file(f"{bucket}/table/day=tue/data_7.{format}", s3.cat_file(f"{bucket}/table/day=tue/part-00000.{format}"))
    paths = update(f"{bucket}/table", day("tue", None) + day("wed", None), format).paths
    assert paths == [f"{bucket}/table/day={name}/part-00000.{format}" for name in ("tue", "wed")]
    assert [row["amount"] or None for row in rows_of(f"{bucket}/table", format)] == ["a", None, None]
    assert len(s3.find(bucket)) == 4


def test_workers_write_the_kept_schema(table):
    update(table, day("mon", 1.5))
    update(table, day("tue", 2), backend="processes")
    assert repr([row["amount"] for row in rows_of(table)]) == "[1.5, 2.0]"


def test_a_partition_with_many_parts_is_replaced_by_one_with_few(table):
    assert len(update(table, day("mon", *range(100)) + day("tue", 1), "csv", part_size=200).paths) > 3
    update(table, day("mon", 7), "csv", compression="gzip")
    assert sorted(files_in(table)) == ["_SUCCESS", "day=mon/part-00000.csv.gz", "day=tue/part-00000.csv"]
    update(table, day("tue", 8), "csv")
    assert rows_of(table, "csv") == day("mon", "7") + day("tue", "8")


def test_a_job_reads_the_table_that_it_updates(inline, table, tmp_path):
    def double_tuesday(row):
        if row["day"] == "tue":
            emit(None, row | {"amount": 2 * row["amount"]})

    update(table, day("mon", 1) + day("tue", 2, 3))
    for _ in range(2):
        sink = write.table(table, "parquet", partition_by="day", overwrite="partitions")
        inline(double_tuesday, inputs=read.parquet(table), output=sink, cache=tmp_path / "cache")
    assert rows_of(table) == day("mon", 1) + day("tue", 8, 12)


def test_cached_tasks_still_tell_their_folders(inline, file, table, tmp_path):
    def job(overwrite):
        sink = write.table(table, "jsonl", partition_by="day", overwrite=overwrite)
        return inline(keep, inputs=source, output=sink, cache=tmp_path / "cache").stats.cached_tasks

    source = read.jsonl(file('{"day": 1}\n'))
    job(True)
    for cached in (0, 1):
        (table / "day=1").rename(table / "day=01")
        assert job("partitions") == cached
        assert sorted(os.listdir(table)) == ["_SUCCESS", "day=01"]
        (table / "day=01").rename(table / "day=1")


def test_one_refused_output_leaves_all_as_they_were(inline, table, tmp_path):
    def job(name, amount):
        def to_each(row):
            for side in sides:
                emit_to(side, None, row)

        sides = {
            "lines": write.table(tmp_path / "lines", "jsonl", partition_by="day", overwrite="partitions"),
            "file": write.table(tmp_path / "last.csv", overwrite=True),
            "table": write.table(table, "parquet", partition_by="day", overwrite="partitions"),
        }
        inline(to_each, inputs=read.items(day(name, amount)), side_outputs=sides)

    job("mon", 1)
    before = files_in(tmp_path)
    with pytest.raises(TaskError, match="do not fit"):
        job("tue", "two")
    assert files_in(tmp_path) == before
    job("tue", 2)
    assert rows_of(table) == rows_of(tmp_path / "lines", "jsonl") == day("mon", 1) + day("tue", 2)


@pytest.mark.parametrize(
    ("value", "spelling", "is_same"),
    [
        ("a b:é", "a b%3aé", True),
        ("NULL", "NULL", True),
        (None, "__HIVE_DEFAULT_PARTITION__", True),
        (1, "01", True),
        (1.0, "1.0", True),
        (1e20, "1.0E20", True),
        (Decimal("1.5"), "1.50", True),
        (float("inf"), "Infinity", True),
        (True, "True", True),
        (datetime.datetime(2024, 3, 1, 10, 0, 0, 120_000), "2024-03-01 10%3A00%3A00.12", True),
        (datetime.datetime(2024, 3, 1, 10, tzinfo=datetime.UTC), "2024-03-01%2011%3A00%3A00%2B01", True),
        (datetime.time(10), "10%3A00%3A00.000000", True),
        ("1", "01", False),
        ("1.1", "1.10", False),
        ("1e1", "10", False),
        ("a b", "a+b", False),
        (None, "NULL", False),
        (2**53 + 1, str(2**53), False),
        (datetime.datetime(2024, 3, 1), "2024-03-01 00%3A00%3A00.000000001", False),
    ],
)
def test_a_folder_is_known_by_its_value(file, table, value, spelling, is_same):
    file("amount\nold\n", f"table/day={spelling}/data_0.csv")
    (path,) = update(table, day(value, "new"), "csv").paths
    assert (path == f"{table}/day={spelling}/part-00000.csv") == is_same
    assert sorted(row["amount"] for row in rows_of(table, "csv")) == (["new"] if is_same else ["new", "old"])


@pytest.mark.parametrize(
    ("existing", "added"),
    [
        ("2024-03-01 10%3A00%3A00", "2024-03-02%2000%3A00%3A00"),
        ("2024-03-01%2010%3A00%3A00%2B00", "2024-03-02%2000%3A00%3A00%2B00%3A00"),
        ("2024-03-01T10%3A00%3A00%2B00%3A00", "2024-03-02T00%3A00%3A00%2B00%3A00"),
    ],
    ids=["Spark", "DuckDB", "ours"],
)
def test_a_new_datetime_is_spelled_like_the_others(file, table, existing, added):
    file("amount\nold\n", f"table/day={existing}/data_0.csv")
    for _ in range(2):
        paths = update(table, day(datetime.datetime(2024, 3, 2, tzinfo=datetime.UTC), "new"), "csv").paths
        assert paths == [f"{table}/day={added}/part-00000.csv"]


def test_all_spellings_of_a_partition_are_replaced_at_every_level(file, table):
    for folder in ("m=01/d=1", "m=1/d=01", "m=01/d=2", "%6D=1/d=1"):
        file('{"n": "old"}\n', f"table/{folder}/data_0.json")
    update(table, [{"m": 1, "d": 1, "n": "new"}, {"m": 1, "d": 3, "n": "new"}], "jsonl", ("m", "d"))
    assert sorted(files_in(table)) == [
        "%6D=1/d=1/part-00000.json",
        "_SUCCESS",
        "m=01/d=2/data_0.json",
        "m=1/d=3/part-00000.json",
    ]


def test_the_bookkeeping_of_other_tools(file, table):
    part = "part-00000-5f0c.c000.csv.gz"
    for name in ("mon", "tue"):
        file(gzip.compress(b'\xef\xbb\xbf"the ""id""",amount\r\n1,old\r\n'), f"table/day={name}/{part}")
        file("crc", f"table/day={name}/.{part}.crc")
    for name in ("_SUCCESS", "._SUCCESS.crc", "_metadata", "._metadata.crc", "day=tue/.notes", "day=zero/empty.csv"):
        file("", f"table/{name}")
    update(table, day("tue", "new"), "csv")
    after = files_in(table)
    assert after.pop("day=tue/part-00000.csv") == b'"the ""id""",amount\n,new\n'
    kept = [f"day=mon/.{part}.crc", f"day=mon/{part}", "day=tue/.notes", "day=zero/empty.csv"]
    assert sorted(after) == ["._SUCCESS.crc", "_SUCCESS", *kept]


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("shop=a/part-00000.csv", "holds 'shop=a', and this job's `partition_by` puts all parts in day=.../"),
        ("day=mon/shop=a/part-00000.csv", "holds 'day=mon/shop=a'"),
        ("part-00000.csv", "holds 'part-00000.csv'"),
        ("day=mon/part-00000.jsonl", "holds 'day=mon/part-00000.jsonl', and this job writes csv"),
        ("day=mon/part-00000.csv.gz", "cannot be read as csv"),
        ("_delta_log/0.json", "Delta Lake"),
        ("_PUBLISHING", "did not finish"),
    ],
)
def test_what_is_no_such_table_is_refused_before_any_work(inline, file, table, name, problem):
    file("day,amount\nmon,1\n", f"table/{name}")
    sink = write.table(table, "csv", partition_by="day", overwrite="partitions")
    with pytest.raises(StorageError, match=problem):
        inline(lambda item: 1 / 0, inputs=read.items([1]), output=sink)
    assert list(files_in(table)) == [name]


@pytest.mark.parametrize("name", ["notes.txt", "more/data.csv", "_PUBLISHING"])
def test_a_partition_that_holds_something_else_is_not_replaced(file, table, name):
    update(table, day("mon", 1) + day("tue", 2), "csv")
    file("mine", f"table/day=mon/{name}")
    before = files_in(table)
    with pytest.raises(StorageError, match=r"cannot replace partitions.*day=mon"):
        update(table, day("mon", 3), "csv")
    assert files_in(table) == before


def test_a_link_is_kept_but_not_replaced(file, table, tmp_path):
    file("amount\n1\n", "archive/data.csv")
    table.mkdir()
    (table / "day=mon").symlink_to(tmp_path / "archive")
    update(table, day("tue", 2), "csv")
    with pytest.raises(StorageError, match="day=mon is a symbolic link"):
        update(table, day("mon", 3), "csv")
    assert rows_of(table, "csv") == day("mon", "1") + day("tue", "2")


def test_a_file_system_that_ignores_case_does_not_cost_a_partition(table, monkeypatch):
    update(table, day("mon", 1), "csv")
    monkeypatch.setattr(os.path, "lexists", lambda path, real=os.path.lexists: real(path.replace("=MON", "=mon")))
    with pytest.raises(StorageError, match="differs only in case"):
        update(table, day("MON", 2), "csv")


def test_a_new_partition_is_no_more_open_than_the_others(table):
    os.chmod(update(table, day("mon", 1), "csv").paths[0], 0o600)
    assert stat.S_IMODE(os.stat(update(table, day("tue", 1), "csv").paths[0]).st_mode) == 0o600


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_the_file_operations_do_not_depend_on_the_size_of_the_table(tmp_path, monkeypatch, format):
    def operations(size):
        table = tmp_path / str(size) / "table"
        rows = [{"day": n // size, "shop": n % size, "amount": 0.5} for n in range(size * size)]
        update(table, rows, format, ("day", "shop"))
        calls = []
        with monkeypatch.context() as patch:
            for name in ("open", "stat", "lstat", "scandir", "listdir", "replace", "unlink", "mkdir", "access"):
                patch.setattr(os, name, counting(getattr(os, name), calls))
            update(table, [{"day": n, "shop": 0, "amount": 1} for n in (0, size)], format, ("day", "shop"))
        return sorted(name for name, path in calls if str(table) in path)

    def counting(function, calls):
        return lambda path, *rest, **options: (
            calls.append((function.__name__, str(path))) or function(path, *rest, **options)
        )

    small = operations(2)
    assert small == operations(9) and "scandir" in small


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_job_adapts_to_a_table_that_is_created_while_it_writes(table, monkeypatch, format):
    def create_first(publishers, publish=write._publish.publish):
        monkeypatch.setattr(write._publish, "publish", publish)
        update(table, [{"note": "x", "extra": "y", "amount": 0.5, "day": "mon"}], format, **options)
        return publish(publishers)

    options = {"compression": "gzip"}
    notes = ["", None, 'a,"b"\nc', "é"]
    rows = [{"day": "tue", "amount": 2, "note": note} for note in notes]
    monkeypatch.setattr(write._publish, "publish", create_first)
    (raced,) = update(table, rows, format, **options).paths
    (later,) = update(table, [row | {"day": "wed"} for row in rows], format, **options).paths
    if format == "csv":
        with gzip.open(raced) as first, gzip.open(later) as second:
            assert first.read().replace(b"tue", b"wed") == second.read()
    else:
        expected = [{"note": note, "extra": None, "amount": 2.0} for note in notes]
        assert repr(rows_of(raced)) == repr(rows_of(later)) == repr(expected)


def test_rows_that_do_not_fit_a_table_that_is_created_meanwhile_are_refused(table, monkeypatch):
    def create_first(publishers, publish=write._publish.publish):
        monkeypatch.setattr(write._publish, "publish", publish)
        update(table, day("mon", 1))
        return publish(publishers)

    monkeypatch.setattr(write._publish, "publish", create_first)
    with pytest.raises(TaskError, match=r"amount is int64 in the schema, which cannot hold 0\.5"):
        update(table, day("tue", 0.5))
    assert sorted(files_in(table.parent)) == ["table/_SUCCESS", "table/day=mon/part-00000.parquet"]


@pytest.mark.parametrize("has_marker", [True, False])
@pytest.mark.parametrize("below", ["", "/year=1"])
def test_a_listing_starts_again_if_the_table_is_updated_meanwhile(table, monkeypatch, has_marker, below):
    def rows(*days):
        return [{"year": 1, "day": name, "amount": len(days)} for name in days]

    def update_first(store, directory, deep, entries=LocalStore.entries):
        if directory.name == "day=mon":
            monkeypatch.setattr(LocalStore, "entries", entries)
            update(table, rows("mon", "tue"), "jsonl", ("year", "day"))
        return entries(store, directory, deep)

    update(table, rows("mon"), "jsonl", ("year", "day"))
    os.utime(table / "_SUCCESS", (0, 0))
    if not has_marker:
        (table / "_SUCCESS").unlink()
    monkeypatch.setattr(LocalStore, "entries", update_first)
    assert rows_of(f"{table}{below}", "jsonl") == rows("mon", "tue")


def test_a_store_that_will_not_say_whether_a_marker_exists(file, table, monkeypatch):
    def version_of(store, location, real=LocalStore.version_of):
        if not os.path.exists(location):
            raise PermissionError("Forbidden")
        return real(store, location)

    file("amount\n1\n", "table/day=mon/data_0.csv")
    monkeypatch.setattr(LocalStore, "version_of", version_of)
    assert (rows_of(table, "csv"), rows_of(table / "day=mon", "csv")) == (day("mon", "1"), [{"amount": "1"}])


def test_the_option_needs_partition_by():
    for make in (write.tsv, write.parquet, lambda path, **options: write.table(path, "csv", **options)):
        with pytest.raises(ValueError, match="needs a table with `partition_by`"):
            make("out", overwrite="partitions")
    with pytest.raises(TypeError, match="not 'partition'"):
        write.table("out", "csv", partition_by="day", overwrite="partition")


@pytest.mark.parametrize("part", ["part-00000.csv", "data_0.csv"])
def test_the_error_for_an_existing_table_advises_the_option(file, table, part):
    file("", "table/_SUCCESS"), file("amount\n1\n", f"table/day=mon/{part}")
    with pytest.raises(mapreduce.StorageError, match='`overwrite="partitions"` replaces only the partitions'):
        update(table, day("tue", 2), "csv", overwrite=False)
