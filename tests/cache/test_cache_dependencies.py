"""A cached task is reused only if all that it could have read was observed or declared."""

import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from os import stat
from pathlib import Path

import pytest
from support import wait_until

import mapreduce
from mapreduce import InputError, Pool, context, emit, read

ONE = read.items([0])


@pytest.fixture
def job(tmp_path):
    """Runs a function as a cached job of one task. Gives its value, and whether the task was reused."""

    def run(function, **options):
        result = mapreduce.run(lambda _: emit(0, function()), inputs=ONE, cache=tmp_path / "cache", **options)
        return dict(result)[0], bool(result.stats.cached_tasks)

    return run


def _appendable(side):
    with open(side / "1", "a+") as file:
        file.seek(0)
        return file.read()


def _in_directory(side, look):
    descriptor = os.open(side, os.O_RDONLY)
    try:
        return look(descriptor)
    finally:
        os.close(descriptor)


def _read_at(directory):
    with open("1", opener=partial(os.open, dir_fd=directory)) as file:
        return file.read()


def _time_by_descriptor(side):
    with open(side / "same") as file:
        return os.fstat(file.fileno()).st_mtime_ns


WAYS_TO_READ = {
    "open": lambda side: (side / "1").read_text(),
    "a+": _appendable,
    "dir_fd": lambda side: _in_directory(side, _read_at),
    "stat with dir_fd": lambda side: _in_directory(side, lambda at: os.stat("1", dir_fd=at).st_size),
    "listdir of a descriptor": lambda side: sorted(_in_directory(side, os.listdir)),
    "readlink": lambda side: os.readlink(side / "link"),
    "from os import stat": lambda side: stat(side / "1").st_size,
    "exists": lambda side: (side / "2").exists(),
    "access": lambda side: os.access(side / "2", os.R_OK),
    "getmtime": lambda side: os.path.getmtime(side / "same"),
    "fstat": _time_by_descriptor,
    "listing": lambda side: sorted(os.listdir(side)),
    "glob": lambda side: sorted(path.name for path in side.glob("*")),
    "entries": lambda side: [entry.stat().st_size for entry in os.scandir(side / "inner")],
    "a source": lambda side: list(read.lines(side / "1")),
    "getenv": lambda side: os.getenv("SIDE"),
    "getenvb": lambda side: os.getenvb(b"SIDE"),
}


def _make_side(side, n, monkeypatch):
    (side / "inner").mkdir(parents=True, exist_ok=True)
    for name in ("1", str(n), "inner/1"):
        (side / name).write_text(str(n) * n)
    (side / "same").write_text("same")
    os.utime(side / "same", (n, n))
    (side / "link").unlink(missing_ok=True)
    (side / "link").symlink_to(str(n))
    monkeypatch.setenv("SIDE", str(n))


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_what_python_reads_is_observed(job, tmp_path, monkeypatch, way):
    look = partial(WAYS_TO_READ[way], tmp_path / "side")
    _make_side(tmp_path / "side", 1, monkeypatch)
    assert [job(look), job(look)] == [(first := look(), False), (first, True)]
    _make_side(tmp_path / "side", 2, monkeypatch)
    assert job(look) == (look(), False) and look() != first


@pytest.mark.slow
@pytest.mark.parametrize("way", ["open", "exists", "listing", "a source"])
def test_on_every_backend_in_map_and_in_setup(run, job, tmp_path, monkeypatch, way):
    look, job = partial(WAYS_TO_READ[way], tmp_path / "side"), partial(job, **run.keywords)
    jobs = partial(job, look), partial(job, lambda: context().state, setup=look)
    _make_side(tmp_path / "side", 1, monkeypatch)
    assert [each()[1] for each in jobs * 2] == [False, False, True, True]
    _make_side(tmp_path / "side", 2, monkeypatch)
    assert [each() for each in jobs] == [(look(), False)] * 2


