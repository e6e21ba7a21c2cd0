"""The checked arguments of `run`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from .._backends.local import LocalWorkers
from .._plan.job import Job, Policy
from .._report.status import Status

if TYPE_CHECKING:
    from distributed import Client

    from .._serialize.bundling import Bundle


class PoolSetup(NamedTuple):
    """A Pool's `setup`, with its bundle and digest from when the Pool was made."""

    function: Callable[[], object]
    bundle: "Bundle"
    digest: str


class SharedPool(NamedTuple):
    """A Pool, as one job uses it."""

    owner: object  # the Pool itself, which would close if it were collected under the job
    workers: LocalWorkers
    setup: PoolSetup | None


class CacheOptions(NamedTuple):
    """The settings of a `Cache`."""

    directory: str
    size: int
    version: str | int | None


class Options(NamedTuple):
    """A job, and how it is to be run."""

    job: Job  # its n_reducers is 0 where that is to follow n_mappers
    policy: Policy
    n_mappers: int | None
    memory: int | None
    shard_size: int | None
    flush_interval: float | None
    tmp_dir: str | None
    resume: str | None
    cache: CacheOptions | None
    backend: "str | SharedPool | Client"
    progress: Callable[[Status], object] | bool | None
    report: str | None
    name: str | None
    depends_on: list[str] | None
    group_began: float | None = None  # as from `time.time()`, if the job is one of a pipeline's

    @property
    def stores_tasks(self) -> bool:
        """Whether finished tasks are kept for a later job."""
        return self.resume is not None or self.cache is not None

    @property
    def pool_setup(self) -> PoolSetup | None:
        return self.backend.setup if isinstance(self.backend, SharedPool) else None

    @property
    def has_backups(self) -> bool:
        return self.policy.backup_after is not None
