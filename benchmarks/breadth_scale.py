"""The suite `breadth_scale`: run three jobs of `breadth` on ten times the input, under one memory budget.

DuckDB's answer is the check. It runs once at each size, with no budget.
"""

from breadth import JOBS, ours
from measure import peer, show, table_digest

BUDGET_MB = 256
# docs/failures.md allows 40 MB more for the caller and for each worker. It puts pyarrow's own memory on top.
BOUND_MB = BUDGET_MB + 3 * 40
MOST_TIMES = 12


def main(bench):
    sizes = [bench.mb] if bench.options.tiny else [bench.mb, 10 * bench.mb]
    for name in bench.selected(["to-parquet", "by-day", "groups-3m"], tiny_step=3):
        duckdb = peer("duckdb", name, "breadth_peers.py")._replace(once=True)
        tools = [duckdb, ours(bench, name, f"memory={BUDGET_MB}MB")]
        figures = []
        for megabytes in sizes:
            results = bench.compare(tools, bench.input(JOBS[name].input, megabytes), table_digest, check_once=True)
            show(f"{name}, {megabytes} MB", results, "duckdb")
            figures.append(results["ours"])
        small, large = figures[0], figures[-1]
        print(f"  {large.seconds / small.seconds:.1f}x the time of {bench.mb} MB (goal: {MOST_TIMES}x)", end="; ")
        print(f"a peak of {large.peak_mb:.0f} MB (bound: {BOUND_MB} MB, and pyarrow)")
