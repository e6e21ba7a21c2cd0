"""TPC-H query 18, the hundred dearest orders of over 300 units:  python tpch_q18.py DIR"""

import sys

from mapreduce import Dataset, agg, desc, read

customer, orders, lineitem = (
    Dataset(read.parquet(f"{sys.argv[1]}/{name}.parquet")) for name in ("customer", "orders", "lineitem")
)
units = lineitem.group_by(o_orderkey="l_orderkey").agg(units=agg.sum("l_quantity"))
large = orders.join(units.filter(lambda row: row["units"] > 300), "o_orderkey", broadcast=True)
named = customer.join(large, {"c_custkey": "o_custkey"}, broadcast=True)
shown = named.select("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "units")
for row in shown.sort(desc("o_totalprice"), "o_orderdate").head(100):
    print(*row.values(), sep="|")
