"""The `imap` jobs of the suite `chaos`: their workers are killed and frozen while the loop takes the results."""

import contextlib
import itertools
import random
import threading
import time
from collections import Counter

import psutil

import mapreduce

ITEMS = 600
REFUSED = 97  # the function raises for each multiple of this


def describe(number):
    """Return the item with a random number, and now and then with a large result."""
    time.sleep(0.02 if number % 50 == 7 else 0.001)
    if number % REFUSED == 0:
        raise ValueError(number)
    return number, random.random(), "x" * (200_000 if number % 200 == 1 else number % 9)


def describe_all(numbers):
    return [describe(number) if number % REFUSED else None for number in numbers]


def comparable(result):
    return ("ValueError", *result.args) if isinstance(result, ValueError) else result


@contextlib.contextmanager
def signalling(rng, tally, signal_a_worker):
    """Signal a few workers at random moments, from a thread, for as long as the block runs."""
    has_ended = threading.Event()

    def signal_some():
        for _ in range(rng.randint(1, 5)):
            if has_ended.wait(rng.uniform(0.02, 0.3)):
                return
            signal_a_worker(rng, tally)

    thread = threading.Thread(target=signal_some)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def trial(rng, root, signal_a_worker):
    """Run one random `imap` under fire. Return a tally, and whether each check has passed."""
    tally = Counter({"imap jobs": 1})
    batch = rng.choice([None, None, 7])
    function = describe_all if batch else describe
    options = {"batch": batch, "seed": rng.randrange(100), "return_exceptions": True, "tmp_dir": root}
    expected = list(map(comparable, mapreduce.imap(function, range(ITEMS), backend="inline", **options)))

    is_ordered = rng.random() < 0.7
    wanted = rng.randrange(1, ITEMS) if is_ordered and rng.random() < 0.3 else None  # or else all
    cache = rng.choice([None, None, root / "cache"])
    options |= {"ordered": is_ordered, "max_attempts": 50, "cache": cache}
    if cache:
        options["depends_on"] = []  # this module imports psutil, which is compiled
    items = rng.choice([list, iter])(range(ITEMS))
    workers = rng.randint(1, 3)
    pool = mapreduce.Pool(workers) if rng.random() < 0.4 else None
    with pool or contextlib.nullcontext():
        results = mapreduce.imap(function, items, workers, backend=pool or "processes", **options)
        with signalling(rng, tally, signal_a_worker), contextlib.closing(results):
            found = list(map(comparable, itertools.islice(results, wanted)))

    checks = {"results": found == expected[:wanted] if is_ordered else Counter(found) == Counter(expected)}
    if cache:
        again = mapreduce.imap(function, range(ITEMS), workers, **options | {"ordered": True})
        checks["results from the cache"] = list(map(comparable, again)) == expected
        tally["jobs from the cache"] = 1
    checks["files left"] = set(root.iterdir()) <= {cache} and not list(root.rglob("mapreduce-scratch-*"))
    checks["processes left"] = not psutil.Process().children()
    return tally, checks
