"""Times a job whose records each emit 2,000 pairs of one kind, start-up left out:  scalars.py KIND RECORDS"""

import datetime
import decimal
import sys
import time
import uuid
from collections import deque

import numpy

from mapreduce import Pool, emit, emit_keys, read, run

_EACH = 2000
VALUES = {
    "float": lambda n: n / 100,
    "Decimal": lambda n: decimal.Decimal(n).scaleb(-2),
    "date": lambda n: datetime.date.fromordinal(730_000 + n),
    "datetime": lambda n: datetime.datetime(2024, 1, 1) + datetime.timedelta(seconds=n),
    "aware-datetime": lambda n: datetime.datetime.fromtimestamp(n, datetime.UTC),
    "UUID": lambda n: uuid.UUID(int=n << 100),
    "numpy.float64": lambda n: numpy.float64(n / 100),
}
kind = sys.argv[1]
records = int(sys.argv[2])
numbers = numpy.arange(_EACH) * 7 % 1000
if kind in VALUES:
    pairs = [(n % 1000, VALUES[kind](n)) for n in range(_EACH)]
else:
    column = numbers if kind == "numpy-tuples" else numbers.tolist()
    pairs = [(key, 1) for key in zip(column, column, strict=True)]


def each_pair(_):
    for key, value in pairs:
        emit(key, value)


def whole_array(_):
    for _ in range(10):
        emit_keys(numbers if kind == "array" else numbers.tolist(), 1)


with Pool(2) as pool:
    mapper = whole_array if kind in ("array", "tolist") else each_pair
    times = []
    for _ in range(5):
        began = time.perf_counter()
        run(mapper, lambda key, values: len(deque(values, 1)), inputs=read.items(range(records)), backend=pool).close()
        times.append(time.perf_counter() - began)
print(f"job_seconds={sorted(times)[2]}")
