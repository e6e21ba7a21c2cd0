"""Call a function for many items on threads, and keep the results in order.

This pays for calls that wait, such as requests to a store, and for calls that release the GIL. `concurrent.futures`
imports `logging`, which is slow, so it is imported only when there are two items to overlap.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_THREAD_NAME = "mapreduce-helper"
_IO_THREADS = 10  # the size of botocore's connection pool
# Calls count as I/O-bound once they have waited this long on average, and this long in all.
_MEAN_WAIT_SECONDS = 0.0005
_TOTAL_WAIT_SECONDS = 0.02


def in_threads(function: Callable[[Item], Answer], items: Iterable[Item], threads: int) -> Iterator[Answer]:
    """Yield `function(item)` for each item, in order, making the calls on up to `threads` threads.

    At most `2 * threads` items are taken ahead of the consumer. If a call raises or the consumer stops early, the calls
    that have not begun are dropped, and those that have are waited for. The calls are made on the current thread if
    `threads` is 0, if there is only one item, or if Python refuses to use threads, as it does while it exits.
    """
    pool = None
    if threads:
        has_several, items = _has_several(items)
        if has_several:
            pool = _new_pool(threads)
    if pool is None:
        for item in items:
            yield function(item)
        return
    pending: deque[Future[Answer]] = deque()
    try:
        for item in items:
            pending.append(_submit(pool, function, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=not sys.is_finalizing(), cancel_futures=True)


def _has_several(items: Iterable[Item]) -> tuple[bool, Iterator[Item]]:
    """Return whether there are at least two items, and an iterator that still gives them all."""
    rest = iter(items)
    first = list(islice(rest, 2))
    return len(first) == 2, chain(iter(first), rest)  # unlike the list, its iterator lets go of the items at its end


def _new_pool(threads: int) -> "ThreadPoolExecutor | None":
    """Return a thread pool, or None if Python is exiting and can no longer import the pool's module."""
    try:
        from concurrent.futures import ThreadPoolExecutor
    except (RuntimeError, ImportError):
        return None
    return ThreadPoolExecutor(threads, thread_name_prefix=_THREAD_NAME)


def _submit(pool: "ThreadPoolExecutor", function: Callable[[Item], Answer], item: Item) -> "Future[Answer]":
    """Have the pool make a call, or make it now if the pool refuses it.

    A pool that cannot start another thread raises after it has queued the call, which an earlier thread may then make.
    So the call has a future of its own, which shows whether it was made.
    """
    from concurrent.futures import Future

    outcome: Future[Answer] = Future()

    def call() -> None:
        try:
            outcome.set_result(function(item))
        except BaseException as error:
            outcome.set_exception(error)

    try:
        pool.submit(call)
    except RuntimeError:
        pool.shutdown()  # its threads finish the queue, and it refuses all later calls
        if not outcome.done():
            call()
    return outcome


def overlapped(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Map sequentially, and switch to threads once the calls prove I/O-bound.

    This suits requests to a store: threads would only slow those that a local cache answers.
    """
    rest = iter(items)
    answers = []
    began, worked_before = time.monotonic(), time.thread_time()
    for item in rest:
        answers.append(function(item))
        waited = time.monotonic() - began
        if waited > _MEAN_WAIT_SECONDS * len(answers):  # only then is the slower clock worth reading
            waited -= time.thread_time() - worked_before
        if waited > max(_TOTAL_WAIT_SECONDS, _MEAN_WAIT_SECONDS * len(answers)):
            answers += in_threads(function, rest, _IO_THREADS)
    return answers


def run_together(actions: Sequence[Callable[[], object]]) -> None:
    """Run each action on a thread of its own, and wait for them all. The actions must handle their own errors.

    Clean-up uses this and not a pool, because it also runs in signal handlers and finalizers. Those can interrupt any
    pool's `submit`, which holds a lock that all pools share, so a second `submit` would wait for ever.
    """
    started = []
    try:
        for action in actions:
            thread = threading.Thread(target=action, daemon=True, name=_THREAD_NAME)
            try:
                thread.start()
            except RuntimeError:  # an exiting Python starts no thread
                action()
            else:
                started.append(thread)
    finally:
        if not sys.is_finalizing():
            for thread in started:
                thread.join()
