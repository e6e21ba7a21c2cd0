"""Drive the scheduler: bring it the backend's events, and carry out its commands."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from .._os.clock import AwakeClock
from .._plan.job import Policy
from .._plan.messages import (
    READ,
    Accept,
    Accepted,
    Assignment,
    Attempt,
    Command,
    Event,
    Failed,
    Outcome,
    Progress,
    Reuse,
    Revoke,
    StartAttempt,
    StopAttempt,
    Tick,
)
from .._plan.stages import Stage
from .._shuffle import manifest
from ..read._growth import has_grown
from ..read._source import InputSplit
from .scheduler import Scheduler

_POLL_SECONDS = 0.1

Observer = Callable[[Event | Command], None]


class Workers(Protocol):
    def start(self, assignment: Assignment) -> None: ...

    def stop(self, attempt: Attempt) -> None: ...

    def want(self, workers: int) -> None: ...

    def poll(self, timeout: float) -> list[Event]:
        """Nothing is started until this has given a Capacity."""


class Coordinator:
    def __init__(
        self,
        stages: Sequence[Stage],
        policy: Policy,
        accepted: Accepted,
        runs_dir: str,
        observers: Sequence[Observer],
        with_findings: Callable[[InputSplit, str], InputSplit] = lambda piece, stage: piece,
        recall: Callable[[Stage], Mapping[int, Outcome]] = lambda stage: {},
    ) -> None:
        """It keeps the outcomes that count in `accepted`. `recall` gives those that earlier jobs have left."""
        self._ahead, self._stages = deque(stages), dict[str, Stage]()
        self._runs_dir, self._observers = runs_dir, observers
        self.accepted, self._clock = accepted, AwakeClock()
        self.scheduler = Scheduler(policy)
        self._with_findings, self._recall = with_findings, recall
        self._manifest: str | None = None
        self._grown: set[str] = set()  # files whose maps have been redone, which is needed only once
        self.fatal: Failed | None = None  # the attempt whose error is the job's

    def run(self, workers: Workers, cancelled: Callable[[], bool]) -> None:
        """Returns when the job is done, failed or cancelled."""
        while not cancelled():
            events: list[Event] = []
            if self.scheduler.stage == "done" and self._ahead:
                if self._ahead[0].name == "reduce" and self.redo_partial_lines():  # spares running the reduces twice
                    continue
                stage = self._ahead.popleft()
                self._stages[stage.name] = stage
                self.scheduler.extend(stage, self._recall(stage))
            elif self.scheduler.stage in self._stages:
                workers.want(max([self.scheduler.demand, *(it.tasks for it in self._ahead if it.shards is None)]))
                events = workers.poll(_POLL_SECONDS)
            else:
                return
            for event in (*events, Tick(self._clock.now())):
                if not cancelled():
                    self._handle(event, workers)

    def redo_partial_lines(self) -> bool:
        """Schedule again the maps whose last line has turned out to be half written. Return whether there are any.

        Call it between stages. The next `run` does the work.
        """
        maps = {task: outcome for (stage, task), outcome in self.accepted.items() if stage == "map"}
        ends = {(location, size) for outcome in maps.values() for location, size in outcome.unterminated}
        grown = {location for location, size in ends if location not in self._grown and has_grown(location, size)}
        if not grown:
            return False
        self._grown |= grown
        self.scheduler.redo_maps(
            task for task, outcome in maps.items() if any(location in grown for location, _ in outcome.unterminated)
        )
        return True

    @property
    def is_done(self) -> bool:
        return self.scheduler.stage == "done" and not self._ahead

    def extend(self, stage: Stage) -> None:
        """Add a stage that could be planned only now."""
        self._ahead.append(stage)

    def outcomes(self, stage: Stage) -> list[Outcome]:
        return stage.outcomes(self.accepted)

    def _handle(self, event: Event, workers: Workers) -> None:
        self._announce(event)
        for command in self.scheduler.handle(event):
            self._announce(command)
            match command:
                case StartAttempt():
                    workers.start(assignment := self._assignment(command))
                    if assignment.shard and (piece := assignment.shard[0]).path:  # for a crash before any heartbeat
                        place = f"{piece.path}, from byte {piece.start}" if piece.start else piece.path
                        self.scheduler.handle(Progress(command.attempt, 0, 0, 0, place))
                case StopAttempt():
                    workers.stop(command.attempt)
                case Accept(attempt, outcome):
                    self.accepted[attempt.key] = outcome._replace(reads=()) if outcome.reads else outcome
                case Reuse(stage, task, outcome):
                    self.accepted[stage, task] = outcome
                case Revoke(stage, task):
                    del self.accepted[stage, task]
        if isinstance(event, Failed) and self.scheduler.error is event.error:
            self.fatal = event

    def _announce(self, news: Event | Command) -> None:
        if isinstance(news, Failed | Revoke):  # the manifest is out of date, or may be what was damaged
            self._manifest = None
        for observer in self._observers:
            observer(news)

    def _assignment(self, start: StartAttempt) -> Assignment:
        attempt = start.attempt
        stage = self._stages[self.scheduler.stage if attempt.stage == READ else attempt.stage]
        if stage.shards is not None:
            planned = stage.shards[stage.origin_of(attempt.task)]
            pieces = [piece for piece in planned if (piece.input, piece.path) not in self.scheduler.bad_files]
            if start.slice is not None:
                pieces = [piece._replace(slice=start.slice, weight=start.slice.weight) for piece in pieces]
            shard = tuple(self._with_findings(piece, stage.name) for piece in pieces)
            return Assignment(attempt, shard, "", *start[1:5], len(shard) < len(planned), reader=start.reader)
        if stage.portions is not None:
            return Assignment(attempt, portion=stage.portions[attempt.task])
        if self._manifest is None:
            maps = self.outcomes(self._stages["map"])
            runs = [run for outcome in maps for run in outcome.runs]
            samples = (sample for outcome in maps for sample in outcome.samples)
            self._manifest = manifest.write(self._runs_dir, runs, samples, stage.tasks)
        return Assignment(attempt, manifest=self._manifest)
