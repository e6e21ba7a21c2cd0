"""The resume directory: the files of finished tasks, and a journal of which ones count.

A task's files are synced before its line is appended, so a line never points to a file that a
power cut could take. A line that was cut short fails its checksum, and ends the journal.
"""

import json
import os
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._os import stdio
from .._os.locks import try_lock
from .._plan.messages import Accept, Accepted, Command, Event, Finished, HeavyKey, Outcome, Revoke, Written
from .._plan.rows import Rows
from .._plan.stages import Plan
from .._shuffle.runfile import Run
from .._store import files, names
from .._store.local import LOCAL
from ..errors import StorageError

FORMAT = 2


class Present(NamedTuple):
    """What earlier work must agree with."""

    fingerprint: dict[str, str]
    skips_allowed: int
    seeds: set[int]
    changed: Callable[[list[tuple[str, ...]]], str | None]
    named: set[tuple[str, ...]]


class Journal:
    def __init__(self, directory: str) -> None:
        self._shown = directory
        self._root = names.join(files.absolute(directory), names.RESUME_DIR)
        self._journal_path = names.join(self._root, names.JOURNAL)
        self.files_dir = names.join(self._root, names.TASK_FILES)
        self._journal: files.NewFile | None = None
        self._reads: set[tuple[str, ...]] = set()
        with files.writing_to(directory, "resume"):
            os.makedirs(self._root, 0o700, exist_ok=True)
            if os.stat(self._root).st_uid != os.getuid():  # run files hold pickles, which run code
                raise StorageError(f"the resume state in {directory} belongs to another user")
            self._lock = try_lock(names.join(self._root, names.LOCK), create=True)
        if self._lock is None:
            raise StorageError(f"another job is using the resume directory {directory}")

    def earlier_sizes(self) -> tuple[int, int] | None:
        """The mappers that the earlier job was sharded for, and its partitions."""
        with files.writing_to(self._shown, "resume"):
            sizes = next(self._entries(), {}).get("sizes")
        return (sizes[0], sizes[1]) if sizes else None

    def open(self, present: Present, sizes: tuple[int, int], plan: Plan) -> Accepted:
        """Returns the tasks that need not run again. Whatever else the directory holds is dropped."""
        with files.writing_to(self._shown, "resume"):
            accepted = self._recover(present)
            self._reads |= present.named
            good = {
                key: it
                for key, it in accepted.items()
                if not it.is_partial and _is_whole(it) and present.seeds.issuperset(it.drawn)
            }
            accepted = {}
            for stage in plan.stages:
                families = stage.families(good)
                whole = {origin for origin, family in families.items() if stage.is_whole(origin, family)}
                for origin in whole if stage.shards is None else families:
                    accepted |= {(stage.name, task): outcome for task, outcome in families[origin].items()}
                if len(whole) < stage.tasks:  # what later stages made of it no longer counts
                    break
            os.makedirs(self.files_dir, exist_ok=True)
            self._begin_journal({"format": FORMAT, "job": present.fingerprint, "sizes": sizes}, accepted)
            kept = {os.path.basename(path) for outcome in accepted.values() for path, _ in outcome.files()}
            for name in set(os.listdir(self.files_dir)) - kept:
                files.remove(names.join(self.files_dir, name))
        return accepted

    def _recover(self, present: Present) -> Accepted:
        entries, fingerprint = self._entries(), present.fingerprint
        header = next(entries, None)
        if header is None:
            return {}
        if header["format"] < FORMAT:
            stdio.say(f"starting over, since the state in {self._shown} is from a version that recorded too little")
            return {}
        if header["format"] > FORMAT:
            raise StorageError(f"the resume state in {self._shown} is from a newer mapreduce; upgrade to use it")
        accepted: Accepted = {}
        for entry in entries:
            self._reads.update(map(tuple, entry.get("reads", ())))
            if "accept" in entry:
                accepted[tuple(entry["accept"])] = _from_json(entry["outcome"], self.files_dir)
            elif "revoke" in entry:
                accepted.pop(tuple(entry["revoke"]), None)
        change = next((f"its {part}" for part in fingerprint if header["job"].get(part) != fingerprint[part]), None)
        change = change or present.changed(sorted(self._reads))
        if sum(len(outcome.skipped) for outcome in accepted.values()) > present.skips_allowed:
            change = "skip_bad_records"
        if change is None:
            return accepted
        if accepted:
            stdio.say(f"starting over, since {change} changed after {self._shown} was written")
        self._reads.clear()
        return {}

    def _entries(self) -> Iterator[dict[str, Any]]:
        if os.path.exists(self._journal_path):
            for line in files.read_whole(self._journal_path).splitlines(keepends=True):
                if line != _sealed(line[9:-1]):
                    return
                yield json.loads(line[9:])

    def _begin_journal(self, header: dict[str, Any], accepted: Accepted) -> None:
        draft = self._journal_path + ".new"
        LOCAL.delete(draft)
        self._journal = files.NewFile(draft, "resume", sync=True)
        self._write(header)
        self._write({"reads": sorted(self._reads)})
        for task, outcome in accepted.items():
            self._write({"accept": task, "outcome": _to_json(outcome)})
        self._journal.sync()
        LOCAL.move(draft, self._journal_path)
        LOCAL.sync_directory(self._root)
        LOCAL.sync_directory(os.path.dirname(self._root))

    def _write(self, entry: dict[str, Any]) -> None:
        assert self._journal is not None
        self._journal.write(_sealed(json.dumps(entry).encode()))

    def observe(self, news: Event | Command) -> None:
        if isinstance(news, Finished):  # even if it is not accepted, its worker's later attempts may rely on them
            if reads := sorted(set(news.outcome.reads) - self._reads):
                self._reads.update(reads)
                self._write({"reads": reads})
            return
        if isinstance(news, Accept) and news.attempt.stage != "write":  # whose files are not kept here
            LOCAL.sync_directory(self.files_dir)
            self._write({"accept": news.attempt.key, "outcome": _to_json(news.outcome)})
        elif isinstance(news, Revoke):
            self._write({"revoke": news})
        else:
            return
        assert self._journal is not None
        self._journal.sync()

    def clear(self) -> None:
        files.remove(self._journal_path)
        files.remove_tree(self._root)

    def release(self) -> None:
        if self._journal is not None:
            self._journal.abandon()  # which closes it; the name that it was made under is gone
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _sealed(text: bytes) -> bytes:
    return b"%08x %s\n" % (zlib.crc32(text), text)


