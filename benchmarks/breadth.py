"""The suite `breadth`: time ordinary jobs beside DuckDB and Polars, and optional features beside a job without them."""

from functools import partial
from typing import NamedTuple

from measure import Tool, peer, polars_peer, program, show, table_digest


class Job(NamedTuple):
    """A job of programs/breadth_jobs.py: the input of data.py that it reads, and what it is measured against."""

    input: str
    goal: float | None  # the most time that it should take, as a multiple of the baseline's
    baseline: str = "duckdb"
    has_loop: bool = False
    sorted_by: str | None = None


JOBS = {
    "to-parquet": Job("orders.csv", 2, has_loop=True),
    "to-parquet-file": Job("orders.csv", 2.3),
    "to-parquet-columns": Job("orders.csv", 1.2),
    "to-csv-file": Job("orders.csv", 1.6, has_loop=True),
    "by-day": Job("orders.parquet", 2.5),
    "sort-table": Job("orders.csv", 2, has_loop=True, sorted_by="amount"),
    "to-arrow": Job("orders.csv", 2.3),
    "lineitem-to-parquet": Job("tpch", None),
    "lineitem-to-csv": Job("tpch", None),
    "groups-330k": Job("orders.parquet", 3, has_loop=True),
    "groups-3m": Job("orders.parquet", 3.3, has_loop=True),
    "top-each": Job("orders.parquet", 2.5, has_loop=True),
    "top-rows": Job("orders.parquet", 7, has_loop=True),
    "decimal-columns": Job("orders.csv", 1.7, has_loop=True),
    "jsonl-columns": Job("docs.jsonl", 2.5),
    "frame": Job("orders.parquet", 12, has_loop=True),
    "wide-csv": Job("wide.csv", 0.8, has_loop=True),
    "wide-parquet": Job("wide.parquet", 3, has_loop=True),
    "with-skipping": Job("readings.txt", 1.2, baseline="without"),
    "with-count": Job("readings.txt", 1.25, baseline="without"),
    "with-position": Job("readings.txt", 1.5, baseline="without"),
}
# The jobs that programs/polars_peers.py has.
IN_POLARS = {"to-parquet-file", "to-parquet-columns", "to-csv-file", "by-day", "sort-table", "groups-330k", "groups-3m"}
IN_POLARS |= {"top-each", "top-rows", "jsonl-columns", "wide-csv", "wide-parquet"}


def ours(bench, job, *settings, name="ours"):
    """Return the tool that runs a job. Under --tiny it starts no workers, which would take most of its time."""
    if bench.options.tiny:
        settings += ("backend=inline",)
    return Tool(name, program("breadth_jobs.py", job, "INPUT", "OUTPUT", *settings))


def compare(bench, name):
    """Run a job and its peers, and return their figures."""
    job = JOBS[name]
    if job.baseline == "without":
        tools = [ours(bench, "without", name="without")]
    else:
        tools = [peer("duckdb", name, "breadth_peers.py")]
    if name in IN_POLARS:
        tools.append(polars_peer(name))
    if job.has_loop and not bench.quick:
        tools.append(peer("loop", name, "breadth_peers.py")._replace(once=True))
    tools.append(ours(bench, name))
    digest = partial(table_digest, sorted_by=job.sorted_by)
    return bench.compare(tools, bench.input(job.input), digest, check_once=True)


def show_goals(results):
    """Print each job's time as a multiple of its baseline's, beside its goal."""
    print(f"\n{'job':<22}{'seconds':>8}{'loop':>8}{'baseline':>10}{'ratio':>8}{'goal':>8}")
    for name, figures in results.items():
        job = JOBS[name]
        seconds, baseline = figures["ours"].seconds, figures[job.baseline].seconds
        loop = f"{figures['loop'].seconds:.2f}" if "loop" in figures else ""
        line = f"{name:<22}{seconds:>8.2f}{loop:>8}{baseline:>10.2f}{seconds / baseline:>7.2f}x"
        if job.goal:
            line += f"{job.goal:>7}x  {'met' if seconds <= job.goal * baseline else 'missed'}"
        print(line)


def main(bench):
    results = {}
    for name in bench.selected(JOBS, tiny_step=4):
        results[name] = compare(bench, name)
        show(f"{name}, median of {bench.repeats}", results[name], JOBS[name].baseline)
    show_goals(results)
