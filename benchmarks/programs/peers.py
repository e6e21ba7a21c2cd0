"""The workloads as users of other tools would write them, on two workers:  peers.py PEER WORKLOAD INPUT OUTPUT

`loop`, the plain one-process program, defines the right answer.
"""

import functools
import itertools
import multiprocessing
import operator
import os
import subprocess
import sys
from collections import Counter, defaultdict

import logic

WORKERS = 2
STEP = 16 << 20


def row(pair):
    key, value = pair
    return f'["{key[0]}", {key[1]}]\t{value}' if type(key) is tuple else f"{key}\t{value}"


def save(out, lines):
    os.makedirs(out)
    with open(f"{out}/part-00000", "w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in lines)


def grouped(parse, lines):
    groups = defaultdict(list)
    for key, value in map(parse, lines):
        groups[key].append(value)
    return groups


def summaries(summarize, groups):
    return (row((key, summarize(groups[key]))) for key in sorted(groups))


def loop(workload, path, out):
    with open(path, encoding="utf-8", newline="" if workload == "csv" else None) as file:
        if workload == "wordcount":
            counts = defaultdict(int)
            for line in file:
                for word in line.split():
                    counts[word] += 1
            save(out, map(row, sorted(counts.items())))
        elif workload == "sort":
            save(out, sorted(file.read().splitlines()))
        elif workload in ("csv", "jsonl"):
            import csv
            import json

            rows = csv.DictReader(file) if workload == "csv" else map(json.loads, file)
            save(out, (f"{click['user']}\t{click['url']}" for click in rows if int(click["size"]) > 89_000))
        else:
            parse, summarize = logic.grouping(workload)
            save(out, summaries(summarize, grouped(parse, file)))


def text_of(path, start, end):
    with open(path, "rb") as file:
        if start:
            file.seek(start - 1)
            file.readline()
        data = file.read(max(0, end - file.tell()))
        return (data + file.readline() if data[-1:] not in b"\n" else data).decode()


cached_grouping = functools.cache(logic.grouping)


def pool_task(task):
    workload, ranges = task
    text = "".join(text_of(*place) for place in ranges)
    if workload in ("wordcount", "small-files", "three-lines"):
        return Counter(text.split())
    return sorted(text.splitlines()) if workload == "sort" else grouped(cached_grouping(workload)[0], text.splitlines())


def pool(workload, path, out, start_method="fork"):
    """multiprocessing.Pool over byte ranges, merged in the parent. Everything stays in memory."""
    if os.path.isdir(path):
        files = [(f"{path}/{name}", 0, STEP) for name in os.listdir(path)]
        tasks = [(workload, files[at : at + 800]) for at in range(0, len(files), 800)]
    else:
        tasks = [(workload, [(path, start, start + STEP)]) for start in range(0, os.path.getsize(path), STEP)]
    counting = workload in ("wordcount", "small-files", "three-lines")
    summarize = None if counting or workload == "sort" else cached_grouping(workload)[1]
    with multiprocessing.get_context(start_method).Pool(WORKERS) as workers:
        parts = workers.imap_unordered(pool_task, tasks)
        if counting:
            counts = Counter()
            for part in parts:
                counts.update(part)
            save(out, map(row, sorted(counts.items())))
        elif workload == "sort":
            save(out, sorted(itertools.chain.from_iterable(parts)))
        else:
            groups = defaultdict(list)
            for part in parts:
                for key, values in part.items():
                    groups[key] += values
            save(out, summaries(summarize, groups))


def spawn_pool(workload, path, out):
    pool(workload, path, out, "spawn")


def floor_task(task):
    workload, path, start, end = task
    emit = operator.is_  # a compiled function of two arguments that does next to nothing

    def words(line):
        for word in line.split():
            emit(word, 1)

    def stamps(line):
        user, stamp, _url, _size = line.split("\t")
        emit(user, int(stamp))

    mapper = {"wordcount": words, "sessions": stamps, "sort": lambda line: emit(line[:10], line)}[workload]
    for at in range(start, end, 1 << 16):
        for line in text_of(path, at, min(end, at + (1 << 16))).split("\n")[:-1]:
            mapper(line)


def floor(workload, path, out):
    """Reading and the map calls alone: what no shuffle, however fast, could beat."""
    half = os.path.getsize(path) // 2
    with multiprocessing.get_context("fork").Pool(WORKERS) as workers:
        workers.map(floor_task, [(workload, path, 0, half), (workload, path, half, 2 * half)])


def dask(workload, path, out):
    import dask
    import dask.bag

    dask.config.set(scheduler="processes", num_workers=WORKERS)
    lines = dask.bag.read_text(path, blocksize=STEP)
    if workload == "wordcount":
        pairs = lines.map(str.split).flatten().frequencies()
    else:
        groups = lines.map(logic.click).groupby(lambda pair: pair[0], shuffle="disk")
        pairs = groups.map(lambda group: (group[0], logic.visits(stamp for _, stamp in group[1])))
    pairs.map(row).to_textfiles(f"{out}/part-*")


def spark(workload, path, out):
    from pyspark import SparkConf, SparkContext

    os.environ.update(PYSPARK_PYTHON=sys.executable, PYTHONPATH=os.path.dirname(__file__), SPARK_LOCAL_IP="127.0.0.1")
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    lines = SparkContext(f"local[{WORKERS}]", conf=SparkConf().setAll(list(settings.items()))).textFile(path)
    if workload == "wordcount":
        result = lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(operator.add).map(row)
    elif workload == "sessions":
        result = lines.map(logic.click).groupByKey().mapValues(logic.visits).map(row)
    else:
        result = lines.sortBy(lambda line: line[:10])
    result.saveAsTextFile(out)


def duckdb(workload, path, out):
    """Native code, with no Python for each record: a limit to look at."""
    import duckdb

    lines = "read_csv($path, header=false, delim='\\t', quote='', columns={'line': 'VARCHAR'})"
    clicks = "read_csv($path, header=false, delim='\\t', names=['u', 't', 'url', 'size'])"
    query = {
        "wordcount": f"SELECT w, count(*) FROM (SELECT unnest(string_split(line, ' ')) w FROM {lines}) GROUP BY w",
        "sessions": "SELECT u, 1 + count(*) FILTER (gap > 1800) FROM "
        f"(SELECT u, t - lag(t) OVER (PARTITION BY u ORDER BY t) gap FROM {clicks}) GROUP BY u",
        "sort": f"SELECT line FROM {lines} ORDER BY line",
    }[workload]
    os.makedirs(out)
    os.chdir(out)
    duckdb.execute(f"SET threads={WORKERS}")
    duckdb.execute(f"COPY ({query}) TO 'part-00000' (HEADER false, DELIMITER '\t')", {"path": path})


def gnu_sort(workload, path, out):
    os.makedirs(out)
    with open(path, "rb") as source, open(f"{out}/part-00000", "wb") as sink:
        command = ["sort", f"--parallel={WORKERS}", "-S", "512M"]
        subprocess.run(command, check=True, stdin=source, stdout=sink, env=os.environ | {"LC_ALL": "C"})


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