def test_what_a_converter_or_a_source_of_the_users_reads(file, tmp_path):
    class Side(read.Source):
        shards = fingerprint = staticmethod(lambda: [0])

        def records(self, shard):
            return [{"a": (tmp_path / "side").read_text()}]

    table = read.csv(file("a\nx\n", "in.csv"), types={"a": lambda text: (tmp_path / "side").read_text()})
    for text, reused in (("1", 0), ("1", 1), ("2", 0)):
        file(text, "side")
        for source in (table, Side()):
            result = mapreduce.run(lambda row: emit(0, row["a"]), inputs=source, cache=tmp_path / "cache")
            assert (list(result), result.stats.cached_tasks) == ([(0, text)], reused)


def test_files_are_compared_by_content(job, file):
    def look():
        return side.exists() and side.read_text()

    side = Path(file("1", "side"))
    job(look)
    os.utime(side, (5, 5))
    assert job(look) == ("1", True)
    side.unlink()
    side.write_text("1")
    assert job(look) == ("1", True)
    side.write_text("2")
    os.utime(side, (5, 5))
    assert job(look) == ("2", False)


def test_a_file_that_changes_under_a_task_is_never_trusted(job, file):
    def look():
        with open(side) as handle:
            os.truncate(side, 1)
            return handle.read()

    side = file("12", "side")
    job(look)
    file("12", "side")
    assert job(look) == ("1", False)


def test_a_file_that_a_task_only_wrote_is_no_dependency(job, tmp_path):
    def save():
        import tempfile

        from PIL import Image

        os.makedirs(tmp_path / "out", exist_ok=True)
        Image.new("RGB", (2, 2)).save(tmp_path / "out/image.png")
        with open(tmp_path / "log", "a") as log, tempfile.TemporaryDirectory() as directory:
            Path(directory, "note").write_text("saved")
            return log.write(Path(directory, "note").read_text())

    assert [job(save, depends_on=[]) for _ in range(2)] == [(5, False), (5, True)]
    (tmp_path / "out/image.png").unlink()
    assert job(save, depends_on=[]) == (5, True)


def test_texts_that_look_like_paths_are_no_dependencies(job, tmp_path, monkeypatch):
    marks = ("./", "/**", "*.txt", "notes.txt")
    monkeypatch.chdir(tmp_path)
    job(lambda: len(marks))
    Path("notes.txt").write_text("new")
    assert job(lambda: len(marks)) == (4, True)


@pytest.mark.parametrize("where", ["at the top", "in map"])
@pytest.mark.slow
def test_what_an_installed_package_reads_at_its_import(script, file, tmp_path, where):
    package = """
import importlib.metadata, json, os, random
NOISE, VERSION = random.random(), importlib.metadata.version("click")
N = json.load(open("settings.json"))["n"], os.environ["RATE"]
"""
    file(package, "site-packages/package.py")
    source = f"""
        from mapreduce import read, run
        import random
        {"import package" if where == "at the top" else ""}
        def mapper(_):
            {"import package" if where == "in map" else ""}
            return [package.N]
        result = run(mapper, inputs=read.items([0]), cache="cache")
        print(*result, result.stats.cached_tasks)
    """
    for step, (n, rate, reused) in enumerate([(1, "a", 0), (1, "a", 1), (2, "a", 0), (2, "b", 0)]):
        file(f'{{"n": {n}}}', "settings.json"), file("", f"unrelated{step}")
        environment = {"PYTHONPATH": str(tmp_path / "site-packages"), "RATE": rate}
        assert script.output(source, env=environment) == f"{(n, rate)} {reused}\n"


@pytest.mark.slow
def test_a_draw_during_an_import_moves_no_tasks_stream(file, tmp_path, monkeypatch):
    def draw(n, module):
        __import__(module)
        emit(n, random.random())

    def numbers(module):
        random.seed(1)
        return list(mapreduce.run(partial(draw, module=module), inputs=read.items(range(4)), n_mappers=1))

    file("import random\nNOISE = random.random()", "draws.py")
    monkeypatch.syspath_prepend(tmp_path)
    assert numbers("draws") == numbers("math")


