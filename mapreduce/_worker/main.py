"""The main program of a worker process: run what its crew sends, job after job, until it hangs up."""

import gc
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._os import user_code
from .._os.cleanup import marks
from .._plan.messages import Assignment, Failed, Progress, Started
from . import channel
from .channel import JobConfig
from .log_forwarding import Forwarder
from .session import Session

HEARTBEAT_SECONDS = 0.25
_EXIT_SECONDS = 3.0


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
            while data := os.read(self._descriptor, channel.AT_ONCE):
                inbox += data
                yield from channel.unpack(inbox)

    def disown(self) -> None:
        """Close the socket, and send later messages nowhere. A fork that kept it would hide this worker's death."""
        with open(os.devnull, "r+b") as nowhere:
            os.dup2(nowhere.fileno(), self._descriptor, inheritable=False)
        self._lock = threading.RLock()


class _Worker:
    def __init__(self, line: _Line, session: Session) -> None:
        self._line, self._session = line, session

    def serve(self) -> None:
        ticket: JobConfig | None = None
        for message in self._line.messages():
            if not isinstance(message, Assignment):
                self._session.leave_job()
                ticket = message
                continue
            assert ticket is not None
            if not self._session.can_take(ticket):  # the crew gives an attempt that has not started to a new worker
                _exit_within(_EXIT_SECONDS)
                break
            self._line.send(Started(message.attempt, f"pid {os.getpid()}"))  # task_timeout also covers loading
            event = self._session.run(ticket, message)
            if isinstance(event, Failed):  # it may have left globals half changed, so a retry gets a fresh worker
                self._retire()
                self._line.send(event)
                self._line.disown()
                return
            if marks.has_had_children():
                self._line.send(channel.HadChildren())
            self._line.send(event)
        self._retire()

    def _retire(self) -> None:
        self._session.close()
        marks.kill_own_children()

    def beat(self, over: threading.Event) -> None:
        last: Progress | None = None
        while not over.wait(HEARTBEAT_SECONDS):
            progress = self._session.progress(exact=False)
            stalled, last = progress == last, progress
            if stalled:
                progress = self._session.progress(exact=True)
            if progress is not None:
                self._line.send(progress)


def _exit_within(seconds: float) -> None:
    """Limit an orderly exit, which flushes files, and which a thread of the user's could hold up for ever."""
    timer = threading.Timer(seconds, os._exit, [0])
    timer.daemon = True
    timer.start()


def main(descriptor: int, number: int, mark: str, lasting: bool) -> None:
    gc.freeze()  # our own modules, which collections and the exit then need not walk
    gc.enable()
    gc.set_threshold(20_000)  # or each batch of records would set off a collection
    line = _Line(descriptor)
    logging.root.addHandler(forwarder := Forwarder(line.send))
    os.register_at_fork(after_in_child=line.disown)
    os.register_at_fork(after_in_child=lambda: logging.root.removeHandler(forwarder))
    with user_code.suspended():
        worker, over = _Worker(line, Session(number, mark, lasting, line.send)), threading.Event()
        heart = threading.Thread(target=worker.beat, args=(over,), daemon=True, name="mapreduce-heartbeat")
        heart.start()
        worker.serve()
    over.set()
    heart.join()
