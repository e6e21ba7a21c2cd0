"""TPC-H query 13, how many customers have each number of orders:  python tpch_q13.py DIR"""

import re
import sys

from mapreduce import agg, emit, read, run

customers = read.parquet(f"{sys.argv[1]}/customer.parquet", ["c_custkey"])
orders = read.parquet(f"{sys.argv[1]}/orders.parquet", ["o_custkey", "o_comment"])


def usual_order(row):
    if not re.search("special.*requests", row["o_comment"]):
        emit(row["o_custkey"], 1)


counts = run(
    {"customers": lambda row: emit(row["c_custkey"], 1), "orders": usual_order},
    lambda key, customers, orders: len(orders) if customers else None,
    inputs={"customers": customers, "orders": orders},
)
spread = run(lambda customer, count: emit(count, 1), agg.count(), inputs=counts)
for count, customers in sorted(spread, key=lambda pair: pair[::-1], reverse=True):
    print(count, customers, sep="|")
