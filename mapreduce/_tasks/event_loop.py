"""The event loop of a process's async maps. It outlives tasks, as do the connections that are tied to it."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any

_EMITTERS = {"emit", "emit_keys", "emit_many", "emit_to"}


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="mapreduce-loop").start()
    return loop


def start(coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
    """It runs with the caller's context variables."""
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


def cancel_emitters() -> list[str]:
    """Returns the names of the unfinished coroutines that would emit. Others may run on, as a library's do."""
    names = []
    for task in asyncio.all_tasks(_loop()):
        if (code := getattr(task.get_coro(), "cr_code", None)) and _EMITTERS.intersection(code.co_names):
            names.append(code.co_qualname)
            _loop().call_soon_threadsafe(task.cancel)
    return names


os.register_at_fork(after_in_child=_loop.cache_clear)
