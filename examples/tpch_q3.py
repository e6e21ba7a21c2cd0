"""TPC-H query 3, the ten unshipped orders of most value:  python tpch_q3.py DIR"""

import sys
from datetime import date

from mapreduce import Dataset, agg, desc, read

customer, orders, lineitem = (
    Dataset(read.parquet(f"{sys.argv[1]}/{name}.parquet")) for name in ("customer", "orders", "lineitem")
)
builders = customer.filter(lambda row: row["c_mktsegment"] == "BUILDING")
early = orders.filter(lambda row: row["o_orderdate"] < date(1995, 3, 15))
late = lineitem.filter(lambda row: row["l_shipdate"] > date(1995, 3, 15))
items = late.join(early.join(builders, {"o_custkey": "c_custkey"}, "semi"), {"l_orderkey": "o_orderkey"})
items = items.assign(net=lambda row: row["l_extendedprice"] * (1 - row["l_discount"]))
totals = items.group_by("l_orderkey", "o_orderdate", "o_shippriority").agg(revenue=agg.sum("net"))
for row in totals.sort(desc("revenue"), "o_orderdate").head(10):
    print(row["l_orderkey"], row["revenue"], row["o_orderdate"], row["o_shippriority"], sep="|")
