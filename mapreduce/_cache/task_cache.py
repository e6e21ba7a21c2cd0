"""One job's use of the store: recall the tasks that are still right, and keep those that it finishes.

A task's key is a digest of what is known ahead: its code, and its input or the maps that it reads. What showed
only as it ran, such as the files that it read, is in its entry, and is checked before that is used.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Any

from .._os import machine
from .._plan.job import MAIN, Job
from .._plan.messages import Accept, Command, Event, Finished, Revoke, Shard, Unobserved
from .._plan.outcomes import BoundariesPayload, MapPayload, Outcome, SchemaPayload, TaskKey
from .._plan.stages import Plan, Stage, is_sliced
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


class TaskCache:
    """Recalls one job's tasks from the store, and stores those that it finishes."""

    def __init__(
        self,
        known: CachedJob,
        job: Job,
        plan: Plan,
        bundle: Bundle,
        with_findings: Callable[[InputSplit, str], InputSplit],
        changes: Callable[[list[tuple[str, ...]]], list[str]],
        pool_seeds: set[int],
    ) -> None:
        """`pool_seeds` stand for the random generators as the Pool's `setup` got them."""
        self._seeds = bundle.loan.chance.seeds() | pool_seeds
        self._known, self._store, self._code = known, known.store, known.code
        self._job, self._plan, self._bundle, self._with_findings = job, plan, bundle, with_findings
        self._essence = cache(self._schema_identity)
        self._logs = DependencyLogs(self._store, changes, ignores_code=known.options.version is not None)
        self._map_clocks = self._logs.of_clocks(self._code.of_maps.survey.clock_readings())
        self._reduce_clocks = self._logs.of_clocks(self._code.of_reduces.survey.clock_readings())
        self._stored_keys: list[str] = []  # of the tasks that this job has finished
        self._inputs = InputDigests(self._store, (file for shard in plan.shards for file in self._files_of(shard)))
        self._entries: dict[TaskKey, CacheEntry] = {}  # of the tasks that count, where they are in the store
        self._keys: dict[TaskKey, str] = {}
        self._of_maps: str | None = None
        self._maps: dict[int, str] = {}  # an identity for each that counts
        self.reused = Counter[str]()  # by stage

    # Keys, and what else an entry needs.

    def _files_of(self, shard: Shard) -> list[input_digests.File]:
        return list(filter(None, (self._job.sources[piece.input]._input_file_version(piece) for piece in shard)))

    def _schema_identity(self, index: int, types: str) -> str:
        inference = self._job.sources[index]._schema_capability
        return types if inference is None else inference.identity(types)

    def _shard_of(self, stage: Stage, task: int) -> Shard:
        return () if stage.shards is None else stage.shards[stage.origin_of(task)]

    def _key(self, stage: Stage, task: int) -> str:
        job = self._job
        if stage.shards is None:
            self._of_maps = self._of_maps or text_digest([it for _, it in sorted(self._maps.items())])
            return text_digest(self._code.of_reduces.parts, self._of_maps, task, job.n_reducers)
        origin = stage.origin_of(task)
        if (stage.name, origin) not in self._keys:
            pieces = [self._piece(piece, stage.name) for piece in stage.shards[origin]]
            partitions = job.n_reducers if job.reduce is not None and job.partitioner != "range" else None
            shared = (self._code.of_maps.parts, partitions) if stage.name == "map" else self._code.for_surveys
            self._keys[stage.name, origin] = text_digest(stage.name, shared, pieces)
        return text_digest(self._keys[stage.name, origin], task - origin)

    def _piece(self, piece: InputSplit, stage: str) -> tuple[Any, ...]:
        job, source = self._job, self._job.sources[piece.input]
        file, name = source._input_file_version(piece), job.input_names[piece.input]
        read = (
            self._code.readings[piece.input],
            self._code.of_detail(source._split_identity(piece)),
            file and self._inputs.identities[file],
        )
        if stage != "map":
            return read
        named = isinstance(name, str) and (name, job.sides.index(name) if job.sides else 0)
        types = self._with_findings(piece, stage).types
        return *read, self._code.maps[piece.input], named, types and self._essence(piece.input, types)

    def _needs(self, stage: Stage, task: int, outcome: Outcome, facts: TaskFacts) -> dict[str, Any]:
        """As this job would meet them, each under the words for its change."""
        classes, chance = self._bundle.classes.classes, self._bundle.loan.chance
        cited, drawn = outcome.usage.classes_cited, set(outcome.usage.seeds_drawn)
        code = self._code.of_reduces if stage.shards is None else self._code.of_maps
        outputs = sorted({written.output for written in outcome.files.outputs} - {MAIN})
        return {
            "the random numbers that it drew": sorted(drawn & self._seeds) + [chance.turn] * bool(drawn),
            "its task's number": facts.knows_number and [task],
            "the place of its input": facts.knows_place and self._places(stage, task),
            "a class": [f"{cls.__module__} {cls.__qualname__}" for cls in classes[:cited]],
            "a sentinel": [self._bundle.classes.sentinel_number(sentinel) for sentinel in code.survey.sentinels],
            "a side output": [self._code.outputs.get(name) for name in outputs],
        }

    def _places(self, stage: Stage, task: int) -> list[list[int]]:
        return [[piece.input, piece.number] for piece in self._shard_of(stage, task)]

    # Recalling.

    def recall(self, stage: Stage) -> dict[int, Outcome]:
        if stage.name == "write":
            return {}
        stored = dict(self._stored(stage))
        self._logs.check(log for entry in stored.values() if entry for log in entry.logs)
        misses = {task: self._objection(stage, task, entry) for task, entry in stored.items()}
        hits = {task: entry for task, entry in stored.items() if entry and not misses[task]}
        skipping = {task: len(entry.outcome.skipped) for task, entry in hits.items()}
        if sum(skipping.values()) > self._job.skip_bad_records:
            misses |= {task: "`skip_bad_records` changed" for task, skips in skipping.items() if skips}
            hits = {task: entry for task, entry in hits.items() if not skipping[task]}
        found: dict[int, Outcome] = {}
        fetched = in_threads(lambda entry: entries.fetch(self._store, entry), hits.values(), machine.usable_cores())
        for (task, entry), outcome in zip(hits.items(), fetched, strict=True):
            if outcome is None:
                misses[task] = DAMAGED
                continue
            self._note(stage, task, entry)
            self.reused[stage.name] += 1
            found[task] = _moved(outcome, task, entry.places, self._places(stage, task))
        has_slices = any(is_sliced(self._shard_of(stage, task)) for task, miss in misses.items() if miss)
        self._known.explain(stage.name, self.reused, Counter(filter(None, misses.values())), has_slices)
        return found

    def _stored(self, stage: Stage) -> Iterator[tuple[int, CacheEntry | None]]:
        for origin in stage.planned:
            if not is_sliced(self._shard_of(stage, origin)):
                yield origin, entries.load(self._store, self._key(stage, origin))
                continue
            missing: list[int] = []
            for task in count(origin):
                entry = entries.load(self._store, self._key(stage, task))
                if entry is not None:
                    yield from ((gap, None) for gap in missing)
                    yield task, entry
                missing = [] if entry else [*missing, task]
                if (entry and not entry.outcome.has_next_slice) or len(missing) > min(
                    _LONGEST_GAP, 8 * self._plan.room
                ):
                    yield from ((gap, None) for gap in missing[:1])
                    break

    def _objection(self, stage: Stage, task: int, entry: CacheEntry | None) -> str:
        if entry is None:
            if self._store.get(self._key(stage, task) + TASK) is False:
                return DAMAGED
            piece = next(iter(self._shard_of(stage, task)), None)
            has_types = piece is not None and bool(self._with_findings(piece, stage.name).types)
            return self._known.why_unknown(
                stage.name, piece and piece.path and str(RecordLocation(piece.path)), has_types
            )
        needs = self._needs(stage, task, entry.outcome, entry.facts)
        changed = (f"{what} changed" for what in needs if needs[what] != entry.needs.get(what))
        return self._logs.objection(entry.logs) or next(changed, "")

    def _note(self, stage: Stage, task: int, entry: CacheEntry) -> None:
        self._entries[stage.name, task] = entry
        if stage.name == "map":
            self._maps[task], self._of_maps = entry.identity, None

    # Keeping.

    def observe(self, news: Event | Command) -> None:
        if isinstance(news, Finished):
            self._last_finished = news  # if it is accepted, that comes next
            reads = news.extra(NewReads)
            assert reads is not None
            self._logs.note(reads)
            for kind, reason, _ in reads.dependencies:
                if kind == UNOBSERVED:
                    self._known.note_unobserved(reason)
        elif isinstance(news, Unobserved):
            self._known.note_unobserved(news.reason)
        elif isinstance(news, Accept) and news.attempt.stage != "write":
            self._accept(self._plan.stage(news.attempt.stage), news.attempt.task, self._last_finished)
        elif isinstance(news, Revoke):
            if self._entries.pop(news, None) and news.stage == "map":  # one of its runs may be damaged
                entries.discard(self._store, self._key(self._plan.stage("map"), news.task))
            if news.stage == "map":
                del self._maps[news.task]
                self._of_maps = None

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
        lacks_bad_file = isinstance(outcome.payload, MapPayload) and outcome.payload.lacks_bad_file
        # What was skipped after its retries may do better tomorrow.
        may_mend = self._store.option == "cache" and self._job.retry_on and len(outcome.skipped)
        is_same = all(map(self._inputs.is_unchanged, self._files_of(self._shard_of(stage, task))))
        if self._known.is_kept and is_same and not lacks_bad_file and not may_mend:
            self._stored_keys.append(key := self._key(stage, task))
            self._note(stage, task, entries.save(self._store, key, entry))
        elif stage.name == "map":
            self._maps[task], self._of_maps = entry.identity, None

    def discard_new_tasks(self) -> None:
        """Remove what this job has stored."""
        for key in self._stored_keys:
            entries.discard(self._store, key)

    def uses(self) -> Iterator[str]:
        yield input_digests.NAME
        for (stage, task), entry in self._entries.items():
            yield self._key(self._plan.stage(stage), task) + TASK
            yield from entry.names()
        yield from self._logs.files_of(log for entry in self._entries.values() for log in entry.logs)


def _moved(outcome: Outcome, task: int, were: list[list[int]], are: list[list[int]]) -> Outcome:
    """With the numbers that its task and inputs have now."""
    places = {tuple(was): now for was, now in zip(were, are, strict=True)}
    indexes = {was[0]: now[0] for was, now in places.items()}
    payload = outcome.payload
    if isinstance(payload, SchemaPayload):
        payload = payload._replace(types=tuple((indexes[index], types) for index, types in payload.types))
    elif isinstance(payload, BoundariesPayload):
        effects = []
        for index, number, start, effect in payload.effects:
            new_index, new_number = places[index, number]
            effects.append((new_index, new_number, start, effect))
        payload = BoundariesPayload(tuple(effects))
    runs = tuple(run if run.task is None else run._replace(task=task) for run in outcome.files.runs)
    return outcome._replace(payload=payload, files=outcome.files._replace(runs=runs))
