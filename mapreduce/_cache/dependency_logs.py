"""Store what workers have read, and check whether any of it has changed since.

A worker's reads pile up over its tasks. So each log holds only the new ones, and names the log that came before it.
"""

from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from .extras import NewReads
from .input_digests import text_digest
from .store import LOG, CacheStore
from .tracking import dependencies
from .tracking.dependencies import CLOCK, MODULE, Dependency

DAMAGED = "stored work was damaged or removed"


class _Log(NamedTuple):
    earlier: str  # the name of the log that it adds to, or ""
    reads: list[tuple[str, ...]]


class DependencyLogs:
    """Stores the logs of a job's workers, and tells whether an earlier log still holds."""

    def __init__(
        self, store: CacheStore, changes: Callable[[list[tuple[str, ...]]], list[str]], ignores_code: bool
    ) -> None:
        """`changes` takes reads, and returns the name of each one that has changed and "" for each that has not."""
        self._store = store
        self._changes = changes
        self._ignores_code = ignores_code
        self._logs: dict[str, _Log | None] = {}  # None for one that is missing or damaged
        self._miss_reasons = {"": ""}  # of the logs that have been checked; empty where a log still holds

    def add(self, reads: NewReads) -> None:
        """Store an attempt's reads. Even one that is not accepted needs this, since its worker's later logs name it."""
        if reads.dependencies:
            self._put(reads.log, reads.earlier_log, list(reads.dependencies))

    def add_clock_readings(self, readings: Iterable[str]) -> str:
        """Store a log of these readings of the clock, as of now. Return its name."""
        reads = [(CLOCK, reading, dependencies.of_clock(reading)) for reading in sorted(readings)]
        if not reads:
            return ""
        name = text_digest(reads)
        self._put(name, "", reads)
        return name

    def check(self, names: Iterable[str]) -> None:
        """Check logs, for `miss_reason`. They are checked all at once, since a cluster must be asked."""
        ordered: dict[str, None] = dict.fromkeys(self._miss_reasons)  # each log comes after its earlier one
        for name in names:
            ordered.update(dict.fromkeys(reversed(self._chain(name, ordered))))
        unchecked = {name: self._logs[name] for name in ordered if name not in self._miss_reasons}
        all_reads = {read for log in unchecked.values() if log for read in log.reads}
        reads = [read for read in all_reads if self._matters(read[0])]
        changes = dict(zip(reads, self._changes(reads), strict=True)) if reads else {}
        for name, log in unchecked.items():
            if log is None:
                self._miss_reasons[name] = DAMAGED
            else:
                reasons = (f"{changes[read]} changed" for read in log.reads if changes.get(read))
                self._miss_reasons[name] = self._miss_reasons[log.earlier] or next(reasons, "")

    def miss_reason(self, names: Iterable[str]) -> str:
        """Return why one of these checked logs no longer holds, or an empty string."""
        return next((self._miss_reasons[name] for name in names if self._miss_reasons[name]), "")

    def files_of(self, names: Iterable[str]) -> list[str]:
        """Return the names in the store of these logs, and of all their earlier ones."""
        reached: set[str] = set()
        for name in names:
            reached.update(self._chain(name, reached))
        return [name + LOG for name in reached]

    def _matters(self, kind: str) -> bool:
        if kind == CLOCK:  # a resumed job is the same run, and a run takes time
            return self._store.option == "cache"
        return not (kind == MODULE and self._ignores_code)

    def _put(self, name: str, earlier: str, reads: list[Dependency]) -> None:
        if not self._logs.get(name):
            self._store.put(name + LOG, [earlier, reads])
            self._logs[name] = _Log(earlier, list(reads))

    def _chain(self, name: str, known: Container[str]) -> list[str]:
        """Load a log and the earlier ones, back to one that is known. Return their names, the latest first."""
        chain = []
        while name and name not in known:
            chain.append(name)
            if name not in self._logs:
                record = self._store.get(name + LOG)
                self._logs[name] = _Log(record[0], list(map(tuple, record[1]))) if record else None
            log = self._logs[name]
            name = log.earlier if log else ""
        return chain
