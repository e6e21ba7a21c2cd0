"""Write the report's opening sentence, which says what held the job back and what to do about it.

Each `_check_` function looks for one cause of slowness, and estimates the seconds of wall time that it cost. The
costliest finding is reported. If none is significant, the sentence says where most of the time went.
"""

from collections.abc import Iterator
from typing import NamedTuple

from .._plan.job import Job
from .._plan.messages import LOST_THE_RACE, READ
from .._plan.outcomes import ReducePayload
from ..errors import redact
from . import units
from .history import AttemptSpan, History
from .profile import ACTIVITIES, Profile, describe_line
from .status import Status

# A finding is significant if it cost both this share of the job's time and this many seconds.
_MIN_SHARE = 0.1
_MIN_SECONDS = 0.05
_FEW_VALUES = 20
_MANY_ROWS = 1_000_000

_ADVICE_BY_ACTIVITY = {
    "reading": "Name only the columns that you need, or read a table with read.columns.",
    "encoding": "Emit fewer or smaller pairs, or many at once with emit_keys or emit_many.",
    "shuffle": "Emit fewer or smaller pairs, or fold them with agg.",
    "writing": "Of compressions, zstd is the quickest. A table is quickest to write with emit_many.",
}


class _Finding(NamedTuple):
    """Holds one cause of slowness. Findings sort by their cost."""

    seconds: float
    sentence: str


def diagnose(history: History, status: Status) -> str:
    """Return the opening sentence for a job that has ended."""
    if status.phase != "done":
        ended = "failed" if status.phase == "failed" else "was cancelled"
        done = status.maps.tasks_done + status.reduces.tasks_done
        tasks = status.maps.tasks + status.reduces.tasks
        return f"The job {ended} after {units.duration(status.seconds)}, with {done:,} of {tasks:,} tasks done."
    if history.cache_misses:
        return f"Work missed the cache, {history.cache_misses[0]}."
    assert history.job is not None
    costliest = max(
        [
            *_check_repeated_work(history),
            *_check_slow_map(history),
            *_check_skew(history),
            *_check_startup(history),
            *_check_waiting(history, history.job),
            *_check_pickling(history),
            *_check_row_objects(history, history.job),
            *_check_merge_passes(history, status),
            *_check_missing_combiner(history, history.job, status),
        ]
    )
    if costliest.seconds >= max(_MIN_SECONDS, _MIN_SHARE * status.seconds):
        return costliest.sentence
    return _where_most_time_went(history.profile, status)


def _where_most_time_went(profile: Profile, status: Status) -> str:
    if profile.seconds() < max(2 * _MIN_SECONDS, status.seconds / 4):
        return "The job had little to do. If you run many like it, a Pool saves starting their workers."
    lines = profile.user_lines()
    user_share = sum(line.seconds for line in lines) / profile.seconds()
    if user_share >= 1 / 3:
        return (
            f"Your own code took an estimated {user_share:.0%} of workers' time, "
            f"and {describe_line(lines[0])} the most of that."
        )
    activity = max(ACTIVITIES, key=profile.seconds)
    sentence = f"The largest share of workers' time, an estimated {profile.share(activity):.0%}, went to {activity}."
    if activity in _ADVICE_BY_ACTIVITY:
        sentence += f" {_ADVICE_BY_ACTIVITY[activity]}"
    return sentence


def _check_repeated_work(history: History) -> Iterator[_Finding]:
    """Find attempts that did not count, except those that lost a race with another attempt of their task."""
    wasted = [span for span in history.wasted_spans() if LOST_THE_RACE not in span.reason]
    if not wasted:
        return
    worst = max(wasted, key=lambda span: span.seconds)
    seconds = sum(span.seconds for span in wasted)
    what = "lost its worker" if worst.result == "lost" else "was given up"
    yield _Finding(
        max(worst.seconds, seconds / history.mappers),
        f"Work had to be repeated: {worst.attempt} {what} ({worst.reason}), and in all {units.duration(seconds)} "
        f"went to {units.counted(len(wasted), 'attempt')} that did not count.",
    )


