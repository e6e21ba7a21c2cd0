"""The pairs of a `Result`: run files whose values are pairs, filed under the key that reduce had."""

import heapq
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from .._encoding.class_table import ClassTable
from .._encoding.runfile import BLOCK_SIZE, Run
from .._native import loops
from .merging import open_segments, range_spans
from .ranges import EVERYTHING, KeyRange

_READING_MEMORY = 16 << 20


def block_size(parts: int) -> int:
    """A reader holds a block of every part."""
    return max(256, min(BLOCK_SIZE, _READING_MEMORY // (2 * parts)))


class StoredPairs(NamedTuple):
    parts: tuple[Run, ...]
    classes: ClassTable
    interleaved: bool  # the parts must be merged by key, and not read one after another
    escapes_bytes: bool  # as the job's sources do

    def groups(self) -> list[tuple[Run, ...]]:
        """Runs to merge, and groups to read in turn."""
        return [self.parts] if self.interleaved else [(part,) for part in self.parts]


def read_pairs(
    runs: tuple[Run, ...], classes: ClassTable, keys: KeyRange = EVERYTHING
) -> Iterator[tuple[list[Any], int]]:
    """Batches of pairs, each with the number of bytes read so far."""
    merger = loops.Merger(open_segments(range_spans(runs, keys), _READING_MEMORY), loops.Codec(classes), *keys)
    while batch := merger.next_batch():
        yield batch, merger.bytes_read


def filing_of(runs: tuple[Run, ...], keys: KeyRange) -> Iterator[tuple[bytes, int]]:
    """For each pair that `read_pairs` gives: what it is filed under, and how many before it are too."""
    from .._native.fallback.blocks import records

    segments = open_segments(range_spans(runs, keys), _READING_MEMORY)
    for key, alike in groupby(heapq.merge(*(map(itemgetter(0), records(segment, *keys)) for segment in segments))):
        yield from ((key, number) for number, _ in enumerate(alike))
