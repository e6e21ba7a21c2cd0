"""The jobs of the suite `statistics_suite`.

statistics_jobs.py ours|duckdb groups|one-key INPUT OUTPUT_DIRECTORY [MEMORY]
"""

import os
import sys

QUERIES = {
    "groups": "SELECT id4, id5, median(v3) AS median, stddev(v3) AS std FROM '{}' GROUP BY ALL",
    "one-key": "SELECT 'all' AS key, median(v3) AS median, count(DISTINCT v3) AS different FROM '{}'",
}


def with_duckdb(job, path, out):
    import duckdb

    duckdb.sql("SET threads = 2")
    duckdb.sql(f"COPY ({QUERIES[job].format(path)}) TO '{out}/out.parquet'")


def with_mapreduce(job, path, out, memory=None):
    from mapreduce import agg, emit_many, read, run, write

    def by_group(batch):
        emit_many((batch["id4"], batch["id5"]), batch["v3"])

    def under_one_key(batch):
        emit_many("all", batch["v3"])

    if job == "groups":
        source = read.columns(read.parquet(path, ["id4", "id5", "v3"]))
        output = write.table(f"{out}/out", "parquet", key=("id4", "id5"))
        run(by_group, {"median": agg.median(), "std": agg.std()}, 2, inputs=source, output=output, memory=memory)
    else:
        source = read.columns(read.parquet(path, ["v3"]))
        summary = {"median": agg.median(), "different": agg.count_distinct()}
        run(under_one_key, summary, 2, inputs=source, output=f"{out}/out.csv", memory=memory)


if __name__ == "__main__":
    tool, job, path, out, *settings = sys.argv[1:]
    os.makedirs(out, exist_ok=True)
    {"ours": with_mapreduce, "duckdb": with_duckdb}[tool](job, path, out, *settings)
