"""A cached task that reads the clock is redone, and one that only seems to is not."""

import dataclasses
import datetime
import time
from functools import partial

import pytest
from support import collect

import mapreduce
from mapreduce import TaskError, emit, read

PRELUDE = """
import datetime, time, time as t, types
from datetime import datetime as moment
from time import gmtime, strftime as show
import numpy, pandas as pd
CONFIG, WHEN = {"f": "%H", "end": "today"}, "now"
CFG = types.SimpleNamespace(today="2024-01-01", now=datetime.datetime(2024, 1, 1))
class Fixed:
    def today(self): return 1
FIXED = Fixed()
"""
READ_THE_CLOCK = [
    "datetime.datetime.now(datetime.UTC)",
    "datetime.datetime.today()",
    "moment.now()",
    "time.time()",
    "t.time()",
    "gmtime()",
    "gmtime(None)",
    "time.strftime('%H')",
    "time.strftime(CONFIG['f'])",
    "show(CONFIG['f'].upper() if n else str(n))",
    "[time.time_ns() for _ in 'a']",
    "import time; time.time()",
    "import time as clock; x = 1; clock.time()",
    "from time import time as f; f()",
    "import pandas._libs.tslibs as libs; libs.Timestamp.now()",
    "clock = time; clock.time()",
    "kind = moment; kind.now()",
    "list(map(show, ['%H']))",
    "__import__('time').time()",
    "getattr(moment, 'now')()",
    "pd.Timestamp('today')",
    "pd.Timestamp.now()",
    "pd.to_datetime(CONFIG['end'])",
    "numpy.datetime64(WHEN)",
]
DO_NOT = [
    "datetime.date.today()",
    "time.monotonic(), time.gmtime(0), time.strftime('%H', gmtime(0)), time.sleep(0)",
    "show(CONFIG['f'].upper(), gmtime(int(str(n))))",
    "import time; time.perf_counter(); time.localtime(n)",
    "datetime.datetime.min.time(), datetime.time(), 'now', 'today'",
    "CFG.today, CFG.now.year, FIXED.today()",
    "row = CFG; row.today; row.now.time()",
    "pd.Timestamp(vars(CFG)['today'])",
]


@pytest.fixture
def is_reused(tmp_path):
    def run_twice(mapper):
        job = partial(mapreduce.run, mapper, inputs=read.items([1]), cache=tmp_path / "cache", backend="inline")
        return [job(depends_on=[]).stats.cached_tasks for _ in range(2)] == [0, 1]

    return run_twice


@pytest.mark.parametrize("statement", READ_THE_CLOCK + DO_NOT)
def test_code_that_reads_the_clock_is_redone(is_reused, capsys, statement):
    exec(f"{PRELUDE}def stamp(n): {statement}", namespace := {"__name__": "script"})
    assert is_reused(namespace["stamp"]) == (statement in DO_NOT)
    printed = capsys.readouterr().err
    assert ("since the time that" in printed) == (statement in READ_THE_CLOCK)
    assert printed.count("will be redone in every run") == (statement in READ_THE_CLOCK)


@dataclasses.dataclass
class Loaded:
    at: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)


@pytest.mark.parametrize(
    "clock",
    [
        Loaded,
        time.time,
        partial(datetime.datetime.now, datetime.UTC),
        partial(time.strftime, "%H"),
        lambda module=time: module.time(),
    ],
)
def test_so_is_code_that_holds_a_clock(is_reused, clock):
    assert not is_reused(lambda n: emit(n, str(clock())))


def test_a_closure_over_the_time_module_may_sleep(is_reused):
    import time as module

    assert is_reused(lambda n: module.sleep(0))


@pytest.mark.parametrize(
    "imports", ["from calendar_of_ours import day", "day = lambda: __import__('calendar_of_' + 'ours').day()"]
)
def test_code_that_reads_the_date_is_redone_on_another_day(script, file, imports):
    file("from datetime import date\ndef day(): return date.today().isoformat()", "calendar_of_ours.py")
    source = f"""
        import sys, time
        from mapreduce import *
        {imports}
        if sys.argv[1:]:
            time.strftime = lambda form: "tomorrow"
        print(run(lambda n: emit(n, day()), inputs=read.items([1]), cache="cache").stats.cached_tasks)
    """
    assert [script.output(source, *more) for more in ([], [], ["later"])] == ["0\n", "1\n", "0\n"]


def test_resume_keeps_work_that_read_the_clock(inline, tmp_path):
    job = partial(inline, lambda n: emit(0, time.time()), inputs=read.items([1]), resume=tmp_path / "state")
    with pytest.raises(TaskError):
        job(lambda key, values: 1 / 0)
    assert job(collect).stats.resumed_tasks == 1
