"""What plain loops over tables have in common: reading rows, adding them up and writing them, in one process."""

import csv
import itertools
from collections import defaultdict


def csv_rows(path, **options):
    with open(path, newline="", encoding="utf-8") as file:
        yield from csv.DictReader(file, **options)


def parquet_rows(path, *columns):
    from pyarrow.parquet import ParquetFile

    for batch in ParquetFile(path).iter_batches(2048, columns=list(columns) or None):
        yield from batch.to_pylist()


def sums(pairs):
    """Return each key with the count and the sum of its values."""
    totals = defaultdict(lambda: [0, 0])
    for key, value in pairs:
        total = totals[key]
        total[0] += 1
        total[1] += value
    return totals.items()


def sum_rows(pairs):
    return ({"key": key, "n": n, "total": total} for key, (n, total) in sums(pairs))


def save_parquet(rows, path="out.parquet"):
    import pyarrow.parquet

    rows = iter(rows)
    first = pyarrow.Table.from_pylist(list(itertools.islice(rows, 100_000)))
    with pyarrow.parquet.ParquetWriter(path, first.schema) as file:
        file.write_table(first)
        while batch := list(itertools.islice(rows, 100_000)):
            file.write_table(pyarrow.Table.from_pylist(batch, first.schema))


def save_csv(rows, path="out.csv"):
    rows = iter(rows)
    first = next(rows)
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(first))
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)