UNSEEN = {
    "a child process": ("starts a process", 'subprocess.check_output("cat d/*.csv", shell=True)'),
    "posix_spawn": ("starts a process", "spawned()"),
    "multiprocessing": ("starts a process", "in_a_child()"),
    "a name in SQL": ("uses duckdb", "__import__('duckdb').sql(\"from read_csv('d/k.csv')\").fetchall()"),
    "a connection atop a module": ("uses duckdb", "__import__('helper').DB.sql('from rates').fetchall()"),
    "a tokenizer": ("uses tokenizers", "__import__('tokenizers').Tokenizer.from_file(f'd/tok-{N}.json').get_vocab()"),
    "pyarrow, which reads the input too": ("uses pyarrow", "__import__('late').rows()"),
    "sqlite3": ("uses sqlite3", "__import__('sqlite3').connect('d/k.db').execute('select * from t').fetchall()"),
    "ctypes": ("uses ctypes", "__import__('ctypes').CDLL(None).access(b'd/2', 0)"),
}
UNSEEN_SCRIPT = """
    import multiprocessing, os, pathlib, subprocess, sys
    from mapreduce import read, run
    N, DECLARED = 1, eval(sys.argv.pop())
    def spawned():
        reading, writing = os.pipe()
        os.waitpid(os.posix_spawnp("cat", ["cat", "d/k.csv"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, writing, 1)]), 0)
        return os.read(reading, 99)
    def in_a_child():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(pathlib.Path.read_text, [pathlib.Path("d/k.csv")])
    result = run(lambda _: [(0, CALL)], inputs=read.parquet("in.parquet"), cache="cache", depends_on=DECLARED)
    print(list(result), result.stats.cached_tasks)
"""


def _make_data(directory, n):
    import duckdb
    import tokenizers

    directory.mkdir(exist_ok=True)
    (directory / str(n)).touch()
    (directory / "k.csv").write_text(f"n\n{n}\n")
    tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": n}, "a")).save(str(directory / "tok-1.json"))
    with duckdb.connect(directory / "ref.duckdb") as db:
        db.execute(f"create or replace table rates as select {n}")
    with closing(sqlite3.connect(directory / "k.db")) as db:
        db.executescript(f"drop table if exists t; create table t as select {n}")


@pytest.mark.slow
@pytest.mark.parametrize("how", UNSEEN)
def test_what_cannot_be_observed_is_cached_only_if_it_is_declared(script, file, tmp_path, how):
    mapreduce.run(lambda n: emit(n, n), inputs=ONE, output=tmp_path / "in.parquet", backend="inline")
    file("import duckdb\nDB = duckdb.connect('d/ref.duckdb', read_only=True)", "helper.py")
    file("import pyarrow.csv\ndef rows(): return pyarrow.csv.read_csv('d/k.csv').to_pylist()", "late.py")
    reason, call = UNSEEN[how]
    job = partial(script.run, UNSEEN_SCRIPT.replace("CALL", call))
    _make_data(tmp_path / "d", 1)
    first = job(["d"]).stdout
    assert [job(["d"]).stdout, (undeclared := job(None)).stdout] == [first.replace(" 0\n", " 1\n"), first]
    assert f"is not cached, since it {reason}" in undeclared.stderr and "depends_on=[" in undeclared.stderr
    _make_data(tmp_path / "d", 2)
    assert (undeclared := job(None)).stdout == job(["d"]).stdout != first and undeclared.stdout.endswith(" 0\n")
    assert undeclared.stderr.count("\n") == 1


def test_the_line_about_depends_on_comes_while_the_first_task_runs(tmp_path, capsys):
    def mapper(_):
        subprocess.run(["true"], check=True)
        wait_until((tmp_path / "gate").exists)

    handle = mapreduce.submit(mapper, inputs=ONE, cache=tmp_path / "cache", name="slow")
    wait_until(lambda: "the job 'slow' is not cached" in capsys.readouterr().err)
    (tmp_path / "gate").touch()
    handle.result()
    assert capsys.readouterr().err == ""


@pytest.mark.slow
def test_numpy_and_what_we_import_ourselves_need_no_declaration(script):
    source = """
        import numpy
        from mapreduce import emit_many, read, run, write
        numpy.save("weights", [2])
        def scale(batch): emit_many(batch["n"], batch["n"].to_numpy() * numpy.load("weights.npy"))
        run(lambda n: [(n, {"n": n})], inputs=read.items([1]), output=write.table("in.parquet", overwrite=True))
        output = write.table("out.parquet", overwrite=True)
        print(run(scale, inputs=read.columns(read.parquet("in.parquet")), output=output, cache="c").stats.cached_tasks)
    """
    assert [(done.stdout, done.stderr) for done in (script.run(source), script.run(source))] == [
        ("0\n", ""),
        ("1\n", ""),
    ]


