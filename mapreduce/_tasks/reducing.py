"""One attempt of a reduce task."""

from functools import lru_cache

from .._plan.messages import HeavyKey, Outcome, Progress
from .._shuffle import loops, manifest, merging, misuse, ranges
from .._shuffle.runfile import Segment
from .._store import files
from .sorting import ValueSorter
from .task import Task

_read_manifest = lru_cache(maxsize=1)(manifest.read)


class ReduceTask(Task):
    _merger: loops.Merger | None = None
    _segments: tuple[Segment, ...] = ()
    _reducing = False

    def run(self) -> Outcome:
        job, partition = self.job, self.attempt.task
        assert job.reduce is not None
        memory = self.memory // (2 if job.sort_values else 1)
        runs, points = _read_manifest(self.assignment.manifest)
        if job.partitioner == "range":
            keys = ranges.key_range(points, partition)
            spans = merging.range_spans(runs, keys)
        else:
            keys, spans = merging.EVERYTHING, merging.partition_spans(runs, partition)
        spans, passes = merging.narrow(spans, keys, memory, self.codec, self.temporary_run)
        self._segments = tuple(merging.open_segments(spans, memory))
        merger = self._merger = loops.Merger(self._segments, self.codec, *keys)
        self.open_outputs(merger)
        loops.set_target(self.target)
        arrange = ValueSorter(self, merger, memory).arrange if job.sort_values else None
        self._reducing = True
        loops.reduce_groups(merger, job.reduce, partition if job.reduce_takes_three else None, arrange)
        self._reducing = False
        self.call_finishers()
        outcome = self.close_outputs()
        self.remove_files(".merge")
        heavy = sorted(merger.heavy, reverse=True)
        return outcome._replace(
            records=merger.values_read,
            keys=merger.keys_read,
            size=sum(segment.done for segment in self._segments),
            merge_passes=passes,
            heavy_keys=tuple(HeavyKey(values, size, misuse.brief(key)) for values, size, _, key in heavy),
        )

    def swallowed_error(self) -> BaseException | None:
        return (self._merger and self._merger.broken) or super().swallowed_error()

    def where(self) -> str:
        return f"key {misuse.brief(self._merger.key)}" if self._merger and self._reducing else ""

    def progress(self, exact: bool) -> Progress:
        merger, segments = self._merger, self._segments
        done, total = sum(segment.done for segment in segments), sum(segment.size for segment in segments)
        return Progress(self.attempt, done, total, merger.values_read if merger else 0, self.where())

    def maps_with_missing_runs(self) -> set[int]:
        """Looking at them all saves a round of redoing for each."""
        runs = _read_manifest(self.assignment.manifest).runs
        return {run.task for run in runs if run.task is not None and files.size_of(run.path) != run.size}
