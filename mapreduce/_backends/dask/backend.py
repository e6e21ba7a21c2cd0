"""Run attempts on a Dask cluster.

Each attempt is a Dask task that is pinned to one worker. Dask then never moves or repeats it, and
the coordinator alone decides what runs again. Events come back through a topic of the job's own.
"""

import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count, filterfalse, islice
from typing import Any

from ... import __version__
from ..._fs import files, names
from ..._native import loops
from ..._os import stdio
from ..._os.clock import AwakeClock
from ..._plan.messages import Assignment, Attempt, Capacity, Event, Failed, Finished, Logged, Lost, Started
from ..._serialize import cluster_modules
from ...errors import InputError, MapReduceError, StorageError, WorkerLostError, how_to_install
from .. import log_delivery
from ..base import Backend, Launch, scheduling_cost
from ..process_pool import SILENCE_SECONDS
from .demand import Demand

try:
    import distributed

    from . import host
    from .host import ClusterJob, Stderr
except ImportError as missing:
    raise ImportError(f"a Dask backend needs distributed ({missing}); {how_to_install('dask')}") from None

_CENSUS_SECONDS = 0.5
_FIRST_WORKER_SECONDS = 60.0
_NO_WORKER_SECONDS = 300.0
_LEAVE_SECONDS = 5.0
_PATIENCE_SECONDS = 1.0  # before a job asks the cluster to grow
_CALLERS_READS = ("module", "absent module", "arguments")  # kinds that are checked on this machine
_INPUTS_CHECKED = 20  # from each end; the rest are checked as they are read


