"""The rules of single steps and actions, the plans that they get, and the errors that they give."""

import asyncio
import itertools
import threading
from collections import namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial

import duckdb
import polars
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_dataset import Desc, sorted_by

import mapreduce
from mapreduce import Dataset, TaskError, agg, context, desc, read, write
from mapreduce._dataset import blocks, chain, positions
from mapreduce._encoding.class_table import ClassTable
from mapreduce._native import fallback, loops

inline = partial(Dataset, backend="inline", n_mappers=2)


def of(rows, **options):
    return inline(read.items(rows), **options)


def jobs_in(dataset):
    return dataset.explain().count("\njob ") + 1


@pytest.fixture
def table(tmp_path):
    """A Parquet file of 2,000 rows, in which the column `n` counts from 0."""
    numbers = range(2000)
    columns = {"n": numbers, "k": [n % 7 for n in numbers], "s": [f"s{n % 3}" for n in numbers]}
    columns |= {"small": pyarrow.array([n % 100 for n in numbers], "int8"), "tags": [[n] for n in numbers]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "table.parquet", 1000)
    return read.parquet(tmp_path / "table.parquet")


@pytest.fixture
def no_rows_made(monkeypatch):
    """Fail if a chain takes a row by itself."""

    def refuse(self, code, start=0):
        return lambda *rows: pytest.fail(f"{rows} were made")

    monkeypatch.setattr(chain.Chain, "fuse_into", refuse)


# Plans


def test_steps_fuse_into_the_map_or_the_reduce_before_them(table):
    top = (
        inline(table)
        .filter(lambda row: row["n"] > 5)
        .group_by("k")
        .agg(total=agg.sum("n"))
        .map(dict)
        .sort(desc("total"))
        .select("k")
        .limit(2)
    )
    line = top._node.inputs[0].inputs[0].inputs[0].inputs[0].inputs[0].step.function.call.__code__.co_firstlineno
    assert top.explain().splitlines() == [
        "job 1",
        f"  read {table!r}, using k, n",
        f"    filter(lambda at test_dataset_steps.py:{line})",
        "  shuffle for group_by('k').agg(total)",
        "    map(dict)",
        "  store the rows",
        "job 2",
        "  read the rows of job 1",
        "  shuffle for sort(desc('total')).limit(2)",
        "  store the rows",
        "job 3",
        "  read the first 2 of the rows of job 2",
        "    select('k')",
        "  store the rows",
    ]
    assert list(top) == [{"k": 4}, {"k": 3}]


def test_a_step_changes_no_dataset_and_repr_runs_nothing():
    numbers = Dataset("missing.txt")
    assert repr(numbers.map(int).limit(3)) == "<Dataset: read <Lines source of missing.txt>\n  map(int)\n  limit(3)>"
    assert repr(numbers) == "<Dataset: read <Lines source of missing.txt>>"


def test_a_long_chain_is_one_job():
    numbers = of([0])
    for _ in range(300):
        numbers = numbers.flat_map(lambda n: [n + 1]).filter(bool)
    assert (jobs_in(numbers), list(numbers)) == (1, [300])


def test_a_shared_iterator_is_read_once():
    numbers = inline(read.items(iter(range(3))))
    assert list(numbers.concat(numbers.map(str))) == [0, 1, 2, "0", "1", "2"]


def test_only_the_needed_columns_are_read_through_a_join(table):
    names = of([{"k": 1, "name": "one"}]).select("k", "name")
    assert "using k, n, name" in inline(table).join(names, "k").select("n", "name").explain()


# Columns

STEPS_ON_COLUMNS = {
    "select": lambda rows: rows.select("n", text="s"),
    "filter and assign": lambda rows: rows.filter(lambda row: row["k"]).assign(twice=lambda row: 2 * row["n"]),
    "sort": lambda rows: rows.sort(desc("k"), "s"),
    "top": lambda rows: rows.sort(desc("k")).limit(300),
    "limit": lambda rows: rows.limit(1500),
    "groups": lambda rows: rows.group_by("k", "s").agg(n=agg.count(), middle=agg.median("n")),
    "join": lambda rows: rows.select("n", "k").join(rows.select(n="n", text="s"), "n", "full"),
    "broadcast": lambda rows: rows.join(rows.select("n", text="s"), "n", "left", broadcast=True),
}


