"""Record everything about a job that its HTML report shows."""

import time
from dataclasses import dataclass
from typing import Literal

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

AttemptResult = Literal["accepted", "stopped", "failed", "lost"]


@dataclass(slots=True)
class AttemptSpan:
    """Records when and where an attempt ran, and how it ended. Times are in seconds since the job began."""

    attempt: Attempt
    worker: str
    start: float
    end: float | None = None
    result: AttemptResult = "stopped"
    reason: str = "the job ended"  # why it did not count; empty if it was accepted

    @property
    def seconds(self) -> float:
        """How long it ran, or 0 if it has not ended."""
        return (self.end or self.start) - self.start


class History:
    """Follows a job's events and commands, and keeps each attempt's span and time samples."""

    def __init__(self, job_name: str | None) -> None:
        self.job_name = job_name
        self.spans: dict[Attempt, AttemptSpan] = {}
        self.profile = Profile()
        self._accepted_attempts: dict[TaskKey, Attempt] = {}
        self._samples: dict[Attempt, tuple[TimeSample, ...]] = {}
        # `begin` sets the rest. A job that fails while it is being planned keeps these values.
        self._began = time.monotonic()
        self._accepted: Accepted = {}
        self.job: Job | None = None
        self.cache_misses: list[str] = []
        self.map_stage = Stage("map", 0)
        self.mappers = 0  # the workers that can map at once
        self.reducers = 0  # the workers that could reduce at once, given enough partitions
        self.partitions = 0
        self.buffer_bytes = 0  # the limit of one map's shuffle buffer

    def begin(self, job: Job, plan: Plan, accepted: Accepted, cache_misses: list[str]) -> None:
        """Start to follow a planned job. The coordinator and the cache keep `accepted` and `cache_misses` current."""
        self._began = time.monotonic()
        self._accepted = accepted
        self.job = job
        self.cache_misses = cache_misses
        self.map_stage = plan.stage("map")
        self.mappers = min(plan.workers, self.map_stage.at_once or plan.workers)
        self.reducers = plan.room
        self.partitions = 0 if job.reduce is None else job.n_reducers
        self.buffer_bytes = min(plan.memory, MAX_BUFFER_BYTES)

    def observe(self, message: Event | Command) -> None:
        """Record one event or command."""
        match message:
            case Started(attempt, worker):
                self.spans[attempt] = AttemptSpan(attempt, worker, time.monotonic() - self._began)
            case Finished(attempt):
                self._record_samples(message)
                if attempt.stage == READ:  # no `Accept` follows a read
                    self._end_span(attempt, "accepted", "")
                else:  # this stands unless an `Accept` follows
                    self._end_span(attempt, "stopped", "it finished, and was not used")
            case Failed(attempt, error):
                self._end_span(attempt, "failed", str(error).partition("\n")[0])
            case Lost(attempt, reason):
                self._end_span(attempt, "lost", reason)
            case StopAttempt(attempt, reason):
                self._end_span(attempt, "stopped", reason)
            case Accept(attempt) if attempt in self.spans:
                self._accepted_attempts[attempt.key] = attempt
                span = self.spans[attempt]
                span.result = "accepted"
                span.reason = ""
            case Revoke(stage, task) if (stage, task) in self._accepted_attempts:
                span = self.spans[self._accepted_attempts.pop((stage, task))]
                span.result = "stopped"
                span.reason = "it was redone, since a run file was lost or an input was bad or grew"

    def close(self) -> None:
        """End the spans of the attempts that were still running when the job ended."""
        for attempt in self.spans:
            self._end_span(attempt, "stopped", "the job ended")

    def outcomes(self, stage: str) -> dict[int, Outcome]:
        """Return the accepted outcomes of a stage, in order of their task numbers. A reduce's is its partition."""
        return {task: self._accepted[name, task] for name, task in sorted(self._accepted) if name == stage}

    def reduce_payloads(self) -> dict[int, ReducePayload]:
        """Return the payload of each accepted reduce, by partition."""
        return {partition: outcome.payload_as(ReducePayload) for partition, outcome in self.outcomes("reduce").items()}

    def records_mapped(self) -> int:
        """Return the number of records that the accepted maps read."""
        return sum(outcome.records for outcome in self.outcomes("map").values())

    def samples_of(self, attempt: Attempt) -> tuple[TimeSample, ...]:
        """Return where a finished attempt's time went."""
        return self._samples.get(attempt, ())

    def shard_of(self, task: int) -> Shard:
        """Return the planned shard of a map task. All slices of one file have the same."""
        return (self.map_stage.shards or {})[self.map_stage.origin_of(task)]

    def accepted_spans(self, stage: str) -> list[AttemptSpan]:
        """Return the spans of the attempts that count in a stage."""
        return [span for span in self.spans.values() if span.result == "accepted" and span.attempt.stage == stage]

    def wasted_spans(self) -> list[AttemptSpan]:
        """Return the spans of all attempts that do not count."""
        return [span for span in self.spans.values() if span.result != "accepted"]

    def _record_samples(self, finished: Finished) -> None:
        task_profile = finished.extra(TaskProfile)
        if task_profile is not None:
            self.profile.add(task_profile.samples)
            self._samples[finished.attempt] = task_profile.samples

    def _end_span(self, attempt: Attempt, result: AttemptResult, reason: str) -> None:
        """Record how an attempt ended, unless it never started or has ended already."""
        span = self.spans.get(attempt)
        if span is not None and span.end is None:
            span.end = time.monotonic() - self._began
            span.result = result
            span.reason = reason
