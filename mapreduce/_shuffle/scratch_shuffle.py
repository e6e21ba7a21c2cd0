"""Sort more pairs than fit in memory within one task, by a shuffle of their own."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .._encoding.runfile import Run, RunWriter
from .._fs import files
from .._native import loops
from . import merging
from .ranges import EVERYTHING


class ScratchShuffle:
    """Takes pairs with `add`, and merges them by key. `new_run(on_finish=None)` starts a temporary run."""

    def __init__(self, codec: loops.Codec, memory: int, new_run: Callable[..., RunWriter]) -> None:
        self._codec = codec
        self._memory = memory
        self._runs: list[Run] = []
        runs = self._runs
        self._new_run = partial(new_run, lambda writer, run: runs.append(run))
        self._buffer = loops.Buffer(codec, memory, 1, self._new_run)
        self.add = self._buffer.add

    def add_keys(self, keys: Iterable[Any]) -> None:
        """Add keys whose values do not matter."""
        add = self.add
        for key in keys:
            add(key, None)

    def merger(self) -> loops.Merger:
        """Return a merger of all the pairs. No more may be added."""
        self._buffer.finish()
        spans = merging.partition_spans(self._runs, 0)
        spans, _ = merging.merge_to_fan_in(spans, EVERYTHING, self._memory, self._codec, self._new_run)
        return loops.Merger(merging.open_segments(spans, self._memory), self._codec)

    def count_keys(self) -> int:
        """Return the number of distinct keys. No more may be added."""
        merger = self.merger()
        loops.reduce_groups(merger, lambda key, values: None)
        return merger.keys_read

    def remove_runs(self) -> None:
        """Free the disk space that the pairs take."""
        while self._runs:
            files.remove(self._runs.pop().path)
