"""Find workers that were idle, and the imbalance behind it.

A *straggler* is the attempt during which the other workers were idle the most. Its cost is the wall time that the job
would have saved if all workers had shared the work of that period evenly.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median
from typing import NamedTuple

from .._compression import compressors
from .._plan.messages import READ, Shard
from .._plan.outcomes import ReducePayload
from ..errors import redact
from . import units
from .cures import Cause
from .facts import Trait
from .findings import Finding
from .history import JOB_ENDED, AttemptSpan, History, are_compact

_CANDIDATES = 5  # the longest attempts of a stage that may be its straggler, besides the last
_FEW_VALUES = 20
_BOTTLENECK_SHARE = 0.5  # of an imap's time, above which a part of the caller sets its pace


class _Straggler(NamedTuple):
    span: AttemptSpan
    cost: float
    idleness: str  # a sentence that names the idle worker
    is_slow: bool  # it took far longer than the usual attempt of its stage


def find_imbalances(history: History, seconds: float) -> list[Finding]:
    """Return the causes of idle workers in a job that took so many seconds."""
    if history.facts.entry_point == "imap":
        return list(_check_caller(history, seconds)) or list(_check_calls(history))
    return [*_check_readers(history), *_check_maps(history), *_check_reduces(history), *_check_writes(history)]


# Idle workers.


def _find_straggler(history: History, stage: str, workers: int) -> _Straggler | None:
    spans = history.accepted_spans(stage)
    if not spans or workers < 2:
        return None

    def cost(span: AttemptSpan) -> float:
        even_share = sum(_busy_seconds(history, span.start, span.stop).values()) / workers
        return min(span.seconds - even_share, span.working_seconds)

    longest = sorted(spans, key=lambda span: -span.seconds)[:_CANDIDATES]
    straggler = max([*longest, max(spans, key=lambda span: span.stop)], key=cost)
    others = [span.seconds for span in spans if span is not straggler]
    busy = _busy_seconds(history, straggler.start, straggler.stop)
    idleness = _name_idle_workers(history, busy, straggler.seconds, workers)
    return _Straggler(straggler, cost(straggler), idleness, bool(others) and straggler.seconds > 2 * median(others))


def _busy_seconds(history: History, start: float, end: float) -> dict[str, float]:
    """Return how long each worker ran attempts between two moments."""
    busy = defaultdict[str, float](float)
    for span in history.spans.values():
        busy[span.worker] += max(0.0, min(end, span.stop) - max(start, span.start))
    return busy


def _name_idle_workers(history: History, busy: Mapping[str, float], seconds: float, workers: int) -> str:
    """Return a sentence about the workers that were idle in a period, given how long each was busy in it."""
    # A worker whose attempt did not count has usually been replaced, and so was gone rather than idle.
    ended = {span.worker for span in history.wasted_spans() if span.reason != JOB_ENDED}
    names = sorted(busy.keys() - ended, key=lambda name: (-busy[name], name))[:workers]
    if len(names) < workers:
        unused = workers - len(names)
        return f"{unused:,} of {workers:,} workers got no task, and {'was' if unused == 1 else 'were'} idle throughout."
    idlest = names[-1]
    sentence = f"Worker {idlest} was idle for {units.duration(max(0.0, seconds - busy[idlest]))}"
    if others := sum(busy[name] < seconds / 2 for name in names[:-1]):
        sentence += f", and {units.counted(others, 'other worker')} for much of that time"
    return f"{sentence}."


# The stages of `run` and `Dataset`.


def _check_readers(history: History) -> Iterator[Finding]:
    """Find a file that only one worker could read, and that it read more slowly than the others could map it."""
    reads_by_file: dict[int, list[AttemptSpan]] = {}
    for span in history.accepted_spans(READ):
        reads_by_file.setdefault(history.map_stage.origin_of(span.attempt.task), []).append(span)
    if not reads_by_file or history.mappers < 2:
        return
    reads = max(reads_by_file.values(), key=lambda spans: sum(span.seconds for span in spans))
    read_seconds = sum(span.seconds for span in reads)
    start, end = reads[0].start, reads[-1].stop
    busy = _busy_seconds(history, start, end)
    shard = history.shard_of(reads[0].attempt.task)
    yield Finding(
        read_seconds - sum(busy.values()) / history.mappers,
        f"{_name_idle_workers(history, busy, end - start, history.mappers)} Only one worker at a time can read "
        f"{_name_input(shard)}, and that took {units.duration(read_seconds)}.",
        "one reader",
        ("compressed input",) if compressors.by_name(shard[0].path or "") else (),
    )


def _check_maps(history: History) -> Iterator[Finding]:
    """Find a map that ran alone: for one slow record, an unsplittable file, a slow shard, or too few shards."""
    straggler = _find_straggler(history, "map", history.mappers)
    if straggler is None:
        return
    span, cost, idleness, is_slow = straggler
    outcomes, shard = history.outcomes("map"), history.shard_of(span.attempt.task)
    name, took = _name_input(shard), units.duration(span.seconds)
    is_sliced = shard[0].slicing is not None
    weight = outcomes[span.attempt.task].size if is_sliced else sum(split.weight for split in shard)
    input_weight = sum(split.weight for planned in (history.map_stage.shards or {}).values() for split in planned)
    # The planner would have split a file that is larger than this, if it could.
    fair_weight = max(input_weight / history.mappers, history.shard_size or 0)
    has_few_tasks = len(outcomes) < 2 * history.mappers

    if not is_slow and not has_few_tasks:
        return
    if outcomes[span.attempt.task].records == 1:
        yield Finding(cost, f"{idleness} One record, from {name}, took {took}.", "slow record")
    elif len(shard) == 1 and shard[0].path and not is_sliced and weight > 1.2 * fair_weight:
        yield Finding(
            cost, f"{idleness} One worker took {took} for {name}, which cannot be split.", "unsplittable file"
        )
    elif is_slow:
        yield Finding(
            cost,
            f"{idleness} One shard took {took}, far longer than the others. It has {units.size(weight)} of {name}.",
            "large shard",
        )
    else:
        yield Finding(
            cost,
            f"{idleness} The input made only {units.counted(len(outcomes), 'shard')} for {history.mappers:,} workers. "
            f"The last to finish has {units.size(weight)} of {name}.",
            "large shard",
        )


def _name_input(shard: Shard) -> str:
    """Return the words for a shard's largest file, and for how many others it has."""
    path = max(shard, key=lambda split: split.weight).path
    if not path:
        return "the input"
    others = len({split.path for split in shard}) - 1
    return f"{redact(path)} and {units.counted(others, 'other file')}" if others else redact(path)


