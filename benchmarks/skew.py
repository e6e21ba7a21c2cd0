"""A job whose time is all in reduce:  skew.py even|scattered|last OUTPUT

Unless it is even, half of its values are in a tenth of the first partition's keys: every tenth one, or the last.
"""

import math
import sys

from mapreduce import emit_many, hash_partition, read, run

KEYS, VALUES, ROUNDS = range(20_000), 8_000_000, 20

first = [key for key in KEYS if hash_partition(key, 2) == 0]
heavy = {"even": list(KEYS), "scattered": first[::10], "last": first[-len(first) // 10 :]}[sys.argv[1]]


def spread(turn):
    for keys in (list(KEYS), heavy):
        many = keys * round(VALUES / 2 / ROUNDS / len(keys))
        emit_many(many, range(turn, turn + len(many)))


def score(key, values):
    return math.fsum(math.log1p(value) * math.sin(value) + len(f"{value:x}") for value in values)


result = run(spread, score, 2, inputs=read.items(range(ROUNDS)), output=sys.argv[2])
assert len(result) == len(KEYS)
