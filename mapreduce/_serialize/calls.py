"""Objects that are pickled as calls for the worker to make."""

from collections.abc import Callable, Iterable
from typing import Any

from . import rebuild


class Call:
    """`reduce` runs only when the pickler gets there, so it sees what has been sent by then."""

    def __init__(self, reduce: Callable[[], tuple[Any, ...]]) -> None:
        self.reduce = reduce


def call(function: Any, *arguments: Any) -> Call:
    return Call(lambda: (function, arguments))


def steps(make: Callable[[], Iterable[Any]]) -> Call:
    return Call(lambda: (rebuild.nothing, tuple(make())))
