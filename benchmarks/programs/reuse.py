"""Times a tiny job, with its own workers or on a warm Pool:  reuse.py cold|warm plain|pandas INPUT JOBS"""

import statistics
import sys
import time
from contextlib import nullcontext

from mapreduce import Pool, emit_keys, run

workers, library, path, jobs = sys.argv[1:]
if library == "pandas":
    import pandas

    def words(line):
        emit_keys(pandas.Series(line.split()).str.upper(), 1)
else:

    def words(line):
        emit_keys(line.upper().split(), 1)


with Pool(2) if workers == "warm" else nullcontext("processes") as backend:
    times = []
    for _ in range(int(jobs)):
        began = time.perf_counter()
        counts = dict(run(words, sum, 2, inputs=path, backend=backend))
        times.append(time.perf_counter() - began)
        assert counts == {"BE": 2, "NOT": 1, "OR": 1, "TO": 2}
print(f"job_seconds={statistics.median(times[2:])}")
