"""Sum up a job's events as a `Status`."""

import time
from collections.abc import Mapping
from typing import Literal, NamedTuple

from .._plan.messages import (
    READ,
    Accept,
    Attempt,
    Command,
    Event,
    Failed,
    Finished,
    Lost,
    Progress,
    Resize,
    Reuse,
    Revoke,
    Shard,
    StartAttempt,
    Started,
    StopAttempt,
    Tick,
)
from .._plan.outcomes import Outcome
from .._plan.stages import WRITE_STAGES

JobPhase = Literal["map", "reduce", "done", "failed", "cancelled"]
STALL_SECONDS = 5.0
# The attempts of these stages only prepare the input, and are left out of a job's count of attempts.
UNCOUNTED_STAGES = (READ, "boundaries")


class PhaseStatus(NamedTuple):
    """The progress of a job's maps, or of its reduces. `Status` describes the fields."""

    tasks_done: int = 0
    tasks_running: int = 0
    tasks: int = 0
    bytes_done: int = 0
    bytes: int = 0
    retries: int = 0
    seconds: float = 0.0  # spent in this phase
    rate: float = 0.0  # bytes per second
    items_done: int = 0  # this and the next two count the items of `imap`, `read.items` and `read.paths`
    items: int | None = 0  # None while an iterator has not ended
    item_rate: float = 0.0  # items per second


class Status(NamedTuple):
    """A job's progress at one moment. A `progress` function is called with one, and `submit`'s handle has one.

    >>> from mapreduce import imap
    >>> seen = []
    >>> list(imap(abs, [-1, -2, -3], progress=seen.append))
    [1, 2, 3]
    >>> seen[-1].phase, seen[-1].maps.items_done, seen[-1].maps.items
    ('done', 3, 3)

    Attributes:
        phase: "map" or "reduce" while the job runs. The last status has "done", "failed" or "cancelled".
        maps: The progress of the map tasks, or of the calls of `imap`.
        reduces: The progress of the reduce tasks. It is all zeros for a job that has none.
        seconds: The time since the job was planned.
        stalled: A sentence for each task that has been on one record or key for 5 seconds or more.

    `maps` and `reduces` each have these fields:
        tasks_done, tasks_running, tasks: How many tasks have finished, are running, and are known in all.
        bytes_done, bytes: The input that has been read, and an estimate of all of it.
        rate: Bytes per second.
        items_done, items: The same for the items of `imap`, `read.items` and `read.paths`; 0 for other inputs.
            `items` is None until an iterator of unknown length has ended.
        item_rate: Items per second. Neither rate counts what came from a cache.
        retries: The attempts beyond each task's first, and for `imap` also the calls repeated under `retry_on`.
        seconds: The time spent in this phase.

    For a `Dataset`, the numbers are totals of its jobs so far, and so they grow as each job begins.
    """

    phase: JobPhase = "map"
    maps: PhaseStatus = PhaseStatus()
    reduces: PhaseStatus = PhaseStatus()
    seconds: float = 0.0
    stalled: tuple[str, ...] = ()


def in_sequence(earlier: Status, current: Status) -> Status:
    """Return the status of a job together with those that ran before it, whose totals are `earlier`."""

    def added(before: PhaseStatus, now: PhaseStatus) -> PhaseStatus:
        if not before.tasks:
            return now
        return PhaseStatus(
            tasks_done=before.tasks_done + now.tasks_done,
            tasks_running=now.tasks_running,
            tasks=before.tasks + now.tasks,
            bytes_done=before.bytes_done + now.bytes_done,
            bytes=before.bytes + now.bytes,
            retries=before.retries + now.retries,
            seconds=before.seconds + now.seconds,
            rate=now.rate or before.rate,
        )

    return current._replace(
        maps=added(earlier.maps, current.maps),
        reduces=added(earlier.reduces, current.reduces),
        seconds=earlier.seconds + current.seconds,
    )


