"""`cache`: do only the work that has changed, and never give a stale answer."""

import gzip
import os
import random
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import pytest
from support import FIXTURES, collect, keep, output_text, wait_until, words

import mapreduce
from mapreduce import Cache, StorageError, TaskError, agg, context, count, emit, emit_to, read, write


@pytest.fixture
def cached(tmp_path):
    return partial(mapreduce.run, cache=tmp_path / "cache")


@pytest.fixture
def inputs(file, tmp_path):
    for name in "bcd":
        file(f"{name} x\n", f"in/{name}")
    return tmp_path / "in"


def ran(result):
    """How many maps and reduces were not reused."""
    return result.stats.shards + result.stats.partitions - result.stats.cached_tasks


def rewrite(path, text):
    """At the same size and time."""
    before = os.stat(path)
    with open(path, "r+") as file:
        file.write(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_only_what_has_changed_runs(run, inputs, file, tmp_path, capsys):
    job = partial(run, words, inputs=inputs, n_reducers=2, cache=tmp_path / "cache")
    assert (ran(job(sum)), capsys.readouterr().err) == (5, "")
    result = job(sum)
    assert (dict(result), result.stats.attempts, capsys.readouterr().err) == ({"b": 1, "c": 1, "d": 1, "x": 3}, 0, "")
    assert (dict(result := job(collect))["x"], ran(result)) == ([1, 1, 1], 2)
    assert "since reduce changed" in capsys.readouterr().err
    file("a x\n", "in/a")
    assert (dict(result := job(sum))["x"], ran(result)) == (4, 3)
    assert "3 reused from" in (said := capsys.readouterr().err) and "in/a is new" in said
    rewrite(inputs / "c", "y y")
    assert (dict(result := job(sum)), ran(result)) == ({"a": 1, "b": 1, "d": 1, "x": 3, "y": 2}, 3)
    file("b x\n", "in/b")
    assert ran(job(sum)) == 0


@pytest.mark.xdist_group("dask")
@pytest.mark.slow
def test_workers_memory_and_backend_cause_no_miss(script, file, dask_client):
    source = """
        import sys
        from mapreduce import *
        options = eval(sys.argv[1])
        result = run(lambda line: emit(line, 1), sum, inputs=["plain", "packed"], cache="cache", **options)
        print(len(result), result.stats.attempts)
    """
    text = "".join(f"{n}\n" for n in range(9000))
    file(text, "plain"), file(gzip.compress(text.encode()), "packed")
    assert script.output(source, {"n_mappers": 3}) != "9000 0\n"
    for options in ({"n_mappers": 1, "memory": 999}, {"backend": "inline"}, {"backend": dask_client.scheduler.address}):
        assert script.output(source, options) == "9000 0\n"


JOBS = """
import os, rates
from mapreduce import emit
UNIT = "kg"
def clean(word): return word.upper()
def by_name(word): return word + "?"
def mapper(line): emit(clean(line), rates.DB.execute("select n from rates").fetchone()[0])
def reducer(key, values): return f"{sum(values)} {UNIT}"
def unrelated(): return 1
"""


@pytest.mark.parametrize(
    ("old", "new", "answer", "attempts"),
    [
        ("import os", "# a comment\n\nimport os", "A? 1 kg", 0),
        ("return 1", "return 2\ndef more(): pass", "A? 1 kg", 0),
        ('"kg"', '"lb"', "A? 1 lb", 1),
        ("sum(values)", "-sum(values)", "A? -1 kg", 1),
        ("upper", "lower", "a? 1 kg", 2),
        ('"?"', '"!"', "A! 1 kg", 2),
        ("rates.db", "other.db", "A? 2 kg", 2),
        ("", "", "A? 2 kg", 2),
    ],
)
@pytest.mark.slow
def test_an_edit_to_a_module_redoes_what_it_reaches(script, file, tmp_path, old, new, answer, attempts):
    source = """
        import pkgutil, jobs
        from mapreduce import run
        def mapper(line):
            jobs.mapper(pkgutil.resolve_name(open("name").read())(line))
        result = run(mapper, jobs.reducer, 1, inputs="input.txt", cache="cache", depends_on=[])
        print(*result.head()[0], result.stats.attempts)
    """

    for name, n in (("rates.db", 1), ("other.db", 2)):
        with sqlite3.connect(tmp_path / name) as db:
            db.execute(f"create table rates as select {n} as n")
        db.close()
    rates = 'import sqlite3\ndef name(): return "rates.db"\nDB = sqlite3.connect(name())'
    file("a"), file("jobs:by_name", "name"), file(JOBS, "jobs.py"), file(rates, "rates.py")
    run = partial(script.output, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert run(source) == "A? 1 kg 2\n"
    file(JOBS.replace(old, new), "jobs.py"), file(rates.replace(old, new), "rates.py")
    if not old:
        shutil.copy(tmp_path / "other.db", tmp_path / "rates.db")
    assert run("\n        # moved down" + source) == f"{answer} {attempts}\n"


@pytest.mark.slow
def test_a_helper_that_only_tasks_import_and_an_upgraded_package(script, file, tmp_path):
    source = """
        from mapreduce import read, run
        def mapper(_):
            import helper, package
            return [(helper.N, package.N)]
        result = run(mapper, inputs=read.items([0]), cache="cache")
        print(list(result), result.stats.attempts)
    """
    helper = file("N = 1", "helper.py")
    for place, n in (("site-packages", 1), ("other/site-packages", 3)):
        file(f"N = {n}", f"{place}/package.py")
    job = partial(script.output, source, env={"PYTHONPATH": str(tmp_path / "site-packages")})
    assert [job(), job()] == ["[(1, 1)] 1\n", "[(1, 1)] 0\n"]
    rewrite(helper, "N = 2")
    assert job() == "[(2, 1)] 1\n"
    file("N = 22", "site-packages/package.py")
    assert job() == "[(2, 22)] 1\n"
    assert job(env={"PYTHONPATH": str(tmp_path / "other/site-packages")}) == "[(2, 3)] 1\n"


def test_a_warning_that_becomes_an_error(cached):
    job = partial(cached, lambda n: warnings.warn("old", stacklevel=1), inputs=read.items([0]), skip_bad_records=1)
    for action, skips in (("ignore", 0), ("error", 1)):
        with warnings.catch_warnings(action=action, category=UserWarning):
            assert len(job().skipped) == skips


def test_a_pool_does_not_hide_what_was_read(cached, pool, file):
    path = file("1", "rate")
    job = {"inputs": read.items([0]), "setup": lambda: Path(path[:-1] + "e").read_text(), "backend": pool}
    mapper = lambda _: [(0, context().state)]  # noqa: E731
    mapreduce.run(mapper, **job)
    assert list(cached(mapper, **job)) == [(0, "1")]
    rewrite(path, "2")
    assert list(cached(mapper, **job)) == [(0, "2")]


def test_counters_prints_skips_and_outputs_count_as_if_it_had_run(cached, inputs, file, tmp_path, capsys):
    def mapper(line):
        count("lines")
        print(line)
        emit_to("aside", line, 1)
        emit(line.split()[1], 1)

    def job(name, **options):
        sides = {"aside": write.table(tmp_path / name / "aside", "csv")}
        result = cached(mapper, agg.sum(), inputs=inputs, output=tmp_path / name / "out", side_outputs=sides, **options)
        seen = result.counters, result.skipped, len(result), capsys.readouterr().out
        return ran(result), seen, [output_text(tmp_path / name / it) for it in ("out", "aside")]

    file("bad\n", "in/e")
    first = job("first", skip_bad_records=1)
    assert job("second", skip_bad_records=5) == (0, *first[1:]) and first[1][0] == {"lines": 3}
    for part in (tmp_path / "first/out").iterdir():
        part.write_text("edited in place")
    assert job("third", skip_bad_records=1) == (0, *first[1:]) and output_text(tmp_path / "second/out") == "x\t3\n"
    with pytest.raises(TaskError, match="in/e, line 1"):
        job("fourth")


@pytest.mark.parametrize(
    "mapper",
    [
        lambda line: [(context().position, line)],
        lambda line: [(context().task, line)],
        lambda line: [(context().input, line)],
    ],
    ids=["position", "task", "input"],
)
@pytest.mark.slow
def test_a_task_that_knows_its_place_is_redone_when_that_moves(cached, inputs, file, mapper):
    cached(mapper, collect, inputs=sorted(inputs.iterdir()))
    file("a\n", "in/a")
    paths = sorted(inputs.iterdir())
    assert list(cached(mapper, collect, inputs=paths)) == list(mapreduce.run(mapper, collect, inputs=paths))


def test_a_task_that_drew_depends_on_the_generator(cached, inputs):
    def job(run, seed):
        random.seed(seed)
        result = run(lambda line: [(line, random.random() if "c" in line else 0)], inputs=inputs, n_mappers=1)
        return list(result), random.random(), ran(result)

    assert [job(cached, seed) for seed in (1, 1, 2)] == [
        (*job(mapreduce.run, seed)[:2], n) for seed, n in ((1, 3), (1, 0), (2, 1))
    ]


def test_a_new_class_in_reduce_does_not_change_the_maps(script, file):
    source = """
        from collections import namedtuple
        from mapreduce import emit, run
        Row, A = namedtuple("Row", "text"), namedtuple("A", "n")
        result = run(lambda line: emit(1, Row(line)), lambda key, rows: REDUCE, 1, inputs="input.txt", cache="cache")
        print(list(result), result.stats.cached_tasks)
    """
    file("a")
    assert script.output(source.replace("REDUCE", "next(rows)")) == "[(1, Row(text='a'))] 0\n"
    assert script.output(source.replace("REDUCE", "A(next(rows))")) == "[(1, A(n=Row(text='a')))] 1\n"


@pytest.mark.parametrize("through", ["results", "files"])
@pytest.mark.slow
def test_an_edit_to_the_third_of_a_chain_reruns_only_that(cached, inputs, tmp_path, through):
    def chain(last):
        if through == "results":
            first = cached(words, sum, inputs=inputs)
            second = cached(lambda word, n: emit(n, word), collect, inputs=first)
        else:
            first = cached(words, sum, inputs=inputs, output=write.jsonl(tmp_path / "1", overwrite=True))
            flip = lambda row: emit(row["value"], row["key"])  # noqa: E731
            second = cached(flip, lambda n, found: sorted(found), inputs=read.jsonl(tmp_path / "1"))
        third = cached(last, inputs=second)
        return list(third), [bool(ran(result)) for result in (first, second, third)]

    assert chain(lambda n, found: emit(n, found)) == ([(1, ["b", "c", "d"]), (3, ["x"])], [True] * 3)
    assert chain(lambda n, found: emit(n, len(found))) == ([(1, 3), (3, 1)], [False, False, True])


@pytest.mark.slow
def test_one_more_of_many_small_files_shifts_no_group(cached, file, tmp_path):
    for n in range(600):
        file(f"{n}\n", f"in/{n:03}")
    job = partial(cached, keep, inputs=tmp_path / "in")
    assert job().stats.shards < 200
    file("new\n", "in/300a")
    assert ran(result := job()) <= 2 and [line for _, line in result][300:303] == ["300", "new", "301"]


@pytest.mark.slow
def test_types_are_surveyed_only_in_a_new_file(cached, file, tmp_path):
    job = partial(cached, lambda batch: [(0, batch["n"].to_pylist())], inputs=read.columns(read.jsonl(tmp_path / "in")))
    file('{"n": 1}', "in/b"), file('{"n": 2}', "in/c"), job()
    file('{"n": 0}', "in/a")
    assert (list(result := job()), result.stats.attempts) == ([(0, [0]), (0, [1]), (0, [2])], 2)
    file('{"n": 0.5}', "in/d")
    assert repr(list(job())[:2]) == "[(0, [0.0]), (0, [1.0])]"


@pytest.mark.parametrize("kind", ["run", "result", "stdout", "task", "log", "job", "inputs"])
@pytest.mark.slow
def test_damage_is_redone(cached, inputs, tmp_path, capsys, kind):
    def job(reduce):
        result = cached(lambda line: print(line) or words(line), reduce, inputs=inputs, max_attempts=1)
        return list(result), capsys.readouterr().out

    right = job(sum)
    for path in (found := list(tmp_path.glob(f"cache/*/kept/*.{kind}"))):
        path.write_bytes(path.read_bytes().swapcase().replace(b"1", b"2"))
    assert found and job(sum) == job(lambda key, values: sum(values)) == right


@pytest.mark.slow
def test_a_failure_keeps_the_finished_maps_and_a_bad_file_only_costs_itself(cached, inputs, file):
    with pytest.raises(TaskError):
        cached(words, lambda key, values: 1 / 0, inputs=inputs)
    file(gzip.compress(b"e x\n")[:-3], "in/e.gz")
    assert len(cached(words, sum, inputs=inputs, skip_bad_files=1).skipped) == 1
    file(gzip.compress(b"e x\n"), "in/e.gz")
    result = cached(words, sum, inputs=inputs)
    assert (dict(result)["x"], result.stats.cached_tasks) == (4, 3)


@pytest.mark.slow
def test_jobs_share_a_cache_at_once_and_it_may_be_cleared_under_them(cached, inputs, tmp_path):
    def reducer(key, values):
        wait_until((tmp_path / "gate").exists)
        return sum(values)

    cached(words, sum, inputs=inputs)
    handles = [mapreduce.submit(words, reducer, inputs=inputs, cache=tmp_path / "cache") for _ in range(3)]
    wait_until(lambda: all(handle.status().phase == "reduce" for handle in handles))
    Cache(tmp_path / "cache").clear()
    (tmp_path / "gate").touch()
    assert [dict(handle.result())["x"] for handle in handles] == [3] * 3


@pytest.mark.slow
def test_what_no_job_uses_goes_first_and_nothing_of_others(file, tmp_path):
    cache = Cache(tmp_path / "cache", "300KB")

    def job(name, text):
        return ran(mapreduce.run(keep, inputs=file(text * 100_000, name), cache=cache, n_mappers=1, shard_size="1MB"))

    job("weekly", "w")
    foreign = [file("mine", f"cache/{place}notes.task") for place in ("", "mapreduce-cache/", "mapreduce-cache/kept/")]
    assert [job("daily", day) for day in "abc"] + [job("weekly", "w"), job("daily", "c"), job("daily", "a")] == [
        1,
        1,
        1,
        0,
        0,
        1,
    ]
    assert job("third", "t") == 1 and [job("daily", "a"), job("weekly", "w")] == [0, 1]
    assert sum(usage.bytes for usage in cache.usage()) < cache.size
    assert stat.S_IMODE((tmp_path / "cache/mapreduce-cache").stat().st_mode) == 0o700
    cache.clear()
    assert cache.usage() == [] and all(map(os.path.exists, foreign))


def test_refusals(cached, file, tmp_path):
    with pytest.raises(ValueError, match="not both"):
        cached(keep, inputs=file("a"), resume=tmp_path)
    with pytest.raises(ValueError, match="must be a directory"):
        Cache("s3://bucket/cache")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/mapreduce-cache").symlink_to(tmp_path)
    with pytest.raises(StorageError, match="is a link"):
        cached(keep, inputs=file("a"))


def test_the_commands(file, tmp_path):
    def command(*arguments, stdin=""):
        done = subprocess.run(
            [sys.executable, "-m", "mapreduce", *arguments], input=stdin, capture_output=True, text=True, cwd=tmp_path
        )
        return done.stdout + done.stderr

    assert "there is no cache" in command("cache", "kept")
    assert [command("wordcount", "-r1", "--cache", "kept", stdin="a a") for _ in "12"] == ["a\t2\n"] * 2
    assert "b\t1\nmapreduce: map tasks: 0 reused" in command(
        "wordcount", "-r1", "--cache", "kept", "--cache-size", "1GB", stdin="b"
    )
    _, used, unused = command("cache", "kept").splitlines()
    assert used.startswith(time.strftime("%Y")) and used.split()[2] == unused.split()[0] == "2"
    assert "is empty" in command("cache", "kept", "--clear") and len(command("cache", "kept").splitlines()) == 1


def test_a_cache_of_format_2_is_redone_and_its_space_reclaimed(tmp_path, capsys):
    """0.2.0 wrote it, for a map that emitted n + 100. The paths of packages in its log were shortened."""
    shutil.copytree(FIXTURES / "cache-format-2", tmp_path / "cache")
    old_files = {path.read_bytes() for path in tmp_path.glob("cache/*/kept/*")}
    assert [(usage.job, usage.tasks > 0) for usage in Cache(tmp_path / "cache").usage()] == [(None, True)]
    job = partial(
        mapreduce.run, lambda n: emit("total", n), sum, 1, inputs=read.items(range(4)), cache=tmp_path / "cache"
    )
    assert (dict(result := job()), result.stats.cached_tasks) == ({"total": 6}, 0)
    assert "starting over" in capsys.readouterr().err
    assert not [
        path for path in tmp_path.glob("cache/*/kept/*.*") if path.suffix != ".run" and path.read_bytes() in old_files
    ]
    assert sum(usage.tasks for usage in Cache(tmp_path / "cache").usage()) == result.stats.attempts
    assert (ran(job()), capsys.readouterr().err) == (0, "")


@pytest.mark.slow
def test_a_step_that_gives_the_same_pairs_stops_there(cached, inputs):
    def chain(first_map):
        first = cached(first_map, sum, inputs=inputs)
        second = cached(lambda word, n: emit(n, word), collect, inputs=first)
        return dict(second), bool(ran(first)), bool(ran(second))

    class Unused:
        pass

    pairs = {1: ["b", "c", "d"], 3: ["x"]}
    assert chain(words) == (pairs, True, True)
    assert chain(lambda line: Unused and [(word, 1) for word in line.split()]) == (pairs, True, False)
    assert chain(lambda line: words(line[0])) == ({1: ["b", "c", "d"]}, True, True)


EDITED = """
    import helper
    from mapreduce import Cache, emit, run
    RATE = 1
    class Unit:
        name = "kg"
    def clean(word): return word.upper()
    def mapper(line): emit(clean(line), (RATE, Unit.name, helper.LIMIT, open("side").read()))
    result = run(mapper, inputs="input.txt", cache=Cache("cache", version=None), depends_on=["data"], name="daily")
    print(*result, result.stats.cached_tasks)
"""


@pytest.fixture
def edited(script, file):
    file("a"), file("1", "side"), file("1", "data/rates"), file("LIMIT = 1", "helper.py")
    return partial(script.run, env={"PYTHONDONTWRITEBYTECODE": "1"})


@pytest.mark.slow
def test_a_miss_names_the_job_and_what_changed(edited, file, tmp_path):
    source = EDITED
    assert edited(source).stderr == ""
    for old, new, reason in (
        ("RATE = 1", "RATE = 2", "the global RATE"),
        ("upper", "lower", "the function clean"),
        ('"kg"', '"lb"', "the class Unit"),
        ("helper.py", "LIMIT = 22", "the global helper.LIMIT"),
        ("side", "2", f"the file {tmp_path}/side"),
        ("data/rates", "2", f"the file {tmp_path}/data/rates"),
    ):
        if (tmp_path / old).exists():
            file(new, old)
        else:
            source = source.replace(old, new)
        assert edited(source).stderr.endswith(f"1 to run, since {reason} changed (the job 'daily')\n")
    assert [usage.job for usage in Cache(tmp_path / "cache").usage() if usage.job] == ["daily"]


@pytest.mark.parametrize("name", ['"daily"', "None"])
@pytest.mark.slow
def test_a_version_stands_in_for_code_and_data_and_not_for_files(edited, file, name):
    source = EDITED.replace("version=None", "version=1").replace('"daily"', name)
    assert edited(source).stdout == "('A', (1, 'kg', 1, '1')) 0\n"
    source = source.replace("upper", "lower").replace("RATE = 1", "RATE = 2")
    file("print()\nLIMIT = 2", "helper.py")
    assert edited(source).stdout == "\n('A', (1, 'kg', 1, '1')) 1\n"
    done = edited(source := source.replace("version=1", "version=2"))
    assert (done.stdout, "since `version` changed" in done.stderr) == ("\n('a', (2, 'kg', 2, '1')) 0\n", True)
    for path in ("side", "data/rates", "input.txt"):
        file("2", path)
        assert edited(source).stdout.endswith(" 0\n")


@pytest.mark.slow
def test_jobs_under_one_version_are_not_taken_for_each_other(inputs, tmp_path):
    job = partial(mapreduce.run, inputs=inputs, cache=Cache(tmp_path / "cache", version="a"), backend="inline")
    for _ in range(2):
        assert [dict(job(words, reduce))["x"] for reduce in (sum, collect, max, agg.mean())] == [3, [1] * 3, 1, 1.0]
        assert [len(job(mapper)) for mapper in (words, keep, lambda line: [], lambda line: [(1, 1)])] == [6, 3, 0, 3]
        assert [len(job(mapper, name=name)) for name, mapper in (("a", words), ("b", keep))] == [6, 3]


def test_a_second_lambda_is_a_new_job_and_no_miss(cached, inputs, capsys):
    cached(lambda line: emit(line, 1), inputs=inputs)
    cached(lambda line: emit(line, 2), inputs=inputs)
    assert capsys.readouterr().err == ""


def test_a_name_labels_the_job_everywhere(cached, inputs, tmp_path, capsys):
    with pytest.raises(TaskError, match=r"^<b>daily: the map function"):
        cached(lambda line: 1 / 0, inputs=inputs, name="<b>daily", report=tmp_path / "report.html", progress=True)
    assert "<b>daily" in capsys.readouterr().err
    assert "<h1>The job “&lt;b&gt;daily” failed" in (tmp_path / "report.html").read_text()
    assert [usage.job for usage in Cache(tmp_path / "cache").usage()] == ["<b>daily"]
