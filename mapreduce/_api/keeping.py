"""A job's dealings with `cache` or `resume`, from its start to its end."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from .._bundle.packing import Bundle
from .._cache import jobs
from .._cache.keeper import Keeper
from .._cache.recognition import Recognition
from .._cache.store import Store
from .._plan.job import Job
from .._plan.stages import Plan
from .._workers.base import Backend
from ..errors import StorageError
from ..read._source import Piece
from .lifetime import Lifetime


class Keeping:
    keeper: Keeper

    def __init__(self, lifetime: Lifetime, job: Job, wholes: Sequence[Piece], mappers: int, backend: Backend) -> None:
        self._lifetime, self._backend, self._cache = lifetime, backend, lifetime.options.cache
        self.store = (
            Store(self._cache.directory, "cache") if self._cache else Store(lifetime.options.resume or "", "resume")
        )
        lifetime.cleanup.callback(self.store.release)
        lifetime.own(self.store.open)
        self.known = Recognition(self.store, job, wholes, mappers, backend.in_caller)

    def begin(self, job: Job, plan: Plan, bundle: Bundle, with_findings: Callable[[Piece, str], Piece]) -> Keeper:
        self.keeper = Keeper(self.known, job, plan, bundle, with_findings, self._backend.changes)
        if self._cache is not None:
            self._lifetime.before_cleanup.callback(self._trim, self._cache.size)
        return self.keeper

    def _trim(self, limit: int) -> None:
        with suppress(StorageError):  # a full disk is a reason to trim
            self.known.memo.save(self.store, self.keeper.uses())
        jobs.trim(self.store, limit, self.known.memo)

    def succeed(self) -> None:
        if self._cache is None:
            self._lifetime.cleanup.callback(self.store.demolish)
