"""`resume`: go on after a kill, and never mix old work with a changed job."""

import decimal
import os
import random
import shutil

import pyarrow.parquet
import pytest
from support import FIXTURES, keep, notes, output_text, wait_until

import mapreduce
from mapreduce import InputError, StorageError, TaskError, context, emit, read

JOB = """
    import collections, os, signal, sys, time, typing
    from mapreduce import count, emit, run
    from support import note
    Line = collections.namedtuple("Line", "text")
    STOP_WORDS = {"x", "y", "z"}
    SUFFIX = "!"
    T = typing.TypeVar("T")

    def crash_at(moment: T):
        if os.path.exists(moment):
            os.remove(moment)
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)

    def mapper(text):
        import helper
        crash_at("map " + text)
        note("trace", text)
        count("lines")
        print("saw", text)
        if text not in STOP_WORDS:
            emit(helper.shout(text), Line(text + SUFFIX))

    def reducer(key, lines):
        crash_at("reduce " + key)
        return next(lines)

    result = run(mapper, reducer, 1, 2, "range", inputs="input.txt", shard_size=2, resume="state", output=OUTPUT)
    pairs = result.paths or [(key, line.text, type(line) is Line) for key, line in result]
    print(result.stats.resumed_tasks, result.counters, pairs)
"""
PRINTS = "saw a\nsaw b\nsaw c\nsaw d\n"


@pytest.fixture
def crashed(script, file, trace, scratch):
    def crash(moment, output=None):
        file("a\nb\nc\nd\n")
        os.utime(file("def shout(text): return text.upper()", "helper.py"), (1, 1))
        source = JOB.replace("OUTPUT", repr(output))
        file("", moment)
        assert script.run(source).returncode == -9
        wait_until(lambda: not os.listdir(scratch))
        return source

    return crash


@pytest.mark.parametrize(("moment", "resumed"), [("map c", 2), ("reduce D", 5)])
def test_the_same_call_goes_on(script, crashed, trace, tmp_path, moment, resumed):
    out = script.output(crashed(moment))
    assert out == f"{PRINTS}{resumed} {{'lines': 4}} {[(c.upper(), c + '!', True) for c in 'abcd']}\n"
    assert notes(trace) == list("abcd")
    assert os.listdir(tmp_path / "state") == []


def test_finished_parts_are_kept_and_not_published_early(script, crashed, tmp_path):
    source = crashed("reduce D", "out")
    assert not (tmp_path / "out").exists()
    assert f"{PRINTS}5 " in script.output(source)
    assert output_text(tmp_path / "out") == "".join(f'{c.upper()}\t["{c}!"]\n' for c in "abcd")


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (('SUFFIX = "!"', 'SUFFIX = "?"'), "the global SUFFIX changed"),
        (("not in STOP_WORDS", "not in STOP_WORDS and text"), "the function mapper changed"),
        (('1, 2, "range"', "1, 3, None"), "`combine`, `partitioner`"),
        (("input.txt", "e\nf\ng\nh\n"), "input.txt is new, changed"),
        (("helper.py", "def shout(text): return text.title()"), "the module helper"),
    ],
)
@pytest.mark.slow
def test_a_changed_job_starts_over(script, crashed, file, edit, reason):
    source = crashed("map c")
    if edit[0].endswith((".txt", ".py")):
        file(edit[1], edit[0])
    else:
        source = source.replace(*edit)
    done = script.run(source)
    assert "\n0 {'lines': 4}" in done.stdout
    assert f"4 to run, since {reason}" in done.stderr


def test_a_torn_record_and_a_lost_file_cost_only_their_tasks(script, crashed, tmp_path):
    source = crashed("map d")
    torn, other, _ = tmp_path.glob("state/*/kept/*.task")
    os.truncate(torn, torn.stat().st_size - 5)
    next(run for run in tmp_path.glob("state/*/kept/*.run") if run.name in other.read_text()).unlink()
    assert script.output(source).startswith(f"{PRINTS}1 {{'lines': 4}} [('A'")


def test_a_part_that_was_damaged_at_the_same_size_is_redone(script, crashed, tmp_path):
    source = crashed("reduce D", "out")
    part = next(tmp_path.glob("state/*/kept/*.part"))
    part.write_bytes(part.read_bytes().swapcase())
    assert f"{PRINTS}4 " in script.output(source)
    assert output_text(tmp_path / "out") == "".join(f'{c.upper()}\t["{c}!"]\n' for c in "abcd")


@pytest.mark.parametrize("changed", ["file of setup", "file of map", "variable", "nothing"])
@pytest.mark.parametrize("where", ["inline", "processes"])
@pytest.mark.slow
def test_work_is_redone_after_a_change_to_what_it_read(file, tmp_path, monkeypatch, where, changed):
    def mapper(n):
        emit(n, context().state + (tmp_path / "file of map").read_text() + os.environ["RATE"])
        if n == 3 and not (tmp_path / "mended").exists():
            raise OSError

    job = {"n_mappers": 1, "inputs": read.items(range(4)), "resume": tmp_path / "state", "backend": where}
    job["setup"] = lambda: (tmp_path / "file of setup").read_text()
    file("1", "file of setup"), file("1", "file of map"), monkeypatch.setenv("RATE", "1")
    with pytest.raises(TaskError):
        mapreduce.run(mapper, **job)
    file("", "mended"), file("2", changed), monkeypatch.setenv("RATE" if changed == "variable" else "OTHER", "2")
    result = mapreduce.run(mapper, **job)
    assert list(result) == list(mapreduce.run(mapper, **job))
    assert result.stats.resumed_tasks == (3 if changed == "nothing" else 0)


