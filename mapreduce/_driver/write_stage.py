"""The last stage, which makes each output's parts of what maps and reduces wrote."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from .._fs import files
from .._plan.messages import TaskOutput, WriteSpec
from .._plan.stages import Stage
from .starting import Ready

if TYPE_CHECKING:
    from ..write._publish import Part


def make(ready: Ready, cancelled: Callable[[], bool]) -> "dict[str, list[Part]]":
    """By output. They are all there only if the scheduler is still done afterwards."""
    steps = {name: list(_steps(ready, name)) for name in ready.job.sinks}
    portions = [step for own in steps.values() for step in own if isinstance(step, WriteSpec)]
    stage = Stage("write", len(portions), portions=portions)
    if portions:
        ready.coordinator.extend(stage)
        ready.coordinator.run(ready.backend, cancelled)
    made = iter(outcome.written[0].parts for outcome in ready.coordinator.outcomes(stage))
    return {
        name: [part for step in own for part in (next(made, ()) if isinstance(step, WriteSpec) else [step])]
        for name, own in steps.items()
    }


def _steps(ready: Ready, name: str) -> "Iterator[WriteSpec | Part]":
    """In the output's order: parts that are ready, and portions that will give some."""
    maps, reduces = (_written_by(ready, stage, name) for stage in ("map", "reduce"))
    if ready.job.sinks[name]._stages_rows:
        from .._plan.write_specs import of_table

        yield from of_table(ready.job, name, maps, reduces, ready.plan.workers)
        return
    store = files.store_of(ready.publishers[name].staging)
    for written in maps + reduces:
        for path, size, folder in written.parts:
            if files.store_of(path) is store:
                yield path, size, folder
            else:
                yield WriteSpec(name, copy=(path, size))


def _written_by(ready: Ready, stage: str, name: str) -> list[TaskOutput]:
    """Return what each task of a stage wrote to an output."""
    outcomes = ready.coordinator.outcomes(ready.plan.stage(stage))
    return [written for outcome in outcomes for written in outcome.written if written.output == name]
