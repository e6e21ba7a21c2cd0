"""What a Dataset says when a step is given wrongly."""

import pytest

from mapreduce import Dataset, TaskError, agg, emit, read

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


def test_a_step_that_calls_emit_is_refused():
    rows = Dataset(read.items(ROWS))
    with pytest.raises(TypeError, match=r"flat_map\(\) calls emit\(\), which is for run"):
        rows.flat_map(lambda row: emit(row["k"], row))
    with pytest.raises(TypeError, match=r"map_groups\(\) calls emit\(\)"):
        rows.group_by("k").map_groups(lambda key, group: emit(key, 1))
