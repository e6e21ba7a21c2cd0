"""A Pool keeps its workers between jobs, and each job still sees the caller as it is."""

import asyncio
import multiprocessing
import os
import random
import signal
import subprocess
import threading
import time

import numpy
import psutil
import pytest
from support import die, is_alive, meet, note, notes, wait_until

from mapreduce import MapReduceError, Pool, TaskError, context, emit, read, run, submit

ONE = read.items([0])


def _value(pool, function, **options):
    return dict(run(lambda n: emit(n, function()), inputs=ONE, backend=pool, **options))[0]


def _pids(pool, directory):
    directory.mkdir()
    result = run(
        lambda n: meet(directory, 2) or emit(context().worker, os.getpid()), inputs=read.items("ab"), backend=pool
    )
    return dict(result)


def test_workers_stay_and_go(tmp_path):
    with Pool(2) as pool:
        pids = _pids(pool, tmp_path / "first")
        assert _pids(pool, tmp_path / "second") == pids
        assert {child.pid for child in multiprocessing.active_children()} >= {pids[0], pids[1]}
    assert not any(map(is_alive, pids.values()))
    with pytest.raises(ValueError, match="closed"):
        _value(pool, int)


def test_each_job_sees_the_caller_as_it_is(script, file):
    file("RATE = 1\nSEEN = []", "helper.py"), file("from helper import RATE", "late.py"), file("", "elsewhere/empty")
    out = script.output("""
        import decimal, os, sys, helper
        from mapreduce import Pool, emit, read, run
        def look(n):
            import late
            helper.SEEN.append(n), seen.append(n)
            process = decimal.getcontext().prec, os.getenv("A"), os.listdir(), sys.argv[1:]
            emit(turn, (late.RATE, helper.SEEN, seen, *process))
            decimal.getcontext().prec, os.environ["A"] = 3, "from a task"
        os.chdir("elsewhere")
        with Pool(1) as pool:
            for turn in range(2):
                helper.RATE, seen, sys.argv[1:] = 5 + turn, [], [str(turn)]
                print(*run(look, inputs=read.items([7]), backend=pool))
    """)
    assert out == "".join(f"({turn}, ({5 + turn}, [7], [7], 28, None, ['empty'], ['{turn}']))\n" for turn in range(2))


def test_its_setup_runs_once_and_each_job_has_the_callers_globals(script, file):
    file("RATE = 0\nclass Index:\n    rows = None\n    def rate(self): return RATE\nINDEX = Index()", "helper.py")
    out = script.output("""
        import decimal, enum, os, helper
        from mapreduce import Pool, context, emit, read, run
        class Mode(enum.Enum):
            FAST = 1
        class Model:
            mode = None
            def power(self): return turn
        def setup():
            print("setup")
            decimal.getcontext().prec, os.environ["DEVICE"], helper.INDEX.rows = 5, str(context().worker), turn
            (model := Model()).mode = Mode.FAST
            return model, helper.INDEX
        def look(n):
            model, index = context().state
            kept = decimal.getcontext().prec, os.environ["DEVICE"], type(model) is Model, model.mode is Mode.FAST
            emit(kept == (5, "0", True, True), (index.rows, index.rate(), model.power(), helper.INDEX.rows))
        turn = 7
        with Pool(1, setup) as pool:
            for turn in range(2):
                helper.RATE = turn + 1
                print(*run(look, inputs=read.items([0]), backend=pool))
            print(*run(lambda n: emit(n, context().state), inputs=read.items([0]), setup=str, backend=pool))
    """)
    assert out.splitlines() == ["setup", "(True, (7, 1, 0, None))", "(True, (7, 2, 1, None))", "(0, '')"]


def test_a_jobs_own_setup_runs_in_every_job(trace):
    with Pool(1) as pool:
        for _ in range(3):
            _value(pool, int, setup=lambda: note(trace))
    assert len(notes(trace)) == 3


def test_a_setup_that_fails_or_cannot_be_sent(capsys):
    def assigns():
        global MODEL
        MODEL = 1 / 0

    with Pool(1, assigns) as pool, pytest.raises(TaskError, match="Pool's setup failed: ZeroDivisionError") as caught:
        _value(pool, int)
    assert type(caught.value.__cause__) is ZeroDivisionError
    assert "assigns the global MODEL" in capsys.readouterr().err
    with pytest.raises(TypeError, match="`setup` cannot be sent"):
        Pool(1, lambda lock=threading.Lock(): lock)  # noqa: B008


def test_an_async_setup_of_a_pool_shares_its_loop_with_maps():
    async def setup():
        return asyncio.get_running_loop()

    async def mapper(n):
        emit(n, context().state is asyncio.get_running_loop())

    with Pool(1, setup) as pool:
        assert [list(run(mapper, inputs=ONE, backend=pool)) for _ in range(2)] == [[(0, True)]] * 2


