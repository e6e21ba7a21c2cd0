"""What a worker is, and what it is given besides code: random numbers, settings, threads and shared memory."""

import ctypes
import decimal
import logging
import multiprocessing
import os
import random
import subprocess
import sys
import traceback
import warnings

import numpy
import psutil
import pytest
from support import die, is_alive, keep, meet, note, notes, wait_until

import mapreduce
from mapreduce import TaskError, context, emit, read, write
from mapreduce._os.machine import usable_cores


def _draws(run, draw, records=8, each=1, **options):
    result = run(
        lambda n: [(n, draw()) for _ in range(each)], n_mappers=2, inputs=read.items(range(records)), **options
    )
    return [value for _, value in result]


@pytest.mark.parametrize(
    "make",
    [
        lambda: random.random,
        lambda: random.Random(1).random,
        lambda: numpy.random.default_rng().random,
        lambda: numpy.random.RandomState(1).standard_normal,
        lambda: numpy.random.random,
        lambda: random.SystemRandom().random,
    ],
    ids=["random", "Random", "default_rng", "RandomState", "numpy.random", "SystemRandom"],
)
@pytest.mark.slow
def test_no_two_tasks_or_jobs_draw_the_same_numbers(run, make):
    draw = make()
    assert len({*_draws(run, draw, each=12_500), *_draws(run, draw)}) == 100_008


def test_no_two_tasks_spawn_the_same_seeds(run):
    seeds = numpy.random.SeedSequence(1)
    drawn = _draws(run, lambda: (numpy.random.default_rng(seeds.spawn(1)[0]).random(), seeds.generate_state(1)[0]))
    assert [len(set(column)) for column in zip(*drawn, strict=True)] == [8, 1]


def test_the_callers_environment_wins_over_an_imports(script, file):
    file("import os\nos.environ['DEVICE'] = 'gpu'\ndef device(n): yield n, os.environ['DEVICE']", "helper.py")
    out = script.output("""
        import os, helper
        from mapreduce import read, run
        os.environ["DEVICE"] = "cpu"
        print(list(run(helper.device, inputs=read.items([1]))))
    """)
    assert out == "[(1, 'cpu')]\n"


def test_a_seeded_script_repeats_itself_on_every_backend_and_through_retries(run):
    rng = random.Random()

    def draw():
        drawn = random.random(), numpy.random.random(), rng.random()
        if flaky and context().attempt == 0:
            raise OSError
        return drawn

    def program(run):
        random.seed(1), numpy.random.seed(2), rng.seed(3)
        return _draws(run, draw, 2, retry_on=OSError), random.random(), numpy.random.random(), rng.random()

    flaky = False
    expected = program(lambda *given, **options: mapreduce.run(*given, backend="inline", **options))
    flaky = True
    assert program(run) == expected
    assert expected[3] != random.Random(3).random()


def test_a_job_that_draws_nothing_leaves_the_callers_generators_alone(run):
    rng = random.Random(1)
    before = random.getstate(), rng.getstate()
    _draws(run, lambda: rng is None)
    assert (random.getstate(), rng.getstate()) == before


def test_jobs_that_run_at_once_draw_different_numbers():
    jobs = [mapreduce.submit(lambda n: emit(n, random.random()), inputs=read.items([1])) for _ in range(2)]
    assert list(jobs[0].result()) != list(jobs[1].result())


def test_setup_sees_the_callers_state_and_tasks_get_streams_of_what_it_makes(run):
    rng = random.Random(7)
    for expected in (random.Random(7).random(), None):
        drawn = _draws(
            run,
            lambda: (context().state[0], context().state[1].random()),
            setup=lambda: (rng.random(), numpy.random.default_rng(0)),
        )
        (agreed,) = {first for first, _ in drawn}
        assert (agreed == random.Random(7).random()) == (expected is not None)
        assert len({second for _, second in drawn}) == 8


def test_generators_of_modules_that_a_task_imports(script, file):
    file("import random\nRNG = random.Random(0)", "late.py")
    out = script.output("""
        import numpy.random
        from mapreduce import read, run
        def draw(n):
            import late, numpy
            return [(late.RNG.random(), numpy.random.random())]
        found = []
        for _ in range(2):
            numpy.random.seed(1)
            found.append(list(run(draw, n_mappers=2, inputs=read.items(range(8)))))
        print(found[0] == found[1], [len(set(column)) for column in zip(*found[0])])
    """)
    assert out == "True [8, 8]\n"


def test_the_decimal_context(run):
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        assert _draws(run, lambda: round(decimal.Decimal("2.665"), 2), 1) == [decimal.Decimal("2.67")]


