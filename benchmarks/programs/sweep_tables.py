"""The cases of the suite `sweep` that vary the source, the table's shape or the sink. cases.py says how to run one."""

import csv
import io
import os
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from glob import glob
from importlib import import_module
from itertools import chain, islice
from pathlib import Path

from cases import Case, is_ours, main
from loops import csv_rows, jsonl_rows, parquet_rows, save_csv, save_jsonl, save_lines, save_parquet, sum_rows, typed

if is_ours():
    import mapreduce
    from mapreduce import agg, emit, emit_keys, emit_many, emit_to, read, write

    run = partial(mapreduce.run, n_mappers=2)

ORDERS = {"id": int, "customer": int, "day": date, "amount": float}
NARROW = {"id": int, "amount": float}
WIDE = {f"c{n}": (float, int, str, int)[n % 4] for n in range(100)}
SPARSE = {"id": int} | {f"c{n}": (float, int, str)[n % 3] for n in range(30)}
TYPED = {"moment": datetime, "price": Decimal, "flag": bool}


# Sources: the job adds up amounts by country


def country_amount(row):
    emit(row["country"], float(row["amount"]))


def add_up(mapper, inputs):
    run(mapper, {"n": agg.count(), "total": agg.sum()}, inputs=inputs, output="out.csv")


def source(input, make_source, rows, mapper=country_amount, share=1):
    """Return a case that reads rows from `make_source(path)` or, in the loop, from `rows(path)`."""

    def loop(path):
        save_csv(sum_rows((row["country"], float(row["amount"])) for row in rows(path)))

    return Case(input, lambda path: add_up(mapper, make_source(path)), loop, share)


def compressed(extension, opener, share=1):
    def rows(path):
        return csv.DictReader(opener(path))

    return source(f"orders.csv.{extension}", lambda path: read.csv(path), rows, share=share)


def text_opener(module):
    return lambda path: import_module(module).open(path, "rt", newline="")


def open_zstd(path, mode="rt"):
    from xopen import xopen

    return xopen(path, mode, threads=0)


def open_member(path):
    from zipfile import ZipFile

    return io.TextIOWrapper(ZipFile(path).open("orders.csv"), newline="")


def words(input, make_source, mapper, texts):
    """Return a case that counts the words of texts."""

    def loop(path):
        counts = Counter()
        for text in texts(path):
            counts.update(text.split())
        save_lines(f"{word}\t{count}" for word, count in counts.items())

    return Case(input, lambda path: run(mapper, sum, inputs=make_source(path), output="out"), loop)


def each_word(text):
    emit_keys(text.split(), 1)


def file_texts(path):
    return map(Path.read_text, Path(path).iterdir())


def european_source(path):
    types = {"day": date, "amount": float}
    return read.csv(path, types=types, null=("NA",), decimal=",", thousands=".", formats={"day": "%d/%m/%Y"})


def european_rows(path):
    for row in csv_rows(path):
        row["day"] = date(*map(int, row["day"].split("/")[::-1]))
        row["amount"] = 0 if row["amount"] == "NA" else float(row["amount"].replace(".", "").replace(",", "."))
        yield row


def list_rows(path):
    with open(path, newline="") as file:
        save_csv(sum_rows((row[3], float(row[5])) for row in islice(csv.reader(file), 1, None)))


def folder_rows(path):
    for file in glob(f"{path}/*/*"):
        country = Path(file).parent.name.removeprefix("country=")
        for row in parquet_rows(file, "amount"):
            row["country"] = country
            yield row


def two_columns(path):
    return parquet_rows(path, "country", "amount")


def frame_rows(path):
    frame = import_module("pandas").read_parquet(path)
    save_csv(sum_rows((row.country, row.amount) for row in frame.itertuples()))


def each_row(rows):
    for row in rows:
        emit(row["country"], row["amount"])


def whole_columns(batch):
    emit_many(batch["country"], batch["amount"])


def through_result(path):
    first = run(lambda row: emit(row["country"], row["amount"]), inputs=read.parquet(path))
    add_up(lambda country, amount: emit(country, amount), first)


def own_source(path):
    class RowGroups(read.Source):
        def shards(self):
            return range(import_module("pyarrow.parquet").ParquetFile(path).num_row_groups)

        def records(self, shard):
            return parquet_rows(path, "country", "amount", row_groups=[shard])

    return RowGroups()