HOLDERS = {
    "a frame": ("import pandas; X = pandas.DataFrame({'p': [100]})", "X['p'] *= 2", "X['p'][0]"),
    "an array": ("import numpy; X = numpy.full(9999, 100)", "X[0] *= 2", "X[0]"),
    "a class attribute": ("class X: p = 100", "X.p *= 2", "X.p"),
    "a slot": ("class C: __slots__ = 'p'\nX = C(); X.p = 100", "X.p *= 2", "X.p"),
    "a closure": ("def make(p): return lambda: p\nX = make(100)", "X.__closure__[0].cell_contents *= 2", "X()"),
    "-1 to -2": ("X = [-1]", "X[0] *= 2", "X[0] * -100"),
}


@pytest.mark.slow
@pytest.mark.parametrize("holder", HOLDERS)
def test_what_a_task_changed_is_the_callers_again_though_setup_reads_it(holder):
    definition, change, reading = HOLDERS[holder]
    source = f"{definition}\ndef setup(): return {reading}\ndef double():\n    {change}\n    return {reading}"
    exec(source, script := {"__name__": "script"})
    with Pool(1, script["setup"]) as pool:
        assert [_value(pool, script["double"], setup=setup) for setup in (None, None, script["setup"], None)] == [
            200
        ] * 4


@pytest.mark.parametrize("where", ["setup", "map"])
def test_a_library_setting_reaches_neither_the_next_job_nor_its_cache(tmp_path, where):
    def configure():
        numpy.set_printoptions(precision=2)

    with Pool(1) as pool:
        _value(pool, configure) if where == "map" else _value(pool, int, setup=configure)
        for options in ({}, {"cache": tmp_path}):
            assert _value(pool, lambda: str(numpy.array([1 / 3])), **options) == "[0.33333333]"


def test_a_reloaded_database_a_context_variable_a_thread_local_and_a_log_level_are_the_callers(script, file):
    helper = """
import contextvars, sqlite3, threading
DB, USER, LOCAL = sqlite3.connect("a.db"), contextvars.ContextVar("user", default="nobody"), threading.local()
def look(): return DB.execute("pragma user_version").fetchone()[0], USER.get(), vars(LOCAL)
"""
    file(helper, "helper.py")
    out = script.output("""
        import importlib, logging, os, sqlite3, helper
        from mapreduce import Pool, read, run
        def show(function):
            print(*run(lambda n: [(n, function())], inputs=read.items([0]), backend=pool))
        def meddle():
            helper.USER.set("a job")
            helper.LOCAL.name = "a job"
        with Pool(1) as pool:
            show(meddle), show(helper.look)
            sqlite3.connect("b.db").execute("pragma user_version = 2"), os.replace("b.db", "a.db")
            show(importlib.reload(helper).look)
            for level in (10, 0):
                logging.getLogger("ours").setLevel(level)
                show(lambda: logging.getLogger("ours").level)
    """)
    assert out.splitlines()[1:] == ["(0, (0, 'nobody', {}))", "(0, (2, 'nobody', {}))", "(0, 10)", "(0, 0)"]


def test_a_module_that_is_reloaded_is_imported_again(script, file):
    file("import os\nos.stamp = open('stamp').read()\ndef look(): return os.stamp", "helper.py")
    out = script.output("""
        import importlib, pathlib
        from mapreduce import Pool, read, run
        pathlib.Path("stamp").write_text("")
        import helper
        with Pool(1) as pool:
            for stamp in "12":
                pathlib.Path("stamp").write_text(stamp), importlib.reload(helper)
                print(*run(lambda n: [(n, helper.look())], inputs=read.items([0]), backend=pool))
    """)
    assert out == "(0, '1')\n(0, '2')\n"


@pytest.mark.slow
def test_a_worker_that_is_replaced_flushes_its_files_and_waits_for_no_thread(script, file, tmp_path):
    file("LOG = open('log', 'a')", "helper.py")
    script.output("""
        import threading, helper
        from mapreduce import Pool, read, run
        with Pool(1) as pool:
            run(lambda n: helper.LOG.write("first") and None, inputs=read.items([0]), backend=pool)
            stuck = lambda: threading.Thread(target=threading.Event().wait).start()
            run(lambda n: None, inputs=read.items([0]), setup=stuck, backend=pool)
            run(lambda n: None, inputs=read.items([0]), backend=pool)
    """)
    assert (tmp_path / "log").read_text() == "first"


