"""What a Dataset says when a step is given wrongly."""

import re

import pyarrow
import pytest

import mapreduce
from mapreduce import Dataset, StorageError, TaskError, agg, context, count, emit, read, run, write, write_all

ROWS = [{"id": 1, "k": "a"}]


@pytest.mark.parametrize("options", [{}, {"concurrency": 2}])
@pytest.mark.parametrize("function", [lambda row: row, lambda row: row["k"]])
def test_flat_map_refuses_one_row_or_text(function, options):
    with pytest.raises(TaskError, match="must yield its rows or return a list"):
        list(Dataset(read.items(ROWS), backend="inline").flat_map(function, **options))


@pytest.mark.parametrize(
    "step",
    [
        lambda rows: rows.select("kk"),
        lambda rows: rows.sort("kk"),
        lambda rows: rows.distinct("kk"),
        lambda rows: rows.group_by("kk").agg(n=agg.count()),
        lambda rows: rows.join(read.items([{"kk": 1}]), "kk"),
    ],
)
def test_a_missing_field_comes_with_advice(step):
    with pytest.raises(TaskError, match=r"needs the field 'kk' in every row.*row\.get\('kk'\)"):
        list(step(Dataset(read.items(ROWS), backend="inline")))


def test_a_failed_job_prints_nothing_as_its_workers_end(script):
    done = script.run("""
        from mapreduce import Dataset, TaskError, read
        try:
            list(Dataset(read.items([1] * 3000 + [0] * 9), skip_bad_records=2).map(lambda n: 1 / n).sort())
        except TaskError:
            print("failed")
    """)
    assert (done.stdout, done.stderr) == ("failed\n", "")


def emit_in_a_helper(row):
    mapreduce.emit(None, row)


async def emit_later(row):
    mapreduce.emit_keys([None], row)


@pytest.mark.parametrize(
    "chain",
    [
        lambda rows: rows.flat_map(lambda row: emit(row["k"], row)),
        lambda rows: rows.map(lambda row: emit_in_a_helper(row)),
        lambda rows: rows.map(emit_in_a_helper, concurrency=2),
        lambda rows: rows.map(emit_later),
        lambda rows: rows.map_batches(lambda batch: mapreduce.emit_many(None, batch), 2),
        lambda rows: rows.group_by("k").map_groups(lambda key, group: emit_in_a_helper(key)),
    ],
)
@pytest.mark.parametrize("skips", [0, 100])
def test_a_step_that_emits_fails(chain, skips):
    rows = Dataset(read.items(ROWS), backend="inline", skip_bad_records=skips)
    with pytest.raises(TaskError, match=r"a step of a Dataset called emit\w*\(\), which is for"):
        chain(rows).count()


@pytest.mark.parametrize(("name", "key"), [("meta.u", 5), ("unit price", None), ("class", None), ("v1.", None)])
def test_the_advice_for_a_missing_field_works(name, key):
    rows = Dataset(read.items([{"meta": {"u": 5}}]), backend="inline")
    with pytest.raises(TaskError) as caught:
        list(rows.group_by(name).agg(n=agg.count()))
    mended = eval("rows." + re.search(r"first add (assign.*)", str(caught.value))[1])
    assert list(mended.group_by(name).agg(n=agg.count())) == [{name: key, "n": 1}]


@pytest.mark.parametrize("concurrency", [None, 2])
def test_a_batch_is_not_a_table(concurrency):
    rows = Dataset(read.items(ROWS), backend="inline")
    with pytest.raises(TaskError, match="A batch is a list of rows"):
        list(rows.map_batches(lambda batch: batch["k"], 10, concurrency=concurrency))


