"""One `imap`'s use of the store: recall the results of items that it has had before, and keep the new ones.

The digest of the job's code is in the names of its journals, and a result's key is the digest of its item. More goes
into the key where the result may depend on more:

- Under a `seed`, the item's index, and the other items of its batch.
- For a result that drew random numbers, how many equal items came before it, so that those do not share one draw.
"""

import hashlib
import marshal
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .._encoding.class_table import ClassTable
from .._fs import files, names
from .._plan.chunks import Calls, Raised, Spilled, size_of_file
from .._plan.job import PerItem
from .._plan.messages import Command, Event, Finished, Returned, Unobserved
from .._plan.outcomes import ChunkReport
from ..errors import StorageError
from .cached_job import CachedJob
from .dependency_logs import DAMAGED, DependencyLogs
from .extras import NewReads
from .input_digests import NAME as INPUT_DIGESTS
from .input_digests import text_digest
from .item_digests import DIGEST_SIZE, ItemDigests
from .item_journal import Frame, JournalReader, JournalWriter
from .store import ITEMS
from .tracking.dependencies import UNOBSERVED

_MISSING = object()


class Recalled(NamedTuple):
    """Some items, divided into those whose results were in the store and the others."""

    hits: Calls
    results: list[Any]  # of the hits, packed
    size: int  # of those
    misses: Calls


