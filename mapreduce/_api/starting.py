"""From checked arguments to a job that is ready to run: its plan, its bundle, and workers to send them to."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from .._bundle import packing
from .._bundle.packing import Bundle
from .._coordinator.loop import Coordinator, Observer
from .._os import stdio
from .._plan import survey
from .._plan.job import Job, Workspace
from .._plan.messages import Accepted, BadFile
from .._plan.shards import plan_shards
from .._plan.stages import Plan, busiest, make_plan
from .._report.status import Tracker
from .._shuffle import loops
from .._store import files, names
from .._workers.base import Backend, Launch
from .._workers.pool import Processes
from ..errors import BadFileError, InputError
from ..read._source import Piece, Planning
from .lifetime import Lifetime
from .options import Options
from .pool import Pool

if TYPE_CHECKING:
    from .._cache.journal import Journal
    from ..write._publish import Publisher

_WORTH_A_WORKER = 1 << 20


class Ready(NamedTuple):
    job: Job
    plan: Plan
    bundle: Bundle
    backend: Backend
    coordinator: Coordinator
    publishers: "dict[str, Publisher]"
    journal: "Journal | None"
    resumed_tasks: int


def start(lifetime: Lifetime) -> Ready:
    options = lifetime.options
    if not loops.COMPILED:
        _say_once_that_it_is_slower()
    stdio.occupy_closed_streams()
    lifetime.use(backend := _connect(options))
    journal = _open_journal(lifetime)
    mappers = reducers = options.n_mappers or backend.size()
    workers = backend.most_workers(mappers)
    if journal is not None and options.n_mappers is None:  # the same call must go on, on any machine or cluster
        mappers, reducers = journal.earlier_sizes() or (mappers, reducers)
    job = options.job._replace(n_reducers=options.job.n_reducers or reducers)

    planning = Planning(lambda: names.spool(lifetime.scratch().path), journal is not None, follow=lifetime.follow)
    inputs = _survey(job, planning, bad_files := list[BadFile]())
    memory, backups = options.memory or backend.default_memory(), options.policy.backup_after is not None
    if journal is None and sum(whole.weight for whole in inputs) > mappers * _WORTH_A_WORKER:
        most = busiest(job, options.n_mappers, workers, backups)  # they start while the rest is planned
        backend.expect(min(mappers, most), most, lifetime.janitor, lifetime.scratch().local)
    followed = {pump.location for pump in lifetime.pumps}
    locations = [whole.location for whole in inputs if whole.location and whole.location not in followed]
    bundle = _bundle(job, backend, lifetime)
    publishers = _publishers(job, locations + _own_files(inputs), lifetime)
    shards = plan_shards(partial(_cut, job), inputs, mappers, options.shard_size, partial(_length_to_slice, job))
    if isinstance(job.input_names[0], str):  # a run then shows which input its values are from
        shards = [tuple(own) for shard in shards for _, own in groupby(shard, lambda it: job.input_names[it.input])]
    surveys = survey.shards_for(job, inputs, shards, min(mappers, workers))
    plan = make_plan(job, shards, surveys, options.n_mappers, workers, memory, backups)

    accepted = {} if journal is None else _recover(journal, job, plan, bundle, mappers, backend)
    runs_dir = lifetime.scratch().path if journal is None else journal.files_dir
    workspace = Workspace(
        runs_dir=runs_dir,
        staging={name: publisher.staging for name, publisher in publishers.items()},
        memory=plan.memory,
        flush_interval=options.flush_interval,
        samples_per_run=plan.samples_per_run,
        began=os.path.getmtime(lifetime.scratch().local),
        durable=journal is not None,
    )
    observers = _observers(lifetime, job, plan, accepted, journal)
    findings = survey.Findings(job, lambda name: plan.stage(name).outcomes(accepted))
    coordinator = Coordinator(plan.stages, options.policy, accepted, runs_dir, observers, findings.added_to)
    coordinator.scheduler.leave_out(bad_files)
    backend.open(
        Launch(
            job,
            bundle,
            workspace,
            plan.workers,
            plan.first_workers,
            locations,
            lifetime.scratch().local,
            lifetime.janitor,
        )
    )
    return Ready(job, plan, bundle, backend, coordinator, publishers, journal, len(accepted))


@cache
def _say_once_that_it_is_slower() -> None:
    warnings.warn(
        f"mapreduce is running its shuffle in plain Python, several times slower, because {loops.WHY_NOT_COMPILED}. "
        "Installing it again with a C compiler at hand builds the fast one.",
        RuntimeWarning,
        stacklevel=4,
    )


def _connect(options: Options) -> Backend:
    if isinstance(options.backend, Pool):
        return Processes(options.backend._workers)
    if options.backend == "processes":
        return Processes()
    if options.backend == "inline":
        from .._workers.inline import Inline

        return Inline()
    from .._workers.dask.backend import Dask

    return Dask(options.backend)


def _open_journal(lifetime: Lifetime) -> "Journal | None":
    if lifetime.options.resume is None:
        return None
    from .._cache.journal import Journal

    journal = Journal(lifetime.options.resume)
    lifetime.cleanup.callback(journal.release)
    return journal


def _bundle(job: Job, backend: Backend, lifetime: Lifetime) -> Bundle:
    if backend.in_caller:
        bundle = packing.survey(job)
        bundle.classes.growing = lifetime.options.resume is None
    else:
        bundle = packing.pack(
            job,
            lambda: files.NewFile(names.bundle(lifetime.scratch().local)),
            backend.is_lasting and lifetime.options.resume is None,
        )
    lifetime.settle = partial(bundle.loan.settle, ())
    return bundle


def _survey(job: Job, planning: Planning, bad_files: list[BadFile]) -> list[Piece]:
    wholes = []
    for index, source in enumerate(job.sources):
        if job.skip_bad_files:
            planning = planning._replace(pass_over=lambda *bad, index=index: bad_files.append(BadFile(index, *bad)))
        wholes += [whole._replace(number=number) for number, whole in enumerate(source._survey(index, planning))]
    return wholes


def _own_files(wholes: list[Piece]) -> list[str]:
    """Those that sources of the user's say they read."""
    named = (
        whole.detail.location if isinstance(whole.detail, Piece) else whole.path
        for whole in wholes
        if not whole.location
    )
    return [path for path in named if path and os.path.isfile(path)]


