"""TPC-H query 6, the revenue that discounts cost:  python tpch_q6.py DIR

This example uses `run` on Arrow columns, so that no Python code runs for each row.
"""

import sys
from datetime import date
from decimal import Decimal

from pyarrow.compute import field, multiply

from mapreduce import agg, emit_many, read, run

WANTED = (field("l_shipdate") >= date(1994, 1, 1)) & (field("l_shipdate") < date(1995, 1, 1))
WANTED &= (field("l_discount") >= Decimal("0.05")) & (field("l_discount") <= Decimal("0.07"))
WANTED &= field("l_quantity") < Decimal(24)


def discounts(batch):
    rows = batch.filter(WANTED)
    emit_many("revenue", multiply(rows["l_extendedprice"], rows["l_discount"]))


items = read.parquet(f"{sys.argv[1]}/lineitem.parquet", ["l_shipdate", "l_discount", "l_quantity", "l_extendedprice"])
print(dict(run(discounts, agg.sum(), inputs=read.columns(items)))["revenue"])
