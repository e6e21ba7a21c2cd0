"""The suites that time several tools on one input, and print a table for each workload."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import chart
import psutil
from measure import HERE, Tool, lines_digest, ordered_digest, ours, peer, polars_peer, program, rows_digest, show

SUITES = {}


class Workload(NamedTuple):
    """A job of programs/jobs.py, the input of data.py that it reads, and how its answers are compared."""

    job: str
    input: str
    digest: Callable[[Path], int] = lines_digest


HEADLINE = {
    "wordcount": Workload("wordcount", "text.txt"),
    "sessions": Workload("sessions", "clicks.tsv"),
    "sort": Workload("sort", "records.txt", ordered_digest),
}
EVERYDAY = {
    "stats": Workload("stats", "readings.txt", rows_digest),
    "groupby": Workload("groupby", "orders.csv", rows_digest),
    "groupby-parquet": Workload("groupby", "orders.parquet", rows_digest),
    "join": Workload("join", "orders.csv", rows_digest),
    "dedup": Workload("dedup", "docs.jsonl", rows_digest),
    "filter-gz": Workload("filter-gz", "docs.jsonl.gz", rows_digest),
    "q1": Workload("q1", "tpch", rows_digest),
}
EVERYDAY_PEERS = {
    "stats": ["loop", "pool", "duckdb"],
    "groupby": ["loop", "pool", "duckdb"],
    "groupby-parquet": ["loop", "pool", "duckdb"],
    "join": ["loop", "pool", "duckdb"],
    "dedup": ["loop", "duckdb"],
    "filter-gz": ["loop", "pool"],
    "q1": ["loop"],
}
BY_COLUMNS = {
    "stats": Workload("stats-columns", "readings.txt", rows_digest),
    "groupby": Workload("groupby-columns", "orders.csv", rows_digest),
    "groupby-parquet": Workload("groupby-columns", "orders.parquet", rows_digest),
}


def suite(function):
    """Register a suite, which is a function that takes a `measure.Bench`."""
    SUITES[function.__name__] = function
    return function


def _headline_peers(workload, quick):
    names = ["loop", "pool", "floor"]
    if find_spec("duckdb"):
        names.append("duckdb")
    if workload == "sort" and sys.platform == "linux":
        names.append("gnu_sort")
    if not quick and workload != "sort" and find_spec("dask"):
        names.append("dask")
    if not quick and find_spec("pyspark") and shutil.which("java"):
        names.append("spark")
    tools = [peer(name, workload)._replace(once=name in ("dask", "spark")) for name in names]
    return [*tools, polars_peer(workload)]


@suite
def headline(bench):
    """Compare word count, sessions and sort with every peer that is installed."""
    results = {}
    for name in bench.selected(HEADLINE):
        workload = HEADLINE[name]
        tools = [*_headline_peers(name, bench.quick), ours(workload.job)]
        if name == "wordcount":
            tools += [
                ours("wordcount-emit-keys", name="ours emit_keys"),
                ours("wordcount-reducer", name="ours reducer"),
                ours("wordcount-yield", name="ours yield"),
            ]
        results[name] = bench.compare(tools, bench.input(workload.input), workload.digest)
        show(name, results[name], "loop", "pool")
    if bench.options.chart:
        bench.options.chart.write_text(chart.draw(results), encoding="utf-8")


@suite
def everyday(bench):
    """Compare jobs over tables and documents with a loop, a multiprocessing.Pool, DuckDB and Polars."""
    bench.input("customers.csv")
    for name in bench.selected(EVERYDAY):
        workload = EVERYDAY[name]
        peers = list(EVERYDAY_PEERS[name])
        if bench.quick and "pool" in peers:
            peers.remove("loop")
        tools = [peer(peer_name, name, "everyday_peers.py") for peer_name in peers]
        if "duckdb" in peers:
            tools.append(polars_peer(name))
        tools.append(ours(workload.job, name="ours, by rows"))
        if name in BY_COLUMNS:
            tools.append(ours(BY_COLUMNS[name].job, name="ours, by columns"))
        show(name, bench.compare(tools, bench.input(workload.input), workload.digest), "loop", "pool")


@suite
def everyday_scale(bench):
    """Run everyday jobs on ten times the input, under one memory budget. DuckDB's answer is the check."""
    for name in bench.selected(["groupby", "join", "dedup"]):
        workload = EVERYDAY[name]
        tool = ours(workload.job, "memory=256MB", name="ours, by rows")
        tools = [peer("duckdb", name, "everyday_peers.py"), tool]
        seconds = []
        for megabytes in (bench.mb, bench.mb * bench.size(10, tiny=1)):
            bench.input("customers.csv", megabytes)
            results = bench.compare(tools, bench.input(workload.input, megabytes), workload.digest)
            show(f"{name}, {megabytes} MB", results, "duckdb")
            seconds.append(results[tool.name].seconds)
        print(f"  {seconds[1] / seconds[0]:.1f}x the time of {bench.mb} MB")