@pytest.mark.skipif(not loops.COMPILED, reason="the fallback takes rows from a merger one at a time")
@pytest.mark.parametrize("name", STEPS_ON_COLUMNS)
def test_steps_that_name_fields_make_no_rows(name, table, tmp_path, request, monkeypatch):
    expected = list(STEPS_ON_COLUMNS[name](of(list(table))))
    request.getfixturevalue("no_rows_made")
    monkeypatch.setattr(blocks, "FEWEST_ROWS", 1)
    STEPS_ON_COLUMNS[name](inline(table, n_mappers=1)).write(tmp_path / "out.parquet")
    assert list(read.parquet(tmp_path / "out.parquet")) == expected


def test_a_column_that_passes_through_keeps_its_type(table, tmp_path):
    inline(table).assign(twice=lambda row: 2 * row["n"]).write(tmp_path / "out.parquet")
    assert pyarrow.parquet.read_schema(tmp_path / "out.parquet").field("small").type == pyarrow.int8()


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_function_on_columns_knows_its_row(form, table, tmp_path):
    inline(table).select("n", "k").write(tmp_path / f"in.{form}")
    source = read.csv(tmp_path / "in.csv", types="infer") if form == "csv" else read.parquet(tmp_path / "in.parquet")
    rows = inline(source, n_mappers=1, shard_size="1MB").filter(lambda row: row["k"])
    by_columns = rows.assign(at=lambda row: context().position)
    assert list(by_columns) == list(rows.map(dict).assign(at=lambda row: context().position))

    place = "line 1502" if form == "csv" else "row 1501"
    with pytest.raises(TaskError, match=rf"the step assign\(x=lambda at .*\) failed on .*in.{form}, {place}: Zero"):
        list(rows.assign(x=lambda row: 1 / (row["n"] - 1500)))
    with pytest.raises(TaskError, match=rf"the step group_by\('k'\).agg\(x\) failed on .*, {place}: .*agg.sum"):
        list(rows.assign(x=lambda row: "text" if row["n"] == 1500 else 1).group_by("k").agg(x=agg.sum("x")))
    with pytest.raises(TaskError, match=rf"the step sort\('x'\) failed on .*, {place}: .*type list"):
        list(rows.assign(x=lambda row: [] if row["n"] == 1500 else 1).sort("x"))


def test_count_of_parquet_reads_only_footers(table, monkeypatch):
    monkeypatch.setattr(type(table), "_read", None)
    assert inline(table).count() == 2000


# Sorting

VALUES = st.one_of(st.none(), st.integers(), st.floats(), st.text("a\0\xffé", max_size=3), st.dates())


@given(st.lists(st.tuples(VALUES, VALUES), max_size=12), st.tuples(st.booleans(), st.booleans()))
def test_sort_keys_order_values_in_either_direction(rows, descending):
    expected = sorted_by(rows, [Desc(index) if flag else index for index, flag in enumerate(descending)])
    for module in (loops, fallback):
        codec = module.Codec(ClassTable())
        keys = [module.sort_key(row, descending, codec) for row in rows]
        assert repr([rows[index] for index in sorted(range(len(rows)), key=keys.__getitem__)]) == repr(expected)
        columns = [[row[index] for row in rows] for index in (0, 1)]
        assert module.sort_keys_of_columns(columns, descending, len(rows), codec) == keys


def test_sort_and_distinct_take_whole_values():
    assert list(of([2, None, 1, 2]).sort()) == [1, 2, 2, None]
    rows = [{"a": [1], "b": 2}, {"b": 2, "a": [1]}, {"a": (1,), "b": 2}, {1: 1, "a": 1}, {"a": 1, 1: 1}]
    assert list(of(rows).distinct()) == [rows[0], rows[2], rows[3]]


