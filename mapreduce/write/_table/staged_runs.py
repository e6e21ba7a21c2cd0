"""Keep a table's staged batches in run files, and read them back in the order of the table.

Each record holds one batch, under a key that gives it its place:

- By default the key is the position of the batch's first row, so a run can be divided among write tasks.
- With `partition_by` it is the rows' folder. Batches wait in memory until there are enough to sort into a run.
- In the reduces of a table that is one file, the partitions' rows are interleaved by the key that reduce had. A batch
  then carries that key for each row, and the record has the first.
"""

import marshal
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence

from ..._encoding import tags
from ..._encoding.runfile import Run, RunWriter
from ..._native import loops
from ..._native.fallback.blocks import BlockBuilder
from ..._native.fallback.codec import varint
from ..._shuffle import merging
from ..._shuffle.ranges import KeyRange
from .format import Batch, TableFormat

ACTIVITY = "writing"  # for the report

_RECORD_BYTES = 1 << 20  # a larger batch is stored in pieces
_INTERLEAVING_BYTES = 4 << 20  # for one record of each partition together
_MIN_RECORD_BYTES = 4 << 10
_SORTING_OVERHEAD = 3  # sorting holds the batches, their concatenation and the sorted rows
_LABEL_BYTES = 12
_BYTES_PER_ARRAY = 1 << 10


