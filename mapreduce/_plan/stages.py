"""A plan: stages that run one after another, each of tasks that can run at once."""

from collections.abc import Sequence
from typing import NamedTuple

from .job import Job
from .messages import Portion, Shard

_SAMPLES_PER_PARTITION = 200


class Stage(NamedTuple):
    name: str
    tasks: int
    at_once: int | None = None  # None for as many as there are workers
    shards: Sequence[Shard] | None = None  # one for each task; None where tasks read the runs of the stage before
    portions: Sequence[Portion] | None = None  # likewise, for the stage that writes tables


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
    def shards(self) -> Sequence[Shard]:
        return self.stage("map").shards or ()


def make_plan(
    job: Job,
    shards: Sequence[Shard],
    surveyed: Sequence[Shard],
    mappers: int | None,
    workers: int,
    memory: int,
    backups: bool,
) -> Plan:
    """`mappers` is the limit that the user set, and `workers` the most that the backend has."""
    stages = [Stage("survey", len(surveyed), mappers, tuple(surveyed))] if surveyed else []
    stages.append(Stage("map", len(shards), mappers, tuple(shards)))
    if job.reduce is not None:
        stages.append(Stage("reduce", job.n_reducers))
    at_once = min(workers, max(mappers or workers, job.n_reducers + backups))
    samples = max(4, _SAMPLES_PER_PARTITION * job.n_reducers // max(1, len(shards)))
    return Plan(tuple(stages), workers, at_once, max(1, memory // at_once), samples)