class _StageTotals:
    """Holds the running totals of one stage."""

    def __init__(self, tasks: int = 0, size: int = 0) -> None:
        self.tasks = tasks
        self.size = size  # the bytes that all of its tasks will read
        self.done: dict[int, tuple[int, int]] = {}  # by task: the bytes that it read, and that it wrote as runs
        self.bytes_done = 0
        self.bytes_reused = 0  # by tasks that an earlier job did; these do not count towards the rate
        self.retries = 0
        self.seconds = 0.0
        self.items_done = 0
        self.items_reused = 0


class StatusTracker:
    """Follows a job's events and commands, and gives its `Status` at any moment."""

    def __init__(
        self, map_tasks: int, input_bytes: int, reduce_tasks: int, shards: Mapping[int, Shard] | None = None
    ) -> None:
        """`shards` has the input of each map task, from which it counts items."""
        self._totals = {"map": _StageTotals(map_tasks, input_bytes), "reduce": _StageTotals(reduce_tasks)}
        self._shards = shards = shards or {}
        self._items_by_task: dict[int, int] = {}  # empty unless all of the input is items
        if all(split.items for shard in shards.values() for split in shard):
            self._items_by_task = {task: sum(split.items for split in shard) for task, shard in shards.items()}
        self.items: int | None = sum(self._items_by_task.values())
        # A status does not show these stages, and counts their time as part of the nearest phase.
        for stage in (READ, "boundaries", "schema", *WRITE_STAGES):
            self._totals[stage] = _StageTotals()
        self._running: dict[Attempt, tuple[Progress, float]] = {}  # its latest progress, and when that last advanced
        self._began = time.monotonic()
        self._last_observed = self._began
        self.attempts = 0

    @property
    def phase(self) -> Literal["map", "reduce"]:
        """The phase of a job that has not ended."""
        maps, reduces = self._totals["map"], self._totals["reduce"]
        if len(maps.done) < maps.tasks or not reduces.tasks:
            return "map"
        return "reduce"

    def observe(self, message: Event | Command) -> None:
        """Update the totals from one event or command."""
        now = time.monotonic()
        self._totals[self.phase].seconds += now - self._last_observed
        self._last_observed = now
        match message:
            case Tick() | Started():  # these come first for speed, since they are half of all messages
                pass
            case StartAttempt(attempt):
                if attempt.stage not in UNCOUNTED_STAGES:
                    self.attempts += 1
                if attempt.number > 0:
                    self._totals[attempt.stage].retries += 1
                self._running[attempt] = Progress(attempt, done=0, total=0, records=0, place=""), now
            case Progress(attempt) if attempt in self._running:
                before, advanced_at = self._running[attempt]
                if before.done != message.done or before.total != message.total or before.records != message.records:
                    advanced_at = now
                self._running[attempt] = message, advanced_at
            case Finished(attempt) | Failed(attempt) | Lost(attempt) | StopAttempt(attempt):
                self._running.pop(attempt, None)
            case Accept(attempt, outcome):
                self._accept(attempt.stage, attempt.task, outcome)
            case Reuse(stage, task, outcome):
                self._accept(stage, task, outcome)
                self._totals[stage].bytes_reused += outcome.size
                self._totals[stage].items_reused += self._items_of(stage, task)
            case Resize(stage, tasks):
                self._totals[stage].tasks = tasks
            case Revoke(stage, task):
                bytes_read, run_bytes = self._totals[stage].done.pop(task)
                self._add_bytes(stage, -bytes_read, -run_bytes)
                self._totals[stage].items_done -= self._items_of(stage, task)

    def status(self, phase: JobPhase | None = None) -> Status:
        """Return the job's status now. Once the job has ended, pass how it ended as `phase`."""
        now = time.monotonic()
        if phase is not None:
            self._running.clear()
        stalled = tuple(
            f"{attempt} has been at {progress.place or 'its start'} for {now - advanced_at:.0f} s"
            for attempt, (progress, advanced_at) in self._running.items()
            if now - advanced_at >= STALL_SECONDS
        )
        return Status(
            phase=phase or self.phase,
            maps=self._phase_status("map"),
            reduces=self._phase_status("reduce"),
            seconds=now - self._began,
            stalled=stalled,
        )

    def _accept(self, stage: str, task: int, outcome: Outcome) -> None:
        run_bytes = sum(run.index_offset for run in outcome.files.runs)
        self._totals[stage].done[task] = outcome.size, run_bytes
        self._totals[stage].items_done += self._items_of(stage, task)
        self._add_bytes(stage, outcome.size, run_bytes)

    def _items_of(self, stage: str, task: int) -> int:
        return self._items_by_task.get(task, 0) if stage == "map" else 0

    def _add_bytes(self, stage: str, bytes_read: int, run_bytes: int) -> None:
        """Count the bytes of an accepted task. For a revoked task, both numbers are negative."""
        totals = self._totals[stage]
        totals.bytes_done += bytes_read
        if stage == "map":
            totals.size = max(totals.size, totals.bytes_done)  # the size of a pipe is not known in advance
            if self._totals["reduce"].tasks:  # the maps' runs are the reduces' input
                self._totals["reduce"].size += run_bytes

    def _phase_status(self, stage: str) -> PhaseStatus:
        totals = self._totals[stage]
        running_bytes: dict[int, int] = {}  # by task, from its furthest attempt
        running_items: dict[int, int] = {}
        for attempt, (progress, _) in self._running.items():
            if attempt.stage == stage:
                running_bytes[attempt.task] = max(progress.done, running_bytes.get(attempt.task, 0))
                if items := self._items_of(stage, attempt.task):
                    mapped = min(items, progress.records * self._shards[attempt.task][0].items_per_record)
                    running_items[attempt.task] = max(mapped, running_items.get(attempt.task, 0))
        if len(totals.done) == totals.tasks:
            bytes_done = totals.size
        else:
            bytes_done = min(totals.size, totals.bytes_done + sum(running_bytes.values()))
        items_done = totals.items_done + sum(running_items.values())
        all_items = self.items if stage == "map" else 0
        rate = item_rate = 0.0
        if totals.seconds:
            item_rate = max(0, items_done - totals.items_reused) / totals.seconds
            rate = max(0, bytes_done - totals.bytes_reused) / totals.seconds
        return PhaseStatus(
            tasks_done=len(totals.done),
            tasks_running=len(running_bytes),
            tasks=totals.tasks,
            bytes_done=bytes_done,
            bytes=totals.size,
            retries=totals.retries,
            seconds=totals.seconds,
            rate=rate,
            items_done=items_done,
            items=None if all_items is None else max(all_items, items_done),
            item_rate=item_rate,
        )


