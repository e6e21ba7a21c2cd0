"""The main program of a worker process: run what the pool sends, job after job, until it hangs up."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from .._os import user_code
from .._os.allocator import keep_freed_memory
from .._os.cleanup import marks
from .._plan.messages import Assignment, Failed, Progress, Started
from .._serialize.import_hooks import after_import
from . import channel
from .channel import JobConfig
from .session import Session

HEARTBEAT_SECONDS = 0.25
_EXIT_SECONDS = 3.0


class _Connection:
    """The worker's end of its socket."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lock = threading.RLock()
        os.set_inheritable(descriptor, False)

    def send(self, message: object) -> None:
        try:
            with self._lock:
                channel.write_all(self._descriptor, channel.pack(message))
        except OSError:
            os._exit(1)  # the caller is gone

    def messages(self) -> Iterator[Any]:
        inbox = bytearray()
        with suppress(ConnectionError):
            while data := os.read(self._descriptor, channel.AT_ONCE):
                inbox += data
                yield from channel.unpack(inbox)

    def disown(self) -> None:
        """Close the socket, and send later messages nowhere. A fork that kept it would hide this worker's death."""
        with open(os.devnull, "r+b") as nowhere:
            os.dup2(nowhere.fileno(), self._descriptor, inheritable=False)
        self._lock = threading.RLock()


class _Worker:
    """Takes messages from the pool, and answers each assignment with events."""

    def __init__(self, connection: _Connection, session: Session) -> None:
        self._connection, self._session = connection, session

    def serve(self) -> None:
        """Run attempts until the pool hangs up, one fails, or a job needs a fresh process."""
        config: JobConfig | None = None
        for message in self._connection.messages():
            if not isinstance(message, Assignment):
                self._session.leave_job()
                config = message
                continue
            assert config is not None
            if not self._session.can_take(config):  # the pool gives an attempt that has not started to a new worker
                _exit_within(_EXIT_SECONDS)
                break
            self._connection.send(Started(message.attempt, f"pid {os.getpid()}"))  # task_timeout also covers loading
            event = self._session.run(config, message)
            if isinstance(event, Failed):  # it may have left globals half changed, so a retry gets a fresh worker
                self._retire()
                self._connection.send(event)
                self._connection.disown()
                return
            if marks.has_had_children():
                self._connection.send(channel.HadChildren())
            self._connection.send(event)
        self._retire()

    def _retire(self) -> None:
        self._session.close()
        marks.kill_own_children()

    def send_heartbeats(self, stopping: threading.Event) -> None:
        """Report progress at intervals. The exact place is worked out only while a task makes none."""
        last: Progress | None = None
        while not stopping.wait(HEARTBEAT_SECONDS):
            progress = self._session.progress(exact=False)
            stalled = progress == last
            last = progress
            if stalled:
                progress = self._session.progress(exact=True)
            if progress is not None:
                self._connection.send(progress)


def _exit_within(seconds: float) -> None:
    """Limit an orderly exit, which flushes files, and which a thread of the user's could hold up for ever."""
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()


def _forward_logs(connection: _Connection, worker_pid: int) -> None:
    """Send log records to the caller, from this worker but not from its forks."""
    import logging

    from .log_forwarding import Forwarder

    if os.getpid() == worker_pid:
        forwarder = Forwarder(connection.send)
        logging.root.addHandler(forwarder)
        os.register_at_fork(after_in_child=lambda: logging.root.removeHandler(forwarder))


def main(descriptor: int, number: int, mark: str, lasting: bool) -> None:
    """Serve the pool at the other end of a socket. `mark` identifies this worker's own child processes."""
    gc.freeze()  # our own modules, which collections and the exit then need not walk
    gc.enable()
    gc.set_threshold(20_000)  # or each batch of records would set off a collection
    keep_freed_memory()
    connection = _Connection(descriptor)
    os.register_at_fork(after_in_child=connection.disown)
    after_import("logging", partial(_forward_logs, connection, os.getpid()))
    with user_code.suspended():
        worker = _Worker(connection, Session(number, mark, lasting, connection.send))
        stopping = threading.Event()
        heartbeat = threading.Thread(
            target=worker.send_heartbeats, args=(stopping,), daemon=True, name="mapreduce-heartbeat"
        )
        heartbeat.start()
        worker.serve()
    stopping.set()
    heartbeat.join()