def test_a_shuffle_depends_on_its_seed():
    first, again, other = (list(of(range(50), n_mappers=n).shuffle(seed)) for n, seed in ((1, 1), (3, 1), (1, 2)))
    assert first == again != other
    assert first != sorted(first) == list(range(50))


# Other kinds of row

Point = namedtuple("Point", "x y")


@dataclass
class Box:
    x: int
    y: int


@pytest.mark.parametrize("kind", [Point, Box])
def test_fields_may_be_attributes(kind):
    rows = of([kind(2, 1), kind(1, 5), kind(2, 1)])
    assert list(rows.distinct().sort("x")) == [kind(1, 5), kind(2, 1)]
    assert list(rows.group_by("x").agg(y=agg.sum("y"))) == [{"x": 1, "y": 5}, {"x": 2, "y": 2}]
    assert rows.assign(z=lambda row: row.x).join(of([{"x": 1, "w": 0}]), "x").head() == [
        {"x": 1, "y": 5, "z": 1, "w": 0}
    ]


def test_a_tuple_has_fields_by_index():
    assert list(of([("a", 1), ("a", 2)]).group_by(name=0).agg(n=agg.sum(1))) == [{"name": "a", "n": 3}]


def test_a_dataset_reads_a_result_and_a_frame():
    result = mapreduce.run(lambda n: [(n, n * n)], inputs=read.items([2]), backend="inline")
    assert list(inline(result)) == [(2, 4)]
    assert list(inline(polars.DataFrame({"a": [1]}))) == [{"a": 1}]


def test_a_job_reads_a_dataset():
    result = mapreduce.run(lambda n: [("sum", n)], sum, inputs=of([1, 2, 3]).limit(2), backend="inline")
    assert dict(result) == {"sum": 3}


# Joins


@pytest.mark.parametrize("broadcast", [False, True])
def test_a_join_refuses_keys_that_cannot_be_equal_and_fields_that_clash(broadcast, table):
    rows = inline(table, skip_bad_records=5000)
    with pytest.raises(TaskError, match="'k' on the left has numbers, and 'id' on the right has text"):
        list(rows.join(of([{"id": "1"}]), {"k": "id"}, broadcast=broadcast))
    days = of([{"day": date(2024, 1, 1)}])
    with pytest.raises(TaskError, match="has dates, and 'day' on the right has datetimes"):
        list(days.join(of([{"day": datetime(2024, 1, 1, tzinfo=UTC)}]), "day", broadcast=broadcast))
    with pytest.raises(TaskError, match=r"both sides have the field 'k'\. Give a `suffix`"):
        inline(table).join(table, "n", broadcast=broadcast).count()  # which uses no field


@pytest.mark.parametrize("broadcast", [False, True])
def test_joined_rows_share_nothing(broadcast):
    def grow(row):
        row["left"].append(1)
        row["right"].append(1)
        return len(row["left"]) + len(row["right"])

    lefts, rights = (of([{"k": 1, side: []}] * 2) for side in ("left", "right"))
    assert list(lefts.join(rights, "k", broadcast=broadcast).map(grow)) == [2] * 4


def test_equal_numbers_join_whatever_their_types():
    rights = of([{"k": Decimal("1.0"), "a": 1}, {"k": 2.0, "a": 2}])
    for broadcast in (False, True):
        assert list(of([{"k": 1}, {"k": 2}]).join(rights, "k", broadcast=broadcast).map(lambda row: row["a"])) == [1, 2]


def test_a_key_with_more_rows_than_memory_joins():
    lefts, rights = (of([{"k": 1, side: n} for n in range(count)]) for side, count in (("a", 3), ("b", 3000)))
    joined = Dataset(lefts, memory="4KB").join(rights, "k").map(lambda row: (row["a"], row["b"]))
    assert list(joined) == list(itertools.product(range(3), range(3000)))


def test_a_left_join_with_no_right_rows_has_the_selected_fields():
    assert list(of([{"k": 1}]).join(of([]).select("k", "name"), "k", "left")) == [{"k": 1, "name": None}]


# Limits