def _check_slow_map(history: History) -> Iterator[_Finding]:
    """Find why the longest map took so long: its file has only one reader, cannot be split, or has slow records."""
    spans = history.accepted_spans("map")
    if not spans:
        return
    stage = history.map_stage
    longest, cost = _straggler(spans, history.mappers)
    samples = history.samples_of(longest.attempt)
    cost = min(cost, sum(sample.seconds for sample in samples if sample.activity != "starting"))
    input_bytes = sum(split.weight for shard in (stage.shards or {}).values() for split in shard)
    largest_split = max(history.shard_of(longest.attempt.task), key=lambda split: split.weight)
    name = redact(largest_split.path or f"input {largest_split.input}")
    if largest_split.slicing is not None:
        origin = stage.origin_of(longest.attempt.task)
        reads = [span for span in history.accepted_spans(READ) if stage.origin_of(span.attempt.task) == origin]
        read_seconds = sum(span.seconds for span in reads)
        map_seconds = sum(span.seconds for span in spans)
        yield _Finding(
            read_seconds - (read_seconds + map_seconds) / history.mappers,
            f"Workers waited for {name}, which took its one reader {units.duration(read_seconds)}: "
            "several smaller files, or an uncompressed one, would keep every worker busy.",
        )
    if largest_split.slicing is None and largest_split.weight > 1.2 * input_bytes / history.mappers:
        yield _Finding(
            cost,
            f"{name} could not be split, so one worker read it for {units.duration(longest.seconds)}: "
            "several smaller files would keep every worker busy.",
        )
    elif _stands_out(longest, cost):
        yield _Finding(
            cost,
            f"The shard of {longest.attempt}, in {name}, took far longer than the others: "
            "a smaller shard_size would spread its slow records.",
        )


def _check_skew(history: History) -> Iterator[_Finding]:
    """Find why the longest reduce took so long: one heavy key, too few partitions, or one heavy partition."""
    spans = history.accepted_spans("reduce")
    if not spans:
        return
    longest, cost = _straggler(spans, history.reducers)
    outcomes = history.outcomes("reduce")
    total_values = max(1, sum(outcome.records for outcome in outcomes.values()))
    partition = longest.attempt.task
    partition_values = outcomes[partition].records
    heavy_keys = outcomes[partition].payload_as(ReducePayload).heavy_keys
    has_most_values = partition_values > total_values / 2 > _FEW_VALUES
    if has_most_values and heavy_keys and heavy_keys[0].values > partition_values / 3:
        key = heavy_keys[0]
        yield _Finding(
            cost,
            f"The keys are skewed: {key.label} alone has {key.values / total_values:.0%} of all values, and one "
            "reducer must take them all. An aggregate from agg, or a combiner, would shrink them on the map side.",
        )
    elif not _stands_out(longest, cost):
        return
    elif history.partitions < history.reducers:
        partitions = units.counted(history.partitions, "partition")
        yield _Finding(cost, f"With {partitions}, some workers idled: raise n_reducers.")
    else:
        yield _Finding(
            cost,
            f"The partitions are skewed: number {partition} has {partition_values / total_values:.0%} of all "
            f"values, and took {units.duration(longest.seconds)}. Raise n_reducers to several times the number of "
            "workers, or reduce with an aggregate from agg.",
        )


def _check_startup(history: History) -> Iterator[_Finding]:
    """Find the time that workers spent on imports and `setup`."""
    profile = history.profile
    yield _Finding(
        profile.seconds("starting") / history.mappers,
        f"Imports and setup took an estimated {profile.share('starting'):.0%} of workers' time. "
        "If you run many such jobs, a Pool does them only once.",
    )


