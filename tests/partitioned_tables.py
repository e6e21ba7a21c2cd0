"""Helpers for the tests of `overwrite="partitions"`."""

from pathlib import Path

from support import keep

from mapreduce import read, run, write


def update(path, rows, format="parquet", partition_by="day", backend="inline", **options):
    """Write these rows over their partitions of a table."""
    table = write.table(path, format, partition_by=partition_by, **{"overwrite": "partitions"} | options)
    return run(keep, inputs=read.items(rows), output=table, backend=backend)


def rows_of(path, format="parquet"):
    """Return a table's rows as our readers give them."""
    return list(getattr(read, format.replace("tsv", "csv"))(path))


def files_in(directory):
    """Return the content of every file below a directory, hidden or not, by its relative path."""
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def day(name, *amounts):
    """Return the rows of one day."""
    return [{"day": name, "amount": amount} for amount in amounts]
