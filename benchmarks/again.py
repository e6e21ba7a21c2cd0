"""Time a job whose map dominates, over 100 files, with a cache and without. Each run is a whole process."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import data
from measure import HERE

FILES, REPEATS = 100, 3
JOB = """
import sys, zlib
from mapreduce import emit, read, run, write

def signature(document):
    words = document["text"].encode().split()
    shingles = [b" ".join(words[at : at + 3]) for at in range(len(words))]
    emit(sum(min(zlib.crc32(shingle, seed) for shingle in shingles) for seed in range(4)) % 1000, document["id"])

out = write.tsv("out", overwrite=True)
result = run(signature, lambda band, ids: REDUCE, inputs=read.jsonl("in"), output=out, cache=CACHE)
print(result.stats.shards + result.stats.partitions - result.stats.cached_tasks)
"""


def timed(root, cache, reduce="sum(ids)"):
    """The seconds, the tasks that ran, and the answer."""
    (root / "job.py").write_text(JOB.replace("REDUCE", reduce).replace("CACHE", repr(cache)))
    began = time.perf_counter()
    tasks = subprocess.run([sys.executable, "job.py"], cwd=root, check=True, capture_output=True).stdout
    return time.perf_counter() - began, int(tasks), [part.read_bytes() for part in sorted(root.glob("out/part-*"))]


def main():
    lines = data.make(HERE / "data", "docs.jsonl", 200).read_bytes().splitlines(keepends=True)
    found = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=HERE / "data") as directory:
        (inputs := (root := Path(directory)) / "in").mkdir()
        for number in range(FILES):
            (inputs / f"{number:03}").write_bytes(b"".join(lines[number :: FILES + 1]))
        for _ in range(REPEATS):
            shutil.rmtree(root / "cache", ignore_errors=True)
            for name, cache in (("no cache", None), ("first run", "cache"), ("unchanged", "cache")):
                found[name].append(timed(root, cache))
                assert found[name][-1][2] == found["no cache"][-1][2]
            found["another reduce"].append(timed(root, "cache", "max(ids)"))
            (inputs / "050a").write_bytes(b"".join(lines[FILES :: FILES + 1]))
            found["one more file"].append(timed(root, "cache"))
            assert found["one more file"][-1][2] == timed(root, None)[2]
            (inputs / "050a").unlink()
    seconds = {name: statistics.median(run[0] for run in runs) for name, runs in found.items()}
    for name, runs in found.items():
        print(f"{name:<16}{seconds[name]:>7.2f} s{seconds[name] / seconds['first run']:>8.1%}{runs[0][1]:>5} tasks ran")


if __name__ == "__main__":
    main()
