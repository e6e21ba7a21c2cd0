"""Plan the last stage, which makes each output's parts from what maps and reduces wrote, and publish those parts."""

from collections.abc import Iterator, Sequence

from .._fs import files
from .._os.cleanup import exits
from .._plan.job import Job
from .._plan.messages import WriteSpec
from .._plan.outcomes import Accepted, Outcome, Part, TaskOutput, WritePayload
from .._plan.stages import Plan
from ..write import _publish
from .resources import JobResources


class OutputWriter:
    """The outputs of one job. Making it checks each of them, so that a job is refused before any work."""

    def __init__(self, job: Job, input_locations: list[str], resources: JobResources) -> None:
        self._job = job
        self._publishers = {
            name: _publish.publisher_for(sink, input_locations, resources.add_directory)
            for name, sink in job.sinks.items()
        }
        # For each output, in its order: parts that are finished, and write tasks that will each give some.
        self._steps: dict[str, list[WriteSpec | Part]] = {}

    def staging_directories(self) -> dict[str, str]:
        """Return the hidden directory in which each output's parts wait for the commit."""
        return {name: publisher.staging for name, publisher in self._publishers.items()}

    def plan_writes(self, plan: Plan, accepted: Accepted) -> list[WriteSpec]:
        """Return the tasks of the write stage, once all maps and reduces are done."""
        self._steps = {name: list(self._steps_of(name, plan, accepted)) for name in self._publishers}
        return [step for steps in self._steps.values() for step in steps if isinstance(step, WriteSpec)]

    def _steps_of(self, name: str, plan: Plan, accepted: Accepted) -> Iterator[WriteSpec | Part]:
        maps = _written_to(name, plan.stage("map").outcomes(accepted))
        reduces = _written_to(name, plan.stage("reduce").outcomes(accepted))
        if self._job.sinks[name]._stages_rows:
            from .._plan.write_specs import plan_table_writes

            settle_columns = self._publishers[name].settle_columns
            yield from plan_table_writes(self._job, name, maps, reduces, plan.workers, settle_columns)
            return
        store = files.store_of(self._publishers[name].staging)
        for output in maps + reduces:
            for path, size, folder in output.parts:
                if files.store_of(path) is store:
                    yield path, size, folder
                else:  # a cached part of an output that is in a bucket
                    yield WriteSpec(name, copy=(path, size))

    def publish(self, write_outcomes: Sequence[Outcome], *, may_link: bool) -> dict[str, list[str]]:
        """Commit all outputs together. Returns the paths of each."""
        outcomes = iter(write_outcomes)
        for name, publisher in self._publishers.items():
            parts: list[Part] = []
            for step in self._steps[name]:
                if isinstance(step, WriteSpec):
                    parts += next(outcomes).payload_as(WritePayload).parts
                else:
                    parts.append(step)
            publisher.take(parts, may_link)
        with exits.uninterrupted():
            paths = _publish.publish(list(self._publishers.values()))
        return {name: paths[publisher] for name, publisher in self._publishers.items()}


def _written_to(name: str, outcomes: Sequence[Outcome]) -> list[TaskOutput]:
    return [output for outcome in outcomes for output in outcome.files.outputs if output.output == name]
