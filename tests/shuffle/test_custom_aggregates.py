"""Users' own subclasses of agg.Aggregate."""

import pytest
from aggregating import both, budgets, shuffled
from hypothesis import given
from hypothesis import strategies as st
from support import emit_pair, sequential

from mapreduce import TaskError, agg, emit, read


class Joined(agg.Aggregate):
    """Joins texts, so that the result shows the order of the values."""

    def __init__(self, separator):
        self.separator = separator

    def start(self):
        return []

    def add(self, state, value):
        state.append(value.upper())
        return state

    def merge(self, a, b):
        a += b
        return a

    def finish(self, state):
        return self.separator.join(state)


class Latest(agg.Aggregate):
    """Has None as a state, and keeps the value that it is given."""

    def start(self):
        return None

    def add(self, state, value):
        return value

    def merge(self, a, b):
        return b


@given(both, budgets, st.lists(st.tuples(st.integers(0, 2), st.text("ab", max_size=200)), max_size=20), st.booleans())
def test_states_merge_in_input_order(loops, capacity, pairs, by_columns):
    def feed():
        if by_columns:
            loops.emit_many([key for key, _ in pairs], [value for _, value in pairs])
        else:
            loops.emit_pairs(pairs)

    reduce = {"n": agg.count(), "joined": Joined("-"), "latest": Latest()}
    assert dict(shuffled(loops, feed, reduce, capacity)) == {
        key: {"n": len(values), "joined": "-".join(values).upper(), "latest": values[-1]}
        for key, values in sequential(pairs).items()
    }


@pytest.mark.slow
def test_a_job_with_a_local_class_and_a_cache(run, tmp_path):
    class Shouted(Joined):
        def add(self, state, value):
            return super().add(state, value[0] + "!")

    job = {"inputs": read.items(["a", "b"]), "cache": tmp_path / "cache", "depends_on": []}
    for separator, q, is_cached in [("-", 0, False), ("-", 0, True), ("+", 0, False), ("+", 1, False)]:
        reduce = {"text": Shouted(separator), "code": agg.quantile(q, 1)}
        with run(lambda text: emit("k", (text, ord(text))), reduce, 1, **job) as result:
            assert dict(result) == {"k": {"text": f"A!{separator}B!", "code": 97 + q}}
            assert (result.stats.cached_tasks > 0) == is_cached


def test_add_gets_a_copy_and_none_is_a_result(inline):
    def mapper(_):
        row = {"n": 1}
        emit("row", row)
        row["n"] = 2
        emit("none", None)

    assert dict(inline(mapper, Latest(), inputs=read.items([0]))) == {"none": None, "row": {"n": 1}}


def test_states_that_grow_are_spilled(inline):
    def mapper(_):
        for n in range(2000):
            emit("k", "a" if n < 1000 else "b" * 1000)

    result = inline(mapper, Joined(""), inputs=read.items([0]), memory="300KB")
    assert len(dict(result)["k"]) == 1_001_000 and result.stats.spills > 2


def test_a_value_that_add_refuses_is_its_records_fault(inline):
    job = {"reduce": {"n": agg.count(), "it": Joined("")}, "inputs": read.items([("k", "a"), ("k", 1), ("k", "b")])}
    with pytest.raises(TaskError, match=r"(?s)failed on item 1: AttributeError.*value\.upper"):
        inline(emit_pair, **job)
    assert dict(inline(emit_pair, skip_bad_records=1, **job)) == {"k": {"n": 2, "it": "AB"}}


@pytest.mark.parametrize(
    ("method", "replacement", "message"),
    [
        ("add", lambda self, state, value: state.append(value), r"item 0: TypeError: Broken.add\(\) returned None"),
        (
            "merge",
            lambda self, a, b: a.extend(b),
            r"Broken failed on key 'k': TypeError: Broken.merge\(\) returned None",
        ),
        ("finish", lambda self, state: 1 / 0, "the aggregate Broken failed on key 'k': ZeroDivisionError"),
    ],
)
def test_an_error_names_the_aggregate(inline, method, replacement, message):
    broken = type("Broken", (Joined,), {method: replacement})("")
    with pytest.raises(TaskError, match=message):
        inline(emit_pair, broken, inputs=read.items([("k", "a"), ("k", "b")]), shard_size=1)


def test_the_class_in_place_of_an_instance_is_refused(inline):
    with pytest.raises(TypeError, match=r"an instance of the aggregate: Latest\(\)"):
        inline(emit_pair, Latest, inputs=read.items([]))