def _remote_calls() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Local functions travel by value, so the scheduler needs no mapreduce, and a worker can say it has none."""
    ours = f"mapreduce {__version__} on Python {sys.version_info[0]}.{sys.version_info[1]}"

    host_module, leave_name = host.__name__, host.leave.__name__

    def call(name: str, *arguments: Any) -> Any:
        from importlib import import_module
        from sys import version_info

        try:
            version = import_module("mapreduce").__version__
        except ImportError:
            return "version", f"does not have mapreduce. Install {ours} there"
        theirs = f"mapreduce {version} on Python {version_info[0]}.{version_info[1]}"
        if theirs != ours:
            return "version", f"has {theirs}. Install {ours} there, as the caller has"
        return getattr(import_module(host_module), name)(*arguments)

    async def leave(token: str, dask_worker: Any) -> None:
        await call(leave_name, token, dask_worker.address)

    return call, leave


class _Member:
    """A Dask worker."""

    def __init__(self, joining: Any, host: str, numbers: list[int]) -> None:
        self.joining, self.threads = joining, len(numbers)
        self.host, self.numbers = host, numbers  # of its workers, among those of that machine
        self.joined = self.unfit = False
        self.responsive = True
        self.paused = False  # for want of memory: what it has begun goes on, and nothing else starts
        self.heartbeat: Any = None
        self.heard_at = 0.0
        self.attempts: dict[Attempt, int | None] = {}  # each with its reader
        self.idle: list[int | None] = [None] * self.threads  # the readers that its other threads last had

    def is_open(self) -> bool:
        return self.joined and self.responsive and not self.paused

    def is_joining(self) -> bool:
        return self.responsive and not self.paused and not self.joined and not self.unfit


class DaskBackend(Backend):
    def __init__(self, cluster: Any) -> None:
        self._owns_client = isinstance(cluster, str)
        try:
            self._client = distributed.Client(cluster, set_as_default=False) if self._owns_client else cluster
        except OSError as error:
            raise MapReduceError(f"cannot reach the Dask scheduler at {cluster}: {error}") from None
        if self._client.asynchronous:
            raise ValueError("backend must be a synchronous distributed.Client")
        self._token = ""
        self._members: dict[str, _Member] = {}
        self._running: dict[Attempt, tuple[str, Any]] = {}
        self._unstarted: dict[Attempt, Assignment] = {}
        self._demand = Demand(self._client)
        self._wanted = 0
        self._silent: set[str] = set()
        self._waiting: list[Assignment] = []
        self._inbox: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        self._call, self._leave = _remote_calls()
        self._clock = AwakeClock()
        self._next_census = self._last_staffed = 0.0
        self._announced: Capacity | None = None
        try:
            self._first_workers = self._await_workers()
        except BaseException:
            self.close(failed=True)
            raise

    def _workers(self) -> dict[str, Any]:
        try:
            if self._client.status != "running":
                raise OSError(f"the client is {self._client.status}")
            # Not scheduler_info(), which in some versions gives the five workers that it had cached.
            return dict(self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"])
        except (OSError, KeyError) as error:
            raise WorkerLostError(f"the connection to the Dask scheduler is lost: {error}") from None

    def _await_workers(self) -> dict[str, Any]:
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        while not (workers := self._workers()):
            if time.monotonic() > deadline:
                raise WorkerLostError(f"no worker joined the Dask cluster in {_FIRST_WORKER_SECONDS:g} s")
            self._demand.set(1)
            time.sleep(_CENSUS_SECONDS)
        return workers

    def size(self) -> int:
        return sum(int(worker["nthreads"]) for worker in self._first_workers.values())

    def most_workers(self, n_mappers: int) -> int:
        return self.size()

    def default_memory(self) -> int:
        """Every attempt gets the same, so the worker with the least for each thread sets it."""
        shares = (w["memory_limit"] // w["nthreads"] for w in self._first_workers.values() if w["memory_limit"])
        return int(min(shares, default=1 << 30)) // 4 * self.size()

    def open(self, launch: Launch) -> None:
        workspace = launch.workspace
        probes = {names.probe(workspace.runs_dir): workspace.option}
        probes |= {
            names.probe(place): "side_outputs" if name else "output" for name, place in workspace.staging.items()
        }
        for probe, option in probes.items():
            files.write_whole(probe, b"", option)
        inputs = launch.inputs
        charter = ClusterJob(
            token=names.unique("mapreduce-"),
            bundle=files.adopt(launch.bundle.path, workspace.runs_dir, "tmp_dir"),
            workspace=workspace,
            modules=cluster_modules.collect(launch.bundle.modules),
            cwd=files.absolute("."),
            compiled=loops.COMPILED,
            probes=probes,
            inputs=list(dict.fromkeys(inputs[:_INPUTS_CHECKED] + inputs[-_INPUTS_CHECKED:])),
        )
        self._token, self._charter = charter.token, pickle.dumps(charter)
        inbox = self._inbox
        self._client.subscribe_topic(self._token, lambda event: inbox.put(pickle.loads(event[1]["messages"])))

    def _submit(self, address: str, name: str, *arguments: Any) -> Any:
        key = names.unique(f"mapreduce_{name}-")
        # Arguments go in a closure: Dask would take a string that equals a key for a dependency.
        call = self._call
        return self._client.submit(
            lambda: call(name, *arguments, key), key=key, pure=False, retries=0, workers=[address]
        )

    def changes(self, reads: list[tuple[str, ...]]) -> list[str]:
        """Files, variables and packages are those of the cluster's machines."""
        ours = [read for read in reads if read[0] in _CALLERS_READS]
        call, theirs = self._call, [read for read in reads if read[0] not in _CALLERS_READS]
        changes_name = host.changes.__name__
        found = dict(zip(ours, super().changes(ours), strict=True))
        for answer in (
            self._client.run(lambda: call(changes_name, theirs), on_error="return").values() if theirs else ()
        ):
            changes = answer if isinstance(answer, list) else ["a worker"] * len(theirs)
            found |= {read: found.get(read) or change for read, change in zip(theirs, changes, strict=True)}
        return [found.get(read, "the cluster") for read in reads]

    def want(self, workers: int) -> None:
        self._wanted = workers

    def start(self, assignment: Assignment) -> None:
        self._waiting.append(assignment)
        self._place_waiting()

    def _place_waiting(self) -> None:
        while self._waiting:
            members, assignment = self._members, self._waiting[0]
            seats = [
                (address, it) for address, member in members.items() if member.is_open() for it in set(member.idle)
            ]
            if not seats:
                return
            address, reader = min(seats, key=lambda it: (scheduling_cost(it[1], assignment), -len(members[it[0]].idle)))
            members[address].idle.remove(reader)
            members[address].attempts[assignment.attempt] = self._waiting.pop(0).reader
            future = self._submit(address, host.run.__name__, self._token, pickle.dumps(assignment))
            self._running[assignment.attempt], self._unstarted[assignment.attempt] = (address, future), assignment

    def stop(self, attempt: Attempt) -> None:
        self._waiting = [assignment for assignment in self._waiting if assignment.attempt != attempt]
        self._unstarted.pop(attempt, None)
        if attempt in self._running:
            address, future = self._running.pop(attempt)
            self._members[address].idle.append(self._members[address].attempts.pop(attempt))
            future.release()

    def poll(self, timeout: float) -> list[Event]:
        joining = not self._members or any(member.is_joining() for member in self._members.values())
        messages: list[Any] = []
        with suppress(queue.Empty):
            messages += self._inbox.get(timeout=0.005 if joining else timeout)
            while True:
                messages += self._inbox.get_nowait()
        events = log_delivery.delivered([event for message in messages for event in self._hear(message)])
        if (now := self._clock.now()) >= self._next_census:
            self._next_census = now + _CENSUS_SECONDS
            events += self._take_census(now)
        self._admit()
        self._place_waiting()
        return events + self._capacity_change(now)

    def _hear(self, message: Any) -> list[Event | Logged]:
        if isinstance(message, Stderr):
            if sys.stderr is not None:
                sys.stderr.write(message.text)
            return []
        if isinstance(message, Started) and message.attempt in self._running:
            self._unstarted.pop(message.attempt, None)
            return [message._replace(worker=f"{self._running[message.attempt][0]} {message.worker}")]
        if isinstance(message, Finished | Failed | Lost):
            self.stop(message.attempt)
        return [message]

    def _take_census(self, now: float) -> list[Event]:
        workers, lost = self._workers(), list[Event]()
        patience = SILENCE_SECONDS + min(20, len(workers) / 10)  # heartbeats thin out as a cluster grows
        for address, info in workers.items():
            if address not in self._members:
                self._members[address] = self._invite(address, workers)
            member = self._members[address]
            if info["last_seen"] != member.heartbeat:
                member.heartbeat, member.heard_at = info["last_seen"], now
            member.responsive, member.paused = now - member.heard_at < patience, info.get("status") == "paused"
        for address, member in list(self._members.items()):
            gone = address not in workers or (member.joined and member.joining.status != "finished")
            for attempt in list(member.attempts):
                future = self._running[attempt][1]
                if gone or not member.responsive or future.status in ("error", "cancelled"):
                    trouble = "left the cluster" if gone else "fell silent" if not member.responsive else ""
                    lost.append(Lost(attempt, f"the Dask worker {address} {trouble or _trouble_with(future)}"))
                    self.stop(attempt)
                elif future.status == "finished":
                    lost += self._overdue(attempt, future)
                elif member.paused and attempt in self._unstarted:
                    assignment = self._unstarted[attempt]
                    self.stop(attempt)
                    self._waiting.append(assignment)
            if gone:
                self._members.pop(address).joining.release()
        threads = sum(member.threads for member in self._members.values())
        self._demand.set(
            min(self._wanted, 2 * threads + 1) if self._wanted > threads and now > _PATIENCE_SECONDS else 0
        )
        return lost

    def _overdue(self, attempt: Attempt, future: Any) -> list[Event]:
        """The end of an attempt whose task has been finished since the last census, with no word of it."""
        if future.key not in self._silent:
            self._silent.add(future.key)
            return []
        event = None
        with suppress(Exception):
            event = pickle.loads(future.result(timeout=SILENCE_SECONDS))
        self.stop(attempt)
        return [event or Lost(attempt, "its Dask task ended without a word")]

    def _invite(self, address: str, workers: dict[str, Any]) -> _Member:
        machine = workers[address]["host"]
        neighbours = (member for other, member in self._members.items() if member.host == machine and other in workers)
        taken = {number for member in neighbours for number in member.numbers}
        numbers = list(islice(filterfalse(taken.__contains__, count()), workers[address]["nthreads"]))
        on_machine = sum(info["nthreads"] for info in workers.values() if info["host"] == machine)
        return _Member(self._submit(address, host.join.__name__, self._charter, numbers, on_machine), machine, numbers)

    def _admit(self) -> None:
        for address, member in self._members.items():
            if member.is_joining() and member.joining.status in ("finished", "error"):
                try:
                    obstacle = member.joining.result(timeout=SILENCE_SECONDS)
                except (TimeoutError, distributed.KilledWorker):
                    continue  # the census will find it gone
                except Exception as error:
                    obstacle = "other", f"could not take the job: {error}"
                if obstacle is None:
                    member.joined = True
                    continue
                kind = {"storage": StorageError, "input": InputError}.get(obstacle[0], MapReduceError)
                refusal = kind(f"the Dask worker {address} {obstacle[1]}")
                if self._announced is None:
                    raise refusal
                member.unfit = True  # a newcomer must not end a job that is under way
                stdio.say(f"{refusal}. The job goes on without it")

    def _capacity_change(self, now: float) -> list[Event]:
        usable = [
            member for member in self._members.values() if member.responsive and not (member.unfit or member.paused)
        ]
        if usable or self._running:
            self._last_staffed = now
        elif now - self._last_staffed > _NO_WORKER_SECONDS:
            raise WorkerLostError(f"the Dask cluster has had no worker for {_NO_WORKER_SECONDS:g} s")
        # No work begins until the first workers have passed their checks, but for any that are slow to answer.
        if self._announced is None and now < SILENCE_SECONDS and not all(member.joined for member in usable):
            return []
        capacity = Capacity(sum(member.threads for member in usable if member.joined))
        changed, self._announced = capacity != self._announced, capacity
        return [capacity] if changed else []

    def close(self, failed: bool) -> None:
        with suppress(Exception):  # the cluster may be gone; its workers then clean up by themselves
            self._demand.set(0)
            if self._token:
                addresses = [address for address, member in self._members.items() if member.responsive]
                leaving = threading.Thread(target=self._dismiss, args=(addresses,), daemon=True)
                leaving.start()
                leaving.join(_LEAVE_SECONDS)
                self._client.unsubscribe_topic(self._token)
        for future in (*(f for _, f in self._running.values()), *(m.joining for m in self._members.values())):
            future.release()
        if self._owns_client:
            self._client.close()

    def _dismiss(self, addresses: list[str]) -> None:
        with suppress(Exception):
            self._client.run(self._leave, self._token, workers=addresses, on_error="ignore")


def _trouble_with(future: Any) -> str:
    return f"raised {future.exception()!r}" if future.status == "error" else "had the task cancelled"