@suite
def compressed(bench):
    """Compare filter-gz over one compressed file with the same text in sixteen."""
    for extension in bench.selected(["gz", "zst", "bz2"]):
        sixteen = program("jobs.py", "filter-gz", bench.input(f"docs-{extension}"), "OUTPUT", "memory=256MB")
        tools = [Tool("sixteen files", sixteen), ours("filter-gz", "memory=256MB", name="one file")]
        show(extension, bench.compare(tools, bench.input(f"docs.jsonl.{extension}"), rows_digest), "sixteen files")


@suite
def scalars(bench):
    """Compare the cost of shuffling values and keys of different types."""
    groups = {
        "values": ["float", "Decimal", "date", "datetime", "aware-datetime", "UUID", "numpy.float64"],
        "emit_keys": ["tolist", "array"],
        "keys": ["tuples", "numpy-tuples"],
    }
    records = bench.size(2000, tiny=2)
    for title in bench.selected(groups):
        kinds = groups[title]
        tools = [Tool(kind, program("scalars.py", kind, records), writes=False, own_clock=True) for kind in kinds]
        show(title, bench.compare(tools, bench.input("three.txt")), kinds[0])


@suite
def startup(bench):
    """Compare a job over three lines with a multiprocessing.Pool that spawns its workers."""
    tools = [peer("spawn_pool", "three-lines"), ours("wordcount")]
    repeats = bench.repeats * bench.size(5, tiny=1)
    show("three lines", bench.compare(tools, bench.input("three.txt"), repeats=repeats), "spawn_pool")


def _pagerank(bench, how):
    return Tool(how, program("rounds.py", how, "INPUT", "OUTPUT", bench.size(20, tiny=1)))


@suite
def pool(bench):
    """Compare jobs on a warm Pool with jobs that start their own workers."""
    for library in bench.selected(["plain", "pandas"]):
        tools = []
        for how, jobs in (("cold", 7), ("warm", 25)):
            command = program("reuse.py", how, library, "INPUT", bench.size(jobs, tiny=3))
            tools.append(Tool(how, command, writes=False, own_clock=True))
        show(f"one tiny job, {library}", bench.compare(tools, bench.input("three.txt")), "cold")
    if bench.selected(["rounds"]):
        tools = [_pagerank(bench, how) for how in ("loop", "pool", "cold")]
        show("rounds", bench.compare(tools, bench.input("links.tsv")), "loop")


@suite
def release(bench):
    """Compare this checkout with the mapreduce that the Python named by --other has installed."""

    def compare(name, this, path, digest=lines_digest, repeats=None, other=None):
        arguments = (other or this).command[1:]
        tools = [Tool("other", [bench.options.other, *arguments]), this._replace(name="ours")]
        show(name, bench.compare(tools, path, digest, repeats), "other")

    workloads = HEADLINE | EVERYDAY | {f"{name}-columns": workload for name, workload in BY_COLUMNS.items()}
    for name in bench.selected(workloads):
        workload = workloads[name]
        if name == "join":
            bench.input("customers.csv")
        compare(name, ours(workload.job), bench.input(workload.input), workload.digest)
    many = 5 * bench.repeats
    if bench.selected(["three-lines"]):
        compare("three-lines", ours("wordcount"), bench.input("three.txt"), repeats=many)
    if bench.selected(["rounds"]):
        compare("rounds", _pagerank(bench, "pool"), bench.input("links.tsv"))
    if bench.selected(["cached"]):  # only the first run fills a cache, so the median is that of a rerun
        path = bench.input("text.txt")
        with tempfile.TemporaryDirectory(dir=path.parent) as caches:
            this = ours("wordcount", f"cache={caches}/this")
            compare("cached", this, path, repeats=many, other=ours("wordcount", f"cache={caches}/other"))


