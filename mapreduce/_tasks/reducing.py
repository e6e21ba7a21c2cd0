"""One attempt of a reduce task."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

from .._plan.messages import HeavyKey, Outcome, Progress
from .._shuffle import loops, manifest, merging, misuse, ranges
from .._shuffle.ranges import EVERYTHING, KeyRange
from .._shuffle.runfile import Segment
from .._store import files
from .sharing import Sharer
from .sorting import ValueSorter
from .task import Task
from .timer import every

_MOST_OF_A_SIDE = 16 << 20  # in memory; the page cache serves the rest as fast
_read_manifest = lru_cache(maxsize=1)(manifest.read)


class ReduceTask(Task):
    _merger: loops.Merger | None = None
    _segments: tuple[Segment, ...] = ()
    _reducing = False

    def run(self) -> Outcome:
        job, partition = self.job, self.attempt.task % self.job.n_reducers
        self.context._begin_partition(partition)
        self._kept_before = self._kept() if self.assignment.may_hand_on else None
        memory = self.memory // (2 if job.sort_values else 1)
        runs, points = _read_manifest(self.assignment.manifest)
        keys = self.assignment.keys
        if job.partitioner == "range":
            keys = ranges.key_range(points, partition) if keys == EVERYTHING else keys
        spans = merging.range_spans(runs, keys, 0 if job.partitioner == "range" else partition)
        memory //= 2 if job.sides else 1  # the rest is for the key in hand
        sides = [[span for span in spans if span.run.side == side] for side in range(len(job.sides) or 1)]
        narrowed = [merging.narrow(own, keys, memory // len(sides), self.codec, self.temporary_run) for own in sides]
        spans = [span for own, _ in narrowed for span in own]
        self._segments = tuple(merging.open_segments(spans, memory))
        merger = self._merger = loops.Merger(self._segments, self.codec, *keys)
        self.open_outputs(merger)
        loops.set_target(self.target)
        self._reducing = True
        reduce_keys = self._reducer(merger, memory, list(accumulate(len(own) for own, _ in narrowed)))
        left = self._until_handed_on(reduce_keys, merger, spans, keys)
        self._reducing = False
        self.call_finishers()
        outcome = self.close_outputs()
        self.remove_files(".merge")
        heavy = sorted(merger.heavy, reverse=True)
        is_last = job.partitioner == "range" and keys[1] == ranges.key_range(points, partition)[1]
        return outcome._replace(
            records=merger.values_read,
            keys=merger.keys_read,
            size=sum(segment.done for segment in self._segments),
            merge_passes=max(passes for _, passes in narrowed),
            heavy_keys=tuple(HeavyKey(values, size, misuse.brief(key)) for values, size, _, key in heavy),
            keys_done=(self.assignment.keys[0], left[0][0] if left else None if is_last else keys[1]),
            keys_left=left,
            is_stateful=partition != self.attempt.task and self._is_stateful(),
        )

    def _is_stateful(self) -> bool:
        is_changed = self._kept_before is None or self._kept() != self._kept_before
        return is_changed or self.context._is_stateful() or self.has_drawn()

    def _kept(self) -> int | None:
        job = self.job
        if not callable(job.reduce) or job.reduce in (sum, min, max):
            return 0
        from .._bundle.state import state_of

        return state_of(job.reduce, job.setup and self.context._get_state())

    def _until_handed_on(
        self, reduce_keys: Callable[[], bool], merger: loops.Merger, spans: list[merging.Span], keys: KeyRange
    ) -> tuple[KeyRange, ...]:
        """Returns the keys that are left."""
        if self._kept_before is None:
            reduce_keys()
            return ()
        sharer = Sharer(merger, spans, keys, self.workspace.runs_dir, partial(self.files_of, ".part"))
        with every(sharer.seconds_between_looks, sharer.look):
            while reduce_keys():
                sharer.is_over, merger.pausing = self._is_stateful(), False
                if not sharer.is_over and (left := sharer.keys_left()):
                    return left
        return ()

    def _reducer(self, merger: loops.Merger, memory: int, ends: list[int]) -> Callable[[], bool]:
        """It returns whether it has only paused."""
        job = self.job
        assert job.reduce is not None
        reduce = job.reduce if callable(job.reduce) else job.reduce.reducer(self.codec, loops.emit)
        sorter = ValueSorter(self, merger, memory) if job.sort_values else None
        if not job.sides:
            partition = self.attempt.task if job.reduce_takes_three else None
            return partial(loops.reduce_groups, merger, reduce, partition, sorter.arrange if sorter else None)
        maker = loops.SideMaker(self.codec, 1 + min(_MOST_OF_A_SIDE, memory // (2 * len(job.sides))))

        def reduce_sorted(key: Any, *sides: Any) -> Any:
            assert sorter is not None
            return reduce(key, *[maker.of(sorter.arrange(iter(side), side.size)) for side in sides])

        return partial(loops.reduce_groups, merger, reduce_sorted if sorter else reduce, None, None, maker, ends)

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