def test_warning_filters(run):
    class Doubt(UserWarning):
        pass

    with warnings.catch_warnings(action="error", category=Doubt), pytest.raises(TaskError, match="Doubt: hm"):
        _draws(run, lambda: warnings.warn("hm", Doubt, stacklevel=1))


def test_other_settings_of_the_standard_library(script):
    out = script.output("""
        import calendar, csv, locale, socket, sys
        from mapreduce import emit, read, run
        csv.field_size_limit(77), csv.register_dialect("mine", delimiter="|"), calendar.setfirstweekday(6)
        sys.set_int_max_str_digits(9000), sys.setrecursionlimit(3000), socket.setdefaulttimeout(5)
        locale.setlocale(locale.LC_COLLATE, "C.UTF-8")
        def settings():
            return (
                csv.field_size_limit(), csv.get_dialect("mine").delimiter, calendar.firstweekday(),
                sys.get_int_max_str_digits(), sys.getrecursionlimit(), socket.getdefaulttimeout(),
                locale.setlocale(locale.LC_COLLATE),
            )
        print(dict(run(lambda n: emit(n, settings()), inputs=read.items([0])))[0])
    """)
    assert out == "(77, '|', 6, 9000, 3000, 5.0, 'C.UTF-8')\n"


def test_setup_runs_first_whether_or_not_its_state_is_read(script):
    out = script.output("""
        from mapreduce import emit, read, run
        def setup():
            global OFFSET
            OFFSET = 10
        reducer = lambda n, found: sum(found) + OFFSET
        print(dict(run(lambda n: emit(n, OFFSET), reducer, inputs=read.items([1]), setup=setup)))
    """)
    assert out == "{1: 20}\n"


def test_workers_are_numbered_and_a_replacement_inherits_its_number(backend, trace):
    def mapper(n):
        if context().attempt == 0:
            meet(trace, 3)
            if n == 0:
                die()
        else:
            note(trace, "replaced")
        wait_until(lambda: "replaced" in notes(trace))
        emit(context().worker, context().state)

    result = mapreduce.run(
        mapper, n_mappers=3, inputs=read.items(range(3)), setup=lambda: context().worker, backend=backend
    )
    assert sorted(result) == [(0, 0), (1, 1), (2, 2)]


def test_workers_are_multiprocessing_processes(caplog):
    def identify():
        logging.warning("here")
        parent, own = multiprocessing.parent_process(), multiprocessing.current_process()
        return own.name, own.daemon, own.pid == os.getpid(), parent.pid, parent.is_alive(), shared[0]

    with multiprocessing.get_context("spawn").Manager() as manager:
        shared = manager.list(["it has the caller's key"])
        assert _draws(mapreduce.run, identify, 1) == [("mapreduce-worker-0", False, True, os.getpid(), True, shared[0])]
    assert [record.processName for record in caplog.records] == ["mapreduce-worker-0"]


@pytest.mark.parametrize("pure", ["", "1"])
def test_a_generator_that_also_returns_pairs_is_refused(script, pure):
    source = """
        from mapreduce import TaskError, read, run
        def both(key, values=None):
            yield key, 1
            return [(key, 2)] if key else []
        print(list(run(both, inputs=read.items([0]))))
        for job in ([both], [lambda n: [(n, n)], both]):
            try:
                run(*job, inputs=read.items([1]))
            except TaskError as error:
                print("also returned [(1, 2)], which would be lost" in str(error))
    """
    assert script.output(source, env={"MAPREDUCE_PURE_PYTHON": pure}) == "[(0, 1)]\nTrue\nTrue\n"


def test_annotations_that_name_what_is_not_imported(script):
    future = "from __future__ import annotations" if sys.version_info < (3, 14) else ""
    out = script.output(f"""
        {future}
        import dataclasses, typing
        from mapreduce import emit, read, run
        if typing.TYPE_CHECKING:
            from elsewhere import Thing
        @dataclasses.dataclass(slots=True)
        class Box:
            thing: Thing
        def mapper(n: Thing) -> None:
            emit(n, Box(n))
        print(list(run(mapper, lambda n, boxes: next(boxes), inputs=read.items([1]))))
    """)
    assert out == "[(1, Box(thing=1))]\n"


def test_an_import_that_hangs_in_workers_times_out(script, file):
    file(
        "import multiprocessing, time\ntime.sleep(600 * bool(multiprocessing.parent_process()))\ndef f(n): pass",
        "slow.py",
    )
    done = script.run("""
        import slow
        from mapreduce import read, run
        run(slow.f, inputs=read.items([1]), task_timeout=1, max_attempts=1)
    """)
    assert "map task 0 ran past task_timeout=1 s" in done.stderr


