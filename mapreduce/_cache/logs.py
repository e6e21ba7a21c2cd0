"""What workers had read, as records that each add to an earlier one."""

from collections.abc import Callable, Iterable

from .._bundle import clocks
from .._bundle.stamps import Read
from .._plan.messages import Outcome
from .inputs import text_digest
from .store import LOG, Store

DAMAGED = "stored work was damaged or removed"


class Logs:
    def __init__(
        self, store: Store, changes: Callable[[list[tuple[str, ...]]], list[str]], outputs: Iterable[str]
    ) -> None:
        self._store, self._changes = store, changes
        self._outputs = tuple(f"{it}/" for it in outputs)
        self._records: dict[str, tuple[str, list[tuple[str, ...]]] | None] = {}  # the earlier one's name, and reads
        self._verdicts = {"": ""}
        self._written: set[str] = set()

    def note(self, outcome: Outcome) -> None:
        """Even of an attempt that is not accepted, since its worker's later ones rely on it."""
        if outcome.reads:
            self._written.update(name for kind, name, _ in outcome.reads if kind == "written")
            self._put(outcome.log, outcome.earlier_log, [it for it in outcome.reads if it[0] != "written"])

    def of_named(self, named: list[Read]) -> str:
        """A file that the job writes is no input."""
        reads = [read for read in named if read[1] not in self._written and not f"{read[1]}/".startswith(self._outputs)]
        if name := text_digest(reads) if reads else "":
            self._put(name, "", reads)
        return name

    def _put(self, name: str, earlier: str, reads: list[Read]) -> None:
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
        # A resumed job is the same run, and a run takes time.
        reads = [read for read in every if read[0] != clocks.KIND or self._store.option == "cache"]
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
