"""Run attempts on a Dask cluster.

Each Dask worker is first invited with a `host.join` task, which checks that it can take part in the job. Each attempt
is then a `host.run` task that is pinned to one worker. Dask therefore never moves or repeats it, and the coordinator
alone decides what runs again. Events come back through a Dask topic that belongs to the job.

Twice a second the backend lists the cluster's workers, to invite new ones and to find lost ones.
"""

import pickle
import queue
import sys
import time
from contextlib import suppress
from itertools import count, islice
from typing import NamedTuple

from ..._fs import files, names
from ..._native import loops
from ..._os import stdio
from ..._os.clock import AwakeClock
from ..._plan.messages import Assignment, Attempt, Capacity, Event, Failed, Finished, Logged, Lost, Started
from ..._serialize import cluster_modules
from ...errors import InputError, MapReduceError, StorageError, WorkerLostError, how_to_install
from ..base import Backend, Launch, scheduling_cost
from ..log_delivery import deliver_logs
from ..process_pool import SILENCE_SECONDS

try:
    from distributed import Client, Future, KilledWorker

    from . import host
    from .connection import ClusterConnection, WorkerInfo
    from .demand import Demand
    from .member import ClusterMember
except ImportError as missing:
    raise ImportError(f"a Dask backend needs distributed ({missing}); {how_to_install('dask')}") from None

_REFRESH_SECONDS = 0.5  # between two listings of the workers
_JOINING_POLL_SECONDS = 0.005  # a worker sends no event when it has joined, so its future is checked often
_FIRST_WORKER_SECONDS = 60.0  # how long a job waits for a cluster that has no worker yet
_NO_WORKER_SECONDS = 300.0  # how long it waits for one that has lost them all
_GROW_AFTER_SECONDS = 1.0  # how long a job runs before it asks the cluster to grow
_CALLER_DEPENDENCY_KINDS = ("module", "absent module", "arguments")  # these are checked on the caller's machine
_INPUTS_CHECKED = 20  # from each end of the list, when a worker joins; the rest are checked as they are read
_REFUSAL_ERRORS = {"storage": StorageError, "input": InputError}


class _DaskTask(NamedTuple):
    """Holds the Dask task that runs an attempt, and the address of its worker."""

    address: str
    future: Future


