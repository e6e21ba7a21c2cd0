"""The pipelines of the suite `chaos`: their workers or their caller are killed, and their outputs must stay together.

As a program, it is that caller:  chaos_pipelines.py DIRECTORY INPUT MARK OPTIONS_AS_JSON
"""

import contextlib
import glob
import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil

from mapreduce import Dataset, agg, desc, emit_to, read, write, write_all


def run_pipeline(root, path, mark, options):
    """Write three outputs and a side output, each row of which has the `mark` of this run."""

    def words_of(line):
        number, *words = line.split()
        time.sleep(0.0002)
        if int(number) % 100 == 0:
            emit_to("hundreds", None, {"line": int(number), "mark": mark})
        return [{"word": word, "line": int(number), "mark": mark} for word in words]

    def table(name, *format):
        return write.table(root / "tables" / name, *format, overwrite=True)

    words = Dataset(path, side_outputs={"hundreds": table("hundreds.jsonl")}, **options).flat_map(words_of)
    counts = words.group_by("word", "mark").agg(n=agg.count())
    firsts = words.distinct("word").join(counts.select("word", "n"), "word")
    top = counts.sort(desc("n")).limit(10)
    write_all([(counts, table("counts", "jsonl")), (firsts, table("firsts.jsonl")), (top, table("top", "jsonl"))])


def expected_tables(numbers_by_word, lines, mark):
    words = sorted(numbers_by_word)
    counts = [{"word": word, "mark": mark, "n": len(numbers_by_word[word])} for word in words]
    return {
        "counts": counts,
        "firsts.jsonl": [row | {"line": numbers_by_word[row["word"]][0]} for row in counts],
        "top": sorted(counts, key=lambda row: -row["n"])[:10],
        "hundreds.jsonl": [{"line": number, "mark": mark} for number in range(0, lines, 100)],
    }


def wait_for_cleanup(processes):
    """Wait until a killed caller's workers and the process that cleans up after it have ended."""
    deadline = time.monotonic() + 60
    for process in processes:
        with contextlib.suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)


def kill_caller(rng, caller, tables, tally):
    """Kill the caller at a random moment, or as soon as it starts to commit. Return its descendants."""
    deadline = time.monotonic() + (rng.uniform(0.1, 1.5) if rng.random() < 0.5 else 300)
    descendants = set()
    journals = f"{tables}/.*/joint"
    while caller.poll() is None and time.monotonic() < deadline and not glob.glob(journals):
        with contextlib.suppress(psutil.Error, OSError):
            descendants.update(caller.children(recursive=True))
        time.sleep(0.001)
    with contextlib.suppress(psutil.Error):
        caller.suspend()
        descendants.update(caller.children(recursive=True))
        caller.kill()
        tally["killed callers"] += 1
    return descendants


def trial(rng, root, path, numbers_by_word, lines, signal_a_worker):
    """Replace the outputs of a pipeline under fire. Return a tally, and whether each check has passed."""
    tally = Counter(pipelines=1)
    tables = root / "tables"
    tables.mkdir()
    options = {"n_mappers": rng.randint(1, 3), "memory": rng.choice([None, "20KB"]), "max_attempts": 50}
    options["tmp_dir"] = str(root)
    run_pipeline(root, path, "old", options | {"backend": "inline"})

    command = [sys.executable, __file__, root, path, "new", json.dumps(options)]
    caller = psutil.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    for _ in range(rng.randint(0, 4)):
        time.sleep(rng.uniform(0.02, 0.4))
        with contextlib.suppress(psutil.Error):
            signal_a_worker(rng, tally, caller)
    marks = ["new"]
    if rng.random() < 0.6:
        wait_for_cleanup(kill_caller(rng, caller, tables, tally))
        marks.append("old")
    caller.wait()

    expected = [expected_tables(numbers_by_word, lines, mark) for mark in marks]
    found = {name: list(read.jsonl(tables / name)) for name in expected[0]}
    left = [*root.glob("mapreduce-*"), *tables.rglob(".mapreduce-*")]
    if tally["killed callers"]:  # a directory that it had only just made is left for the next job to sweep
        left = [each for each in left if any(file.stat().st_size > 200 for file in each.rglob("*"))]
    return tally, {"outputs": found in expected, "files left": not left}


if __name__ == "__main__":
    run_pipeline(Path(sys.argv[1]), sys.argv[2], sys.argv[3], json.loads(sys.argv[4]))
