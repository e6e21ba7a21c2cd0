"""Runs one of the benchmarks' mapreduce jobs:  jobs.py JOB INPUT OUTPUT [OPTION=VALUE...]

A job is a function under `@job`. It takes the input and output paths, and returns arguments for `mapreduce.run`.
Unless it says otherwise, it has two workers, reads the input's lines, and writes TSV.
Only public names are used, so that other releases can run this file too.
"""

import os
import sys
import time

import logic

from mapreduce import agg, emit, emit_keys, emit_many, read, run, write

JOBS = {}


def job(define):
    """Register a job under its function's name, with hyphens for underscores."""
    JOBS[define.__name__.replace("_", "-")] = define
    return define


# Word count, in each way that it can be written


def words(line):
    for word in line.split():
        emit(word, 1)


def yielded_words(line):
    for word in line.split():
        yield word, 1


def total(word, counts):
    return sum(counts)


@job
def wordcount(path, out):
    return {"map": words, "reduce": sum}


@job
def wordcount_emit_keys(path, out):
    return {"map": lambda text: emit_keys(text.split(), 1), "reduce": sum, "inputs": read.chunks(path)}


@job
def wordcount_reducer(path, out):
    return {"map": words, "reduce": total}


@job
def wordcount_yield(path, out):
    return {"map": yielded_words, "reduce": total}


@job
def wordcount_combiner(path, out):
    return {"map": words, "reduce": total, "combine": total}


# Clicks and records


@job
def sessions(path, out):
    def click_time(line):
        user, timestamp, _url, _size = line.split("\t")
        emit(user, int(timestamp))

    return {"map": click_time, "reduce": lambda user, times: logic.visits(times)}


@job
def sort(path, out):
    def by_prefix(line):
        emit(line[:10], line)

    def each_line(prefix, lines):
        for line in lines:
            emit(prefix, line)

    return {"map": by_prefix, "reduce": each_line, "partitioner": "range", "output": write.lines(out)}


def large_clicks(row):
    if int(row["size"]) > 89_000:
        emit(row["user"], row["url"])


@job
def filter_csv(path, out):
    return {"map": large_clicks, "inputs": read.csv(path)}


@job
def filter_jsonl(path, out):
    return {"map": large_clicks, "inputs": read.jsonl(path)}


def grouping(workload):
    """Return the map and reduce of a workload whose logic the peers share."""
    parse, summarize = logic.grouping(workload)
    reduce = sum if summarize is sum else lambda key, values: summarize(values)
    return {"map": lambda line: emit(*parse(line)), "reduce": reduce}


@job
def tuple_keys(path, out):
    return grouping("tuple-keys")


@job
def dict_values(path, out):
    return grouping("dict-values")


@job
def dataclass_values(path, out):
    return grouping("dataclass-values")


@job
def long_prefix(path, out):
    return grouping("long-prefix")


@job
def hot_key(path, out):
    return grouping("hot-key") | {"map": lambda line: emit("all", logic.click(line)[1])}


# The everyday workloads, which all write JSON Lines


def summary_by(key, out):
    """Return the reduce and output of a job that summarizes the numbers of each key."""
    summary = {"n": agg.count(), "mean": agg.mean(), "low": agg.min(), "high": agg.max()}
    return {"reduce": summary, "output": write.table(out, "jsonl", key=key)}


@job
def stats(path, out):
    def reading(line):
        station, text = line.split(";")
        emit(station, float(text))

    return {"map": reading} | summary_by("station", out)


@job
def stats_columns(path, out):
    def readings(batch):
        emit_many(batch["station"], batch["t"])

    source = read.csv(path, ";", names=["station", "t"], types={"t": float})
    return {"map": readings, "inputs": read.columns(source)} | summary_by("station", out)


def read_orders(path):
    columns = ["country", "status", "amount"]
    if path.endswith(".csv"):
        return read.csv(path, columns=columns, types={"amount": float})
    return read.parquet(path, columns)


@job
def groupby(path, out):
    def order(row):
        emit((row["country"], row["status"]), row["amount"])

    return {"map": order, "inputs": read_orders(path)} | summary_by(("country", "status"), out)