def _check_waiting(history: History, job: Job) -> Iterator[_Finding]:
    """Find the time that maps spent waiting, which more concurrency could overlap."""
    profile = history.profile
    seconds = sum(
        sample.seconds
        for span in history.accepted_spans("map")
        for sample in history.samples_of(span.attempt)
        if sample.activity == "waiting"
    )
    share = seconds / max(1e-9, profile.seconds())
    lines = profile.user_lines("waiting")
    where = f", most of all in {describe_line(lines[0])}" if lines else ""
    if job.is_concurrent:
        advice = f"Raise concurrency above {job.concurrency or 32}, if what it waits for can take more"
    else:
        advice = "Pass concurrency=32, or make map async, so that many records wait at once"
    yield _Finding(
        seconds / history.mappers, f"Map waited for an estimated {share:.0%} of workers' time{where}. {advice}."
    )


def _check_pickling(history: History) -> Iterator[_Finding]:
    """Find the time spent on emitted values that have no encoding of their own, and so are pickled."""
    seconds_by_type = history.profile.pickling_seconds()
    if not seconds_by_type:
        return
    worst_type = max(seconds_by_type, key=lambda name: seconds_by_type[name])
    seconds = sum(seconds_by_type.values())
    share = seconds / history.profile.seconds()
    yield _Finding(
        seconds / history.mappers,
        f"Pickling values that hold a {worst_type} took an estimated {share:.0%} of workers' time. "
        "Emit tuples, dicts, named tuples or dataclasses of plain values, which are not pickled.",
    )


def _check_row_objects(history: History, job: Job) -> Iterator[_Finding]:
    """Find a map over a long table that does little more than pass cells on to aggregates, one row at a time."""
    profile = history.profile
    is_table = all(source._arrow_capability is not None for source in job.sources)
    share = profile.share("reading", "encoding")
    if is_table and history.records_mapped() > _MANY_ROWS and job.aggregates is not None and share > 0.5:
        yield _Finding(
            profile.seconds("reading", "encoding") / history.mappers / 2,
            f"Making rows and emitting them one by one took an estimated {share:.0%} "
            "of workers' time. read.columns with emit_many needs no Python object for each row.",
        )


def _check_merge_passes(history: History, status: Status) -> Iterator[_Finding]:
    """Find reduces that had too little memory to merge all of their runs at once."""
    if any(payload.merge_passes for payload in history.reduce_payloads().values()):
        yield _Finding(
            status.reduces.seconds / 2, "Memory was short: reducers had to merge in several passes. Raise memory."
        )


def _check_missing_combiner(history: History, job: Job, status: Status) -> Iterator[_Finding]:
    """Find a shuffle that carried many values for each key of each map, which a combiner would have shrunk."""
    if job.combine is not None or job.aggregates is not None or job.join_inputs:
        return
    reduces = history.outcomes("reduce").values()
    values = sum(outcome.records for outcome in reduces)
    shuffled_bytes = sum(outcome.size for outcome in reduces)
    keys = sum(payload.keys for payload in history.reduce_payloads().values())
    # Repeats of one small value already travel as a count, in under a byte each, and leave a combiner nothing to save.
    if values > 20 * max(1, keys) * len(history.outcomes("map")) and shuffled_bytes > values:
        yield _Finding(
            status.reduces.seconds,
            f"Nothing is folded on the map side: {values:,} values crossed the shuffle "
            f"for only {units.counted(keys, 'key')}. "
            "For counts, sums, means and extremes use agg; for others, combine.",
        )


def _straggler(spans: list[AttemptSpan], workers: int) -> tuple[AttemptSpan, float]:
    """Return the longest attempt, and how many seconds longer it took than an even share of the work would have."""
    longest = max(spans, key=lambda span: span.seconds)
    even_share = sum(span.seconds for span in spans) / workers
    return longest, longest.seconds - even_share


def _stands_out(longest: AttemptSpan, extra_seconds: float) -> bool:
    """Return whether a straggler's extra time is a significant part of its whole time."""
    return extra_seconds > max(_MIN_SECONDS, longest.seconds / 4)
