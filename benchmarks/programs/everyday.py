"""The everyday workloads as mapreduce jobs:  everyday.py rows|columns WORKLOAD INPUT OUTPUT [MEMORY [WORKERS]]"""

import os
import sys

from mapreduce import agg, emit, emit_many, read, run, write

SUMMARY = {"n": agg.count(), "mean": agg.mean(), "low": agg.min(), "high": agg.max()}
ORDERS = ["country", "status", "amount"]


def reading(line):
    station, text = line.split(";")
    emit(station, float(text))


def order(row):
    emit((row["country"], row["status"]), row["amount"])


def stats(way, path):
    if way == "rows":
        return reading, SUMMARY, path, "station"
    source = read.csv(path, ";", names=["station", "t"], types={"t": float})
    return lambda batch: emit_many(batch["station"], batch["t"]), SUMMARY, read.columns(source), "station"


def groupby(way, path):
    is_csv = path.endswith(".csv")
    source = read.csv(path, columns=ORDERS, types={"amount": float}) if is_csv else read.parquet(path, ORDERS)
    if way == "rows":
        return order, SUMMARY, source, ("country", "status")

    def orders(batch):
        emit_many((batch["country"], batch["status"]), batch["amount"])

    return orders, SUMMARY, read.columns(source), ("country", "status")


def pair(customer, names, orders):
    for name in names:
        for number, amount in orders:
            emit(None, {"id": number, "name": name, "amount": amount})


def join(way, path):
    types = {"id": int, "customer": int, "amount": float}
    inputs = {
        "names": read.csv(os.path.join(os.path.dirname(path), "customers.csv"), types={"id": int}),
        "orders": read.csv(path, columns=list(types), types=types),
    }
    maps = {
        "names": lambda row: emit(row["id"], row["name"]),
        "orders": lambda row: emit(row["customer"], (row["id"], row["amount"])),
    }
    return maps, pair, inputs, ()


def dedup(way, path):
    from hashlib import md5

    return lambda document: emit(md5(document["text"].encode()).digest(), document), agg.first(), read.jsonl(path), ()


def filter_gz(way, path):
    from everyday_peers import is_good

    return lambda document: emit(None, document) if is_good(document) else None, None, read.jsonl(path), ()


def q1(way, path):
    from everyday_peers import LAST_SHIPPED, Q1_COLUMNS

    names = "qty", "price", "net", "charge"
    sums = {name: agg.sum(at) for at, name in enumerate(names)} | {"discount": agg.mean(4), "n": agg.count()}
    means = {"mean_qty": agg.mean(0), "mean_price": agg.mean(1)}

    def amounts(row):
        if row["l_shipdate"] <= LAST_SHIPPED:
            price, discount = row["l_extendedprice"], row["l_discount"]
            net = price * (1 - discount)
            charge = net * (1 + row["l_tax"])
            emit((row["l_returnflag"], row["l_linestatus"]), (row["l_quantity"], price, net, charge, discount))

    return amounts, sums | means, read.parquet(f"{path}/lineitem.parquet", Q1_COLUMNS), ("flag", "status")


def main(way, workload, path, out, memory=None, workers=2):
    job = {"stats": stats, "groupby": groupby, "groupby-parquet": groupby, "join": join, "dedup": dedup, "q1": q1}
    mapper, reducer, inputs, key = (job | {"filter-gz": filter_gz})[workload](way, path)
    run(mapper, reducer, int(workers), inputs=inputs, output=write.table(out, "jsonl", key=key), memory=memory or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
