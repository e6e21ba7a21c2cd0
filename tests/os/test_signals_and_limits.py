"""The caller is interrupted, killed or suspended; the disk fills; memory and descriptors are short."""

import os
import resource
import signal
import subprocess
import time

import psutil
import pytest
from support import is_alive, note, notes, peak_megabytes, wait_until, words

import mapreduce
from mapreduce._os.cleanup import scratch as scratch_space

BUSY = """
    import ctypes, os, sys, time
    import mapreduce
    from support import note, note
    def busy(n):
        note("trace", os.getpid())
        ctypes.PyDLL(None).sleep(600) if n else time.sleep(600)
    job = getattr(mapreduce, sys.argv[1])(busy, n_mappers=2, inputs=mapreduce.read.items(range(2)), output="out")
    job.result()
"""


def _start_busy(script, trace, how="run"):
    caller = script.start(BUSY, how, start_new_session=True)
    wait_until(lambda: len(list(filter(None, notes(trace)))) == 2)
    return caller, [child.pid for child in psutil.Process(caller.pid).children(recursive=True)]


@pytest.mark.parametrize("how", ["run", "submit"])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_one_signal_ends_the_job_and_leaves_nothing(script, trace, scratch, tmp_path, number, send, how):
    caller, children = _start_busy(script, trace, how)
    send(caller.pid, number)
    status = caller.wait(10)
    if (how, number) == ("submit", signal.SIGINT):
        # This job is cleaned up at exit, and Python forgets a Ctrl-C if an exit handler imports a module.
        assert status in (-number, 1)
    else:
        assert status == -number
    assert not any(map(is_alive, children))
    assert (os.listdir(scratch), sorted(os.listdir(tmp_path))) == ([], ["script.py", "trace"])
    assert caller.stderr.read().count("KeyboardInterrupt") == (number == signal.SIGINT)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_caller_is_killed(script, trace, scratch, tmp_path, send):
    caller, children = _start_busy(script, trace)
    send(caller.pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, children)), 10)
    assert (os.listdir(scratch), sorted(os.listdir(tmp_path))) == ([], ["script.py", "trace"])


def test_the_next_job_sweeps_what_a_kill_of_everything_left(script, trace, scratch, tmp_path, file):
    caller, children = _start_busy(script, trace)
    (scratch / "mapreduce-scratch-of-mine").mkdir()
    with mapreduce.run(words, sum, inputs=file("a")):
        assert len(os.listdir(scratch)) == 3
    for pid in [caller.pid, *children]:
        os.kill(pid, signal.SIGSTOP)
    for pid in [*children, caller.pid]:
        os.kill(pid, signal.SIGKILL)
    caller.wait()
    assert len(os.listdir(scratch)) == 2
    mapreduce.run(words, sum, inputs=file("a"), output=tmp_path / "out")
    assert sorted(os.listdir(tmp_path)) == ["input.txt", "out", "script.py", "trace"]
    (scratch / "mapreduce-scratch-of-mine").rmdir()
    assert os.listdir(scratch) == []


def test_another_hosts_files_are_not_swept(inline, file, tmp_path):
    lock = file("another-host 0", "shared/mapreduce-scratch-0123456789abcdef/lock")
    inline(words, sum, inputs=file("a"), tmp_dir=tmp_path / "shared").close()
    assert os.path.exists(lock)


def test_workers_and_their_children_are_found_where_environments_are_unreadable(trace, monkeypatch):
    def mapper(n):
        note(trace, subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        time.sleep(600)

    def denied(process):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "environ", denied)
    monkeypatch.setattr("mapreduce._os.cleanup.marks.MAY_HIDE_ENVIRONMENTS", True)
    job = mapreduce.submit(mapper, inputs=mapreduce.read.items([1]))
    pid = int(wait_until(lambda: "".join(notes(trace))))
    job.cancel()
    assert wait_until(lambda: not is_alive(pid), 10)


def test_sigterm_removes_a_result_that_is_still_held(script, scratch):
    caller = script.start("""
        import time
        from mapreduce import emit, read, run
        result = run(lambda n: emit(n, n), inputs=read.items([1]))
        print("held", flush=True)
        while True:
            time.sleep(0.1)  # Python would not notice a signal that came just before one long sleep
    """)
    caller.stdout.readline()
    caller.terminate()
    assert (caller.wait(), os.listdir(scratch)) == (-signal.SIGTERM, [])


@pytest.mark.slow
def test_suspending_the_whole_job_is_no_failure(script, trace, tmp_path):
    source = """
        import os
        from mapreduce import emit, read, run
        from mapreduce._backends import process_pool
        from support import note, wait_until
        process_pool.SILENCE_SECONDS = 3.0
        def waits(n):
            note("trace")
            wait_until(lambda: os.path.exists("gate"), 100)
            emit(n, 1)
        print(dict(run(waits, sum, inputs=read.items([1]), max_attempts=1, task_timeout=4)))
    """
    caller = script.start(source, start_new_session=True)
    wait_until(lambda: notes(trace))
    os.killpg(caller.pid, signal.SIGSTOP)
    time.sleep(4.5)  # longer than both time limits
    os.kill(caller.pid, signal.SIGCONT)
    time.sleep(0.7)
    os.killpg(caller.pid, signal.SIGCONT)
    (tmp_path / "gate").touch()
    assert caller.communicate() == ("{1: 1}\n", "")


