"""The job as a state machine: events in, commands out, and no I/O or clock of its own.

A task is idle, running (as one attempt, or two with a backup) or done. A stage's tasks run only while
every task of the stages before it is done. When one finds a run damaged, the task that wrote it goes
back to idle, and so does all that came after: a second attempt might not emit quite what the first did.

When a task finds a bad file, every task that has a piece of it is run again, without it.

An event about an attempt that is not running is late news of one that was stopped, and is ignored.
Apart from a tick, which looks at the running attempts, and the loss of a run or file, an event
takes no longer for more tasks.
"""

from collections.abc import Iterable, Mapping
from heapq import heappop, heappush

from .._plan.job import Policy
from .._plan.messages import (
    READ,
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
    Resize,
    Reuse,
    Revoke,
    StartAttempt,
    Started,
    StopAttempt,
    Tick,
    Unobserved,
)
from .._plan.outcomes import Outcome, SlicePayload, TaskKey
from .._plan.stages import MAX_SLICES, Stage
from ..errors import InputError, MapReduceError, StorageError, TaskError, WorkerLostError
from .stage_state import SliceReader, StageState, TaskState


class _Running:
    __slots__ = ("moved", "news", "reader", "since", "suspects")

    def __init__(self, reader: SliceReader | None, suspects: tuple[int, ...]) -> None:
        self.reader = reader  # that is open in its worker
        self.suspects = suspects  # that it was told of, and so runs alone
        self.since: float | None = None  # None until a worker has taken it up
        self.news: Progress | None = None
        self.moved = 0.0  # when it last got further


