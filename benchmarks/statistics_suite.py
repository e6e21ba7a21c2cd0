"""The suite `statistics_suite`: medians and deviations beside DuckDB, and one key with ten times the memory budget.

`groups` is question 6 of H2O's database benchmark: 10 million values in 10,000 groups, by columns.
"""

from measure import Tool, program, show, table_digest

GROUPS_GOAL = 1.5  # the most time that it should take, as a multiple of DuckDB's
BUDGET_MB = 8  # Ten million floats take ten times this.
# docs/failures.md allows 40 MB more for the caller and for each worker. It puts pyarrow's own memory on top.
BOUND_MB = BUDGET_MB + 3 * 40


def make_table(directory, rows):
    """Return the path of a Parquet table of `rows` rows, which is made if it is missing."""
    import duckdb

    path = directory / f"statistics-{rows}.parquet"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        cells = "(hash(id) % 100)::BIGINT id4, (hash(id) // 100 % 100)::BIGINT id5, hash(-id) % 100000000 / 1e6 v3"
        duckdb.connect().sql(f"COPY (SELECT {cells} FROM range({rows}) AS ids(id)) TO '{draft}' (FORMAT parquet)")
        draft.rename(path)
    return path


def tool(name, job, *settings):
    return Tool(name, program("statistics_jobs.py", name, job, "INPUT", "OUTPUT", *settings))


def main(bench):
    path = make_table(bench.options.data.resolve(), bench.size(10_000_000, tiny=20_000))
    for job in bench.selected(["groups", "one-key"]):
        if job == "groups":
            results = bench.compare([tool("duckdb", job), tool("ours", job)], path, table_digest, check_once=True)
            show("median and deviation of each group", results, "duckdb")
            print(f"  {results['ours'].seconds / results['duckdb'].seconds:.2f}x DuckDB's time (goal: {GROUPS_GOAL}x)")
        else:
            tools = [tool("duckdb", job), tool("ours", job, f"{BUDGET_MB}MB")]
            results = bench.compare(tools, path, table_digest, repeats=1)
            show("median and distinct count of one key", results, "duckdb")
            print(f"  a peak of {results['ours'].peak_mb:.0f} MB (bound: {BOUND_MB} MB, and pyarrow)")
