"""Drive the scheduler: bring it the backend's events, and carry out its commands."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from .._os.clock import AwakeClock
from .._plan.job import Policy
from .._plan.messages import (
    READ,
    Accept,
    Assignment,
    Attempt,
    Command,
    Event,
    Failed,
    Progress,
    Reuse,
    Revoke,
    StartAttempt,
    StopAttempt,
    Tick,
    WriteSpec,
)
from .._plan.outcomes import Accepted, MapPayload, Outcome
from .._plan.stages import WRITE_STAGES, Stage
from .._shuffle import manifest
from ..read._growth import has_grown
from ..read._source import InputSplit
from .scheduler import Scheduler

POLL_SECONDS = 0.1

Observer = Callable[[Event | Command], None]


class Workers(Protocol):
    """What the coordinator needs of a backend."""

    def start(self, assignment: Assignment) -> None: ...

    def stop(self, attempt: Attempt) -> None: ...

    def want(self, workers: int) -> None: ...

    def poll(self, timeout: float) -> list[Event]:
        """Return the events since the last call. Nothing is started until this has given a Capacity."""


class StageHooks(NamedTuple):
    """What the coordinator asks of others when a stage begins."""

    # Adds to a split what the stages before the named one have found, such as its columns' types.
    with_findings: Callable[[InputSplit, str], InputSplit] = lambda split, stage: split
    recall: Callable[[Stage], Mapping[int, Outcome]] = lambda stage: {}  # gives the tasks that earlier jobs have done
    plan_writes: Callable[[str], Sequence[WriteSpec]] = lambda stage: []  # gives the tasks of a write stage


class Coordinator:
    """Runs the stages of a plan in order, and records the outcome of each accepted attempt in `accepted`."""

    def __init__(
        self,
        stages: Sequence[Stage],
        policy: Policy,
        accepted: Accepted,
        runs_dir: str,
        observers: Sequence[Observer],
        hooks: StageHooks = StageHooks(),  # noqa: B008
    ) -> None:
        self._ahead = deque(stages)
        self._begun: dict[str, Stage] = {}
        self._runs_dir, self._observers, self._hooks = runs_dir, observers, hooks
        self._clock = AwakeClock()
        self._manifest: str | None = None
        self._grown: set[str] = set()  # files whose maps have been redone, which is needed only once
        self.accepted = accepted
        self.scheduler = Scheduler(policy)
        self.fatal: Failed | None = None  # the attempt whose error is the job's

    @property
    def is_done(self) -> bool:
        return self.scheduler.stage == "done" and not self._ahead

    def outcomes(self, stage: str) -> list[Outcome]:
        """Return the accepted outcomes of a stage, in the order of the job's pairs."""
        return self._begun[stage].outcomes(self.accepted) if stage in self._begun else []

    def run(self, workers: Workers, cancelled: Callable[[], bool]) -> None:
        """Run the job until it is done, has failed or is cancelled."""
        while not cancelled() and self.scheduler.stage != "failed":
            events: list[Event] = []
            if self.scheduler.stage != "done":
                later_reduces = [stage.tasks for stage in self._ahead if stage.shards is None]
                workers.want(max([self.scheduler.demand, *later_reduces]))
                events = workers.poll(POLL_SECONDS)
            elif not self._advance():
                return
            for event in (*events, Tick(self._clock.now())):
                if not cancelled():
                    self._handle(event, workers)

    def _advance(self) -> bool:
        """Give the scheduler more work, now that it has none. Returns False if the job is done."""
        # Half-written lines are looked for at the very end, and before the reduces to spare running those twice.
        if (not self._ahead or self._ahead[0].name == "reduce") and self._redo_half_written_lines():
            return True
        if not self._ahead:
            return False
        stage = self._ahead.popleft()
        if stage.name in WRITE_STAGES:
            specs = self._hooks.plan_writes(stage.name)
            stage = stage._replace(tasks=len(specs), write_specs=specs)
        self._begun[stage.name] = stage
        self.scheduler.extend(stage, self._hooks.recall(stage))
        return True

    def _redo_half_written_lines(self) -> bool:
        """Schedule again the maps whose last line has been finished since. Returns whether there are any."""
        ends = {
            task: outcome.payload_as(MapPayload).unterminated
            for (stage, task), outcome in self.accepted.items()
            if stage == "map"
        }
        unchecked = {(path, size) for pairs in ends.values() for path, size in pairs if path not in self._grown}
        grown = {path for path, size in unchecked if has_grown(path, size)}
        if not grown:
            return False
        self._grown |= grown
        self.scheduler.redo_maps(task for task, pairs in ends.items() if any(path in grown for path, _ in pairs))
        for name in WRITE_STAGES:
            if name in self._begun:
                self._ahead.append(self._begun.pop(name)._replace(tasks=0))
        return True

    def _handle(self, event: Event, workers: Workers) -> None:
        self._announce(event)
        for command in self.scheduler.handle(event):
            self._announce(command)
            match command:
                case StartAttempt():
                    self._start(command, workers)
                case StopAttempt():
                    workers.stop(command.attempt)
                case Accept(attempt, outcome):
                    self.accepted[attempt.key] = outcome
                case Reuse(stage, task, outcome):
                    self.accepted[stage, task] = outcome
                case Revoke(stage, task):
                    del self.accepted[stage, task]
        if isinstance(event, Failed) and self.scheduler.error is event.error:
            self.fatal = event

    def _announce(self, message: Event | Command) -> None:
        if isinstance(message, Failed | Revoke):  # the manifest is out of date, or may be what was damaged
            self._manifest = None
        for observer in self._observers:
            observer(message)

    def _start(self, command: StartAttempt, workers: Workers) -> None:
        assignment = self._assignment(command)
        workers.start(assignment)
        if assignment.shard and assignment.shard[0].path:  # so that a crash before any heartbeat names the file
            path, offset = assignment.shard[0].path, assignment.shard[0].start
            self.scheduler.handle(Progress(command.attempt, 0, 0, 0, f"{path}, from byte {offset}" if offset else path))

    def _assignment(self, start: StartAttempt) -> Assignment:
        """Return all that a worker needs to know of an attempt."""
        attempt = start.attempt
        stage = self._begun[self.scheduler.stage if attempt.stage == READ else attempt.stage]
        if stage.name in WRITE_STAGES:
            return Assignment(attempt, write_spec=stage.write_specs[attempt.task])
        if stage.shards is None:
            return Assignment(attempt, manifest=self._manifest_of_runs(stage.tasks))
        planned = stage.shards[stage.origin_of(attempt.task)]
        splits = [split for split in planned if (split.input, split.path) not in self.scheduler.bad_files]
        if start.slice is not None:
            splits = [split._replace(slice=start.slice, weight=start.slice.weight) for split in splits]
        return Assignment(
            attempt,
            shard=tuple(self._hooks.with_findings(split, stage.name) for split in splits),
            fatal_records=start.fatal_records,
            skips_left=start.skips_left,
            last_chance=start.last_chance,
            suspects=start.suspects,
            is_partial=len(splits) < len(planned),
            reader=start.reader,
        )

    def _manifest_of_runs(self, partitions: int) -> str:
        """Return the file that lists the accepted maps' runs for the reduces, and write it if it is out of date."""
        if self._manifest is None:
            maps = self.outcomes("map")
            runs = [run for outcome in maps for run in outcome.files.runs]
            samples = (sample for outcome in maps for sample in outcome.payload_as(MapPayload).key_samples)
            notes = [note for outcome in maps for _, note in outcome.notes]
            self._manifest = manifest.write(self._runs_dir, runs, samples, partitions, notes)
        return self._manifest