def test_setup_runs_again_after_a_file_that_it_read_has_changed(pool, file):
    def setup():
        with open(path) as model:
            return model.read()

    for text in ("one", "another"):
        path = file(text)
        assert [_value(pool, lambda: context().state, setup=setup) for _ in range(3)] == [text] * 3


def test_a_setup_that_drew_random_numbers_follows_the_callers_seed(pool):
    for seed in (1, 2):
        random.seed(seed)
        assert _value(pool, lambda: context().state, setup=random.random) == random.Random(seed).random()


def test_it_outlives_a_failed_job_a_cancel_and_a_killed_worker(tmp_path, trace):
    with Pool(2) as pool:
        with pytest.raises(TaskError, match="ZeroDivisionError"):
            _value(pool, lambda: 1 / 0)
        job = submit(lambda n: note(trace, os.getpid()) or time.sleep(600), inputs=ONE, backend=pool)
        busy = int(wait_until(lambda: "".join(notes(trace))))
        assert (job.cancel(), is_alive(busy)) == (True, False)
        assert _value(pool, lambda: context().attempt or die()) == 1
        idle = _pids(pool, tmp_path / "first")
        os.kill(idle[0], signal.SIGKILL)
        wait_until(lambda: not is_alive(idle[0]))
        later = _pids(pool, tmp_path / "second")
        assert (later[0] != idle[0], later[1]) == (True, idle[1])


def test_a_failed_job_takes_its_processes_with_it(pool, trace):
    def mapper(n):
        if n == 0:
            note(trace, subprocess.check_output("sleep 60 >/dev/null 2>&1 & echo $!", shell=True, text=True))
        else:
            wait_until(lambda: "done" in notes(trace))
            raise ValueError

    def watch(status):
        if status.maps.tasks_done:
            note(trace, "done")

    with pytest.raises(TaskError, match="ValueError"):
        run(mapper, inputs=read.items(range(2)), backend=pool, progress=watch)
    wait_until(lambda: not is_alive(int(notes(trace)[0])), 5)


def test_jobs_take_turns(pool):
    jobs = [submit(lambda n, k=k: emit(0, n * k), sum, inputs=read.items(range(9)), backend=pool) for k in range(4)]
    assert [dict(job.result()) for job in jobs] == [{0: 36 * k} for k in range(4)]


@pytest.mark.slow
def test_closing_fails_a_running_job_and_never_waits_on_a_frozen_worker(trace, tmp_path):
    with Pool(2) as pool:
        pids = _pids(pool, tmp_path / "met")
        job = submit(lambda n: note(trace) or time.sleep(600), inputs=ONE, backend=pool)
        wait_until(lambda: notes(trace))
        for pid in pids.values():
            os.kill(pid, signal.SIGSTOP)
    with pytest.raises(MapReduceError, match="Pool was closed"):
        job.result()
    assert not any(map(is_alive, pids.values()))


def test_one_that_is_dropped_ends():
    pid = _value(Pool(1), os.getpid)
    assert not is_alive(pid)


@pytest.mark.parametrize("end", [None, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_when_its_caller_ends(script, scratch, tmp_path, end):
    caller = script.start("""
        import subprocess
        from mapreduce import Pool, context, read, run
        from support import wait_for_a_line
        def setup():
            return open("log", "w"), subprocess.Popen(["sleep", "60"])
        pool = Pool(2)
        run(lambda n: context().state[0].write("flushed") and None, inputs=read.items([1]), setup=setup, backend=pool)
        print("idle", flush=True), wait_for_a_line()
    """)
    caller.stdout.readline()
    family = [child.pid for child in psutil.Process(caller.pid).children(recursive=True)]
    caller.communicate("\n") if end is None else caller.send_signal(end)
    assert (caller.wait(), len(family)) == (-(end or 0), 4)
    wait_until(lambda: not any(map(is_alive, family)), 10)
    assert os.listdir(scratch) == []
    if end != signal.SIGKILL:
        assert (tmp_path / "log").read_text() == "flushed"


def test_a_record_that_crashes_is_found_in_each_job(tmp_path):
    with Pool(1) as pool:
        for fatal in (None, 3, None, 1):
            result = run(
                lambda n, fatal=fatal: die() if n == fatal else emit(n, 1),
                inputs=read.items(range(5)),
                backend=pool,
                skip_bad_records=1,
                tmp_dir=tmp_path,
            )
            assert [n for n, _ in result] == [n for n in range(5) if n != fatal]


def test_workers_keep_no_file_of_a_jobs_tmp_dir(tmp_path):
    with Pool(1) as pool:
        stdout = _value(pool, lambda: os.path.realpath("/dev/fd/1"), tmp_dir=tmp_path)
    assert not stdout.startswith(str(tmp_path))