SOURCES = {
    "lines": words("words.txt", lambda path: path, each_word, open),
    "chunks": words("words.txt", lambda path: read.chunks(path), each_word, open),
    "files": words("words-files", lambda path: read.files(path), each_word, file_texts),
    "paths": words("words-files", lambda path: read.paths(path), lambda p: each_word(Path(p).read_text()), file_texts),
    "csv-lists": Case(
        "orders.csv",
        lambda path: add_up(lambda row: emit(row[3], float(row[5])), read.csv(path, header=False, skip_rows=1)),
        list_rows,
    ),
    "csv-infer": source("orders.csv", lambda path: read.csv(path, types="infer"), lambda path: typed(path, ORDERS)),
    "csv-european": source(
        "european.csv", european_source, european_rows, lambda row: emit(row["country"], row["amount"] or 0)
    ),
    "csv-trailing-comma": source("trailing.csv", lambda path: read.csv(path), csv_rows),
    "csv-line-breaks": source("multiline.csv", lambda path: read.csv(path), csv_rows),
    "csv-utf16": source(
        "orders.csv.utf16",
        lambda path: read.csv(path, encoding="utf-16"),
        partial(csv_rows, encoding="utf-16"),
        share=0.5,
    ),
    "gzip": compressed("gz", text_opener("gzip")),
    "zstd": compressed("zst", open_zstd),
    "bz2": compressed("bz2", text_opener("bz2"), share=0.1),
    "xz": compressed("xz", text_opener("lzma"), share=0.1),
    "zip": compressed("zip", open_member),
    "jsonl": source("orders.jsonl", lambda path: read.jsonl(path), jsonl_rows, share=0.5),
    "folders": source("orders-by-country", lambda path: read.parquet(path), folder_rows),
    "head": source("orders.csv", lambda path: read.head(read.csv(path), 10**9), csv_rows),
    "batches": source(
        "orders.parquet",
        lambda path: read.batches(read.parquet(path, ["country", "amount"]), 64),
        two_columns,
        each_row,
    ),
    "columns": source(
        "orders.parquet",
        lambda path: read.columns(read.parquet(path, ["country", "amount"])),
        two_columns,
        whole_columns,
    ),
    "items": source("orders.parquet", lambda path: read.items(two_columns(path)), two_columns),
    "frame": Case(
        "orders.parquet",
        lambda path: add_up(country_amount, read.items(import_module("pandas").read_parquet(path))),
        frame_rows,
    ),
    "result": source("orders.parquet", None, two_columns)._replace(ours=through_result),
    "own-source": source("orders.parquet", own_source, two_columns),
}


# Shapes: the job copies a table to another format, or sends its rows through the shuffle


def keep(row):
    emit(None, row)


def read_table(path, types):
    if path.endswith(".csv"):
        return read.csv(path, types=types)
    return read.jsonl(path) if path.endswith(".jsonl") else read.parquet(path)


def table_rows(path, types):
    if path.endswith(".csv"):
        return typed(path, types)
    return jsonl_rows(path) if path.endswith(".jsonl") else parquet_rows(path)


def save_like_input(rows, path):
    """Write Parquet with the input's schema, since pyarrow cannot infer that of a map."""
    save_parquet(rows, schema=import_module("pyarrow.parquet").read_schema(path))


def copy(input, format, types=None, share=1):
    def loop(path):
        if path.endswith(format):
            save_like_input(table_rows(path, types), path)
        else:
            {"csv": save_csv, "jsonl": save_jsonl, "parquet": save_parquet}[format](table_rows(path, types))

    return Case(input, lambda path: run(keep, inputs=read_table(path, types), output=f"out.{format}"), loop, share)


def shuffle(input, types=None, column="id", share=1):
    """Return a case that groups whole rows by a column of numbers, and counts the cells of each group."""

    def ours(path):
        run(
            lambda row: emit(row[column] % 10_000, row),
            lambda key, rows: sum(map(len, rows)),
            inputs=read_table(path, types),
            output="out",
        )

    def loop(path):
        groups = {}
        for row in table_rows(path, types):
            groups.setdefault(row[column] % 10_000, []).append(row)
        save_lines(f"{key}\t{sum(map(len, rows))}" for key, rows in groups.items())

    return Case(input, ours, loop, share)


SHAPES = {
    "narrow-csv-parquet": copy("narrow.csv", "parquet", NARROW),
    "narrow-shuffle": shuffle("narrow.csv", NARROW),
    "wide-csv-parquet": copy("wide.csv", "parquet", WIDE),
    "wide-parquet-csv": copy("wide.parquet", "csv"),
    "wide-shuffle": shuffle("wide.parquet", column="c1"),
    "nested-jsonl-parquet": copy("nested.jsonl", "parquet"),
    "nested-parquet-jsonl": copy("nested.parquet", "jsonl"),
    "nested-shuffle": shuffle("nested.jsonl"),
    "sparse-csv-parquet": copy("sparse.csv", "parquet", SPARSE, share=0.5),
    "sparse-shuffle": shuffle("sparse.parquet", share=0.5),
    "long-csv-jsonl": copy("long.csv", "jsonl", {"id": int}),
    "long-parquet-parquet": copy("long.parquet", "parquet"),
    "long-shuffle": shuffle("long.csv", {"id": int}),
    "typed-csv-shuffle": shuffle("typed.csv", {"id": int} | TYPED, share=0.5),
    "typed-parquet-parquet": copy("typed.parquet", "parquet", share=0.5),
    "typed-shuffle": shuffle("typed.parquet", share=0.5),
}


