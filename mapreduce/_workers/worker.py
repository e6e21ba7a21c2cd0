"""The main program of a worker process: run what its crew sends, job after job, until it hangs up."""

import faulthandler
import gc
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._bundle.loading import Loader
from .._os.cleanup import marks
from .._plan.messages import Assignment, Failed, Finished, Progress, Started
from .._store import files, logins, names
from .._tasks.failure import summarize
from .._tasks.prints import Prints
from .._tasks.runner import Runner, Seat
from ..errors import StorageError, TaskError
from . import channel
from .channel import Ticket
from .forwarder import Forwarder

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
            while data := os.read(self._descriptor, channel.AT_ONCE):
                inbox += data
                yield from channel.unpack(inbox)

    def disown(self) -> None:
        """Close the socket, and send later messages nowhere. A fork that kept it would hide this worker's death."""
        with open(os.devnull, "r+b") as nowhere:
            os.dup2(nowhere.fileno(), self._descriptor, inheritable=False)
        self._lock = threading.RLock()


def _capture_stdout(directory: str) -> Prints:
    """Workers make their own files, which the caller would have to make one by one."""
    os.dup2(descriptor := files.nameless_file(directory), 1)
    os.close(descriptor)
    prints = Prints(1, closefd=False)
    sys.stdout = sys.__stdout__ = prints.stream  # type: ignore[misc,assignment]
    return prints


def _new_marker(path: str) -> memoryview:
    import mmap

    files.write_whole(path, bytes(8))
    with open(path, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 8)).cast("q")


class _Worker:
    def __init__(self, line: _Line, number: int, mark: str, lasting: bool) -> None:
        self._line, self._number, self._mark, self._lasting = line, number, mark, lasting
        self._prints: Prints | None = None
        self._loader = Loader(reused=lasting)
        self._ticket: Ticket | None = None
        self._runner: Runner | None = None

    def serve(self) -> None:
        for message in self._line.messages():
            if not isinstance(message, Assignment):
                self._leave_job(for_good=False)
                self._ticket = message
                continue
            self._line.send(Started(message.attempt, f"pid {os.getpid()}"))  # task_timeout also covers loading
            event = self._run(message)
            if isinstance(event, Failed):  # it may have left globals half changed, so a retry gets a fresh worker
                self._retire()
                self._line.send(event)
                self._line.disown()
                return
            if marks.has_had_children():
                self._line.send(channel.HadChildren())
            self._line.send(event)
        self._retire()

    def _run(self, assignment: Assignment) -> Finished | Failed:
        assert self._ticket is not None
        try:
            self._runner = self._runner or self._load(self._ticket)
        except (TaskError, StorageError) as error:
            return Failed(assignment.attempt, error)
        except BaseException as error:
            missing = isinstance(error, ImportError)
            advice = (
                "Every module that the job uses must be importable by workers"
                if missing
                else f"The worker is in {os.getcwd()}"
            )
            message = f"workers could not load {self._loader.loading or 'the job'}: {summarize(error)}. {advice}"
            return Failed(assignment.attempt, TaskError(message))
        return self._runner.run(assignment)

    def _load(self, ticket: Ticket) -> Runner:
        self._prints = self._prints or _capture_stdout(ticket.prints_dir)
        logins.apply(ticket.logins)
        loaded = self._loader.load(ticket.bundle, ticket.surroundings, ticket.is_local, ticket.workspace.durable)
        self._prints.size()
        self._prints.cut(0)  # the caller has seen what modules print when they are imported
        marker = None
        if loaded.job.skip_bad_records:
            marker = _new_marker(names.marker(ticket.local_dir, self._mark))
            faulthandler.disable()
        else:
            faulthandler.enable(2)  # the one trace that a crash leaves
        seat = Seat(self._number, self._prints, marker, on_prepared=self._loader.keep if self._lasting else None)
        return Runner(loaded, ticket.workspace, seat)

    def _leave_job(self, for_good: bool) -> None:
        """Let go of it, so that files which user code left open are closed, and so flushed."""
        self._runner = None
        self._loader.release(for_good)

    def _retire(self) -> None:
        self._leave_job(for_good=True)
        marks.kill_own_children()

    def beat(self, over: threading.Event) -> None:
        last: Progress | None = None
        while not over.wait(HEARTBEAT_SECONDS):
            progress = self._progress(exact=False)
            stalled, last = progress == last, progress
            if stalled:
                progress = self._progress(exact=True)
            if progress is not None:
                self._line.send(progress)

    def _progress(self, exact: bool) -> Progress | None:
        runner = self._runner
        return runner.progress(exact) if runner else None


def main(descriptor: int, number: int, mark: str, lasting: bool) -> None:
    gc.freeze()  # our own modules, which collections and the exit then need not walk
    gc.enable()
    gc.set_threshold(20_000)  # or each batch of records would set off a collection
    line = _Line(descriptor)
    logging.root.addHandler(forwarder := Forwarder(line.send))
    os.register_at_fork(after_in_child=line.disown)
    os.register_at_fork(after_in_child=lambda: logging.root.removeHandler(forwarder))
    worker, over = _Worker(line, number, mark, lasting), threading.Event()
    heart = threading.Thread(target=worker.beat, args=(over,), daemon=True, name="mapreduce-heartbeat")
    heart.start()
    worker.serve()
    over.set()
    heart.join()
