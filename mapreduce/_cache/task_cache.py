"""One job's use of the store: recall the tasks that are still right, and store those that it finishes.

A task's key is a digest of what is known ahead: its code, and its input or the maps that it reads. What showed
only as it ran, such as the files that it read, is in its entry, and is checked before that is used.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count

from .._os import machine
from .._plan.job import MAIN, Job
from .._plan.messages import Accept, Command, Event, Finished, Revoke, Shard, Unobserved
from .._plan.outcomes import BoundariesPayload, MapPayload, Outcome, SchemaPayload, TaskKey
from .._plan.stages import WRITE_STAGES, Plan, Stage, is_sliced
from .._serialize.bundling import Bundle
from .._threads import in_threads
from ..read._location import RecordLocation
from ..read._source import InputSplit
from . import entries, input_digests
from .cached_job import CachedJob
from .dependency_logs import DAMAGED, DependencyLogs
from .entries import CacheEntry
from .extras import NewReads, TaskFacts
from .input_digests import InputDigests, text_digest
from .store import TASK
from .tracking.dependencies import UNOBSERVED

_LONGEST_GAP = 1000  # among the slices that an unfinished job left
_FEW_FILES, _FEW_BYTES = 32, 1 << 20  # for which threads would cost more than they save


class TaskCache:
    """Recalls one job's tasks from the store, and stores those that it finishes."""

    def __init__(
        self,
        cached_job: CachedJob,
        job: Job,
        plan: Plan,
        bundle: Bundle,
        *,
        with_findings: Callable[[InputSplit, str], InputSplit],
        changes: Callable[[list[tuple[str, ...]]], list[str]],
        pool_seeds: set[int],
    ) -> None:
        """`pool_seeds` stand for the random generators as the Pool's `setup` got them."""
        self._cached_job = cached_job
        self._store = cached_job.store
        self._digests = cached_job.digests
        self._job = job
        self._plan = plan
        self._bundle = bundle
        self._with_findings = with_findings
        self._seeds = bundle.caller_rngs.rng_seeds.seeds() | pool_seeds
        self._schema_identity = cache(self._make_schema_identity)
        self._logs = DependencyLogs(self._store, changes, ignores_code=cached_job.options.version is not None)
        self._map_clocks = self._logs.add_clock_readings(self._digests.of_maps.scan.clock_readings())
        self._reduce_clocks = self._logs.add_clock_readings(self._digests.of_reduces.scan.clock_readings())
        self._inputs = InputDigests(self._store, (file for shard in plan.shards for file in self._files_of(shard)))
        self._new_keys: list[str] = []  # of the tasks that this job has stored
        self._entries: dict[TaskKey, CacheEntry] = {}  # of the accepted tasks that are in the store
        self._shard_keys: dict[TaskKey, str] = {}  # of planned tasks, and so shared by the slices of a file
        self._map_identities: dict[int, str] = {}  # of the accepted maps
        self._maps_digest: str | None = None  # of those identities
        self.reused = Counter[str]()  # by stage

    # Keys, and what else an entry needs.

    def _key(self, stage: Stage, task: int) -> str:
        """Return the name under which a task is stored."""
        job = self._job
        if stage.shards is None:
            if self._maps_digest is None:
                self._maps_digest = text_digest([identity for _, identity in sorted(self._map_identities.items())])
            return text_digest(self._digests.of_reduces.parts, self._maps_digest, task, job.n_reducers)
        origin = stage.origin_of(task)
        if (stage.name, origin) not in self._shard_keys:
            splits = [self._split_key(split, stage.name) for split in stage.shards[origin]]
            partitions = job.n_reducers if job.reduce is not None and job.partitioner != "range" else None
            shared = (self._digests.of_maps.parts, partitions) if stage.name == "map" else self._digests.of_scans
            self._shard_keys[stage.name, origin] = text_digest(stage.name, shared, splits)
        return text_digest(self._shard_keys[stage.name, origin], task - origin)

    def _split_key(self, split: InputSplit, stage: str) -> tuple[object, ...]:
        """Return one split's part of a key: how and what it reads, and for a map also the function and schema."""
        job = self._job
        source = job.sources[split.input]
        file = source._input_file_version(split)
        reading = (
            self._digests.readings[split.input],
            self._digests.of_split(source._split_identity(split)),
            self._inputs.identities[file] if file else None,
        )
        if stage != "map":
            return reading
        name = job.input_names[split.input]
        named_input = None  # an input's mere index is no part of the key
        if isinstance(name, str):
            named_input = name, job.join_inputs.index(name) if job.join_inputs else 0
        types = self._with_findings(split, stage).types
        schema = self._schema_identity(split.input, types) if types else ""
        return *reading, self._digests.maps[split.input], named_input, schema

    def _make_schema_identity(self, index: int, types: str) -> str:
        inference = self._job.sources[index]._schema_capability
        return types if inference is None else inference.identity(types)

    def _needs(self, stage: Stage, task: int, outcome: Outcome, facts: TaskFacts) -> dict[str, object]:
        """Return this job's values of what a task turned out to depend on, each under the words for a message."""
        classes = self._bundle.classes
        digests = self._digests.of_reduces if stage.shards is None else self._digests.of_maps
        random_numbers = []
        if outcome.usage.seeds_drawn:
            random_numbers = [
                *sorted(self._seeds.intersection(outcome.usage.seeds_drawn)),
                self._bundle.caller_rngs.rng_seeds.turn,
            ]
        side_outputs = sorted({written.output for written in outcome.files.outputs} - {MAIN})
        return {
            "the random numbers that it drew": random_numbers,
            "its task's number": task if facts.knows_number else None,
            "the place of its input": self._places(stage, task) if facts.knows_place else None,
            "a class": [
                f"{cls.__module__} {cls.__qualname__}" for cls in classes.classes[: outcome.usage.classes_cited]
            ],
            "a sentinel": [classes.sentinel_number(sentinel) for sentinel in digests.scan.sentinels],
            "a side output": [self._digests.outputs.get(name) for name in side_outputs],
        }

    def _places(self, stage: Stage, task: int) -> list[list[int]]:
        return [[split.input, split.number] for split in _shard_of(stage, task)]

    def _files_of(self, shard: Shard) -> list[input_digests.File]:
        return list(filter(None, (self._job.sources[split.input]._input_file_version(split) for split in shard)))

    # Recalling.

    def recall(self, stage: Stage) -> dict[int, Outcome]:
        """Return the outcomes of the stage's tasks that need not run, and tell the user why the others must."""
        if stage.name in WRITE_STAGES:
            return {}
        stored = dict(self._load_entries(stage))
        self._logs.check(log for entry in stored.values() if entry for log in entry.logs)
        misses = {task: self._miss_reason(stage, task, entry) for task, entry in stored.items()}
        hits = {task: entry for task, entry in stored.items() if entry and not misses[task]}
        skips = {task: len(entry.outcome.skipped) for task, entry in hits.items()}
        if sum(skips.values()) > self._job.skip_bad_records:
            misses |= {task: "`skip_bad_records` changed" for task in hits if skips[task]}
            hits = {task: entry for task, entry in hits.items() if not skips[task]}
        outcomes: dict[int, Outcome] = {}
        for (task, entry), outcome in zip(hits.items(), self._fetch(list(hits.values())), strict=True):
            if outcome is None:
                misses[task] = DAMAGED
                continue
            self._entries[stage.name, task] = entry
            self._note_identity(stage, task, entry)
            self.reused[stage.name] += 1
            outcomes[task] = _renumbered(outcome, task, entry.places, self._places(stage, task))
        has_slices = any(is_sliced(_shard_of(stage, task)) for task, miss in misses.items() if miss)
        self._cached_job.explain(stage.name, self.reused, Counter(filter(None, misses.values())), has_slices)
        return outcomes

    def _load_entries(self, stage: Stage) -> Iterator[tuple[int, CacheEntry | None]]:
        for origin in stage.planned:
            if is_sliced(_shard_of(stage, origin)):
                yield from self._load_slice_entries(stage, origin)
            else:
                yield origin, entries.load(self._store, self._key(stage, origin))

    def _load_slice_entries(self, stage: Stage, origin: int) -> Iterator[tuple[int, CacheEntry | None]]:
        """Yield the entries of a file's slices, of which nobody knows the number, up to the last or a long gap."""
        longest_gap = min(_LONGEST_GAP, 8 * self._plan.room)
        gap: list[int] = []
        for task in count(origin):
            entry = entries.load(self._store, self._key(stage, task))
            if entry is None:
                gap.append(task)
                if len(gap) > longest_gap:
                    yield gap[0], None
                    return
                continue
            for missing in gap:
                yield missing, None
            gap.clear()
            yield task, entry
            if not entry.outcome.has_next_slice:
                return

    def _fetch(self, hits: list[CacheEntry]) -> Iterator[Outcome | None]:
        sizes = [size for entry in hits for _, size in entry.outcome.files.sizes()]
        is_little = len(sizes) <= _FEW_FILES and sum(sizes) <= _FEW_BYTES
        threads = 0 if is_little else machine.usable_cores()
        yield from in_threads(lambda entry: entries.fetch(self._store, entry), hits, threads)

    def _miss_reason(self, stage: Stage, task: int, entry: CacheEntry | None) -> str:
        """Return why a task must run, or an empty string if its entry is still right."""
        if entry is not None:
            needs = self._needs(stage, task, entry.outcome, entry.facts)
            changed = (f"{what} changed" for what in needs if needs[what] != entry.needs.get(what))
            return self._logs.miss_reason(entry.logs) or next(changed, "")
        if self._store.get(self._key(stage, task) + TASK) is False:
            return DAMAGED
        path, has_types = None, False
        if shard := _shard_of(stage, task):
            path = str(RecordLocation(shard[0].path)) if shard[0].path else None
            has_types = bool(self._with_findings(shard[0], stage.name).types)
        return self._cached_job.why_not_stored(stage.name, path, has_types)

    def _note_identity(self, stage: Stage, task: int, entry: CacheEntry) -> None:
        """Note which result of a map was accepted, since the reduces' keys are made from those."""
        if stage.name == "map":
            self._map_identities[task] = entry.identity
            self._maps_digest = None

    # Storing.

    def observe(self, message: Event | Command) -> None:
        """Follow the job, to store each task that is accepted and discard each that is revoked."""
        if isinstance(message, Finished):
            self._last_finished = message  # if it is accepted, that comes next
            reads = message.extra(NewReads)
            assert reads is not None
            self._logs.add(reads)
            for kind, reason, _ in reads.dependencies:
                if kind == UNOBSERVED:
                    self._cached_job.note_unobserved(reason)
        elif isinstance(message, Unobserved):
            self._cached_job.note_unobserved(message.reason)
        elif isinstance(message, Accept) and message.attempt.stage not in WRITE_STAGES:
            self._accept(self._plan.stage(message.attempt.stage), message.attempt.task, self._last_finished)
        elif isinstance(message, Revoke):
            self._revoke(message.stage, message.task)

    def _accept(self, stage: Stage, task: int, finished: Finished) -> None:
        outcome, reads, facts = finished.outcome, finished.extra(NewReads), finished.extra(TaskFacts)
        assert reads is not None and facts is not None
        entry = CacheEntry(
            identity=os.urandom(32).hex(),
            outcome=outcome,
            facts=facts,
            needs=self._needs(stage, task, outcome, facts),
            logs=[reads.log, self._reduce_clocks if stage.shards is None else self._map_clocks],
            places=self._places(stage, task),
        )
        if self._may_store(stage, task, outcome):
            key = self._key(stage, task)
            self._new_keys.append(key)
            self._entries[stage.name, task] = entries.save(self._store, key, entry)
        self._note_identity(stage, task, entry)

    def _may_store(self, stage: Stage, task: int, outcome: Outcome) -> bool:
        if not self._cached_job.stores_tasks:
            return False
        if isinstance(payload := outcome.payload, MapPayload):
            if payload.lacks_bad_file:
                return False
            if payload.has_transient_skip and self._store.option == "cache":
                return False  # what was skipped after its retries may do better tomorrow
        return all(map(self._inputs.is_unchanged, self._files_of(_shard_of(stage, task))))

    def _revoke(self, stage: str, task: int) -> None:
        entry = self._entries.pop((stage, task), None)
        if stage == "map":
            if entry is not None:  # one of its runs may be damaged
                entries.discard(self._store, self._key(self._plan.stage("map"), task))
            del self._map_identities[task]
            self._maps_digest = None

    def discard_new_tasks(self) -> None:
        """Remove what this job has stored."""
        for key in self._new_keys:
            entries.discard(self._store, key)

    def uses(self) -> Iterator[str]:
        """Yield the names of the files in the store that a rerun of this job would need."""
        yield input_digests.NAME
        for (stage, task), entry in self._entries.items():
            yield self._key(self._plan.stage(stage), task) + TASK
            yield from entry.names()
        yield from self._logs.files_of(log for entry in self._entries.values() for log in entry.logs)


def _shard_of(stage: Stage, task: int) -> Shard:
    return () if stage.shards is None else stage.shards[stage.origin_of(task)]


def _renumbered(outcome: Outcome, task: int, old_places: list[list[int]], new_places: list[list[int]]) -> Outcome:
    """Return a stored outcome with the numbers that its task, inputs and files have in this job."""
    places = {tuple(old): new for old, new in zip(old_places, new_places, strict=True)}
    indexes = {old[0]: new[0] for old, new in places.items()}
    payload = outcome.payload
    if isinstance(payload, SchemaPayload):
        payload = payload._replace(types=tuple((indexes[index], types) for index, types in payload.types))
    elif isinstance(payload, BoundariesPayload):
        scans = []
        for index, number, start, transitions in payload.transitions:
            new_index, new_number = places[index, number]
            scans.append((new_index, new_number, start, transitions))
        payload = BoundariesPayload(tuple(scans))
    runs = tuple(run if run.task is None else run._replace(task=task) for run in outcome.files.runs)
    return outcome._replace(payload=payload, files=outcome.files._replace(runs=runs))
