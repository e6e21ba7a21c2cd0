"""TPC-H query 10, the twenty customers who returned the most in one quarter:  python tpch_q10.py DIR"""

import sys
from datetime import date

from mapreduce import Dataset, agg, desc, read

nation, customer, orders, lineitem = (
    Dataset(read.parquet(f"{sys.argv[1]}/{name}.parquet")) for name in ("nation", "customer", "orders", "lineitem")
)
quarter = orders.filter(lambda row: date(1993, 10, 1) <= row["o_orderdate"] < date(1994, 1, 1))
items = lineitem.filter(lambda row: row["l_returnflag"] == "R").join(quarter, {"l_orderkey": "o_orderkey"})
items = items.assign(net=lambda row: row["l_extendedprice"] * (1 - row["l_discount"]))
top = items.group_by(c_custkey="o_custkey").agg(revenue=agg.sum("net")).sort(desc("revenue")).limit(20)
top = customer.join(top, "c_custkey", broadcast=True).join(nation, {"c_nationkey": "n_nationkey"}, broadcast=True)
shown = "c_custkey", "c_name", "revenue", "c_acctbal", "n_name", "c_address", "c_phone", "c_comment"
for row in top.select(*shown).sort(desc("revenue")):
    print(*row.values(), sep="|")
