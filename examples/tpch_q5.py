"""TPC-H query 5, the revenue of each Asian nation from its own suppliers in 1994:  python tpch_q5.py DIR"""

import sys

from mapreduce import Dataset, agg, desc, read

names = "region", "nation", "supplier", "customer", "orders", "lineitem"
region, nation, supplier, customer, orders, lineitem = (
    Dataset(read.parquet(f"{sys.argv[1]}/{name}.parquet")) for name in names
)
asian = nation.join(region.filter(lambda row: row["r_name"] == "ASIA"), {"n_regionkey": "r_regionkey"}, "semi")
suppliers = supplier.join(asian, {"s_nationkey": "n_nationkey"}, broadcast=True)
sales = orders.filter(lambda row: row["o_orderdate"].year == 1994).join(customer, {"o_custkey": "c_custkey"})
items = lineitem.join(suppliers, {"l_suppkey": "s_suppkey"}, broadcast=True)
items = items.join(sales, {"l_orderkey": "o_orderkey", "s_nationkey": "c_nationkey"})
items = items.assign(net=lambda row: row["l_extendedprice"] * (1 - row["l_discount"]))
for row in items.group_by("n_name").agg(revenue=agg.sum("net")).sort(desc("revenue")):
    print(*row.values(), sep="|")
