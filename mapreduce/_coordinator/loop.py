"""Drive the scheduler: bring it the backend's events, and carry out its commands."""

from collections.abc import Callable, Sequence
from itertools import pairwise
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
    Revoke,
    Start,
    Stop,
    Tick,
)
from .._plan.stages import Stage
from .._shuffle import manifest
from ..read._source import Piece
from .scheduler import Scheduler

_POLL_SECONDS = 0.1
_IDLE_SECONDS = 0.05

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
        with_findings: Callable[[Piece, str], Piece] = lambda piece, stage: piece,
    ) -> None:
        self._stages = {stage.name: stage for stage in stages}
        self._stage_before = {later.name: earlier for earlier, later in pairwise(stages)}
        self._runs_dir, self._observers = runs_dir, observers
        self.accepted, self._clock = accepted, AwakeClock()
        self.scheduler = Scheduler(stages, policy, accepted)
        self._with_findings = with_findings
        self._ways_told = 1
        self._idle_since: float | None = None
        self._manifests: dict[str, str] = {}  # by the stage that reads it
        self.fatal: Failed | None = None  # the attempt whose error is the job's

    def run(self, workers: Workers, cancelled: Callable[[], bool]) -> None:
        """Returns when the job is done, failed or cancelled."""
        self._handle(Tick(self._clock.now()), workers)
        while self.scheduler.stage in self._stages and not cancelled():
            workers.want(self.scheduler.demand)
            self._call_for_keys()
            events = workers.poll(_IDLE_SECONDS if self._idle_since else _POLL_SECONDS)
            for event in (*events, Tick(self._clock.now())):
                if not cancelled():
                    self._handle(event, workers)

    def extend(self, stage: Stage) -> None:
        self._stages[stage.name] = stage
        self.scheduler.extend(stage)

    def outcomes(self, stage: Stage) -> list[Outcome]:
        return stage.outcomes(self.accepted)

    def _call_for_keys(self) -> None:
        """Tell reduces that workers are idle, once they have been for longer than a balanced job's last moments."""
        ways, now = self.scheduler.ways_to_share, self._clock.now()
        self._idle_since = None if ways == 1 else self._idle_since or now
        if ways != self._ways_told and (self._idle_since is None or now - self._idle_since >= _IDLE_SECONDS):
            self._ways_told = ways
            manifest.call_for_keys(self._runs_dir, ways)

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
        attempt = start.attempt
        stage = self._stages[self.scheduler.stage if attempt.stage == READ else attempt.stage]
        if stage.shards is not None:
            planned = stage.shards[stage.origin_of(attempt.task)]
            pieces = [piece for piece in planned if (piece.input, piece.path) not in self.scheduler.bad_files]
            if start.slice is not None:
                pieces = [piece._replace(slice=start.slice, weight=start.slice.weight) for piece in pieces]
            shard = tuple(self._with_findings(piece, stage.name) for piece in pieces)
            return Assignment(attempt, shard, "", *start[1:4], len(shard) < len(planned), reader=start.reader)
        if stage.portions is not None:
            return Assignment(attempt, portion=stage.portions[attempt.task])
        if stage.name not in self._manifests:
            earlier = self.outcomes(self._stage_before[stage.name])
            runs = [run for outcome in earlier for run in outcome.runs]
            samples = (sample for outcome in earlier for sample in outcome.samples)
            self._manifests[stage.name] = manifest.write(self._runs_dir, runs, samples, stage.tasks)
        return Assignment(attempt, manifest=self._manifests[stage.name], keys=start.keys, may_hand_on=start.may_hand_on)
