"""Join customers with their orders:  python join.py CUSTOMERS.csv ORDERS.jsonl"""

import sys

from mapreduce import count, emit, read, run


def pair(customer, names, items):
    if not names:
        count("orders without a customer", len(items))
    for name in names:
        for item in items:
            emit(name, item)


inputs = {"names": read.csv(sys.argv[1], types={"id": int}), "items": read.jsonl(sys.argv[2])}
maps = {"names": lambda row: emit(row["id"], row["name"]), "items": lambda row: emit(row["customer"], row["item"])}
for name, item in run(maps, pair, inputs=inputs):
    print(name, item)
