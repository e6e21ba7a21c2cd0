"""Follow a job's events, and sum them up."""

import time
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
    StartAttempt,
    Started,
    StopAttempt,
    Tick,
)
from .._plan.outcomes import Outcome

JobPhase = Literal["map", "reduce", "done", "failed", "cancelled"]
STALL_SECONDS = 5.0


class PhaseStatus(NamedTuple):
    tasks_done: int = 0
    tasks_running: int = 0
    tasks: int = 0
    bytes_done: int = 0
    bytes: int = 0
    retries: int = 0
    seconds: float = 0.0  # spent in this phase
    rate: float = 0.0  # bytes a second


class Status(NamedTuple):
    """A job at one moment. `stalled` names the tasks that have been on one record or key for 5 seconds."""

    phase: JobPhase = "map"
    maps: PhaseStatus = PhaseStatus()
    reduces: PhaseStatus = PhaseStatus()
    seconds: float = 0.0
    stalled: tuple[str, ...] = ()


class _Tally:
    def __init__(self, tasks: int, size: int) -> None:
        self.tasks, self.size = tasks, size
        self.done: dict[int, tuple[int, int]] = {}  # bytes read, and bytes of runs written
        self.bytes_done = self.bytes_reused = self.retries = 0
        self.seconds = 0.0


class StatusTracker:
    def __init__(self, maps: int, size: int, reduces: int) -> None:
        self._tallies: dict[str, _Tally] = {"map": _Tally(maps, size), "reduce": _Tally(reduces, 0)}
        # A status counts the time of these with the nearest.
        self._tallies |= {name: _Tally(0, 0) for name in (READ, "boundaries", "schema", "write")}
        self._running: dict[Attempt, tuple[Progress, float]] = {}  # the latest news, and when it last moved
        self._began = self._last = time.monotonic()
        self.attempts = 0

    @property
    def phase(self) -> Literal["map", "reduce"]:
        maps, reduces = self._tallies["map"], self._tallies["reduce"]
        return "map" if len(maps.done) < maps.tasks or not reduces.tasks else "reduce"

    def observe(self, news: Event | Command) -> None:
        now = time.monotonic()
        self._tallies[self.phase].seconds += now - self._last
        self._last = now
        match news:
            case Tick() | Started():  # half of all news
                pass
            case StartAttempt(attempt):
                self.attempts += attempt.stage not in (READ, "boundaries")
                self._tallies[attempt.stage].retries += attempt.number > 0
                self._running[attempt] = Progress(attempt, 0, 0, 0, ""), now
            case Progress(attempt) if attempt in self._running:
                before, since = self._running[attempt]
                self._running[attempt] = news, since if before[:4] == news[:4] else now
            case Finished(attempt) | Failed(attempt) | Lost(attempt) | StopAttempt(attempt):
                self._running.pop(attempt, None)
            case Accept(attempt, outcome):
                self._accept(attempt.stage, attempt.task, outcome)
            case Reuse(phase, task, outcome):
                self._accept(phase, task, outcome)
                self._tallies[phase].bytes_reused += outcome.size
            case Resize(phase, tasks):
                self._tallies[phase].tasks = tasks
            case Revoke(phase, task):
                self._count(phase, self._tallies[phase].done.pop(task), -1)

    def _accept(self, phase: str, task: int, outcome: Outcome) -> None:
        sizes = self._tallies[phase].done[task] = outcome.size, sum(run.index_offset for run in outcome.files.runs)
        self._count(phase, sizes, 1)

    def _count(self, phase: str, sizes: tuple[int, int], sign: int) -> None:
        tally = self._tallies[phase]
        tally.bytes_done += sign * sizes[0]
        if phase == "map":  # the size of a pipe is not known ahead
            tally.size = max(tally.size, tally.bytes_done)
        if phase == "map" and self._tallies["reduce"].tasks:
            self._tallies["reduce"].size += sign * sizes[1]

    def status(self, phase: JobPhase | None = None) -> Status:
        """`phase` is how the job ended, once it has."""
        now = time.monotonic()
        if phase is not None:
            self._running.clear()
        stalled = tuple(
            f"{attempt} has been at {news.place or 'its start'} for {now - since:.0f} s"
            for attempt, (news, since) in self._running.items()
            if now - since >= STALL_SECONDS
        )
        return Status(phase or self.phase, self._sum("map"), self._sum("reduce"), now - self._began, stalled)

    def _sum(self, phase: str) -> PhaseStatus:
        tally, partly = self._tallies[phase], dict[int, int]()
        for attempt, (news, _) in self._running.items():
            if attempt.stage == phase:
                partly[attempt.task] = max(news.done, partly.get(attempt.task, 0))
        whole = len(tally.done) == tally.tasks
        done = tally.size if whole else min(tally.size, tally.bytes_done + sum(partly.values()))
        rate = max(0, done - tally.bytes_reused) / tally.seconds if tally.seconds else 0.0
        counts = len(tally.done), len(partly), tally.tasks
        return PhaseStatus(*counts, done, tally.size, tally.retries, tally.seconds, rate)
