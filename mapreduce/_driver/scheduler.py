"""Decide which attempts to start, retry, back up, accept and stop.

The scheduler is a state machine: events in, commands out, and no I/O or clock of its own.

A task is idle, running (as one attempt, or two with a backup) or done. A stage's tasks run only while
every task of the stages before it is done. When one finds a run damaged, the task that wrote it goes
back to idle, and so does all that came after: a second attempt might not emit quite what the first did.

When a task finds a bad file, every task that has a split of it is run again, without it.

An event about an attempt that is not running is late news of one that was stopped, and is ignored.
Apart from a tick, which looks at the running attempts, and the loss of a run or file, an event
takes no longer for more tasks.
"""

from collections.abc import Iterable, Mapping
from heapq import heappop, heappush

from .._plan.job import Policy
from .._plan.messages import (
    LOST_THE_RACE,
    READ,
    TIMED_OUT,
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
    Returned,
    Reuse,
    Revoke,
    StartAttempt,
    Started,
    StopAttempt,
    Tick,
    Unobserved,
)
from .._plan.outcomes import Outcome, SlicePayload, TaskKey
from .._plan.stages import MAX_SLICES, WRITE_STAGES, Stage
from ..errors import InputError, MapReduceError, StorageError, TaskError, WorkerLostError
from .stage_state import FileKey, SliceReader, StageState, TaskState


class _RunningAttempt:
    """What is known of an attempt that has been started and has not ended."""

    __slots__ = ("last_advanced", "progress", "reader", "started", "suspects")

    def __init__(self, reader: SliceReader | None, suspects: tuple[int, ...]) -> None:
        self.reader = reader  # that is open in its worker
        self.suspects = suspects  # records that it was told of, and so maps alone
        self.started: float | None = None  # None until a worker has taken it up
        self.progress: Progress | None = None
        self.last_advanced = 0.0


_NEVER_BACKED_UP = READ, *WRITE_STAGES


