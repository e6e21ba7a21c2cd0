"""Drive the scheduler: bring it the backend's events, and carry out its commands."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Protocol

from .._os.clock import AwakeClock
from .._plan.job import Policy
from .._plan.messages import (
    Accept,
    Accepted,
    Assignment,
    Attempt,
    Command,
    Event,
    Failed,
    Outcome,
    Progress,
    Revoke,
    Start,
    Stop,
    Tick,
)
from .._plan.stages import Stage
from .._shuffle import manifest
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
    """`accepted` holds any resumed outcomes at the start, and all that count at the end."""

    def __init__(
        self,
        stages: Sequence[Stage],
        policy: Policy,
        accepted: Accepted,
        runs_dir: str,
        observers: Sequence[Observer],
        merge_types: Callable[[list[Outcome]], dict[int, str]] = lambda surveys: {},
    ) -> None:
        self._stages = {stage.name: stage for stage in stages}
        self._stage_before = {later.name: earlier for earlier, later in pairwise(stages)}
        self._runs_dir, self._observers = runs_dir, observers
        self.accepted, self._clock = accepted, AwakeClock()
        self.scheduler = Scheduler(stages, policy, {task: len(outcome.skipped) for task, outcome in accepted.items()})
        self._merge_types = merge_types
        self._types: dict[int, str] | None = None
        self._manifests: dict[str, str] = {}  # by the stage that reads it
        self.fatal: Failed | None = None  # the attempt whose error is the job's

    def run(self, workers: Workers, cancelled: Callable[[], bool]) -> None:
        """Returns when the job is done, failed or cancelled."""
        self._handle(Tick(self._clock.now()), workers)
        while self.scheduler.stage in self._stages and not cancelled():
            workers.want(self.scheduler.demand)
            events = workers.poll(_POLL_SECONDS)
            for event in (*events, Tick(self._clock.now())):
                if not cancelled():
                    self._handle(event, workers)

    def extend(self, stage: Stage) -> None:
        self._stages[stage.name] = stage
        self.scheduler.extend(stage)

    def outcomes(self, stage: Stage) -> list[Outcome]:
        """Those that count, in the order of their tasks."""
        keys = ((stage.name, task) for task in range(stage.tasks))
        return [self.accepted[key] for key in keys if key in self.accepted]

    def _handle(self, event: Event, workers: Workers) -> None:
        self._announce(event)
        for command in self.scheduler.handle(event):
            self._announce(command)
            match command:
                case Start():
                    workers.start(assignment := self._assignment(command))
                    if assignment.shard and (piece := assignment.shard[0]).path:  # for a crash before any heartbeat
                        place = f"{piece.path}, from byte {piece.start}" if piece.start else piece.path
                        self.scheduler.handle(Progress(command.attempt, 0, 0, 0, place))
                case Stop():
                    workers.stop(command.attempt)
                case Accept(attempt, outcome):
                    self.accepted[attempt.key] = outcome._replace(reads=())
                case Revoke(stage, task):
                    del self.accepted[stage, task]
        if isinstance(event, Failed) and self.scheduler.error is event.error:
            self.fatal = event

    def _announce(self, news: Event | Command) -> None:
        if isinstance(news, Failed | Revoke):  # the manifest is out of date, or may be what was damaged
            self._manifests.clear()
        for observer in self._observers:
            observer(news)

    def _assignment(self, start: Start) -> Assignment:
        attempt, stage = start.attempt, self._stages[start.attempt.stage]
        if stage.shards is not None:
            planned = stage.shards[attempt.task]
            shard = tuple(piece for piece in planned if (piece.input, piece.path) not in self.scheduler.bad_files)
            if stage.name == "map" and "survey" in self._stages:
                self._types = self._types or self._merge_types(self.outcomes(self._stages["survey"]))
                shard = tuple(piece._replace(types=self._types.get(piece.input, "")) for piece in shard)
            return Assignment(attempt, shard, "", *start[1:], is_partial=len(shard) < len(planned))
        if stage.portions is not None:
            return Assignment(attempt, portion=stage.portions[attempt.task])
        if stage.name not in self._manifests:
            earlier = self.outcomes(self._stage_before[stage.name])
            runs = [run for outcome in earlier for run in outcome.runs]
            samples = (sample for outcome in earlier for sample in outcome.samples)
            self._manifests[stage.name] = manifest.write(self._runs_dir, runs, samples, stage.tasks)
        return Assignment(attempt, manifest=self._manifests[stage.name])
