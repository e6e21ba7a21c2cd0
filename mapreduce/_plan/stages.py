"""A plan: stages that run one after another, each of tasks that can run at once.

Some tasks appear while their stage runs. The slices of a file take the numbers that follow its own, for which room is
left.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .job import Job
from .messages import Shard, WriteSpec
from .outcomes import Accepted, Outcome

MAX_SLICES = 1_000_000
_SAMPLES_PER_PARTITION = 200


class Stage(NamedTuple):
    name: str
    tasks: int  # that are planned
    at_once: int | None = None  # None for as many as there are workers
    shards: Mapping[int, Shard] | None = None  # by task; None where tasks read the runs of the stage before
    write_specs: Sequence[WriteSpec] = ()  # of the write stage, once the stages before it are done

    @classmethod
    def of_shards(cls, name: str, shards: Sequence[Shard], at_once: int | None = None) -> "Stage":
        numbered, number = {}, 0
        for shard in shards:
            step = MAX_SLICES if is_sliced(shard) else 1
            numbered[number := number + -number % step] = shard
            number += step
        return cls(name, len(shards), at_once, numbered)

    @property
    def planned(self) -> Sequence[int]:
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
        return [accepted[self.name, task] for task in self.accepted_tasks(accepted)]


def is_sliced(shard: Shard) -> bool:
    return bool(shard) and shard[0].slicing is not None


class Plan(NamedTuple):
    stages: tuple[Stage, ...]
    room: int  # the workers that there are, or could be
    workers: int  # the most that will be busy at once
    memory: int  # for each of those
    samples_per_run: int  # for range partitioning

    def stage(self, name: str) -> Stage:
        """One that the plan lacks has no tasks."""
        return next((stage for stage in self.stages if stage.name == name), Stage(name, 0))

    @property
    def shards(self) -> list[Shard]:
        return list((self.stage("map").shards or {}).values())


def busiest(job: Job, mappers: int | None, workers: int, backups: bool) -> int:
    return min(workers, max(mappers or workers, job.n_reducers + backups))


def make_plan(
    job: Job,
    shards: Sequence[Shard],
    surveys: Mapping[str, Sequence[Shard]],
    mappers: int | None,
    workers: int,
    memory: int,
    backups: bool,
) -> Plan:
    """`mappers` is the limit that the user set, and `workers` the most that the backend has."""
    stages = [Stage.of_shards(name, own, mappers) for name, own in surveys.items() if own]
    stages.append(Stage.of_shards("map", shards, mappers))
    if job.reduce is not None:
        stages.append(Stage("reduce", job.n_reducers))
    if job.sinks:
        stages.append(Stage("write", 0))
    at_once = busiest(job, mappers, workers, backups)
    samples = max(4, _SAMPLES_PER_PARTITION * job.n_reducers // max(1, len(shards)))
    return Plan(tuple(stages), workers, at_once, max(1, memory // at_once), samples)