class Scheduler:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._stages: dict[str, StageState] = {}
        self._sizes: dict[str, int] = {}  # as last told
        self._skips = 0
        self._running: dict[Attempt, _Running] = {}
        self._attempts_of: dict[TaskKey, list[Attempt]] = {}
        self._workers = self._reads = 0
        self._now = 0.0
        self._commands: list[Command] = []
        self.error: MapReduceError | None = None
        self.bad_files: dict[tuple[int, str | None], BadFile] = {}

    def extend(self, stage: Stage, reused: Mapping[int, Outcome]) -> None:
        """Add a stage, some of whose tasks an earlier job has done."""
        self._stages[stage.name], self._sizes[stage.name] = StageState(stage, reused), stage.tasks
        self._skips += sum(len(outcome.skipped) for outcome in reused.values())
        self._commands += [Reuse(stage.name, task, outcome) for task, outcome in reused.items()]
        for file in self.bad_files:
            self._do_without(self._stages[stage.name], file)

    def leave_out(self, files: Iterable[BadFile]) -> None:
        allowed, stage = self._policy.skip_bad_files, self._current()
        for file in files:
            if file[:2] in self.bad_files:
                continue
            if len(self.bad_files) == allowed:
                self._fail(InputError(f"{file.reason} (one bad file more than skip_bad_files={allowed} allows)"))
                return
            self.bad_files[file[:2]] = file
            if stage is not None:
                self._do_without(stage, file[:2])

    def _do_without(self, stage: StageState, file: tuple[int, str | None]) -> None:
        for number in sorted(stage.with_file.get(file, ())):
            self._start_afresh(stage, number)

    def _start_afresh(self, stage: StageState, origin: int) -> None:
        """Run a task that has a bad file again, as the one task that was planned."""
        reason = "one of its files is bad"
        reader = stage.readers.pop(origin, None)
        family = stage.family_of(origin) if reader else [origin]
        if reader and reader.attempt and reader.attempt.stage == READ:
            self._stop(reader.attempt, reason)
        for number in family:
            for attempt in list(self._attempts_of.get((stage.name, number), ())):
                self._stop(attempt, reason)
            if stage.all[number].done:
                self._revoke(stage, number)
        task = stage.all[origin]
        task.suspects, task.fatal_records, task.slice = (), (), None  # records count from the shard's start
        stage.drop(set(family))
        stage.put_back(origin)

    @property
    def stage(self) -> str:
        """The name of the one that is running, or "done" or "failed"."""
        stage = self._current()
        return stage.name if stage else "done" if self.error is None else "failed"

    def _current(self) -> StageState | None:
        for stage in self._stages.values():
            if stage.left and self.error is None:
                return stage
        return None

    @property
    def demand(self) -> int:
        """How many workers it could use now."""
        if (stage := self._current()) is None:
            return 0
        is_reading = any(reader.wanted or reader.attempt for reader in stage.readers.values())
        tasks = max(stage.left, self._workers * is_reading)
        return min(tasks, stage.stage.at_once or tasks)

    def handle(self, event: Event) -> list[Command]:
        if isinstance(event, Capacity):
            self._workers = event.workers
        elif isinstance(event, Tick):
            self._now = event.now
            self._enforce_timeout()
        elif not isinstance(event, Unobserved) and event.attempt in self._running:
            self._hear(event)
        for name, stage in self._stages.items():
            if self._sizes[name] != len(stage.all):
                self._sizes[name] = len(stage.all)
                self._commands.append(Resize(name, len(stage.all)))
        self._start_idle_tasks()
        if isinstance(event, Tick):
            self._start_backups()
        commands, self._commands = self._commands, []
        return commands

    def _hear(self, event: Started | Progress | Finished | Failed | Lost) -> None:
        running = self._running[event.attempt]
        match event:
            case Started():
                running.since = running.moved = self._now
            case Progress():
                if running.news is None or (running.news.done, running.news.records) != (event.done, event.records):
                    running.moved = self._now
                running.news = event
            case _ if event.attempt.stage == READ and running.reader is not None:
                self._read(event, running.reader)
            case Finished():
                self._finished(event)
            case Failed():
                self._failed(event)
            case Lost():
                self._lost(event)

    def _task(self, attempt: Attempt) -> TaskState:
        return self._stages[attempt.stage].all[attempt.task]

    def _room(self, stage: StageState) -> int:
        return min(self._workers, stage.stage.at_once or self._workers)

    def _start_idle_tasks(self) -> None:
        stage = self._current()
        room = self._room(stage) if stage else 0
        while stage and len(self._running) < room:
            if (step := stage.take(room, len(self._running))) is None:
                return
            number, reader = step
            if number is not None:
                self._start(stage, number, reader)
            elif reader is not None:
                self._reads += 1
                self._begin(
                    StartAttempt(Attempt(READ, heappop(reader.wanted), self._reads), reader=reader.number), reader
                )

    def _start_backups(self) -> None:
        if self._policy.backup_after is None:
            return
        for attempt in self._older_than(self._policy.backup_after):
            stage, alone = self._stages[attempt.stage], len(self._attempts_of[attempt.key]) == 1
            may_run_again = alone and self._task(attempt).failures < self._policy.max_attempts
            has_room = len(self._running) < self._room(stage) and not stage.has_idle
            if may_run_again and has_room and self._is_ailing(attempt, self._policy.backup_after):
                self._start(stage, attempt.task, None)

    def _is_ailing(self, attempt: Attempt, patience: float) -> bool:
        """Whether it has stalled, or is so slow that a fresh attempt at the others' pace would end first."""
        running, stage = self._running[attempt], self._stages[attempt.stage]
        if running.news is None or running.since is None or self._now - running.moved >= patience / 2:
            return True
        done, total = running.news.done, running.news.total
        return (self._now - running.since) * (total - done) * stage.bytes_done > done * total * stage.seconds_taken

    def _older_than(self, seconds: float) -> list[Attempt]:
        """Time limits are for the user's code."""
        limit = self._now - seconds
        old = (a for a, running in self._running.items() if running.since is not None and running.since <= limit)
        return [attempt for attempt in old if attempt.stage not in (READ, "write")]

    def _start(self, stage: StageState, number: int, reader: SliceReader | None) -> None:
        task = stage.all[number]
        start = StartAttempt(
            Attempt(stage.name, number, task.attempts),
            frozenset(task.fatal_records),
            skips_left=self._policy.skip_bad_records - self._skips,
            last_chance=task.failures + 1 >= self._policy.max_attempts,
            suspects=task.suspects,
            reader=reader.number if reader else None,
            slice=task.slice,
        )
        task.attempts += 1
        self._begin(start, reader)

    def _begin(self, start: StartAttempt, reader: SliceReader | None) -> None:
        if reader is not None:
            reader.attempt, reader.is_open = start.attempt, True
        self._running[start.attempt] = _Running(reader, start.suspects)
        self._attempts_of.setdefault(start.attempt.key, []).append(start.attempt)
        self._commands.append(start)

    def _end(self, attempt: Attempt, keeps_worker: bool = False) -> str:
        """Returns a phrase for where the attempt was last seen."""
        self._attempts_of[attempt.key].remove(attempt)
        if not self._attempts_of[attempt.key]:
            del self._attempts_of[attempt.key]
        running = self._running.pop(attempt)
        if reader := running.reader:
            reader.attempt, reader.is_open = None, keeps_worker
            reader.losses += not keeps_worker and attempt.stage != READ
        return f", last seen at {running.news.place}" if running.news and running.news.place else ""

    def _stop(self, attempt: Attempt, reason: str) -> str:
        self._commands.append(StopAttempt(attempt, reason))
        return self._end(attempt)

    def _stop_all(self, reason: str) -> None:
        for attempt in list(self._running):
            self._stop(attempt, reason)

    def _fail(self, error: MapReduceError) -> None:
        self.error = error
        self._stop_all("the job failed")

    def _requeue(self, attempt: Attempt) -> None:
        if attempt.key not in self._attempts_of:
            self._stages[attempt.stage].put_back(attempt.task)

    def _retry(self, attempt: Attempt, error: MapReduceError, excused: int = 0) -> None:
        task = self._task(attempt)
        task.failures += 1
        if task.failures - excused >= self._policy.max_attempts and attempt.key not in self._attempts_of:
            self._fail(error)
        else:
            self._requeue(attempt)

    def _read(self, event: Finished | Failed | Lost, reader: SliceReader) -> None:
        stage, number = self._stages[self.stage], event.attempt.task
        self._end(event.attempt, keeps_worker=isinstance(event, Finished))
        path = (stage.stage.shards or {})[reader.number][0].path
        if isinstance(event, Finished):
            reader.failures = 0
            stage.add_slice(number, event.outcome.payload_as(SlicePayload).slice)
            if number + 1 - reader.number >= MAX_SLICES:
                self._fail(InputError(f"{path} would make over {MAX_SLICES:,} shards; use a larger shard_size"))
            return
        heappush(reader.wanted, number)
        reader.failures += 1
        is_spent = reader.failures >= self._policy.max_attempts
        if isinstance(event, Failed) and event.bad_files:
            self.leave_out(event.bad_files)
        elif isinstance(event, Failed) and (is_spent or not event.retry):
            self._fail(event.error)
        elif isinstance(event, Lost) and is_spent:
            why = f"lost its worker ({event.reason}), and has now failed {reader.failures} times"
            self._fail(WorkerLostError(f"the reader of {path} {why}"))

    def _finished(self, event: Finished) -> None:
        attempt, outcome, skips = event.attempt, event.outcome, len(event.outcome.skipped)
        since, stage, task = self._running[attempt].since, self._stages[attempt.stage], self._task(attempt)
        self._end(attempt, keeps_worker=True)
        task.slice = None  # which the attempt has removed
        if self._skips + skips > self._policy.skip_bad_records:
            # Others used up the allowance meanwhile. The next attempt gets less, and raises the real error.
            self._requeue(attempt)
            return
        task.done, task.skips = True, skips
        self._skips += skips
        stage.left -= 1
        if since is not None:
            stage.seconds_taken += self._now - since
            stage.bytes_done += outcome.size
        self._commands.append(Accept(attempt, outcome))
        for other in list(self._attempts_of.get(attempt.key, ())):
            self._stop(other, "another attempt finished first")

    def _failed(self, event: Failed) -> None:
        self._end(event.attempt)
        if event.lost_slice:
            self._task(event.attempt).slice = None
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
        later = self._stages[event.attempt.stage]
        writer = stages[stages.index(later) - 1]
        self._revoke_all(later)
        for number in event.damaged_tasks:
            self._revoke(writer, number)
            tries = writer.all[number].damages = writer.all[number].damages + 1
            if tries >= self._policy.max_attempts:
                self._fail(StorageError(f"{event.error}, after {tries} tries at writing it; check `tmp_dir`"))
        later.recount()
        writer.recount()

    def redo_maps(self, numbers: Iterable[int]) -> None:
        """Run these map tasks again, and all that came after them. No attempt may be running."""
        for number in numbers:
            self._revoke(self._stages["map"], number)
        self._stages["map"].recount()
        if (reduces := self._stages.get("reduce")) is not None:
            self._revoke_all(reduces)
            reduces.recount()
        if (writes := self._stages.pop("write", None)) is not None:  # it is planned from the others' outcomes
            self._revoke_all(writes)

    def _revoke_all(self, stage: StageState) -> None:
        for number, task in stage.all.items():
            if task.done:
                self._revoke(stage, number)

    def _revoke(self, stage: StageState, number: int) -> None:
        stage.all[number].done = False
        stage.left += 1
        self._skips -= stage.all[number].skips
        self._commands.append(Revoke(stage.name, number))

    def _lost(self, event: Lost) -> None:
        attempt, record, task = event.attempt, event.record, self._task(event.attempt)
        was_alone, seen = record in self._running[attempt].suspects, self._end(attempt)
        if record is not None and was_alone and record in task.suspects:
            task.fatal_records += (record,)
            task.failures, task.suspects = task.failures - len(task.suspects), ()
            self._requeue(attempt)
        elif record in task.fatal_records or record in task.suspects:  # a backup that did not know yet
            self._requeue(attempt)
        else:
            task.suspects += () if record is None else (record,)
            may_help = attempt.stage == "map" and not self._policy.skip_bad_records
            skipping = "; if a record crashes map, `skip_bad_records` finds and skips it" * may_help
            error = WorkerLostError(
                f"{attempt} lost its worker ({event.reason}){seen}, and has now failed {task.failures + 1} times. "
                f"If memory ran out, lower `memory` or `n_mappers`{skipping}"
            )
            self._retry(attempt, error, excused=0 if record is None else 1 + self._policy.is_concurrent)

    def _enforce_timeout(self) -> None:
        limit = self._policy.task_timeout
        for attempt in self._older_than(limit) if limit is not None else ():
            if attempt in self._running:
                seen, tries = self._stop(attempt, "timed out"), self._task(attempt).failures + 1
                message = f"{attempt} ran past task_timeout={limit:g} s{seen}, and has now failed {tries} times"
                self._retry(attempt, TaskError(message))
