"""The source behind `read.batches`, whose records are lists of another source's records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from ._location import RecordLocation
from ._source import Source, WrapperSource
from ._splits import Batch, InputSplit, ListingContext, Reject


def in_lists(records: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Return an iterator over lists of `size` records. The last list may be shorter."""
    remaining = iter(records)
    return iter(lambda: list(islice(remaining, size)), [])


class Batches(WrapperSource):
    """Groups another source's records into lists. A list may span the splits of one shard."""

    def __init__(self, source: Source, size: int) -> None:
        if isinstance(size, bool) or not isinstance(size, int) or size < 1:
            raise ValueError(f"the size of a batch must be a positive int, not {size!r}")
        super().__init__(source)
        self._size = size

    def shards(self) -> Iterable[Any]:
        return self._source.shards()

    def records(self, shard: Any) -> Iterable[Any]:
        return in_lists(self._source.records(shard), self._size)

    def _list_input_files(self, index: int, planning: ListingContext) -> list[InputSplit]:
        return [
            file._replace(items_per_record=file.items_per_record * self._size) if file.items else file
            for file in self._source._list_input_files(index, planning)
        ]

    def _limited_to(self, count: int) -> Source:
        return Batches(self._source._limited_to(count * self._size), self._size)

    def _read(self, split: InputSplit, reject: Reject) -> Iterator[Batch]:
        return (batch for _, batch in self._read_all([split], reject))

    def _read_all(self, splits: Iterable[InputSplit], reject: Reject) -> Iterator[tuple[InputSplit, Batch]]:
        pending: list[Any] = []
        for split, batch in self._source._read_all(splits, reject):
            taken = 0
            while taken < len(batch.records):
                starts = range(taken, len(batch.records) - self._size + 1, self._size)
                if not pending and len(starts) > 1:
                    yield split, self._whole_lists(batch, starts)
                    taken += len(starts) * self._size
                    continue
                if not pending:  # a list has the split, location and mark of its first record
                    first_split = split
                    is_mixed = False
                    locate = partial(locate_group, batch.locate(taken))
                    marks = partial(marks_of_group, batch.marks, taken)
                more = batch.records[taken : taken + self._size - len(pending)]
                pending += more
                taken += len(more)
                is_mixed = is_mixed or batch.is_mixed or split.path != first_split.path
                if len(pending) == self._size:
                    yield first_split, Batch([pending], locate, marks, batch.done, is_mixed=is_mixed)
                    pending = []
        if pending:
            yield first_split, Batch([pending], locate, marks, done=1.0, is_mixed=is_mixed)

    def _whole_lists(self, batch: Batch, starts: range) -> Batch:
        """Return one batch of the lists that start at these indexes of another, and end within it."""
        return Batch(
            records=[batch.records[start : start + self._size] for start in starts],
            locate=lambda index: locate_group(batch.locate(starts[index]), 0),
            marks=lambda: batch.marks()[starts.start : starts.stop : starts.step],
            done=batch.done,
            is_mixed=batch.is_mixed,
        )


def locate_group(first: RecordLocation, index: int) -> RecordLocation:
    """Return the location of a record that is a group of records, given that of the group's first."""
    return first._replace(note=f"{first.note} or later in its batch".strip())


def marks_of_group(marks: Callable[[], Sequence[object]], first_index: int) -> list[object]:
    """Return the marks of a batch whose one record is a group of records. The group has the mark of its first."""
    return [marks()[first_index]]
