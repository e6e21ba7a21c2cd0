"""One attempt of a reduce task: merge a partition's share of every run, and call the reduce on each key."""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import Any

from ..._encoding import misuse
from ..._encoding.runfile import Segment
from ..._fs import files
from ..._native import loops
from ..._plan.messages import Progress
from ..._plan.outcomes import HeavyKey, Outcome, ReducePayload
from ..._plan.task_code import OpenReduce, ReduceCode
from ..._shuffle import manifest, merging, ranges
from .base import Task
from .value_sorting import ValueSorter

ACTIVITY = "shuffle"  # for the report

_JOIN_INPUT_MEMORY = 16 << 20  # for one input's values of one key; the page cache serves the rest as fast
_read_manifest = lru_cache(maxsize=1)(manifest.read)


class ReduceTask(Task):
    """Reduces one partition."""

    _merger: loops.Merger | None = None
    _segments: tuple[Segment, ...] = ()
    _is_reducing = False
    open_code: OpenReduce | None

    def run(self) -> Outcome:
        job, partition = self.job, self.attempt.task
        self.state.partition = partition
        memory = self.memory
        if job.sort_values:
            memory //= 2  # the other half is for sorting
        if job.join_inputs:
            memory //= 2  # the other half is for the current key's values

        runs, split_points, map_notes = _read_manifest(self.assignment.manifest)
        if job.partitioner == "range":
            keys = ranges.key_range(split_points, partition)
            all_spans = merging.range_spans(runs, keys)
        else:
            keys = ranges.EVERYTHING
            all_spans = merging.partition_spans(runs, partition)

        # Where there are too many runs to merge at once, some are merged first. A join keeps its inputs apart.
        inputs = len(job.join_inputs) or 1
        spans_by_input, merge_passes = [], 0
        for number in range(inputs):
            spans = [span for span in all_spans if span.run.join_input == number]
            spans, passes = merging.merge_to_fan_in(spans, keys, memory // inputs, self.codec, self.temporary_run)
            spans_by_input.append(spans)
            merge_passes = max(merge_passes, passes)
        self._segments = tuple(merging.open_segments([span for spans in spans_by_input for span in spans], memory))
        merger = self._merger = loops.Merger(self._segments, self.codec, *keys)

        self.open_outputs(merger)
        loops.set_target(self.target)
        if isinstance(job.reduce, ReduceCode):
            self.open_code = job.reduce.open(self, map_notes)
        self._is_reducing = True
        self._reduce_keys(merger, memory, input_ends=list(accumulate(map(len, spans_by_input))))
        self._is_reducing = False
        if self.open_code is not None:
            self.open_code.finish()
        self.call_finish_callbacks()
        outcome = self.close_outputs()
        if self.open_code is not None:
            outcome = outcome._replace(notes=[(0, self.open_code.notes())])
        self.remove_files(".merge")

        heavy = sorted(merger.heavy, reverse=True)
        heavy_keys = tuple(HeavyKey(values, size, misuse.short_repr(key)) for values, size, _, key in heavy)
        payload = ReducePayload(merger.keys_read, heavy_keys, merge_passes)
        size = sum(segment.done for segment in self._segments)
        return outcome._replace(payload=payload, records=merger.values_read, size=size)

    @property
    def input_size(self) -> int:
        """The bytes of runs that the task reads."""
        return sum(segment.size for segment in self._segments)

    def _reduce_keys(self, merger: loops.Merger, memory: int, input_ends: list[int]) -> None:
        """Call the reduce on each key. In a join, `input_ends` counts the segments up to the end of each input."""
        job, code = self.job, self.open_code
        if code is not None and code.read_all is not None:
            code.read_all(merger)
            return
        if job.aggregates is not None:
            from ..._shuffle.aggregates import PartialReducer

            # The merge's windows take a third of the memory.
            reducer = PartialReducer(job.aggregates, self.codec, 2 * memory // 3, self.temporary_run)
            if code is not None and not code.passes_results:
                loops.set_target(self._target_that_calls(code.call))
            loops.reduce_partials(merger, reducer)
            loops.set_target(self.target)
            return
        reduce: Any = job.reduce
        sort_key = job.sort_values if callable(job.sort_values) else None
        if code is not None:
            reduce, sort_key = code.call, code.sort_values_by
        sorter = ValueSorter(self, merger, memory, sort_key) if job.sort_values else None
        if not job.join_inputs:
            partition = self.attempt.task if job.reduce_takes_three else None
            loops.reduce_groups(merger, reduce, partition, sorter.sort if sorter else None)
            return
        builder = loops.JoinInputBuilder(self.codec, 1 + min(_JOIN_INPUT_MEMORY, memory // (2 * len(job.join_inputs))))

        def reduce_sorted(key: Any, *inputs: Any) -> Any:
            assert sorter is not None
            return reduce(key, *[builder.of(sorter.sort(iter(values), values.size)) for values in inputs])

        loops.reduce_groups(merger, reduce_sorted if sorter else reduce, None, None, builder, input_ends)

    def _target_that_calls(self, function: Callable[[Any, Any], object]) -> loops.Target:
        """Return a target that gives each pair to a function, whose own pairs go to the task's target."""
        set_target, target = loops.set_target, self.target

        def call(key: Any, value: Any) -> None:
            caller = set_target(target)
            function(key, value)
            set_target(caller)

        return loops.CallTarget(self.codec, call)

    def swallowed_error(self) -> BaseException | None:
        if self._merger is not None and self._merger.broken:
            return self._merger.broken
        return super().swallowed_error()

    def where(self) -> str:
        if self.open_code is not None and (place := self.open_code.where()) is not None:
            return place
        if self._merger is None or not self._is_reducing:
            return ""
        return f"key {misuse.short_repr(self._merger.key)}"

    def progress(self, exact: bool) -> Progress:
        merger, segments = self._merger, self._segments
        done = sum(segment.done for segment in segments)
        return Progress(self.attempt, done, self.input_size, merger.values_read if merger else 0, self.where())

    def maps_with_missing_runs(self) -> set[int]:
        """Return every map task that has lost a run. Finding them all saves a round of redoing for each."""
        runs = _read_manifest(self.assignment.manifest).runs
        return {run.task for run in runs if run.task is not None and files.size_of(run.path) != run.size}
