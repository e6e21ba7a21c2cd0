"""The code that runs inside a Dask worker: it hosts worker processes of ours, and relays their events to the caller.

A Dask task runs on a thread, which cannot be cancelled and has Dask's hash seed. So the thread only watches a child
process, and kills it when Dask no longer wants the task. Children stay for the job's later attempts. They end when the
caller calls `leave`, or releases the `join` task that made the host.

The caller calls `join`, `run`, `changes` and `leave`, through `connection.ClusterConnection`.
"""

import asyncio
import os
import pickle
import threading
import time
from contextlib import ExitStack
from typing import NamedTuple

from distributed import Worker, get_worker

from ..._cache.tracking import dependencies
from ..._fs import files, logins, names
from ..._native import loops
from ..._os import machine
from ..._os.cleanup.janitor import Janitor
from ..._os.cleanup.scratch import Scratch, default_parent
from ..._os.environment import ProcessEnvironment
from ..._plan.job import Workspace
from ..._plan.messages import Assignment, Event, Failed, Finished, Logged, Lost, Progress
from ..._serialize import cluster_modules
from ..._worker.channel import JobConfig
from ..base import scheduling_cost
from ..process_pool import ProcessPool

_POLL_SECONDS = 0.1
_PROGRESS_SECONDS = 1.0  # the least time between two relayed `Progress` events of an attempt


class ClusterJob(NamedTuple):
    """Holds what a Dask worker needs to take part in a job."""

    token: str  # identifies the job, and names the Dask topic for its events
    bundle: str  # its location in shared storage
    workspace: Workspace
    modules: dict[str, bytes]  # the files of the user's modules
    cwd: str
    compiled: bool  # whether the caller has the compiled loops
    probes: dict[str, str]  # files that the caller wrote, each with the option that chose its directory
    inputs: list[str]  # some of the input files, which the worker must be able to see


class Stderr(NamedTuple):
    """Holds text that a worker process wrote to stderr, for the caller to write to its own."""

    text: str


Message = Event | Logged | Stderr
LastEvent = Finished | Failed | Lost
# Why a Dask worker cannot take part: a kind, such as "storage" or "input", and a phrase for the error. It is a plain
# tuple, since a worker that has no mapreduce returns one too.
Refusal = tuple[str, str]

_hosts: dict[tuple[str, str], "_Host"] = {}  # by the job's token and the Dask worker's address


def join(pickled_job: bytes, numbers: list[int], machine_threads: int, key: str) -> Refusal | None:
    """Make this Dask worker a host of the job, or return the reason why it cannot be one.

    Its worker processes get `numbers`. `machine_threads` counts the threads of all Dask workers on this machine, and
    `key` is that of the Dask task which runs this call.
    """
    job: ClusterJob = pickle.loads(pickled_job)
    refusal = _find_refusal(job)
    if refusal is not None:
        return refusal
    worker = get_worker()
    host = _Host(job, worker, numbers, machine_threads)
    _hosts[job.token, worker.address] = host
    threading.Thread(target=host.close_when_released, args=(key,), daemon=True, name="mapreduce-host").start()
    return None


def run(token: str, pickled_assignment: bytes, key: str) -> bytes:
    """Run one attempt. Returns its last event, pickled, since Dask may drop the copy that goes through the topic."""
    host = _hosts[token, get_worker().address]
    return pickle.dumps(host.run(pickle.loads(pickled_assignment), key))


def changes(reads: list[tuple[str, ...]]) -> list[str]:
    """Check the dependencies of cached tasks on this machine, as `Backend.changes` describes."""
    return dependencies.changes(reads)


async def leave(token: str, address: str) -> None:
    """Close the job's host in the Dask worker at this address, if it has one."""
    host = _hosts.get((token, address))
    if host is not None:
        await asyncio.to_thread(host.close)


def _find_refusal(job: ClusterJob) -> Refusal | None:
    """Return why this machine cannot run the job: it lacks the compiled loops, a shared directory or an input."""
    if job.compiled and not loops.COMPILED:
        advice = "Install it there with a C compiler"
        return "storage", f"runs mapreduce as plain Python ({loops.WHY_NOT_COMPILED}). {advice}"
    for probe, option in job.probes.items():
        try:
            files.version_of(probe)
            files.write_whole(names.probe(os.path.dirname(probe)), b"", option)
        except Exception as error:
            directory = os.path.dirname(os.path.dirname(probe))
            advice = f"Set `{option}` to a directory that all machines share, or to a bucket that they can all reach"
            return "storage", f"does not share {directory} with the caller ({files.describe(error)}). {advice}"
    for location in job.inputs:
        try:
            files.version_of(location)
        except Exception as error:
            advice = "Inputs must be at the same path on all machines, or in a bucket that they can all reach"
            return "input", f"cannot see the input {location} ({files.describe(error)}). {advice}"
    return None


