"""A Pool keeps its workers between jobs, and each job still sees the caller as it is."""

import multiprocessing
import os
import random
import signal
import subprocess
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


def test_state_is_kept_while_setup_is_unchanged(script, file):
    file("TABLE, MODEL = {}, None\ndef load(size):\n    global MODEL\n    MODEL = TABLE['size'] = size", "helper.py")
    out = script.output("""
        import decimal, numpy, os, helper
        from mapreduce import Pool, context, emit, read, run
        class Model:
            weights = numpy.zeros(5000)
        def setup():
            global LOADED
            print("setup")
            helper.load(size)
            LOADED, decimal.getcontext().prec, os.environ["DEVICE"] = True, 5, "0"
            return Model()
        def look(n):
            kept = LOADED, decimal.getcontext().prec, os.environ["DEVICE"], type(context().state) is Model
            emit(kept == (True, 5, "0", True), (helper.MODEL, helper.TABLE["size"], int(Model.weights[-1]), turn))
        with Pool(1) as pool:
            for turn, (size, Model.weights[-1]) in enumerate([(1, 0), (1, 0), (2, 0), (2, 0), (2, 9)]):
                print(*run(look, inputs=read.items([0]), setup=setup, backend=pool))
    """)
    assert out.splitlines() == [
        *("setup", "(True, (1, 1, 0, 0))", "(True, (1, 1, 0, 1))"),
        *("setup", "(True, (2, 2, 0, 2))", "(True, (2, 2, 0, 3))"),
        *("setup", "(True, (2, 2, 9, 4))"),
    ]


@pytest.mark.parametrize("make", [lambda: [0], lambda: {0: 0}, lambda: numpy.zeros(9999)])
def test_what_a_task_changed_is_the_callers_again_though_setup_uses_it(make):
    counts = make()

    def add():
        counts[0] += 1
        return counts[0]

    with Pool(1) as pool:
        assert [_value(pool, add, setup=lambda: len(counts)) for _ in range(3)] == [1, 1, 1]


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
