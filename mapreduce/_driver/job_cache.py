"""Connect a job to its `cache` or `resume` directory, from the job's start to its end."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from .._backends.base import Backend
from .._cache import job_records
from .._cache.cached_job import CachedJob
from .._cache.declared import DeclaredFiles
from .._cache.keys import KeyOptions
from .._cache.store import CacheStore
from .._cache.task_cache import TaskCache
from .._encoding.class_table import ClassTable
from .._fs import files
from .._plan.job import Job, PerItem
from .._plan.stages import Plan
from .._serialize.bundling import Bundle
from ..errors import InputError, StorageError
from ..read._source import InputSplit
from .options import Options
from .resources import JobResources

if TYPE_CHECKING:
    from .._cache.item_cache import ItemCache


class JobCache:
    """Opens the store for a job, tells the planner what earlier runs decided, and tidies the store afterwards."""

    def __init__(
        self, options: Options, resources: JobResources, inputs: Sequence[InputSplit], mappers: int, backend: Backend
    ) -> None:
        self._options, self._resources, self._backend = options, resources, backend
        if options.cache is not None:
            self.store = CacheStore(options.cache.directory, "cache")
        else:
            self.store = CacheStore(options.resume or "", "resume")
        resources.after_removal.callback(self.store.release)
        resources.add_directory(self.store.open)
        declared = self._declared_now()
        self.declared_digest = declared.digest if declared else None
        version = options.cache.version if options.cache else None
        key_options = KeyOptions(
            option=self.store.option,
            in_caller=backend.in_caller,
            version=None if version is None else repr(version),
            name=options.name,
            declared=self.declared_digest,
            pool_setup=options.pool_setup.digest if options.pool_setup else None,
        )
        declared_files = declared.by_path if declared else {}
        self._job = CachedJob(
            self.store, options.job, key_options, inputs, mappers, declared_files, group_began=options.group_began
        )
        self.partitions = self._job.partitions
        self.sharding_basis = self._job.record.basis
        self.map_classes = self._job.digests.of_maps.scan.classes
        self.miss_reasons = self._job.explanations  # which grows as stages begin

    def _declared_now(self) -> DeclaredFiles | None:
        options = self._options
        if options.depends_on is None:
            return None
        outputs = [files.absolute(sink.directory) for sink in options.job.sinks.values()]
        if options.report is not None:
            outputs.append(options.report)
        return DeclaredFiles(self.store, options.depends_on, outputs)

    def begin(
        self, job: Job, plan: Plan, bundle: Bundle, with_findings: Callable[[InputSplit, str], InputSplit]
    ) -> TaskCache:
        """Return the object that recalls and stores the planned job's tasks."""
        self._tasks = TaskCache(
            self._job,
            job,
            plan,
            bundle,
            with_findings=with_findings,
            changes=self._backend.changes,
            pool_seeds=self._pool_seeds(),
        )
        self._tidy_afterwards(self._tasks)
        return self._tasks

    def begin_items(self, per_item: PerItem, bundle: Bundle, classes: ClassTable) -> "ItemCache":
        """Return the object that recalls and stores the results of `imap`, which are encoded with these classes."""
        from .._cache.item_cache import ItemCache

        seeds = bundle.caller_rngs.rng_seeds.seeds() | self._pool_seeds()
        items = ItemCache(self._job, per_item, classes, changes=self._backend.changes, seeds=seeds)
        self._resources.before_removal.callback(items.close)
        self._tidy_afterwards(items)
        return items

    def _pool_seeds(self) -> set[int]:
        setup = self._options.pool_setup
        return setup.bundle.caller_rngs.rng_seeds.seeds() if setup else set()

    def _tidy_afterwards(self, work: "TaskCache | ItemCache") -> None:
        options = self._options
        if options.cache is not None:
            self._resources.before_removal.callback(self._trim, work, options.cache.size)
        if options.depends_on:
            self._resources.before_removal.callback(self._check_declared, work)

    @property
    def reused_tasks(self) -> int:
        """How many map and reduce tasks came from the store."""
        return self._tasks.reused["map"] + self._tasks.reused["reduce"]

    def note_success(self) -> None:
        """Have resume state removed, since there is nothing left to resume."""
        if self._options.cache is None:
            self._resources.after_removal.callback(self.store.demolish)

    def _check_declared(self, work: "TaskCache | ItemCache") -> None:
        """Discard the new tasks if a declared file changed under the job, since they may have read either version."""
        with suppress(InputError, StorageError):
            declared = self._declared_now()
            if declared is not None and declared.digest == self.declared_digest:
                return
        work.discard_new_tasks()

    def _trim(self, work: "TaskCache | ItemCache", limit: int) -> None:
        with suppress(StorageError):  # a full disk is a reason to trim
            self._job.record.save(self.store, work.uses())
        job_records.trim(self.store, limit, self._job.record)
