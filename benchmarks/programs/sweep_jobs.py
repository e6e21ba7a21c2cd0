"""The cases of the suite `sweep` that vary the aggregate, an option, the type of key or value, or the command.

cases.py says how to run one.
"""

import dataclasses
import datetime
import enum
import heapq
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict, namedtuple
from decimal import Decimal
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from cases import Case, is_ours, main
from loops import parquet_rows, save_csv, save_lines, save_parquet, sum_rows

if is_ours():
    import mapreduce
    from mapreduce import agg, count, emit, read

    run = partial(mapreduce.run, n_mappers=2)

WAIT = 1e-4  # the seconds that a map waits for each record, where a case has concurrency
library = cache(import_module)


def grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups.items()


# Aggregates: the job summarizes the amounts of each customer, who has ten orders


def aggregate(make_reduce, summarize, key="customer", **options):
    """Return a case whose reduce is `make_reduce()`, and whose loop calls `summarize` on each key's list of amounts."""

    def ours(path):
        inputs = read.parquet(path, [key, "amount"])
        run(lambda row: emit(row[key], row["amount"]), make_reduce(), inputs=inputs, output="out.parquet", **options)

    def loop(path):
        groups = grouped((row[key], row["amount"]) for row in parquet_rows(path, key, "amount"))
        summaries = ((group, summarize(amounts)) for group, amounts in groups)
        save_parquet(
            {"key": group} | (summary if type(summary) is dict else {"value": summary}) for group, summary in summaries
        )

    return Case("orders.parquet", ours, loop)


def spread(amounts):
    if len(amounts) < 2:
        return {"var": None, "std": None}
    mean = sum(amounts) / len(amounts)
    variance = sum([(amount - mean) ** 2 for amount in amounts]) / (len(amounts) - 1)
    return {"var": variance, "std": math.sqrt(variance)}


def quantile(amounts, fraction=0.9):
    amounts.sort()
    at = fraction * (len(amounts) - 1)
    low, high = amounts[math.floor(at)], amounts[math.ceil(at)]
    return low + (high - low) * (at % 1)


def own_aggregate():
    class Squares(agg.Aggregate):
        def start(self):
            return 0.0

        def add(self, state, value):
            return state + value * value

        def merge(self, a, b):
            return a + b

        def finish(self, state):
            return state

    return Squares()


AGGREGATES = {
    "agg-mean-min-max": aggregate(
        lambda: {"mean": agg.mean(), "min": agg.min(), "max": agg.max()},
        lambda amounts: {"mean": sum(amounts) / len(amounts), "min": min(amounts), "max": max(amounts)},
    ),
    "agg-first-last": aggregate(
        lambda: {"first": agg.first(), "last": agg.last()}, lambda amounts: {"first": amounts[0], "last": amounts[-1]}
    ),
    "agg-top-by": aggregate(lambda: agg.top(3, by=lambda amount: -amount), partial(heapq.nsmallest, 3)),
    "agg-median": aggregate(lambda: agg.median(), statistics.median),
    "agg-quantile-few": aggregate(lambda: agg.quantile(0.9), quantile, key="status"),
    "agg-std-var": aggregate(lambda: {"var": agg.var(), "std": agg.std()}, spread),
    "agg-count-distinct": aggregate(lambda: agg.count_distinct(), lambda amounts: len(set(amounts))),
    "agg-collect": aggregate(lambda: agg.collect(), list),
    "agg-own": aggregate(own_aggregate, lambda amounts: sum([amount * amount for amount in amounts])),
    "reduce-function": aggregate(lambda: lambda key, amounts: max(amounts), max),
    "combine": aggregate(lambda: max, max, combine=lambda key, amounts: max(amounts)),
    "sort-values": aggregate(lambda: lambda key, amounts: list(amounts), sorted, sort_values=True),
    "partitioner": aggregate(lambda: max, max, partitioner=lambda key, partitions: key % partitions),
    "many-reducers": aggregate(lambda: max, max, n_reducers=200),
    "little-memory": aggregate(lambda: max, max, memory="16MB"),
}


# Options: the job adds up the amounts in the lines of a narrow table


