"""What runs inside a Dask worker: it hosts worker processes of ours, and relays their events.

A Dask task is a thread that cannot be cancelled, and has Dask's hash seed. So the thread only
watches a child process, and kills it when Dask no longer wants the task. Children stay for the
job's later attempts, and go when the caller lets go of the task that made the host.
"""

import asyncio
import os
import pickle
import threading
import time
from contextlib import ExitStack
from typing import Any, NamedTuple

from distributed import get_worker

from ..._cache.tracking import dependencies
from ..._fs import files, logins, names
from ..._native import loops
from ..._os import machine
from ..._os.cleanup.janitor import Janitor
from ..._os.cleanup.scratch import Scratch, default_parent
from ..._os.environment import ProcessEnvironment
from ..._plan.job import Workspace
from ..._plan.messages import Assignment, Failed, Finished, Lost, Progress
from ..._serialize import cluster_modules
from ..._worker.channel import JobConfig
from ..base import scheduling_cost
from ..process_pool import ProcessPool

_POLL_SECONDS = 0.1
_PROGRESS_SECONDS = 1.0


class ClusterJob(NamedTuple):
    """What a Dask worker needs to take part in a job."""

    token: str
    bundle: str
    workspace: Workspace
    modules: dict[str, bytes]
    cwd: str
    compiled: bool
    probes: dict[str, str]  # files that the caller wrote, each with the option that chose its directory
    inputs: list[str]


class Stderr(NamedTuple):
    text: str


_hosts: dict[tuple[str, str], "_Host"] = {}


class _Host:
    def __init__(self, charter: ClusterJob, worker: Any, numbers: list[int], on_machine: int) -> None:
        self._charter, self._worker = charter, worker
        self._cleanup = ExitStack()
        self._lock = threading.Condition()
        self._running = 0
        self._closed = False
        self._readers: dict[ProcessPool, int | None] = {}
        janitor = Janitor()
        self._cleanup.callback(janitor.dismiss)
        scratch = Scratch(default_parent())
        self._cleanup.callback(scratch.remove)
        janitor.watch(scratch)
        modules = names.join(scratch.path, names.SHIPPED_MODULES)
        cluster_modules.unpack(charter.modules, modules)
        here = ProcessEnvironment.of_this_process().with_threads(machine.usable_cores() // on_machine)
        surroundings = ProcessEnvironment(
            [modules, *here.path],
            charter.cwd if os.path.isdir(charter.cwd) else here.cwd,
            here.env | {"MAPREDUCE_PURE_PYTHON": "" if charter.compiled else "1"},
        )
        # This machine's workers map one copy.
        bundle = charter.bundle
        if not files.store_of(bundle).is_local:
            bundle = files.adopt(bundle, scratch.path, "TMPDIR")
        self._ticket = JobConfig(
            bundle, charter.workspace, surroundings, logins.capture(), scratch.path, scratch.path, is_local=False
        )
        # Each of the Dask worker's threads has a crew of one.
        stderrs = {number: files.nameless_file(scratch.path) for number in reversed(numbers)}
        self._idle = [(ProcessPool([n], janitor.token, False, stderr), stderr) for n, stderr in stderrs.items()]

    def _is_wanted(self, key: str, *states: str) -> bool:
        return not self._closed and getattr(self._worker.state.tasks.get(key), "state", None) in states

    def run(self, assignment: Assignment, key: str) -> Finished | Failed | Lost | None:
        with self._lock:
            self._lock.wait_for(lambda: self._idle or self._closed)  # a stopped attempt may still be ending
            if self._closed:
                raise RuntimeError("the job has left this worker")
            crew, stderr = seat = min(
                reversed(self._idle), key=lambda it: scheduling_cost(self._readers.get(it[0]), assignment)
            )
            self._idle.remove(seat)
            self._readers[crew] = assignment.reader
            self._running += 1
        try:
            crew.start(self._ticket, assignment)
            return self._relay(crew, stderr, key)
        finally:
            crew.stop(assignment.attempt)
            crew.kill_orphans()
            with self._lock:
                self._idle.append((crew, stderr))
                self._running -= 1
                self._lock.notify_all()

    def _relay(self, crew: ProcessPool, stderr: int, key: str) -> Finished | Failed | Lost | None:
        ended, relayed, next_progress = None, 0, 0.0
        while not ended and self._is_wanted(key, "executing", "long-running", "resumed"):
            messages: list[Any] = []
            for message in crew.poll(_POLL_SECONDS):
                ended = message if isinstance(message, Finished | Failed | Lost) else ended
                if isinstance(message, Progress):
                    if time.monotonic() < next_progress:
                        continue
                    next_progress = time.monotonic() + _PROGRESS_SECONDS
                messages.append(message)
            if text := os.pread(stderr, max(0, os.fstat(stderr).st_size - relayed), relayed):
                relayed += len(text)
                messages.insert(0, Stderr(text.decode(errors="replace")))
            if messages:
                self._worker.log_event(self._charter.token, {"messages": pickle.dumps(messages)})
        os.ftruncate(stderr, 0)
        return ended

    def close_when_released(self, key: str) -> None:
        while self._is_wanted(key, "executing", "memory") and self._worker.status.name not in (
            "closing",
            "closed",
        ):
            time.sleep(_POLL_SECONDS)
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._lock.wait_for(lambda: not self._running)
            while self._idle:
                crew, stderr = self._idle.pop()
                crew.close()
                os.close(stderr)
            self._cleanup.close()
            _hosts.pop((self._charter.token, self._worker.address), None)


def _obstacle(charter: ClusterJob) -> str | None:
    if charter.compiled and not loops.COMPILED:
        return f"runs mapreduce as plain Python ({loops.WHY_NOT_COMPILED}). Install it there with a C compiler"
    for probe, option in charter.probes.items():
        place = os.path.dirname(os.path.dirname(probe))
        advice = f"Set `{option}` to a directory that all machines share, or to a bucket that they can all reach"
        try:
            files.version_of(probe)
            files.write_whole(names.probe(os.path.dirname(probe)), b"", option)
        except Exception as error:
            return f"does not share {place} with the caller ({files.describe(error)}). {advice}"
    return None


def join(pickled: bytes, numbers: list[int], on_machine: int, key: str) -> tuple[str, str] | None:
    """Returns the kind and text of what stops this worker from taking part, if anything does."""
    charter: ClusterJob = pickle.loads(pickled)
    if obstacle := _obstacle(charter):
        return "storage", obstacle
    for location in charter.inputs:
        try:
            files.version_of(location)
        except Exception as error:
            advice = "Inputs must be at the same path on all machines, or in a bucket that they can all reach"
            return "input", f"cannot see the input {location} ({files.describe(error)}). {advice}"
    worker = get_worker()
    host = _hosts[charter.token, worker.address] = _Host(charter, worker, numbers, on_machine)
    threading.Thread(target=host.close_when_released, args=(key,), daemon=True, name="mapreduce-host").start()
    return None


def run(token: str, pickled: bytes, key: str) -> bytes:
    """Returns the last event too, since Dask may drop one that is logged."""
    return pickle.dumps(_hosts[token, get_worker().address].run(pickle.loads(pickled), key))


def changes(reads: list[tuple[str, ...]]) -> list[str]:
    return dependencies.changes(reads)


async def leave(token: str, address: str) -> None:
    if host := _hosts.get((token, address)):
        await asyncio.to_thread(host.close)
