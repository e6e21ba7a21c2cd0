"""Holding back a record's effects, compiled and in the fallback, against a list."""

import copy
import datetime
from decimal import Decimal

import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import TaskError
from mapreduce._encoding.class_table import ClassTable
from mapreduce._native import _compiled, fallback

both = pytest.mark.parametrize("loops", [_compiled, fallback], ids=["compiled", "fallback"])

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**70), 2**70),
    st.floats(),
    st.text(max_size=3),
    st.binary(max_size=3),
    st.sampled_from([Decimal("1.50"), datetime.date(2024, 2, 29), datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)]),
)
keys = scalars | st.tuples(scalars, scalars) | st.just(strategies.Point(1, 2))
values = st.recursive(
    scalars,
    lambda items: st.one_of(
        st.lists(items, max_size=3),
        st.tuples(items, items),
        st.dictionaries(st.sampled_from(["a", "b", 1, (1, 2)]), items, max_size=3),
        st.builds(strategies.Point, items, items),
    ),
    max_leaves=6,
)
effects = st.one_of(
    st.tuples(st.just("emit"), keys, values),
    st.tuples(st.just("emit_to"), keys, values),
    st.tuples(st.just("count"), st.sampled_from("ab"), st.sampled_from([1, -3, 0.1, 2**62, 2**70])),
)


class Harness:
    """A running task whose effects are held back, and whose targets append to `released`."""

    def __init__(self, loops, capacity=1 << 20):
        self.loops, self.released = loops, []
        codec = loops.Codec(ClassTable())
        self.target = loops.CallTarget(codec, lambda *pair: self.released.append(("emit", *pair)))
        side = loops.CallTarget(codec, lambda *pair: self.released.append(("emit_to", *pair)))
        self.state = loops.TaskState(2, lambda: TaskError("too many"))
        self.state.open_side_output = {"side": side}.get
        self.pending = loops.PendingEffects(codec, self.target, self.state, capacity)

    def __enter__(self):
        self.loops.set_task_state(self.state)
        self.loops.set_target(self.pending)
        return self

    def __exit__(self, *exception):
        self.loops.set_task_state(None)
        self.loops.set_target(None)


def spoil(value):
    """Empty every list and dict in a value."""
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            spoil(item)
        if not isinstance(value, tuple):
            value.clear()


@both
@settings(max_examples=60)
@given(st.lists(st.tuples(st.lists(effects, max_size=5), st.booleans()), max_size=3), st.sampled_from([0, 300, 10**6]))
def test_good_records_are_released_as_they_were_emitted(loops, records, capacity):
    expected, counters = [], {}
    with Harness(loops, capacity) as task:
        for record_effects, is_good in records:
            for kind, key, value in copy.deepcopy(record_effects):
                if kind == "count":
                    loops.count(key, n=value)
                elif kind == "emit":
                    loops.emit(key, value)
                else:
                    loops.emit_to("side", key, value)
                spoil(value)
            assert repr(task.released) == repr(expected)
            if not is_good:
                task.pending.discard()
                continue
            task.pending.release()
            for kind, key, value in record_effects:
                if kind == "count":
                    counters[key] = counters.get(key, 0) + value
                else:
                    expected.append((kind, key, value))
        assert repr((task.released, task.state.counters)) == repr((expected, counters))


@both
def test_a_value_keeps_its_shared_parts_and_cycles(loops):
    shared, cycle = [1], []
    cycle.append(cycle)
    with Harness(loops) as task:
        loops.emit("shared", {"a": shared, "b": (shared,)})
        loops.emit("cycle", cycle)
        task.pending.release()
    (_, _, twice), (_, _, looped) = task.released
    assert twice["a"] is twice["b"][0] and twice["a"] is not shared
    assert looped[0] is looped and looped is not cycle


@both
def test_what_cannot_be_sent_is_refused_at_once(loops):
    with Harness(loops) as task:
        for key, value in [({}, 1), ((1, {}), 1), ("k", [(n for n in ())])]:
            with pytest.raises(TypeError):
                loops.emit(key, value)
            with pytest.raises(TypeError):
                loops.emit_to("side", key, value)
        for arguments in [(1,), ("a", "1")]:
            with pytest.raises(TypeError):
                loops.count(*arguments)
        task.pending.release()
    assert (task.released, task.state.counters) == ([], {})


@both
def test_one_counter_too_many(loops):
    with Harness(loops) as task:
        for name in "abac":
            loops.count(name)
        with pytest.raises(TaskError, match="too many"):
            task.pending.release()
    assert task.state.counters == {"a": 2, "b": 1}


@given(st.lists(st.sampled_from([b"\n", b"\r", b"ab"])).map(b"".join), st.sampled_from([0, 2**40]))
def test_offsets_after_line_feeds(data, start):
    expected = [start + index + 1 for index, byte in enumerate(data) if byte == ord("\n")]
    assert _compiled.offsets_after_line_feeds(data, start) == fallback.offsets_after_line_feeds(data, start) == expected
