"""Plan a merge: which bytes of each run, how many runs at once, and in how many passes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from .._encoding.runfile import BLOCK_SIZE, BlockIndex, Run, RunWriter, Segment, partition_span
from .._fs import files
from .._native import loops
from .._threads import in_threads
from .ranges import EVERYTHING, KeyRange

_MIN_FAN_IN_MEMORY = 4 << 20  # Below this, passes would multiply to save next to nothing.
# A merge takes more than this many remote runs only if each gets this much memory. With less, a window would not be
# worth the request that reads it.
_REMOTE_FAN_IN = 1024
_MEMORY_FOR_A_REMOTE_RUN = 1 << 20

Item = TypeVar("Item")
Fetched = TypeVar("Fetched")


class RunSpan(NamedTuple):
    """A range of bytes in a run file, which starts and ends at the boundaries of blocks."""

    run: Run
    start: int
    end: int


def _fetch_each(fetch: Callable[[Item], Fetched], items: Sequence[Item], runs: Sequence[Run]) -> Iterable[Fetched]:
    """Map `fetch` over the items, in threads if the runs are in a remote store.

    Such a store answers slowly, but can take many requests at once.
    """
    if len(items) < 2:
        return map(fetch, items)
    at_once = files.store_of(runs[0].path).requests_at_once
    if at_once == 1:
        return map(fetch, items)
    return in_threads(fetch, items, at_once)


def _non_empty_spans(span_of: Callable[[Run], tuple[int, int]], runs: Sequence[Run]) -> list[RunSpan]:
    spans = _fetch_each(lambda run: RunSpan(run, *span_of(run)), runs, runs)
    return [span for span in spans if span.start < span.end]


def partition_spans(runs: Sequence[Run], partition: int) -> list[RunSpan]:
    """Return the bytes of each run that hold a partition."""
    return _non_empty_spans(lambda run: partition_span(run, partition), runs)


def range_spans(runs: Sequence[Run], keys: KeyRange) -> list[RunSpan]:
    """Return the bytes of each run that can hold a range of keys. The runs have one partition each."""
    if keys == EVERYTHING:
        return partition_spans(runs, 0)
    return _non_empty_spans(lambda run: BlockIndex(run).span(*keys), runs)


def open_segments(spans: Sequence[RunSpan], memory: int) -> list[Segment]:
    """Return a reader for each span, with its first window read. The windows share a third of `memory`."""
    if not spans:
        return []
    window = min(files.store_of(spans[0].run.path).window, memory // (3 * len(spans)))
    return list(_fetch_each(lambda span: Segment(*span, window).primed(), spans, [spans[0].run]))


def fan_in(spans: Sequence[RunSpan], memory: int) -> int:
    """Return how many of these spans one merge can read at once within `memory`."""
    widest = max((span.run.widest_key for span in spans), default=0)
    memory_per_span = 4 * BLOCK_SIZE + 2 * widest
    limit = max(2, max(memory, _MIN_FAN_IN_MEMORY) // memory_per_span)
    if not spans or files.store_of(spans[0].run.path).is_local:
        return limit
    return min(limit, max(_REMOTE_FAN_IN, memory // _MEMORY_FOR_A_REMOTE_RUN))


def merge_to_fan_in(
    spans: list[RunSpan], keys: KeyRange, memory: int, codec: loops.Codec, new_run: Callable[[], RunWriter]
) -> tuple[list[RunSpan], int]:
    """Merge spans into temporary runs until one merge can take all that remain.

    Only neighbours are merged, which keeps values in input order. Keys outside `keys` are dropped. Return the remaining
    spans and the number of passes made.
    """
    width = fan_in(spans, memory)
    passes = 0
    intermediate_runs: set[Run] = set()
    while len(spans) > width:
        passes += 1
        merged: list[RunSpan] = []
        position = 0
        while position + 1 < len(spans):
            excess = len(merged) + len(spans) - position - width
            if excess <= 0:
                break
            group = spans[position : position + min(width, excess + 1)]
            position += len(group)
            writer = new_run()
            loops.Merger(open_segments(group, memory), codec, *keys).copy_to(writer)
            assert writer.run is not None
            merged += partition_spans([writer.run], 0)  # This adds none if the group had no key in the range.
            for used in intermediate_runs.intersection(span.run for span in group):
                files.remove(used.path)
            intermediate_runs.add(writer.run)
        spans = merged + spans[position:]
    return spans, passes
