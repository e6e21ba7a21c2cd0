"""Jobs in IPython run the code that `%autoreload` has given the caller."""

import pytest

SESSION = '''
import os, time
from IPython.core.interactiveshell import InteractiveShell
SOURCE = """
from __future__ import annotations
import math
RATE = {}
class Scale:
    def of(self, n):
        return math.floor(n * {})
def answer():
    return math.floor(RATE + {}) + Scale().of(1)
{}
"""
edits = 0
def edit(*values):
    global edits
    edits += 1
    with open("helper.py", "w") as file:
        file.write(SOURCE.format(*values))
    os.utime("helper.py", (time.time() + 2 * edits,) * 2)
shell = InteractiveShell.instance()
def cell(source):
    shell.run_cell(source).raise_error()
edit(1, 10, 100, "")
cell("%load_ext autoreload")
cell("%autoreload 2")
cell("""
import helper
from mapreduce import Pool, TaskError, emit, read, run
pool = Pool(1)
def job(backend):
    try:
        return dict(run(lambda n: emit(n, helper.answer()), inputs=read.items([0]), backend=backend))[0]
    except TaskError as error:
        return "refused" if "was edited" in str(error) else error
""")
for values in (1, 10, 200, ""), (1, 20, 300, ""), (2, 20, 300, ""), (3, 30, 400, "for _ in (): pass"):
    edit(*values)
    cell("print(helper.answer(), job('processes'), job(pool))")
cell("%autoreload 0")
edit(3, 30, 500, "")
cell("print(helper.answer(), job('processes'), job(pool))")
cell("pool.close()")
'''


@pytest.mark.slow
def test_edits_that_were_reloaded_run_and_others_are_refused(script, tmp_path):
    pytest.importorskip("IPython")
    out = script.output(SESSION, env={"IPYTHONDIR": str(tmp_path / "ipython")})
    assert out.splitlines() == ["211 211 211", "321 321 321", "322 322 322", "433 433 433", "433 refused refused"]
