"""The workloads as mapreduce jobs:  ours.py VARIANT WORKLOAD INPUT OUTPUT [NAME=VALUE...]"""

import os
import sys
import time

import logic

from mapreduce import emit, emit_keys, read, run, write


def words(line):
    for word in line.split():
        emit(word, 1)


def yielded_words(line):
    for word in line.split():
        yield word, 1


def total(word, counts):
    return sum(counts)


def stamps(line):
    user, stamp, _url, _size = line.split("\t")
    emit(user, int(stamp))


def under_one_key(line):
    emit("all", logic.click(line)[1])


def by_prefix(line):
    emit(line[:10], line)


def each(prefix, lines):
    for line in lines:
        emit(prefix, line)


def large_clicks(row):
    if int(row["size"]) > 89_000:
        emit(row["user"], row["url"])


def job(variant, workload, path, out):
    if workload in ("wordcount", "three-lines", "small-files"):
        return {
            "emit": {"map": words, "reduce": sum},
            "emit_keys": {"map": lambda text: emit_keys(text.split(), 1), "reduce": sum, "inputs": read.chunks(path)},
            "reducer": {"map": words, "reduce": total},
            "yield": {"map": yielded_words, "reduce": total},
            "combiner": {"map": words, "reduce": total, "combine": total},
        }[variant]
    if workload == "sessions":
        return {"map": stamps, "reduce": lambda user, found: logic.visits(found)}
    if workload == "sort":
        return {"map": by_prefix, "reduce": each, "partitioner": "range", "output": write.lines(out)}
    if workload in ("csv", "jsonl"):
        return {"map": large_clicks, "inputs": getattr(read, workload)(path)}
    parse, summarize = logic.grouping(workload)
    return {
        "map": under_one_key if workload == "hot-key" else lambda line: emit(*parse(line)),
        "reduce": sum if summarize is sum else lambda key, values: summarize(values),
    }


def main(variant, workload, path, out, *settings):
    options = {name: int(value) if value.isdigit() else value for name, value in (s.split("=") for s in settings)}
    if "backend" in options:
        from distributed import Client

        options["backend"] = Client(options["backend"])
    began, cpu = time.perf_counter(), os.times()
    run(**{"n_mappers": 2, "inputs": path, "output": out} | job(variant, workload, path, out) | options)
    spent = os.times()
    print(f"job_seconds={time.perf_counter() - began}")
    print(f"caller_share={sum(spent[:2]) / (sum(spent[:4]) - sum(cpu[2:4]))}")


main(*sys.argv[1:])
