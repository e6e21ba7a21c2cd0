"""agg.sum and agg.mean of NumPy arrays, against the same aggregates of each element."""

import numpy
import pytest
from aggregating import both, budgets, shuffled
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import emit_pair

from mapreduce import TaskError, agg, emit, read
from mapreduce._native import _compiled

SUMS = {"sum": agg.sum(), "mean": agg.mean()}
_dtypes = st.lists(st.sampled_from(["f8", "f4", "i8", "u8", "i1", "?", ">f8"]), min_size=1, max_size=2)
_arrays = st.tuples(_dtypes, st.sampled_from([(2,), (2, 2), (0,)])).flatmap(
    lambda drawn: st.lists(arrays(st.sampled_from(drawn[0]), drawn[1]), min_size=1, max_size=12)
)


def assert_same_as_by_element(loops, capacity, given_arrays):
    ((_, result),) = shuffled(loops, lambda: loops.emit_many("k", given_arrays), SUMS, capacity)
    pairs = [pair for array in given_arrays for pair in enumerate(array.ravel().tolist())]
    by_element = shuffled(_compiled, lambda: _compiled.emit_pairs(pairs), SUMS)
    for name, array in result.items():
        assert array.shape == given_arrays[0].shape
        assert repr(array.ravel().tolist()) == repr([row[name] for _, row in by_element])


@given(both, budgets, _arrays)
def test_arrays_add_up_as_their_elements_do(loops, capacity, given_arrays):
    assert_same_as_by_element(loops, capacity, given_arrays)


def test_many_vectors_of_all_sizes_add_up_exactly():
    assert_same_as_by_element(_compiled, 1 << 20, list(numpy.random.default_rng(1).lognormal(0, 20, (1500, 3)) - 1))


def test_an_array_is_copied_when_it_is_emitted(inline):
    def mapper(_):
        vector = numpy.zeros(2, int)
        for _ in range(3):
            vector += 1
            emit("k", vector)

    assert dict(inline(mapper, agg.sum(), inputs=read.items([0])))["k"].tolist() == [6, 6]


@pytest.mark.parametrize("shard_size", [1, "1MB"])
@pytest.mark.parametrize(
    ("other", "message"), [(numpy.ones(1), r"shapes .* \(1,\) and \(2,\)"), (1.0, "single values")]
)
def test_other_shapes_fail_with_their_key(inline, other, message, shard_size):
    with pytest.raises(TaskError, match=f"failed on key 'k'.*{message}"):
        inline(emit_pair, agg.sum(), inputs=read.items([("k", numpy.ones(2)), ("k", other)]), shard_size=shard_size)
