"""One sentence on what held a job back. Each suspect estimates the seconds that it cost."""

from collections.abc import Iterator

from .._plan.messages import READ
from ..errors import redact
from . import units
from .history import History, Spell
from .status import Status

_WORTH_SAYING = 0.1  # of the job's time
_LEAST_SECONDS = 0.05
_FEW_VALUES = 20

Finding = tuple[float, str]


def diagnose(history: History, status: Status) -> str:
    if status.phase != "done":
        ended = "failed" if status.phase == "failed" else "was cancelled"
        done, tasks = status.maps.tasks_done + status.reduces.tasks_done, status.maps.tasks + status.reduces.tasks
        return f"The job {ended} after {units.duration(status.seconds)}, with {done:,} of {tasks:,} tasks done."
    findings = [*_repeats(history), *_long_map(history), *_skew(history), *_heavy_shuffle(history, status)]
    cost, sentence = max(findings, default=(0.0, ""))
    if cost >= max(_LEAST_SECONDS, _WORTH_SAYING * status.seconds):
        return sentence
    slower, phase = max(("map", status.maps), ("reduce", status.reduces), key=lambda pair: pair[1].seconds)
    share = phase.seconds / max(status.seconds, 1e-9)
    verdict = f"Nothing much held this job back, and {share:.0%} of its time went to the {slower} phase."
    return f"{verdict} {sentence}".rstrip()


def _straggler(spells: list[Spell], workers: int) -> tuple[float, Spell]:
    """The longest attempt, and how much longer it took than an even share of the work would have."""
    longest = max(spells, key=lambda spell: spell.seconds)
    return longest.seconds - sum(spell.seconds for spell in spells) / workers, longest


def _stands_out(cost: float, longest: Spell) -> bool:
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
    partition = longest.attempt.task % history.partitions
    outcome, total = outcomes[partition], max(1, sum(o.records for o in outcomes.values()))
    if (
        outcome.heavy_keys
        and outcome.heavy_keys[0].values > outcome.records / 3
        and outcome.records > total / 2 > _FEW_VALUES
    ):
        key = outcome.heavy_keys[0]
        yield (
            cost,
            (
                f"The keys are skewed: {key.label} alone has {key.values / total:.0%} of all values, and one reducer "
                "must take them all. A combiner would shrink them on the map side."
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
                f"values, and took {units.duration(longest.seconds)}. More reducers would share the work out better."
            ),
        )


def _heavy_shuffle(history: History, status: Status) -> Iterator[Finding]:
    outcomes = history.outcomes("reduce").values()
    values, keys, size = (sum(getattr(o, field) for o in outcomes) for field in ("records", "keys", "size"))
    if any(outcome.merge_passes for outcome in outcomes):
        yield status.reduces.seconds / 2, "Memory was short: reducers had to merge in several passes. Raise memory."
    # Repeats of one small value already travel as a count, and leave a combiner nothing to save.
    if not history.combines and values > 20 * max(1, keys) * len(history.outcomes("map")) and size > values:
        yield (
            status.reduces.seconds / history.reducers,
            (
                f"There is no combiner: {values:,} values crossed the shuffle for only {units.counted(keys, 'key')}. "
                "If reduce can work from partial results, pass combine."
            ),
        )
