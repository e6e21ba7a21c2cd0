"""What the store remembers of each job: how it was cut, what it was made of, and what it last used."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._plan.shards import ShardingBasis
from .input_digests import text_digest
from .store import JOB, TASK, CacheStore

_SAMPLED_NAMES, _MOST_JOBS = 64, 200


class JobRecord(NamedTuple):
    name: str
    label: str  # for people
    identity: str  # what tells it from other jobs, whatever is edited
    parts: dict[str, dict[str, str]]  # the digests of its code, by stage
    maps: str  # the digest of its first map
    inputs: list[str]  # a sample of their names' digests
    basis: ShardingBasis
    partitions: int | None  # that it had by default
    ran: float
    was_kept: bool = True  # its tasks were stored

    def save(self, store: CacheStore, uses: Iterable[str] | None) -> None:
        store.put(self.name + JOB, self._replace(ran=time.time())._asdict())
        if uses is not None:  # apart, since every job reads every memo
            store.put(f"{self.name}-0{JOB}", sorted(uses))

    def save_details(self, store: CacheStore, details: dict[str, dict[str, str]]) -> None:
        """Store the digests of single functions, globals and files, by which the next run names what changed."""
        store.put(f"{self.name}-1{JOB}", details)

    def details(self, store: CacheStore) -> dict[str, dict[str, str]]:
        return store.get(f"{self.name}-1{JOB}") or {}

    def records(self) -> list[str]:
        return [self.name + JOB, f"{self.name}-0{JOB}", f"{self.name}-1{JOB}"]

    def uses(self, store: CacheStore) -> list[str]:
        return [*self.records(), *(store.get(f"{self.name}-0{JOB}") or ())]


def memos(store: CacheStore) -> list[JobRecord]:
    """The latest first."""
    records = filter(None, (store.get(name) for name in store.names(JOB) if "-" not in name))
    return sorted(
        (JobRecord(**it | {"basis": ShardingBasis(*it["basis"])}) for it in records), key=lambda memo: -memo.ran
    )


def recognise(
    store: CacheStore,
    label: str,
    identity: str,
    parts: dict[str, dict[str, str]],
    maps: str,
    paths: Iterable[str],
    basis: ShardingBasis,
) -> tuple[JobRecord, JobRecord | None]:
    """Return this job's memo, and that of its last run.

    It takes the cuts of an earlier job with the same map and some of the same inputs, so that they can share tasks.
    """
    names = {text_digest(path)[:12] for path in paths}
    memo = JobRecord(
        os.urandom(32).hex(), label, identity, parts, maps, sorted(names)[:_SAMPLED_NAMES], basis, None, 0.0
    )
    related = [earlier for earlier in memos(store) if names.intersection(earlier.inputs)]
    same_maps = [earlier for earlier in related if earlier.maps == maps and earlier.basis.suits(basis)]
    last_run = next((earlier for earlier in same_maps + related if earlier.identity == identity), None)
    if last_run is not None and last_run in same_maps:
        return memo._replace(name=last_run.name, basis=last_run.basis, partitions=last_run.partitions), last_run
    if same_maps:
        return memo._replace(basis=same_maps[0].basis, partitions=same_maps[0].partitions), last_run
    return memo, last_run


def trim(store: CacheStore, limit: int, own: JobRecord) -> None:
    """Remove what no job used in its last run, oldest first, and then the jobs that ran longest ago, but for `own`."""
    items, known = store.items(), memos(store)
    excess = sum(item.size for item in items) - limit
    doomed = [name for memo in known[_MOST_JOBS:] for name in memo.records()]
    if excess > 0:
        last_used = {name: memo.ran for memo in reversed(known) for name in memo.uses(store)}
        spared = set(own.uses(store))
        for item in sorted(items, key=lambda item: (last_used.get(item.name, 0), item.written)):
            if excess > 0 and item.name not in spared:
                doomed.append(item.name)
                excess -= item.size
    store.remove(doomed)


class Usage(NamedTuple):
    """A job's share of a cache. Jobs may have tasks in common."""

    job: str | None  # None for what no job used in its last run
    last_run: float | None  # as from time.time()
    tasks: int
    bytes: int


def usage(store: CacheStore) -> Iterator[Usage]:
    sizes = {item.name: item.size for item in store.items()}
    unused = set(sizes)

    def counted(names: Iterable[str]) -> tuple[int, int]:
        present = sizes.keys() & set(names)
        return sum(name.endswith(TASK) for name in present), sum(map(sizes.__getitem__, present))

    by_job = defaultdict[str, list[JobRecord]](list)  # an edit leaves the memo of the earlier code, for a way back
    for memo in memos(store):
        by_job[memo.identity].append(memo)
    for versions in by_job.values():
        uses = [name for memo in versions for name in memo.uses(store)]
        unused.difference_update(uses)
        yield Usage(versions[0].label, versions[0].ran, *counted(uses))
    if (rest := counted(unused))[0]:
        yield Usage(None, None, *rest)
