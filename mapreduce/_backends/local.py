"""Run attempts in worker processes on this machine, which belong either to one job or to a user's `Pool`."""

import os
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

from .._fs import logins
from .._os import machine, stdio
from .._os.cleanup.janitor import Janitor
from .._os.cleanup.scratch import default_parent
from .._os.environment import ProcessEnvironment
from .._plan.messages import Assignment, Attempt, Capacity, Event
from .._worker.channel import JobConfig, SetupBundle
from ..errors import MapReduceError
from .base import Backend, Launch
from .log_delivery import deliver_logs
from .process_pool import ProcessPool


class LocalWorkers:
    """Holds a process pool on this machine, and the lock by which jobs take turns on it.

    A user's `Pool` keeps a persistent one for all of its jobs. Any other job makes one for itself.
    """

    def __init__(self, size: int, janitor: Janitor, *, persistent: bool) -> None:
        stdio.occupy_closed_streams()
        self.size = size
        self.janitor = janitor
        self.processes = ProcessPool(range(size), janitor.token, persistent=persistent)
        # A worker keeps one file open for all of its prints. In a job's `tmp_dir`, that would outlast the job.
        self.prints_dir = default_parent() if persistent else None
        self.job_lock = threading.Lock()  # held by the job that is using the workers
        self.waiting_jobs: set[object] = set()  # for that lock
        self.closed = False
        self.setup: SetupBundle | None = None
        self.owner_pid = os.getpid()

    def worker_environment(self) -> ProcessEnvironment:
        """Return the caller's current environment, with libraries' threads limited to a worker's share of the cores."""
        return ProcessEnvironment.of_this_process().with_threads(machine.usable_cores() // self.size)

    def close(self) -> None:
        """End the workers, after a job that is running on them has failed. This does nothing in a forked child."""
        if not self.closed and self.owner_pid == os.getpid():
            self.closed = True
            with self.job_lock:
                self.processes.close()


class ProcessBackend(Backend):
    """Runs one job on the workers of a user's `Pool` or, if given none, on workers that it starts for that job."""

    def __init__(self, workers: LocalWorkers | None = None) -> None:
        if workers is not None:
            if workers.closed:
                raise ValueError("this Pool is closed")
            if workers.owner_pid != os.getpid():
                raise ValueError("a Pool serves only the process that made it")
            self.is_persistent = True
            self.janitor = workers.janitor
        self._workers = workers
        self._holds_job_lock = False
        self._wanted = 0
        self._most_wanted = 0
        self._woken = SimpleQueue[None]()  # for a job that waits without the workers

    def size(self) -> int:
        return self._workers.size if self._workers else super().size()

    def max_workers(self, n_mappers: int) -> int:
        return self._workers.size if self._workers else super().max_workers(n_mappers)

    def expect(self, workers: int, most: int, janitor: Janitor) -> None:
        if self.is_persistent:
            return
        if self._workers is None:
            self._workers = LocalWorkers(most, janitor, persistent=False)
        self._workers.processes.grow_to(workers, self._workers.worker_environment())

    def open(self, launch: Launch) -> None:
        if self._workers is None:
            self._workers = LocalWorkers(launch.workers, launch.janitor, persistent=False)
        self._capacity = Capacity(launch.workers)
        self._config = JobConfig(
            launch.bundle.path,
            launch.workspace,
            self._workers.worker_environment(),
            logins.capture(),
            local_dir=launch.local_dir,
            prints_dir=self._workers.prints_dir or launch.local_dir,
            pool_setup=self._workers.setup,
        )

    def wake(self) -> None:
        if self._woken.empty():
            self._woken.put(None)
        if self._workers is not None and self._holds_job_lock:
            self._workers.processes.wake()

    def want(self, workers: int) -> None:
        self._wanted = workers
        if self._workers is not None and not self.is_persistent and workers > self._most_wanted:
            self._most_wanted = workers
            self._workers.processes.grow_to(workers, self._config.surroundings)

    def start(self, assignment: Assignment) -> None:
        assert self._workers is not None
        self._workers.processes.start(self._config, assignment)

    def stop(self, attempt: Attempt) -> None:
        assert self._workers is not None
        self._workers.processes.stop(attempt)

    def poll(self, timeout: float) -> list[Event]:
        """Return the workers' events. The first is the `Capacity`, which comes once it is this job's turn.

        A job that wants no worker, such as an `imap` whose consumer is busy, lets a waiting job have the Pool.
        """
        assert self._workers is not None
        if self._workers.closed:
            raise MapReduceError("the Pool was closed before the job had ended")
        if self._holds_job_lock:
            if self._wanted or not self._workers.waiting_jobs:
                return deliver_logs(self._workers.processes.poll(timeout))
            self._end_turn(self._workers, failed=False)
            return [Capacity(0)]
        if not self._wanted:
            self._workers.waiting_jobs.discard(self)
            with suppress(Empty):
                self._woken.get(timeout=timeout)
            return []
        self._workers.waiting_jobs.add(self)
        self._workers.processes.wake()  # the job that has them, in case it has nothing to do
        self._holds_job_lock = self._workers.job_lock.acquire(timeout=timeout)
        if not self._holds_job_lock or self._workers.closed:
            return []
        self._workers.waiting_jobs.discard(self)
        deliver_logs(self._workers.processes.poll(0))  # this removes the workers that were lost between jobs
        return [self._capacity]

    def close(self, failed: bool) -> None:
        if self._workers is None:
            return
        self._workers.waiting_jobs.discard(self)
        if self._holds_job_lock:
            self._end_turn(self._workers, failed=failed)
        if not self.is_persistent:
            self._workers.close()

    def _end_turn(self, workers: LocalWorkers, *, failed: bool) -> None:
        self._holds_job_lock = False
        try:
            if self.is_persistent:
                workers.processes.end_job(failed=failed)
        finally:
            workers.job_lock.release()
