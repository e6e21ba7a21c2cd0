"""Read the pairs of a `Result` from their files.

Those are run files in which each value is a whole pair. Its record's key, the *filing key*, is the key that reduce was
called with or, if there was no reduce, the pair's position.
"""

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
    """Return the block size for a result with this many parts. A reader holds one block of every part."""
    return max(256, min(BLOCK_SIZE, _READING_MEMORY // (2 * parts)))


class StoredPairs(NamedTuple):
    """Describes the files that hold a result's pairs, and how to decode them."""

    parts: tuple[Run, ...]
    classes: ClassTable
    interleaved: bool  # True if the parts must be merged by key, and not read one after another.
    escapes_bytes: bool  # True if the job's sources give undecodable bytes as lone surrogates.

    def groups(self) -> list[tuple[Run, ...]]:
        """Return the parts in groups. To get the pairs in order, merge each group's runs, one group after another."""
        if self.interleaved:
            return [self.parts]
        return [(part,) for part in self.parts]


def open_pairs(runs: tuple[Run, ...], classes: ClassTable, keys: KeyRange = EVERYTHING) -> loops.Merger:
    """Return a merger of some runs, whose values are the pairs."""
    return loops.Merger(open_segments(range_spans(runs, keys), _READING_MEMORY), loops.Codec(classes), *keys)


def read_pairs(
    runs: tuple[Run, ...], classes: ClassTable, keys: KeyRange = EVERYTHING
) -> Iterator[tuple[list[Any], int]]:
    """Merge runs, and yield their pairs in batches, each with the number of bytes read so far."""
    merger = open_pairs(runs, classes, keys)
    while batch := merger.next_batch():
        yield batch, merger.bytes_read


def filing_keys(runs: tuple[Run, ...], keys: KeyRange) -> Iterator[tuple[bytes, int]]:
    """Yield the filing key of each pair that `read_pairs` gives, and the number of earlier pairs with that key."""
    from .._native.fallback.blocks import records

    segments = open_segments(range_spans(runs, keys), _READING_MEMORY)
    keys_by_segment = [map(itemgetter(0), records(segment, *keys)) for segment in segments]
    for key, repeats in groupby(heapq.merge(*keys_by_segment)):
        for number, _ in enumerate(repeats):
            yield key, number
