"""The job as a state machine: events in, commands out, and no I/O or clock of its own.

A task is idle, running (as one attempt, or two with a backup) or done. Reduces run only while
every map is done. When a reducer finds a run damaged, its map goes back to idle, and so does every
reduce: a second attempt of that map might not emit quite what the first did.

An event about an attempt that is not running is late news of one that was stopped, and is ignored.
Apart from a tick, which looks at the running attempts, and the loss of a run, an event takes
constant time.
"""

from collections import deque
from collections.abc import Mapping
from typing import Literal

from .._job import Policy
from .._messages import (
    Accept,
    Attempt,
    Capacity,
    Command,
    Event,
    Failed,
    Finished,
    Lost,
    Phase,
    Progress,
    Revoke,
    Start,
    Started,
    Stop,
    Tick,
)
from ..errors import MapReduceError, StorageError, TaskError, WorkerLostError


class _Task:
    __slots__ = ("attempts", "damages", "done", "failures", "fatal_records", "skips", "suspects")

    def __init__(self) -> None:
        self.done = False
        self.attempts = self.failures = self.damages = self.skips = 0
        self.suspects: tuple[int, ...] = ()  # records that have crashed a worker once
        self.fatal_records: tuple[int, ...] = ()


class _Running:
    __slots__ = ("place", "since")

    def __init__(self) -> None:
        self.since: float | None = None  # None until a worker has taken it up
        self.place = ""


