"""Do many things that wait, or that let go of the GIL, at once, and keep their order."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar, cast

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_AT_ONCE = 10  # the size of botocore's connection pool
_SLOW_SECONDS, _TRIAL_SECONDS = 0.0005, 0.02


def in_threads(function: Callable[[Item], Answer], items: Iterable[Item], threads: int) -> Iterator[Answer]:
    """`map`, which works at most twice `threads` ahead. It spares jobs the import of concurrent.futures."""
    calls: SimpleQueue[tuple[Item, SimpleQueue[Any]] | None] = SimpleQueue()
    ahead, helpers, is_over = deque[SimpleQueue[Any]](), list[threading.Thread](), False

    def call(item: Item, reply: SimpleQueue[Any]) -> None:
        try:
            reply.put((None if is_over else function(item), None))
        except BaseException as error:
            reply.put((None, error))

    def serve() -> None:
        for item, reply in iter(calls.get, None):
            call(item, reply)

    def next_answer() -> Answer:
        answer, error = ahead.popleft().get()
        if error is not None:
            raise error
        return cast(Answer, answer)

    try:
        for item in items:
            with suppress(RuntimeError):  # an exiting Python starts no thread
                if len(helpers) < threads:
                    (helper := threading.Thread(target=serve, daemon=True, name="mapreduce-helper")).start()
                    helpers.append(helper)
            ahead.append(SimpleQueue())
            if helpers:
                calls.put((item, ahead[-1]))
            else:
                call(item, ahead[-1])
            if len(ahead) >= 2 * threads:
                yield next_answer()
        while ahead:
            yield next_answer()
    finally:
        is_over = True
        for _ in helpers:
            calls.put(None)
        for helper in helpers if not sys.is_finalizing() else ():
            helper.join()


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