def test_head_calls_a_function_on_no_row_too_many():
    seen = []
    assert inline(read.items(itertools.count())).map(lambda n: seen.append(n) or n).head(3) == [0, 1, 2]
    assert seen == [0, 1, 2]


@pytest.mark.parametrize("suffix", ["txt", "txt.gz"])
def test_head_of_a_filter_stops_the_job_and_ignores_later_failures(suffix, file, pool):
    import gzip

    text = "".join(f"{n}\n" for n in range(3000)).encode() + b"no number\n" * 3000
    path = file(gzip.compress(text) if suffix == "txt.gz" else text, f"numbers.{suffix}")
    evens = Dataset(path, backend=pool, shard_size=8000).filter(lambda line: int(line) % 1000 == 999)
    assert evens.head(1) == ["999"]
    with pytest.raises(TaskError, match=r"the step filter.* line 3001"):
        evens.head(4)


# Functions


def test_async_and_threaded_steps_run_at_once_and_keep_the_order():
    barrier = threading.Barrier(4, timeout=30)

    def meet(n):
        barrier.wait()
        return n

    async def halves(n):
        await asyncio.sleep(0)
        yield n
        yield n + 0.5

    async def is_small(n):
        return n < 2

    async def label(row):
        return str(row["n"])

    numbers = of(range(4), n_mappers=1, shard_size="1MB").map(meet, concurrency=4).flat_map(halves).filter(is_small)
    rows = numbers.map(lambda n: {"n": n}).assign(text=label).map_batches(lambda rows: rows, 3, concurrency=2)
    assert [row["text"] for row in rows] == ["0", "0.5", "1", "1.5"]


def test_a_coroutine_from_a_plain_function_is_refused_or_awaited():
    async def no(n):
        return False

    with pytest.raises(TaskError, match=r"returned a coroutine.*, but is not async"):
        list(of([1]).filter(lambda n: no(n)))
    assert list(of([1]).filter(lambda n: no(n), concurrency=2)) == []


def test_an_error_names_its_step_and_keeps_its_cause(file):
    def lazily(key, rows):
        yield 1 / 0

    lines = inline(file("1\n2\nx\n"))
    with pytest.raises(TaskError, match=r"the step map\(int\) failed on .*input.txt, line 3: ValueError") as raised:
        list(lines.map(str.strip).map(int).filter(bool))
    assert isinstance(raised.value.__cause__, ValueError)
    with pytest.raises(TaskError, match=r"the step group_by\(len\).map_groups\(lazily\) failed on key 1: Zero"):
        list(lines.group_by(len).map_groups(lazily))
    with pytest.raises(TaskError, match=r"the step map\(int\) failed on the row 'x'"):
        list(lines.sort().map(int))
    with pytest.raises(TaskError, match=r"must yield its rows or return a list of them, and it returned \{'n': 1\}"):
        list(lines.group_by(len).map_groups(lambda key, rows: {"n": 1}))


