"""The first steps of a job: find its inputs, and start workers, which load while the caller plans the rest."""

import warnings
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from .._api.options import Options
from .._api.pool import Pool
from .._backends.base import Backend
from .._backends.local import ProcessBackend
from .._fs import names
from .._native import loops
from .._os import stdio
from .._plan.job import Job
from .._plan.messages import BadFile
from .._plan.stages import busiest
from ..read._source import InputSplit, Planning
from .lifetime import Lifetime

if TYPE_CHECKING:
    from .job_cache import JobCache

_WORTH_A_WORKER = 1 << 20


class Opened(NamedTuple):
    job: Job
    backend: Backend
    mappers: int
    inputs: list[InputSplit]
    bad_files: list[BadFile]
    keeping: "JobCache | None"


def open_job(lifetime: Lifetime) -> Opened:
    options = lifetime.options
    if not loops.COMPILED:
        _say_once_that_it_is_slower()
    stdio.occupy_closed_streams()
    lifetime.use(backend := _connect(options))
    mappers = options.n_mappers or backend.size()
    workers, backups = backend.most_workers(mappers), options.policy.backup_after is not None
    # A pipe is known again by all of its content, which must be there first.
    planning = Planning(lambda: names.spool(lifetime.scratch().path), follow=None if options.keeps else lifetime.follow)
    inputs = _survey(options.job, planning, bad_files := list[BadFile]())
    keeping = _keeping(lifetime, inputs, mappers, backend)
    job = options.job._replace(n_reducers=keeping.known.partitions if keeping else options.job.n_reducers or mappers)
    if keeping is None and sum(whole.weight for whole in inputs) > mappers * _WORTH_A_WORKER:
        most = busiest(job, options.n_mappers, workers, backups)
        backend.expect(min(mappers, most), most, lifetime.janitor)
    return Opened(job, backend, mappers, inputs, bad_files, keeping)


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
        return ProcessBackend(options.backend._workers)
    if options.backend == "processes":
        return ProcessBackend()
    if options.backend == "inline":
        from .._backends.inline import InlineBackend

        return InlineBackend()
    from .._backends.dask.backend import DaskBackend

    return DaskBackend(options.backend)


def _keeping(lifetime: Lifetime, wholes: list[InputSplit], mappers: int, backend: Backend) -> "JobCache | None":
    if not lifetime.options.keeps:
        return None
    from .job_cache import JobCache

    return JobCache(lifetime, lifetime.options.job, wholes, mappers, backend)


def _survey(job: Job, planning: Planning, bad_files: list[BadFile]) -> list[InputSplit]:
    wholes = []
    for index, source in enumerate(job.sources):
        if job.skip_bad_files:
            planning = planning._replace(skip_file=lambda *bad, index=index: bad_files.append(BadFile(index, *bad)))
        wholes += [
            whole._replace(number=number) for number, whole in enumerate(source._list_input_files(index, planning))
        ]
    return wholes