class Scheduler:
    """Turns each event into commands, in `handle`."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._stages: dict[str, StageState] = {}
        self._announced_sizes: dict[str, int] = {}  # of the stages, for Resize
        self._skips = 0  # records that the accepted tasks have skipped
        self._running: dict[Attempt, _RunningAttempt] = {}
        self._attempts_of: dict[TaskKey, list[Attempt]] = {}
        self._workers = 0
        self._reads = 0  # attempts to write a slice, which are numbered together
        self._now = 0.0
        self._commands: list[Command] = []
        self.error: MapReduceError | None = None
        self.bad_files: dict[FileKey, BadFile] = {}

    def extend(self, stage: Stage, reused: Mapping[int, Outcome]) -> None:
        """Add a stage, some of whose tasks an earlier job has done."""
        self._stages[stage.name] = StageState(stage, reused)
        self._announced_sizes[stage.name] = stage.tasks
        self._skips += sum(len(outcome.skipped) for outcome in reused.values())
        self._commands += [Reuse(stage.name, task, outcome) for task, outcome in reused.items()]
        for file in self.bad_files:
            self._restart_without(self._stages[stage.name], file)

    def leave_out(self, files: Iterable[BadFile]) -> None:
        """Go on without these files, or fail the job if they are more than `skip_bad_files` allows."""
        allowed = self._policy.skip_bad_files
        stage = self._current()
        for file in files:
            key = file.input, file.path
            if key in self.bad_files:
                continue
            if len(self.bad_files) == allowed:
                self._fail(InputError(f"{file.reason} (one bad file more than skip_bad_files={allowed} allows)"))
                return
            self.bad_files[key] = file
            if stage is not None:
                self._restart_without(stage, key)

    def _restart_without(self, stage: StageState, file: FileKey) -> None:
        for number in sorted(stage.tasks_by_file.get(file, ())):
            self._restart_from_plan(stage, number)

    def _restart_from_plan(self, stage: StageState, origin: int) -> None:
        """Run a task that has a bad file again, as the one task that was planned."""
        reason = "one of its files is bad"
        reader = stage.readers.pop(origin, None)
        numbers = stage.slice_tasks(origin) if reader else [origin]
        if reader and reader.attempt and reader.attempt.stage == READ:
            self._stop(reader.attempt, reason)
        for number in numbers:
            for attempt in list(self._attempts_of.get((stage.name, number), ())):
                self._stop(attempt, reason)
            if stage.tasks[number].done:
                self._revoke(stage, number)
        task = stage.tasks[origin]
        task.suspects = task.fatal_records = ()  # since records count from the shard's start
        task.slice = None
        stage.drop(set(numbers))
        stage.put_back(origin)

    @property
    def stage(self) -> str:
        """The name of the stage that is running, or "done" or "failed"."""
        if self.error is not None:
            return "failed"
        stage = self._current()
        return stage.name if stage else "done"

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
        tasks = stage.left
        if is_reading:  # so more tasks will appear
            tasks = max(tasks, self._workers)
        return min(tasks, stage.stage.at_once or tasks)

    def handle(self, event: Event) -> list[Command]:
        """Take in an event, and return what must be done about it."""
        if isinstance(event, Capacity):
            self._workers = event.workers
        elif isinstance(event, Tick):
            self._now = event.now
            self._enforce_timeout()
        elif not isinstance(event, Unobserved) and event.attempt in self._running:
            self._on_attempt_event(event)
        for name, stage in self._stages.items():
            if self._announced_sizes[name] != len(stage.tasks):
                self._announced_sizes[name] = len(stage.tasks)
                self._commands.append(Resize(name, len(stage.tasks)))
        self._start_idle_tasks()
        if isinstance(event, Tick):
            self._start_backups()
        commands, self._commands = self._commands, []
        return commands

    def _on_attempt_event(self, event: Started | Progress | Returned | Finished | Failed | Lost) -> None:
        running = self._running[event.attempt]
        match event:
            case Started():
                running.started = running.last_advanced = self._now
            case Progress():
                if running.progress is None or (running.progress.done, running.progress.records) != (
                    event.done,
                    event.records,
                ):
                    running.last_advanced = self._now
                running.progress = event
            case Returned():
                self._on_returned(event)
            case _ if event.attempt.stage == READ and running.reader is not None:
                self._on_read_ended(event, running.reader)
            case Finished():
                self._on_finished(event)
            case Failed():
                self._on_failed(event)
            case Lost():
                self._on_lost(event)

    def _on_returned(self, event: Returned) -> None:
        raise NotImplementedError("only a chunk of imap returns anything before its end")

    def _name_of(self, attempt: Attempt) -> str:
        """Return what an error calls an attempt's work."""
        return str(attempt)

    def _task(self, attempt: Attempt) -> TaskState:
        return self._stages[attempt.stage].tasks[attempt.task]

    def _capacity(self, stage: StageState) -> int:
        """Return how many of a stage's attempts may run at once."""
        return min(self._workers, stage.stage.at_once or self._workers)

    def _start_idle_tasks(self) -> None:
        stage = self._current()
        if stage is None:
            return
        capacity = self._capacity(stage)
        while len(self._running) < capacity:
            work = stage.take(capacity, len(self._running))
            if work is None:
                return
            if work.task is not None:
                self._start(stage, work.task, work.reader)
            elif work.reader is not None:
                self._start_read(work.reader)

    def _start_read(self, reader: SliceReader) -> None:
        self._reads += 1
        attempt = Attempt(READ, heappop(reader.wanted), self._reads)
        self._begin(StartAttempt(attempt, reader=reader.number), reader)

    def _start_backups(self) -> None:
        """Start a second attempt of each straggler, while workers have nothing else to do."""
        if self._policy.backup_after is None:
            return
        for attempt in self._older_than(self._policy.backup_after):
            stage = self._stages[attempt.stage]
            alone = len(self._attempts_of[attempt.key]) == 1
            may_run_again = alone and self._task(attempt).failures < self._policy.max_attempts
            has_room = len(self._running) < self._capacity(stage) and not stage.has_idle
            if may_run_again and has_room and self._needs_backup(attempt, self._policy.backup_after):
                self._start(stage, attempt.task, None)

    def _needs_backup(self, attempt: Attempt, patience: float) -> bool:
        """Return whether an attempt has stalled, or is so slow that a fresh one at the others' pace would end first."""
        running, stage = self._running[attempt], self._stages[attempt.stage]
        if running.progress is None or running.started is None or self._now - running.last_advanced >= patience / 2:
            return True
        done, total = running.progress.done, running.progress.total
        # Both estimates are multiplied by `done * stage.bytes_done`, either of which may be 0.
        time_to_finish = (self._now - running.started) * (total - done) * stage.bytes_done
        time_of_a_fresh_attempt = total * stage.seconds_taken * done
        return time_to_finish > time_of_a_fresh_attempt

    def _older_than(self, seconds: float) -> list[Attempt]:
        """Return the attempts that have run so long. Reads and writes are exempt, as limits are for the user's code."""
        limit = self._now - seconds
        return [
            attempt
            for attempt, running in self._running.items()
            if running.started is not None and running.started <= limit and attempt.stage not in _NEVER_BACKED_UP
        ]

    def _start(self, stage: StageState, number: int, reader: SliceReader | None) -> None:
        task = stage.tasks[number]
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
        self._running[start.attempt] = _RunningAttempt(reader, start.suspects)
        self._attempts_of.setdefault(start.attempt.key, []).append(start.attempt)
        self._commands.append(start)

    def _end(self, attempt: Attempt, keeps_worker: bool = False) -> str:
        """Forget a running attempt. Return a phrase for where it was last seen."""
        self._attempts_of[attempt.key].remove(attempt)
        if not self._attempts_of[attempt.key]:
            del self._attempts_of[attempt.key]
        running = self._running.pop(attempt)
        if reader := running.reader:
            reader.attempt, reader.is_open = None, keeps_worker
            if not keeps_worker and attempt.stage != READ:
                reader.losses += 1
        return f", last seen at {running.progress.place}" if running.progress and running.progress.place else ""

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
        """Have a task run again, unless another of its attempts is still running."""
        if attempt.key not in self._attempts_of:
            self._stages[attempt.stage].put_back(attempt.task)

    def _retry(self, attempt: Attempt, error: MapReduceError, excused: int = 0) -> None:
        """Count a failure, and retry the task. Fail the job with `error` if the task has had `max_attempts`."""
        task = self._task(attempt)
        task.failures += 1
        if task.failures - excused >= self._policy.max_attempts and attempt.key not in self._attempts_of:
            self._fail(error)
        else:
            self._requeue(attempt)

    def _on_read_ended(self, event: Finished | Failed | Lost, reader: SliceReader) -> None:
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
            why = f"lost its worker ({event.reason}), and has now failed {times(reader.failures)}"
            self._fail(WorkerLostError(f"the reader of {path} {why}"))

    def _on_finished(self, event: Finished) -> None:
        attempt, outcome = event.attempt, event.outcome
        stage, task = self._stages[attempt.stage], self._task(attempt)
        started = self._running[attempt].started
        skips = len(outcome.skipped)
        self._end(attempt, keeps_worker=True)
        task.slice = None  # which the attempt has removed
        if self._skips + skips > self._policy.skip_bad_records:
            # Others used up the allowance meanwhile. The next attempt gets less, and raises the real error.
            self._requeue(attempt)
            return
        task.done, task.skips = True, skips
        self._skips += skips
        stage.left -= 1
        if started is not None:
            stage.seconds_taken += self._now - started
            stage.bytes_done += outcome.size
        self._commands.append(Accept(attempt, outcome))
        for other in list(self._attempts_of.get(attempt.key, ())):
            self._stop(other, LOST_THE_RACE)

    def _on_failed(self, event: Failed) -> None:
        self._end(event.attempt)
        if event.lost_slice:
            self._task(event.attempt).slice = None
        if event.damaged_tasks:
            self._redo_damaged(event)
        elif event.bad_files:
            self._requeue(event.attempt)
            self.leave_out(event.bad_files)
        elif event.retry:
            self._retry(event.attempt, event.error)
        else:
            self._fail(event.error)

    def _redo_damaged(self, event: Failed) -> None:
        """Run again the tasks whose runs are damaged, and the whole stage that reads them."""
        self._stop_all("an earlier task must be redone")
        stages = list(self._stages.values())
        later = self._stages[event.attempt.stage]
        writer = stages[stages.index(later) - 1]
        self._revoke_all(later)
        for number in event.damaged_tasks:
            self._revoke(writer, number)
            writer.tasks[number].damages += 1
            tries = writer.tasks[number].damages
            if tries >= self._policy.max_attempts:
                self._fail(StorageError(f"{event.error}, after {tries} tries at writing it; check `tmp_dir`"))
        later.rebuild_queues()
        writer.rebuild_queues()

    def redo_maps(self, numbers: Iterable[int]) -> None:
        """Run these map tasks again, and all that came after them. No attempt may be running."""
        for number in numbers:
            self._revoke(self._stages["map"], number)
        self._stages["map"].rebuild_queues()
        if (reduces := self._stages.get("reduce")) is not None:
            self._revoke_all(reduces)
            reduces.rebuild_queues()
        for name in WRITE_STAGES:
            if (writes := self._stages.pop(name, None)) is not None:
                self._revoke_all(writes)

    def _revoke_all(self, stage: StageState) -> None:
        for number, task in stage.tasks.items():
            if task.done:
                self._revoke(stage, number)

    def _revoke(self, stage: StageState, number: int) -> None:
        stage.tasks[number].done = False
        stage.left += 1
        self._skips -= stage.tasks[number].skips
        self._commands.append(Revoke(stage.name, number))

    def _on_lost(self, event: Lost) -> None:
        """Retry the task of a worker that died. A record that crashes a second worker, while mapped alone, is fatal."""
        attempt, record = event.attempt, event.record
        task = self._task(attempt)
        was_alone = record in self._running[attempt].suspects
        seen = self._end(attempt)
        if record is not None and was_alone and record in task.suspects:
            task.fatal_records += (record,)
            task.failures -= len(task.suspects)
            task.suspects = ()
            self._requeue(attempt)
            return
        if record in task.fatal_records or record in task.suspects:  # a backup that did not know yet
            self._requeue(attempt)
            return
        excused = 0  # the crashes that it takes to find a bad record
        if record is not None:
            task.suspects += (record,)
            excused = 2 if self._policy.is_concurrent else 1
        message = (
            f"{attempt} lost its worker ({event.reason}){seen}, and has now failed {times(task.failures + 1)}. "
            "If memory ran out, lower `memory` or `n_mappers`"
        )
        if attempt.stage == "map" and not self._policy.skip_bad_records:
            message += "; if a record crashes map, `skip_bad_records` finds and skips it"
        self._retry(attempt, WorkerLostError(message), excused)

    def _enforce_timeout(self) -> None:
        limit = self._policy.task_timeout
        if limit is None:
            return
        for attempt in self._older_than(limit):
            if attempt in self._running:
                seen = self._stop(attempt, TIMED_OUT)
                tries = self._task(attempt).failures + 1
                message = f"ran past task_timeout={limit:g} s{seen}, and has now failed {times(tries)}"
                self._retry(attempt, TaskError(f"{self._name_of(attempt)} {message}"))


def times(count: int) -> str:
    """Return the words for how often something happened."""
    return "once" if count == 1 else f"{count} times"
