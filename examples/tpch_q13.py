"""TPC-H query 13, how many customers have each number of orders:  python tpch_q13.py DIR"""

import re
import sys

from mapreduce import Dataset, agg, desc, read

customer, orders = (Dataset(read.parquet(f"{sys.argv[1]}/{name}.parquet")) for name in ("customer", "orders"))
usual = orders.filter(lambda row: not re.search("special.*requests", row["o_comment"]))
joined = customer.join(usual, {"c_custkey": "o_custkey"}, "left")
counts = joined.group_by("c_custkey").agg(orders=agg.count("o_orderkey"))
for row in counts.group_by("orders").agg(customers=agg.count()).sort(desc("customers"), desc("orders")):
    print(*row.values(), sep="|")
