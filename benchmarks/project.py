"""Project a job onto more cores than this machine has.

The job runs with that many workers. Then its attempts are replayed, each for the CPU time that it took, and each after
what it waits for: its worker's start, the stage before, its slice, and the caller, which does one thing at a time.
The replay has a core for each worker, and takes it that memory and disk keep up.
"""

import argparse
import ast
import heapq
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import data
from measure import HERE

from mapreduce._plan.stages import MAX_SLICES

INPUTS = {
    "wordcount": "text.txt",
    "groupby": "orders.csv",
    "join": "orders.csv",
    "filter-gz": "docs.jsonl.gz",
    "filter-gz:16": "docs-gz",
}
STAGES = "borders", "survey", "map", "reduce", "write"


def warm(path):
    """A system may drop idle pages at any time, and a run would then pay for the disk."""
    for name in path.iterdir() if path.is_dir() else [path]:
        with open(name, "rb") as file:
            while file.read(1 << 20):
                pass


def record(workload, path, workers):
    warm(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        notes, out = Path(directory, "notes"), Path(directory, "out")
        job = [HERE / "everyday.py", "rows", workload.partition(":")[0], path, out, "", str(workers)]
        if workload == "wordcount":
            job = [HERE / "ours.py", "emit", workload, path, out, f"n_mappers={workers}"]
        began = time.perf_counter()
        subprocess.run([sys.executable, HERE / "record.py", notes, *job], check=True, stdout=subprocess.DEVNULL)
        return ast.literal_eval(notes.read_text()) | {"seconds": time.perf_counter() - began}


def replay(notes, workers):
    """The time at which each stage ends, and the job."""
    free, ends, tasks = sorted(notes["spawns"][:workers]), {}, defaultdict(list)
    clock = max(notes["began"], *free)  # when the caller is next free
    message = (notes["ended"] - clock) / notes["messages"]  # all of its time in the job, shared out
    for stage, number, seconds, sent in sorted(notes["attempts"]):
        tasks[stage].append((number, seconds, sent))
    for stage in filter(tasks.get, STAGES):
        own, finishes = tasks[stage], []
        ready = {number: clock + message + sent - own[0][2] for number, _, sent in own[:workers]}
        if stage == "map" and tasks["read"]:
            for _, slices in groupby(tasks["read"], lambda it: it[0] // MAX_SLICES):
                reader = max(clock, heapq.heappop(free))
                for number, seconds, _ in slices:
                    ready[number] = reader = reader + seconds + 2 * message
                heapq.heappush(free, reader)
            own.sort(key=lambda it: ready[it[0]])
        elif not ends:  # a worker's first attempt is mostly its start, which needs nothing more from the caller
            ready = {}
        for number, seconds, _ in own:
            finishes.append(end := max(heapq.heappop(free), ready.get(number, 0)) + seconds)
            heapq.heappush(free, end + 2 * message)
        for end in sorted(finishes):
            clock = max(clock, end) + message
        ends[stage] = clock
    return ends | {"job": clock + notes["exits"] / workers + notes["after"]}


def cpu(notes, stage=None):
    return sum(seconds for name, _, seconds, _ in notes["attempts"] if stage in (None, name))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(INPUTS))
    parser.add_argument("--mb", type=int, default=4000)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--data", type=Path, default=HERE / "data")
    args = parser.parse_args()
    data.make(args.data.resolve(), "customers.csv", args.mb)
    for workload in args.workloads:
        path = data.make(args.data.resolve(), INPUTS[workload], args.mb)
        record(workload, path, 2)  # or one worker alone would pay for all else that comes from disk
        one, two, many = (record(workload, path, workers) for workers in (1, 2, args.workers))
        ends = replay(many, args.workers)
        ratio, stages = one["seconds"] / ends["job"], ", ".join(f"{name} {end:.2f}" for name, end in ends.items())
        print(f"\n{workload}: {ratio:.1f}x one worker's {one['seconds']:.1f} s. Projected ends: {stages}")
        print(f"  CPU of all tasks: {cpu(many):.1f} s, or {cpu(many) / cpu(two):.2f}x that with two workers")
        print(f"  of that, reading slices: {cpu(many, 'read'):.1f} s")
        print(f"  two workers took {two['seconds']:.1f} s; their replay, {replay(two, 2)['job']:.1f} s", flush=True)


if __name__ == "__main__":
    main()