@suite
def reading(bench):
    """Compare a filter over CSV and JSON Lines with a one-process loop."""
    for kind in bench.selected(["csv", "jsonl"]):
        tools = [peer("loop", kind), ours(f"filter-{kind}")]
        show(f"filter {kind}", bench.compare(tools, bench.input(f"clicks.{kind}"), ordered_digest), "loop")


@suite
def cliffs(bench):
    """Compare awkward keys, values and inputs with a multiprocessing.Pool."""
    cases = {}
    for name in ("tuple-keys", "dict-values", "dataclass-values", "long-prefix", "hot-key"):
        cases[name] = "clicks.tsv", [ours(name)]
    cases["small-files"] = "small", [ours("wordcount")]
    many_reducers = ours("wordcount", f"n_reducers={bench.size(1000, tiny=10)}")
    cases["wordcount"] = "text.txt", [ours("wordcount-combiner", name="ours combiner"), many_reducers]
    for name in bench.selected(cases):
        filename, tools = cases[name]
        show(name, bench.compare([peer("pool", name), *tools], bench.input(filename)), "pool")


@suite
def scale(bench):
    """Run the headline jobs on ten times the input, under one memory budget.

    One worker's answer is the check, since a peer would run out of memory.
    """
    megabytes = bench.mb * bench.size(10, tiny=1)
    for name in bench.selected(HEADLINE):
        workload = HEADLINE[name]
        tool = ours(workload.job, "memory=256MB")
        one_worker = ours(workload.job, "memory=256MB", "n_mappers=1", name="one worker")
        small = bench.compare([tool], bench.input(workload.input), workload.digest)[tool.name]
        results = bench.compare([one_worker, tool], bench.input(workload.input, megabytes), workload.digest)
        show(f"{name}, {megabytes} MB", results, one_worker.name)
        large = results[tool.name]
        print(f"  {large.seconds / small.seconds:.1f}x the {small.seconds:.2f} s of {bench.mb} MB", end="; ")
        print(f"the caller used {large.caller_share:.1%} of the CPU time")


def _kill_a_worker(after_seconds, caller):
    time.sleep(after_seconds)
    with suppress(psutil.NoSuchProcess):  # a tiny job may have ended
        for child in caller.children():
            if any(word.startswith("mapreduce-worker") for word in child.cmdline()):
                child.kill()
                return
    print("  no worker was there to be killed", flush=True)


@suite
def kill(bench):
    """Measure what it costs to lose a worker in the middle of a job."""
    megabytes = bench.mb * bench.size(5, tiny=1)
    path = bench.input("text.txt", megabytes)
    healthy = ours("wordcount")
    seconds = bench.compare([healthy], path, repeats=1)[healthy.name].seconds
    tools = [healthy]
    for share in (0.45, 0.5, 0.55):
        meddle = partial(_kill_a_worker, share * seconds)
        tools.append(healthy._replace(name=f"a worker killed at {share:.0%}", meddle=meddle))
    show(f"wordcount, {megabytes} MB", bench.compare(tools, path), healthy.name)


@suite
def backups(bench):
    """Measure the cost of backup attempts, which the bundled commands have on."""
    command = [sys.executable, "-m", "mapreduce", "wordcount", "INPUT", "-o", "OUTPUT", "-m", "2", "--backup-after"]
    tools = [Tool("off", [*command, "inf"]), Tool("10 s", [*command, "10"])]
    show("the wordcount command's backups", bench.compare(tools, bench.input("text.txt")), "off")


@suite
def report(bench):
    """Measure the cost of a job's HTML report."""
    with tempfile.TemporaryDirectory() as directory:
        tools = [ours("wordcount"), ours("wordcount", f"report={directory}/job.html", name="with a report")]
        show("wordcount", bench.compare(tools, bench.input("text.txt")), "ours")


@suite
def cluster(bench):
    """Compare two Dask workers on this machine with two local processes."""
    sys.path.append(str(HERE.parent / "tests"))
    from servers import Cluster

    with tempfile.TemporaryDirectory() as directory, Cluster(Path(directory)) as dask:
        dask.add_worker()
        dask.add_worker()
        dask.connect(2).close()
        for name in bench.selected(["wordcount", "sessions"]):
            tools = [ours(name, name="processes"), ours(name, f"backend={dask.address}", name="two Dask workers")]
            tools = [tool._replace(own_clock=True) for tool in tools]
            show(f"{name}, run() alone", bench.compare(tools, bench.input(HEADLINE[name].input)), "processes")
