"""The sources behind `read.batches` and `map_batches`, whose records are lists of another source's records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from .._native import loops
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


class RowBatches(Batches):
    """Groups rows into lists for `Dataset.map_batches`. Each list is a batch of its own, as a `RowGroup`."""

    def _read_all(self, splits: Iterable[InputSplit], reject: Reject) -> Iterator[tuple[InputSplit, Batch]]:
        rows: list[Any] = []
        origins: list[_Origin] = []
        for split, batch in self._source._read_all(splits, reject):
            marks = cache(batch.marks)  # a source cannot go back for them, and a row that is retried asks late
            taken = 0
            while taken < len(batch.records):
                more = batch.records[taken : taken + self._size - len(rows)]
                origins.append(_Origin(split, batch._replace(marks=marks), range(taken, taken + len(more))))
                rows += more
                taken += len(more)
                if len(rows) == self._size:
                    yield RowGroup(rows, origins).as_batch()
                    rows, origins = [], []
        if rows:
            yield RowGroup(rows, origins).as_batch()


class _Origin(NamedTuple):
    """Says where some consecutive rows of a group were read."""

    split: InputSplit
    batch: Batch
    indexes: range

    def marks(self) -> Sequence[object]:
        return self.batch.marks()[self.indexes.start : self.indexes.stop]

    def one_by_one(self, rows: list[Any]) -> Batch:
        """Return a batch in which each of the rows is a list of one, and has its own location, mark and text."""
        _, batch, indexes = self

        def text_of(index: int) -> str:
            if batch.source_text is not None:
                return batch.source_text(indexes[index])
            return batch._replace(records=rows).text_of(index)

        return batch._replace(
            records=[[row] for row in rows],
            locate=lambda index: batch.locate(indexes[index]),
            marks=self.marks,
            source_text=text_of,
        )


class RowGroup(list[list[Any]]):
    """The records of a batch whose one record is a list of rows.

    A job that skips bad records never skips such a record. It undoes the failed call, and maps the rows one at a time.
    So in a task's numbering of its records, the numbers after a group's are reserved for the group's rows.
    """

    has_failed = False  # and its rows have yet to be retried
    _saved_rows: Callable[[], list[Any]] | None = None

    def __init__(self, rows: list[Any], origins: list[_Origin]) -> None:
        super().__init__([rows])
        self.row_count = len(rows)
        self._origins = origins

    def as_batch(self) -> tuple[InputSplit, Batch]:
        """Return the group's split and batch. It has the split, location and mark of its first row."""
        origins = self._origins
        split, first, indexes = origins[0]
        return split, Batch(
            records=self,
            locate=lambda index: locate_group(first.locate(indexes.start), index),
            marks=lambda: [mark for origin in origins for mark in origin.marks()][:1],  # which caches those of all rows
            done=origins[-1].batch.done,
            is_mixed=any(origin.batch.is_mixed or origin.split.path != split.path for origin in origins),
        )

    def save_rows(self, codec: loops.Codec) -> None:
        """Keep a copy of the rows for a retry, since the map may change them before it fails."""
        self._saved_rows = partial(list, tuple(self[0]))
        with suppress(Exception):  # only a source of the user's can give rows that cannot be pickled
            self._saved_rows = partial(codec.decode, codec.encode(self[0]))

    def take_rows_to_retry(self) -> list[tuple[InputSplit, Batch]]:
        """Return batches whose records are lists of one row if the group has failed, and otherwise none."""
        if not self.has_failed:
            return []
        assert self._saved_rows is not None
        self.has_failed = False
        rows = iter(self._saved_rows())
        return [(origin.split, origin.one_by_one(list(islice(rows, len(origin.indexes))))) for origin in self._origins]


def locate_group(first: RecordLocation, index: int) -> RecordLocation:
    """Return the location of a record that is a group of records, given that of the group's first."""
    return first._replace(note=f"{first.note} or later in its batch".strip())


def marks_of_group(marks: Callable[[], Sequence[object]], first_index: int) -> list[object]:
    """Return the marks of a batch whose one record is a group of records. The group has the mark of its first."""
    return [marks()[first_index]]
