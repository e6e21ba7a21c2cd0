"""The suite `imap_suite`: `imap` beside `multiprocessing.Pool` and joblib, with two workers.

Each timing is a process of its own, which runs this file. Its clock starts before the tool is imported, and stops when
the last result has been used and the workers have gone.
"""

import json
import sys
import time
from functools import partial

WORKERS = 2
PATIENCE = 8.0  # seconds, after which a peer is stopped on the smallest items


# The functions, and the tools that map them.


def spin(turns, n):
    for _ in range(turns):
        pass
    return n % 7


def nap(seconds):
    time.sleep(seconds)
    return seconds


def nap_if_slow(seconds):
    return nap(seconds) if seconds else 0


def array(size, n):
    import numpy

    return numpy.full(size // 8, float(n))


def with_imap(function, items, **options):
    from mapreduce import imap

    return imap(function, items, WORKERS, **options)


def with_run(function, items):
    from mapreduce import emit, read, run

    return (value for _, value in run(lambda item: emit(None, function(item)), None, WORKERS, inputs=read.items(items)))


def with_pool(function, items, chunksize=1):
    import multiprocessing

    with multiprocessing.Pool(WORKERS) as pool:
        yield from pool.imap(function, items, chunksize)


def with_joblib(function, items):
    from joblib import Parallel, delayed

    return Parallel(WORKERS, return_as="generator")(map(delayed(function), items))


TOOLS = {"imap": with_imap, "run": with_run, "Pool.imap": with_pool, "joblib": with_joblib}


def time_in_this_process(tool, options, work):
    """Do one piece of work, and print the seconds to its first and its last result, and a sum of the results."""
    function, items = nap_if_slow, [seconds for count, seconds in work.get("naps", ()) for _ in range(count)]
    if "turns" in work:
        function, items = partial(spin, work["turns"]), list(range(work["items"]))
    elif "bytes" in work:
        import numpy  # noqa: F401 (it is no tool's cost, since the caller uses the arrays)

        function, items = partial(array, work["bytes"]), range(work["items"])
    began = time.perf_counter()
    results = TOOLS[tool](function, items, **options)
    if "bytes" in work:
        results = (float(result[-1]) for result in results)
    total = next(results)
    first = time.perf_counter() - began
    total += sum(results)
    print(json.dumps({"first": first, "seconds": time.perf_counter() - began, "total": round(total, 6)}))


# The comparisons.


def time_once(tool, options, work, limit=None):
    """Return a new process's figures, with its peak memory and that of its workers, or None if it passes `limit`."""
    import subprocess
    from contextlib import suppress

    import psutil

    command = [sys.executable, __file__, json.dumps([tool, options, work])]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL if limit else None)
    deadline, peak = time.monotonic() + (limit or 600), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            if time.monotonic() > deadline:
                for member in family:
                    member.terminate()  # which joblib's tracker outlives, to remove its shared memory
                process.communicate()
                return None
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1 if "bytes" in work else 0.25)
    if process.returncode:
        sys.exit(f"{tool} failed on {work}")
    return json.loads(process.communicate()[0]) | {"peak_mb": peak / 2**20}


def compare(title, work, tools, repeats, slow_tools=(), figure="seconds", ideal=None):
    """Print each tool's median, and its ratio to the ideal time or else to imap's. The `slow_tools` run only once."""
    from statistics import median

    runs = {}
    for tool, options in [*tools * repeats, *slow_tools]:
        name = " ".join([tool, *(f"{key}={value}" for key, value in options.items())])
        limit = PATIENCE if (tool, options) in slow_tools and work.get("items", 0) >= 10**6 else None
        runs.setdefault(name, []).append(time_once(tool, options, work, limit))
    if len({figures["total"] for each in runs.values() for figures in each if figures}) != 1:
        sys.exit(f"the tools disagree on {title}")
    base = ideal or median(figures[figure] for figures in runs["imap"])
    print(f"\n{title:<50}{'seconds':>9}{'x ideal' if ideal else 'x imap':>9}{'peak MB':>9}")
    for name, each in runs.items():
        if None in each:
            print(f"  {name:<48}{f'>{PATIENCE:g}':>9}{f'>{PATIENCE / base:.1f}':>9}")
            continue
        seconds, peak = median(figures[figure] for figures in each), max(figures["peak_mb"] for figures in each)
        print(f"  {name:<48}{seconds:>9.2f}{seconds / base:>9.2f}{peak:>9.0f}", flush=True)


