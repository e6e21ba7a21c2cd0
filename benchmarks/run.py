"""Make the data, run mapreduce and its peers in turn, compare their answers, and print the figures."""

import argparse
import compileall
import os
import shutil
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import chart
import data
from measure import HERE, Tool, compare, ours, peer, show

FILES = {"wordcount": "text.txt", "sessions": "clicks.tsv", "sort": "records.txt"}


def _peers(workload: str, quick: bool) -> list[Tool]:
    wanted = {
        "loop": True,
        "pool": True,
        "floor": True,
        "duckdb": find_spec("duckdb"),
        "gnu_sort": workload == "sort" and sys.platform == "linux",
        "dask": not quick and workload != "sort" and find_spec("dask"),
        "spark": not quick and find_spec("pyspark") and shutil.which("java"),
    }
    return [peer(name, workload) for name, present in wanted.items() if present]


def headline(args):
    results = {}
    for workload in filter(args.wants, FILES):
        tools = [*_peers(workload, args.quick), ours(workload)]
        if workload == "wordcount":
            tools += [ours(workload, variant=variant) for variant in ("emit_keys", "reducer", "yield")]
        results[workload] = compare(tools, args.make(FILES[workload]), args.repeats, workload == "sort")
        show(workload, results[workload], "loop", "pool")
    if args.chart:
        args.chart.write_text(chart.draw(results), encoding="utf-8")


EVERYDAY = {
    "stats": ("readings.txt", "loop pool duckdb rows columns"),
    "groupby": ("orders.csv", "loop pool duckdb rows columns"),
    "groupby-parquet": ("orders.parquet", "loop pool duckdb rows columns"),
    "join": ("orders.csv", "loop pool duckdb rows"),
    "dedup": ("docs.jsonl", "loop duckdb rows"),
    "filter-gz": ("docs.jsonl.gz", "loop pool rows"),
    "q1": ("tpch", "loop rows"),
}


def _everyday(name: str, workload: str, *more: str) -> Tool:
    script, label = ("everyday.py", f"ours, by {name}") if name in ("rows", "columns") else ("everyday_peers.py", name)
    return Tool(label, [sys.executable, str(HERE / script), name, workload, "INPUT", "OUTPUT", *more])


def everyday(args):
    args.make("customers.csv")
    for workload in filter(args.wants, EVERYDAY):
        filename, names = EVERYDAY[workload]
        tools = [
            _everyday(name, workload)
            for name in names.split()
            if not (args.quick and name == "loop" and "pool" in names)
        ]
        show(workload, compare(tools, args.make(filename), args.repeats, as_rows=True), "loop", "pool")


def everyday_scale(args):
    """Ten times the input under one budget. DuckDB's answer is the check."""
    for workload in filter(args.wants, ("groupby", "join", "dedup")):
        tool, seconds = _everyday("rows", workload, "256MB"), []
        for megabytes in (args.mb, 10 * args.mb):
            args.make("customers.csv", megabytes)
            path = args.make(EVERYDAY[workload][0], megabytes)
            found = compare([_everyday("duckdb", workload), tool], path, args.repeats, as_rows=True)
            show(f"{workload}, {megabytes} MB", found, "duckdb")
            seconds.append(found[tool.name].seconds)
        print(f"  {seconds[1] / seconds[0]:.1f}x the time of {args.mb} MB")


def compressed(args):
    """filter-gz over one file, and over the same text in sixteen."""
    for extension in filter(args.wants, ("gz", "zst", "bz2")):
        one = _everyday("rows", "filter-gz", "256MB")._replace(name="one file")
        many = [str(args.make(f"docs-{extension}")) if word == "INPUT" else word for word in one.command]
        tools = [Tool("sixteen files", many), one]
        show(extension, compare(tools, args.make(f"docs.jsonl.{extension}"), args.repeats, True), "sixteen files")


def scalars(args):
    groups = {
        "values": "float Decimal date datetime aware-datetime UUID numpy.float64",
        "emit_keys": "tolist array",
        "keys": "tuples numpy-tuples",
    }
    for title in filter(args.wants, groups):
        kinds, command = groups[title].split(), [sys.executable, str(HERE / "scalars.py")]
        tools = [Tool(kind, [*command, kind], writes=False, own_clock=True) for kind in kinds]
        show(title, compare(tools, args.make("three.txt"), args.repeats), kinds[0])


def startup(args):
    tools = [peer("spawn_pool", "three-lines"), ours("three-lines")]
    show("three lines", compare(tools, args.make("three.txt"), 5 * args.repeats), "spawn_pool")


def pool(args):
    for library in filter(args.wants, ("plain", "pandas")):
        command = [sys.executable, str(HERE / "reuse.py")]
        tools = [Tool(how, [*command, how, library, "INPUT"], writes=False, own_clock=True) for how in ("cold", "warm")]
        show(f"one tiny job, {library}", compare(tools, args.make("three.txt"), args.repeats), "cold")
    if args.wants("rounds"):
        command = [sys.executable, str(HERE / "rounds.py")]
        tools = [Tool(how, [*command, how, "INPUT", "OUTPUT"]) for how in ("loop", "pool", "cold")]
        show("rounds", compare(tools, args.make("links.tsv"), args.repeats), "loop")


