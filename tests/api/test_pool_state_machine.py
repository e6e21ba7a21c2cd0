"""Whatever the earlier jobs on a Pool did, a job's answer is that of fresh workers."""

import importlib
import itertools
import sys

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from mapreduce import Pool, read, run

DEFINITIONS = """
import contextvars, threading
TABLE, NUMBER = {"n": 0}, 0
class Box:
    __slots__ = ("slot",)
    shared = 0
BOX = Box()
BOX.slot = 0
def make():
    n = 0
    def add(more):
        nonlocal n
        n += more
        return n
    return add
ADD = make()
def set_number(n):
    global NUMBER
    NUMBER = n
"""
HELPER = DEFINITIONS + "USER, LOCAL = contextvars.ContextVar('user', default=0), threading.local()"
SCRIPT = DEFINITIONS + "import calendar, csv, decimal, json, logging, numpy, os, sys, warnings, HELPER as helper"
# How to change each thing by N, and how to read it. The caller changes only those of the first list.
DATA = [
    (change.replace("HOME.", home), reading.replace("HOME.", home))
    for home in ("", "helper.")
    for change, reading in [
        ("HOME.TABLE['n'] += N", "HOME.TABLE['n']"),
        ("HOME.set_number(N)", "HOME.NUMBER"),
        ("HOME.Box.shared += N", "HOME.Box.shared"),
        ("setattr(HOME.Box, 'extra', N)", "getattr(HOME.BOX, 'extra', None)"),
        ("HOME.BOX.slot += N", "HOME.BOX.slot"),
        ("HOME.ADD(N)", "HOME.ADD(0)"),
    ]
]
SETTINGS = [
    ("helper.USER.set(N)", "helper.USER.get()"),
    ("helper.LOCAL.n = N", "vars(helper.LOCAL)"),
    ("numpy.set_printoptions(precision=N)", "str(numpy.array([1 / 3]))"),
    ("numpy.seterr(divide='raise')", "numpy.geterr()"),
    ("decimal.getcontext().prec = N", "decimal.Decimal(1) / 3"),
    ("logging.getLogger('states').setLevel(N)", "logging.getLogger('states').level"),
    ("csv.register_dialect(f'd{N}')", "sorted(csv.list_dialects())"),
    ("calendar.setfirstweekday(N)", "calendar.firstweekday()"),
    ("os.environ['STATES'] = str(N)", "os.getenv('STATES')"),
    ("sys.setrecursionlimit(2000 + N)", "sys.getrecursionlimit()"),
    ("warnings.simplefilter('error', ImportWarning)", "[entry[0] for entry in warnings.filters].count('error')"),
]
# Nothing could put this one back, so only a `setup` may change it.
ANY_LIBRARY = [("json.JSONEncoder.item_separator = ',' * N", "json.dumps([1, 2], indent=None, sort_keys=True)")]
_names = itertools.count()


def changes(things):
    return st.lists(st.tuples(st.sampled_from([change for change, _ in things]), st.integers(1, 5)), max_size=5)


class Jobs(RuleBasedStateMachine):
    def __init__(self, directory):
        super().__init__()
        self.helper = f"states_helper{next(_names)}"
        (directory / f"{self.helper}.py").write_text(HELPER)
        importlib.invalidate_caches()
        self.script = {"__name__": "script"}
        exec(SCRIPT.replace("HELPER", self.helper), self.script)

    def define(self, steps, result="None"):
        body = "".join(f"    N = {n}; {change}\n" for change, n in steps)
        exec(f"def function(*record):\n{body}    return {result}", self.script)
        return self.script.pop("function")

    @initialize(steps=st.none() | changes(SETTINGS[2:] + ANY_LIBRARY))
    def start(self, steps):
        self.pool_setup = None if steps is None else self.define(steps, "'of the pool'")
        self.pool = Pool(1, self.pool_setup)

    @rule(steps=changes(DATA))
    def change_the_caller(self, steps):
        self.define(steps)()

    @rule()
    def reload_the_helper(self):
        importlib.reload(sys.modules[self.helper])

    @rule(
        in_map=changes(DATA + SETTINGS),
        in_setup=st.none() | changes(DATA + SETTINGS + ANY_LIBRARY),
        reads_locals=st.booleans(),
    )
    def run_a_job(self, in_map, in_setup, reads_locals):
        setup = None if in_setup is None else self.define(in_setup, "'of the job'")
        readings = [reading for _, reading in DATA + SETTINGS[0 if reads_locals else 2 :] + ANY_LIBRARY]
        if setup or self.pool_setup:
            readings.append("__import__('mapreduce').context().state")
        mapper = self.define(in_map, f"[(0, [{', '.join(readings)}])]")
        with Pool(1, self.pool_setup) as fresh:
            used, expected = (
                list(run(mapper, inputs=read.items([0]), setup=setup, backend=pool)) for pool in (self.pool, fresh)
            )
        assert used == expected

    def teardown(self):
        if hasattr(self, "pool"):
            self.pool.close()
        del sys.modules[self.helper]


@pytest.mark.slow
@pytest.mark.timeout(0 if settings().max_examples > 1000 else 180)
def test_jobs_cannot_notice_one_another(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    few = settings(max_examples=max(5, settings().max_examples // 50), stateful_step_count=15)
    run_state_machine_as_test(lambda: Jobs(tmp_path), settings=few)
