"""Plan the last stages, which make each output's parts from what maps and reduces wrote, and publish those parts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING

from .._fs import files
from .._os.cleanup import exits
from .._plan.job import MAIN, SKIPPED, Job
from .._plan.messages import WriteSpec
from .._plan.outcomes import Accepted, Outcome, Part, Skipped, TaskOutput, WritePayload
from .._plan.stages import Plan
from ..write import _publish
from ..write._publishers import Publisher

if TYPE_CHECKING:
    from .._types.stated_columns import StatedColumns

    # Returns what is known of the main output's columns, given the outcomes of the job's maps.
    FindStated = Callable[[Sequence[Outcome]], StatedColumns | None]


class OutputWriter:
    """Makes the parts of one job's outputs, and gives them to their publishers."""

    def __init__(
        self,
        job: Job,
        publishers: Mapping[str, Publisher],
        find_skipped: Callable[[], Iterable[Skipped]],
        earlier: Mapping[str, Sequence[TaskOutput]] | None = None,
        unfinished: Collection[str] = (),
        find_stated: "FindStated | None" = None,
    ) -> None:
        """In a group of jobs, `earlier` ones may have written to an output, and later ones may to the `unfinished`."""
        self._job = job
        self._publishers = publishers
        self._earlier = earlier or {}
        self._find_skipped = find_skipped
        self._find_stated = find_stated
        self._to_finish = [name for name in publishers if name not in unfinished]
        # For each output, in its order: parts that are finished, and write tasks that will each give some.
        self._steps: dict[str, list[WriteSpec | Part]] = {}

    def staging_directories(self) -> dict[str, str]:
        """Return the hidden directory in which each output's parts wait for the commit."""
        return {name: publisher.staging for name, publisher in self._publishers.items()}

    def plan_writes(self, stage: str, plan: Plan, accepted: Accepted) -> list[WriteSpec]:
        """Return the tasks of one of the `WRITE_STAGES`, once all stages before it are done."""
        if stage == "write":
            self._steps = {name: list(self._steps_of(name, plan, accepted)) for name in self._to_finish}
            return [step for steps in self._steps.values() for step in steps if isinstance(step, WriteSpec)]
        parts = self._parts_by_output(accepted)
        return [
            WriteSpec(name, files=tuple((path, size) for path, size, _ in parts[name]))
            for name in self._fragmented_outputs()
        ]

    def _fragmented_outputs(self) -> list[str]:
        """Return the outputs that are one file, which the write stage makes in fragments."""
        return [
            name
            for name, steps in self._steps.items()
            if any(isinstance(step, WriteSpec) and step.fragment is not None for step in steps)
        ]

    def _parts_by_output(self, accepted: Accepted) -> dict[str, list[Part]]:
        """Return each output's parts or fragments, in order, once the write stage is done."""
        tasks = count()
        parts: dict[str, list[Part]] = {name: [] for name in self._steps}
        for name, steps in self._steps.items():
            for step in steps:
                if isinstance(step, WriteSpec):
                    parts[name] += accepted["write", next(tasks)].payload_as(WritePayload).parts
                else:
                    parts[name].append(step)
        return parts

    def _steps_of(self, name: str, plan: Plan, accepted: Accepted) -> Iterator[WriteSpec | Part]:
        if name == SKIPPED:
            from .skipped import write_table

            yield write_table(self._find_skipped(), self._job.sinks[name], self._publishers[name].staging)
            return
        maps = [*self._earlier.get(name, ()), *_written_to(name, plan.stage("map").outcomes(accepted))]
        reduces = _written_to(name, plan.stage("reduce").outcomes(accepted))
        if self._job.sinks[name]._stages_rows:
            from .._plan.write_specs import plan_table_writes

            settle_columns = self._publishers[name].settle_columns
            stated = None
            if name == MAIN and self._find_stated is not None:
                stated = self._find_stated(plan.stage("map").outcomes(accepted))
            yield from plan_table_writes(self._job, name, maps, reduces, plan.workers, settle_columns, stated)
            return
        store = files.store_of(self._publishers[name].staging)
        for output in maps + reduces:
            for path, size, folder in output.parts:
                if files.store_of(path) is store:
                    yield path, size, folder
                else:  # a cached part of an output that is in a bucket
                    yield WriteSpec(name, files=((path, size),))

    def stage_parts(self, accepted: Accepted, *, may_link: bool) -> None:
        """Give each finished output's parts to its publisher."""
        parts = self._parts_by_output(accepted)
        for task, name in enumerate(self._fragmented_outputs()):
            parts[name] = list(accepted["concatenate", task].payload_as(WritePayload).parts)
        for name in self._to_finish:
            self._publishers[name].take(parts[name], may_link)

    def publish(self, accepted: Accepted, *, may_link: bool) -> dict[str, list[str]]:
        """Commit all outputs together. Returns the paths of each."""
        self.stage_parts(accepted, may_link=may_link)
        return commit_outputs(self._publishers)


def commit_outputs(publishers: Mapping[str, Publisher]) -> dict[str, list[str]]:
    """Commit the parts that the publishers have taken, all together. Returns the paths of each."""
    with exits.uninterrupted():
        paths = _publish.publish(list(publishers.values()))
    return {name: paths[publisher] for name, publisher in publishers.items()}


def _written_to(name: str, outcomes: Sequence[Outcome]) -> list[TaskOutput]:
    return [output for outcome in outcomes for output in outcome.files.outputs if output.output == name]