def test_what_c_code_prints_comes_once(backend, capsys, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)

    def mapper(n):
        ctypes.CDLL(None).printf(b"from C\n")
        if n == 0 and context().attempt == 0:
            raise OSError

    mapreduce.run(mapper, inputs=read.items(range(2)), retry_on=OSError, backend=backend)
    assert capsys.readouterr().out == "from C\n" * 2


@pytest.mark.parametrize("closed", [(2,), (0, 2)])
def test_a_caller_without_stderr(script, closed):
    source = """
        import os, sys
        from mapreduce import emit, read, run
        def mapper(n):
            print("unheard", file=sys.stderr), os.write(2, b"unheard")
            emit(n, 1)
        print(dict(run(mapper, sum, inputs=read.items([1]))))
    """
    assert script.output(source, preexec_fn=lambda: list(map(os.close, closed))) == "{1: 1}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's account of shared pages")
@pytest.mark.parametrize("home", ["script", "module"])
@pytest.mark.slow
def test_eight_workers_hold_one_copy_of_an_array(script, file, trace, tmp_path, home):
    file("import numpy\nTABLE = numpy.zeros(50_000_000)", "helper.py")
    caller = script.start(f"""
        import os, numpy
        from mapreduce import emit, read, run
        from support import note, wait_until
        {"from helper import TABLE" if home == "module" else "TABLE = numpy.zeros(50_000_000)"}
        TABLE += 1
        def mapper(n):
            emit(0, float(TABLE.sum()))
            TABLE[0] = 0  # in this worker alone
            note("trace", os.getpid())
            wait_until(lambda: os.path.exists("gate"), 100)
        print(dict(run(mapper, sum, 8, 1, inputs=read.items(range(8)))), end=" ")
        print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
    """)
    wait_until(lambda: len(list(filter(None, notes(trace)))) == 8, 100)
    memories = [psutil.Process(int(pid)).memory_full_info() for pid in notes(trace)]
    (tmp_path / "gate").touch()
    answer, _, callers_peak = caller.communicate()[0].rpartition(" ")
    assert answer == "{0: 400000000.0}"
    assert sum(memory.pss for memory in memories) < 400e6 + 8 * 30e6
    assert int(callers_peak) * 1024 < 400e6 + 100e6


def test_arrays_of_every_layout_are_mapped_and_not_copied(tmp_path):
    import pandas
    import pyarrow

    numbers = numpy.arange(40_000).reshape(200, 200)
    numpy.save(tmp_path / "saved.npy", numbers)
    arrays = [numbers, numbers.T, numbers[::2, ::3], numbers.astype("M8[s]"), numbers.astype("i4,U2")]
    arrays += [numpy.load(tmp_path / "saved.npy", "r"), numpy.broadcast_to(numbers[0], (200, 200))]
    frame, table = pandas.DataFrame(numbers), pyarrow.table({"n": numbers.ravel()})

    def is_mapped(address):
        regions = (line.split() for line in open("/proc/self/maps") if tmp_path.parent.name in line)
        return any(int(span[0].split("-")[0], 16) <= address < int(span[0].split("-")[1], 16) for span in regions)

    def look():
        addresses = [array.ctypes.data for array in (*arrays, frame.to_numpy())]
        addresses.append(table["n"].chunk(0).buffers()[1].address)
        mapped = sys.platform != "linux" or all(map(is_mapped, addresses))
        return mapped, [(array.tolist(), array.flags.writeable) for array in arrays], frame, table

    ((mapped, found, same_frame, same_table),) = _draws(mapreduce.run, look, 1)
    assert found == [(array.tolist(), array.flags.writeable) for array in arrays]
    assert (mapped, same_frame.equals(frame), same_table.equals(table)) == (True, True, True)


def test_writes_to_a_mapped_file_reach_it(tmp_path):
    mapped = numpy.lib.format.open_memmap(tmp_path / "out.npy", "w+", int, (3,))
    mapreduce.run(lambda n: mapped.put(n, n), inputs=read.items(range(3)))
    assert numpy.load(tmp_path / "out.npy").tolist() == [0, 1, 2]


def test_libraries_get_their_share_of_the_cores(monkeypatch):
    def threads():
        import pyarrow
        from threadpoolctl import threadpool_info

        return {pool["num_threads"] for pool in threadpool_info()} | {pyarrow.cpu_count()}, os.environ[
            "RAYON_NUM_THREADS"
        ]

    def with_workers(count):
        return dict(mapreduce.run(lambda n: emit(n, numpy and threads()), n_mappers=count, inputs=read.items([0])))[0]

    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    cores = usable_cores()
    assert with_workers(cores) == ({1}, "1")
    assert with_workers(1)[1] == str(cores)
    monkeypatch.setenv("RAYON_NUM_THREADS", "7")
    assert with_workers(cores) == ({1}, "7")


