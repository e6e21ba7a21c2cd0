"""One attempt of a reduce task."""

from functools import lru_cache
from itertools import accumulate
from typing import Any

from ..._encoding import misuse
from ..._encoding.runfile import Segment
from ..._fs import files
from ..._native import loops
from ..._plan.messages import Progress
from ..._plan.outcomes import HeavyKey, Outcome, ReducePayload
from ..._shuffle import manifest, merging, ranges
from .base import Task
from .value_sorting import ValueSorter

ACTIVITY = "shuffle"  # for the report

_MOST_OF_A_SIDE = 16 << 20  # in memory; the page cache serves the rest as fast
_read_manifest = lru_cache(maxsize=1)(manifest.read)


class ReduceTask(Task):
    _merger: loops.Merger | None = None
    _segments: tuple[Segment, ...] = ()
    _reducing = False

    def run(self) -> Outcome:
        job, partition = self.job, self.attempt.task
        self.context._partition = partition
        memory = self.memory // (2 if job.sort_values else 1)
        runs, points = _read_manifest(self.assignment.manifest)
        if job.partitioner == "range":
            keys = ranges.key_range(points, partition)
            spans = merging.range_spans(runs, keys)
        else:
            keys = ranges.EVERYTHING
            spans = merging.partition_spans(runs, partition)
        memory //= 2 if job.sides else 1  # the rest is for the key in hand
        sides = [[span for span in spans if span.run.side == side] for side in range(len(job.sides) or 1)]
        narrowed = [merging.narrow(own, keys, memory // len(sides), self.codec, self.temporary_run) for own in sides]
        spans = [span for own, _ in narrowed for span in own]
        self._segments = tuple(merging.open_segments(spans, memory))
        merger = self._merger = loops.Merger(self._segments, self.codec, *keys)
        self.open_outputs(merger)
        loops.set_target(self.target)
        self._reducing = True
        self._reduce_keys(merger, memory, list(accumulate(len(own) for own, _ in narrowed)))
        self._reducing = False
        self.call_finishers()
        outcome = self.close_outputs()
        self.remove_files(".merge")
        heavy = sorted(merger.heavy, reverse=True)
        payload = ReducePayload(
            keys=merger.keys_read,
            heavy_keys=tuple(HeavyKey(values, size, misuse.short_repr(key)) for values, size, _, key in heavy),
            merge_passes=max(passes for _, passes in narrowed),
        )
        size = sum(segment.done for segment in self._segments)
        return outcome._replace(payload=payload, records=merger.values_read, size=size)

    def _reduce_keys(self, merger: loops.Merger, memory: int, ends: list[int]) -> None:
        """Call reduce on each key. In a join, `ends` has the number of segments up to the end of each input."""
        job = self.job
        assert job.reduce is not None
        reduce = job.reduce if callable(job.reduce) else job.reduce.reducer(self.codec, loops.emit)
        sorter = ValueSorter(self, merger, memory) if job.sort_values else None
        if not job.sides:
            partition = self.attempt.task if job.reduce_takes_three else None
            loops.reduce_groups(merger, reduce, partition, sorter.arrange if sorter else None)
            return
        maker = loops.SideMaker(self.codec, 1 + min(_MOST_OF_A_SIDE, memory // (2 * len(job.sides))))

        def reduce_sorted(key: Any, *sides: Any) -> Any:
            assert sorter is not None
            return reduce(key, *[maker.of(sorter.arrange(iter(side), side.size)) for side in sides])

        loops.reduce_groups(merger, reduce_sorted if sorter else reduce, None, None, maker, ends)

    def swallowed_error(self) -> BaseException | None:
        return (self._merger and self._merger.broken) or super().swallowed_error()

    def where(self) -> str:
        return f"key {misuse.short_repr(self._merger.key)}" if self._merger and self._reducing else ""

    def progress(self, exact: bool) -> Progress:
        merger, segments = self._merger, self._segments
        done, total = sum(segment.done for segment in segments), sum(segment.size for segment in segments)
        return Progress(self.attempt, done, total, merger.values_read if merger else 0, self.where())

    def maps_with_missing_runs(self) -> set[int]:
        """Looking at them all saves a round of redoing for each."""
        runs = _read_manifest(self.assignment.manifest).runs
        return {run.task for run in runs if run.task is not None and files.size_of(run.path) != run.size}
