"""The event loop of a process's async maps. It outlives tasks, as do the connections that are tied to it."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from types import FrameType, ModuleType
from typing import Any

from ..._native.loops import emit, emit_keys, emit_many, emit_to
from ..._serialize.bytecode import mentions_of
from .record_rng import with_child_streams

_starting = threading.Lock()


def _loop() -> asyncio.AbstractEventLoop:
    """Return the loop, which runs on a thread of its own from the first call on."""
    with _starting:  # or two threads could each start one
        return _started_loop()


def _forget_loop() -> None:
    global _starting
    _starting = threading.Lock()
    _started_loop.cache_clear()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_task_factory(_new_task)
    threading.Thread(target=loop.run_forever, daemon=True, name="mapreduce-loop").start()
    return loop


def _new_task(loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> "asyncio.Task[Any]":
    return asyncio.Task(with_child_streams(coroutine), loop=loop, **options)


def start(coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
    """Start a coroutine on the loop, with the calling thread's context variables."""
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


def call_soon(callback: Callable[[], object]) -> None:
    """Have the loop's thread call a function."""
    _loop().call_soon_threadsafe(callback)


def cancel_emitters() -> list[str]:
    """Cancel the unfinished coroutines that would emit, and return their names. Others run on, as a library's do."""
    names = []
    for task in asyncio.all_tasks(_loop()):
        frame = getattr(task.get_coro(), "cr_frame", None)
        if frame is not None and _refers_to_emit(frame):
            names.append(frame.f_code.co_qualname)
            _loop().call_soon_threadsafe(task.cancel)
    return names


def _refers_to_emit(frame: FrameType) -> bool:
    """Return whether a name in the frame's code refers to one of our emit functions, whatever it is called there."""
    values = list(frame.f_locals.values())
    for name, *attributes in mentions_of(frame.f_code, None).chains:
        value = frame.f_globals.get(name)
        if isinstance(value, ModuleType) and attributes:
            value = getattr(value, attributes[0], None)
        values.append(value)
    return any(value is emitter for value in values for emitter in (emit, emit_keys, emit_many, emit_to))


os.register_at_fork(after_in_child=_forget_loop)
