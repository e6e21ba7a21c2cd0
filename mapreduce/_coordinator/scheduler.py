"""The job as a state machine: events in, commands out, and no I/O or clock of its own.

A task is idle, running (as one attempt, or two with a backup) or done. A stage's tasks run only while
every task of the stages before it is done. When one finds a run damaged, the task that wrote it goes
back to idle, and so does all that came after: a second attempt might not emit quite what the first did.

When a task finds a bad file, every task that has a piece of it is run again, without it.

An event about an attempt that is not running is late news of one that was stopped, and is ignored.
Apart from a tick, which looks at the running attempts, and the loss of a run or file, an event
takes constant time.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from .._plan.job import Policy
from .._plan.messages import (
    Accept,
    Attempt,
    BadFile,
    Capacity,
    Command,
    Event,
    Failed,
    Finished,
    Lost,
    Progress,
    Revoke,
    Start,
    Started,
    Stop,
    TaskKey,
    Tick,
)
from .._plan.stages import Stage
from ..errors import InputError, MapReduceError, StorageError, TaskError, WorkerLostError


class _Task:
    __slots__ = ("attempts", "damages", "done", "failures", "fatal_records", "skips", "suspects")

    def __init__(self) -> None:
        self.done = False
        self.attempts = self.failures = self.damages = self.skips = 0
        self.suspects: tuple[int, ...] = ()  # records that have crashed a worker once
        self.fatal_records: tuple[int, ...] = ()


class _Running:
    __slots__ = ("moved", "news", "since")

    def __init__(self) -> None:
        self.since: float | None = None  # None until a worker has taken it up
        self.news: Progress | None = None
        self.moved = 0.0  # when it last got further


class _Stage:
    def __init__(self, stage: Stage, resumed: Mapping[TaskKey, int]) -> None:
        self.name, self.at_once, self._shards = stage.name, stage.at_once, stage.shards
        self.is_timed = stage.portions is None  # time limits are for the user's code
        self.seconds_taken, self.bytes_done = 0.0, 0  # by the attempts that were accepted
        self.tasks = [_Task() for _ in range(stage.tasks)]
        for index, task in enumerate(self.tasks):
            if (stage.name, index) in resumed:
                task.done, task.skips = True, resumed[stage.name, index]
        self.recount()

    @cached_property
    def readers(self) -> dict[tuple[int, str | None], set[int]]:
        """The tasks that have a piece of each input's file."""
        found = defaultdict(set)
        for index, shard in enumerate(self._shards or ()):
            for piece in shard:
                found[piece.input, piece.path].add(index)
        return found

    def recount(self) -> None:
        """For when none of its tasks is running."""
        self.idle = deque(index for index, task in enumerate(self.tasks) if not task.done)
        self.left = len(self.idle)


