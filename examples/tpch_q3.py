"""TPC-H query 3, the ten most valuable orders that have not shipped:  python tpch_q3.py DIR"""

from datetime import date

from tpch import net_price, show, table

from mapreduce import agg, desc

builders = table("customer").filter(lambda row: row["c_mktsegment"] == "BUILDING")
orders = table("orders").filter(lambda row: row["o_orderdate"] < date(1995, 3, 15))
unshipped = table("lineitem").filter(lambda row: row["l_shipdate"] > date(1995, 3, 15))

builders_orders = orders.join(builders, on={"o_custkey": "c_custkey"}, how="semi")
items = unshipped.join(builders_orders, on={"l_orderkey": "o_orderkey"}).assign(net=net_price)

totals = items.group_by("l_orderkey", "o_orderdate", "o_shippriority").agg(revenue=agg.sum("net"))
top = totals.sort(desc("revenue"), "o_orderdate").limit(10)
show(top.select("l_orderkey", "revenue", "o_orderdate", "o_shippriority"))
