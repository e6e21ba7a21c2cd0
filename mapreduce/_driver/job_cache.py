"""A job's dealings with `cache` or `resume`, from its start to its end."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from .._backends.base import Backend
from .._cache import job_records
from .._cache.cached_job import CachedJob
from .._cache.declared import DeclaredFiles
from .._cache.keys import KeyOptions
from .._cache.store import CacheStore
from .._cache.task_cache import TaskCache
from .._fs import files
from .._plan.job import Job
from .._plan.stages import Plan
from .._serialize.bundling import Bundle
from ..errors import InputError, StorageError
from ..read._source import InputSplit
from .lifetime import Lifetime


class JobCache:
    """Opens the store for a job, and tidies it when the job ends."""

    keeper: TaskCache

    def __init__(
        self, lifetime: Lifetime, job: Job, wholes: Sequence[InputSplit], mappers: int, backend: Backend
    ) -> None:
        options = lifetime.options
        self._lifetime, self._backend, self._cache = lifetime, backend, options.cache
        self.store = (
            CacheStore(self._cache.directory, "cache") if self._cache else CacheStore(options.resume or "", "resume")
        )
        lifetime.cleanup.callback(self.store.release)
        lifetime.own(self.store.open)
        declared = self._declared_now()
        key_options = KeyOptions(
            option=self.store.option,
            in_caller=backend.in_caller,
            version=None if self._cache is None or self._cache.version is None else repr(self._cache.version),
            name=options.name,
            declared=declared.digest if declared else None,
            pool_setup=options.pool_setup and options.pool_setup.digest,
        )
        self.known = CachedJob(self.store, job, key_options, wholes, mappers, declared.by_path if declared else {})

    def _declared_now(self) -> DeclaredFiles | None:
        options = self._lifetime.options
        if options.depends_on is None:
            return None
        outputs = [files.absolute(sink.directory) for sink in options.job.sinks.values()]
        return DeclaredFiles(self.store, options.depends_on, [*outputs, *filter(None, [options.report])])

    def begin(
        self, job: Job, plan: Plan, bundle: Bundle, with_findings: Callable[[InputSplit, str], InputSplit]
    ) -> TaskCache:
        pool_setup = self._lifetime.options.pool_setup
        pool_seeds = pool_setup.bundle.loan.chance.seeds() if pool_setup else set()
        self.keeper = TaskCache(self.known, job, plan, bundle, with_findings, self._backend.changes, pool_seeds)
        if self._cache is not None:
            self._lifetime.before_cleanup.callback(self._trim, self._cache.size)
        if self._lifetime.options.depends_on:
            self._lifetime.before_cleanup.callback(self._check_declared)
        return self.keeper

    def _check_declared(self) -> None:
        """Discard the new tasks if a declared file changed under the job, since they may have read either version."""
        with suppress(InputError, StorageError):
            if (declared := self._declared_now()) and declared.digest == self.known.options.declared:
                return
        self.keeper.discard_new_tasks()

    def _trim(self, limit: int) -> None:
        with suppress(StorageError):  # a full disk is a reason to trim
            self.known.memo.save(self.store, self.keeper.uses())
        job_records.trim(self.store, limit, self.known.memo)

    def succeed(self) -> None:
        if self._cache is None:
            self._lifetime.cleanup.callback(self.store.demolish)
