"""TPC-H query 18, the hundred most expensive orders of over 300 units:  python tpch_q18.py DIR"""

from tpch import show, table

from mapreduce import agg, desc

sizes = table("lineitem").group_by(o_orderkey="l_orderkey").agg(units=agg.sum("l_quantity"))
large = sizes.filter(lambda row: row["units"] > 300)

orders = table("orders").join(large, on="o_orderkey", broadcast=True)
named = table("customer").join(orders, on={"c_custkey": "o_custkey"}, broadcast=True)

top = named.sort(desc("o_totalprice"), "o_orderdate").limit(100)
show(top.select("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "units"))