class Scheduler:
    """`resumed` maps the tasks that are done already to the number of records that each skipped."""

    def __init__(self, stages: Sequence[Stage], policy: Policy, resumed: Mapping[TaskKey, int]) -> None:
        self._policy = policy
        self._stages = {stage.name: _Stage(stage, resumed) for stage in stages}
        self._skips = sum(resumed.values())
        self._running: dict[Attempt, _Running] = {}
        self._attempts_of: dict[int, list[Attempt]] = {}  # by task, of the current stage
        self._workers = 0
        self._now = 0.0
        self._commands: list[Command] = []
        self.error: MapReduceError | None = None
        self.bad_files: dict[tuple[int, str | None], BadFile] = {}

    def extend(self, stage: Stage) -> None:
        """Add a stage that could be planned only now."""
        self._stages[stage.name] = _Stage(stage, {})

    def leave_out(self, files: Iterable[BadFile]) -> None:
        allowed, stage = self._policy.skip_bad_files, self._stages["map"]
        for file in files:
            if file[:2] in self.bad_files:
                continue
            if len(self.bad_files) == allowed:
                self._fail(InputError(f"{file.reason} (one bad file more than skip_bad_files={allowed} allows)"))
                return
            self.bad_files[file[:2]] = file
            for index in sorted(stage.readers.get(file[:2], ())):
                self._start_afresh(stage, index)

    def _start_afresh(self, stage: _Stage, index: int) -> None:
        task, attempts = stage.tasks[index], list(self._attempts_of.get(index, ()))
        task.suspects = task.fatal_records = ()  # which count from the shard's start
        for attempt in attempts:
            self._stop(attempt, "one of its files is bad")
        if task.done or attempts:
            stage.idle.appendleft(index)
        if task.done:
            self._revoke(stage, index)
            stage.left += 1

    @property
    def stage(self) -> str:
        """The name of the one that is running, or "done" or "failed"."""
        if self.error is not None:
            return "failed"
        return next((stage.name for stage in self._stages.values() if stage.left), "done")

    @property
    def demand(self) -> int:
        """How many workers it could use now."""
        stage = self._stages.get(self.stage)
        return 0 if stage is None else min(stage.left, stage.at_once or stage.left)

    def handle(self, event: Event) -> list[Command]:
        if isinstance(event, Capacity):
            self._workers = event.workers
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
                self._running[event.attempt].since = self._running[event.attempt].moved = self._now
            case Progress():
                running = self._running[event.attempt]
                if running.news is None or (running.news.done, running.news.records) != (event.done, event.records):
                    running.moved = self._now
                running.news = event
            case Finished():
                self._finished(event)
            case Failed():
                self._failed(event)
            case Lost():
                self._lost(event)

    def _task(self, attempt: Attempt) -> _Task:
        return self._stages[attempt.stage].tasks[attempt.task]

    def _has_room(self) -> bool:
        stage = self._stages.get(self.stage)
        return stage is not None and len(self._running) < min(self._workers, stage.at_once or self._workers)

    def _start_idle_tasks(self) -> None:
        while self._has_room() and (stage := self._stages[self.stage]).idle:
            self._start(stage.name, stage.idle.popleft())

    def _start_backups(self) -> None:
        if self._policy.backup_after is None:
            return
        for attempt in self._older_than(self._policy.backup_after):
            alone = len(self._attempts_of[attempt.task]) == 1
            may_run_again = alone and self._task(attempt).failures < self._policy.max_attempts
            if may_run_again and self._has_room() and self._is_ailing(attempt, self._policy.backup_after):
                self._start(attempt.stage, attempt.task)

    def _is_ailing(self, attempt: Attempt, patience: float) -> bool:
        """Whether it has stalled, or is so slow that a fresh attempt at the others' pace would end first."""
        running, stage = self._running[attempt], self._stages[attempt.stage]
        if running.news is None or running.since is None or self._now - running.moved >= patience / 2:
            return True
        done, total = running.news.done, running.news.total
        return (self._now - running.since) * (total - done) * stage.bytes_done > done * total * stage.seconds_taken

    def _older_than(self, seconds: float) -> list[Attempt]:
        limit = self._now - seconds
        old = (a for a, running in self._running.items() if running.since is not None and running.since <= limit)
        return [attempt for attempt in old if self._stages[attempt.stage].is_timed]

    def _start(self, stage: str, index: int) -> None:
        task = self._stages[stage].tasks[index]
        attempt = Attempt(stage, index, task.attempts)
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
        news = self._running.pop(attempt).news
        return f", last seen at {news.place}" if news and news.place else ""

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
            self._stages[attempt.stage].idle.appendleft(attempt.task)

    def _retry(self, attempt: Attempt, error: MapReduceError, excused: int = 0) -> None:
        task = self._task(attempt)
        task.failures += 1
        if task.failures - excused >= self._policy.max_attempts and attempt.task not in self._attempts_of:
            self._fail(error)
        else:
            self._requeue(attempt)

    def _finished(self, event: Finished) -> None:
        attempt, skips = event.attempt, len(event.outcome.skipped)
        since, stage = self._running[attempt].since, self._stages[attempt.stage]
        self._end(attempt)
        if self._skips + skips > self._policy.skip_bad_records:
            # Others used up the allowance meanwhile. The next attempt gets less, and raises the real error.
            self._requeue(attempt)
            return
        task = self._task(attempt)
        task.done, task.skips = True, skips
        self._skips += skips
        stage.left -= 1
        if since is not None:
            stage.seconds_taken, stage.bytes_done = (
                stage.seconds_taken + self._now - since,
                stage.bytes_done + event.outcome.size,
            )
        self._commands.append(Accept(attempt, event.outcome))
        for other in list(self._attempts_of.get(attempt.task, ())):
            self._stop(other, "another attempt finished first")

    def _failed(self, event: Failed) -> None:
        self._end(event.attempt)
        if event.damaged_tasks:
            self._redo(event)
        elif event.bad_files:
            self._requeue(event.attempt)
            self.leave_out(event.bad_files)
        elif event.retry:
            self._retry(event.attempt, event.error)
        else:
            self._fail(event.error)

    def _redo(self, event: Failed) -> None:
        self._stop_all("an earlier task must be redone")
        stages = list(self._stages.values())
        reader = self._stages[event.attempt.stage]
        writer = stages[stages.index(reader) - 1]
        for index in [index for index, task in enumerate(reader.tasks) if task.done]:
            self._revoke(reader, index)
        for index in event.damaged_tasks:
            self._revoke(writer, index)
            tries = writer.tasks[index].damages = writer.tasks[index].damages + 1
            if tries >= self._policy.max_attempts:
                self._fail(StorageError(f"{event.error}, after {tries} tries at writing it; check `tmp_dir`"))
        reader.recount()
        writer.recount()

    def _revoke(self, stage: _Stage, index: int) -> None:
        stage.tasks[index].done = False
        self._skips -= stage.tasks[index].skips
        self._commands.append(Revoke(stage.name, index))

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
            skipping = (
                "; if a record crashes map, `skip_bad_records` finds and skips it" if attempt.stage == "map" else ""
            )
            error = WorkerLostError(
                f"{attempt} lost its worker ({event.reason}){seen}, and has now failed {task.failures + 1} times. "
                f"If memory ran out, lower `memory` or `n_mappers`{skipping}"
            )
            self._retry(attempt, error, excused=record is not None)

    def _enforce_timeout(self) -> None:
        limit = self._policy.task_timeout
        for attempt in self._older_than(limit) if limit is not None else ():
            if attempt in self._running:
                seen, tries = self._stop(attempt, "timed out"), self._task(attempt).failures + 1
                message = f"{attempt} ran past task_timeout={limit:g} s{seen}, and has now failed {tries} times"
                self._retry(attempt, TaskError(message))
