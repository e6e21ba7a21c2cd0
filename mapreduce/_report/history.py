"""Record everything about a job that its HTML report shows."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .._encoding.limits import MAX_BUFFER_BYTES
from .._plan.job import Job
from .._plan.messages import (
    LOST_THE_RACE,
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
from .caller_times import CallerTimes
from .facts import Facts, with_plan
from .profile import Profile
from .status import ItemCounts

AttemptResult = Literal["accepted", "stopped", "failed", "lost"]
JOB_ENDED = "the job ended"  # a reason why an attempt did not count

_MOST_CHUNKS = 5000  # of `imap`, which may be endless, only the latest are kept
_VALUES_WORTH_FOLDING = 20  # for each key of each map


def are_compact(values: int, shuffled_bytes: int) -> bool:
    """Return whether a combiner has nothing to save. Repeats of a small value already travel as a count."""
    return shuffled_bytes <= values


@dataclass(slots=True)
class AttemptSpan:
    """Records when and where an attempt ran, and how it ended. Times are in seconds since the job began."""

    attempt: Attempt
    worker: str
    start: float
    end: float | None = None
    result: AttemptResult = "stopped"
    reason: str = JOB_ENDED  # why it did not count; empty if it was accepted
    profile: TaskProfile = TaskProfile()  # noqa: RUF009

    @property
    def seconds(self) -> float:
        """How long it ran, or 0 if it has not ended."""
        return self.stop - self.start

    @property
    def stop(self) -> float:
        """When it ended, or its start if it has not."""
        return self.start if self.end is None else self.end

    @property
    def working_seconds(self) -> float:
        """How long it was seen to work or wait, apart from imports and setup."""
        return sum(sample.seconds for sample in self.profile.samples if sample.activity != "starting")

    @property
    def was_repeated(self) -> bool:
        """Whether its work had to be done again, rather than being accepted or no longer needed."""
        return self.result != "accepted" and self.reason != JOB_ENDED and LOST_THE_RACE not in self.reason


class History:
    """Follows a job's events and commands, and keeps each attempt's span and time samples."""

    def __init__(
        self, job_name: str | None, facts: Facts, shard_size: int | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """`facts` are those that are known before the job is planned."""
        self.job_name = job_name
        self.facts = facts
        self.shard_size = shard_size
        self._clock = clock
        self.spans: dict[Attempt, AttemptSpan] = {}
        self.attempts = 0  # including the chunks that are no longer in `spans`
        self.first_start = 0.0
        self.busy_seconds = defaultdict[str, float](float)  # by worker
        self.profile = Profile()
        self.map_profile = Profile()  # of the map stage alone
        self.calls = 0  # that the finished chunks of `imap` made
        self.caller_times = CallerTimes()  # of `imap`
        self.item_counts = ItemCounts()  # likewise
        self._emits: set[str] = set()
        self._accepted_attempts: dict[TaskKey, Attempt] = {}
        # `begin` sets the rest. A job that fails while it is being planned keeps these values.
        self._began = clock()
        self._accepted: Accepted = {}
        self.cache_misses: list[str] = []  # other than for new or changed input
        self.map_stage = Stage("map", 0)
        self.mappers = 0  # the workers that can map at once
        self.reducers = 0  # the workers that can reduce or write at once
        self.partitions = 0
        self.buffer_bytes = 0  # the limit of one map's shuffle buffer

    def begin(self, job: Job, plan: Plan, accepted: Accepted, cache_misses: list[str]) -> None:
        """Start to follow a planned job. The coordinator and the cache keep `accepted` and `cache_misses` current."""
        self._began = self._clock()
        self._accepted = accepted
        self.facts = with_plan(self.facts, job, plan)
        self.cache_misses = cache_misses
        self.map_stage = plan.stage("map")
        self.mappers = min(plan.workers, self.map_stage.at_once or plan.workers)
        self.partitions = 0 if job.reduce is None else job.n_reducers
        self.reducers = min(plan.room, max(self.mappers, self.partitions))
        self.buffer_bytes = min(plan.memory, MAX_BUFFER_BYTES)

    def observe(self, message: Event | Command) -> None:
        """Record one event or command."""
        match message:
            case Started(attempt, worker):
                self._start_span(attempt, worker)
            case Finished(attempt):
                self._record_samples(message)
                if self.facts.entry_point == "imap":  # no `Accept` follows a chunk, or a read
                    self._end_span(attempt, "accepted", "")
                    self.calls += message.outcome.records
                    self._forget_old_chunk()
                elif attempt.stage == READ:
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
            self._end_span(attempt, "stopped", JOB_ENDED)

    def all_facts(self) -> Facts:
        """Return the job's facts, with those that its attempts have shown."""
        facts = self.facts
        if self.calls + self.records_mapped() > self.mappers * facts.calls_at_once:
            facts = facts.with_traits("queued records")
        if self._emits - {"emit_to"} == {"emit"}:
            facts = facts.with_traits("single emits")
        if self._has_foldable_values():
            facts = facts.with_traits("foldable values")
        return facts

    def _has_foldable_values(self) -> bool:
        """Return whether combining each map's values would have made the shuffle much smaller."""
        reduces = self.outcomes("reduce").values()
        values = sum(outcome.records for outcome in reduces)
        keys = sum(payload.keys for payload in self.reduce_payloads().values())
        keys_repeat = values > _VALUES_WORTH_FOLDING * keys * len(self.outcomes("map"))
        return keys_repeat and not are_compact(values, sum(outcome.size for outcome in reduces))

    def name_of(self, span: AttemptSpan) -> str:
        """Return what the report calls an attempt's task."""
        return f"chunk {span.attempt.task}" if self.facts.entry_point == "imap" else str(span.attempt)

    def outcomes(self, stage: str) -> dict[int, Outcome]:
        """Return the accepted outcomes of a stage, in order of their task numbers. A reduce's is its partition."""
        return {task: self._accepted[name, task] for name, task in sorted(self._accepted) if name == stage}

    def reduce_payloads(self) -> dict[int, ReducePayload]:
        """Return the payload of each accepted reduce, by partition."""
        return {partition: outcome.payload_as(ReducePayload) for partition, outcome in self.outcomes("reduce").items()}

    def records_mapped(self) -> int:
        """Return the number of records that the accepted maps read."""
        return sum(outcome.records for outcome in self.outcomes("map").values())

    def records_skipped(self) -> int:
        """Return the number of bad records that the accepted maps skipped."""
        return sum(len(outcome.skipped) for outcome in self.outcomes("map").values())

    def reused_tasks(self) -> int:
        """Return the number of map and reduce tasks that came from `cache` or `resume`."""
        return sum(key[0] in ("map", "reduce") for key in self._accepted.keys() - self._accepted_attempts.keys())

    def shard_of(self, task: int) -> Shard:
        """Return the planned shard of a map task. All slices of one file have the same."""
        return (self.map_stage.shards or {})[self.map_stage.origin_of(task)]

    def accepted_spans(self, stage: str) -> list[AttemptSpan]:
        """Return the spans of the attempts that count in a stage."""
        return [span for span in self.spans.values() if span.result == "accepted" and span.attempt.stage == stage]

    def wasted_spans(self) -> list[AttemptSpan]:
        """Return the spans of all attempts that do not count."""
        return [span for span in self.spans.values() if span.result != "accepted"]

    def _start_span(self, attempt: Attempt, worker: str) -> None:
        span = self.spans[attempt] = AttemptSpan(attempt, worker, self._clock() - self._began)
        if not self.attempts:
            self.first_start = span.start
        self.attempts += 1

    def _forget_old_chunk(self) -> None:
        if len(self.spans) > _MOST_CHUNKS:
            del self.spans[next(attempt for attempt, span in self.spans.items() if span.result == "accepted")]

    def _record_samples(self, finished: Finished) -> None:
        task_profile = finished.extra(TaskProfile)
        if task_profile is None:
            return
        self.profile.add(task_profile.samples)
        if finished.attempt.stage == "map":
            self.map_profile.add(task_profile.samples)
        self._emits |= task_profile.emits
        if (span := self.spans.get(finished.attempt)) is not None:
            span.profile = task_profile
            if span.worker not in self.busy_seconds:  # before its first attempt, it loaded the job and its imports
                loading = self._clock() - self._began - span.start - task_profile.seconds
                self.profile.add([TimeSample("starting", "", "", 0, max(0.0, loading))])

    def _end_span(self, attempt: Attempt, result: AttemptResult, reason: str) -> None:
        """Record how an attempt ended, unless it never started or has ended already."""
        span = self.spans.get(attempt)
        if span is not None and span.end is None:
            span.end = self._clock() - self._began
            self.busy_seconds[span.worker] += span.seconds
            span.result = result
            span.reason = reason
