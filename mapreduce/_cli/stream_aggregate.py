"""Hadoop's `aggregate` reducer, for lines such as `LongValueSum:word<TAB>1`."""

from collections.abc import Callable, Iterator

from mapreduce import TaskError, emit

from .stream_keys import ShuffleKey

_FUNCTIONS: dict[bytes, Callable[[Iterator[bytes]], bytes | float]] = {
    b"LongValueSum": lambda values: sum(map(int, values)),
    b"LongValueMax": lambda values: max(map(int, values)),
    b"LongValueMin": lambda values: min(map(int, values)),
    b"DoubleValueSum": lambda values: sum(map(float, values)),
    b"StringValueMax": max,
    b"StringValueMin": min,
    b"UniqValueCount": lambda values: len(set(values)),
}


def aggregate(shuffle_key: ShuffleKey, values: Iterator[bytes]) -> None:
    """Apply the function that the key names before its colon, and emit the rest of the key with the result."""
    if len(shuffle_key) == 1:  # the marker at the start of each partition
        return
    key = shuffle_key[-1]
    function, _, name = key.partition(b":")
    if function not in _FUNCTIONS:
        known = b", ".join(_FUNCTIONS).decode()
        raise TaskError(f"aggregate needs keys that start with one of {known} and a colon, not {key!r}")
    result = _FUNCTIONS[function](values)
    if not isinstance(result, bytes):
        result = repr(result).encode()
    emit(None, b"%b\t%b" % (name, result))