def release(args):
    """This checkout against the mapreduce that another Python has installed."""
    if args.other is None:
        sys.exit("this suite needs --other PYTHON")
    with tempfile.TemporaryDirectory(dir=args.make("three.txt").parent) as directory:
        jobs = {workload: (filename, ours(workload)) for workload, filename in FILES.items()}
        jobs["three-lines"] = "three.txt", ours("three-lines")
        jobs["rounds"] = "links.tsv", Tool("ours", [sys.executable, str(HERE / "rounds.py"), "pool", "INPUT", "OUTPUT"])
        jobs["cached"] = "text.txt", ours("wordcount", f"cache={directory}/CACHE", name="ours")
        for workload in filter(args.wants, jobs):
            filename, this = jobs[workload]
            other = [args.other, *(word.replace("CACHE", "other") for word in this.command[1:])]
            repeats = args.repeats * (5 if workload in ("three-lines", "cached") else 1)  # only the first fills a cache
            show(
                workload,
                compare([Tool("other", other), this], args.make(filename), repeats, workload == "sort"),
                "other",
            )


def reading(args):
    for kind in filter(args.wants, ("csv", "jsonl")):
        show(
            f"filter {kind}",
            compare([peer("loop", kind), ours(kind)], args.make(f"clicks.{kind}"), args.repeats, True),
            "loop",
        )


def cliffs(args):
    cases = {
        name: ("clicks.tsv", name, [ours(name)])
        for name in ("tuple-keys", "dict-values", "dataclass-values", "long-prefix", "hot-key")
    }
    cases["small-files"] = "small", "small-files", [ours("small-files")]
    cases["wordcount"] = (
        "text.txt",
        "wordcount",
        [ours("wordcount", variant="combiner"), ours("wordcount", "n_reducers=1000")],
    )
    for name in filter(args.wants, cases):
        filename, workload, tools = cases[name]
        show(name, compare([peer("pool", workload), *tools], args.make(filename), args.repeats), "pool")


def scale(args):
    """Ten times the input under one budget. One worker's answer is the check: a peer would need the memory."""
    for workload in filter(args.wants, FILES):
        tool, ordered = ours(workload, "memory=256MB"), workload == "sort"
        small = compare([tool], args.make(FILES[workload]), args.repeats, ordered)[tool.name]
        path = args.make(FILES[workload], 10 * args.mb)
        one = ours(workload, "memory=256MB", "n_mappers=1", name="one worker")
        large = compare([one, tool], path, args.repeats, ordered)
        show(f"{workload}, {10 * args.mb} MB", large, one.name)
        found = large[tool.name]
        print(f"  {found.seconds / small.seconds:.1f}x the {small.seconds:.2f} s of {args.mb} MB", end="; ")
        print(f"the caller used {found.caller_share:.1%} of the CPU time")


def kill(args):
    path, healthy = args.make("text.txt", 5 * args.mb), ours("wordcount")
    half = compare([healthy], path, 1)[healthy.name].seconds / 2

    def killer(share):
        def meddle(caller):
            time.sleep(2 * half * share)
            next(child for child in caller.children() if "worker" in child.cmdline()[-2]).kill()

        return healthy._replace(name=f"a worker killed at {share:.0%}", meddle=meddle)

    tools = [healthy, *map(killer, (0.45, 0.5, 0.55))]
    show(f"wordcount, {5 * args.mb} MB", compare(tools, path, args.repeats), healthy.name)


def backups(args):
    """The bundled commands have backups on."""
    command = [sys.executable, "-m", "mapreduce", "wordcount", "INPUT", "-o", "OUTPUT", "-m", "2", "--backup-after"]
    tools = [Tool(name, [*command, seconds]) for name, seconds in (("off", "inf"), ("10 s", "10"))]
    show("the wordcount command's backups", compare(tools, args.make("text.txt"), args.repeats), "off")


def report(args):
    with tempfile.TemporaryDirectory() as directory:
        tools = [ours("wordcount"), ours("wordcount", f"report={directory}/job.html", name="with a report")]
        show("wordcount", compare(tools, args.make("text.txt"), args.repeats), "ours")


def cluster(args):
    sys.path.append(str(HERE.parent / "tests"))
    from servers import Cluster

    with tempfile.TemporaryDirectory() as directory, Cluster(Path(directory)) as dask:
        dask.add_worker(), dask.add_worker()
        dask.connect(2).close()
        for workload in filter(args.wants, ("wordcount", "sessions")):
            tools = [
                ours(workload, name="processes"),
                ours(workload, f"backend={dask.address}", name="two Dask workers"),
            ]
            tools = [tool._replace(own_clock=True) for tool in tools]
            show(f"{workload}, run() alone", compare(tools, args.make(FILES[workload]), args.repeats), "processes")


SUITES = {
    suite.__name__: suite
    for suite in (
        headline,
        everyday,
        everyday_scale,
        compressed,
        scalars,
        startup,
        pool,
        release,
        reading,
        cliffs,
        scale,
        kill,
        backups,
        report,
        cluster,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: headline)")
    parser.add_argument("--mb", type=int, default=200, help="size of each input")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", help="workloads, with commas between")
    parser.add_argument("--quick", action="store_true", help="leave out the slowest peers")
    parser.add_argument("--data", type=Path, default=HERE / "data", help="where inputs are kept")
    parser.add_argument("--other", metavar="PYTHON", help="for the suite `release`")
    parser.add_argument("--chart", type=Path, help="draw the headline figures into this SVG file")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no such suite: {unknown.pop()}")
    args.make = lambda name, megabytes=args.mb: data.make(args.data.resolve(), name, megabytes)
    args.wants = lambda workload: not args.only or workload in args.only.split(",")
    print(f"Python {sys.version.split()[0]}, {os.cpu_count()} cores, {os.uname().machine}; median of {args.repeats}")
    # As `pip install` does; in a checkout, Python may have been told not to.
    compileall.compile_dir(find_spec("mapreduce").submodule_search_locations[0], quiet=1)
    for name in args.suites or ["headline"]:
        SUITES[name](args)


if __name__ == "__main__":
    main()
