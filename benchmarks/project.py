"""The suite `project`: project a job onto more cores than this machine has.

The job runs with that many workers. Then its attempts are replayed, each for the CPU time that it took, and each after
what it waits for: its worker's start, the stage before, its slice, and the caller, which does one thing at a time.
The replay has a core for each worker, and takes it that memory and disk keep up.
"""

import ast
import heapq
import subprocess
import tempfile
import time
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from measure import PROGRAMS, program

from mapreduce._plan.stages import MAX_SLICES

INPUTS = {
    "wordcount": "text.txt",
    "groupby": "orders.csv",
    "join": "orders.csv",
    "filter-gz": "docs.jsonl.gz",
    "filter-gz:16": "docs-gz",
}
STAGES = "boundaries", "schema", "map", "reduce", "write", "concatenate"


def warm(path):
    """Read an input into the page cache, from which the system may have dropped it."""
    files = path.iterdir() if path.is_dir() else [path]
    for name in files:
        with open(name, "rb") as file:
            while file.read(1 << 20):
                pass


def record(workload, path, workers):
    """Run a workload under programs/record.py, and return its notes."""
    warm(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        notes = Path(directory, "notes")
        job = [PROGRAMS / "jobs.py", workload.partition(":")[0], path, Path(directory, "out"), f"n_mappers={workers}"]
        began = time.perf_counter()
        subprocess.run(program("record.py", notes, *job), check=True, stdout=subprocess.DEVNULL)
        return ast.literal_eval(notes.read_text()) | {"seconds": time.perf_counter() - began}


def replay(notes, workers):
    """Return the projected time at which each stage ends, and at which the job does."""
    free = sorted(notes["spawns"][:workers])  # a heap of the times at which the workers are next free
    clock = max(notes["began"], *free)  # when the caller is next free
    message = (notes["ended"] - clock) / notes["messages"]  # all of the caller's time in the job, shared out
    tasks = defaultdict(list)
    for stage, number, seconds, sent in sorted(notes["attempts"]):
        tasks[stage].append((number, seconds, sent))
    ends = {}
    for stage in filter(tasks.get, STAGES):
        stage_tasks = tasks[stage]
        first_sent = stage_tasks[0][2]
        ready = {number: clock + message + sent - first_sent for number, _, sent in stage_tasks[:workers]}
        if stage == "map" and tasks["read"]:
            for _, slices in groupby(tasks["read"], lambda task: task[0] // MAX_SLICES):
                reader_clock = max(clock, heapq.heappop(free))
                for number, seconds, _ in slices:
                    reader_clock += seconds + 2 * message
                    ready[number] = reader_clock
                heapq.heappush(free, reader_clock)
            stage_tasks.sort(key=lambda task: ready[task[0]])
        elif not ends:  # a worker's first attempt is mostly its start, which needs nothing more from the caller
            ready = {}
        task_ends = []
        for number, seconds, _ in stage_tasks:
            end = max(heapq.heappop(free), ready.get(number, 0)) + seconds
            task_ends.append(end)
            heapq.heappush(free, end + 2 * message)
        for end in sorted(task_ends):
            clock = max(clock, end) + message
        ends[stage] = clock
    return ends | {"job": clock + notes["exits"] / workers + notes["after"]}


def cpu(notes, stage=None):
    """Return the CPU seconds of all attempts, or of one stage's."""
    return sum(seconds for name, _, seconds, _ in notes["attempts"] if stage in (None, name))


def main(bench):
    megabytes = bench.options.mb or bench.size(4000, tiny=1)
    workers = bench.options.workers or bench.size(64, tiny=3)
    bench.input("customers.csv", megabytes)
    for workload in bench.selected(INPUTS):
        path = bench.input(INPUTS[workload], megabytes)
        if not bench.options.tiny:
            record(workload, path, 2)  # a warm-up, or the one worker alone would pay for all else that comes from disk
        one, two, many = (record(workload, path, count) for count in (1, 2, workers))
        ends = replay(many, workers)
        ratio = one["seconds"] / ends["job"]
        stages = ", ".join(f"{name} {end:.2f}" for name, end in ends.items())
        print(f"\n{workload}: {ratio:.1f}x one worker's {one['seconds']:.1f} s. Projected ends: {stages}")
        print(f"  CPU of all tasks: {cpu(many):.1f} s, or {cpu(many) / cpu(two):.2f}x that with two workers")
        print(f"  of that, reading slices: {cpu(many, 'read'):.1f} s")
        print(f"  two workers took {two['seconds']:.1f} s; their replay, {replay(two, 2)['job']:.1f} s", flush=True)
