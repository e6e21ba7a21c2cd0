"""What a finished job leaves."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from .._os.cleanup import exits, janitor
from .._os.cleanup.scratch import Scratch
from .._plan.messages import Skipped
from .._shuffle.stored import StoredPairs, read_pairs
from ..errors import MapReduceError
from ..read._source import Source
from ..read._stored import EarlierResult, Readable


class Stats(NamedTuple):
    shards: int  # map tasks
    partitions: int  # reduce tasks
    spills: int  # run files written by maps
    attempts: int  # of all tasks, whether they counted or not
    resumed_tasks: int
    compiled: bool
    records: int  # given to map
    shuffled_bytes: int
    merge_passes: int  # the most that a reducer needed before its last merge
    seconds: float


def _free(dispose: Callable[[], None]) -> None:
    dispose()
    exits.unregister(dispose)


class Result(Readable):
    """A job's `(key, value)` pairs, streamed from disk as often as they are iterated.

    The files go when the result is closed or collected. A job with an `output` has `paths` instead.
    """

    def __init__(
        self,
        paths: list[str],
        counters: dict[str, float],
        skipped: Sequence[Skipped],
        stats: Stats,
        kept: tuple[StoredPairs, Scratch] | None,
    ) -> None:
        self.paths, self.counters, self.skipped, self.stats = paths, counters, skipped, stats
        self._stored = None
        if kept is not None:
            self._stored, scratch = kept
            dispose = partial(janitor.dispose, scratch)
            exits.register(dispose)
            self._finalizer = weakref.finalize(self, _free, dispose)
            self._finalizer.atexit = False  # `exits` does it, after the jobs that may be reading it

    def _pairs(self) -> StoredPairs:
        if self._stored is None:
            where = self.paths[0].rpartition("/")[0] if self.paths else "its output directory"
            raise MapReduceError(f"this job wrote its pairs to files in {where}; read those (see `.paths`)")
        if not self._finalizer.alive:
            raise MapReduceError("this Result is closed")
        return self._stored

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._stream(self._pairs())

    def _stream(self, stored: StoredPairs) -> Iterator[tuple[Any, Any]]:
        for runs in stored.groups():
            for pairs, _ in read_pairs(runs, stored.classes):
                yield from pairs
                self._pairs()

    def _as_source(self) -> Source:
        return EarlierResult(self._pairs(), self)

    def close(self) -> None:
        """Remove the files that hold the pairs. Files in an `output` stay."""
        if self._stored is not None:
            self._finalizer()

    def __enter__(self) -> "Result":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Result cannot be sent to workers; pass it in `inputs`, or use dict(result)")

    def __repr__(self) -> str:
        held = f"{len(self.paths)} files" if self._stored is None else "pairs on disk"
        return f"<Result: {held}, from {self.stats.records:,} records in {self.stats.seconds:.1f} s>"
