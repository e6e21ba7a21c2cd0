"""The suite `csv_suite`: one table of orders, saved in many ways, each timed beside the clean file with explicit types.

Inference may cost 1.5 times the clean file, and the options for missing values, numbers and dates 1.2 times. The quirks
have no goal of their own, but one that falls off the compiled path shows as three times or more.
"""

import gzip
import random
import tempfile
import time
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from statistics import median
from typing import NamedTuple

from mapreduce import agg, emit, emit_many, read, run

NAMES = ["id", "customer", "day", "country", "status", "amount", "note"]
TYPES = {"id": int, "customer": int, "day": date, "amount": float}
TOTALS = {"orders": agg.count(), "total": agg.sum()}
DISTINCT_ROWS = 15_000  # about a megabyte, which a larger file repeats
ROW_BYTES = 60


class Case(NamedTuple):
    """A way to save the table, and the options that read it."""

    options: Mapping[str, object] = {}
    cells: Mapping[str, Callable[[object], str]] = {}  # how some columns are written
    line: Callable[[list[str]], str] = ",".join  # without its end
    end: str = "\n"
    extra: str = ""  # a line that comes after every hundredth row
    skips: bool = False  # whether that line is a bad record
    encoding: str = "utf-8"
    goal: float | None = None
    is_compressed: bool = False
    baseline: str = "clean"


def quoted(text):
    return '"' + text.replace('"', '""') + '"'


def in_german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def with_gaps(marker):
    return lambda customer: marker if customer % 5 == 0 else str(customer)


GERMAN = {"decimal": ",", "thousands": ".", "null": "k.A.", "formats": {"day": "%d.%m.%Y"}}
GERMAN_CELLS = {"amount": in_german, "customer": with_gaps("k.A."), "day": lambda day: f"{day:%d.%m.%Y}"}
LONG_FLOATS = {"customer": lambda number: repr(number / 7)}
CASES = {
    "clean": Case(),
    "infer": Case({"types": "infer"}, goal=1.5),
    "infer-mixed": Case({"types": {"amount": float, ...: "infer"}}, goal=1.5),
    "long-floats": Case({"types": TYPES | {"customer": float}}, LONG_FLOATS),
    "infer-long-floats": Case({"types": "infer"}, LONG_FLOATS, goal=1.5, baseline="long-floats"),
    "gzip": Case(is_compressed=True),
    "infer-gzip": Case({"types": "infer"}, is_compressed=True, baseline="gzip"),  # which is inflated twice
    "null": Case({"null": ("NA", "N/A")}, {"customer": with_gaps("N/A")}, goal=1.2),
    "decimal": Case({"decimal": ","}, {"amount": lambda number: str(number).replace(".", ",")}, ";".join, goal=1.2),
    "thousands": Case({"thousands": ","}, {"amount": lambda number: f'"{number:,.2f}"'}, goal=1.2),
    "formats": Case({"formats": {"day": "%m/%d/%Y"}}, {"day": lambda day: f"{day:%m/%d/%Y}"}, goal=1.2),
    "all-options": Case(GERMAN, GERMAN_CELLS, ";".join, goal=1.2),
    "Decimal": Case({"types": TYPES | {"customer": Decimal}}),
    "datetime": Case({"types": TYPES | {"day": datetime}}, {"day": lambda day: f"{day}T12:30:00+01:00"}),
    "trailing-comma": Case(line=lambda cells: ",".join(cells) + ","),
    "crlf-bom": Case(end="\r\n", encoding="utf-8-sig"),
    "cr": Case(end="\r"),
    "empty-rows": Case(extra=",,,,,,\n\n"),
    "short-rows": Case(extra="1,2\n", skips=True),
    "bad-cells": Case(extra="1,2,2024-01-01,XX,paid,unknown,\n", skips=True),
    "comments": Case({"comment": "#"}, extra="# a remark\n"),
    "all-quoted": Case(line=lambda cells: ",".join(map(quoted, cells))),
    "line-ends-and-quotes": Case(cells={"note": lambda note: quoted(note.replace(" ", '\n"'))}),
    "escapes": Case({"escape": "\\"}, {"note": lambda note: note.replace(" ", "\\,")}),
    "spaced": Case(line=", ".join),
    "tabs-line-ends": Case(cells={"note": lambda note: quoted(note.replace(" ", "\n"))}, line="\t".join),
    "broken-bar": Case({"delimiter": "¦"}, line="¦".join),
    "non-ascii": Case(cells={"note": lambda note: note.replace("a", "ä").replace("e", "語")}),
    "cp1252": Case({"encoding": "cp1252"}, {"note": lambda note: note.replace("a", "€")}, encoding="cp1252"),
    "utf-16": Case({"encoding": "utf-16"}, encoding="utf-16"),
    "no-header": Case({"header": False, "skip_rows": 1, "types": {0: int, 1: int, 2: date, 5: float}}),
    "long-text": Case(cells={"note": lambda note: quoted(f"{note}, " * 3)}),
    "mostly-empty": Case(cells=dict.fromkeys(["id", "customer", "day", "status", "note"], lambda value: "")),
}


