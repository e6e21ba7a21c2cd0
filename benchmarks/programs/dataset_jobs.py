"""Runs one job of the suite `dataset_suite`:  dataset_jobs.py JOB INPUT OUTPUT"""

import os
import sys
from functools import partial

import logic


def label(amount):
    return "large" if amount > 100 else "small"


def slow_label(amount):
    for _ in range(60):
        amount = (amount * 31 + 7) % 1009
    return label(amount)


def dataset(source):
    from mapreduce import Dataset

    return Dataset(source, n_mappers=2)


def assign(path, out, function=label):
    from mapreduce import read

    os.makedirs(out)
    dataset(read.parquet(path)).assign(size=lambda row: function(row["amount"])).write(f"{out}/out.parquet")


def assign_in_polars(path, out, function=label):
    os.environ["POLARS_MAX_THREADS"] = "2"
    import polars

    os.makedirs(out)
    size = polars.col("amount").map_elements(function, return_dtype=polars.String)
    polars.scan_parquet(path).with_columns(size=size).sink_parquet(f"{out}/out.parquet", compression="snappy")


def reordered(path, out, step):
    from mapreduce import read

    os.makedirs(out)
    step(dataset(read.parquet(path))).write(f"{out}/out.parquet")


def in_duckdb(path, out, query):
    import duckdb

    os.makedirs(out)
    duckdb.sql("SET threads = 2; SET enable_progress_bar = false")
    duckdb.read_parquet(path).query("orders", query).write_parquet(f"{out}/out.parquet")


def wordcount(path, out):
    from mapreduce import agg, write

    counts = dataset(path).flat_map(str.split).group_by(word=lambda word: word).agg(n=agg.count())
    counts.map(lambda row: f"{row['word']}\t{row['n']}").write(write.lines(out))


def sessions(path, out):
    from mapreduce import agg, write

    def click(line):
        user, timestamp, _url, _size = line.split("\t")
        return user, int(timestamp)

    users = dataset(path).map(click).group_by(user=0).agg(times=agg.collect(1))
    users.map(lambda row: f"{row['user']}\t{logic.visits(row['times'])}").write(write.lines(out))


def join(path, out):
    from mapreduce import read, write

    types = {"id": int, "customer": int, "amount": float}
    customers = read.csv(os.path.join(os.path.dirname(path), "customers.csv"), types={"id": int})
    orders = dataset(read.csv(path, columns=list(types), types=types))
    orders.join(customers, {"customer": "id"}).select("id", "name", "amount").write(write.table(out, "jsonl"))


def head(path, out):
    from mapreduce import read

    assert len(dataset(read.csv(path)).filter(lambda row: float(row["amount"]) > 100).head(5)) == 5


def count(path, out):
    from mapreduce import read

    assert dataset(read.parquet(path)).count() > 0


JOBS = {
    "assign": assign,
    "assign-polars": assign_in_polars,
    "slow-assign": lambda path, out: assign(path, out, slow_label),
    "slow-assign-polars": lambda path, out: assign_in_polars(path, out, slow_label),
    "distinct": partial(reordered, step=lambda rows: rows.distinct()),
    "distinct-duckdb": partial(in_duckdb, query="SELECT DISTINCT * FROM orders"),
    "distinct-key": partial(reordered, step=lambda rows: rows.distinct("customer")),
    "distinct-key-duckdb": partial(in_duckdb, query="SELECT DISTINCT ON (customer) * FROM orders ORDER BY id"),
    "shuffle": partial(reordered, step=lambda rows: rows.shuffle(1)),
    "shuffle-duckdb": partial(in_duckdb, query="FROM orders ORDER BY hash(id)"),
    "wordcount": wordcount,
    "sessions": sessions,
    "join": join,
    "head": head,
    "count": count,
}

if __name__ == "__main__":
    JOBS[sys.argv[1]](*sys.argv[2:])