class DaskBackend(Backend):
    """Runs one job on a Dask cluster, given a `distributed.Client` or a scheduler's address."""

    start_cost = 0.01

    def __init__(self, cluster: str | Client) -> None:
        self._cluster = ClusterConnection(cluster)
        self._token = ""  # names the job on its workers, and its topic; empty until `open`
        self._members: dict[str, ClusterMember] = {}  # by address
        self._waiting: list[Assignment] = []  # not yet submitted to Dask
        self._running: dict[Attempt, _DaskTask] = {}  # submitted
        self._unstarted: dict[Attempt, Assignment] = {}  # submitted, with no `Started` event yet
        self._overdue_keys: set[str] = set()  # of tasks that were seen finished before their last event came
        self._inbox: queue.SimpleQueue[list[host.Message]] = queue.SimpleQueue()
        self._demand = Demand(self._cluster.client)
        self._wanted_workers = 0
        self._clock = AwakeClock()  # starts at 0
        self._next_refresh = 0.0
        self._last_had_workers = 0.0
        self._announced_capacity: Capacity | None = None
        try:
            self._first_workers = self._await_workers()
        except BaseException:
            self.close(failed=True)
            raise

    def size(self) -> int:
        return sum(int(worker["nthreads"]) for worker in self._first_workers.values())

    def max_workers(self, n_mappers: int) -> int:
        return self.size()

    def default_memory(self) -> int:
        """Return a budget that suits the worker with the least memory per thread, since all attempts get the same."""
        workers = self._first_workers.values()
        per_thread = [worker["memory_limit"] // worker["nthreads"] for worker in workers if worker["memory_limit"]]
        return int(min(per_thread, default=1 << 30)) // 4 * self.size()

    def changes(self, reads: list[tuple[str, ...]]) -> list[str]:
        """Check the user's modules and arguments here, and files, variables and packages on every Dask worker."""
        local_reads = [read for read in reads if read[0] in _CALLER_DEPENDENCY_KINDS]
        remote_reads = [read for read in reads if read[0] not in _CALLER_DEPENDENCY_KINDS]
        change_of = dict(zip(local_reads, super().changes(local_reads), strict=True))
        if remote_reads:
            for answer in self._cluster.run_everywhere(host.changes, remote_reads):
                # For a worker that could not answer, everything counts as changed.
                changes = answer if isinstance(answer, list) else ["a worker"] * len(remote_reads)
                for read, change in zip(remote_reads, changes, strict=True):
                    change_of[read] = change_of.get(read) or change
        return [change_of.get(read, "the cluster") for read in reads]

    def open(self, launch: Launch) -> None:
        workspace = launch.workspace
        probes = {names.probe(workspace.runs_dir): workspace.option}
        for output_name, directory in workspace.staging.items():
            probes[names.probe(directory)] = "side_outputs" if output_name else "output"
        for probe, option in probes.items():
            files.write_whole(probe, b"", option)
        job = host.ClusterJob(
            token=names.unique("mapreduce-"),
            bundle=files.adopt(launch.bundle.path, workspace.runs_dir, "tmp_dir"),
            workspace=workspace,
            modules=cluster_modules.collect(launch.bundle.modules),
            cwd=files.absolute("."),
            compiled=loops.COMPILED,
            probes=probes,
            inputs=list(dict.fromkeys(launch.inputs[:_INPUTS_CHECKED] + launch.inputs[-_INPUTS_CHECKED:])),
        )
        self._pickled_job = pickle.dumps(job)
        self._token = job.token
        inbox = self._inbox
        self._cluster.client.subscribe_topic(self._token, lambda event: inbox.put(pickle.loads(event[1]["messages"])))

    def wake(self) -> None:
        self._inbox.put([])

    def want(self, workers: int) -> None:
        self._wanted_workers = workers

    def start(self, assignment: Assignment) -> None:
        self._waiting.append(assignment)
        self._submit_waiting()

    def stop(self, attempt: Attempt) -> None:
        self._waiting = [assignment for assignment in self._waiting if assignment.attempt != attempt]
        self._unstarted.pop(attempt, None)
        if attempt in self._running:
            address, future = self._running.pop(attempt)
            self._members[address].free_thread(attempt)
            future.release()  # the host then kills the worker process, if it is still running the attempt

    def poll(self, timeout: float) -> list[Event]:
        if not self._members or any(member.is_joining() for member in self._members.values()):
            timeout = _JOINING_POLL_SECONDS
        messages: list[host.Message] = []
        with suppress(queue.Empty):
            messages += self._inbox.get(timeout=timeout)
            while True:
                messages += self._inbox.get_nowait()
        events = deliver_logs([event for message in messages for event in self._handle_message(message)])
        now = self._clock.now()
        if now >= self._next_refresh:
            self._next_refresh = now + _REFRESH_SECONDS
            workers = self._cluster.list_workers()
            self._update_members(workers, now)
            events += self._check_members(workers)
            self._update_demand(now)
        self._admit_members()
        self._submit_waiting()
        return events + self._capacity_change(now)

    def close(self, failed: bool) -> None:
        with suppress(Exception):  # the cluster may be gone; its workers then clean up by themselves
            self._demand.set(0)
            if self._token:
                responsive = [address for address, member in self._members.items() if member.is_responsive]
                self._cluster.leave(self._token, responsive)
                self._cluster.client.unsubscribe_topic(self._token)
        for task in self._running.values():
            task.future.release()
        for member in self._members.values():
            member.join_future.release()
        self._cluster.close()

    # Attempts.

    def _submit_waiting(self) -> None:
        """Submit the waiting attempts in order, for as long as some worker has an idle thread."""
        while self._waiting:
            thread = self._best_idle_thread(self._waiting[0])
            if thread is None:
                return
            address, last_reader = thread
            assignment = self._waiting.pop(0)
            self._members[address].occupy_thread(last_reader, assignment)
            future = self._cluster.submit(address, host.run, self._token, pickle.dumps(assignment))
            self._running[assignment.attempt] = _DaskTask(address, future)
            self._unstarted[assignment.attempt] = assignment

    def _best_idle_thread(self, assignment: Assignment) -> tuple[str, int | None] | None:
        """Return the address and last reader of the cheapest idle thread. A tie goes to the most idle worker."""

        def cost(thread: tuple[str, int | None]) -> tuple[int, int]:
            address, reader = thread
            return scheduling_cost(reader, assignment), -len(self._members[address].idle_readers)

        threads = [
            (address, reader)
            for address, member in self._members.items()
            if member.is_ready()
            for reader in set(member.idle_readers)
        ]
        return min(threads, key=cost, default=None)

    def _handle_message(self, message: host.Message) -> list[Event | Logged]:
        """Act on a message from a host, and return it unless it is only text for stderr."""
        if isinstance(message, host.Stderr):
            if sys.stderr is not None:
                sys.stderr.write(message.text)
            return []
        if isinstance(message, Started) and message.attempt in self._running:
            self._unstarted.pop(message.attempt, None)
            address = self._running[message.attempt].address
            return [message._replace(worker=f"{address} {message.worker}")]
        if isinstance(message, Finished | Failed | Lost):
            self.stop(message.attempt)
        return [message]

    def _check_attempt(self, attempt: Attempt, *, worker_has_left: bool) -> list[Event]:
        """Return the last event of an attempt that has ended without sending one.

        An attempt that has not started on a paused worker is taken back, to be submitted elsewhere.
        """
        address, future = self._running[attempt]
        member = self._members[address]
        if worker_has_left:
            problem = "left the cluster"
        elif not member.is_responsive:
            problem = "fell silent"
        elif future.status == "error":
            problem = f"raised {future.exception()!r}"
        elif future.status == "cancelled":
            problem = "had the task cancelled"
        elif future.status == "finished":
            return self._recover_last_event(attempt, future)
        else:
            if member.is_paused and attempt in self._unstarted:
                assignment = self._unstarted[attempt]
                self.stop(attempt)
                self._waiting.append(assignment)
            return []
        self.stop(attempt)
        return [Lost(attempt, f"the Dask worker {address} {problem}")]

    def _recover_last_event(self, attempt: Attempt, future: Future) -> list[Event]:
        """Return an attempt's last event from its finished task, since Dask may have dropped it from the topic.

        The event first gets until the next listing of the workers to arrive in the usual way.
        """
        if future.key not in self._overdue_keys:
            self._overdue_keys.add(future.key)
            return []
        event = None
        with suppress(Exception):
            event = pickle.loads(future.result(timeout=SILENCE_SECONDS))
        self.stop(attempt)
        return [event or Lost(attempt, "its Dask task ended without a word")]

    # Workers.

    def _await_workers(self) -> dict[str, WorkerInfo]:
        """Return the cluster's workers once it has any. Meanwhile, ask an adaptive cluster for one."""
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        while True:
            workers = self._cluster.list_workers()
            if workers:
                return workers
            if time.monotonic() > deadline:
                raise WorkerLostError(f"no worker joined the Dask cluster in {_FIRST_WORKER_SECONDS:g} s")
            self._demand.set(1)
            time.sleep(_REFRESH_SECONDS)

    def _update_members(self, workers: dict[str, WorkerInfo], now: float) -> None:
        """Invite the workers that are new, and note which ones are silent or paused."""
        max_silence = SILENCE_SECONDS + min(20, len(workers) / 10)  # heartbeats thin out as a cluster grows
        for address, info in workers.items():
            if address not in self._members:
                self._members[address] = self._invite(address, workers)
            member = self._members[address]
            if info["last_seen"] != member.last_heartbeat:
                member.last_heartbeat = info["last_seen"]
                member.last_heard = now
            member.is_responsive = now - member.last_heard < max_silence
            member.is_paused = info.get("status") == "paused"

    def _invite(self, address: str, workers: dict[str, WorkerInfo]) -> ClusterMember:
        """Submit a worker's `host.join` task, giving it the lowest worker numbers that are free on its machine."""
        machine = workers[address]["host"]
        taken_numbers: set[int] = set()
        for other_address, member in self._members.items():
            if member.machine == machine and other_address in workers:
                taken_numbers.update(member.numbers)
        free_numbers = (number for number in count() if number not in taken_numbers)
        numbers = list(islice(free_numbers, workers[address]["nthreads"]))
        machine_threads = sum(info["nthreads"] for info in workers.values() if info["host"] == machine)
        join_future = self._cluster.submit(address, host.join, self._pickled_job, numbers, machine_threads)
        return ClusterMember(join_future, machine, numbers)

    def _check_members(self, workers: dict[str, WorkerInfo]) -> list[Event]:
        """Forget the members that have left, and return the last events of attempts that have ended silently."""
        events: list[Event] = []
        for address, member in list(self._members.items()):
            # A host closes when its worker no longer holds the result of the join task.
            has_left = address not in workers or (member.has_joined and member.join_future.status != "finished")
            for attempt in list(member.attempts):
                events += self._check_attempt(attempt, worker_has_left=has_left)
            if has_left:
                del self._members[address]
                member.join_future.release()
        return events

    def _update_demand(self, now: float) -> None:
        """Ask an adaptive cluster for the threads that the job could use, up to about twice those that it has."""
        threads = sum(member.threads for member in self._members.values())
        if self._wanted_workers > threads and now > _GROW_AFTER_SECONDS:
            self._demand.set(min(self._wanted_workers, 2 * threads + 1))
        else:
            self._demand.set(0)

    def _admit_members(self) -> None:
        """Read the answers of the invited workers. A refusal fails the job only if no work has begun."""
        for address, member in self._members.items():
            if not member.is_joining() or member.join_future.status not in ("finished", "error"):
                continue
            refusal: host.Refusal | None
            try:
                refusal = member.join_future.result(timeout=SILENCE_SECONDS)
            except (TimeoutError, KilledWorker):
                continue  # the next listing will show that it has left
            except Exception as error:
                refusal = "other", f"could not take the job: {error}"
            if refusal is None:
                member.has_joined = True
                continue
            kind, reason = refusal
            problem = _REFUSAL_ERRORS.get(kind, MapReduceError)(f"the Dask worker {address} {reason}")
            if self._announced_capacity is None:
                raise problem
            member.has_refused = True
            stdio.say(f"{problem}. The job goes on without it")

    def _capacity_change(self, now: float) -> list[Event]:
        """Return a `Capacity` if the number of usable threads has changed. Raises after too long without a worker."""
        usable = [member for member in self._members.values() if member.is_usable()]
        if usable or self._running:
            self._last_had_workers = now
        elif now - self._last_had_workers > _NO_WORKER_SECONDS:
            raise WorkerLostError(f"the Dask cluster has had no worker for {_NO_WORKER_SECONDS:g} s")
        # No work begins until the first workers have passed their checks, except for any that are slow to answer.
        is_first = self._announced_capacity is None
        if is_first and now < SILENCE_SECONDS and not all(member.has_joined for member in usable):
            return []
        capacity = Capacity(sum(member.threads for member in usable if member.has_joined))
        if capacity == self._announced_capacity:
            return []
        self._announced_capacity = capacity
        return [capacity]
