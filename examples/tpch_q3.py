"""TPC-H query 3, the ten unshipped orders of most value:  python tpch_q3.py DIR"""

import sys
from datetime import date

from mapreduce import agg, emit, read, run

DAY = date(1995, 3, 15)
customers = read.parquet(f"{sys.argv[1]}/customer.parquet", ["c_custkey", "c_mktsegment"])
orders = read.parquet(f"{sys.argv[1]}/orders.parquet", ["o_custkey", "o_orderkey", "o_orderdate", "o_shippriority"])
items = read.parquet(f"{sys.argv[1]}/lineitem.parquet", ["l_orderkey", "l_extendedprice", "l_discount", "l_shipdate"])


def builder(row):
    if row["c_mktsegment"] == "BUILDING":
        emit(row["c_custkey"], True)


def early_order(row):
    if row["o_orderdate"] < DAY:
        emit(row["o_custkey"], (row["o_orderkey"], (row["o_orderdate"], row["o_shippriority"])))


def late_item(row):
    if row["l_shipdate"] > DAY:
        emit(row["l_orderkey"], row["l_extendedprice"] * (1 - row["l_discount"]))


def revenue(key, orders, items):
    return ((None, (key, sum(items), *order)) for order in orders if items)


wanted = run(
    {"builders": builder, "orders": early_order},
    lambda customer, builders, orders: iter(orders) if builders else None,
    inputs={"builders": customers, "orders": orders},
)
revenues = run({"orders": emit, "items": late_item}, revenue, inputs={"orders": wanted, "items": items})
for _, best in run(emit, agg.top(10, by=lambda row: (row[1], DAY - row[2])), inputs=revenues):
    for row in best:
        print(*row, sep="|")