class _RecordWriter:
    """Writes batches to one run, as records of a limited size."""

    def __init__(self, run: RunWriter, record_bytes: int = _RECORD_BYTES) -> None:
        self._blocks = BlockBuilder(run)
        self._record_bytes = record_bytes

    def pieces(self, rows: int, size: int) -> Iterator[slice]:
        """Divide rows that take `size` bytes into as many pieces as they need records."""
        step = max(1, rows * self._record_bytes // max(1, size))
        return (slice(start, start + step) for start in range(0, rows, step))

    def add(self, key: bytes, batch: Batch, *, folder: str = "", row_keys: Sequence[bytes] = ()) -> None:
        record = marshal.dumps((folder, list(row_keys), batch.to_bytes()))
        value = bytes([tags.BYTES]) + varint(len(record)) + record  # the codec would take fresh pages for its copy
        self._blocks.add(0, key, b"", value, is_single_value=True)

    def finish(self) -> None:
        self._blocks.finish()


def _records_of(merger: loops.Merger) -> Iterator[tuple[str, list[bytes], bytes]]:
    """Yield the folder, the rows' keys and the batch's bytes of each record."""
    while records := merger.next_batch():
        yield from map(marshal.loads, records)


class OrderedRuns:
    """Stores a task's batches in one run, in the order in which they come."""

    def __init__(self, new_run: Callable[[], RunWriter], interleaved_partitions: int = 1) -> None:
        """If rows are labelled with keys, give the number of partitions, whose runs will all be read at once."""
        record_bytes = min(_RECORD_BYTES, max(_MIN_RECORD_BYTES, _INTERLEAVING_BYTES // interleaved_partitions))
        self._records = _RecordWriter(new_run(), record_bytes)
        self._rows = 0

    def add(self, batch: Batch, row_keys: list[bytes]) -> None:
        """Store a batch, with the encoded key of each row or with none."""
        for rows in self._records.pieces(len(batch), batch.size + sum(map(len, row_keys))):
            keys = row_keys[rows]
            position = (self._rows + rows.start).to_bytes(8)
            self._records.add(keys[0] if keys else position, batch[rows], row_keys=keys)
        self._rows += len(batch)

    def finish(self) -> None:
        """Complete the run."""
        self._records.finish()


class FolderRuns:
    """Stores a task's batches in runs that are sorted by folder, so that no task has more than one part open."""

    def __init__(self, new_run: Callable[[], RunWriter], memory: int) -> None:
        self._new_run = new_run
        self._limit = memory // _SORTING_OVERHEAD
        self._batches: list[Batch] = []
        self._folders: list[str] = []
        self._size = 0

    def add(self, batch: Batch, folders: list[str]) -> None:
        """Store a batch, with the folder of each row."""
        self._batches.append(batch.concatenate([batch]))  # a copy, since its arrays may be the user's
        self._folders += folders
        self._size += batch.size + _LABEL_BYTES * len(batch) + _BYTES_PER_ARRAY * batch.width
        if self._size >= self._limit:
            self.finish()

    def finish(self) -> None:
        """Write the waiting rows as a run."""
        if not self._batches:
            return
        rows_by_folder = loops.rows_by_label(self._folders)
        folders = sorted(rows_by_folder)
        batch = self._batches[0].concatenate(self._batches)
        self._batches, self._folders, self._size = [], [], 0
        order = array("I", b"".join(rows_by_folder[folder] for folder in folders))
        batch = batch.take(order)

        records = _RecordWriter(self._new_run())
        row_size = batch.size / len(batch)
        start = 0
        for folder in folders:
            count = len(rows_by_folder[folder]) // order.itemsize
            of_folder = batch[start : start + count]
            for rows in records.pieces(count, int(count * row_size)):
                records.add(folder.encode(), of_folder[rows], folder=folder)
            start += count
        records.finish()


class StagedRunReader:
    """Reads the batches of staged runs, within a write task's memory."""

    def __init__(
        self, format: TableFormat, codec: loops.Codec, memory: int, temporary_run: Callable[[], RunWriter]
    ) -> None:
        self._format = format
        self._codec = codec
        self._memory = memory
        self._temporary_run = temporary_run

    def merged(self, runs: Sequence[Run], keys: KeyRange) -> Iterator[tuple[str, Batch]]:
        """Yield the batches whose records' keys are in a range, in the order of those keys, each with its folder."""
        spans = merging.range_spans(runs, keys)
        spans, _ = merging.merge_to_fan_in(spans, keys, self._memory, self._codec, self._temporary_run)
        merger = loops.Merger(merging.open_segments(spans, self._memory), self._codec, *keys)
        for folder, _, data in _records_of(merger):
            yield folder, self._format.load(data)

    def interleaved(self, runs: Sequence[Run], keys: KeyRange) -> Iterator[Batch]:
        """Yield the rows whose own keys are in a range, in the order of those keys.

        Each round looks at the next rows of every run. The run whose rows end at the lowest key sets a bound, up to
        which no unread row can come earlier. All rows up to that bound are sorted and passed on.
        """
        spans = merging.range_spans(runs, keys)
        memory = min(self._memory, _INTERLEAVING_BYTES) // max(1, len(spans))
        queues = [_RowQueue(self._keyed_batches(span, memory, keys)) for span in spans]
        while queues := [queue for queue in queues if queue.refill()]:
            bound, limiting = min((queue.keys[-1], number) for number, queue in enumerate(queues))
            row_keys: list[bytes] = []
            batches = []
            for number, queue in enumerate(queues):
                find_end = bisect_right if number <= limiting else bisect_left  # a tie goes to the earlier run
                some_keys, batch = queue.pop(find_end(queue.keys, bound))
                if some_keys:
                    row_keys += some_keys
                    batches.append(batch)
            order = sorted(range(len(row_keys)), key=row_keys.__getitem__)
            yield batches[0].concatenate(batches).take(array("I", order))

    def _keyed_batches(self, span: merging.RunSpan, memory: int, keys: KeyRange) -> Iterator[tuple[list[bytes], Batch]]:
        low, high = keys
        merger = loops.Merger(merging.open_segments([span], memory), self._codec)
        for _, row_keys, data in _records_of(merger):
            start = 0 if low is None else bisect_left(row_keys, low)
            end = len(row_keys) if high is None else bisect_left(row_keys, high)
            if start < end:
                yield row_keys[start:end], self._format.load(data)[start:end]


class _RowQueue:
    """Holds the next rows of one run, with their keys."""

    _batch: Batch

    def __init__(self, batches: Iterator[tuple[list[bytes], Batch]]) -> None:
        self._batches = batches
        self._refill_below = 1
        self.keys: list[bytes] = []

    def refill(self) -> bool:
        """Read another batch if less than half of one is left, and return whether there are any rows.

        Waiting for the queue to run empty would make a round for each batch of each run, and a round visits all runs.
        """
        if len(self.keys) < self._refill_below and (following := next(self._batches, None)) is not None:
            keys, batch = following
            self._batch = batch.concatenate([self._batch, batch]) if self.keys else batch
            self.keys += keys
            self._refill_below = 1 + len(keys) // 2
        return bool(self.keys)

    def pop(self, count: int) -> tuple[list[bytes], Batch]:
        """Remove the first rows, and return their keys and those rows."""
        first = self.keys[:count], self._batch[:count]
        self.keys = self.keys[count:]
        self._batch = self._batch[count:]
        return first