@pytest.mark.parametrize("fails", [True, False])
def test_what_a_shell_left_running_is_ended(backend, trace, fails):
    def mapper(n):
        note(trace, subprocess.check_output("sleep 60 >/dev/null 2>&1 & echo $!", shell=True, text=True))
        assert not fails

    job = mapreduce.submit(mapper, inputs=read.items([1]), backend=backend)
    with pytest.raises(TaskError) if fails else warnings.catch_warnings():
        job.result()
    wait_until(lambda: not is_alive(int(*notes(trace))), 5)


def test_the_earlier_signal_handlers_come_back(script):
    out = script.output("""
        import signal
        from mapreduce import Pool, read, run, submit
        def show():
            print(signal.getsignal(signal.SIGTERM) is signal.SIG_DFL, end=" ")
        job = {"map": lambda n: None, "inputs": read.items([1])}
        run(**job, output="a"), show()
        submit(**job, output="b").result(), show()
        run(**job).close(), show()
        Pool(1).close(), show()
    """)
    assert out == "True " * 4


@pytest.mark.slow
def test_fsspecs_configuration_is_in_no_environment(s3_server, s3, bucket, monkeypatch):
    import fsspec.config

    s3.pipe(f"{bucket}/in", b"a")
    login = {"key": "id", "secret": "hunter2", "endpoint_url": s3_server.endpoint}
    monkeypatch.setitem(fsspec.config.conf, "s3", login)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID"), monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    def mapper(line):
        family = psutil.Process().parent().children(recursive=True)
        ours = [process for process in family if "mapreduce._os" in " ".join(process.cmdline())]
        emit(len(ours), [process.pid for process in ours if "hunter2" in f"{process.environ()}{process.cmdline()}"])

    assert list(mapreduce.run(mapper, inputs=f"{bucket}/in")) == [(2, [])]


@pytest.mark.parametrize("kind", [ValueError, lambda url: FileNotFoundError(2, "no", url), lambda url: KeyError([url])])
def test_a_password_in_a_users_exception_is_not_printed(run, kind):
    def mapper(secret):
        raise kind(f"postgres://me:{secret}@db/orders")

    with pytest.raises(TaskError, match="db/orders") as caught:
        run(mapper, inputs=read.items(["HUNTER2".lower()]))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.xdist_group("dask")
def test_a_cluster_gets_the_globals_that_a_job_reaches_and_no_other_secret(dask_client, script, file):
    file("import os\nUSED, UNUSED = os.getenv('TOKEN_A'), os.getenv('TOKEN_B')\ndef used(): return USED", "keys.py")
    source = """
        import glob, sys, keys
        from os import environ
        from mapreduce import emit, read, run
        def mapper(n):
            sent = b"".join(open(path, "rb").read() for path in glob.glob("space/*/bundle-*"))
            emit(keys.used(), (environ.get("TOKEN_A"), b"FIRST".lower() in sent, b"SECOND".lower() in sent))
        print(list(run(mapper, inputs=read.items([1]), backend=sys.argv[1], tmp_dir="space")))
    """
    out = script.output(source, dask_client.scheduler.address, env={"TOKEN_A": "first", "TOKEN_B": "second"})
    assert out == "[('first', (None, True, False))]\n"


def test_a_module_that_starts_a_job_while_it_is_imported(script, file):
    file("from mapreduce import read, run\ndef f(n): yield n, 1\nprint(list(run(f, inputs=read.items([1]))))", "job.py")
    assert script.output("import job") == "[(1, 1)]\n"


def test_built_in_sources_and_sinks_answer_to_the_protocol_of_a_users_own(run, file, tmp_path):
    class Upper(read.Source):
        def __init__(self, source):
            self.source = source

        def shards(self):
            return self.source.shards()

        def records(self, shard):
            return (str(record).upper() for record in self.source.records(shard))

    class Titled(write.tsv):
        def open(self, file):
            file.write(b"title\n")
            return super().open(file)

    sources = [read.lines(file("a\nb")), read.csv(file("x\nc", "t.csv")), read.batches(read.items("de"), 2)]
    result = run(
        keep, lambda _, found: " ".join(found), 2, 1, inputs=map(Upper, sources), output=Titled(tmp_path / "o")
    )
    assert open(result.paths[0]).read() == "title\nnull\tA B {'X': 'C'} ['D', 'E']\n"
