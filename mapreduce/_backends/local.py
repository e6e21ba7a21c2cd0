"""Workers on this machine: a pool that may outlive jobs, and one job's turn on it."""

import os
import threading

from .._fs import logins
from .._os import machine, stdio
from .._os.cleanup.janitor import Janitor
from .._os.cleanup.scratch import default_parent
from .._os.environment import ProcessEnvironment
from .._plan.messages import Assignment, Attempt, Capacity, Event
from .._worker.channel import JobConfig, SetupBundle
from ..errors import MapReduceError
from . import log_delivery
from .base import Backend, Launch
from .process_pool import ProcessPool


class LocalWorkers:
    """Jobs take turns."""

    def __init__(self, size: int, janitor: Janitor, lasting: bool) -> None:
        stdio.occupy_closed_streams()
        self.size, self.janitor = size, janitor
        self.crew = ProcessPool(range(size), janitor.token, lasting)
        self.prints_dir = default_parent() if lasting else None  # or its files would hold on to a job's tmp_dir
        self.turn = threading.Lock()
        self.closed = False
        self.setup: SetupBundle | None = None
        self.owner = os.getpid()

    def surroundings(self) -> ProcessEnvironment:
        return ProcessEnvironment.of_this_process().with_threads(machine.usable_cores() // self.size)

    def close(self) -> None:
        """A job that is running fails first."""
        if not self.closed and self.owner == os.getpid():
            self.closed = True
            with self.turn:
                self.crew.close()


class ProcessBackend(Backend):
    """With no pool, it makes one for this job alone."""

    def __init__(self, pool: LocalWorkers | None = None) -> None:
        if pool is not None and (pool.closed or pool.owner != os.getpid()):
            raise ValueError("this Pool is closed" if pool.closed else "a Pool serves only the process that made it")
        self._pool = pool
        self._has_turn, self._most_wanted = False, 0
        self.is_lasting, self.janitor = pool is not None, pool.janitor if pool else None

    def size(self) -> int:
        return self._pool.size if self._pool else super().size()

    def most_workers(self, n_mappers: int) -> int:
        return self._pool.size if self._pool else super().most_workers(n_mappers)

    def expect(self, workers: int, most: int, janitor: Janitor) -> None:
        if not self.is_lasting:
            self._pool = self._pool or LocalWorkers(most, janitor, lasting=False)
            self._pool.crew.fill(self._pool.surroundings(), workers)

    def open(self, launch: Launch) -> None:
        self._pool = self._pool or LocalWorkers(launch.workers, launch.janitor, lasting=False)
        self._capacity = Capacity(launch.workers)
        directories = launch.local_dir, self._pool.prints_dir or launch.local_dir
        surroundings = self._pool.surroundings()
        self._ticket = JobConfig(
            launch.bundle.path,
            launch.workspace,
            surroundings,
            logins.capture(),
            *directories,
            pool_setup=self._pool.setup,
        )

    def want(self, workers: int) -> None:
        if self._pool is not None and not self.is_lasting and workers > self._most_wanted:
            self._most_wanted = workers
            self._pool.crew.fill(self._ticket.surroundings, workers)

    def start(self, assignment: Assignment) -> None:
        assert self._pool is not None
        self._pool.crew.start(self._ticket, assignment)

    def stop(self, attempt: Attempt) -> None:
        assert self._pool is not None
        self._pool.crew.stop(attempt)

    def poll(self, timeout: float) -> list[Event]:
        assert self._pool is not None
        if self._pool.closed:
            raise MapReduceError("the Pool was closed before the job had ended")
        if self._has_turn:
            return log_delivery.delivered(self._pool.crew.poll(timeout))
        self._has_turn = self._pool.turn.acquire(timeout=timeout)
        if not self._has_turn or self._pool.closed:
            return []
        log_delivery.delivered(self._pool.crew.poll(0))  # which finds the workers that were lost between jobs
        return [self._capacity]

    def close(self, failed: bool) -> None:
        if self._pool is None:
            return
        if self._has_turn:
            self._has_turn = False
            try:
                if self.is_lasting:
                    self._pool.crew.end_job(failed)
            finally:
                self._pool.turn.release()
        if not self.is_lasting:
            self._pool.close()
