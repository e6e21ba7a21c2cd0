"""One task reduces a whole partition, however slow it is and however many workers are idle."""

import functools
import sqlite3
import time
from contextlib import closing

from support import emit_pair

from mapreduce import hash_partition, read, run

KEYS = [key for key in range(1000) if hash_partition(key, 2) == 0][:240]
PAIRS = read.items([(key, 1) for key in KEYS])


def test_reduce_runs_once_for_each_key(tmp_path):
    @functools.cache
    def rate():
        return 2

    def reduce(key, values):
        time.sleep(0.003)  # a slow key
        with open(tmp_path / "calls", "a") as file:
            file.write(f"{key}\n")
        return rate() if key in KEYS[200:] else 1

    result = run(emit_pair, reduce, 2, inputs=PAIRS)
    assert (tmp_path / "calls").read_text().split() == list(map(str, KEYS))
    assert result.stats.attempts == result.stats.shards + 2


def test_reduce_may_keep_its_state_in_a_database(tmp_path):
    def reduce(key, values):
        time.sleep(0.003)  # a slow key
        with closing(sqlite3.connect(tmp_path / "seen.db", isolation_level=None)) as db:
            db.executescript(
                f"pragma synchronous=off; create table if not exists seen(k); insert into seen values ({key})"
            )
            return db.execute("select count(*) from seen").fetchone()[0]

    assert list(run(emit_pair, reduce, 2, inputs=PAIRS)) == [(key, n) for n, key in enumerate(KEYS, 1)]