def test_inline_does_not_take_a_connection_for_a_lock(script, file):
    file("import sqlite3, threading\nLOCK, DB = threading.Lock(), sqlite3.connect('blocks.db')", "helper.py")
    source = """
        from helper import DB, LOCK
        from mapreduce import read, run
        def locked(n):
            with LOCK: return [(n, n)]
        def connected(n): return [(n, DB.execute("select 1").fetchone())]
        for function in (locked, connected):
            print(run(function, inputs=read.items([1]), cache="c", backend="inline", depends_on=[]).stats.cached_tasks)
    """
    assert [script.output(source) for _ in range(2)] == ["0\n0\n", "1\n0\n"]


def test_inline_cannot_see_what_the_callers_packages_have_read(job, capsys):
    import click

    assert [job(lambda: click.unstyle("a"), backend="inline")[1] for _ in range(2)] == [False, False]
    assert "since it uses click" in capsys.readouterr().err
    assert [job(lambda: click.unstyle("a"), backend="inline", depends_on=[])[1] for _ in range(2)] == [False, True]


@pytest.mark.parametrize("pattern", ["d", "d/**/*.csv", "d/inner/.k.csv"])
@pytest.mark.slow
def test_depends_on_takes_files_directories_and_globs(job, file, tmp_path, pattern):
    for text, is_reused in (("1", False), ("1", True), ("2", False)):
        file(text, "d/inner/.k.csv")
        assert job(int, depends_on=[tmp_path / pattern], backend="inline")[1] == is_reused


