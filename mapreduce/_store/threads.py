"""Do many things that wait, or that let go of the GIL, at once, and keep their order."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_AT_ONCE = 10  # the size of botocore's connection pool
_SLOW_SECONDS, _TRIAL_SECONDS = 0.0005, 0.02


def in_threads(function: Callable[[Item], Answer], items: Iterable[Item], threads: int) -> Iterator[Answer]:
    """`map`, which works at most twice `threads` ahead."""
    from concurrent.futures import ThreadPoolExecutor

    pool, ahead = ThreadPoolExecutor(threads, "mapreduce"), deque[Callable[[], Answer]]()
    try:
        for item in items:
            try:
                ahead.append(pool.submit(function, item).result)
            except RuntimeError:  # an exiting Python starts no thread
                ahead.append(partial(function, item))
            if len(ahead) >= 2 * threads:
                yield ahead.popleft()()
        while ahead:
            yield ahead.popleft()()
    finally:
        pool.shutdown(cancel_futures=True)


def overlapped(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """For questions to a store. Threads would only slow those that a local cache answers, so they must be earned."""
    rest, answers, waited = iter(items), [], 0.0
    for item in rest:
        began = time.monotonic() - time.thread_time()
        answers.append(function(item))
        waited += time.monotonic() - time.thread_time() - began
        if waited > max(_TRIAL_SECONDS, _SLOW_SECONDS * len(answers)):
            answers += in_threads(function, rest, _AT_ONCE)
    return answers
