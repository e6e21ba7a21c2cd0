"""A finished task in the store: a record, and the files that it names."""

import os
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any, NamedTuple

from .._encoding.runfile import Run
from .._fs import files, names
from .._plan.messages import HeavyKey, Outcome, TaskOutput
from .._plan.packed_rows import PackedRows
from ..errors import StorageError
from .store import TASK, CacheStore


class CacheEntry(NamedTuple):
    identity: str  # random, since the same task need not give the same pairs twice
    outcome: Outcome  # its files go by their names in the store
    needs: dict[str, Any]  # of a job that would reuse it, beyond its key
    logs: list[str]
    places: list[list[int]]  # the numbers of each piece's input and file

    def names(self) -> list[str]:
        return [name for name, _ in self.outcome.files()]


def save(store: CacheStore, key: str, entry: CacheEntry) -> CacheEntry:
    """Takes one whose files are the job's, and returns it as it is stored."""
    earlier, stored_names = load(store, key), {}
    job_checksums, checksums = dict(entry.outcome.checksums), []
    for number, (path, _) in enumerate(entry.outcome.files()):
        stored_names[path] = name = f"{entry.identity}-{number}{os.path.splitext(path)[1]}"
        files.duplicate(path, store.path_of(name), store.option)
        if os.path.basename(path) in job_checksums:
            checksums.append((name, job_checksums[os.path.basename(path)]))
    outcome = entry.outcome.with_files(stored_names.__getitem__)._replace(checksums=tuple(checksums))
    entry = entry._replace(outcome=outcome)
    store.put(key + TASK, entry._asdict() | {"outcome": _to_json(outcome)})
    store.remove(earlier.names() if earlier else ())
    return entry


def load(store: CacheStore, key: str) -> CacheEntry | None:
    fields = store.get(key + TASK)
    return CacheEntry(**fields | {"outcome": _from_json(fields["outcome"])}) if fields else None


def discard(store: CacheStore, key: str) -> None:
    if entry := load(store, key):
        store.remove([key + TASK, *entry.names()])


def fetch(store: CacheStore, entry: CacheEntry) -> Outcome | None:
    """Link an entry's files into the job's directory. Returns None unless they are whole.

    A map's runs are checked later, as they are read.
    """
    checksums, paths = dict(entry.outcome.checksums), dict[str, str]()
    with suppress(OSError, StorageError):
        for name, size in entry.outcome.files():
            paths[name] = path = names.join(store.workplace, names.unique("reused-") + os.path.splitext(name)[1])
            files.duplicate(store.path_of(name), path, store.option)
            if files.size_of(path) != size or (name in checksums and files.checksum(path) != checksums[name]):
                return None
        return entry.outcome.with_files(paths.__getitem__)
    return None


def _to_json(outcome: Outcome) -> dict[str, Any]:
    fields = outcome._replace(reads=(), spent=())._asdict()
    for name in ("counters", "skipped"):
        fields[name] = [(rows, b64encode(chunk).decode()) for rows, chunk in fields[name].chunks]
    return fields | {
        "samples": [(key.hex(), size) for key, size in outcome.samples],
    }


def _rows(chunks: list[Any]) -> PackedRows:
    return PackedRows.of_chunks((rows, b64decode(text)) for rows, text in chunks)


def _from_json(fields: dict[str, Any]) -> Outcome:
    outcome = Outcome(**fields)
    return outcome._replace(
        runs=tuple(Run(*run) for run in outcome.runs),
        written=tuple(TaskOutput(*written) for written in outcome.written),
        counters=_rows(fields["counters"]),
        skipped=_rows(fields["skipped"]),
        heavy_keys=tuple(HeavyKey(*key) for key in outcome.heavy_keys),
        samples=tuple((bytes.fromhex(key), size) for key, size in fields["samples"]),
    ).with_files(str)
