"""The suite `chaos`: kill and freeze workers at random in seeded jobs. Each must be right, and leave nothing behind."""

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

import chaos_imap
import chaos_pipelines
import psutil

import mapreduce
from mapreduce import agg, count, emit, emit_to, read, write

COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress}
LINES = 1200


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
    time.sleep(0.012 if mapreduce.hash_partition(word, 2) else 0.001)  # so that one reduce lags, and may get a backup
    return list(numbers)


def joiner(word, numbers, names):
    return [*names, *reducer(word, numbers)]


def make_input(rng, root):
    """Write lines of a number and some words. Return the path, and the numbers of the lines that hold each word."""
    lines = [[f"w{rng.randrange(120)}" for _ in range(rng.randrange(9))] for _ in range(LINES)]
    numbers_by_word = defaultdict(list)
    for number, words in enumerate(lines):
        for word in words:
            numbers_by_word[word].append(number)
    text = "".join(f"{number} {' '.join(words)}\n" for number, words in enumerate(lines)).encode()
    suffix = rng.choice(["", "", *COMPRESSORS])
    path = root / f"input{suffix}"
    path.write_bytes(COMPRESSORS[suffix](text) if suffix else text)
    return path, numbers_by_word


def make_job(kind, path, numbers_by_word):
    """Return the arguments of a job of this kind, and the value that it must give for each word."""
    if kind == "aggregates":
        reduce = {"n": agg.count(), "sum": agg.sum(), "last": agg.last()}
        values = {
            word: {"n": len(numbers), "sum": sum(numbers), "last": numbers[-1]}
            for word, numbers in numbers_by_word.items()
        }
        return {"map": mapper, "reduce": reduce, "inputs": path}, values
    if kind == "join":
        maps = {"numbers": mapper, "names": lambda word: emit(word, word.upper())}
        inputs = {"numbers": path, "names": read.items(sorted(numbers_by_word))}
        values = {word: [word.upper(), *numbers] for word, numbers in numbers_by_word.items()}
        return {"map": maps, "reduce": joiner, "inputs": inputs}, values
    return {"map": mapper, "reduce": reducer, "inputs": path}, numbers_by_word


def signal_a_worker(rng, tally, caller=None):
    """Kill or freeze a worker of `caller`, or of this process. One that reads a compressed file is the likelier."""
    workers = []
    readers = []
    for child in (caller or psutil.Process()).children():
        with contextlib.suppress(psutil.Error):
            if any(word.startswith("mapreduce-worker") for word in child.cmdline()):
                workers.append(child)
                readers += [child for file in child.open_files() if file.path.endswith(tuple(COMPRESSORS))]
    if not workers:
        return
    number = signal.SIGSTOP if rng.random() < 0.15 else signal.SIGKILL
    victim = rng.choice(workers + readers)
    with contextlib.suppress(psutil.Error):
        victim.send_signal(number)
        tally[number.name] += 1
        if victim in readers:
            tally["to a reader"] += 1


def run_under_fire(rng, job, path, tally):
    """Run a job, on a Pool or on workers of its own, while signalling its workers. Return the result."""
    pool = mapreduce.Pool(rng.randint(1, 3)) if rng.random() < 0.5 else None
    with pool or contextlib.nullcontext():
        if pool and rng.random() < 0.5:  # hit a worker that is idle between jobs
            mapreduce.run(lambda line: None, inputs=path, backend=pool, tmp_dir=job["tmp_dir"]).close()
            signal_a_worker(rng, tally)
        handle = mapreduce.submit(**job, backend=pool or "processes")
        for _ in range(rng.randint(1, 5)):
            time.sleep(rng.uniform(0.02, 0.5))
            signal_a_worker(rng, tally)
        return handle.result(timeout=300)


def trial(seed):
    """Run one random job. Return a tally of what was done to it, and the names of the checks that failed."""
    rng = random.Random(seed)
    tally = Counter()
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()) as printed:
        root = Path(directory)
        if seed % 4 == 1:
            tally, checks = chaos_imap.trial(rng, root, signal_a_worker)
            return tally, [name for name, passed in checks.items() if not passed]
        side_output = root / "side.csv"
        cache = root / "cache"
        out = root / "out" if rng.random() < 0.5 else None
        path, numbers_by_word = make_input(rng, root)
        if seed % 4 == 3:
            tally, checks = chaos_pipelines.trial(rng, root, path, numbers_by_word, LINES, signal_a_worker)
            return tally, [name for name, passed in checks.items() if not passed]
        job, values = make_job(rng.choice(["lists", "aggregates", "join"]), path, numbers_by_word)
        job |= {
            "n_mappers": rng.randint(1, 3),
            "n_reducers": rng.randint(1, 5),
            "partitioner": rng.choice([None, "range"]),
            "output": write.jsonl(out, overwrite=True) if out else None,
            "side_outputs": {"hundreds": write.table(side_output, overwrite=True)},
            "memory": rng.choice([None, "20KB"]),
            "backup_after": rng.choice([None, None, 0.3]),
            "cache": rng.choice([None, None, cache]),
            "tmp_dir": directory,
            "max_attempts": 50,
        }
        if job["cache"]:
            job["depends_on"] = []  # this module imports psutil, which is compiled
        result = run_under_fire(rng, job, path, tally)
        tally["repeated attempts"] = result.stats.attempts - result.stats.shards - result.stats.partitions
        if job["cache"]:  # what the job has left there must give the same again, with nothing run
            printed.seek(0)
            printed.truncate()
            result.close()
            result = mapreduce.run(**job)
            tally["jobs from the cache"] = 1
        with result:
            if out:
                rows = [json.loads(row) for part in result.paths for row in Path(part).read_text().splitlines()]
                pairs = sorted((row["key"], row["value"]) for row in rows)
            else:
                pairs = list(result)
        hundreds = [str(n) for n in range(0, LINES, 100)]
        expected_files = {path, side_output, out, job["cache"]} - {None}
        checks = {
            "pairs": pairs == sorted(values.items()),
            "counters": result.counters == {"lines": LINES},
            "prints": printed.getvalue().split() == hundreds,
            "side output": side_output.read_text().split() == ["value", *hundreds],
            "reuse": not job["cache"] or result.stats.cached_tasks == result.stats.shards + result.stats.partitions,
            "files left": set(root.iterdir()) == expected_files and not list(cache.glob("*/mapreduce-scratch-*")),
            "processes left": not psutil.Process().children(),
        }
    return tally, [name for name, passed in checks.items() if not passed]


def main(bench):
    options = bench.options
    seeds = range(options.seed, options.seed + options.jobs)
    totals = Counter()
    wrong = 0
    with ProcessPoolExecutor(options.at_once, get_context("spawn")) as callers:
        for seed, (tally, failed_checks) in zip(seeds, callers.map(trial, seeds), strict=True):
            totals += tally
            if failed_checks:
                wrong += 1
                print(f"seed {seed}: {', '.join(failed_checks)}")
    print(f"{options.jobs - wrong} of {options.jobs} jobs were right and left nothing; {dict(totals)}")
    if wrong:
        sys.exit(1)
