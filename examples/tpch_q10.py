"""TPC-H query 10, the twenty customers who returned the most in one quarter:  python tpch_q10.py DIR"""

from datetime import date

from tpch import net_price, show, table

from mapreduce import agg, desc

orders = table("orders").filter(lambda row: date(1993, 10, 1) <= row["o_orderdate"] < date(1994, 1, 1))
returned = table("lineitem").filter(lambda row: row["l_returnflag"] == "R")
items = returned.join(orders, on={"l_orderkey": "o_orderkey"}).assign(net=net_price)

totals = items.group_by(c_custkey="o_custkey").agg(revenue=agg.sum("net"))
top = totals.sort(desc("revenue")).limit(20)

customers = table("customer").join(top, on="c_custkey", broadcast=True)
located = customers.join(table("nation"), on={"c_nationkey": "n_nationkey"}, broadcast=True)
report = located.select("c_custkey", "c_name", "revenue", "c_acctbal", "n_name", "c_address", "c_phone", "c_comment")
show(report.sort(desc("revenue")))
