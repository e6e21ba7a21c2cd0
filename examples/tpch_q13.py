"""TPC-H query 13, how many customers have each number of orders:  python tpch_q13.py DIR"""

import re

from tpch import show, table

from mapreduce import agg, desc

orders = table("orders").filter(lambda row: not re.search("special.*requests", row["o_comment"]))
joined = table("customer").join(orders, on={"c_custkey": "o_custkey"}, how="left")

per_customer = joined.group_by("c_custkey").agg(orders=agg.count("o_orderkey"))
histogram = per_customer.group_by("orders").agg(customers=agg.count())
show(histogram.sort(desc("customers"), desc("orders")))
