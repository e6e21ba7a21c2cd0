"""A reduce that takes its values for a list, or for one value, is told what it gets."""

import copy

import numpy
import pandas
import pytest
from support import emit_pair

from mapreduce import TaskError, emit, read

MISTAKES = {
    "two values": lambda a, b: a + b,
    "larger of two": lambda a, b: max(a, b),
    "len": lambda key, values: len(values),
    "index": lambda key, values: values[0],
    "method": lambda key, values: values.sum(),
    "in a generator": lambda key, values: ((key, n / len(values)) for n in [1]),
    "mean": lambda key, values: numpy.mean(values),
    "array": lambda key, values: numpy.array(values).shape,
    "returned": lambda key, values: values,
    "emitted": lambda key, values: emit(key, values),
    "as a key": lambda key, values: emit(values, key),
    "copied": lambda key, values: copy.copy(values),
}


@pytest.fixture
def reduce_with(inline):
    """Run a reduce over the values 1, 2 and 3 of one key."""
    return lambda reduce: dict(inline(emit_pair, reduce, 1, 1, inputs=read.items([("a", n) for n in (1, 2, 3)])))["a"]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_error_says_what_reduce_gets(reduce_with, mistake):
    with pytest.raises(TaskError, match=r"one-pass iterator over all of its values.*list\(values\)") as caught:
        reduce_with(MISTAKES[mistake])
    for internal_name in ("get_next", "ReduceValues", "_compiled"):
        assert internal_name not in str(caught.value)


def test_the_python_implementation_says_the_same(script):
    source = """
        from mapreduce import TaskError, read, run

        for reduce in (lambda a, b: a + b, lambda key, values: values.__array_struct__):
            try:
                run(lambda n: [(n, n)], reduce, inputs=read.items([1]), backend="inline")
            except TaskError as error:
                print(str(error).splitlines()[0])
    """
    added, as_array = script.output(source, env={"MAPREDUCE_PURE_PYTHON": "1"}).splitlines()
    assert "for +: 'int' and 'iterator'. Reduce is called once for each key" in added
    assert "NumPy cannot make an array from an iterator" in as_array


def test_other_errors_are_left_alone(reduce_with):
    with pytest.raises(TaskError, match="has no len") as caught:
        reduce_with(lambda key, values: len(next(values)))
    assert "one-pass" not in str(caught.value)


def test_what_takes_any_iterator_takes_the_values(reduce_with):
    def extend(key, values):
        seen = [0]
        seen += values
        return seen

    assert reduce_with(extend) == [0, 1, 2, 3]
    assert reduce_with(lambda key, values: values & {2: "x"}.keys()) == {2}
    assert reduce_with(lambda key, values: numpy.fromiter(values, int).tolist()) == [1, 2, 3]
    assert reduce_with(lambda key, values: pandas.Series(values).tolist()) == [1, 2, 3]
    assert reduce_with(lambda key, values: pandas.DataFrame(values)[0].tolist()) == [1, 2, 3]
