"""Join customers with their orders:  python join.py CUSTOMERS.csv ORDERS.jsonl"""

import sys

from mapreduce import context, count, emit, read, run


def by_customer(record):
    if context().input == 0:
        emit(int(record["id"]), ("customer", record["name"]))
    else:
        emit(record["customer"], ("order", record["item"]))


def join(customer, records):
    name = None
    for kind, value in records:  # in input order, so the customer comes first
        if kind == "customer":
            name = value
        elif name is None:
            count("orders without a customer")
        else:
            yield name, value


for name, item in run(by_customer, join, inputs=[read.csv(sys.argv[1]), read.jsonl(sys.argv[2])]):
    print(name, item)
