"""Record whether the code that is running works for the user or for the engine.

A cached task depends on the files that the user's code reads, and not on those that the engine reads for itself.
The state is a context variable. A new thread starts out as the user's, so a missing mark can only cause a cache miss.
"""

from collections.abc import Callable, Iterable, Iterator
from contextvars import Context, ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_IS_RUNNING = ContextVar("user code is running", default=True)
is_running = _IS_RUNNING.get


class Region:
    """Marks a `with` block as one in which user code is, or is not, running."""

    __slots__ = ("_is_user", "_token")

    def __init__(self, is_user: bool) -> None:
        self._is_user = is_user

    def __enter__(self) -> None:
        self._token = _IS_RUNNING.set(self._is_user)

    def __exit__(self, *exception: object) -> None:
        _IS_RUNNING.reset(self._token)


def running() -> Region:
    """Mark a block that calls the user's code."""
    return Region(is_user=True)


def suspended() -> Region:
    """Mark a block in which the engine does its own work."""
    return Region(is_user=False)


def call_from_finalizer(function: Callable[[], object]) -> None:
    """Do the engine's own work from a finalizer, which may have interrupted any other code.

    It runs in a context of its own. Python 3.11 crashes if the garbage collector sets a context variable while the code
    that it has interrupted is setting one in the same context.
    """

    def call() -> None:
        with suspended():
            function()

    Context().run(call)


def iterate(items: Iterable[Item], *, is_user: bool) -> Iterator[Item]:
    """Yield the items of a lazy iterable, and mark only the code that produces them."""
    iterator = iter(items)
    while True:
        token = _IS_RUNNING.set(is_user)
        try:
            item = next(iterator)
        except StopIteration:
            return
        finally:
            _IS_RUNNING.reset(token)
        yield item
        del item  # a large batch must not stay alive while the next one is read
