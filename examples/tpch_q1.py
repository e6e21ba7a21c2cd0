"""TPC-H query 1, the pricing summary, from `tpchgen-cli parquet --output-dir DIR`:  python tpch_q1.py DIR"""

import sys
from datetime import date

from mapreduce import agg, emit, read, run

LAST_DAY = date(1998, 9, 2)
COLUMNS = ["l_returnflag", "l_linestatus", "l_quantity", "l_extendedprice", "l_discount", "l_tax", "l_shipdate"]


def amounts(row):
    if row["l_shipdate"] <= LAST_DAY:
        price, discount = row["l_extendedprice"], row["l_discount"]
        net = price * (1 - discount)
        charge = net * (1 + row["l_tax"])
        emit((row["l_returnflag"], row["l_linestatus"]), (row["l_quantity"], price, net, charge, discount))


summary = {"sum_qty": agg.sum(0), "sum_base_price": agg.sum(1), "sum_disc_price": agg.sum(2), "sum_charge": agg.sum(3)}
summary |= {"avg_qty": agg.mean(0), "avg_price": agg.mean(1), "avg_disc": agg.mean(4), "count_order": agg.count()}
for key, row in run(amounts, summary, inputs=read.parquet(f"{sys.argv[1]}/lineitem.parquet", COLUMNS)):
    print(*key, *row.values(), sep="|")
