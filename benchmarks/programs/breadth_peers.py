"""The jobs of the suite `breadth` in SQL and as plain loops:  breadth_peers.py PEER JOB INPUT OUTPUT

Each leaves its rows in the new directory OUTPUT, as breadth_jobs.py does.
"""

import heapq
import os
import sys
from collections import defaultdict
from datetime import date
from decimal import Decimal

from loops import csv_rows, parquet_rows, save_csv, save_parquet, sum_rows, sums

_PARQUET = "'out.parquet'"
_CSV = "'out.csv'"


def _totals(keys, column, table="'INPUT'"):
    return f"SELECT {keys}, count(*) n, sum({column}) total FROM {table} GROUP BY ALL"


# For each job, a query and where it is copied to.
QUERIES = {
    "to-parquet": ("FROM 'INPUT'", _PARQUET),
    "to-parquet-file": ("FROM 'INPUT'", _PARQUET),
    "to-parquet-columns": ("FROM 'INPUT'", _PARQUET),
    "to-csv-file": ("FROM 'INPUT'", _CSV),
    "by-day": ("FROM 'INPUT'", "'out' (FORMAT parquet, PARTITION_BY day)"),
    "sort-table": ("FROM 'INPUT' ORDER BY amount", _CSV),
    "to-arrow": ("FROM 'INPUT'", _PARQUET),
    "lineitem-to-parquet": ("FROM 'INPUT/lineitem.parquet'", _PARQUET),
    "lineitem-to-csv": ("FROM 'INPUT/lineitem.parquet'", _CSV),
    "groups-330k": (_totals("customer", "amount"), _PARQUET),
    "groups-3m": (_totals("customer, day", "amount"), _PARQUET),
    "top-each": ("SELECT customer AS key, max(amount, 2) AS value FROM 'INPUT' GROUP BY ALL", _PARQUET),
    "top-rows": ("FROM 'INPUT' ORDER BY id DESC LIMIT 10", _CSV),
    "decimal-columns": (
        _totals("country AS key", "amount", "read_csv('INPUT', types={amount: 'DECIMAL(12,2)'})"),
        _CSV,
    ),
    "jsonl-columns": (_totals("lang AS key", "id"), _CSV),
    "frame": (_totals("country AS key", "amount"), _CSV),
    "wide-csv": (_totals("c2 AS key", "c40"), _CSV),
    "wide-parquet": (_totals("c2 AS key", "c40"), _CSV),
}


def typed_orders(path):
    for row in csv_rows(path):
        row["id"], row["customer"], row["amount"] = int(row["id"]), int(row["customer"]), float(row["amount"])
        row["day"] = date.fromisoformat(row["day"])
        yield row


def groups_330k(path):
    pairs = (((row["customer"],), row["amount"]) for row in parquet_rows(path, "customer", "amount"))
    save_parquet({"customer": customer, "n": n, "total": total} for (customer,), (n, total) in sums(pairs))


def groups_3m(path):
    pairs = (((row["customer"], row["day"]), row["amount"]) for row in parquet_rows(path, "customer", "day", "amount"))
    save_parquet({"customer": key[0], "day": key[1], "n": n, "total": total} for key, (n, total) in sums(pairs))


def top_each(path):
    amounts = defaultdict(list)
    for row in parquet_rows(path, "customer", "amount"):
        amounts[row["customer"]].append(row["amount"])
    save_parquet({"key": key, "value": heapq.nlargest(2, values)} for key, values in amounts.items())


def decimal_sums(path):
    save_csv(sum_rows((row["country"], Decimal(row["amount"])) for row in csv_rows(path)))


def frame(path):
    import pandas

    save_csv(sum_rows((row.country, row.amount) for row in pandas.read_parquet(path).itertuples()))


def two_columns(rows):
    save_csv(sum_rows((row["c2"], float(row["c40"])) for row in rows))


LOOPS = {
    "to-parquet": lambda path: save_parquet(typed_orders(path)),
    "to-csv-file": lambda path: save_csv(typed_orders(path)),
    "sort-table": lambda path: save_csv(sorted(typed_orders(path), key=lambda row: row["amount"])),
    "groups-330k": groups_330k,
    "groups-3m": groups_3m,
    "top-each": top_each,
    "top-rows": lambda path: save_csv(heapq.nlargest(10, parquet_rows(path), key=lambda row: row["id"])),
    "decimal-columns": decimal_sums,
    "frame": frame,
    "wide-csv": lambda path: two_columns(csv_rows(path)),
    "wide-parquet": lambda path: two_columns(parquet_rows(path)),
}


def main(peer, name, path, out):
    os.makedirs(out)
    os.chdir(out)
    if peer == "loop":
        LOOPS[name](path)
    else:
        import duckdb

        query, target = QUERIES[name]
        duckdb.sql(f"SET threads=2; SET enable_progress_bar=false; COPY ({query.replace('INPUT', path)}) TO {target}")


if __name__ == "__main__":
    main(*sys.argv[1:])