@job
def groupby_columns(path, out):
    def orders(batch):
        emit_many((batch["country"], batch["status"]), batch["amount"])

    return {"map": orders, "inputs": read.columns(read_orders(path))} | summary_by(("country", "status"), out)


@job
def join(path, out):
    def named_orders(customer, names, orders):
        for name in names:
            for number, amount in orders:
                emit(None, {"id": number, "name": name, "amount": amount})

    types = {"id": int, "customer": int, "amount": float}
    inputs = {
        "names": read.csv(os.path.join(os.path.dirname(path), "customers.csv"), types={"id": int}),
        "orders": read.csv(path, columns=list(types), types=types),
    }
    maps = {
        "names": lambda row: emit(row["id"], row["name"]),
        "orders": lambda row: emit(row["customer"], (row["id"], row["amount"])),
    }
    return {"map": maps, "reduce": named_orders, "inputs": inputs, "output": write.table(out, "jsonl", key=())}


@job
def dedup(path, out):
    from hashlib import md5

    def by_digest(document):
        emit(md5(document["text"].encode()).digest(), document)

    output = write.table(out, "jsonl", key=())
    return {"map": by_digest, "reduce": agg.first(), "inputs": read.jsonl(path), "output": output}


@job
def filter_gz(path, out):
    from everyday_peers import is_good

    def keep_if_good(document):
        if is_good(document):
            emit(None, document)

    return {"map": keep_if_good, "inputs": read.jsonl(path), "output": write.table(out, "jsonl", key=())}


@job
def q1(path, out):
    from everyday_peers import LAST_SHIPPED, Q1_COLUMNS

    def amounts(row):
        if row["l_shipdate"] <= LAST_SHIPPED:
            price = row["l_extendedprice"]
            discount = row["l_discount"]
            net = price * (1 - discount)
            charge = net * (1 + row["l_tax"])
            emit((row["l_returnflag"], row["l_linestatus"]), (row["l_quantity"], price, net, charge, discount))

    summary = {name: agg.sum(index) for index, name in enumerate(["qty", "price", "net", "charge"])}
    summary |= {"discount": agg.mean(4), "n": agg.count(), "mean_qty": agg.mean(0), "mean_price": agg.mean(1)}
    return {
        "map": amounts,
        "reduce": summary,
        "inputs": read.parquet(f"{path}/lineitem.parquet", Q1_COLUMNS),
        "output": write.table(out, "jsonl", key=("flag", "status")),
    }


# A map that takes nearly all the time, with two reduces


@job
def minhash(path, out):
    import zlib

    def signature(document):
        words = document["text"].encode().split()
        shingles = [b" ".join(words[start : start + 3]) for start in range(len(words))]
        band = sum(min(zlib.crc32(shingle, seed) for shingle in shingles) for seed in range(4)) % 1000
        emit(band, document["id"])

    output = write.tsv(out, overwrite=True)
    return {"map": signature, "reduce": lambda band, ids: sum(ids), "inputs": read.jsonl(path), "output": output}


@job
def minhash_max(path, out):
    return minhash(path, out) | {"reduce": lambda band, ids: max(ids)}


def parse_options(settings):
    """Turn words such as `n_mappers=4` into arguments for `run`. A `backend` is the address of a Dask scheduler."""
    options = {}
    for setting in settings:
        name, value = setting.split("=", 1)
        options[name] = int(value) if value.isdigit() else value
    if "backend" in options:
        from distributed import Client

        options["backend"] = Client(options["backend"])
    return options


def main(name, path, out, *settings):
    options = parse_options(settings)
    began = time.perf_counter()
    before = os.times()
    result = run(**{"n_mappers": 2, "inputs": path, "output": out} | JOBS[name](path, out) | options)
    after = os.times()
    print(f"job_seconds={time.perf_counter() - began}")
    caller_cpu = after.user + after.system
    workers_cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"caller_share={caller_cpu / (caller_cpu + workers_cpu)}")
    print(f"tasks_run={result.stats.shards + result.stats.partitions - result.stats.cached_tasks}")


if __name__ == "__main__":
    main(*sys.argv[1:])
