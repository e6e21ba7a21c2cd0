"""Neither the caller nor a worker imports a slow module that the job does not need."""

import inspect
import os
import sys
import tempfile

import pyarrow
import pyarrow.parquet
import pytest

import mapreduce
from mapreduce._os.cleanup import scratch as scratch_space

HEAVY = {"asyncio", "dask", "fsspec", "numpy", "pandas", "polars", "psutil", "pyarrow"}
SLOW_STANDARD = {"inspect", "logging", "shutil", "tempfile", "traceback", "uuid"}

PROGRAM = """
import os, sys
from datetime import date
from mapreduce import *
os.environ["PYTHONPROFILEIMPORTTIME"] = "1"  # so each worker lists its imports on stderr
CSV = read.csv("in.csv", types={{"day": date, "n": int}})
def keep(row): emit(None, row)
def by_name(row): emit(row["name"], row["n"])
{job}
print(*sys.modules)
"""


def imports_of(script, tmp_path, job):
    """Run a job, and return the top-level packages that the caller and that its workers imported."""
    (tmp_path / "in.csv").write_text("name,day,n\na,2024-01-01,1\nb,2024-01-02,2\n")
    (tmp_path / "in.jsonl").write_text('{"name": "a", "n": 1}\n')
    pyarrow.parquet.write_table(pyarrow.table({"name": ["a", "b"], "n": [1, 2]}), tmp_path / "in.parquet")
    done = script.run(PROGRAM.format(job=job))
    assert done.returncode == 0, done.stderr
    in_workers = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "mapreduce" in in_workers
    return {name.partition(".")[0] for name in done.stdout.split()}, in_workers


def test_a_plain_job_needs_no_slow_module(script, tmp_path):
    job = 'dict(run(lambda line: count("lines") or emit(line, 1), sum, 1, inputs="in.csv", skip_bad_records=1))'
    in_caller, in_workers = imports_of(script, tmp_path, job)
    assert (in_caller & (HEAVY | SLOW_STANDARD), in_workers & (HEAVY | SLOW_STANDARD)) == (set(), set())


NOTHING, ARROW = set(), {"numpy", "pyarrow"}  # pyarrow imports NumPy where that is installed
JOBS = {
    "csv to aggregates": ('run(by_name, {"n": agg.sum()}, 1, inputs=CSV, output="out.csv")', NOTHING, NOTHING),
    "json lines": ('run(keep, None, 1, inputs=read.jsonl("in.jsonl"), output=write.jsonl("out"))', NOTHING, NOTHING),
    "inferred types": ('dict(run(by_name, sum, 1, inputs=read.csv("in.csv", types="infer")))', NOTHING, NOTHING),
    "columns": ('run(lambda b: emit_many(b["name"], b["n"]), sum, 1, inputs=read.columns(CSV))', NOTHING, ARROW),
    "from parquet": ('dict(run(by_name, sum, 1, inputs=read.parquet("in.parquet")))', NOTHING, ARROW),
    "imap": ("list(imap(abs, [1, 2], 1))", NOTHING, NOTHING),
    "cached": ('dict(run(by_name, sum, 1, inputs=CSV, cache="cache"))', NOTHING, NOTHING),
}


@pytest.mark.parametrize(("job", "for_caller", "for_workers"), JOBS.values(), ids=JOBS)
def test_heavy_packages_are_imported_only_where_needed(script, tmp_path, job, for_caller, for_workers):
    in_caller, in_workers = imports_of(script, tmp_path, job)
    assert (in_caller & HEAVY, in_workers & HEAVY) == (for_caller, for_workers)


def test_the_package_loads_its_parts_on_first_use(script):
    source = "import gc, sys, mapreduce; print([name for name in sys.modules if name.startswith('mapreduce')])"
    source += "; mapreduce.run; print(gc.isenabled()); gc.disable(); mapreduce.write; print(gc.isenabled())"
    assert script.output(source).split() == ["['mapreduce']", "True", "False"]
    assert all(hasattr(mapreduce, name) for name in mapreduce.__all__)


def test_loading_leaves_frozen_objects_as_they_were(script):
    source = "import gc, mapreduce; n = gc.get_freeze_count(); mapreduce.emit; print(gc.get_freeze_count() <= n)"
    source += "; gc.freeze(); mapreduce.run; print(gc.get_freeze_count() > 1000)"
    assert script.output(source).split() == ["True", "True"]


def test_submit_shows_the_parameters_of_run():
    shown = inspect.signature(mapreduce.submit)
    assert shown == inspect.signature(mapreduce.run).replace(return_annotation="JobHandle")


@pytest.mark.parametrize(
    "variables", [{}, {"TMP": "a", "TEMP": "b"}, {"TMPDIR": "missing", "TMP": "a"}, {"TMPDIR": ""}]
)
def test_scratch_space_is_where_tempfile_would_put_it(tmp_path, monkeypatch, variables):
    monkeypatch.chdir(tmp_path)
    os.mkdir("a"), os.mkdir("b")
    for name in ("TMPDIR", "TEMP", "TMP"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", None)
    expected = tempfile.gettempdir()
    monkeypatch.delitem(sys.modules, "tempfile")
    assert scratch_space._temporary_directory() == expected


def test_logs_reach_the_caller_when_a_task_is_the_first_to_import_logging(script):
    source = """
        import logging, sys
        from mapreduce import read, run
        logging.basicConfig(stream=sys.stdout, format="caller: %(message)s")
        run(lambda n: __import__("logging").warning("item %d", n), inputs=read.items([1]))
    """
    assert script.output(source) == "caller: item 1\n"
