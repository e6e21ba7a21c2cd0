"""Hadoop's `aggregate` reducer, for lines such as `LongValueSum:word<TAB>1`."""

from collections.abc import Callable, Iterator
from typing import Any

from mapreduce import TaskError, emit

_FUNCTIONS: dict[bytes, Callable[[Iterator[bytes]], Any]] = {
    b"LongValueSum": lambda values: sum(map(int, values)),
    b"LongValueMax": lambda values: max(map(int, values)),
    b"LongValueMin": lambda values: min(map(int, values)),
    b"DoubleValueSum": lambda values: sum(map(float, values)),
    b"StringValueMax": max,
    b"StringValueMin": min,
    b"UniqValueCount": lambda values: len(set(values)),
}


def aggregate(shuffled: tuple[Any, ...], values: Iterator[bytes]) -> None:
    if len(shuffled) > 1:
        function, _, name = shuffled[-1].partition(b":")
        if function not in _FUNCTIONS:
            known = b", ".join(_FUNCTIONS).decode()
            raise TaskError(f"aggregate needs keys that start with one of {known} and a colon, not {shuffled[-1]!r}")
        answer = _FUNCTIONS[function](values)
        emit(None, b"%b\t%b" % (name, answer if isinstance(answer, bytes) else repr(answer).encode()))