def test_errors_say_how_to_overwrite(tmp_path):
    rows, path = Dataset(read.items(ROWS), backend="inline"), tmp_path / "out.csv"
    rows.write(path)
    advice = re.escape("write.table(path, overwrite=True)")
    with pytest.raises(StorageError, match=advice):
        rows.write(path)
    with pytest.raises(TypeError, match=advice):
        rows.write(path, overwrite=True)
    with pytest.raises(TypeError, match=advice):
        write_all([(rows, path)], overwrite=True)


def test_stored_distinct_rows_are_named_after_their_step():
    rows = Dataset(read.items(ROWS), backend="inline").distinct("k").materialize()
    assert rows.explain() == "read <the stored rows of distinct('k')>"


def with_state(state):
    return Dataset(read.items(ROWS), backend="inline", setup=lambda: state).assign(a=lambda row: context().state)


def test_a_second_setup_needs_materialized_rows():
    first = with_state("first")
    for setup in (lambda: "second", None):
        with pytest.raises(ValueError, match=r"different `setup`.*materialize\(\)"):
            Dataset(first, setup=setup)
    second = Dataset(Dataset(first, n_mappers=1).materialize(), setup=lambda: "second")
    assert list(second.map(lambda row: (row["a"], context().state))) == [("first", "second")]


def test_a_setup_that_only_a_later_dataset_has_is_refused(tmp_path):
    plain, later = Dataset(read.items(ROWS), backend="inline"), with_state("later")
    with pytest.raises(ValueError, match=r"join\(\) uses only the options of the first"):
        plain.join(later, "id")
    with pytest.raises(ValueError, match=r"concat\(\) uses only the options of the first"):
        plain.concat(later)
    with pytest.raises(ValueError, match=r"write_all\(\) uses only the options of the first"):
        write_all([(plain, tmp_path / "a.csv"), (later, tmp_path / "b.csv")])
    assert [row.get("a") for row in plain.concat(later.materialize())] == [None, "later"]


@pytest.mark.parametrize("option", ["skip_bad_records", "skip_bad_files", "side_outputs"])
def test_run_refuses_a_dataset_that_gives_more_than_rows(option, tmp_path):
    value = {"side": write.lines(tmp_path / "side")} if option == "side_outputs" else 1
    rows = Dataset(read.items([7]), backend="inline", **{option: value}).map(abs)
    with pytest.raises(ValueError, match=rf"`{option}`.*materialize\(\)"):
        run(lambda n: emit(n, 1), inputs=rows, backend="inline")
    assert list(run(lambda n: emit(n, 1), inputs=rows.materialize(), backend="inline")) == [(7, 1)]


def test_run_says_that_it_leaves_out_the_counters_of_a_dataset(capsys):
    rows = Dataset(read.items([7]), backend="inline").map(lambda n: count("seen") or n)
    run(lambda n: emit(n, 1), inputs=rows.materialize(), backend="inline")
    assert capsys.readouterr().err == ""
    run(lambda n: emit(n, 1), inputs=rows, backend="inline")
    assert "counters leave out those of a Dataset" in capsys.readouterr().err


def tags_of(row):
    yield from row["tags"]


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda rows: rows.filter(tags_of), r"filter\(\) must return a value, but it yields"),
        (lambda rows: rows.map(tags_of), r"To yield rows, use flat_map\(\)"),
        (lambda rows: rows.assign(page=len, concurrency=4), r"as in Dataset\(rows, concurrency=8\)"),
        (lambda rows: rows.select(["k"]), "as separate arguments"),
        (lambda rows: rows.map(lambda row: row.k).count(), r"Use row\['name'\] for a dict"),
        (lambda rows: rows.agg(total=agg.sum("amout")), "has no field 'amout'. Check its spelling"),
        (lambda rows: rows.map_batches(pyarrow.Table.from_pylist, 2).count(), r"to_pylist\(\) in pyarrow"),
    ],
)
def test_a_common_mistake_gets_advice(mistake, advice):
    with pytest.raises((TypeError, TaskError), match=advice):
        mistake(Dataset(read.items(ROWS), backend="inline"))