def _is_whole(outcome: Outcome) -> bool:
    """A map's runs are checked as they are read."""
    checksums = dict(outcome.checksums)
    return all(
        files.size_of(path) == size
        and ((wanted := checksums.get(os.path.basename(path))) is None or files.checksum(path) == wanted)
        for path, size in outcome.files()
    )


def _to_json(outcome: Outcome) -> dict[str, Any]:
    """Files go by their bare names, so that the directory can be moved."""
    fields = outcome.with_files(os.path.basename)._asdict()
    del fields["reads"], fields["keys_left"]
    fields["keys_done"] = [key and key.hex() for key in outcome.keys_done]
    for name in ("counters", "skipped"):
        fields[name] = [(count, b64encode(chunk).decode()) for count, chunk in fields[name].chunks]
    return fields | {"samples": [(key.hex(), size) for key, size in outcome.samples]}


def _rows(chunks: list[Any]) -> Rows:
    return Rows.of_chunks((count, b64decode(text)) for count, text in chunks)


def _from_json(fields: dict[str, Any], directory: str) -> Outcome:
    outcome, (low, high) = Outcome(**fields), fields["keys_done"]
    return outcome._replace(
        runs=tuple(Run(*run) for run in outcome.runs),
        written=tuple(Written(*written) for written in outcome.written),
        counters=_rows(fields["counters"]),
        skipped=_rows(fields["skipped"]),
        keys_done=(low and bytes.fromhex(low), high and bytes.fromhex(high)),
        heavy_keys=tuple(HeavyKey(*key) for key in outcome.heavy_keys),
        samples=tuple((bytes.fromhex(key), size) for key, size in fields["samples"]),
    ).with_files(lambda name: names.join(directory, name))
