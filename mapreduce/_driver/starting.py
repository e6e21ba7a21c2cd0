"""Make an opened job ready to run: its plan, its bundle, and workers to send them to."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from .._backends.base import Backend, Launch
from .._fs import files, names
from .._plan import survey_stages
from .._plan.job import Job, Workspace
from .._plan.messages import Accepted, Shard
from .._plan.shards import ShardingBasis, plan_shards
from .._plan.stages import Plan, make_plan
from .._report.status import StatusTracker
from .._serialize import bundling
from .._serialize.bundling import Bundle
from ..errors import BadFileError
from ..read._source import InputSplit
from .coordinator import Coordinator, Observer
from .lifetime import Lifetime
from .opening import Opened

if TYPE_CHECKING:
    from ..write._publish import Publisher
    from .job_cache import JobCache


class Ready(NamedTuple):
    job: Job
    plan: Plan
    bundle: Bundle
    backend: Backend
    coordinator: Coordinator
    publishers: "dict[str, Publisher]"
    keeping: "JobCache | None"


def start(lifetime: Lifetime, opened: Opened) -> Ready:
    options, (job, backend, mappers, inputs, bad_files, keeping) = lifetime.options, opened
    workers, backups = backend.most_workers(mappers), options.policy.backup_after is not None
    followed = {pump.location for pump in lifetime.pumps}
    locations = [whole.location for whole in inputs if whole.location and whole.location not in followed]
    bundle = _bundle(job, backend, lifetime, keeping.known.code.of_maps.survey.classes if keeping else ())
    publishers = _publishers(job, locations + _own_files(inputs), lifetime)
    shards = _shards(job, inputs, mappers, options.shard_size, keeping.known.memo.basis if keeping else None)
    surveys = survey_stages.shards_for(job, inputs, shards, None if keeping else min(mappers, workers))
    plan = make_plan(
        job, shards, surveys, options.n_mappers, workers, options.memory or backend.default_memory(), backups
    )

    workspace = Workspace(
        runs_dir=keeping.store.workplace if keeping else lifetime.scratch().path,
        staging={name: publisher.staging for name, publisher in publishers.items()},
        memory=plan.memory,
        flush_interval=options.flush_interval,
        samples_per_run=plan.samples_per_run,
        began=os.path.getmtime(lifetime.scratch().local),
        option=keeping.store.option if keeping else "tmp_dir",
        is_sampled=options.report is not None,
        declared=keeping.known.options.declared if keeping else None,
    )
    coordinator = _coordinator(lifetime, job, plan, bundle, workspace.runs_dir, keeping)
    coordinator.scheduler.leave_out(bad_files)
    backend.open(Launch(job, bundle, workspace, plan.workers, locations, lifetime.scratch().local, lifetime.janitor))
    return Ready(job, plan, bundle, backend, coordinator, publishers, keeping)


def _bundle(job: Job, backend: Backend, lifetime: Lifetime, first_classes: Sequence[type]) -> Bundle:
    if backend.in_caller:
        bundle = bundling.survey(job, first_classes)
        bundle.classes.growing = not lifetime.options.keeps
    else:
        pool_classes: Sequence[type] | None = () if backend.is_lasting else None
        if pool_setup := lifetime.options.pool_setup:
            pool_classes = pool_setup.bundle.classes_in_order
        bundle = bundling.pack(
            job, lambda: files.NewFile(names.bundle(lifetime.scratch().local)), first_classes, pool_classes
        )
    lifetime.settle = partial(bundle.loan.settle, ())
    return bundle


def _own_files(wholes: list[InputSplit]) -> list[str]:
    """Those that sources of the user's say they read."""
    named = (
        whole.detail.location if isinstance(whole.detail, InputSplit) else whole.path
        for whole in wholes
        if not whole.location
    )
    return [path for path in named if path and os.path.isfile(path)]


def _shards(
    job: Job, wholes: list[InputSplit], mappers: int, size: int | None, basis: ShardingBasis | None
) -> list[Shard]:
    cut, length_to_slice = partial(_cut, job), partial(_length_to_slice, job)
    shards = plan_shards(cut, wholes, mappers, size, length_to_slice, basis, waits=job.is_concurrent)
    if not isinstance(job.input_names[0], str):
        return shards
    # A run then shows which input its values are from.
    return [tuple(own) for shard in shards for _, own in groupby(shard, lambda it: job.input_names[it.input])]


def _cut(job: Job, whole: InputSplit, shares: Sequence[float]) -> list[InputSplit]:
    splitting = job.sources[whole.input]._split_capability
    try:
        return [whole] if splitting is None else splitting.split(whole, shares)
    except BadFileError as error:
        if not job.skip_bad_files:
            raise error.fatal() from None
        return [whole]  # and its task will find it bad


def _length_to_slice(job: Job, whole: InputSplit) -> int | None:
    slicing = job.sources[whole.input]._slice_capability
    with suppress(BadFileError):  # which `_cut` or its task will find too
        return None if slicing is None else slicing.text_length(whole)
    return None


def _publishers(job: Job, inputs: list[str], lifetime: Lifetime) -> "dict[str, Publisher]":
    if not job.sinks:
        return {}
    from ..write._publish import publisher_for

    return {name: publisher_for(sink, inputs, lifetime.own) for name, sink in job.sinks.items()}


def _coordinator(
    lifetime: Lifetime, job: Job, plan: Plan, bundle: Bundle, runs_dir: str, keeping: "JobCache | None"
) -> Coordinator:
    size, accepted = sum(piece.weight for shard in plan.shards for piece in shard), Accepted()
    with_findings = survey_stages.Findings(job, lambda name: plan.stage(name).outcomes(accepted)).added_to
    keeper = keeping and keeping.begin(job, plan, bundle, with_findings)
    lifetime.monitor.begin(StatusTracker(len(plan.shards), size, plan.stage("reduce").tasks))
    observers: list[Observer] = [keeper.observe] if keeper else []
    observers.append(lifetime.monitor.observe)
    observers += [lambda news, pump=pump: pump.check() for pump in lifetime.pumps]
    if lifetime.history is not None:
        lifetime.history.begin(job, plan, accepted, keeping.known.explanations if keeping else [])
        observers.append(lifetime.history.observe)
    recall = keeper.recall if keeper else lambda stage: {}
    return Coordinator(plan.stages, lifetime.options.policy, accepted, runs_dir, observers, with_findings, recall)
