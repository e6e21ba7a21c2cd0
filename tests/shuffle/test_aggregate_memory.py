"""The aggregates that keep values or users' states stay within the memory budget."""

import pytest
from support import peak_megabytes

ONE_KEY_OF_NUMBERS = "emit_many('hot', range(n, 10_000_001, 8))"
ONE_KEY_OF_TEXTS = "for i in range(15_000): emit('hot', f'{n}{i:01000}')"
MANY_KEYS = "for i in range(15_000): emit((n, i // 10), f'{n}{i:01000}')"


@pytest.mark.parametrize(
    ("emitting", "reduce", "printed", "expected"),
    [
        (ONE_KEY_OF_NUMBERS, "agg.median()", "dict(result)['hot']", 5_000_000.0),
        (ONE_KEY_OF_TEXTS, "agg.count_distinct()", "dict(result)['hot']", 120_000),
        (MANY_KEYS, "agg.collect()", "sum(len(texts) for _, texts in result)", 120_000),
        (MANY_KEYS, "Texts()", "sum(len(texts) for _, texts in result)", 120_000),
    ],
    ids=["median", "count_distinct", "collect", "Aggregate"],
)
@pytest.mark.slow
def test_ten_times_the_budget(script, emitting, reduce, printed, expected):
    caller = script.start(f"""
        from mapreduce import agg, emit, emit_many, read, run
        class Texts(agg.Aggregate):
            def start(self): return set()
            def add(self, state, text): return state | {{text}}
            def merge(self, a, b): return a | b
        def mapper(_):
            for n in range(8):
                {emitting}
        result = run(mapper, {reduce}, 2, 2, inputs=read.items([0]), memory="8MB")
        print({printed})
    """)
    peak = peak_megabytes(caller)
    assert caller.communicate() == (f"{expected}\n", "")
    assert peak < 8 + 3 * 40
