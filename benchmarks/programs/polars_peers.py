"""The workloads in Polars' expressions, which call no Python for a row:  polars_peers.py PEER WORKLOAD INPUT OUTPUT

Each writes what the other peers of its suite write, in the new directory OUTPUT.
"""

import os
import sys

os.environ["POLARS_MAX_THREADS"] = "2"  # which is read at the import

import polars
from polars import col

PART = "part-00000"


def scan_text(path, *names, separator="\t"):
    return polars.scan_csv(path, has_header=False, separator=separator, quote_char=None, new_columns=list(names))


def save_text(table):
    table.sink_csv(PART, include_header=False, separator="\t", quote_style="never")


def scan_table(path):
    if path.endswith(".parquet"):
        return polars.scan_parquet(path)
    if path.endswith(".jsonl"):
        return polars.scan_ndjson(path)
    return polars.scan_csv(path)


def typed_orders(path):
    return polars.scan_csv(path, schema_overrides={"day": polars.Date})


def wordcount(path):
    save_text(scan_text(path, "line").select(word=col("line").str.split(" ")).explode("word").group_by("word").len())


def sessions(path):
    clicks = scan_text(path, "user", "time", "url", "size")
    save_text(clicks.group_by("user").agg(1 + (col("time").sort().diff() > 1800).sum()))


def save_summary(table, keys, column):
    values = col(column)
    table.group_by(keys).agg(n=polars.len(), mean=values.mean(), low=values.min(), high=values.max()).sink_ndjson(PART)


def join(path):
    customers = polars.scan_csv(os.path.join(os.path.dirname(path), "customers.csv"))
    joined = polars.scan_csv(path).join(customers, left_on="customer", right_on="id")
    joined.select("id", "name", "amount").sink_ndjson(PART)


def by_day(path):
    folders = polars.PartitionBy("out", key="day", include_key=False)
    scan_table(path).sink_parquet(folders, compression="snappy", mkdir=True)


def save_parquet(table):
    table.sink_parquet("out.parquet", compression="snappy")


def totals(path, column, *keys, **named_keys):
    return scan_table(path).group_by(*keys, **named_keys).agg(n=polars.len(), total=col(column).sum())


def top_each(path):
    largest = col("amount").top_k(2).sort(descending=True)
    save_parquet(scan_table(path).group_by(key="customer").agg(value=largest))


WORKLOADS = {
    "wordcount": wordcount,
    "sessions": sessions,
    "sort": lambda path: save_text(scan_text(path, "line").sort("line")),
    "stats": lambda path: save_summary(scan_text(path, "station", "t", separator=";"), ["station"], "t"),
    "groupby": lambda path: save_summary(scan_table(path), ["country", "status"], "amount"),
    "groupby-parquet": lambda path: save_summary(scan_table(path), ["country", "status"], "amount"),
    "join": join,
    "dedup": lambda path: scan_table(path).unique("text", keep="first").sink_ndjson(PART),
    "to-parquet-file": lambda path: save_parquet(typed_orders(path)),
    "to-parquet-columns": lambda path: save_parquet(typed_orders(path)),
    "to-csv-file": lambda path: typed_orders(path).sink_csv("out.csv"),
    "by-day": by_day,
    "sort-table": lambda path: typed_orders(path).sort("amount").sink_csv("out.csv"),
    "groups-330k": lambda path: save_parquet(totals(path, "amount", "customer")),
    "groups-3m": lambda path: save_parquet(totals(path, "amount", "customer", "day")),
    "top-each": top_each,
    "top-rows": lambda path: scan_table(path).sort("id", descending=True).head(10).sink_csv("out.csv"),
    "jsonl-columns": lambda path: totals(path, "id", key="lang").sink_csv("out.csv"),
    "wide-csv": lambda path: totals(path, "c40", key="c2").sink_csv("out.csv"),
    "wide-parquet": lambda path: totals(path, "c40", key="c2").sink_csv("out.csv"),
}

if __name__ == "__main__":
    _, workload, path, out = sys.argv[1:]
    os.makedirs(out)
    os.chdir(out)
    WORKLOADS[workload](path)
