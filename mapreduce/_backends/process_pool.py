"""A pool of worker processes, which start when needed, run any stage of any job, and are replaced when lost.

The pool has no thread of its own. `poll` moves messages over the workers' sockets, and looks for lost workers. A worker
is lost when its socket closes, when its process has exited, or when it is both silent and stopped by a signal or a
debugger.

Each worker's environment has a unique mark, which its descendants inherit. After a worker has ended, that is how the
processes that it left behind are found and killed.
"""

import selectors
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from .._fs import names
from .._os.cleanup import marks
from .._os.clock import AwakeClock
from .._os.environment import ProcessEnvironment
from .._plan.messages import Assignment, Attempt, Event, Failed, Finished, Logged, Lost, Started
from .._threads import in_threads
from .._worker.channel import HadChildren, JobConfig
from .base import scheduling_cost
from .worker_process import SpawnOptions, WorkerProcess

SILENCE_SECONDS = 10.0  # a stopped worker is given up after this long without a message
# It must be seen stopped for this much of the silence. When a suspended job goes on, not all processes wake at once.
_STOPPED_SECONDS = 2.0
_CHECK_SECONDS = 0.5  # between checks of the busy workers
_EXIT_SECONDS = 3.0  # how long idle workers get to exit by themselves
_SPAWN_THREADS = 4


