"""Plan a merge: which bytes of each run, how many runs at once, and in how many passes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from .._encoding.runfile import BLOCK_SIZE, BlockIndex, Run, RunWriter, Segment, partition_span
from .._fs import files
from .._native import loops
from .._threads import in_threads
from .ranges import EVERYTHING, KeyRange

_LEAST_FAN_IN_MEMORY = 4 << 20  # below this, passes would multiply to save next to nothing
_REMOTE_FAN_IN, _MEMORY_FOR_A_REMOTE_RUN = 1024, 1 << 20  # with less, more windows would not be worth a request each

Item = TypeVar("Item")
Found = TypeVar("Found")


class Span(NamedTuple):
    run: Run
    start: int
    end: int


def _fetch_each(fetch: Callable[[Item], Found], items: Sequence[Item], runs: Sequence[Run]) -> Iterable[Found]:
    """A store answers slowly, but many requests at once."""
    if len(items) < 2 or (at_once := files.store_of(runs[0].path).requests_at_once) == 1:
        return map(fetch, items)
    return in_threads(fetch, items, at_once)


def _non_empty_spans(span_of: Callable[[Run], tuple[int, int]], runs: Sequence[Run]) -> list[Span]:
    spans = _fetch_each(lambda run: Span(run, *span_of(run)), runs, runs)
    return [span for span in spans if span.start < span.end]


def partition_spans(runs: Sequence[Run], partition: int) -> list[Span]:
    """Return the bytes of each run that hold a partition."""
    return _non_empty_spans(lambda run: partition_span(run, partition), runs)


def range_spans(runs: Sequence[Run], keys: KeyRange) -> list[Span]:
    """Return the bytes of each run that can hold a range of keys. The runs have one partition each."""
    if keys == EVERYTHING:
        return partition_spans(runs, 0)
    return _non_empty_spans(lambda run: BlockIndex(run).span(*keys), runs)


def open_segments(spans: Sequence[Span], memory: int) -> list[Segment]:
    if not spans:
        return []
    window = min(files.store_of(spans[0].run.path).window, memory // (3 * len(spans)))
    return list(_fetch_each(lambda span: Segment(*span, window).primed(), spans, [spans[0].run]))


def fan_in(spans: Sequence[Span], memory: int) -> int:
    widest = max((span.run.widest_key for span in spans), default=0)
    each = 4 * BLOCK_SIZE + 2 * widest
    most = max(2, max(memory, _LEAST_FAN_IN_MEMORY) // each)
    if not spans or files.store_of(spans[0].run.path).is_local:
        return most
    return min(most, max(_REMOTE_FAN_IN, memory // _MEMORY_FOR_A_REMOTE_RUN))


def narrow(
    spans: list[Span], keys: KeyRange, memory: int, codec: loops.Codec, new_run: Callable[[], RunWriter]
) -> tuple[list[Span], int]:
    """Merge neighbours, which keeps values in order, until one merge can take the rest.

    Returns the remaining spans and the number of passes made.
    """
    width, passes = fan_in(spans, memory), 0
    own: set[Run] = set()
    while len(spans) > width:
        passes += 1
        merged: list[Span] = []
        position = 0
        while (excess := len(merged) + len(spans) - position - width) > 0 and position + 1 < len(spans):
            group = spans[position : position + min(width, excess + 1)]
            position += len(group)
            writer = new_run()
            loops.Merger(open_segments(group, memory), codec, *keys).copy_to(writer)
            assert writer.run is not None
            merged += partition_spans([writer.run], 0)  # none, if the group had no key in the range
            for used in own.intersection(span.run for span in group):
                files.remove(used.path)
            own.add(writer.run)
        spans = merged + spans[position:]
    return spans, passes
