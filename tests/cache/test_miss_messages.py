"""What the line on stderr says about a miss in a pipeline or a loop, and when there is no such line."""

import pytest

from mapreduce import Dataset, agg, emit, read, run, write, write_all


@pytest.fixture
def options(tmp_path):
    return {"cache": tmp_path / "cache", "backend": "inline", "depends_on": []}


@pytest.mark.parametrize("is_after_a_shuffle", [False, True])
def test_a_changed_broadcast_table_is_named_with_the_steps(options, file, capsys, is_after_a_shuffle):
    orders = Dataset(read.jsonl(file('{"currency": "EUR"}\n', "orders.jsonl")), name="etl", **options)
    if is_after_a_shuffle:
        orders = orders.group_by("currency").agg(n=agg.count())
    for rate in (1, 2):
        rates = read.items([{"currency": "EUR", "rate": rate}])
        assert [row["rate"] for row in orders.join(rates, on="currency", broadcast=True)] == [rate]
    [line] = capsys.readouterr().err.splitlines()
    steps = "group_by('currency').agg(n)" if is_after_a_shuffle else "join(on currency; inner; broadcast)"
    assert line.endswith(f"since the table joined on currency changed (the job 'etl, job 2', which runs {steps})")


def test_the_rounds_of_a_loop_on_an_empty_cache_are_no_misses(options, capsys):
    pairs = run(lambda n: emit(n, n), inputs=read.items([1, 2]), **options)
    for _ in range(3):
        pairs = run(lambda key, value: emit(key, value + 1), sum, inputs=pairs, **options)
    assert (dict(pairs), capsys.readouterr().err) == ({1: 4, 2: 5}, "")


@pytest.mark.slow
def test_new_files_are_told_once_for_a_pipeline(options, file, tmp_path, capsys):
    words = Dataset(tmp_path / "days", **options).group_by(word=str.lower).agg(n=agg.count()).sort("n")
    file("a", "days/1")
    words.count()
    file("b", "days/2"), file("c", "days/3")
    assert words.count() == 3
    [line] = capsys.readouterr().err.splitlines()
    assert "days/2 is new, changed or unfinished, and the same holds for other inputs" in line


def test_a_job_is_not_taken_for_a_similar_job_of_its_own_pipeline(options, file, tmp_path, capsys):
    def write_both(second):
        lines = Dataset(path, **options)
        outputs = [write.table(tmp_path / name, overwrite=True) for name in ("a.csv", "b.csv")]
        write_all([(lines.map(lambda line: {"a": line}), outputs[0]), (lines.map(second), outputs[1])])
        return capsys.readouterr().err

    path = file("x")
    assert write_both(lambda line: {"b": line}) == ""
    assert write_both(lambda line: {"c": line}).count("since a lambda changed") == 1
