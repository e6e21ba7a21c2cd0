"""The errors that the compiled loops and their fallback both raise when user code misuses them.

Most of these functions return the error, for the caller to raise.
"""

import re
import reprlib

from ..errors import UnwritableError, redact

VALUES_REPR = "<iterator over the values of one key>"

_VALUES_CLASS = re.compile(r"[\w.]{0,80}\bReduceValues\b")
_WHAT_REDUCE_GETS = (
    "Reduce is called once for each key, with the key and a one-pass iterator over all of its values, as in "
    "`lambda key, values: sum(values)`. Where you need a list, use list(values)"
)

_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = 120


def short_repr(value: object) -> str:
    """Return a repr that is short enough for a message, with any credentials masked."""
    try:
        return redact(_repr.repr(value))
    except ValueError:  # an integer with more digits than Python will print
        return f"<{type(value).__name__}>"


def no_task() -> RuntimeError:
    """Return the error for a call to `emit` when no task is running."""
    return RuntimeError(
        "emit() works only inside map or reduce, in the process that runs them. To try a map by itself, use "
        'list(run(map, inputs=read.items([record]), backend="inline")), as under "Testing a mapper" in docs/recipes.md'
    )


def emit_in_a_step(name: str) -> Exception:
    """Return the error for a call to `emit` or one of its variants from a step of a Dataset."""
    return UnwritableError(
        f"a step of a Dataset called {name}(), which is for the functions of run(). "
        "A step returns or yields its rows: use flat_map() to give any number of them"
    )


def other_thread() -> RuntimeError:
    """Return the error for a call to `emit` from a thread that is not the task's."""
    return RuntimeError(
        "emit() was called from another thread, which would make the order of pairs random; "
        "hand the results back to map or reduce, and emit them there"
    )


def nested_emit() -> RuntimeError:
    """Return the error for a call to `emit` from code that another `emit` is running."""
    return RuntimeError(
        "emit() and emit_to() cannot be called from a combiner, a partitioner or a value's pickling code"
    )


def not_a_pair(item: object) -> TypeError:
    """Return the error for an item from map or reduce that is not a `(key, value)` pair."""
    return TypeError(f"expected a (key, value) pair, but it gave {short_repr(item)}")


def check_returned(value: object) -> None:
    """Raise TypeError if a generator returned anything but None or an empty list or tuple, since it would be lost."""
    if value is not None and not (isinstance(value, list | tuple) and not value):
        raise TypeError(f"it yields, and also returned {short_repr(value)}, which would be lost; yield that too")


def stale_values() -> RuntimeError:
    """Return the error for reading a key's values after its call to reduce has ended."""
    return RuntimeError("an iterator of values was used after its key's reduce call; keep list(values) instead")


def shared_values() -> RuntimeError:
    """Return the error for reading a key's values from two threads at once."""
    return RuntimeError("two threads are reading one iterator of values at once; give them list(values)")


def other_key(key: object) -> ValueError:
    """Return the error for calling the iterator of values with a key that is not being reduced."""
    return ValueError(
        f"the iterator of values was called with {short_repr(key)}, but serves only the key being reduced"
    )


def none_value() -> ValueError:
    """Return the error for a None among values that are read by calling the iterator, where None marks the end."""
    return ValueError(
        "a call to the iterator of values met a value that is None, which looks like the end; use `for value in values`"
    )


def values_escaped() -> TypeError:
    """Return the error for returning, emitting or pickling the iterator of values."""
    return TypeError(f"the iterator of values cannot itself be returned, emitted or copied. {_WHAT_REDUCE_GETS}")


def values_as_array() -> TypeError:
    """Return the error for NumPy, which would otherwise wrap the iterator in an array of shape ().

    The iterator raises it from `__array_struct__`. It must not have `__array__`, since pandas would then stop
    iterating over it in `DataFrame(values)`.
    """
    return TypeError(f"NumPy cannot make an array from an iterator. {_WHAT_REDUCE_GETS}")


def explain_values(error: Exception) -> None:
    """Rewrite an error that names the class of the values iterator, so that it says what reduce gets.

    The iterator cannot raise these errors from operators of its own. `__radd__` would also be called for
    `a_list += values`, which is valid.
    """
    if len(error.args) != 1:
        return
    message = error.args[0]
    if isinstance(message, str) and "ReduceValues" in message:
        error.args = (f"{_VALUES_CLASS.sub('iterator', message).rstrip('.')}. {_WHAT_REDUCE_GETS}",)


def bad_partition(partition: object, count: int) -> ValueError:
    """Return the error for a partitioner's result that is not a valid partition number."""
    return ValueError(f"it returned {short_repr(partition)}, which is not an int from 0 to {count - 1}")


def split_key(first: int, second: int) -> ValueError:
    """Return the error for a partitioner that sent one key to two partitions."""
    return ValueError(
        f"it sent this key to partitions {first} and {second}. It must depend on the key's value alone, "
        "and hash() of None or NaN differs between processes; use mapreduce.hash_partition"
    )