@pytest.mark.parametrize("rate", [1, 2])
@pytest.mark.slow
def test_a_declared_file_is_watched_and_a_log_is_not(run, file, tmp_path, rate):
    def mapper(n):
        emit(n, pyarrow.parquet.read_table(rates)["rate"][0].as_py())
        with open(log, "a") as appended:
            appended.write("seen")
        if n == 3 and not (tmp_path / "mended").exists():
            raise OSError

    job = {"n_mappers": 1, "inputs": read.items(range(4)), "resume": tmp_path / "state"}
    rates, log = tmp_path / "rates.parquet", file("", "log.txt")
    job["depends_on"] = [rates]
    pyarrow.parquet.write_table(pyarrow.table({"rate": [1]}), rates)
    with pytest.raises(TaskError):
        run(mapper, **job)
    file("", "mended")
    if rate != 1:
        pyarrow.parquet.write_table(pyarrow.table({"rate": [rate]}), rates)
    result = run(mapper, **job)
    assert (dict(result), result.stats.resumed_tasks) == (dict.fromkeys(range(4), rate), 3 if rate == 1 else 0)


def test_after_a_failure_on_any_backend(run, tmp_path):
    def mapper(n):
        emit(n, n)
        if n == 3 and not (tmp_path / "mended").exists():
            raise OSError

    job = {"n_mappers": 1, "inputs": read.items(range(4)), "resume": tmp_path / "state"}
    with pytest.raises(TaskError):
        run(mapper, sum, **job)
    (tmp_path / "mended").touch()
    result = run(mapper, sum, **job)
    assert (dict(result), result.stats.resumed_tasks) == ({n: n for n in range(4)}, 3)


def test_default_sizes_are_those_of_the_first_try(inline, file, tmp_path, monkeypatch):
    job = {"inputs": file("a\n" * 99), "resume": tmp_path / "state"}

    def reducer(key, values):
        return (tmp_path / "mended").read_text()

    with pytest.raises(TaskError):
        inline(keep, reducer, **job)
    (tmp_path / "mended").touch()
    monkeypatch.setattr("mapreduce._os.machine.usable_cores", lambda: 77)
    stats = inline(keep, reducer, **job).stats
    assert stats.resumed_tasks >= stats.shards


def test_a_second_job_is_locked_out(file, tmp_path):
    job = {"inputs": file("a"), "resume": tmp_path}
    first = mapreduce.submit(lambda line: wait_until((tmp_path / "gate").exists) and None, **job)
    with pytest.raises(StorageError, match="another job is using"):
        mapreduce.run(keep, **job)
    (tmp_path / "gate").touch()
    first.result()
    assert sorted(os.listdir(tmp_path)) == ["gate", "input.txt"]


def test_a_source_that_cannot_be_recognised_again(inline, tmp_path):
    class Numbers(read.Source):
        shards = records = staticmethod(lambda *shard: [1])

    with pytest.raises(InputError, match="`resume` cannot be used with a Numbers that has no fingerprint"):
        inline(keep, inputs=Numbers(), resume=tmp_path / "state")


def test_state_in_a_later_format_is_left_alone(inline, file, tmp_path):
    file("4\n", "state/mapreduce-resume/format")
    with pytest.raises(StorageError, match="newer mapreduce"):
        inline(keep, inputs=file("a"), resume=tmp_path / "state")
    assert sorted(os.listdir(tmp_path / "state/mapreduce-resume")) == ["format"]


def test_state_of_format_1_is_recognised_and_redone(inline, tmp_path, capsys):
    """0.1.0 wrote it, for a map that emitted n + 100 and failed on the last item."""
    shutil.copytree(FIXTURES / "resume-format-1", tmp_path / "state")
    result = inline(lambda n: emit("total", n), sum, 1, inputs=read.items(range(4)), resume=tmp_path / "state")
    assert (dict(result), result.stats.resumed_tasks, os.listdir(tmp_path / "state")) == ({"total": 6}, 0, [])
    assert "starting over, since the state in" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "precision", "resumed"), [(1, 28, 3), (2, 28, 2), (1, 9, 0)])
def test_tasks_depend_on_the_numbers_that_they_drew_and_on_settings(run, tmp_path, seed, precision, resumed):
    def mapper(n):
        emit(n, random.random() if n == 0 else (tmp_path / "mended").read_text() if n == 3 else "")

    job = {"n_mappers": 1, "inputs": read.items(range(4)), "resume": tmp_path / "state"}
    random.seed(1)
    with pytest.raises(TaskError):
        run(mapper, **job)
    (tmp_path / "mended").touch()
    random.seed(seed)
    with decimal.localcontext(prec=precision):
        result = run(mapper, **job)
    random.seed(seed)
    assert (list(result), result.stats.resumed_tasks) == (list(run(mapper, **job)), resumed)
