"""Everything about a job that its report shows."""

import time
from dataclasses import dataclass

from .._encoding.limits import MAX_BUFFER_BYTES
from .._plan.job import Job
from .._plan.messages import (
    READ,
    Accept,
    Attempt,
    Command,
    Event,
    Failed,
    Finished,
    Lost,
    Revoke,
    Shard,
    Started,
    StopAttempt,
)
from .._plan.outcomes import Accepted, Outcome, ReducePayload, TaskKey
from .._plan.stages import Plan, Stage
from .._worker.tasks.time_samples import TaskProfile, TimeSample
from .profile import Profile


@dataclass(slots=True)
class AttemptSpan:
    """An attempt's time on a worker."""

    attempt: Attempt
    worker: str
    start: float
    end: float | None = None
    fate: str = "stopped"  # or "accepted", "failed" or "lost"
    why: str = "the job ended"

    @property
    def seconds(self) -> float:
        return (self.end or self.start) - self.start


class History:
    def __init__(self, name: str | None) -> None:
        self.name = name  # of the job
        self._began = time.monotonic()
        self.spells: dict[Attempt, AttemptSpan] = {}
        self.maps = Stage("map", 0)
        self.accepted: Accepted = {}
        self._winners: dict[TaskKey, Attempt] = {}
        self.mappers = self.reducers = self.partitions = self.memory = 0
        self.job: Job | None = None
        self.cache_misses: list[str] = []
        self.profile = Profile()
        self._samples: dict[Attempt, tuple[TimeSample, ...]] = {}

    def begin(self, job: Job, plan: Plan, accepted: Accepted, cache_misses: list[str]) -> None:
        """Others keep the last two up to date."""
        self.job, self.cache_misses = job, cache_misses
        self._began = time.monotonic()
        self.maps, self.accepted, self.memory = plan.stage("map"), accepted, min(plan.memory, MAX_BUFFER_BYTES)
        self.mappers, self.reducers = min(plan.workers, plan.stage("map").at_once or plan.workers), plan.room
        self.partitions = 0 if job.reduce is None else job.n_reducers

    def observe(self, news: Event | Command) -> None:
        if isinstance(news, Finished) and (task_profile := news.extra(TaskProfile)):
            self.profile.add(task_profile.samples)
            self._samples[news.attempt] = task_profile.samples
        match news:
            case Started(attempt, worker):
                self.spells[attempt] = AttemptSpan(attempt, worker, time.monotonic() - self._began)
            case Finished(attempt) if attempt.stage == READ:
                self._close(attempt, "accepted", "")
            case Finished(attempt):
                self._close(attempt, "stopped", "it finished, and was not used")
            case Failed(attempt, error):
                self._close(attempt, "failed", str(error).partition("\n")[0])
            case Lost(attempt, reason):
                self._close(attempt, "lost", reason)
            case StopAttempt(attempt, reason):
                self._close(attempt, "stopped", reason)
            case Accept(attempt) if attempt in self.spells:
                self._winners[attempt.key] = attempt
                self.spells[attempt].fate, self.spells[attempt].why = "accepted", ""
            case Revoke(phase, task) if (phase, task) in self._winners:
                spell = self.spells[self._winners.pop((phase, task))]
                spell.fate, spell.why = (
                    "stopped",
                    "it was redone, since a run file was lost or an input was bad or grew",
                )

    def _close(self, attempt: Attempt, fate: str, why: str) -> None:
        spell = self.spells.get(attempt)
        if spell is not None and spell.end is None:
            spell.end, spell.fate, spell.why = time.monotonic() - self._began, fate, why

    def close(self) -> None:
        for attempt in self.spells:
            self._close(attempt, "stopped", "the job ended")

    def outcomes(self, phase: str) -> dict[int, Outcome]:
        """By map task, or by partition."""
        return {task: self.accepted[kind, task] for kind, task in sorted(self.accepted) if kind == phase}

    def reduce_payloads(self) -> dict[int, ReducePayload]:
        """Return the payload of each accepted reduce, by partition."""
        return {partition: outcome.payload_as(ReducePayload) for partition, outcome in self.outcomes("reduce").items()}

    def samples_of(self, attempt: Attempt) -> tuple[TimeSample, ...]:
        """Return where a finished attempt's time went."""
        return self._samples.get(attempt, ())

    def shard_of(self, task: int) -> Shard:
        return (self.maps.shards or {})[self.maps.origin_of(task)]

    def winners(self, phase: str) -> list[AttemptSpan]:
        return [s for s in self.spells.values() if s.fate == "accepted" and s.attempt.stage == phase]
