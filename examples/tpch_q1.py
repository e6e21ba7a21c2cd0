"""TPC-H query 1, the pricing summary:  python tpch_q1.py DIR"""

from datetime import date

from tpch import net_price, show, table

from mapreduce import agg

shipped = table("lineitem").filter(lambda row: row["l_shipdate"] <= date(1998, 9, 2))
priced = shipped.assign(net=net_price, charge=lambda row: row["net"] * (1 + row["l_tax"]))

summary = priced.group_by("l_returnflag", "l_linestatus").agg(
    sum_qty=agg.sum("l_quantity"),
    sum_base_price=agg.sum("l_extendedprice"),
    sum_disc_price=agg.sum("net"),
    sum_charge=agg.sum("charge"),
    avg_qty=agg.mean("l_quantity"),
    avg_price=agg.mean("l_extendedprice"),
    avg_disc=agg.mean("l_discount"),
    count_order=agg.count(),
)
show(summary)
