"""What plain loops over tables have in common: reading rows, adding them up and writing them, in one process."""

import csv
import itertools
import json
from collections import defaultdict
from datetime import date, datetime

_PARSERS = {date: date.fromisoformat, datetime: datetime.fromisoformat, bool: "true".__eq__}


def csv_rows(path, encoding="utf-8"):
    with open(path, newline="", encoding=encoding) as file:
        yield from csv.DictReader(file)


def typed(path, types):
    """Yield the rows of a CSV file, with the cells of the named columns converted. An empty one is None."""
    parsers = [(name, _PARSERS.get(kind, kind)) for name, kind in types.items()]
    for row in csv_rows(path):
        for name, parse in parsers:
            text = row[name]
            row[name] = parse(text) if text else None
        yield row


def jsonl_rows(path):
    with open(path, encoding="utf-8") as file:
        yield from map(json.loads, file)


def parquet_rows(path, *columns, row_groups=None):
    from pyarrow.parquet import ParquetFile

    for batch in ParquetFile(path).iter_batches(2048, row_groups, list(columns) or None):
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


def save_parquet(rows, schema=None):
    import pyarrow.parquet

    rows = iter(rows)
    first = pyarrow.Table.from_pylist(list(itertools.islice(rows, 100_000)), schema)
    with pyarrow.parquet.ParquetWriter("out.parquet", first.schema) as file:
        file.write_table(first)
        while batch := list(itertools.islice(rows, 100_000)):
            file.write_table(pyarrow.Table.from_pylist(batch, first.schema))


def save_csv(rows):
    rows = iter(rows)
    first = next(rows)
    with open("out.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(first))
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)


def save_jsonl(rows, default=None):
    encode = json.JSONEncoder(default=default).encode
    with open("out.jsonl", "w", encoding="utf-8") as file:
        file.writelines(encode(row) + "\n" for row in rows)


def save_lines(values):
    with open("out", "w", encoding="utf-8") as file:
        file.writelines(f"{value}\n" for value in values)
