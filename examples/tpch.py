"""Helpers for the tpch_q*.py examples. To generate their tables, run `tpchgen-cli parquet --output-dir DIR`."""

import sys

from mapreduce import Dataset, read


def table(name):
    """Return a table from the directory that is named on the command line."""
    return Dataset(read.parquet(f"{sys.argv[1]}/{name}.parquet"))


def net_price(item):
    """Return the price of a line item after its discount."""
    return item["l_extendedprice"] * (1 - item["l_discount"])


def show(rows):
    """Print each row on a line, with `|` between its values."""
    for row in rows:
        print(*row.values(), sep="|")
