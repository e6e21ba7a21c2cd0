"""A worker's import of a module does not empty the files that the caller's import opened."""

import pytest

HELPER = """
import csv, logging, pathlib
def logger(name, **options):
    log = logging.getLogger(name)
    log.addHandler(logging.FileHandler(f"{name}.log", mode="w", **options))
    log.propagate = False
    return log
HANDLER, DELAYED, UNOPENED = logger("handler"), logger("delayed", delay=True), logger("unopened", delay=True)
ROOT_SETUP
TEXT = open("text.log", "w")
TEXT.write("header\\n")
BINARY = pathlib.Path("binary.log").open("wb", buffering=0)
ROWS = csv.writer(open("rows.log", "w", buffering=1), lineterminator="\\n")
pathlib.Path("closed.log").write_text("header\\n")
def note(line):
    for log in HANDLER, DELAYED, logging.root:
        log.warning(line)
    if line != "before":
        UNOPENED.warning(line)
    print(line, file=TEXT)
    BINARY.write(line.encode() + b"\\n")
    ROWS.writerow([line])
    with open("closed.log", "a") as file:
        print(line, file=file)
"""


@pytest.mark.parametrize(
    "root_setup",
    [
        "logging.root.addHandler(logging.FileHandler('root.log', mode='w'))",
        "logging.basicConfig(filename='root.log', filemode='w', format='%(message)s', force=True)",
    ],
)
def test_the_callers_lines_stay_and_the_workers_arrive(script, file, tmp_path, trace, root_setup):
    file(HELPER.replace("ROOT_SETUP", root_setup), "helper.py")
    file("an earlier run\n", "unopened.log")
    script.output(
        """
        import sys, helper
        from mapreduce import read, run
        from support import meet
        def mapper(line):
            meet(sys.argv[1], 2)
            assert type(open) is type(len)
            helper.note(line)
        helper.note("before")
        run(mapper, inputs=read.items(["map", "map"]), n_mappers=2)
        helper.note("after")
        """,
        trace,
    )
    lines = ["before", "map", "map", "after"]
    assert (
        {path.stem: path.read_text().splitlines() for path in tmp_path.glob("*.log")}
        == {
            **dict.fromkeys(["handler", "delayed", "root", "binary", "rows"], lines),
            **dict.fromkeys(["text", "closed"], ["header", *lines]),  # noqa: RUF024
            "unopened": lines[1:],
        }
    )


def test_an_import_can_write_and_read_its_own_files_and_a_log_does_not_spoil_the_cache(script, file):
    file(
        """
import logging, os, pathlib, tempfile
LOG = logging.getLogger("helper")
LOG.addHandler(logging.FileHandler("run.log", mode="w"))
with tempfile.TemporaryDirectory() as directory:
    path = pathlib.Path(directory, "scratch")
    path.write_text("first")
    path.write_text("second")
    assert path.read_text() == "second"
del path, directory
def mapper(n):
    LOG.warning("map")
""",
        "helper.py",
    )
    source = """
        import os, helper
        from mapreduce import read, run
        helper.LOG.warning(os.getpid())
        print(run(helper.mapper, inputs=read.items([0]), cache="cache").stats.cached_tasks)
    """
    assert [script.output(source) for _ in range(2)] == ["0\n", "1\n"]