def _make_job_config(job: ClusterJob, local_dir: str, machine_threads: int) -> JobConfig:
    """Put the user's modules and the bundle on this machine, and return the config for its worker processes."""
    modules_dir = names.join(local_dir, names.SHIPPED_MODULES)
    cluster_modules.unpack(job.modules, modules_dir)
    here = ProcessEnvironment.of_this_process().with_threads(machine.usable_cores() // machine_threads)
    cwd = job.cwd if os.path.isdir(job.cwd) else here.cwd
    variables = here.env | {"MAPREDUCE_PURE_PYTHON": "" if job.compiled else "1"}
    environment = ProcessEnvironment([modules_dir, *here.path], cwd, variables)
    bundle = job.bundle
    if not files.store_of(bundle).is_local:  # download it once, for all worker processes to memory-map
        bundle = files.adopt(bundle, local_dir, "TMPDIR")
    return JobConfig(
        bundle, job.workspace, environment, logins.capture(), local_dir=local_dir, prints_dir=local_dir, is_local=False
    )


class _Slot:
    """Holds a pool of one worker process, which one of the Dask worker's threads uses at a time."""

    def __init__(self, number: int, token: str, local_dir: str) -> None:
        self.stderr = files.nameless_file(local_dir)
        self.pool = ProcessPool([number], token, persistent=False, stderr=self.stderr)
        self.reader: int | None = None  # of its last assignment

    def close(self) -> None:
        self.pool.close()
        os.close(self.stderr)


class _Host:
    """Owns one job's worker processes and scratch directory in one Dask worker."""

    def __init__(self, job: ClusterJob, worker: Worker, numbers: list[int], machine_threads: int) -> None:
        self._token = job.token
        self._worker = worker
        self._condition = threading.Condition()  # guards the slots, and wakes the threads that wait for one
        self._busy_count = 0
        self._closed = False
        self._cleanup = ExitStack()
        janitor = Janitor()
        self._cleanup.callback(janitor.dismiss)
        scratch = Scratch(default_parent())
        self._cleanup.callback(scratch.remove)
        janitor.watch(scratch)
        self._config = _make_job_config(job, scratch.path, machine_threads)
        self._idle = [_Slot(number, janitor.token, scratch.path) for number in reversed(numbers)]

    def run(self, assignment: Assignment, key: str) -> LastEvent | None:
        """Run an attempt for the Dask task `key`. Returns its last event, or None if the task is given up first."""
        with self._condition:
            self._condition.wait_for(lambda: self._idle or self._closed)  # a stopped attempt may still be ending
            if self._closed:
                raise RuntimeError("the job has left this worker")
            slot = min(reversed(self._idle), key=lambda idle: scheduling_cost(idle.reader, assignment))
            self._idle.remove(slot)
            slot.reader = assignment.reader
            self._busy_count += 1
        try:
            slot.pool.start(self._config, assignment)
            return self._relay(slot, key)
        finally:
            slot.pool.stop(assignment.attempt)
            slot.pool.kill_orphans()
            with self._condition:
                self._idle.append(slot)
                self._busy_count -= 1
                self._condition.notify_all()

    def close_when_released(self, key: str) -> None:
        """Wait until the caller has released the `join` task `key`, or the Dask worker is closing, and then close."""
        while self._is_wanted(key, "executing", "memory") and self._worker.status.name not in ("closing", "closed"):
            time.sleep(_POLL_SECONDS)
        self.close()

    def close(self) -> None:
        """Stop the running attempts, end the worker processes, and remove the scratch directory."""
        with self._condition:
            self._closed = True
            self._condition.wait_for(lambda: not self._busy_count)
            while self._idle:
                self._idle.pop().close()
            self._cleanup.close()
            _hosts.pop((self._token, self._worker.address), None)

    def _is_wanted(self, key: str, *states: str) -> bool:
        """Return whether the host is open and the Dask task `key` is in one of these states."""
        return not self._closed and getattr(self._worker.state.tasks.get(key), "state", None) in states

    def _relay(self, slot: _Slot, key: str) -> LastEvent | None:
        """Publish a worker process's events and stderr to the job's topic, until its attempt ends or is given up."""
        last_event: LastEvent | None = None
        stderr_offset = 0
        next_progress = 0.0
        while last_event is None and self._is_wanted(key, "executing", "long-running", "resumed"):
            messages: list[Message] = []
            for message in slot.pool.poll(_POLL_SECONDS):
                if isinstance(message, LastEvent):
                    last_event = message
                elif isinstance(message, Progress):
                    if time.monotonic() < next_progress:
                        continue
                    next_progress = time.monotonic() + _PROGRESS_SECONDS
                messages.append(message)
            unread_bytes = max(0, os.fstat(slot.stderr).st_size - stderr_offset)
            new_stderr = os.pread(slot.stderr, unread_bytes, stderr_offset)
            if new_stderr:
                stderr_offset += len(new_stderr)
                messages.insert(0, Stderr(new_stderr.decode(errors="replace")))
            if messages:
                self._worker.log_event(self._token, {"messages": pickle.dumps(messages)})
        os.ftruncate(slot.stderr, 0)
        return last_event
