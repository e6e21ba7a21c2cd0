"""Save and load one finished task in the store: a record, and the files that it names."""

import os
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any, NamedTuple

from .._encoding.runfile import Run
from .._fs import files, names
from .._plan.outcomes import (
    BoundariesPayload,
    BundleUsage,
    HeavyKey,
    MapPayload,
    Outcome,
    Payload,
    ReducePayload,
    SchemaPayload,
    TaskFiles,
    TaskOutput,
)
from .._plan.packed_rows import PackedRows
from ..errors import StorageError
from .extras import TaskFacts
from .store import TASK, CacheStore


class CacheEntry(NamedTuple):
    """A stored task."""

    identity: str  # random, since the same task need not give the same pairs twice
    outcome: Outcome  # its files go by their names in the store
    facts: TaskFacts
    needs: dict[str, Any]  # of a job that would reuse it, beyond its key
    logs: list[str]
    places: list[list[int]]  # the numbers of each split's input and file

    def names(self) -> list[str]:
        """Return the names of its files in the store."""
        return [name for name, _ in self.outcome.files.sizes()]


def save(store: CacheStore, key: str, entry: CacheEntry) -> CacheEntry:
    """Store an entry whose files are in the job's directory. Returns it with the names that they have in the store."""
    earlier = load(store, key)
    job_checksums = dict(entry.facts.checksums)
    stored_names, checksums = {}, []
    for number, (path, _) in enumerate(entry.outcome.files.sizes()):
        name = stored_names[path] = f"{entry.identity}-{number}{os.path.splitext(path)[1]}"
        files.duplicate(path, store.path_of(name), store.option)
        if os.path.basename(path) in job_checksums:
            checksums.append((name, job_checksums[os.path.basename(path)]))
    outcome = entry.outcome._replace(files=entry.outcome.files.renamed(stored_names.__getitem__))
    entry = entry._replace(outcome=outcome, facts=entry.facts._replace(checksums=tuple(checksums)))
    store.put(key + TASK, entry._asdict() | {"outcome": _outcome_to_json(outcome)})
    if earlier is not None:
        store.remove(earlier.names())
    return entry


def load(store: CacheStore, key: str) -> CacheEntry | None:
    """Return the entry with this key, or None if it is missing or damaged."""
    fields = store.get(key + TASK)
    if not fields:
        return None
    fields |= {"outcome": _outcome_from_json(fields["outcome"]), "facts": TaskFacts(*fields["facts"])}
    return CacheEntry(**fields)


def discard(store: CacheStore, key: str) -> None:
    """Remove an entry and its files."""
    if entry := load(store, key):
        store.remove([key + TASK, *entry.names()])


def fetch(store: CacheStore, entry: CacheEntry) -> Outcome | None:
    """Link an entry's files into the job's directory. Returns None unless they are whole.

    A map's runs are checked later, as they are read.
    """
    checksums = dict(entry.facts.checksums)
    paths: dict[str, str] = {}
    with suppress(OSError, StorageError):
        for name, size in entry.outcome.files.sizes():
            path = paths[name] = names.join(store.workplace, names.unique("reused-") + os.path.splitext(name)[1])
            files.duplicate(store.path_of(name), path, store.option)
            if files.size_of(path) != size or (name in checksums and files.checksum(path) != checksums[name]):
                return None
        return entry.outcome._replace(files=entry.outcome.files.renamed(paths.__getitem__))
    return None


def _outcome_to_json(outcome: Outcome) -> dict[str, Any]:
    return outcome._asdict() | {
        "payload": _payload_to_json(outcome.payload),
        "counters": _rows_to_json(outcome.counters),
    }


def _outcome_from_json(fields: dict[str, Any]) -> Outcome:
    runs, outputs, prints = fields["files"]
    task_outputs = []
    for output in map(TaskOutput._make, outputs):
        task_outputs.append(output._replace(staged_runs=tuple(map(Run._make, output.staged_runs))))
    return Outcome(**fields)._replace(
        payload=_payload_from_json(fields["payload"]),
        files=TaskFiles(tuple(map(Run._make, runs)), tuple(task_outputs), prints),
        counters=_rows_from_json(fields["counters"]),
        usage=BundleUsage._make(fields["usage"]),
    )


def _payload_to_json(payload: Payload) -> dict[str, Any]:
    if isinstance(payload, MapPayload):
        samples = [(key.hex(), size) for key, size in payload.key_samples]
        return {"map": payload._asdict() | {"skipped": _rows_to_json(payload.skipped), "key_samples": samples}}
    kinds = {ReducePayload: "reduce", SchemaPayload: "schema", BoundariesPayload: "boundaries"}
    return {kinds[type(payload)]: payload._asdict()}


def _payload_from_json(tagged: dict[str, Any]) -> Payload:
    ((kind, fields),) = tagged.items()
    if kind == "map":
        samples = tuple((bytes.fromhex(key), size) for key, size in fields["key_samples"])
        return MapPayload(**fields)._replace(skipped=_rows_from_json(fields["skipped"]), key_samples=samples)
    if kind == "reduce":
        return ReducePayload(**fields)._replace(heavy_keys=tuple(map(HeavyKey._make, fields["heavy_keys"])))
    return SchemaPayload(**fields) if kind == "schema" else BoundariesPayload(**fields)


def _rows_to_json(rows: PackedRows) -> list[tuple[int, str]]:
    return [(count, b64encode(chunk).decode()) for count, chunk in rows.chunks]


def _rows_from_json(chunks: list[tuple[int, str]]) -> PackedRows:
    return PackedRows.of_chunks((count, b64decode(text)) for count, text in chunks)
