"""Whatever happens to inputs, code and the cache between jobs, the answer is that of a run with no cache."""

import ast
import gzip
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

SCRIPT = """
import os, signal, subprocess, sys
import helper
from mapreduce import context, count, emit, run

def mapper(line):
    count("lines")
    for word in line.split():
        emit(helper.clean(word), (line, {map}, context().state, os.environ["UNIT"], {extra}))

def reducer(key, values):
    count("keys")
    return {reduce}, list(values)

def watch(status, accepted=int(sys.argv[1])):
    if 0 <= accepted <= status.maps.tasks_done + status.reduces.tasks_done:
        os.killpg(0, signal.SIGKILL)

options = dict(inputs="in", setup=lambda: (open("side").read(), {unseen}), tmp_dir="tmp", depends_on={declared})
for more in (dict(cache="cache", progress=watch, n_mappers=int(sys.argv[2])), dict(backend="inline")):
    result = run(mapper, reducer, **options, **more)
    print((list(result), result.counters))
"""
NAMES = st.sampled_from(["a", "b", "c", "d.gz"])
TEXTS = st.text("xyz \n", min_size=12, max_size=12)
DIGITS = st.integers(0, 2)
DECLARATIONS = st.sampled_from([None, ["unseen"], ["unseen/rates.*"]])
UNSEEN_READS = [
    "None",
    "__import__('duckdb').sql(\"from 'unseen/rates.csv'\").fetchall()",
    "__import__('sqlite3').connect('unseen/rates.db').execute('pragma user_version').fetchall()",
    "subprocess.check_output('cat unseen/*.csv', shell=True)",
]


class Days(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.code, self.unit, self.mappers = {"map": 0, "reduce": 0, "extra": 0}, 0, 2
        self.code |= {"unseen": None, "declared": None}
        (self.root / "in").mkdir(), (self.root / "unseen").mkdir()
        self.edit_unseen_files(0)
        self.write("in/base", b"x y\ny z\nz\n")
        self.edit_side_file(0)
        self.edit_helper(0)

    def write(self, name, content):
        """At the same time as before, to give the fewest clues."""
        with open(path := self.root / name, "r+b" if (self.root / name).exists() else "wb") as file:
            file.write(content)
            file.truncate()
        os.utime(path, (1, 1))

    def job(self, killed_after):
        (self.root / "script.py").write_text(SCRIPT.format(**self.code))
        command = [sys.executable, "-B", "script.py", str(killed_after), str(self.mappers)]
        env = os.environ | {"UNIT": str(self.unit)}
        return subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True, start_new_session=True)

    @rule(name=NAMES, text=TEXTS)
    def add_or_edit_input(self, name, text):
        self.write(f"in/{name}", gzip.compress(text.encode(), mtime=0) if "." in name else text.encode())

    @rule(name=NAMES, text=TEXTS)
    def append_to_input(self, name, text):
        with (gzip.open if "." in name else open)(self.root / "in" / name, "at") as file:
            file.write(text)

    @rule(name=NAMES)
    def remove_input(self, name):
        (self.root / "in" / name).unlink(missing_ok=True)

    @rule(part=st.sampled_from(["map", "reduce"]), value=DIGITS, extra=st.sampled_from([0, 0, "context().position"]))
    def edit_code(self, part, value, extra):
        self.code |= {part: value} | ({"extra": extra} if part == "map" else {})

    @rule(value=DIGITS)
    def edit_helper(self, value):
        self.write("helper.py", b"def clean(word): return word + '%d'" % value)

    @rule(value=DIGITS)
    def edit_side_file(self, value):
        self.write("side", b"%d" % value)

    @initialize(call=st.sampled_from(UNSEEN_READS), declared=DECLARATIONS)
    def begin(self, call, declared):
        self.read_unseen_files(call, declared)

    @rule(call=st.sampled_from(UNSEEN_READS), declared=DECLARATIONS)
    def read_unseen_files(self, call, declared):
        self.code |= {"unseen": call, "declared": declared}

    @rule(value=DIGITS)
    def edit_unseen_files(self, value):
        self.write("unseen/rates.csv", b"n\n%d\n" % value)
        with closing(sqlite3.connect(self.root / "unseen/rates.db")) as db:
            db.execute(f"pragma user_version = {value}")

    @rule(unit=DIGITS, mappers=st.integers(1, 3))
    def change_surroundings(self, unit, mappers):
        self.unit, self.mappers = unit, mappers

    @precondition(lambda self: any(self.root.glob("cache/*/kept/*")))
    @rule(rng=st.randoms(use_true_random=True), reduce=DIGITS)
    def damage_entries(self, rng, reduce):
        self.code["reduce"] = reduce
        for path in self.root.glob("cache/*/kept/*"):
            if rng.random() < 0.3 and (content := bytearray(path.read_bytes())):
                content[rng.randrange(len(content))] ^= 1
                rng.choice([path.unlink, lambda: path.write_bytes(content), lambda: os.truncate(path, 3)])()  # noqa: B023

    @rule(value=DIGITS, after=st.integers(0, 4))
    def kill_a_job(self, value, after):
        self.edit_side_file(value)
        self.job(after)

    @invariant()
    def the_answer_is_that_of_no_cache(self):
        done = self.job(-1)
        assert done.returncode == 0, done.stderr
        with_cache, without = map(ast.literal_eval, done.stdout.splitlines())
        assert with_cache == without and without[1]["keys"] >= 3

    def teardown(self):
        shutil.rmtree(self.root, ignore_errors=True)


@pytest.mark.slow
@pytest.mark.timeout(0 if settings().max_examples > 1000 else 180)
def test_days_of_changes():
    run_state_machine_as_test(
        Days, settings=settings(max_examples=max(4, settings().max_examples // 50), stateful_step_count=15)
    )