def amount_of(line):
    _, country, amount = line.split(",")
    if amount != "amount":
        emit(country, float(amount))


def amount_after_wait(line):
    time.sleep(WAIT)
    amount_of(line)


async def amount_after_async_wait(line):
    await library("asyncio").sleep(WAIT)
    amount_of(line)


def yielded_amount(line):
    _, country, amount = line.split(",")
    count("lines")
    if amount != "amount":
        yield country, float(amount)


def amounts(path):
    with open(path) as file:
        for line in file:
            _, country, amount = line.split(",")
            if amount != "amount\n":
                yield country, float(amount)


def add_up_loop(path):
    save_csv(sum_rows(amounts(path)))


def waiting_loop(path):
    save_csv(sum_rows(time.sleep(WAIT) or pair for pair in amounts(path)))


def add_up(path, mapper, **options):
    run(mapper, {"n": agg.count(), "total": agg.sum()}, inputs=path, output="out.csv", **options)


def option(mapper=amount_of, loop=add_up_loop, share=1, **options):
    return Case("narrow.csv", lambda path: add_up(path, mapper, **options), loop, share)


def on_pool(path):
    with mapreduce.Pool(2, setup=dict) as pool:
        add_up(path, amount_of, backend=pool)


def join(path):
    def matched(customer, early, late):
        return len(early) * len(late)

    orders = read.parquet(path, ["id", "customer"])
    maps = {
        "early": lambda row: emit(row["customer"], row["id"]),
        "late": lambda row: emit(row["customer"], -row["id"]),
    }
    run(maps, matched, inputs={"early": orders, "late": orders}, output="out")


def join_loop(path):
    early = dict(grouped((row["customer"], row["id"]) for row in parquet_rows(path, "id", "customer")))
    late = grouped((row["customer"], -row["id"]) for row in parquet_rows(path, "id", "customer"))
    save_lines(f"{customer}\t{len(early[customer]) * len(ids)}" for customer, ids in late)


OPTIONS = {
    "yield-and-count": option(yielded_amount),
    "skipping": option(skip_bad_records=10, skip_bad_files=1),
    "retries": option(retry_on=OSError, task_timeout=600, backup_after=60),
    "cache": option(cache="cache"),
    "resume": option(resume="resume"),
    "report-and-progress": option(report="report.html", progress=True),
    "pool-and-setup": option()._replace(ours=on_pool),
    "threads": option(amount_after_wait, waiting_loop, share=0.004, concurrency=8),
    "async": option(amount_after_async_wait, waiting_loop, share=0.004),
    "join": Case("orders.parquet", join, join_loop),
}


# Types: the job makes a key or a value of each order, and counts the values of each key


Point = namedtuple("Point", "customer status")
Status = enum.Enum("Status", "open paid sent void")


@dataclasses.dataclass(frozen=True)
class Frozen:
    customer: int
    status: str


@dataclasses.dataclass(slots=True)
class Slotted:
    customer: int
    status: str


class Plain:
    def __init__(self, customer, status):
        self.customer = customer
        self.status = status


def midnight(row):
    return datetime.datetime.combine(row["day"], datetime.time(), datetime.UTC)


def of_type(key, value):
    """Return a case whose functions `key` and `value` each take a row. The answer is how many keys have each count."""

    def save(counts):
        save_lines(f"{values}\t{keys}" for values, keys in Counter(counts).items())

    def ours(path):
        inputs = read.parquet(path, ["customer", "day", "status", "amount"])
        result = run(
            lambda row: emit(key(row), value(row)), lambda _, values: emit(None, len(list(values))), inputs=inputs
        )
        save(values for _, values in result)

    def loop(path):
        rows = parquet_rows(path, "customer", "day", "status", "amount")
        save(len(values) for _, values in grouped((key(row), value(row)) for row in rows))

    return Case("orders.parquet", ours, loop, share=0.25)


def values(value):
    return of_type(lambda row: row["customer"], value)


def keys(key):
    return of_type(key, lambda row: 1)