def turns_for(seconds):
    """Return the `turns` for which a call of `spin` takes so long."""
    from timeit import repeat

    empty, full = (min(repeat(partial(spin, turns, 1), number=200)) / 200 for turns in (0, 250))
    return max(0, round(250 * (seconds - empty) / (full - empty)))


def small_items(bench, peers):
    for title, seconds, count, chunk_sizes in (
        ("2 million items of 1 µs", 1e-6, 2_000_000, (2_000, 10_000, 50_000)),
        ("100,000 items of 100 µs", 1e-4, 100_000, (500,)),
    ):
        work = {"turns": turns_for(seconds), "items": bench.size(count, tiny=100)}
        tuned = [("Pool.imap", {"chunksize": size}) for size in chunk_sizes if not bench.options.tiny]
        compare(title, work, [("imap", {}), *tuned], bench.repeats, slow_tools=peers)


def uneven_items(bench, peers):
    scale = 0.001 if bench.options.tiny else 1
    for title, naps, ours in (
        ("400 items whose last 20 are slow", [(380, 0.01), (20, 0.5)], ["imap", "run"]),
        ("30,000 quick items and then 24 slow", [(bench.size(30_000, tiny=30), 0), (24, 0.4)], ["imap"]),
        ("A grid of rising cost", [(4, 0.004 * side**2 / 3) for side in range(1, 17)], ["imap", "run"]),
    ):
        work = {"naps": [(count, seconds * scale) for count, seconds in naps]}
        ideal = sum(count * seconds for count, seconds in work["naps"]) / WORKERS
        compare(title, work, [(tool, {}) for tool in ours] + peers, 1, ideal=ideal)


def large_results(bench, peers):
    work = {"bytes": bench.size(10 << 20, tiny=1 << 19), "items": bench.size(200, tiny=4)}
    tools = [("imap", {}), ("Pool.imap", {})]
    compare("200 NumPy results of 10 MB", work, tools, bench.repeats, [peer for peer in peers if peer not in tools])


def first_result(bench, peers):
    seconds = 0.001 if bench.options.tiny else 0.25
    title = f"The first result, of an item of {seconds:g} s"
    compare(title, {"naps": [(4, seconds)]}, [("imap", {}), *peers], bench.repeats, figure="first", ideal=seconds)


def cached_items(bench, peers):
    import tempfile

    count = bench.size(100_000, tiny=100)
    print(f"\n{'A cached list of 100,000 items':<50}{'seconds':>9}")
    with tempfile.TemporaryDirectory() as directory:
        for title, more in (("the first run", 0), ("with ten more, which take no time", 10)):
            figures = time_once("imap", {"cache": directory}, {"turns": 0, "items": count + more})
            if figures["total"] != sum(n % 7 for n in range(count + more)):
                sys.exit("the cached results are wrong")
            print(f"  {title:<48}{figures['seconds']:>9.2f}", flush=True)


WORKLOADS = {
    "small": small_items,
    "uneven": uneven_items,
    "large": large_results,
    "first": first_result,
    "cached": cached_items,
}


def main(bench):
    from importlib.util import find_spec

    for name in bench.selected(WORKLOADS):
        peers = [("Pool.imap", {}), ("joblib", {})] if find_spec("joblib") else [("Pool.imap", {})]
        if bench.quick and name != "first":
            peers = []
        WORKLOADS[name](bench, peers)


if __name__ == "__main__":
    time_in_this_process(*json.loads(sys.argv[1]))
