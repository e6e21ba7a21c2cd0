"""Runs one job of the suite `breadth`:  breadth_jobs.py JOB INPUT OUTPUT [OPTION=VALUE...]

A job is a function under `@job`, which takes the input's path. It runs with two workers in the new directory OUTPUT,
and leaves its rows there, in a file or directory whose name starts with `out`.
"""

import os
import sys
from datetime import date
from decimal import Decimal

import mapreduce
from mapreduce import agg, context, count, emit, emit_many, read, write

JOBS = {}
OPTIONS = {"n_mappers": 2}
SUMS = {"n": agg.count(), "total": agg.sum()}


def job(function):
    """Register a job under its function's name, with hyphens for underscores."""
    JOBS[function.__name__.replace("_", "-")] = function
    return function


def run(map, reduce=None, **arguments):
    """Run a job with the command line's options."""
    return mapreduce.run(map, reduce, **OPTIONS | arguments)


def typed_orders(path):
    return read.csv(path, types={"id": int, "customer": int, "day": date, "amount": float})


def table(**options):
    return write.table("out", "parquet", **options)


def keep(row):
    emit(None, row)


# Writing tables


@job
def to_parquet(path):
    run(keep, inputs=typed_orders(path), output=table())


@job
def to_parquet_file(path):
    run(keep, inputs=typed_orders(path), output="out.parquet")


@job
def to_parquet_columns(path):
    run(lambda batch: emit_many(None, batch), inputs=read.columns(typed_orders(path)), output=table())


@job
def to_csv_file(path):
    run(keep, inputs=typed_orders(path), output="out.csv")


@job
def by_day(path):
    run(keep, inputs=read.parquet(path), output=table(partition_by="day"))


@job
def sort_table(path):
    run(
        lambda row: emit(row["amount"], row),
        lambda amount, rows: ((None, row) for row in rows),
        partitioner="range",
        inputs=typed_orders(path),
        output="out.csv",
    )


@job
def to_arrow(path):
    import pyarrow.parquet

    pyarrow.parquet.write_table(run(keep, inputs=typed_orders(path)).to_arrow(), "out.parquet")


@job
def lineitem_to_parquet(path):
    run(keep, inputs=read.parquet(f"{path}/lineitem.parquet"), output=table())


@job
def lineitem_to_csv(path):
    run(keep, inputs=read.parquet(f"{path}/lineitem.parquet"), output="out.csv")


# Many groups, and the best of each


@job
def groups_330k(path):
    inputs = read.parquet(path, ["customer", "amount"])
    run(lambda row: emit((row["customer"],), row["amount"]), SUMS, inputs=inputs, output=table(key=("customer",)))


@job
def groups_3m(path):
    inputs = read.parquet(path, ["customer", "day", "amount"])
    output = table(key=("customer", "day"))
    run(lambda row: emit((row["customer"], row["day"]), row["amount"]), SUMS, inputs=inputs, output=output)


@job
def top_each(path):
    inputs = read.parquet(path, ["customer", "amount"])
    run(lambda row: emit(row["customer"], row["amount"]), agg.top(2), inputs=inputs, output=table())


@job
def top_rows(path):
    best = run(keep, agg.top(10, by="id"), inputs=read.parquet(path))
    mapreduce.run(keep, inputs=read.items(dict(best)[None]), output="out.csv", backend="inline")


# Reading


@job
def decimal_columns(path):
    inputs = read.columns(read.csv(path, columns=["country", "amount"], types={"amount": Decimal}))
    run(lambda batch: emit_many(batch["country"], batch["amount"]), SUMS, inputs=inputs, output="out.csv")


@job
def jsonl_columns(path):
    run(
        lambda batch: emit_many(batch["lang"], batch["id"]),
        SUMS,
        inputs=read.columns(read.jsonl(path)),
        output="out.csv",
    )


@job
def frame(path):
    import pandas

    inputs = read.items(pandas.read_parquet(path))
    run(lambda row: emit(row["country"], row["amount"]), SUMS, inputs=inputs, output="out.csv")


def two_columns(row):
    emit(row["c2"], float(row["c40"]))


@job
def wide_csv(path):
    run(two_columns, SUMS, inputs=read.csv(path), output="out.csv")


@job
def wide_parquet(path):
    run(two_columns, SUMS, inputs=read.parquet(path), output="out.csv")


# One job without any optional feature, and then with each


def reading(line):
    station, text = line.split(";")
    emit(station, float(text))


@job
def without(path):
    run(reading, SUMS, inputs=path, output="out.csv")


@job
def with_skipping(path):
    run(reading, SUMS, inputs=path, output="out.csv", skip_bad_records=10)


@job
def with_count(path):
    def counted_reading(line):
        station, text = line.split(";")
        count("lines")
        emit(station, float(text))

    run(counted_reading, SUMS, inputs=path, output="out.csv")


@job
def with_position(path):
    def located_reading(line):
        station, text = line.split(";")
        context().position  # noqa: B018
        emit(station, float(text))

    run(located_reading, SUMS, inputs=path, output="out.csv")


def main(name, path, out, *settings):
    OPTIONS.update(setting.split("=", 1) for setting in settings)
    os.makedirs(out)
    os.chdir(out)
    JOBS[name](path)


if __name__ == "__main__":
    main(*sys.argv[1:])