class ItemCounts(NamedTuple):
    """What became of the items of an `imap`."""

    reused: int = 0  # from the cache
    failed: int = 0
    retries: int = 0


class ItemTracker(StatusTracker):
    """Gives the `Status` of an `imap`, whose coordinator counts its items."""

    def __init__(self, items: int | None) -> None:
        super().__init__(0, 0, 0)
        self.items = items
        self.items_failed = 0
        self._chunks_done = 0

    def add_items(self, count: int, *, are_reused: bool) -> None:
        """Count items whose results have come from workers, or from the cache."""
        self._totals["map"].items_done += count
        if are_reused:
            self._totals["map"].items_reused += count

    def item_counts(self) -> ItemCounts:
        """Return the counts so far."""
        totals = self._totals["map"]
        return ItemCounts(totals.items_reused, self.items_failed, totals.retries)

    def add_retries(self, count: int) -> None:
        """Count calls that a worker has tried again by itself."""
        self._totals["map"].retries += count

    def observe(self, message: Event | Command) -> None:
        super().observe(message)
        if isinstance(message, Finished):
            self._chunks_done += 1

    def _phase_status(self, stage: str) -> PhaseStatus:
        status = super()._phase_status(stage)
        if stage != "map":
            return status
        return status._replace(tasks_done=self._chunks_done, tasks=self._chunks_done + status.tasks_running)
