"""The examples that are pipelines give known answers, and a type checker follows the rows along a chain."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from support import ROOT, output_text

from mapreduce import read

pytestmark = pytest.mark.slow

REVENUE = "sum(l_extendedprice * (1 - l_discount)) revenue"
QUERIES = {
    5: f"""select n_name, {REVENUE} from customer, orders, lineitem, supplier, nation, region
        where c_custkey = o_custkey and l_orderkey = o_orderkey and l_suppkey = s_suppkey and c_nationkey = s_nationkey
        and s_nationkey = n_nationkey and n_regionkey = r_regionkey and r_name = 'ASIA' and year(o_orderdate) = 1994
        group by all order by revenue desc""",
    10: f"""select c_custkey, c_name, {REVENUE}, c_acctbal, n_name, c_address, c_phone, c_comment
        from customer, orders, lineitem, nation
        where c_custkey = o_custkey and l_orderkey = o_orderkey and c_nationkey = n_nationkey and l_returnflag = 'R'
        and o_orderdate >= '1993-10-01' and o_orderdate < '1994-01-01' group by all order by revenue desc limit 20""",
    18: """select c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity)
        from customer, orders, lineitem where c_custkey = o_custkey and o_orderkey = l_orderkey
        and o_orderkey in (select l_orderkey from lineitem group by all having sum(l_quantity) > 300)
        group by all order by o_totalprice desc, o_orderdate limit 100""",
}


def run_example(name, *arguments, directory):
    return subprocess.check_output([sys.executable, ROOT / f"examples/{name}.py", *arguments], cwd=directory, text=True)


@pytest.mark.parametrize("number", QUERIES)
def test_tpch_pipelines_agree_with_duckdb(number, tmp_path):
    subprocess.check_call([Path(sys.executable).with_name("tpchgen-cli"), "parquet", "-s0.01"], cwd=tmp_path)
    with duckdb.connect() as database:
        for path in tmp_path.glob("*.parquet"):
            database.sql(f"create view {path.stem} as from '{path}'")
        rows = database.sql(QUERIES[number]).fetchall()
    assert len(rows) > 1
    printed = run_example(f"tpch_q{number}", ".", directory=tmp_path)
    assert printed.splitlines() == ["|".join(map(str, row)) for row in rows]


def test_daily_sessions(file, tmp_path):
    lines = [
        "2024-03-01T23:50 al /",
        "2024-03-02T09:00 al /",
        "reboot",
        "2024-03-02T00:10 al /",
        "2024-03-02T08:00 bo /",
    ]
    run_example("daily_sessions", file(gzip.compress("\n".join(lines).encode()), "log.gz"), directory=tmp_path)
    assert [[str(row[name]) for name in ("day", "user", "end")] for row in read.parquet(tmp_path / "daily")] == [
        ["2024-03-01", "al", "2024-03-02 00:10:00"],
        ["2024-03-02", "al", "2024-03-02 09:00:00"],
        ["2024-03-02", "bo", "2024-03-02 08:00:00"],
    ]
    assert (tmp_path / "users.csv").read_text() == "day,users\n2024-03-01,1\n2024-03-02,2\n"
    assert output_text(tmp_path / "rejects") == "reboot\n"


def test_prepare_corpus(file, tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2, "c": 3}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    texts = ["a b c", "a b", "A  b c", "c c x", "b b b", "a a a a", "c b a"]
    file("".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(texts)), "docs.jsonl")
    run_example("prepare_corpus", "tokenizer.json", "docs.jsonl", directory=tmp_path)
    tokens = {row["id"]: row["tokens"] for row in read.parquet(tmp_path / "tokens")}
    assert tokens == {0: [1, 2, 3], 3: [3, 3, 0], 4: [2, 2, 2], 5: [1, 1, 1, 1], 6: [3, 2, 1]}
    assert list(tokens) != sorted(tokens)


TYPED_PROGRAM = """
from typing import Any, assert_type

from mapreduce import Dataset, agg, desc, read

async def fetch(url: str) -> bytes:
    return b""

lines = assert_type(Dataset("a.txt", n_mappers=2), Dataset[str])
assert_type(Dataset(read.csv("a.csv")), Dataset[Any])
lengths = assert_type(lines.flat_map(lambda line: line.split()).map(lambda word: len(word)), Dataset[int])
assert_type(lengths.filter(lambda n: n > 1).sort(desc(abs)).distinct().shuffle(1).limit(5).head(), list[int])
assert_type(lines.map(fetch, concurrency=4), Dataset[bytes])
assert_type(lengths.map_batches(lambda batch: [n / 2 for n in batch], 10).materialize(), Dataset[float])
assert_type(lengths.concat(lines), Dataset[int | str])
assert_type(lines.group_by(lambda line: line.lower()).map_groups(lambda key, rows: [next(rows)]), Dataset[str])
assert_type(next(iter(lines.group_by(word=len).agg(n=agg.count()))), dict[str, Any])
lengths.map(lambda n: n.upper())  # type: ignore[attr-defined]
Dataset("a.txt", mappers=2)  # type: ignore[call-overload]
"""


def test_types_follow_a_chain(file):
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy", file(TYPED_PROGRAM, "typed.py"), "--follow-imports=silent"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