class ProcessPool:
    """Starts worker processes, gives them attempts, and turns what happens to them into events."""

    def __init__(self, numbers: Sequence[int], token: str, *, persistent: bool, stderr: int | None = None) -> None:
        """Make an empty pool. Each worker will have one of `numbers`, and a mark that starts with `token`."""
        self._free_numbers = set(numbers)
        self._token = token
        self._spawn_options = SpawnOptions(stderr, persistent)
        self._selector = selectors.DefaultSelector()
        self._wake_up, self._woken = socket.socketpair()
        self._wake_up.setblocking(False)
        self._selector.register(self._woken, selectors.EVENT_READ)
        self._idle: list[WorkerProcess] = []  # the most recently used one is last
        self._busy: dict[Attempt, WorkerProcess] = {}
        self._ended_marks: set[str] = set()  # of removed workers whose descendants have yet to be killed
        self._clock = AwakeClock()
        self._next_check = 0.0

    def grow_to(self, count: int, environment: ProcessEnvironment) -> None:
        """Start workers until the pool has `count` of them, or is full."""
        missing = max(0, count - len(self._idle) - len(self._busy))
        numbers = sorted(self._free_numbers)[:missing]
        # Starting a worker waits for the new process's exec, so many are started from several threads.
        threads = _SPAWN_THREADS if len(numbers) > _SPAWN_THREADS else 0
        list(in_threads(partial(self._add_worker, environment), numbers, threads))

    def start(self, config: JobConfig, assignment: Assignment) -> None:
        """Give an attempt to the best idle worker. If there is room, start one rather than displace a reader."""
        if self._free_numbers and not any(worker.reader in (None, assignment.reader) for worker in self._idle):
            self._add_worker(config.surroundings, min(self._free_numbers))
        worker = self._idle[-1]
        if scheduling_cost(worker.reader, assignment) > 0:
            worker = min(reversed(self._idle), key=lambda idle: scheduling_cost(idle.reader, assignment))
        self._assign(worker, config, assignment)

    def stop(self, attempt: Attempt) -> None:
        """Kill the worker that is running this attempt, if one is."""
        if attempt in self._busy:
            self._remove(self._busy[attempt])

    def poll(self, timeout: float) -> list[Event | Logged]:
        """Return workers' messages, and a `Lost` for each attempt whose worker is lost. Waits up to `timeout`."""
        self.kill_orphans()
        ready = self._selector.select(timeout)
        now = self._clock.now()
        events: list[Event | Logged] = []
        for key, mask in ready:
            if key.fileobj is self._woken:
                self._woken.recv(4096)
                continue
            if mask & selectors.EVENT_WRITE:
                self._flush(key.data)
            if mask & selectors.EVENT_READ:
                events += self._receive(key.data, now)
        if now >= self._next_check:
            self._next_check = now + _CHECK_SECONDS
            for worker in list(self._busy.values()):
                events += self._check_health(worker, now)
        return events

    def wake(self) -> None:
        """Make the current or next call of `poll` return at once. Any thread may call this."""
        with suppress(OSError):  # it has been woken often enough, or is closed
            self._wake_up.send(b"!")

    def end_job(self, *, failed: bool) -> None:
        """Kill the workers that are still busy, and tell the others to forget the job.

        The processes that a failed job started are killed too, and with them the workers that may rely on them.
        """
        for worker in [*self._busy.values(), *self._idle]:
            is_in_job = worker.config is not None
            if worker.assignment is not None or (failed and worker.had_children and is_in_job):
                self._remove(worker)
            elif is_in_job:
                worker.config = None
                worker.reader = None
                worker.send(None)
                self._flush(worker)
        self.kill_orphans()

    def kill_orphans(self) -> None:
        """Kill the descendants of all workers that have ended since the last call, in one search of the processes."""
        if self._ended_marks:
            marks.kill_marked(*self._ended_marks)
            self._ended_marks.clear()

    def close(self) -> None:
        """End all workers and their descendants. Busy workers are killed, and idle ones get some time to exit."""
        self._selector.unregister(self._woken)
        self._wake_up.close()
        self._woken.close()
        deadline = time.monotonic() + (_CHECK_SECONDS if self._busy else _EXIT_SECONDS)
        for worker in list(self._busy.values()):
            self._remove(worker)
        for worker in self._idle:
            worker.hang_up()
        while self._idle:
            seconds_left = deadline - time.monotonic()
            if seconds_left <= 0:
                break
            for key, _ in self._selector.select(seconds_left):
                worker = key.data
                if worker.receive() is None:
                    self._remove(worker)
                    self._ended_marks.remove(worker.mark)  # it has killed its children itself
        for worker in list(self._idle):
            self._remove(worker)
        self.kill_orphans()
        self._selector.close()

    def _add_worker(self, environment: ProcessEnvironment, number: int) -> WorkerProcess:
        worker = WorkerProcess(self._spawn_options, environment, number, names.unique(self._token))
        self._free_numbers.remove(worker.number)
        self._idle.insert(0, worker)
        self._selector.register(worker.socket, selectors.EVENT_READ, worker)
        return worker

    def _assign(self, worker: WorkerProcess, config: JobConfig, assignment: Assignment) -> None:
        """Send an assignment to an idle worker, after the job's config if the worker is new to the job."""
        self._busy[assignment.attempt] = worker
        self._idle.remove(worker)
        worker.assignment = assignment
        worker.reader = assignment.reader
        worker.has_started_assignment = False
        worker.last_heard = self._clock.now()
        if worker.config is not config:
            worker.config = config
            worker.send(config)
        worker.send(assignment)
        self._flush(worker)

    def _flush(self, worker: WorkerProcess) -> None:
        """Send what the worker's socket takes now, and have `poll` send the rest."""
        wanted = selectors.EVENT_READ
        if worker.flush():
            wanted |= selectors.EVENT_WRITE
        self._selector.modify(worker.socket, wanted, worker)

    def _remove(self, worker: WorkerProcess) -> str:
        """Take a worker out of the pool, and kill it if it still runs. Returns a phrase that says how it ended."""
        self._selector.unregister(worker.socket)
        if worker.assignment is None:
            self._idle.remove(worker)
        else:
            del self._busy[worker.assignment.attempt]
        # Where marks may be hidden, some children can be found only through their living parent.
        if marks.MAY_HIDE_ENVIRONMENTS and not worker.has_exited():
            marks.kill_marked(worker.mark)
        self._ended_marks.add(worker.mark)
        self._free_numbers.add(worker.number)
        return worker.end()

    def _receive(self, worker: WorkerProcess, now: float) -> list[Event | Logged]:
        """Read a worker's messages, update its state from them, and return those that are for the coordinator."""
        messages = worker.receive()
        if messages is None:
            return self._handle_loss(worker)
        worker.last_heard = now
        worker.stopped_since = None
        for message in messages:
            if isinstance(message, Started):
                worker.has_started_assignment = True
                worker.has_ever_started = True
            elif isinstance(message, Finished | Failed):
                self._idle.append(self._busy.pop(message.attempt))
                worker.assignment = None
            elif isinstance(message, HadChildren):
                worker.had_children = True
        return [message for message in messages if not isinstance(message, HadChildren)]

    def _check_health(self, worker: WorkerProcess, now: float) -> list[Event | Logged]:
        """Give up a busy worker that has exited or frozen, and return the events that follow.

        Silence alone is no failure, since a long call that holds the GIL stops the heartbeats too.
        """
        silence = now - worker.last_heard
        if silence > _CHECK_SECONDS and worker.has_exited():  # a child of the worker is keeping its socket open
            return self._handle_loss(worker)
        if silence < SILENCE_SECONDS - _STOPPED_SECONDS or not worker.is_stopped():
            worker.stopped_since = None
        elif worker.stopped_since is None:
            worker.stopped_since = now
        elif now - worker.stopped_since >= _STOPPED_SECONDS:
            return self._handle_loss(worker, frozen_reason=f"it was stopped, and silent for {SILENCE_SECONDS:g} s")
        return []

    def _handle_loss(self, worker: WorkerProcess, frozen_reason: str = "") -> list[Event | Logged]:
        """Remove a worker that has died or frozen, and return a `Lost` if that cost an attempt."""
        assignment = worker.assignment
        record = None if frozen_reason else worker.current_record()
        exit_reason = self._remove(worker)
        self.kill_orphans()  # now, so that the next attempt does not run beside them
        if assignment is None or worker.config is None:
            return []
        if worker.has_ever_started and not worker.has_started_assignment:
            # It died while idle, or exited to make way for a fresh worker, so the attempt is not to blame. A worker
            # that has never started anything is not replaced in this way, since no worker may be able to start.
            replacement = self._add_worker(worker.config.surroundings, worker.number)
            self._assign(replacement, worker.config, assignment)
            return []
        return [Lost(assignment.attempt, frozen_reason or exit_reason, record)]