class Scheduler:
    """`resumed` maps the tasks that are done already to the number of records that each skipped."""

    def __init__(
        self, maps: int, reduces: int, policy: Policy, resumed: Mapping[tuple[Phase, int], int] | None = None
    ) -> None:
        self._policy = policy
        self._tasks: dict[Phase, list[_Task]] = {
            "map": [_Task() for _ in range(maps)],
            "reduce": [_Task() for _ in range(reduces)],
        }
        for (phase, index), skips in (resumed or {}).items():
            task = self._tasks[phase][index]
            task.done, task.skips = True, skips
        self._idle = {p: deque(i for i, t in enumerate(tasks) if not t.done) for p, tasks in self._tasks.items()}
        self._left = {phase: len(idle) for phase, idle in self._idle.items()}
        self._skips = sum(task.skips for task in self._tasks["map"])
        self._running: dict[Attempt, _Running] = {}
        self._attempts_of: dict[int, list[Attempt]] = {}  # by task, of the current phase
        self._capacity = Capacity(0, 0)
        self._now = 0.0
        self._commands: list[Command] = []
        self.error: MapReduceError | None = None

    @property
    def phase(self) -> Literal["map", "reduce", "done", "failed"]:
        if self.error is not None:
            return "failed"
        return "map" if self._left["map"] else "reduce" if self._left["reduce"] else "done"

    def handle(self, event: Event) -> list[Command]:
        if isinstance(event, Capacity):
            self._capacity = event
        elif isinstance(event, Tick):
            self._now = event.now
            self._enforce_timeout()
        elif event.attempt in self._running:
            self._hear(event)
        self._start_idle_tasks()
        if isinstance(event, Tick):
            self._start_backups()
        commands, self._commands = self._commands, []
        return commands

    def _hear(self, event: Started | Progress | Finished | Failed | Lost) -> None:
        match event:
            case Started():
                self._running[event.attempt].since = self._now
            case Progress():
                self._running[event.attempt].place = event.place
            case Finished():
                self._finished(event)
            case Failed():
                self._failed(event)
            case Lost():
                self._lost(event)

    def _task(self, attempt: Attempt) -> _Task:
        return self._tasks[attempt.phase][attempt.task]

    def _has_room(self) -> bool:
        phase = self.phase
        limit = self._capacity.map if phase == "map" else self._capacity.reduce if phase == "reduce" else 0
        return len(self._running) < limit

    def _start_idle_tasks(self) -> None:
        phase: Phase = "map" if self._left["map"] else "reduce"
        while self._idle[phase] and self._has_room():
            self._start(phase, self._idle[phase].popleft())

    def _start_backups(self) -> None:
        if self._policy.backup_after is None or not self._has_room():
            return
        for attempt in self._older_than(self._policy.backup_after):
            alone = len(self._attempts_of[attempt.task]) == 1
            if alone and self._task(attempt).failures < self._policy.max_attempts and self._has_room():
                self._start(attempt.phase, attempt.task)

    def _older_than(self, seconds: float) -> list[Attempt]:
        limit = self._now - seconds
        return [a for a, running in self._running.items() if running.since is not None and running.since <= limit]

    def _start(self, phase: Phase, index: int) -> None:
        task = self._tasks[phase][index]
        attempt = Attempt(phase, index, task.attempts)
        task.attempts += 1
        self._running[attempt] = _Running()
        self._attempts_of.setdefault(index, []).append(attempt)
        skips_left = self._policy.skip_bad_records - self._skips
        last_chance = task.failures + 1 >= self._policy.max_attempts
        self._commands.append(Start(attempt, frozenset(task.fatal_records), skips_left, last_chance))

    def _end(self, attempt: Attempt) -> str:
        """Returns a phrase for where the attempt was last seen."""
        self._attempts_of[attempt.task].remove(attempt)
        if not self._attempts_of[attempt.task]:
            del self._attempts_of[attempt.task]
        place = self._running.pop(attempt).place
        return f", last seen at {place}" if place else ""

    def _stop(self, attempt: Attempt, reason: str) -> str:
        self._commands.append(Stop(attempt, reason))
        return self._end(attempt)

    def _stop_all(self, reason: str) -> None:
        for attempt in list(self._running):
            self._stop(attempt, reason)

    def _fail(self, error: MapReduceError) -> None:
        self.error = error
        self._stop_all("the job failed")

    def _requeue(self, attempt: Attempt) -> None:
        if attempt.task not in self._attempts_of:
            self._idle[attempt.phase].appendleft(attempt.task)

    def _retry(self, attempt: Attempt, error: MapReduceError, excused: int = 0) -> None:
        task = self._task(attempt)
        task.failures += 1
        if task.failures - excused >= self._policy.max_attempts and attempt.task not in self._attempts_of:
            self._fail(error)
        else:
            self._requeue(attempt)

    def _finished(self, event: Finished) -> None:
        attempt, skips = event.attempt, len(event.outcome.skipped)
        self._end(attempt)
        if self._skips + skips > self._policy.skip_bad_records:
            # Others used up the allowance meanwhile. The next attempt gets less, and raises the real error.
            self._requeue(attempt)
            return
        task = self._task(attempt)
        task.done, task.skips = True, skips
        self._skips += skips
        self._left[attempt.phase] -= 1
        self._commands.append(Accept(attempt, event.outcome))
        for other in list(self._attempts_of.get(attempt.task, ())):
            self._stop(other, "another attempt finished first")

    def _failed(self, event: Failed) -> None:
        self._end(event.attempt)
        if event.damaged_tasks:
            self._redo_maps(event.damaged_tasks, event.error)
        elif event.retry:
            self._retry(event.attempt, event.error)
        else:
            self._fail(event.error)

    def _redo_maps(self, indexes: tuple[int, ...], error: MapReduceError) -> None:
        self._stop_all("a map must be redone")
        for index, task in enumerate(self._tasks["reduce"]):
            if task.done:
                task.done = False
                self._commands.append(Revoke("reduce", index))
        self._idle["reduce"] = deque(range(len(self._tasks["reduce"])))
        self._left["reduce"] = len(self._idle["reduce"])
        for index in indexes:
            task = self._tasks["map"][index]
            task.done, task.damages = False, task.damages + 1
            self._skips -= task.skips
            self._left["map"] += 1
            self._idle["map"].append(index)
            self._commands.append(Revoke("map", index))
            if task.damages >= self._policy.max_attempts:
                self._fail(StorageError(f"{error}, after {task.damages} tries at writing it; check `tmp_dir`"))

    def _lost(self, event: Lost) -> None:
        attempt, record, task = event.attempt, event.record, self._task(event.attempt)
        seen = self._end(attempt)
        if record is not None and record in task.fatal_records:  # a backup that did not know yet
            self._requeue(attempt)
        elif record is not None and record in task.suspects:
            task.fatal_records += (record,)
            task.failures -= 1
            self._requeue(attempt)
        else:
            task.suspects += () if record is None else (record,)
            error = WorkerLostError(
                f"{attempt} lost its worker ({event.reason}){seen}, and has now failed {task.failures + 1} times. "
                "If memory ran out, lower `memory` or `n_mappers`"
                + "; if a record crashes map, `skip_bad_records` finds and skips it"
                * (attempt.phase == "map")
            )
            self._retry(attempt, error, excused=record is not None)

    def _enforce_timeout(self) -> None:
        limit = self._policy.task_timeout
        for attempt in self._older_than(limit) if limit is not None else ():
            if attempt in self._running:
                seen, tries = self._stop(attempt, "timed out"), self._task(attempt).failures + 1
                message = f"{attempt} ran past task_timeout={limit:g} s{seen}, and has now failed {tries} times"
                self._retry(attempt, TaskError(message))
