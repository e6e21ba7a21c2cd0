"""Worker processes that start when they are needed, serve any stage of any job, and are replaced when lost."""

import selectors
import time
from collections.abc import Sequence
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

SILENCE_SECONDS = 10.0
_STOPPED_SECONDS = 2.0  # of that silence; when a suspended job goes on, its processes do not all wake at once
_CHECK_SECONDS = 0.5
_EXIT_SECONDS = 3.0
_STARTERS = 4


class ProcessPool:
    def __init__(self, numbers: Sequence[int], token: str, lasting: bool, stderr: int | None = None) -> None:
        """Each worker has one of `numbers`, and a mark that starts with `token`."""
        self._vacant, self._token = set(numbers), token
        self._berth = SpawnOptions(stderr, lasting)
        self._selector = selectors.DefaultSelector()
        self._idle: list[WorkerProcess] = []
        self._busy: dict[Attempt, WorkerProcess] = {}
        self._ended: set[str] = set()  # marks
        self._clock = AwakeClock()
        self._next_check = 0.0

    def _add_worker(self, surroundings: ProcessEnvironment, number: int) -> WorkerProcess:
        worker = WorkerProcess(self._berth, surroundings, number, names.unique(self._token))
        self._vacant.remove(worker.number)
        self._idle.insert(0, worker)
        self._selector.register(worker.socket, selectors.EVENT_READ, worker)
        return worker

    def fill(self, surroundings: ProcessEnvironment, count: int) -> None:
        """A start waits for the new process's exec, so many go side by side."""
        numbers = sorted(self._vacant)[: max(0, count - len(self._idle) - len(self._busy))]
        list(in_threads(partial(self._add_worker, surroundings), numbers, _STARTERS * (len(numbers) > _STARTERS)))

    def start(self, ticket: JobConfig, assignment: Assignment) -> None:
        if self._vacant and not any(worker.reader in (None, assignment.reader) for worker in self._idle):
            self._add_worker(ticket.surroundings, min(self._vacant))
        worker = self._idle[-1]
        if scheduling_cost(worker.reader, assignment):
            worker = min(reversed(self._idle), key=lambda it: scheduling_cost(it.reader, assignment))
        self._assign(worker, ticket, assignment)

    def _assign(self, worker: WorkerProcess, ticket: JobConfig, assignment: Assignment) -> None:
        self._busy[assignment.attempt] = worker
        self._idle.remove(worker)
        worker.reader = assignment.reader
        worker.assignment, worker.started, worker.last_heard = assignment, False, self._clock.now()
        if worker.ticket is not ticket:
            worker.ticket = ticket
            worker.send(ticket)
        worker.send(assignment)
        self._flush(worker)

    def end_job(self, failed: bool) -> None:
        """The processes that a failed job started go, and with them the workers that may rely on them."""
        for worker in [*self._busy.values(), *self._idle]:
            if worker.assignment is not None or (failed and worker.had_children and worker.ticket is not None):
                self._remove(worker)
            elif worker.ticket is not None:
                worker.ticket = worker.reader = None
                worker.send(None)
                self._flush(worker)
        self.kill_orphans()

    def _flush(self, worker: WorkerProcess) -> None:
        wanted = selectors.EVENT_READ | (selectors.EVENT_WRITE if worker.flush() else 0)
        self._selector.modify(worker.socket, wanted, worker)

    def stop(self, attempt: Attempt) -> None:
        if attempt in self._busy:
            self._remove(self._busy[attempt])

    def kill_orphans(self) -> None:
        """One search serves all the workers that have ended since the last."""
        if self._ended:
            marks.kill_marked(*self._ended)
            self._ended.clear()

    def _remove(self, worker: WorkerProcess) -> str:
        self._selector.unregister(worker.socket)
        if worker.assignment is None:
            self._idle.remove(worker)
        else:
            del self._busy[worker.assignment.attempt]
        if marks.MAY_HIDE_ENVIRONMENTS and not worker.has_exited():  # its children may be found only through it
            marks.kill_marked(worker.mark)
        self._ended.add(worker.mark)
        self._vacant.add(worker.number)
        return worker.end()

    def poll(self, timeout: float) -> list[Event | Logged]:
        self.kill_orphans()
        ready = self._selector.select(timeout)
        now = self._clock.now()
        events: list[Event | Logged] = []
        for key, mask in ready:
            if mask & selectors.EVENT_WRITE:
                self._flush(key.data)
            if mask & selectors.EVENT_READ:
                events += self._hear(key.data, now)
        if now >= self._next_check:
            self._next_check = now + _CHECK_SECONDS
            for worker in list(self._busy.values()):
                events += self._check(worker, now)
        return events

    def _hear(self, worker: WorkerProcess, now: float) -> list[Event | Logged]:
        messages = worker.receive()
        if messages is None:
            return self._lose(worker)
        worker.last_heard, worker.stopped_since = now, None
        for message in messages:
            if isinstance(message, Started):
                worker.started = worker.proven = True
            elif isinstance(message, Finished | Failed):
                self._idle.append(self._busy.pop(message.attempt))
                worker.assignment = None
            elif isinstance(message, HadChildren):
                worker.had_children = True
        return [message for message in messages if not isinstance(message, HadChildren)]

    def _check(self, worker: WorkerProcess, now: float) -> list[Event | Logged]:
        """Silence alone is no failure: a long call that holds the GIL stops the heartbeats too."""
        if now - worker.last_heard > _CHECK_SECONDS and worker.has_exited():  # a child of its own holds the socket
            return self._lose(worker)
        if now - worker.last_heard < SILENCE_SECONDS - _STOPPED_SECONDS or not worker.is_stopped():
            worker.stopped_since = None
        elif worker.stopped_since is None:
            worker.stopped_since = now
        elif now - worker.stopped_since >= _STOPPED_SECONDS:
            return self._lose(worker, f"it was stopped, and silent for {SILENCE_SECONDS:g} s")
        return []

    def _lose(self, worker: WorkerProcess, frozen: str = "") -> list[Event | Logged]:
        assignment, record = worker.assignment, None if frozen else worker.record_in_hand()
        ending = self._remove(worker)
        self.kill_orphans()  # before the next attempt starts beside them
        if assignment is None or worker.ticket is None:
            return []
        if worker.proven and not worker.started:  # it was lost while idle, or has made way for a fresh one
            self._assign(self._add_worker(worker.ticket.surroundings, worker.number), worker.ticket, assignment)
            return []
        return [Lost(assignment.attempt, frozen or ending, record)]

    def close(self) -> None:
        deadline = time.monotonic() + (_CHECK_SECONDS if self._busy else _EXIT_SECONDS)
        for worker in list(self._busy.values()):
            self._remove(worker)
        for worker in self._idle:
            worker.hang_up()
        while self._idle and (left := deadline - time.monotonic()) > 0:
            for key, _ in self._selector.select(left):
                if key.data.receive() is None:
                    self._remove(key.data)
                    self._ended.remove(key.data.mark)  # it has seen to its children itself
        for worker in list(self._idle):
            self._remove(worker)
        self.kill_orphans()
        self._selector.close()
