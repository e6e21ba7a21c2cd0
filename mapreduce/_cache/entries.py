"""A finished task in the store: a record, and the files that it names."""

import os
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from .._plan.messages import HeavyKey, Outcome, Written
from .._plan.rows import Rows
from .._shuffle.runfile import Run
from .._store import files, names
from ..errors import StorageError
from .store import TASK, Store


class Entry(NamedTuple):
    identity: str  # random, since the same task need not give the same pairs twice
    outcomes: list[Outcome]  # several for a partition that tasks shared. Their files go by their names in the store
    needs: dict[str, Any]  # of a job that would reuse it, beyond its key
    logs: list[str]
    places: list[list[int]]  # the numbers of each piece's input and file

    def names(self) -> list[str]:
        return [name for outcome in self.outcomes for name, _ in outcome.files()]


def save(store: Store, key: str, entry: Entry) -> Entry:
    """Takes one whose files are the job's, and returns it as it is stored."""
    numbers, earlier = count(), load(store, key)

    def kept(outcome: Outcome) -> Outcome:
        checksums, renamed = dict(outcome.checksums), {}
        for path, _ in outcome.files():
            renamed[path] = f"{entry.identity}-{next(numbers)}{os.path.splitext(path)[1]}"
            files.duplicate(path, store.path_of(renamed[path]), store.option)
        known = ((name, checksums.get(os.path.basename(path))) for path, name in renamed.items())
        return outcome.with_files(renamed.__getitem__)._replace(
            checksums=tuple((name, it) for name, it in known if it is not None)
        )

    entry = entry._replace(outcomes=list(map(kept, entry.outcomes)))
    store.put(key + TASK, entry._replace(outcomes=list(map(_to_json, entry.outcomes)))._asdict())  # type: ignore[arg-type]
    store.remove(earlier.names() if earlier else ())
    return entry


def load(store: Store, key: str) -> Entry | None:
    fields = store.get(key + TASK)
    return Entry(**fields | {"outcomes": list(map(_from_json, fields["outcomes"]))}) if fields else None


def discard(store: Store, key: str) -> None:
    if entry := load(store, key):
        store.remove([key + TASK, *entry.names()])


def fetch(store: Store, entry: Entry) -> Sequence[Outcome] | None:
    """With files of the job's own. None unless they are whole; a map's runs are checked as they are read."""
    found, own = [], dict[str, str]()
    with suppress(OSError, StorageError):
        for outcome in entry.outcomes:
            checksums = dict(outcome.checksums)
            for name, size in outcome.files():
                own[name] = path = names.join(store.workplace, names.unique("reused-") + os.path.splitext(name)[1])
                files.duplicate(store.path_of(name), path, store.option)
                if files.size_of(path) != size or (name in checksums and files.checksum(path) != checksums[name]):
                    return None
            found.append(outcome.with_files(own.__getitem__))
        return found
    return None


def _to_json(outcome: Outcome) -> dict[str, Any]:
    fields = outcome._replace(reads=(), keys_left=(), spent=())._asdict()
    for name in ("counters", "skipped"):
        fields[name] = [(rows, b64encode(chunk).decode()) for rows, chunk in fields[name].chunks]
    return fields | {
        "samples": [(key.hex(), size) for key, size in outcome.samples],
        "keys_done": [key and key.hex() for key in outcome.keys_done],
    }


def _rows(chunks: list[Any]) -> Rows:
    return Rows.of_chunks((rows, b64decode(text)) for rows, text in chunks)


def _from_json(fields: dict[str, Any]) -> Outcome:
    outcome, (low, high) = Outcome(**fields), fields["keys_done"]
    return outcome._replace(
        runs=tuple(Run(*run) for run in outcome.runs),
        written=tuple(Written(*written) for written in outcome.written),
        counters=_rows(fields["counters"]),
        skipped=_rows(fields["skipped"]),
        keys_done=(low and bytes.fromhex(low), high and bytes.fromhex(high)),
        heavy_keys=tuple(HeavyKey(*key) for key in outcome.heavy_keys),
        samples=tuple((bytes.fromhex(key), size) for key, size in fields["samples"]),
    ).with_files(str)
