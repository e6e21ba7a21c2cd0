"""The main program of a worker process: load the job, then run what the pool sends until it hangs up."""

import atexit
import faulthandler
import gc
import io
import linecache
import logging
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from .._job import JOB_FILE_MODULE
from .._messages import Failed, Progress, Started
from .._tasks import module_state
from .._tasks.failure import summarize
from .._tasks.imports import ImportWatcher
from .._tasks.runner import Runner
from ..errors import TaskError
from . import channel, logs, marks

HEARTBEAT_SECONDS = 0.25


class _Line:
    """The worker's end of its socket."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lock = threading.RLock()
        os.set_inheritable(descriptor, False)

    def send(self, message: Any) -> None:
        try:
            with self._lock:
                channel.write_all(self._descriptor, channel.pack(message))
        except OSError:
            os._exit(1)  # the caller is gone

    def messages(self) -> Iterator[Any]:
        inbox = bytearray()
        with suppress(ConnectionError):
            while data := os.read(self._descriptor, 1 << 20):
                inbox += data
                yield from channel.unpack(inbox)

    def disown(self) -> None:
        """Close the socket, and send later messages nowhere. A fork that kept it would hide this worker's death."""
        with open(os.devnull, "r+b") as nowhere:
            os.dup2(nowhere.fileno(), self._descriptor, inheritable=False)
        self._lock = threading.RLock()


def main(descriptor: int) -> None:
    # Ctrl-C is the caller's to act on. Unlike SIG_IGN, a handler does not pass to programs that map runs.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    atexit.register(marks.kill_own_children)
    gc.freeze()  # our own modules, which collections and the exit then need not walk
    line = _Line(descriptor)
    messages = line.messages()
    welcome: channel.Welcome | None = next(messages, None)
    if welcome is None:
        return
    forwarder = logs.Forwarder(line.send, welcome.log_levels)
    os.register_at_fork(after_in_child=line.disown)
    os.register_at_fork(after_in_child=lambda: logging.root.removeHandler(forwarder))
    try:
        runner = _load(welcome)
    except BaseException as error:
        advice = "Every module that the job's functions use must be importable by workers"
        for assignment in messages:
            line.send(Failed(assignment.attempt, TaskError(f"the job did not load: {summarize(error)}. {advice}")))
        return
    del welcome
    over = threading.Event()
    heart = threading.Thread(target=_beat, args=(runner, line, over), daemon=True, name="mapreduce-heartbeat")
    heart.start()
    for assignment in messages:
        line.send(Started(assignment.attempt, f"pid {os.getpid()}"))
        line.send(event := runner.run(assignment))
        if isinstance(event, Failed):  # it may have left globals half changed, so a retry gets a fresh worker
            runner.close()
            marks.kill_own_children()  # now, since the pool ends this process once the line is closed
            line.disown()
            break
    # Let go of the job, so that files which user code left open are closed, and so flushed.
    over.set()
    heart.join()
    runner.close()


def _load(welcome: channel.Welcome) -> Runner:
    imports = ImportWatcher()
    sys.argv = welcome.argv
    sys.setrecursionlimit(welcome.recursion_limit)
    stdout = sys.stdout
    assert isinstance(stdout, io.TextIOWrapper)
    stdout.reconfigure(encoding="utf-8", errors="surrogateescape", write_through=False)
    unpickler = pickle.Unpickler(io.BytesIO(welcome.payload))
    job = unpickler.load()
    classes, workspace, functions, cells, settings = unpickler.load()
    module_state.apply(settings)
    linecache.cache.update(cells)
    # Where the standard pickle looks for them, as it does when map starts a process pool of its own.
    for defined in (*functions, *classes.classes):
        if (home := defined.__module__) in ("__main__", JOB_FILE_MODULE) and defined.__qualname__.isidentifier():
            setattr(sys.modules.setdefault(home, ModuleType(home)), defined.__qualname__, defined)
    prints = os.dup(1)
    stdout.flush()
    os.ftruncate(prints, 0)  # the caller has seen what modules print when they are imported
    runner = Runner(job, classes, workspace, prints, imports)
    runner.flush_prints = stdout.flush
    if welcome.marker is None:
        faulthandler.enable()  # the one trace that a crash leaves
    else:
        import mmap

        runner.record_marker = memoryview(mmap.mmap(welcome.marker, 8)).cast("q")
    gc.set_threshold(20_000)  # or each batch of records would set off a collection
    return runner


def _beat(runner: Runner, line: _Line, over: threading.Event) -> None:
    last: Progress | None = None
    while not over.wait(HEARTBEAT_SECONDS):
        progress = runner.progress(exact=False)
        stalled, last = progress == last, progress
        if stalled:
            progress = runner.progress(exact=True)
        if progress is not None:
            line.send(progress)