def make_orders(count):
    rng = random.Random(1)

    def word():
        return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randrange(4, 12)))

    for number in range(count):
        day = date(2025, 1, 1) + timedelta(rng.randrange(365))
        status = rng.choice(["paid", "open", "void"])
        amount = rng.randrange(200_000) / 100
        yield [number, rng.randrange(330_000), day, f"C{rng.randrange(200)}", status, amount, f"{word()} {word()}"]


def save(case, orders, copies, path):
    writers = [case.cells.get(name, str) for name in NAMES]
    lines = [case.line([write(value) for write, value in zip(writers, row, strict=True)]) + case.end for row in orders]
    lines[::100] = [line + case.extra for line in lines[::100]]
    body = "".join(lines)
    with gzip.open(path, "wb", 1) if case.is_compressed else open(path, "wb") as file:
        file.write((case.line(NAMES) + case.end + body * copies).encode(case.encoding))


def jobs_for(case, path):
    """Return the map and the source of each way to read a file: for two fields, for whole rows, and as columns."""
    source = read.csv(path, **{"types": TYPES} | case.options)
    key, value = ("country", "amount") if case.options.get("header", True) else (3, 5)

    def of_two_fields(row):
        emit(row["country"], row["amount"])

    def of_whole_row(row):  # the names are not constants, so every field is built
        emit(row[key], row[value])

    def of_batch(batch):
        emit_many(batch[key], batch[value])

    first = of_two_fields if key == "country" else of_whole_row
    return [(first, source), (of_whole_row, source), (of_batch, read.columns(source))]


def measure(mapper, source, repeats, skips):
    """Return the median seconds of a job, and its answer."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        with run(mapper, TOTALS, 2, inputs=source, skip_bad_records=skips) as result:
            answer = list(result)
        times.append(time.perf_counter() - began)
    return median(times), answer


def main(bench):
    orders = list(make_orders(bench.size(DISTINCT_ROWS, tiny=200)))
    copies = bench.size(max(1, bench.mb * 10**6 // (DISTINCT_ROWS * ROW_BYTES)), tiny=1)
    chosen = bench.selected(CASES, tiny_step=11)
    needed = {*chosen, *(CASES[name].baseline for name in chosen)}
    bench.options.data.mkdir(parents=True, exist_ok=True)
    seconds = {}
    answers = []
    print(f"{'':<22}{'two fields':>15}{'whole rows':>15}{'columns':>15}   goal")
    with tempfile.TemporaryDirectory(dir=bench.options.data) as directory:
        path = Path(directory, "orders.csv")
        for name in filter(needed.__contains__, CASES):
            case = CASES[name]
            save(case, orders, copies, path)
            skips = len(orders) * copies if case.skips else 0
            results = [measure(*job, bench.repeats, skips) for job in jobs_for(case, path)]
            seconds[name] = [time for time, _ in results]
            answers += [answer for _, answer in results]
            assert all(answer == answers[0] for answer in answers), f"{name} gives another answer"
            pairs = zip(seconds[name], seconds.get(case.baseline, seconds[name]), strict=True)
            figures = "".join(f"{own:>7.2f} s{own / baseline:>5.2f}x" for own, baseline in pairs)
            print(f"{name:<22}{figures}   {case.goal or ''}", flush=True)