def test_what_nobody_waited_for_is_said_at_exit(script):
    done = script.run("""
        import time
        from mapreduce import read, submit
        from support import note, wait_until
        wait_until(submit(lambda n: 1 / 0, inputs=read.items([1])).done)
        submit(lambda n: time.sleep(600), inputs=read.items([1]))
    """)
    assert "ZeroDivisionError" in done.stderr
    assert "was cancelled" in done.stderr


FILL = """
    import os, sys
    from mapreduce import StorageError, emit, read, run
    def careless(n):
        try:
            emit(n, os.urandom(100_000))
        except Exception:
            pass
    try:
        options = {"memory": "2MB", "tmp_dir": sys.argv[1], "skip_bad_records": int(sys.argv[2])}
        run(careless, max, inputs=read.items(range(100)), **options)
    except StorageError as error:
        print(error)
"""


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize("skips", [0, 999])
def test_the_scratch_disk_fills(script, small_disk, skips):
    out = script.output(FILL, small_disk, skips)
    assert (f"{small_disk}/" in out, "No space left" in out, "`tmp_dir`" in out) == (True, True, True)
    assert os.listdir(small_disk) == []


def test_a_file_size_limit_is_reached(script, scratch):
    out = script.output(
        FILL, scratch, 0, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    )
    assert (f"{scratch}/" in out, "`tmp_dir`" in out, os.listdir(scratch)) == (True, True, [])


def test_default_scratch_is_not_in_ram(small_disk, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(small_disk))
    assert scratch_space.default_parent() != str(small_disk)


def test_an_output_that_is_a_mount_point(small_disk, file):
    mapreduce.run(words, sum, 1, inputs=file("a"), output=small_disk)
    assert sorted(os.listdir(small_disk)) == ["_SUCCESS", "part-00000"]


def test_two_thousand_spills_with_few_descriptors(script):
    source = """
        from mapreduce import emit, read, run
        result = run(lambda n: emit(n % 2, n), sum, 2, 2, inputs=read.items(range(2000)), memory=1)
        print(dict(result), result.stats.spills)
    """
    out = script.output(source, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert out == "{0: 999000, 1: 1000000} 2000\n"


@pytest.mark.parametrize(
    ("body", "options", "expected", "largest_mb"),
    [
        ("for i in range(420_000): emit('hot', f'{i:0100}')", "", {"hot": 3_360_000}, 0),
        ("for i in range(150_000): emit('hot', f'{-i:0100}')", "sort_values=True", {"hot": 1_200_000}, 0),
        ("for i in range(400_000): emit(f'{n} {i}', i)", "", {}, 0),
        ("for i in range(50_008): emit('hot', i if i < 50_000 else bytes(5_000_000))", "", {"hot": 400_064}, 5),
    ],
    ids=["one key", "one sorted key", "many keys", "small then large values"],
)
@pytest.mark.slow
def test_memory_stays_within_its_bound(script, body, options, expected, largest_mb):
    caller = script.start(f"""
        from mapreduce import emit, read, run
        def mapper(n):
            {body}
        reducer = lambda key, values: sum(1 for _ in values) if key == "hot" else None
        print(dict(run(mapper, reducer, 2, 2, inputs=read.items(range(8)), memory="32MB", {options})))
    """)
    peak = peak_megabytes(caller)
    assert caller.communicate() == (f"{expected}\n", "")
    assert peak < 32 + 3 * 40 + 2 * largest_mb


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (
            "lambda key, a, b: (len(a), sum(1 for _ in b), sum(1 for _ in b)), inputs={'a': items, 'b': items}",
            (80_000,) * 3,
        ),
        ("{'it': agg.last(), 'top': agg.top(2), 'n': agg.count()}, inputs=items", 80_000),
    ],
    ids=["a join of one key", "aggregates of many keys"],
)
@pytest.mark.slow
def test_memory_with_ten_times_the_budget(script, job, expected):
    caller = script.start(f"""
        from mapreduce import agg, context, emit, read, run
        def mapper(n):
            for i in range(10_000):
                emit("hot" if context().input else (n, i), f"{{i:01000}}")
        items = read.items(range(8))
        result = run(mapper, {job}, n_mappers=2, memory="8MB")
        print(dict(result)["hot"] if len(result) == 1 else len(result))
    """)
    peak = peak_megabytes(caller)
    assert caller.communicate() == (f"{expected}\n", "")
    assert peak < 8 + 3 * 40


@pytest.mark.slow
def test_memory_with_very_many_skipped_records(script, file):
    file("x\n" * 300_000)
    caller = script.start("""
        from mapreduce import run
        print(len(run(int, sum, 2, 2, inputs="input.txt", memory="1MB", skip_bad_records=10**6).skipped))
    """)
    peak = peak_megabytes(caller)
    printed, errors = caller.communicate()
    assert printed == "300000\n"
    assert errors.startswith("mapreduce: every record of the input was skipped") and errors.count("\n") == 1
    assert peak < 1 + 3 * 40
