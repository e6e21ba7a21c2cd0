"""Make a plan: stages that run one after another, each of tasks that can run at once.

Some tasks appear while their stage runs. The slices of a file take the numbers that follow its own, for which room is
left.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .job import Job
from .messages import Shard, WriteSpec
from .outcomes import Accepted, Outcome

# These are planned from the outcomes of the stages before them. The second joins the fragments of single files.
WRITE_STAGES = "write", "concatenate"
MAX_SLICES = 1_000_000
_SAMPLES_PER_PARTITION = 200


class Stage(NamedTuple):
    """Tasks of one kind: "boundaries", "schema", "map", "reduce", or one of `WRITE_STAGES`."""

    name: str
    tasks: int  # that are planned
    at_once: int | None = None  # None for as many as there are workers
    shards: Mapping[int, Shard] | None = None  # by task; None where tasks read the runs of the stage before
    write_specs: Sequence[WriteSpec] = ()  # of a write stage, once the stages before it are done

    @classmethod
    def of_shards(cls, name: str, shards: Sequence[Shard], at_once: int | None = None) -> "Stage":
        """Return a stage with a task for each shard. A sliced one's number is a multiple of MAX_SLICES."""
        numbered = {}
        number = 0
        for shard in shards:
            step = MAX_SLICES if is_sliced(shard) else 1
            number += -number % step
            numbered[number] = shard
            number += step
        return cls(name, len(shards), at_once, numbered)

    @property
    def planned(self) -> Sequence[int]:
        """The numbers of the tasks that are known before the stage runs."""
        return range(self.tasks) if self.shards is None else list(self.shards)

    def origin_of(self, task: int) -> int:
        """Return the planned task that this one belongs to: itself, or the first slice of its file."""
        if self.shards is None or task in self.shards:
            return task
        return task - task % MAX_SLICES

    def accepted_tasks(self, accepted: Accepted) -> list[int]:
        """Return the numbers of this stage's accepted tasks, in the order of the job's pairs."""
        return sorted(task for name, task in accepted if name == self.name)

    def outcomes(self, accepted: Accepted) -> list[Outcome]:
        """Return the outcomes of this stage's accepted tasks, in the order of the job's pairs."""
        return [accepted[self.name, task] for task in self.accepted_tasks(accepted)]


def is_sliced(shard: Shard) -> bool:
    """Return whether a shard is one file that a reader hands out in slices."""
    return bool(shard) and shard[0].slicing is not None


class Plan(NamedTuple):
    """A job's stages, and how its workers share the memory."""

    stages: tuple[Stage, ...]
    room: int  # the workers that there are, or could be
    workers: int  # the most that will be busy at once
    memory: int  # for each of those
    samples_per_run: int  # for range partitioning

    def stage(self, name: str) -> Stage:
        """Return a stage by name. One that the plan lacks has no tasks."""
        return next((stage for stage in self.stages if stage.name == name), Stage(name, 0))

    @property
    def shards(self) -> list[Shard]:
        """The inputs of the planned map tasks."""
        return list((self.stage("map").shards or {}).values())


def most_busy_workers(job: Job, mappers: int | None, workers: int, backups: bool) -> int:
    """Return the most workers that the job will keep busy at once."""
    reducers = job.n_reducers + 1 if backups else job.n_reducers
    return min(workers, max(mappers or workers, reducers))


def make_plan(
    job: Job,
    shards: Sequence[Shard],
    scans: Mapping[str, Sequence[Shard]],
    mappers: int | None,
    workers: int,
    memory: int,
    backups: bool,
) -> Plan:
    """Return a job's plan. `mappers` is the limit that the user set, and `workers` the most that the backend has."""
    stages = [Stage.of_shards(name, scan_shards, mappers) for name, scan_shards in scans.items() if scan_shards]
    stages.append(Stage.of_shards("map", shards, mappers))
    if job.reduce is not None:
        stages.append(Stage("reduce", job.n_reducers))
    if job.sinks:
        stages.append(Stage("write", 0))
    if any(sink._is_one_file for sink in job.sinks.values()):
        stages.append(Stage("concatenate", 0))
    at_once = most_busy_workers(job, mappers, workers, backups)
    samples = max(4, _SAMPLES_PER_PARTITION * job.n_reducers // max(1, len(shards)))
    return Plan(tuple(stages), workers, at_once, max(1, memory // at_once), samples)