def _cut(job: Job, whole: Piece, shares: Sequence[float]) -> list[Piece]:
    try:
        return job.sources[whole.input]._cut(whole, shares)
    except BadFileError as error:
        if not job.skip_bad_files:
            raise InputError(str(error)) from None
        return [whole]  # and its task will find it bad


def _length_to_slice(job: Job, whole: Piece) -> int | None:
    with suppress(BadFileError):  # which `_cut` or its task will find too
        return job.sources[whole.input]._length_to_slice(whole)
    return None


def _publishers(job: Job, inputs: list[str], lifetime: Lifetime) -> "dict[str, Publisher]":
    if not job.sinks:
        return {}
    from ..write._publish import publisher_for

    return {name: publisher_for(sink, inputs, lifetime.own) for name, sink in job.sinks.items()}


def _recover(journal: "Journal", job: Job, plan: Plan, bundle: Bundle, mappers: int, backend: Backend) -> Accepted:
    from .._bundle.reads import NamedFiles
    from .._cache import fingerprint
    from .._cache.journal import Present

    named = NamedFiles()
    identity = fingerprint.of_job(job, bundle.classes.classes, plan.shards, not bundle.path, named.hear)
    present = Present(identity, job.skip_bad_records, bundle.loan.chance.seeds(), backend.changed, named.found)
    return journal.open(present, (mappers, job.n_reducers), plan)


def _observers(
    lifetime: Lifetime, job: Job, plan: Plan, accepted: Accepted, journal: "Journal | None"
) -> list[Observer]:
    size = sum(piece.weight for shard in plan.shards for piece in shard)
    lifetime.monitor.begin(Tracker(len(plan.shards), size, plan.stage("reduce").tasks, accepted))
    observers: list[Observer] = [] if journal is None else [journal.observe]
    observers.append(lifetime.monitor.observe)
    observers += [lambda news, pump=pump: pump.check() for pump in lifetime.pumps]
    if lifetime.history is not None:
        lifetime.history.begin(job, plan, accepted)
        observers.append(lifetime.history.observe)
    return observers