def test_a_declared_database_includes_its_journal(job, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as db:
        db.executescript("pragma journal_mode=wal; create table t(n)")
        assert [job(int, depends_on=tmp_path / "a.db", backend="inline")[1] for _ in range(2)] == [False, True]
        db.execute("insert into t values (1)")
        assert job(int, depends_on=tmp_path / "a.db", backend="inline")[1] is False


def test_hashing_a_database_leaves_its_locks_alone(job, tmp_path):
    def look():
        with closing(sqlite3.connect(tmp_path / "a.db")) as reader:
            return reader.execute("select n from t").fetchone()[0]

    with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as db:
        db.executescript("pragma journal_mode=wal; create table t as select 0 as n")
        for n in (1, 2, 3):
            db.execute("update t set n = ?", [n])
            assert job(look, depends_on=[tmp_path / "a.db"]) == (n, False)
            assert (tmp_path / "a.db-wal").exists()


def test_going_through_all_variables_does_not_depend_on_the_terminal(job, monkeypatch, capsys):
    def look():
        return [text for name, text in os.environ.items() if name.startswith("OURS_")]

    for name, text, expected in (
        ("SHLVL", "7", []),
        ("SHLVL", "8", []),
        ("OURS_A", "1", ["1"]),
        ("OURS_A", "2", ["2"]),
    ):
        monkeypatch.setenv(name, text)
        assert job(look, backend="inline") == (expected, text == "8")
    assert "since the variable OURS_A changed" in capsys.readouterr().err


def test_a_declared_file_that_changes_under_the_job(job, file):
    side = file("1", "side")
    job(lambda: Path(side).write_text("2"), depends_on=[side])
    file("1", "side")
    assert job(lambda: Path(side).write_text("2"), depends_on=[side]) == (1, False)


def test_bad_declarations(job, tmp_path):
    with pytest.raises(InputError, match=r"typo\.csv, which does not exist"):
        job(int, depends_on=[tmp_path / "typo.csv"])
    for bad in (True, [None], [""], [3], {"a": "b"}):
        with pytest.raises(TypeError, match="depends_on"):
            job(int, depends_on=bad)


def test_a_pools_setup_counts_with_all_that_it_read(job, file, trace):
    def setup():
        Path(trace, str(os.getpid())).touch()
        return Path(side).read_text()

    def state():
        return context().state

    side = file("1", "side")
    with Pool(1, setup) as pool:
        assert [job(state, backend=pool), job(state, backend=pool)] == [("1", False), ("1", True)]
        assert (job(lambda: state() * 2, backend=pool), len(os.listdir(trace))) == (("11", False), 1)
        file("2", "side")
        assert job(lambda: state() * 2, backend=pool) == ("22", False)
    for rate, is_reused in ((3, False), (3, True), (4, False)):
        with Pool(1, lambda: rate) as pool:  # noqa: B023
            at_first, rate = rate, 0
            assert job(state, backend=pool) == (at_first, is_reused)


def test_a_job_with_no_cache_has_no_audit_hook_and_no_patch(script, file):
    file("import sys\nsys.addaudithook(lambda event, _: event == 'sys.addaudithook' and print(event))", "spy.py")
    source = """
        import builtins, os, posix, sys, spy
        from mapreduce import Pool, read, run
        def look(_):
            plain = os.stat is posix.stat, type(os.environ) is os._Environ, type(sys.argv) is list
            return [(spy.__name__, {*plain, type(builtins.__import__) is type(len)})]
        with Pool(1, setup=int) as pool:
            for backend in ("inline", "processes", pool, pool):
                print(*run(look, inputs=read.items([0]), setup=int, backend=backend))
        run(look, inputs=read.items([0]), cache="cache", backend="inline")
        print(*look(0))
    """
    plain = "('spy', {True})\n"
    assert script.output(source) == plain * 4 + "sys.addaudithook\n" + plain


STEADY = {
    "a pydantic model": """
        import pydantic
        class Line(pydantic.BaseModel):
            n: int = pydantic.Field(default=VALUE, ge=0)
        class Order(pydantic.BaseModel):
            lines: list[Line]
            @pydantic.field_validator("lines")
            @classmethod
            def check(cls, lines): return lines
        def answer(): return Order(lines=[{}]).lines[0].n
        DECLARED = None
    """,
    "a torch tensor": """
        import torch
        WEIGHTS, DECLARED = torch.full((3,), VALUE)[1:], []
        def answer(): return int(WEIGHTS[0])
    """,
    "a tokenizer": """
        from tokenizers import Tokenizer, models
        TOKENIZER, DECLARED = Tokenizer(models.WordLevel({"a": VALUE, "./": 5, "/**": 6, "now": 7}, "a")), []
        def answer(): return TOKENIZER.token_to_id("a")
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", STEADY)
def test_objects_that_pickle_with_an_address_or_a_path_still_hit(script, kind):
    if "torch" in kind and not _is_installed("torch"):
        pytest.skip("needs the extra `test-models`")
    source = f"""{STEADY[kind]}
        from mapreduce import read, run
        result = run(lambda n: [(n, answer())], inputs=read.items([0]), cache="cache", depends_on=DECLARED)
        print(dict(result)[0], result.stats.cached_tasks)
    """
    assert [script.output(source.replace("VALUE", n)) for n in "112"] == ["1 0\n", "1 1\n", "2 0\n"]


def _is_installed(package):
    from importlib.util import find_spec

    return find_spec(package) is not None


@pytest.mark.slow
@pytest.mark.skipif(not _is_installed("sentence_transformers"), reason="needs the extra `test-models`")
def test_a_setup_that_imports_sentence_transformers_hits(script, file):
    source = """
        from mapreduce import read, run
        def setup():
            import sentence_transformers
        result = run(lambda n: [(n, n)], inputs=read.items([0]), setup=setup, cache="cache", depends_on=[])
        print(result.stats.cached_tasks)
    """
    assert script.output(source) == "0\n"
    file("", "unrelated")
    assert (done := script.run(source)).stdout == "1\n", done.stderr


@pytest.mark.slow
def test_the_commands_take_depends_on(file, tmp_path):
    def stream(*more):
        command = [sys.executable, "-m", "mapreduce", "stream", "--mapper", "cat side; date +%N >>runs", "in", *more]
        return subprocess.run([*command, "--cache", "kept"], capture_output=True, text=True, cwd=tmp_path)

    file("x\n", "in"), file("1\n", "side")
    assert "--depends-on" in stream().stderr
    assert [stream("--depends-on", "side").stdout for _ in range(2)] == ["1\n"] * 2
    file("2\n", "side")
    assert (stream("--depends-on", "side").stdout, (tmp_path / "runs").read_text().count("\n")) == ("2\n", 3)
