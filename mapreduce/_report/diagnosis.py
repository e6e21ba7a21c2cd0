"""One sentence on what held a job back. Each suspect estimates the seconds that it cost."""

from collections.abc import Iterator

from .._plan.messages import READ
from .._plan.outcomes import ReducePayload
from ..errors import redact
from . import units
from .history import AttemptSpan, History
from .profile import ACTIVITIES, place_of
from .status import Status

_WORTH_SAYING = 0.1  # of the job's time
_LEAST_SECONDS = 0.05
_FEW_VALUES, _MANY_ROWS = 20, 1_000_000

_CURES = {
    "reading": "Name only the columns that you need, or read a table with read.columns.",
    "encoding": "Emit fewer or smaller pairs, or many at once with emit_keys or emit_many.",
    "shuffle": "Emit fewer or smaller pairs, or fold them with agg.",
    "writing": "Of compressions, zstd is the quickest; of tables, a directory of JSON Lines.",
}

Finding = tuple[float, str]


def diagnose(history: History, status: Status) -> str:
    if status.phase != "done":
        ended = "failed" if status.phase == "failed" else "was cancelled"
        done, tasks = status.maps.tasks_done + status.reduces.tasks_done, status.maps.tasks + status.reduces.tasks
        return f"The job {ended} after {units.duration(status.seconds)}, with {done:,} of {tasks:,} tasks done."
    if history.cache_misses:
        return f"Work missed the cache, {history.cache_misses[0]}."
    suspects = _repeats, _long_map, _skew, _starting, _waiting, _pickling, _rows
    findings = [*(finding for suspect in suspects for finding in suspect(history)), *_heavy_shuffle(history, status)]
    cost, sentence = max(findings, default=(0.0, ""))
    return (
        sentence if cost >= max(_LEAST_SECONDS, _WORTH_SAYING * status.seconds) else _where_most_went(history, status)
    )


def _where_most_went(history: History, status: Status) -> str:
    profile = history.profile
    if profile.seconds() < max(2 * _LEAST_SECONDS, status.seconds / 4):
        return "The job had little to do. If you run many like it, a Pool saves starting their workers."
    lines, own = profile.lines(), sum(line.seconds for line in profile.lines()) / profile.seconds()
    if own >= 1 / 3:
        return f"Your own code took an estimated {own:.0%} of workers' time, and {place_of(lines[0])} the most of that."
    most = max(ACTIVITIES, key=profile.seconds)
    share = f"The largest share of workers' time, an estimated {profile.share(most):.0%}, went to {most}."
    return f"{share} {_CURES.get(most, '')}".rstrip()


def _starting(history: History) -> Iterator[Finding]:
    profile = history.profile
    yield (
        profile.seconds("starting") / history.mappers,
        f"Imports and setup took an estimated {profile.share('starting'):.0%} of workers' time. "
        "If you run many such jobs, a Pool does them only once.",
    )


def _waiting(history: History) -> Iterator[Finding]:
    profile, job = history.profile, history.job
    assert job is not None
    in_maps = sum(
        it.seconds
        for span in history.winners("map")
        for it in history.samples_of(span.attempt)
        if it.activity == "waiting"
    )
    lines = profile.lines("waiting")
    where = f", most of all in {place_of(lines[0])}" if lines else ""
    cure = "Pass concurrency=32, or make map async, so that many records wait at once"
    if job.is_concurrent:
        cure = f"Raise concurrency above {job.concurrency or 32}, if what it waits for can take more"
    share = in_maps / max(1e-9, profile.seconds())
    yield in_maps / history.mappers, f"Map waited for an estimated {share:.0%} of workers' time{where}. {cure}."


def _pickling(history: History) -> Iterator[Finding]:
    profile = history.profile
    if types := profile.pickling():
        name, seconds = max(types, key=types.__getitem__), sum(types.values())
        yield (
            seconds / history.mappers,
            f"Pickling values that hold a {name} took an estimated {seconds / profile.seconds():.0%} of workers' time. "
            "Emit tuples, dicts, named tuples or dataclasses of plain values, which are not pickled.",
        )


def _rows(history: History) -> Iterator[Finding]:
    """Where map does little more than hand cells on to aggregates."""
    profile, job = history.profile, history.job
    assert job is not None
    is_table = all(source._arrow_capability is not None for source in job.sources)
    is_long = sum(outcome.records for outcome in history.outcomes("map").values()) > _MANY_ROWS
    if is_table and is_long and job.aggregates is not None and profile.share("reading", "encoding") > 0.5:
        yield (
            profile.seconds("reading", "encoding") / history.mappers / 2,
            f"Making rows and emitting them one by one took an estimated {profile.share('reading', 'encoding'):.0%} "
            "of workers' time. read.columns with emit_many needs no Python object for each row.",
        )


