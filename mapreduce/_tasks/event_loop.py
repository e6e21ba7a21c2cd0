"""The event loop of a process's async maps. It outlives tasks, as do the connections that are tied to it."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="mapreduce-loop").start()
    return loop


def start(coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
    """It runs with the caller's context variables."""
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


os.register_at_fork(after_in_child=_loop.cache_clear)