TYPES = {
    "values-times": values(
        lambda row: (row["day"], midnight(row), datetime.time(1), datetime.timedelta(row["amount"]))
    ),
    "values-numbers": values(
        lambda row: (Decimal(row["customer"]), row["customer"] << 64, library("uuid").UUID(int=row["customer"]))
    ),
    "values-numpy": values(
        lambda row: (library("numpy").float32(row["amount"]), library("numpy").full(8, row["amount"]))
    ),
    "values-sets-enums": values(lambda row: ({row["customer"], 1}, Status[row["status"]], row["status"].encode())),
    "values-objects": values(
        lambda row: [cls(row["customer"], row["status"]) for cls in (Point, Frozen, Slotted, Plain)]
    ),
    "keys-times": keys(lambda row: (row["day"], midnight(row), datetime.timedelta(row["customer"] % 100))),
    "keys-numbers": keys(lambda row: (Decimal(row["customer"]), library("uuid").UUID(int=row["customer"]))),
    "keys-named-tuples": keys(lambda row: Point(row["customer"], row["status"])),
    "keys-objects": keys(lambda row: Frozen(row["customer"], Status[row["status"]])),
}


# Commands, which print to the file `out`


def piped(path):
    return subprocess.Popen(["cat", path], stdout=subprocess.PIPE, text=True).stdout


def command(input, arguments, loop, from_stdin=False):
    def ours(path):
        os.dup2(os.open("out", os.O_WRONLY | os.O_CREAT), 1)
        if from_stdin:
            with piped(path) as pipe:
                os.dup2(pipe.fileno(), 0)
            path = "-"
        sys.argv = ["mapreduce", *arguments, path, "-m", "2"]
        try:
            import_module("runpy").run_module("mapreduce", run_name="__main__")
        except SystemExit as ending:
            if ending.code != 1:  # grep may match nothing in three lines
                raise

    return Case(input, ours, loop)


def word_counts(path, split=str.split):
    counts = Counter()
    with open(path) as file:
        for line in file:
            counts.update(split(line))
    return counts


def save_counts(counts):
    save_lines(f"{word}\t{count}" for word, count in counts)


def commonest(path):
    counts = word_counts(path, lambda line, find=re.compile("[a-z]+").findall: find(line.lower()))
    save_counts(heapq.nsmallest(10, counts.items(), key=lambda pair: (-pair[1], pair[0])))


def grep(path, open_input=open):
    with open_input(path) as file, open("out", "w") as out:
        out.writelines(filter(re.compile("^[1-5][a-z]").search, file))


def sort(path):
    with open(path) as file, open("out", "w") as out:
        out.writelines(sorted(file))


def run_job_file(path):
    Path("job.py").write_text("def map(line):\n    for word in line.split():\n        yield word, 1\n\nreduce = sum\n")
    command(None, ["run", "job.py"], None).ours(path)


def each_word_loop(path):
    counts = defaultdict(int)
    with open(path) as file:
        for line in file:
            for word in line.split():
                counts[word] += 1
    save_counts(sorted(counts.items()))


MAPPER = "cut -d, -f2,6 | tr , '\\t'"
REDUCER = "cut -f1 | uniq -c"


def stream(path):
    with open(path) as file:
        lines = subprocess.check_output(MAPPER, shell=True, stdin=file).splitlines(keepends=True)
    lines.sort(key=lambda line: line.partition(b"\t")[0])
    with open("out", "w") as out:
        subprocess.run(REDUCER, shell=True, input=b"".join(lines), stdout=out, check=True)


COMMANDS = {
    "wordcount": command("words.txt", ["wordcount"], lambda path: save_counts(sorted(word_counts(path).items()))),
    "wordcount-pattern": command("words.txt", ["wordcount", "-i", "--top=10", "--pattern=[a-z]+"], commonest),
    "grep": command("words.txt", ["grep", "^[1-5][a-z]"], grep),
    "grep-stdin": command("words.txt", ["grep", "^[1-5][a-z]"], partial(grep, open_input=piped), from_stdin=True),
    "sort": command("words.txt", ["sort"], sort),
    "run": Case("words.txt", run_job_file, each_word_loop),
    "stream": command("orders.csv", ["stream", "--mapper", MAPPER, "--reducer", REDUCER], stream),
}

CASES = AGGREGATES | OPTIONS | TYPES | COMMANDS

if __name__ == "__main__":
    main(CASES)
