"""Named inputs."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, emit_pair

from mapreduce import TaskError, agg, context, emit, read
from mapreduce._native import fallback, loops
from mapreduce._shuffle import merging

_sides = st.lists(st.tuples(st.integers(0, 3), st.sampled_from([1, 1, None, "x" * 300, [2]])), max_size=12)


def nested(key, a, b, c):
    yield "sizes", (key, len(a), len(b), len(c), bool(b), a == b, c != [], a + b, a[1::2], a[::-1], a[-1] if a else 0)
    for left in a:
        for right in b:
            yield key, (left, right, list(c))


# A task's state has the compiled class as its base, and so takes only the compiled cursor.
SHUFFLE_LOOPS = set(fallback.__all__) - {"RecordCursor"}


@pytest.mark.slow
@given(
    st.tuples(_sides, _sides, _sides, _sides),
    st.sampled_from([1, 700, "1MB"]),
    st.sampled_from([1, "1MB"]),
    st.booleans(),
)
def test_a_join_is_nested_loops(inline, monkeypatch, tables, memory, shard_size, uses_fallback):
    a, more_a, b, c = tables
    wanted = []
    for key in sorted({key for table in tables for key, _ in table}):
        wanted += nested(key, *([value for own, value in table if own == key] for table in (a + more_a, b, c)))
    inputs = {"a": [read.items(a), read.items(more_a)], "b": read.items(b), "c": read.items(c)}
    with monkeypatch.context() as patch:
        patch.setattr(merging, "fan_in", lambda spans, memory: 2)
        for name in SHUFFLE_LOOPS if uses_fallback else ():
            patch.setattr(loops, name, getattr(fallback, name))
        result = inline(lambda pair: [pair], nested, 2, 2, inputs=inputs, memory=memory, shard_size=shard_size)
        assert list(result) == wanted


def test_a_job(run, file):
    def pair(number, customers, orders):
        for customer in customers:
            customer["seen"] = True
        return customers[0] if customers else None, orders, orders[-1:]

    maps = {
        "orders": lambda path, row: emit(row["by"], (context().input, row["n"])),
        "customers": lambda row: emit(row["id"], row),
    }
    inputs = {
        "customers": read.csv(file("id,name\n1,Al\n2,Bo\n", "c.csv"), types={"id": int}),
        "orders": read.jsonl(file('{"by": 1, "n": 9}\n{"by": 3, "n": 5}\n{"by": 1, "n": 7}\n', "o.jsonl")),
    }
    assert list(run(maps, pair, inputs=inputs, sort_values=repr)) == [
        (1, ({"id": 1, "name": "Al"}, [("orders", 7), ("orders", 9)], [("orders", 9)])),
        (2, ({"id": 2, "name": "Bo"}, [], [])),
        (3, (None, [("orders", 5)], [("orders", 5)])),
    ]
    assert dict(run(maps, agg.count(), inputs=inputs)) == {1: 3, 2: 1, 3: 1}


def test_each_input_is_combined_by_itself(inline):
    inputs = {"a": read.items([(1, 1)] * 5), "b": read.items([(1, 10)] * 5)}
    assert list(inline(emit_pair, lambda key, a, b: (sum(a), sum(b)), combine=sum, inputs=inputs)) == [(1, (5, 50))]


def test_mistakes(inline):
    def second(n):
        raise KeyError(n)

    inputs = {"a": read.items([(1, 1)]), "b": read.items([2])}
    with pytest.raises(TypeError, match=r"expected reduce\(key, a, b\)"):
        inline(emit_pair, lambda key, values: 0, inputs=inputs)
    with pytest.raises(TypeError, match="`b` would get the input 'a'"):
        inline(emit_pair, lambda key, b, a: 0, inputs=inputs)
    with pytest.raises(ValueError, match="the same names"):
        inline({"a": emit_pair}, inputs=inputs)
    with pytest.raises(TaskError, match="the map function second failed on item 0 of the input 'b'"):
        inline({"a": emit_pair, "b": second}, inputs=inputs)


QUERIES = {
    1: """select l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), sum(net), sum(net * (1 + l_tax)),
        avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
        from items where l_shipdate <= '1998-09-02' group by all order by 1, 2""",
    3: """select l_orderkey, sum(net), o_orderdate, o_shippriority
        from 'customer.parquet' join 'orders.parquet' on c_custkey = o_custkey join items on l_orderkey = o_orderkey
        where c_mktsegment = 'BUILDING' and o_orderdate < '1995-03-15' and l_shipdate > '1995-03-15'
        group by all order by 2 desc, 3 limit 10""",
    6: """select sum(l_extendedprice * l_discount) from items
        where year(l_shipdate) = 1994 and l_discount between 0.05 and 0.07 and l_quantity < 24""",
    13: """select orders, count(*) from (
            select c_custkey, count(o_orderkey) orders from 'customer.parquet' left join 'orders.parquet'
            on c_custkey = o_custkey and o_comment not like '%special%requests%' group by all
        ) group by all order by 2 desc, 1 desc""",
}


@pytest.mark.parametrize("number", QUERIES)
@pytest.mark.slow
def test_the_tpch_examples_agree_with_duckdb(tmp_path, monkeypatch, number):
    monkeypatch.chdir(tmp_path)
    subprocess.check_call(
        [Path(sys.executable).with_name("tpchgen-cli"), "parquet", "-s0.005", "--tables=customer,orders,lineitem"]
    )
    items = "with items as (select *, l_extendedprice * (1 - l_discount) net from 'lineitem.parquet')"
    wanted = duckdb.sql(f"{items} {QUERIES[number]}").fetchall()
    printed = subprocess.check_output([sys.executable, ROOT / f"examples/tpch_q{number}.py", "."], text=True)
    assert wanted
    for line, row in zip(printed.splitlines(), wanted, strict=True):
        for text, cell in zip(line.split("|"), row, strict=True):
            assert float(text) == pytest.approx(cell, 1e-12) if type(cell) is float else text == str(cell)
