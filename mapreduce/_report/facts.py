"""Say what is true of a job, so that the report offers only the cures that fit it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from .._compression import compressors
from .._plan.job import Job
from .._plan.stages import Plan
from ..read._head import Head

EntryPoint = Literal["run", "Dataset", "imap"]
Trait = Literal[
    # Where it runs.
    "new workers",  # they are started for this job, or for this pipeline
    "pool",
    "inline",
    "spare workers",  # the backend has room for more than `n_mappers` or `n_workers`
    # Its options.
    "setup",
    "shard_size",
    "concurrent",  # by `concurrency`, or by an async function
    "seed",
    "batches",
    "ordered",
    "partitioner",  # the user's own function
    "many partitions",
    # Its input and output.
    "table rows",  # it reads CSV or Parquet, and not through `read.columns`
    "first rows",  # it needs only the start of its input
    "compressed input",
    "slow input compression",
    "slow output compression",
    # Its shuffle.
    "reduce function",  # the user's function gets the values of each key: a `reduce`, or `map_groups`
    "folds",  # values are combined on the map side
    "sorted values",
    "join",
    "broadcastable join",
    "row steps",  # a Dataset step, such as `map`, makes an object of each row
    # What was seen while it ran.
    "queued records",  # there were more records than its workers could have running at once
    "single emits",  # it calls `emit`, and neither `emit_keys` nor `emit_many`
    "held results",  # so many of imap's results waited for an earlier one that it paused
    "started late",  # of a straggler
    "foldable values",  # keys repeat often within a map, and their values are not compact already
    "several keys",  # of a partition
]

_SLOW_COMPRESSIONS = ("gzip", "bz2", "xz")
_MANY_PARTITIONS_PER_WORKER = 4


class Facts(NamedTuple):
    """All that the choice of a cure may depend on."""

    entry_point: EntryPoint
    traits: frozenset[Trait] = frozenset()
    calls_at_once: int = 1  # in one worker

    def with_traits(self, *traits: Trait) -> "Facts":
        """Return these facts with more traits."""
        return self._replace(traits=self.traits.union(traits))


def with_plan(facts: Facts, job: Job, plan: Plan) -> Facts:
    """Return the facts that are known before a job is planned, together with those of its plan."""
    traits = [trait for trait, holds in _traits(job, plan) if holds]
    return facts.with_traits(*traits)._replace(calls_at_once=job.calls_at_once)


def _traits(job: Job, plan: Plan) -> Iterator[tuple[Trait, bool]]:
    yield "spare workers", (plan.stage("map").at_once or plan.room) < plan.room
    yield "setup", job.setup is not None
    yield "concurrent", job.is_concurrent
    if job.per_item is not None:
        yield "seed", job.per_item.seed is not None
        yield "batches", (job.per_item.batch or 1) > 1
        return

    yield "partitioner", callable(job.partitioner)
    yield "many partitions", job.n_reducers >= _MANY_PARTITIONS_PER_WORKER * plan.workers
    yield "reduce function", callable(job.reduce) and not job.join_inputs
    yield "folds", job.combine is not None or job.aggregates is not None or job.reduce in (min, max)
    yield "sorted values", bool(job.sort_values)
    yield "join", bool(job.join_inputs)

    yield "table rows", all(source._arrow_capability is not None for source in job.sources)
    yield "first rows", job.pair_limit is not None or any(isinstance(source, Head) for source in job.sources)
    read = {compressors.by_name(split.path) for shard in plan.shards for split in shard if split.path}
    yield "slow input compression", not read.isdisjoint(_SLOW_COMPRESSIONS)
    written = {compressors.by_name(name) for sink in job.sinks.values() for name in (sink.name, sink.directory)}
    yield "slow output compression", not written.isdisjoint(_SLOW_COMPRESSIONS)