# Sinks: the job writes the orders, which it reads from Parquet


def sink(make_sink, save, mapper=keep, share=1):
    """Return a case that writes the orders to `make_sink()` or, in the loop, with `save(rows)`."""
    return Case(
        "orders.parquet",
        lambda path: run(mapper, inputs=read.parquet(path), output=make_sink()),
        lambda path: save(parquet_rows(path)),
        share,
    )


def pairs(make_sink, save, share=1):
    """Return a case that writes the id and the amount of each order as a pair."""

    def loop(path):
        save((row["id"], row["amount"]) for row in parquet_rows(path, "id", "amount"))

    return sink(make_sink, None, lambda row: emit(row["id"], row["amount"]), share)._replace(loop=loop)


def save_tsv(pairs, opener=open, path="out"):
    with opener(path, "wt") as file:
        file.writelines(f"{key}\t{value}\n" for key, value in pairs)


def as_rows(pairs):
    return ({"key": key, "value": value} for key, value in pairs)


def compressed_pairs(compression, opener, extension, share=1):
    save = partial(save_tsv, opener=opener, path=f"out.{extension}")
    return pairs(lambda: write.tsv("out", compression=compression), save, share)


def own_sink():
    class Part:
        def __init__(self, file):
            self.file = file

        def write(self, key, value):
            self.file.write(f"{key}\t{value}\n".encode())

        def close(self):
            pass

    class Parts(write.Sink):
        def open(self, file):
            return Part(file)

    return Parts("out")


def save_xlsx(rows):
    with import_module("xlsxwriter").Workbook("out.xlsx", {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        first = next(rows)
        sheet.write_row(0, 0, list(first))
        for number, row in enumerate(chain([first], rows), 1):
            sheet.write_row(number, 0, list(row.values()))


def save_by_country(rows):
    writers = {}
    for row in rows:
        if row["country"] not in writers:
            os.makedirs(folder := f"out/country={row['country']}")
            writers[row["country"]] = csv.writer(open(f"{folder}/part.csv", "w", newline=""))
            writers[row["country"]].writerow(row)
        writers[row["country"]].writerow(row.values())


def side_output(path):
    run(lambda row: emit_to("all", None, row), inputs=read.parquet(path), side_outputs={"all": "out.csv"})


def replace_partitions(path):
    """Write one row's folder, and then replace it and add the others."""
    output = write.table("out", "csv", partition_by="country", overwrite="partitions")
    run(keep, inputs=read.head(read.parquet(path), 1), output=output, backend="inline")
    run(keep, inputs=read.parquet(path), output=output)


def summarize_frame(frame):
    frame.groupby("country")["amount"].sum().to_csv("out.csv")


SCHEMA = {"id": int, "customer": int, "day": date, "country": str, "status": str, "amount": float, "note": str}
SINKS = {
    "to-tsv-pairs": pairs(lambda: "out", save_tsv),
    "to-lines": pairs(lambda: write.lines("out"), lambda pairs: save_lines(value for _, value in pairs)),
    "to-jsonl-pairs": pairs(
        lambda: write.jsonl("out", name="part-{:05}.jsonl"), lambda pairs: save_jsonl(as_rows(pairs))
    ),
    "to-parquet-pairs": pairs(lambda: write.parquet("out"), lambda pairs: save_parquet(as_rows(pairs))),
    "to-gzip": compressed_pairs("gzip", lambda path, mode: import_module("gzip").open(path, mode, 6), "gz"),
    "to-zstd": compressed_pairs("zstd", open_zstd, "zst"),
    "to-bz2": compressed_pairs("bz2", lambda *where: import_module("bz2").open(*where), "bz2", share=0.25),
    "to-xz": compressed_pairs("xz", lambda *where: import_module("lzma").open(*where), "xz", share=0.05),
    "to-own-sink": pairs(own_sink, save_tsv),
    "to-jsonl-table": sink(lambda: write.table("out", "jsonl"), partial(save_jsonl, default=str)),
    "to-xlsx": pairs(lambda: write.table("out.xlsx"), lambda pairs: save_xlsx(as_rows(pairs)), share=0.05),
    "to-schema": sink(lambda: write.table("out", "parquet", schema=SCHEMA), save_parquet),
    "to-part-size": sink(lambda: write.table("out", "parquet", part_size="16MB"), save_parquet),
    "to-partitions": sink(None, save_by_country)._replace(ours=replace_partitions),
    "to-side-output": sink(None, save_csv)._replace(ours=side_output),
    "to-pandas": Case(
        "orders.parquet",
        lambda path: summarize_frame(run(keep, inputs=read.parquet(path)).to_pandas()),
        lambda path: summarize_frame(import_module("pandas").DataFrame(parquet_rows(path))),
    ),
}

CASES = SOURCES | SHAPES | SINKS

if __name__ == "__main__":
    main(CASES)
