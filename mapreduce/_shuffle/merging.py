"""Plan a merge: which bytes of each run, how many runs at once, and in how many passes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from .._store import files
from .._store.threads import in_threads
from . import loops
from .ranges import EVERYTHING, KeyRange, WeightedKeys
from .runfile import BLOCK_SIZE, BlockIndex, Run, RunWriter, Segment, partition_span

_LEAST_FAN_IN_MEMORY = 4 << 20  # below this, passes would multiply to save next to nothing
_REMOTE_FAN_IN, _MEMORY_FOR_A_REMOTE_RUN = 1024, 1 << 20  # with less, more windows would not be worth a request each
_SHORT_SPAN = 2 * BLOCK_SIZE  # is read through sooner than the index of all partitions is
_SAMPLED_SPANS, _SAMPLED_BYTES = 32, 192 << 10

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


def partition_spans(runs: Sequence[Run], partition: int) -> list[Span]:
    return range_spans(runs, EVERYTHING, partition)


def range_spans(runs: Sequence[Run], keys: KeyRange, partition: int = 0) -> list[Span]:
    def span_of(run: Run) -> Span:
        start, end = partition_span(run, partition)
        if keys != EVERYTHING and end - start > _SHORT_SPAN * (run.partitions > 1):
            start, end = BlockIndex(run).within(start, end).span(*keys)
        return Span(run, start, end)

    return [span for span in _fetch_each(span_of, runs, runs) if span.start < span.end]


def sample_keys(spans: Sequence[Span], keys: KeyRange) -> WeightedKeys:
    """From some of them, each with the bytes that it stands for: the keys of long ones' blocks, and short ones' own."""
    from .twin.blocks import records

    found, budget = [], _SAMPLED_BYTES
    for span in spans[:: 1 + len(spans) // _SAMPLED_SPANS]:
        if (size := span.end - span.start) > _SAMPLED_BYTES:
            found += BlockIndex(span.run).within(span.start, span.end).weighted_keys()
        elif budget > 0:
            found += [(key, len(key) + len(fetch())) for key, _, fetch in records(Segment(*span, size), *keys)]
            budget -= size
    return [(key, size) for key, size in found if (keys[0] or b"") <= key and (keys[1] is None or key < keys[1])]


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