def _check_reduces(history: History) -> Iterator[Finding]:
    """Find a reduce that ran alone: for one heavy key, too few partitions, or one heavy partition."""
    straggler = _find_straggler(history, "reduce", history.reducers)
    if straggler is None:
        return
    span, cost, idleness, is_slow = straggler
    outcomes = history.outcomes("reduce")
    all_values = max(1, sum(outcome.records for outcome in outcomes.values()))
    values, payload = outcomes[span.attempt.task].records, outcomes[span.attempt.task].payload_as(ReducePayload)
    key, took = max(payload.heavy_keys, default=None), units.duration(span.seconds)
    traits: tuple[Trait, ...] = ()
    if key is not None and key.values > _FEW_VALUES and not are_compact(key.values, key.size):
        traits = ("foldable values",)

    if key is not None and key.values > max(_FEW_VALUES, values / 2, all_values / history.reducers):
        yield Finding(
            cost,
            f"{idleness} The keys are skewed: {key.label} has {key.values / all_values:.0%} of all values, "
            f"and the one task that reduced them took {took}.",
            "heavy key",
            traits,
        )
    elif key is not None and payload.keys == 1:
        yield Finding(cost, f"{idleness} One key, {key.label}, took {took} to reduce.", "heavy key", traits)
    elif history.partitions < history.reducers:
        partitions = units.counted(history.partitions, "partition")
        yield Finding(
            cost, f"{idleness} The job has only {partitions} for {history.reducers:,} workers.", "few partitions"
        )
    elif is_slow or cost > span.seconds / 4:
        all_bytes = max(1, sum(outcome.size for outcome in outcomes.values()))
        yield Finding(
            cost,
            f"{idleness} The partitions are skewed: partition {span.attempt.task} took {took}, "
            f"with {outcomes[span.attempt.task].size / all_bytes:.0%} of the shuffled data.",
            "heavy partition",
            ("several keys",),
        )


def _check_writes(history: History) -> Iterator[Finding]:
    """Find a part of the output that was written while the other workers had nothing to do."""
    if straggler := _find_straggler(history, "write", history.reducers):
        took = units.duration(straggler.span.seconds)
        yield Finding(straggler.cost, f"{straggler.idleness} One task took {took} to write its output.", "writing")


# The calls of `imap`.


def _check_caller(history: History, seconds: float) -> Iterator[Finding]:
    """Find work in the caller that set the pace: the iterator of items, the loop over the results, or copying."""
    times, busy = history.caller_times, history.busy_seconds
    worker_seconds = sum(busy.values()) / history.mappers
    parts: list[tuple[float, Cause, str]] = [
        (times.in_iterator, "slow iterator", "The iterator of items took {} to produce them."),
        (times.in_loop, "slow loop", "Your loop took {} to handle the results."),
        (times.copying, "encoding", "Your own process took {} to copy items and results."),
    ]
    for part, cause, template in parts:
        finding = Finding(part - worker_seconds, template.format(units.duration(part)))
        if part < _BOTTLENECK_SHARE * seconds or not finding.is_significant(seconds):
            continue
        if "inline" in history.facts.traits:  # there is no worker to idle, or to move the work to
            yield finding
        else:
            idleness = _name_idle_workers(history, busy, seconds, history.mappers)
            yield Finding(finding.seconds, f"{idleness} {finding.text}", cause)


def _check_calls(history: History) -> Iterator[Finding]:
    """Find a chunk that ran alone: for fewer calls than workers, or for one slow item."""
    straggler = _find_straggler(history, "map", history.mappers)
    if straggler is None:
        return
    span, cost, idleness, _ = straggler
    call = span.profile.slowest_call
    if history.calls < history.mappers:
        calls = units.counted(history.calls, "call")
        yield Finding(cost, f"{idleness} The job made only {calls}, for {history.mappers:,} workers.", "few calls")
    elif call is not None and call.seconds > cost:
        text = f"{idleness} The function took about {units.duration(call.seconds)} for {call.place}."
        if "held results" in history.facts.traits:
            yield Finding(cost, f"{text} Later results piled up behind it, which paused the job.", "held results")
        else:
            is_late = span.stop - call.seconds - history.first_start > call.seconds / 4
            traits: tuple[Trait, ...] = ("started late",) if is_late else ()
            yield Finding(cost, text, "slow item", traits)
