"""What the store remembers of each job: how it was sharded, what it was made of, and what it last used."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._plan.shards import ShardingBasis
from .input_digests import text_digest
from .store import ITEMS, JOB, TASK, CacheStore

_SAMPLED_INPUTS = 64
_MOST_JOBS = 200
_MOST_SIZE_RATIO = 8


class JobRecord(NamedTuple):
    """One version of a job. Its uses and details are in files of their own, since every job reads every record."""

    name: str  # in the store
    label: str  # for people
    identity: str  # what tells it from other jobs, whatever is edited
    parts: dict[str, dict[str, str]]  # the digests of its code, by stage
    maps: str  # the digest of its first map
    inputs: list[str]  # a sample of their names' digests
    basis: ShardingBasis
    partitions: int | None = None  # that it had by default
    ran: float = 0.0
    was_kept: bool = True  # its tasks were stored

    @property
    def _uses_file(self) -> str:
        return f"{self.name}-0{JOB}"

    @property
    def _details_file(self) -> str:
        return f"{self.name}-1{JOB}"

    def save(self, store: CacheStore, uses: Iterable[str] | None) -> None:
        """Store the record as of now, and the names of the files that the job has used if they are given."""
        store.put(self.name + JOB, self._replace(ran=time.time())._asdict())
        if uses is not None:
            store.put(self._uses_file, sorted(uses))

    def save_details(self, store: CacheStore, details: dict[str, dict[str, str]]) -> None:
        """Store the digests of single functions, globals and files, by which the next run names what changed."""
        store.put(self._details_file, details)

    def details(self, store: CacheStore) -> dict[str, dict[str, str]]:
        """Return what `save_details` stored."""
        return store.get(self._details_file) or {}

    def files(self) -> list[str]:
        """Return the names of the record's own files in the store."""
        return [self.name + JOB, self._uses_file, self._details_file]

    def uses(self, store: CacheStore) -> list[str]:
        """Return the names of all the files that the job's last run used."""
        return [*self.files(), *(store.get(self._uses_file) or ())]


def _all_records(store: CacheStore) -> list[JobRecord]:
    """Return the record of every job, the latest first."""
    records = []
    for name in store.names(JOB):
        if "-" not in name and (fields := store.get(name)):
            records.append(JobRecord(**fields | {"basis": ShardingBasis(*fields["basis"])}))
    return sorted(records, key=lambda record: -record.ran)


def find_or_make(
    store: CacheStore,
    *,
    label: str,
    identity: str,
    parts: dict[str, dict[str, str]],
    maps: str,
    paths: Iterable[str],
    has_files: bool,
    basis: ShardingBasis,
    group_began: float | None,
) -> tuple[JobRecord, JobRecord | None]:
    """Return this job's record, and that of its last run if it has had one.

    It takes the sharding of an earlier job with the same map and some of the same inputs, so that they can share tasks.
    A job that has run since `group_began` is another job of the same pipeline, however much it looks like this one.
    """
    inputs = {text_digest(path)[:12] for path in paths}
    record = JobRecord(os.urandom(32).hex(), label, identity, parts, maps, sorted(inputs)[:_SAMPLED_INPUTS], basis)
    related = [earlier for earlier in _all_records(store) if inputs.intersection(earlier.inputs)]
    if group_began is not None and not has_files:
        related = _of_like_size(related, basis)
    same_maps = [earlier for earlier in related if earlier.maps == maps and earlier.basis.suits(basis)]
    namesakes = [earlier for earlier in same_maps + related if earlier.identity == identity]
    if group_began is not None:
        namesakes = [earlier for earlier in namesakes if not group_began <= earlier.ran <= time.time()]
    last_run = namesakes[0] if namesakes else None
    if last_run is not None and last_run in same_maps:
        return record._replace(name=last_run.name, basis=last_run.basis, partitions=last_run.partitions), last_run
    if same_maps:
        return record._replace(basis=same_maps[0].basis, partitions=same_maps[0].partitions), last_run
    return record, last_run


def _of_like_size(records: list[JobRecord], basis: ShardingBasis) -> list[JobRecord]:
    """Return the records whose input was about as large as this one, the closest first.

    Nothing else tells apart the jobs of a pipeline that have the same steps, and read the rows of earlier jobs.
    """
    alike = [record for record in records if record.basis.size_ratio(basis) <= _MOST_SIZE_RATIO]
    return sorted(alike, key=lambda record: record.basis.size_ratio(basis))


def trim(store: CacheStore, limit: int, current: JobRecord) -> None:
    """Bring the store within `limit` bytes, sparing what the current job uses.

    First goes what no job used in its last run, oldest first, and then the jobs that ran longest ago.
    """
    stored_files = store.stored_files()
    records = _all_records(store)
    excess = sum(file.size for file in stored_files) - limit
    to_remove = [name for record in records[_MOST_JOBS:] for name in record.files()]
    if excess > 0:
        last_used = {name: record.ran for record in reversed(records) for name in record.uses(store)}
        spared = set(current.uses(store))
        for file in sorted(stored_files, key=lambda file: (last_used.get(file.name, 0), file.written)):
            if excess > 0 and file.name not in spared:
                to_remove.append(file.name)
                excess -= file.size
    store.remove(to_remove)


class Usage(NamedTuple):
    """One job's share of a cache: a row of `Cache.usage()`. Jobs may have tasks in common.

    Attributes:
        job: The job's name. It is None for the work that no job used in its last run.
        last_run: When the job last ran, as from `time.time()`. It is None if `job` is.
        tasks: How many of its tasks are cached.
        bytes: The disk space that they take.
    """

    job: str | None
    last_run: float | None
    tasks: int
    bytes: int


def usage(store: CacheStore) -> Iterator[Usage]:
    """Yield each job's share of the store, the latest first, and then what no job uses."""
    sizes = {file.name: file.size for file in store.stored_files()}
    unused = set(sizes)

    def tasks_and_bytes(names: Iterable[str]) -> tuple[int, int]:
        present = sizes.keys() & set(names)
        return sum(name.endswith((TASK, ITEMS)) for name in present), sum(sizes[name] for name in present)

    by_job = defaultdict[str, list[JobRecord]](list)  # an edit leaves the record of the earlier code, for a way back
    for record in _all_records(store):
        by_job[record.identity].append(record)
    for versions in by_job.values():
        uses = [name for record in versions for name in record.uses(store)]
        unused.difference_update(uses)
        yield Usage(versions[0].label, versions[0].ran, *tasks_and_bytes(uses))
    tasks, size = tasks_and_bytes(unused)
    if tasks:
        yield Usage(None, None, tasks, size)
