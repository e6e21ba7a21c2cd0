"""The last stage, which makes each output's parts of what maps and reduces wrote."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from .._plan.messages import Portion, Written
from .._plan.stages import Stage
from .._store import files
from .starting import Ready

if TYPE_CHECKING:
    from ..write._publish import Part


def make(ready: Ready, cancelled: Callable[[], bool]) -> "dict[str, list[Part]]":
    """By output. They are all there only if the scheduler is still done afterwards."""
    steps = {name: list(_steps(ready, name)) for name in ready.job.sinks}
    portions = [step for own in steps.values() for step in own if isinstance(step, Portion)]
    stage = Stage("write", len(portions), portions=portions)
    if portions:
        ready.coordinator.extend(stage)
        ready.coordinator.run(ready.backend, cancelled)
    made = iter(outcome.written[0].parts for outcome in ready.coordinator.outcomes(stage))
    return {
        name: [part for step in own for part in (next(made, ()) if isinstance(step, Portion) else [step])]
        for name, own in steps.items()
    }


def _steps(ready: Ready, name: str) -> "Iterator[Portion | Part]":
    """In the output's order: parts that are ready, and portions that will give some."""
    accepted, plan = ready.coordinator.accepted, ready.plan
    maps = [[outcome] for outcome in plan.stage("map").outcomes(accepted)]
    partitions = [list(family.values()) for family in plan.stage("reduce").families(accepted).values()]
    early, late = (
        [[it for outcome in own for it in outcome.written if it.output == name] for own in stage]
        for stage in (maps, partitions)
    )
    if ready.job.sinks[name]._is_drafted:
        from .._plan.portions import of_table

        yield from of_table(ready.job, name, early, late, plan.workers)
        return
    store = files.store_of(ready.publishers[name].staging)
    for pieces in filter(None, map(_pieces, early + late)):
        if len(pieces) == 1 and files.store_of(pieces[0][0]) is store:
            yield pieces[0]
        else:
            yield Portion(name, pieces=tuple(piece[:2] for piece in pieces))


def _pieces(written: list[Written]) -> "list[Part]":
    return [part for it in written for part in it.parts]
