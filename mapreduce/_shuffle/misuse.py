"""What the compiled loops and their twin both say when user code misuses them."""

import reprlib
from typing import Any

from ..errors import redact

NO_LEN = "get_next streams its values and has no len(); use list(get_next), or sum(1 for _ in get_next)"

_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = 120


def brief(value: Any) -> str:
    try:
        return redact(_repr.repr(value))
    except ValueError:  # an integer with more digits than Python will print
        return f"<{type(value).__name__}>"


def no_task() -> RuntimeError:
    return RuntimeError(
        "emit() works only inside map or reduce, in the process that runs them. To try a map by itself, use "
        'list(run(map, inputs=read.items([record]), backend="inline")), as under "Testing a mapper" in docs/recipes.md'
    )


def other_thread() -> RuntimeError:
    return RuntimeError(
        "emit() was called from another thread, which would make the order of pairs random; "
        "hand the results back to map or reduce, and emit them there"
    )


def nested_emit() -> RuntimeError:
    return RuntimeError(
        "emit() and emit_to() cannot be called from a combiner, a partitioner or a value's pickling code"
    )


def not_a_pair(item: Any) -> TypeError:
    return TypeError(f"expected a (key, value) pair, but it gave {brief(item)}")


def check_returned(value: Any) -> None:
    """What a generator returns goes nowhere, so it must hold nothing."""
    if value is not None and not (isinstance(value, list | tuple) and not value):
        raise TypeError(f"it yields, and also returned {brief(value)}, which would be lost; yield that too")


def stale_values() -> RuntimeError:
    return RuntimeError("get_next was used after its key's reduce call; keep list(get_next) instead")


def other_key(key: Any) -> ValueError:
    return ValueError(f"get_next was asked for the key {brief(key)}, but serves only the key being reduced")


def none_value() -> ValueError:
    return ValueError("get_next() met a value that is None, which looks like the end; use `for v in get_next`")


def values_escaped() -> TypeError:
    return TypeError("get_next is not a value; use list(get_next)")


def bad_partition(partition: Any, count: int) -> ValueError:
    return ValueError(f"it returned {brief(partition)}, which is not an int from 0 to {count - 1}")


def split_key(first: int, second: int) -> ValueError:
    return ValueError(
        f"it sent this key to partitions {first} and {second}. It must depend on the key's value alone, "
        "and hash() of None or NaN differs between processes; use mapreduce.hash_partition"
    )
