"""Drive the scheduler: bring it the backend's events, and carry out its commands."""

from collections.abc import Callable, Sequence
from typing import Protocol

from .._clock import AwakeClock
from .._job import Policy
from .._messages import (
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
    Shard,
    Start,
    Stop,
    Tick,
)
from .scheduler import Scheduler

_POLL_SECONDS = 0.1

Observer = Callable[[Event | Command], None]


class Workers(Protocol):
    def start(self, assignment: Assignment) -> None: ...

    def stop(self, attempt: Attempt) -> None: ...

    def poll(self, timeout: float) -> list[Event]:
        """The first call gives a Capacity."""


class Coordinator:
    """`accepted` holds any resumed outcomes at the start, and all that count at the end."""

    def __init__(
        self,
        shards: Sequence[Shard],
        reduces: int,
        policy: Policy,
        accepted: Accepted,
        write_manifest: Callable[[list[Outcome]], str],
        observers: Sequence[Observer],
    ) -> None:
        self._shards, self._write_manifest, self._observers = shards, write_manifest, observers
        self.accepted = accepted
        resumed = {task: len(outcome.skipped) for task, outcome in accepted.items()}
        self.scheduler = Scheduler(len(shards), reduces, policy, resumed)
        self._manifest: str | None = None
        self.fatal: Failed | None = None  # the attempt whose error is the job's

    def run(self, workers: Workers, cancelled: Callable[[], bool]) -> None:
        """Returns when the scheduler's phase is done or failed, or the job is cancelled."""
        clock = AwakeClock()
        while self.scheduler.phase in ("map", "reduce") and not cancelled():
            events = workers.poll(_POLL_SECONDS)
            for event in (*events, Tick(clock.now())):
                if not cancelled():
                    self._handle(event, workers)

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
                    self.accepted[attempt.phase, attempt.task] = outcome._replace(modules=())
                case Revoke(phase, task):
                    del self.accepted[phase, task]
        if isinstance(event, Failed) and self.scheduler.error is event.error:
            self.fatal = event

    def _announce(self, news: Event | Command) -> None:
        if isinstance(news, Failed | Revoke):  # the manifest is out of date, or may be what was damaged
            self._manifest = None
        for observer in self._observers:
            observer(news)

    def _assignment(self, start: Start) -> Assignment:
        attempt = start.attempt
        if attempt.phase == "map":
            shard = self._shards[attempt.task]
            return Assignment(attempt, shard, "", start.fatal_records, start.skips_left, start.last_chance)
        if self._manifest is None:
            self._manifest = self._write_manifest([self.accepted["map", n] for n in range(len(self._shards))])
        return Assignment(attempt, manifest=self._manifest)
