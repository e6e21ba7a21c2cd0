"""TPC-H query 5, the revenue of each Asian nation from its own suppliers in 1994:  python tpch_q5.py DIR"""

from tpch import net_price, show, table

from mapreduce import agg, desc

asia = table("region").filter(lambda row: row["r_name"] == "ASIA")
nations = table("nation").join(asia, on={"n_regionkey": "r_regionkey"}, how="semi")
suppliers = table("supplier").join(nations, on={"s_nationkey": "n_nationkey"}, broadcast=True)
items = table("lineitem").join(suppliers, on={"l_suppkey": "s_suppkey"}, broadcast=True)

orders = table("orders").filter(lambda row: row["o_orderdate"].year == 1994)
sales = orders.join(table("customer"), on={"o_custkey": "c_custkey"})
domestic = items.join(sales, on={"l_orderkey": "o_orderkey", "s_nationkey": "c_nationkey"})

totals = domestic.assign(net=net_price).group_by("n_name").agg(revenue=agg.sum("net"))
show(totals.sort(desc("revenue")))