MISTAKES = {
    "no option 'mappers'": lambda rows: Dataset("a", mappers=2),
    "no option 'combine'": lambda rows: Dataset("a", combine=sum),
    "memory": lambda rows: Dataset("a", memory="lots"),
    "use read.items": lambda rows: Dataset([{"a": 1}]),
    r"map\(\) takes a function": lambda rows: rows.map("a"),
    r"expected function\(row\)": lambda rows: rows.filter(lambda a, b: a),
    r"assign\(\) computes one": lambda rows: rows.select(a=len),
    "as separate arguments": lambda rows: rows.group_by(["a", "b"]),
    "two fields the name 'a'": lambda rows: rows.group_by("a").agg(a=agg.count()),
    "must be an aggregate": lambda rows: rows.agg(n=agg.count),
    r"use concat": lambda rows: Dataset([rows, rows]),
    "swap the sides": lambda rows: rows.join(rows, "a", "right"),
    "cannot be broadcast": lambda rows: rows.join(rows, "a", "full", broadcast=True),
    r"desc\(\) is for sort": lambda rows: rows.distinct(desc("a")),
    "give a `format`": lambda rows: rows.write("out"),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_fails_where_it_is_written(words):
    with pytest.raises((TypeError, ValueError), match=words):
        MISTAKES[words](of([]))


# Actions


class Product(agg.Aggregate):
    def start(self):
        return 1

    def add(self, state, value):
        return state * value["n"]

    def merge(self, a, b):
        return a * b


def test_aggregates_of_all_rows():
    summary = {"rows": agg.count(), "total": agg.sum("n"), "top": agg.top(1, field="n"), "product": Product()}
    assert of([{"n": 2}, {"n": 3}]).agg(**summary) == {"rows": 2, "total": 5, "top": [3], "product": 6}
    assert of([]).agg(**summary) == {"rows": 0, "total": None, "top": [], "product": 1}


def test_other_libraries_take_a_dataset():
    rows = of([{"n": 2, "s": "b"}, {"n": None, "s": "a"}, {"n": 9, "s": "c"}]).sort("s").limit(2)
    assert rows.to_arrow().to_pylist() == polars.DataFrame(rows).to_dicts() == list(rows)
    assert str(rows.to_pandas()["n"].dtype) == "Int64"
    assert duckdb.sql("SELECT s FROM rows").fetchall() == [("a",), ("b",)]


def test_no_rows_still_have_the_selected_columns(tmp_path):
    nothing = of([]).select("a", "b")
    nothing.write(tmp_path / "out.csv")
    assert ((tmp_path / "out.csv").read_text(), nothing.to_arrow().column_names) == ("a,b\n", ["a", "b"])


def test_a_sink_of_pairs_writes_rows(tmp_path):
    for name, reader in (("jsonl", read.jsonl), ("tsv", read.csv), ("parquet", read.parquet)):
        result = of([{"a": "x", "b": "y"}]).write(getattr(write, name)(tmp_path / name))
        assert (list(reader(result.paths)), len(result)) == ([{"a": "x", "b": "y"}], 1)


def test_a_batch_has_each_state_of_a_dict_that_is_yielded_again():
    def count_up(end):
        row = {}
        for row["n"] in range(end):
            yield row

    rows = Dataset(read.items([3]), backend="inline").flat_map(count_up).map_batches(list, 10)
    assert list(rows) == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_a_column_that_no_function_uses_is_not_converted(tmp_path, monkeypatch):
    table = pyarrow.table({"n": range(1000), "at": pyarrow.array(range(1000), pyarrow.timestamp("us"))})
    pyarrow.parquet.write_table(table, tmp_path / "in.parquet")
    converted, rows_of = set(), loops.rows_of
    monkeypatch.setattr(loops, "rows_of", lambda names, *rest: converted.update(names) or rows_of(names, *rest))
    rows = Dataset(read.parquet(tmp_path / "in.parquet"), backend="inline", n_mappers=1)
    rows.filter(lambda row: row["n"] >= 0).write(tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").equals(table)
    assert converted == {"n"}


@pytest.mark.parametrize("types_of", [loops.types_of, fallback.types_of])
def test_the_types_of_cells_are_exact(types_of):
    assert types_of([1, 1, True, None, 1, "a"]) == {int, bool, type(None), str}
    assert types_of([]) == set()


def test_text_in_views_stays_in_columns(tmp_path, no_rows_made, monkeypatch):
    texts = [f"a text that is too long to be held inline {n}" for n in range(1000)]
    table = pyarrow.table({"n": range(1000), "text": pyarrow.array(texts, pyarrow.string_view())})
    pyarrow.parquet.write_table(table, tmp_path / "in.parquet")
    monkeypatch.setattr(loops, "cells_of", lambda column: pytest.fail(f"{column.type} became objects"))
    rows = inline(read.parquet(tmp_path / "in.parquet"), n_mappers=1).filter(lambda row: row["n"] % 2 == 0)
    rows.write(tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet")["text"].to_pylist() == texts[::2]


def test_distinct_compares_rows_from_columns_with_single_rows(table):
    few = inline(table).select("k", "s", "tags").filter(lambda row: row["tags"][0] < 2)
    others = [{"tags": [1], "s": "s1", "k": 1.0}, {"k": 1, "s": "s1", "tags": (1,)}, {"k": 0, "s": "s0", "tag": [0]}]
    assert list(few.concat(read.items(others)).distinct()) == [*few, *others[1:]]
    assert list(inline(table).select("s").distinct()) == [{"s": "s0"}, {"s": "s1"}, {"s": "s2"}]


@pytest.mark.parametrize("options", [{}, {"shard_size": 30}, {"skip_bad_records": 1}], ids=str)
def test_the_rows_of_a_batch_share_nothing(options):
    def label(rows):
        for row in rows:
            row["meta"]["label"] = row["tag"]
        return rows

    events = of([{"meta": {}} for _ in range(6)], **options)
    labelled = events.flat_map(lambda event: [event | {"tag": tag} for tag in "ab"]).map_batches(label, 5)
    assert "".join(row["meta"]["label"] for row in labelled) == "ab" * 6


def test_only_the_containers_of_a_batch_are_copied():
    @dataclass(frozen=True)
    class Word:
        tags: list

    def explode(text):
        shared, cycle = [], []
        cycle.append(cycle)
        return [{"text": text, "lock": lock, "word": Word(shared), "pair": (shared, 1), "cycle": cycle} for _ in "ab"]

    def compare(rows):
        first, second = rows
        first["word"].tags.append(1)
        return [
            first["text"] is second["text"],
            first["lock"] is lock,
            first["pair"],
            second["pair"],
            second["word"].tags,
        ]

    lock = threading.Lock()
    assert list(of(["long text"]).flat_map(explode).map_batches(compare, 2)) == [True, True, ([1], 1), ([], 1), []]


def test_one_named_tuple_is_not_a_list_of_rows():
    session = namedtuple("Session", "user clicks")
    with pytest.raises(TaskError, match=r"must yield its rows or return a list of them, .* a Session"):
        of([1]).group_by(lambda n: n).map_groups(lambda key, rows: session("ann", 2)).count()


def test_steps_never_run_with_the_setup_of_another_dataset():
    def scores(model):
        return of([1], setup=lambda: model).map(lambda n: context().state)

    with pytest.raises(ValueError, match="a later Dataset has a `setup` that the first lacks"):
        scores("A").concat(scores("B"))
    assert list(scores("A").concat(scores("B").materialize())) == ["A", "B"]


@given(st.integers(0, 2**64 - 1), st.integers(0, 2**62))
def test_compiled_random_keys_are_those_of_the_fallback(state, index):
    assert loops.random_key(state, index) == fallback.random_key(state, index)


def test_the_order_of_a_shuffle_is_fixed():
    assert fallback.random_key(0, 1) + 2**63 == 0xE220A8397B1DCDAF  # SplitMix64's first number for the state 0
    assert list(of(range(8)).shuffle(1)) == [1, 7, 2, 4, 0, 6, 3, 5]


@pytest.mark.parametrize("name", ["x", positions.ROW, positions.NUMBER])
def test_distinct_and_shuffle_keep_any_field(tmp_path, name):
    rows = [{"id": n % 300, name: -n} for n in range(600)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "in.parquet")
    source = inline(read.parquet(tmp_path / "in.parquet"), n_mappers=1)
    assert list(source.distinct("id").shuffle(0).sort("id")) == rows[:300]


def test_a_lone_collect_lists_a_field_in_input_order(table):
    pairs = [("a", 1), ("b", None), ("a", 1), ("a", [2]), ("a", 1.0)]
    lists = of(pairs, memory="1KB", shard_size=20).group_by(key=0).agg(all=agg.collect(1))
    assert repr(list(lists)) == repr([{"key": "a", "all": [1, 1, [2], 1.0]}, {"key": "b", "all": [None]}])
    groups = inline(table).group_by("k").agg(tags=agg.collect("tags"))
    assert list(groups) == [{"k": k, "tags": [[n] for n in range(k, 2000, 7)]} for k in range(7)]
