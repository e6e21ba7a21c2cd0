"""What workers had read, as records that each add to an earlier one."""

from collections.abc import Callable, Iterable

from .extras import NewReads
from .input_digests import text_digest
from .store import LOG, CacheStore
from .tracking import dependencies
from .tracking.dependencies import CLOCK, MODULE, Dependency

DAMAGED = "stored work was damaged or removed"


class DependencyLogs:
    """Stores the logs of a job's workers, and tells whether an earlier log still holds."""

    def __init__(
        self, store: CacheStore, changes: Callable[[list[tuple[str, ...]]], list[str]], ignores_code: bool
    ) -> None:
        self._store, self._changes, self._ignores_code = store, changes, ignores_code
        self._records: dict[str, tuple[str, list[tuple[str, ...]]] | None] = {}  # the earlier one's name, and reads
        self._verdicts = {"": ""}

    def note(self, reads: NewReads) -> None:
        """Even of an attempt that is not accepted, since its worker's later ones rely on it."""
        if reads.dependencies:
            self._put(reads.log, reads.earlier_log, list(reads.dependencies))

    def of_clocks(self, readings: Iterable[str]) -> str:
        """Store a log of these readings of the clock, as of now. Returns its name."""
        reads = [(CLOCK, reading, dependencies.of_clock(reading)) for reading in sorted(readings)]
        if not reads:
            return ""
        self._put(name := text_digest(reads), "", reads)
        return name

    def _counts(self, kind: str) -> bool:
        if kind == CLOCK:  # a resumed job is the same run, and a run takes time
            return self._store.option == "cache"
        return not (kind == MODULE and self._ignores_code)

    def _put(self, name: str, earlier: str, reads: list[Dependency]) -> None:
        if not self._records.get(name):
            self._store.put(name + LOG, [earlier, reads])
            self._records[name] = earlier, list(reads)

    def _chain(self, name: str, known: Iterable[str]) -> list[str]:
        """It and the earlier ones, up to one that is known."""
        found = []
        while name and name not in known:
            found.append(name)
            if name not in self._records:
                record = self._store.get(name + LOG)
                self._records[name] = (record[0], list(map(tuple, record[1]))) if record else None
            name = (self._records[name] or ("",))[0]
        return found

    def check(self, names: Iterable[str]) -> None:
        """All at once, since a cluster must be asked."""
        order: dict[str, None] = dict.fromkeys(self._verdicts)
        for name in names:
            order.update(dict.fromkeys(reversed(self._chain(name, order))))
        fresh = {name: self._records[name] for name in order if name not in self._verdicts}
        every = {read for record in fresh.values() if record for read in record[1]}
        reads = [read for read in every if self._counts(read[0])]
        changes = dict(zip(reads, self._changes(reads), strict=True)) if reads else {}
        for name, record in fresh.items():
            own = (f"{changes[read]} changed" for read in record[1] if changes.get(read)) if record else iter([DAMAGED])
            self._verdicts[name] = (self._verdicts[record[0]] if record else "") or next(own, "")

    def objection(self, names: Iterable[str]) -> str:
        return next(filter(None, map(self._verdicts.__getitem__, names)), "")

    def files_of(self, names: Iterable[str]) -> list[str]:
        found: set[str] = set()
        for name in names:
            found.update(self._chain(name, found))
        return [name + LOG for name in found]
