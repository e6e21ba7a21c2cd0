"""The suite `dataset_suite`: chains beside Polars, DuckDB and the jobs written by hand, and the quick actions."""

import shutil

from measure import Tool, lines_digest, ours, program, rows_digest, show, table_digest

# Each workload's input, and the most time that it should take: as a multiple of its peer's, or else in seconds.
# Those beside DuckDB have no such goal.
BESIDE_POLARS = {"assign": ("orders.parquet", 1.5), "slow-assign": ("orders.parquet", 1 / 1.7)}
BESIDE_DUCKDB = dict.fromkeys(["distinct", "distinct-key", "shuffle"], ("orders.parquet", None))
BESIDE_JOBS = {"wordcount": ("text.txt", 1.1), "sessions": ("clicks.tsv", 1.1), "join": ("orders.csv", 1.1)}
ALONE = {"head": ("orders.csv", 0.5), "count": ("orders.parquet", 0.5)}
COPIES_FOR_HEAD = 10


def tool(name, job):
    return Tool(name, program("dataset_jobs.py", job, "INPUT", "OUTPUT"), writes=job not in ALONE)


def repeated(path, copies):
    """Return a CSV file with the rows of another so many times, which is made if it is missing."""
    large = path.with_name(f"{copies}-times-{path.name}")
    if not large.exists():
        draft = large.with_suffix(".draft")
        with open(path, "rb") as source, open(draft, "wb") as target:
            header = source.readline()
            target.write(header)
            for _ in range(copies):
                source.seek(len(header))
                shutil.copyfileobj(source, target)
        draft.rename(large)
    return large


def main(bench):
    workloads = BESIDE_POLARS | BESIDE_DUCKDB | BESIDE_JOBS | ALONE
    summary = []
    for name in bench.selected(workloads, tiny_step=3):
        input_name, goal = workloads[name]
        path, chain = bench.input(input_name), tool("chain", name)
        if name in ALONE:
            path = repeated(path, COPIES_FOR_HEAD) if name == "head" else path
            seconds = bench.compare([chain], path)["chain"].seconds
            summary.append(f"{name:<14}{seconds:>6.2f} s for {path.stat().st_size / 1e6:,.0f} MB (goal: {goal} s)")
            continue
        if name in BESIDE_POLARS:
            peer, digest = tool("polars", f"{name}-polars"), table_digest
        elif name in BESIDE_DUCKDB:
            peer, digest = tool("duckdb", f"{name}-duckdb"), table_digest
        else:
            peer, digest = ours(name, name="job"), rows_digest if name == "join" else lines_digest
            if name == "join":
                bench.input("customers.csv")
        results = bench.compare([peer, chain], path, digest, check_once=True)
        show(f"{name}, median of {bench.repeats}", results, peer.name)
        ratio = results["chain"].seconds / results[peer.name].seconds
        of_goal = "" if goal is None else f" (goal: {goal:.2f}x)"
        summary.append(f"{name:<14}{ratio:>6.2f}x the time of the {peer.name}{of_goal}")
    print("", *summary, sep="\n")
