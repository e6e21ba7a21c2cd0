"""Kill and freeze workers at random through many seeded jobs. Each must be right, and leave nothing behind."""

import argparse
import bz2
import contextlib
import gzip
import io
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil

import mapreduce
from mapreduce import agg, count, emit, emit_to, read, write

PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress}


def mapper(line):
    number, *words = line.split()
    time.sleep(0.0005)
    count("lines")
    if int(number) % 100 == 0:
        print(number)
        emit_to("hundreds", None, number)
    for word in words:
        emit(word, int(number))


def reducer(word, numbers):
    time.sleep(0.012 if mapreduce.hash_partition(word, 2) else 0.001)  # so that idle workers take keys over
    return list(numbers)


def joiner(word, numbers, names):
    return [*names, *reducer(word, numbers)]


def job_of(kind, path, expected):
    """The arguments of a job of this kind, and each word's value."""
    if kind == "aggregates":
        reduce = {"n": agg.count(), "sum": agg.sum(), "last": agg.last()}
        values = {word: {"n": len(own), "sum": sum(own), "last": own[-1]} for word, own in expected.items()}
        return {"map": mapper, "reduce": reduce, "inputs": path}, values
    if kind == "join":
        maps = {"numbers": mapper, "names": lambda word: emit(word, word.upper())}
        inputs = {"numbers": path, "names": read.items(sorted(expected))}
        return {"map": maps, "reduce": joiner, "inputs": inputs}, {
            word: [word.upper(), *own] for word, own in expected.items()
        }
    return {"map": mapper, "reduce": reducer, "inputs": path}, expected


def strike(rng, blows):
    workers, readers = [], []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if any(word.startswith("mapreduce-worker") for word in child.cmdline()):
                workers.append(child)
                readers += [child for file in child.open_files() if file.path.endswith(tuple(PACKERS))]
    if workers:
        blow = signal.SIGSTOP if rng.random() < 0.15 else signal.SIGKILL
        with contextlib.suppress(psutil.Error):
            (victim := rng.choice(workers + readers)).send_signal(blow)
            blows[blow.name] += 1
            blows["to a reader"] += victim in readers


def trial(seed):
    """Returns the blows dealt, and what was wrong."""
    rng, blows, expected = random.Random(seed), Counter(), defaultdict(list)
    lines = [[f"w{rng.randrange(120)}" for _ in range(rng.randrange(9))] for _ in range(1200)]
    for number, words in enumerate(lines):
        for word in words:
            expected[word].append(number)
    with tempfile.TemporaryDirectory() as root, contextlib.redirect_stdout(io.StringIO()) as printed:
        path, out = Path(root, "input"), Path(root, "out") if rng.random() < 0.5 else None
        text = "".join(f"{number} {' '.join(words)}\n" for number, words in enumerate(lines)).encode()
        path = path.with_suffix(rng.choice(["", "", *PACKERS]))
        path.write_bytes(PACKERS.get(path.suffix, bytes)(text))
        job, values = job_of(rng.choice(["lists", "aggregates", "join"]), path, expected)
        job |= {
            "n_mappers": rng.randint(1, 3),
            "n_reducers": rng.randint(1, 5),
            "partitioner": rng.choice([None, "range"]),
            "output": out and write.jsonl(out, overwrite=True),
            "side_outputs": {"hundreds": write.table(side := Path(root, "side.csv"), overwrite=True)},
            "memory": rng.choice([None, "20KB"]),
            "backup_after": rng.choice([None, None, 0.3]),
            "cache": rng.choice([None, None, cache := Path(root, "cache")]),
            "tmp_dir": root,
            "max_attempts": 50,
        }
        pool = mapreduce.Pool(rng.randint(1, 3)) if rng.random() < 0.5 else None
        if pool and rng.random() < 0.5:  # between jobs
            mapreduce.run(lambda line: None, inputs=path, backend=pool, tmp_dir=root).close()
            strike(rng, blows)
        handle = mapreduce.submit(**job, backend=pool or "processes")
        for _ in range(rng.randint(1, 5)):
            time.sleep(rng.uniform(0.02, 0.5))
            strike(rng, blows)
        with pool or contextlib.nullcontext():
            result = handle.result(timeout=300)
        blows["repeated or shared attempts"] = result.stats.attempts - result.stats.shards - result.stats.partitions
        if job["cache"]:  # what the job has left there must give the same again, with nothing run
            printed.truncate(printed.seek(0))
            result.close()
            result = mapreduce.run(**job)
            blows["jobs from the cache"] = 1
        with result:
            rows = [json.loads(row) for part in result.paths for row in Path(part).read_text().splitlines()]
            found = sorted((row["key"], row["value"]) for row in rows) if out else list(result)
        hundreds = [str(n) for n in range(0, len(lines), 100)]
        checks = {
            "pairs": found == sorted(values.items()),
            "counters": result.counters == {"lines": len(lines)},
            "prints": printed.getvalue().split() == hundreds,
            "side output": side.read_text().split() == ["value", *hundreds],
            "reuse": not job["cache"] or result.stats.cached_tasks == result.stats.shards + result.stats.partitions,
            "files left": set(Path(root).iterdir()) == {path, side, out or path, job["cache"] or path}
            and not list(cache.glob("*/mapreduce-scratch-*")),
            "processes left": not psutil.Process().children(),
        }
    return blows, [name for name, passed in checks.items() if not passed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first job; the others count up from it")
    parser.add_argument("--at-once", type=int, default=8, help="a frozen worker means ten seconds of waiting")
    args = parser.parse_args()
    totals, wrong = Counter(), 0
    with ProcessPoolExecutor(args.at_once, get_context("spawn")) as callers:
        seeds = range(args.seed, args.seed + args.jobs)
        for seed, (blows, faults) in zip(seeds, callers.map(trial, seeds), strict=True):
            totals += blows
            if faults:
                wrong += 1
                print(f"seed {seed}: {', '.join(faults)}")
    print(f"{args.jobs - wrong} of {args.jobs} jobs were right and left nothing; {dict(totals)}")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