def _straggler(spells: list[AttemptSpan], workers: int) -> tuple[float, AttemptSpan]:
    """The longest attempt, and how much longer it took than an even share of the work would have."""
    longest = max(spells, key=lambda spell: spell.seconds)
    return longest.seconds - sum(spell.seconds for spell in spells) / workers, longest


def _stands_out(cost: float, longest: AttemptSpan) -> bool:
    return cost > max(_LEAST_SECONDS, longest.seconds / 4)


def _repeats(history: History) -> Iterator[Finding]:
    wasted = [s for s in history.spells.values() if s.fate != "accepted" and "finished first" not in s.why]
    if wasted:
        worst = max(wasted, key=lambda spell: spell.seconds)
        seconds = sum(spell.seconds for spell in wasted)
        what = f"lost its worker ({worst.why})" if worst.fate == "lost" else f"was given up ({worst.why})"
        yield (
            max(worst.seconds, seconds / history.mappers),
            f"Work had to be repeated: {worst.attempt} {what}, and in all {units.duration(seconds)} went to "
            f"{units.counted(len(wasted), 'attempt')} that did not count.",
        )


def _long_map(history: History) -> Iterator[Finding]:
    if not (spells := history.winners("map")):
        return
    cost, longest = _straggler(spells, history.mappers)
    spent = history.samples_of(longest.attempt)
    cost = min(cost, sum(it.seconds for it in spent if it.activity != "starting"))
    size = sum(piece.weight for shard in (history.maps.shards or {}).values() for piece in shard)
    piece = max(history.shard_of(longest.attempt.task), key=lambda piece: piece.weight)
    name = redact(piece.path or f"input {piece.input}")
    if piece.slicing is not None:
        reads = (
            spell
            for spell in history.winners(READ)
            if history.maps.origin_of(spell.attempt.task) == history.maps.origin_of(longest.attempt.task)
        )
        reading = sum(spell.seconds for spell in reads)
        advice = "several smaller files, or an uncompressed one, would keep every worker busy"
        yield (
            reading - (reading + sum(spell.seconds for spell in spells)) / history.mappers,
            f"Workers waited for {name}, which took its one reader {units.duration(reading)}: {advice}.",
        )
    if piece.slicing is None and piece.weight > 1.2 * size / history.mappers:
        advice = "several smaller files would keep every worker busy"
        yield cost, f"{name} could not be split, so one worker read it for {units.duration(longest.seconds)}: {advice}."
    elif _stands_out(cost, longest):
        advice = "a smaller shard_size would spread its slow records"
        yield cost, f"The shard of {longest.attempt}, in {name}, took far longer than the others: {advice}."


def _skew(history: History) -> Iterator[Finding]:
    if not (spells := history.winners("reduce")):
        return
    cost, longest = _straggler(spells, history.reducers)
    outcomes = history.outcomes("reduce")
    partition = longest.attempt.task
    outcome, total = outcomes[partition], max(1, sum(o.records for o in outcomes.values()))
    heavy_keys = outcome.payload_as(ReducePayload).heavy_keys
    if heavy_keys and heavy_keys[0].values > outcome.records / 3 and outcome.records > total / 2 > _FEW_VALUES:
        key = heavy_keys[0]
        yield (
            cost,
            (
                f"The keys are skewed: {key.label} alone has {key.values / total:.0%} of all values, and one reducer "
                "must take them all. An aggregate from agg, or a combiner, would shrink them on the map side."
            ),
        )
    elif not _stands_out(cost, longest):
        return
    elif history.partitions < history.reducers:
        yield cost, f"With {units.counted(history.partitions, 'partition')}, some workers idled: raise n_reducers."
    else:
        yield (
            cost,
            (
                f"The partitions are skewed: number {partition} has {outcome.records / total:.0%} of all "
                f"values, and took {units.duration(longest.seconds)}. Raise n_reducers to several times the number of "
                "workers, or reduce with an aggregate from agg."
            ),
        )


def _heavy_shuffle(history: History, status: Status) -> Iterator[Finding]:
    outcomes = history.outcomes("reduce").values()
    payloads = history.reduce_payloads().values()
    values, size = sum(outcome.records for outcome in outcomes), sum(outcome.size for outcome in outcomes)
    keys = sum(payload.keys for payload in payloads)
    if any(payload.merge_passes for payload in payloads):
        yield status.reduces.seconds / 2, "Memory was short: reducers had to merge in several passes. Raise memory."
    # Repeats of one small value already travel as a count, and leave a combiner nothing to save.
    assert history.job is not None
    folds = history.job.combine is not None or history.job.aggregates is not None or history.job.sides
    if not folds and values > 20 * max(1, keys) * len(history.outcomes("map")) and size > values:
        yield (
            status.reduces.seconds,
            (
                f"Nothing is folded on the map side: {values:,} values crossed the shuffle "
                f"for only {units.counted(keys, 'key')}. "
                "For counts, sums, means and extremes use agg; for others, combine."
            ),
        )