class ItemCache:
    """Recalls one job's results from the store, and keeps the new ones."""

    def __init__(
        self,
        cached_job: CachedJob,
        per_item: PerItem,
        classes: ClassTable,
        *,
        changes: Callable[[list[tuple[str, ...]]], list[str]],
        seeds: set[int],
    ) -> None:
        """`seeds` stand for the caller's random generators, as the job's or the Pool's `setup` gets them."""
        self._cached_job, self._per_item, self._classes, self._seeds = cached_job, per_item, classes, seeds
        self._store = store = cached_job.store
        digests = cached_job.digests
        has_version = cached_job.options.version is not None
        self.digest_of = ItemDigests(code_by_name=has_version).of  # for the thread that reads the items
        self._logs = DependencyLogs(store, changes, ignores_code=has_version)
        self._clock_log = self._logs.add_clock_readings(digests.of_maps.scan.clock_readings())
        sentinels = [classes.sentinel_number(sentinel) for sentinel in digests.of_maps.scan.sentinels]
        code = text_digest(digests.of_maps.parts, digests.maps, sentinels, per_item.batch is None, per_item.seed)
        self._writer = JournalWriter(store, f"{code}-{int.from_bytes(os.urandom(8))}{ITEMS}")
        self._reader = JournalReader(store)
        self._stored: dict[bytes, tuple[Frame, int]] = {}  # by key: a frame, and a position in it
        self._miss_reasons: dict[bytes, str] = {}  # by key, of results that are stored and no longer hold
        self._load([name for name in store.names(ITEMS) if name.startswith(code)])
        self._occurrences: dict[bytes, int] = {}  # by an item's digest
        self._keys: dict[int, bytes] = {}  # of the misses that have no result yet, by their indexes
        self._unbatched = Calls((), []), list[bytes]()  # under a seed: items whose batch is not whole, and digests
        self._frames_used: set[int] = set()  # by their ids
        self._files_used = {self._writer.name}
        self._logs_used = {self._clock_log}
        self._size_fetched = 0  # by the current call of `recall`
        self._has_explained = False

    # Recalling.

    def _load(self, journals: list[str]) -> None:
        frames = [frame for journal in journals for frame in self._reader.frames(journal)]
        self._logs.check({log for frame in frames for log in frame.needs["logs"]})
        for frame in frames:
            reason = self._logs.miss_reason(frame.needs["logs"])
            if not reason and not self._seeds.issuperset(frame.needs["seeds"]):
                reason = "the random numbers that `setup` drew changed"
            if reason:
                self._miss_reasons.update(dict.fromkeys(frame.keys, reason))
            else:
                self._stored.update((key, (frame, position)) for position, key in enumerate(frame.keys))

    def recall(self, items: Calls, digests: list[bytes], *, is_last: bool) -> Recalled:
        """Look up the next items, which have these digests. Under a seed, those of an unfinished batch are put off."""
        group = 1  # so many items are hits or misses together
        if self._per_item.seed is not None and self._per_item.batch is not None:
            group = self._per_item.batch
            items, digests = self._whole_batches(items, digests, group, is_last=is_last)
        keys = self._keys_of(items.indexes, digests, group)
        self._size_fetched = 0
        results = list(map(self._fetch, keys))
        if group > 1:
            for start in range(0, len(results), group):
                if any(result is _MISSING for result in results[start : start + group]):
                    results[start : start + group] = [_MISSING] * len(results[start : start + group])
        missed = [position for position, result in enumerate(results) if result is _MISSING]
        if not missed:
            return Recalled(items, results, self._size_fetched, Calls((), []))
        self._explain([keys[position] for position in missed])
        self._keys.update((items.indexes[position], keys[position]) for position in missed)
        hit = [position for position, result in enumerate(results) if result is not _MISSING]
        misses = items.at(missed) if hit else items
        return Recalled(items.at(hit), [results[position] for position in hit], self._size_fetched, misses)

    def _whole_batches(
        self, items: Calls, digests: list[bytes], size: int, *, is_last: bool
    ) -> tuple[Calls, list[bytes]]:
        items, digests = self._unbatched[0].followed_by(items), self._unbatched[1] + digests
        count = len(digests) if is_last else len(digests) - len(digests) % size
        self._unbatched = items.at(range(count, len(digests))), digests[count:]
        return items.at(range(count)), digests[:count]

    def _keys_of(self, indexes: Sequence[int], digests: list[bytes], group: int) -> list[bytes]:
        """Return each item's longer key: a digest, and then its index or its number among equal items."""
        keys = []
        if self._per_item.seed is None:
            for item in digests:
                number = self._occurrences[item] = self._occurrences.get(item, 0) + 1
                keys.append(item + number.to_bytes(8))
            return keys
        for start in range(0, len(digests), group):
            together = hashlib.sha256(b"%d " % indexes[start] + b"".join(digests[start : start + group])).digest()
            keys += [together[:DIGEST_SIZE] + index.to_bytes(8) for index in indexes[start : start + group]]
        return keys

    def _fetch(self, key: bytes) -> Any:
        """Return the packed result under this key or its digest alone, or else `_MISSING`."""
        entry = self._stored.get(key) or self._stored.get(key[:DIGEST_SIZE])
        if entry is None:
            return _MISSING
        frame, position = entry
        if id(frame) not in self._frames_used:
            if frame.needs["classes"] != self._class_names(len(frame.needs["classes"])):
                self._miss_reasons[key] = "a class changed"
                return _MISSING
            self._frames_used.add(id(frame))
            self._files_used.add(frame.journal)
            self._logs_used.update(frame.needs["logs"])
        stored = self._reader.result(frame, position)
        result = _MISSING if stored is None else marshal.loads(stored)
        if type(result) is tuple:
            result = self._fetch_file(*result)
        if result is _MISSING:
            self._miss_reasons[key] = DAMAGED
        self._size_fetched += len(stored or b"")
        return result

    def _fetch_file(self, name: str, size: int, checksum: int) -> Any:
        location = names.spool(self._store.workplace)
        with suppress(OSError, StorageError):
            files.duplicate(self._store.path_of(name), location, "cache")
            if files.size_of(location) == size and files.checksum(location) == checksum:
                self._files_used.add(name)
                self._size_fetched += size_of_file(size)
                return Spilled(location)
        return _MISSING

    def _class_names(self, count: int) -> list[str]:
        return [f"{cls.__module__} {cls.__qualname__}" for cls in self._classes.classes[:count]]

    def _explain(self, keys: list[bytes]) -> None:
        """Say once why items that an earlier run had are redone."""
        if self._has_explained:
            return
        reasons = (self._miss_reasons.get(key) or self._miss_reasons.get(key[:DIGEST_SIZE]) for key in keys)
        reason = next(filter(None, reasons), "") or self._cached_job.changed_code("map")
        if reason:
            self._has_explained = True
            self._cached_job.explain_items(reason)

    # Keeping.

    def observe(self, message: Event | Command) -> None:
        """Follow the job, to store what its workers have read."""
        if isinstance(message, Unobserved):
            self._cached_job.note_unobserved(message.reason)
        elif isinstance(message, Finished | Returned) and (reads := _reads_in(message.extras)):
            self._logs.add(reads)
            for kind, reason, _ in reads.dependencies:
                if kind == UNOBSERVED:
                    self._cached_job.note_unobserved(reason)

    def keep(self, indexes: Sequence[int], results: list[Any], report: ChunkReport, extras: tuple[object, ...]) -> None:
        """Store the packed results of the items with these indexes, other than exceptions."""
        keys = list(map(self._keys.pop, indexes))
        reads = _reads_in(extras)
        if reads is None or not self._cached_job.stores_tasks:
            return
        key_size = None if report.seeds_drawn or self._per_item.seed is not None else DIGEST_SIZE
        kept = {key[:key_size]: result for key, result in zip(keys, results, strict=True) if type(result) is not Raised}
        if kept:
            needs = {
                "logs": [reads.log, self._clock_log],
                "seeds": sorted(self._seeds.intersection(report.setup_seeds)),
                "classes": self._class_names(report.classes_cited),
            }
            self._writer.append(needs, list(kept), list(map(self._stored_form, kept.values())))
            self._logs_used.add(reads.log)

    def _stored_form(self, result: Any) -> bytes:
        if type(result) is not Spilled:
            return marshal.dumps(result)
        name = f"{os.urandom(32).hex()}.result"
        with files.writing_to(self._store.directory, "cache"):
            files.duplicate(result.location, self._store.path_of(name), "cache")
            self._files_used.add(name)
            return marshal.dumps((name, files.size_of(result.location), files.checksum(result.location)))

    def discard_new_tasks(self) -> None:
        """Remove what this job has stored."""
        self._store.remove([self._writer.name])

    def uses(self) -> Iterator[str]:
        """Yield the names of the files in the store that a rerun of this job would need."""
        yield INPUT_DIGESTS
        yield from self._files_used
        yield from self._logs.files_of(self._logs_used)

    def close(self) -> None:
        self._reader.close()


def _reads_in(extras: tuple[object, ...]) -> NewReads | None:
    return next((extra for extra in extras if isinstance(extra, NewReads)), None)
