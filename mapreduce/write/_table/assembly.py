"""The second pass of writing a table: staged batches, read in their final order, become parts."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, BinaryIO

from ..._encoding.class_table import ClassTable
from ..._native import loops
from ..._os.overflow import OverflowFile
from ..._types.column_types import Columns
from .final_columns import resolve_columns
from .format import Batch, Group, PartFile
from .staging import RowStager

if TYPE_CHECKING:
    from .hooks import TableHooks

WrittenPart = tuple[Any, str]  # the file that `new_file` gave, and its folder

# A part is closed at this share of `part_size`, since the rest is not worth one more row group or compressed frame.
_FULL_SHARE = 0.98


class PartAssembler:
    """Writes staged batches to parts, with a new part for each folder, and whenever `part_size` is reached.

    `new_file` opens the file for a part. With `is_continuation`, that is a fragment of one file, but not its first.
    """

    def __init__(
        self,
        table: "TableHooks",
        columns: Columns,
        new_file: Callable[[], Any],
        *,
        is_continuation: bool = False,
    ) -> None:
        self._part_size = table._part_size
        self._format = table._new_format()
        self._format.begin(columns, has_part_size=self._part_size is not None)
        self._new_file = new_file
        self._is_continuation = is_continuation
        self._bytes_per_row = 0.0  # an estimate of a row's size in a file, or 0 before any is written

        # These describe the current part.
        self._part: PartFile | None = None
        self._file: object = None
        self._folder = ""
        self._part_has_rows = False
        self._bytes_left = 0

    def write(self, batches: Iterable[tuple[str, Batch]], even_if_empty: bool) -> Iterator[WrittenPart]:
        """Write batches, each of which comes with its folder, and yield each part once all of it is in its file.

        The batches of one folder must be adjacent. If there are no rows, `even_if_empty` asks for one part that has
        only the header or schema.
        """
        has_rows = False
        for folder, folder_batches in groupby(batches, itemgetter(0)):
            has_rows = True
            self._folder = folder
            for group in self._convert_to_groups(batch for _, batch in folder_batches):
                if self._part_size is None:
                    self._current_part().add(group)
                else:
                    yield from self._add_within_size(group, self._part_size)
            yield from self._close_part()
        if even_if_empty and not has_rows:
            self._folder = ""
            self._current_part()
            yield from self._close_part()

    def _convert_to_groups(self, batches: Iterable[Batch]) -> Iterator[Group]:
        """Convert staged batches, and yield them joined into groups of the size that the format wants."""
        format = self._format
        converted: list[Group] = []
        size = 0
        for staged in _split_long_batches(batches, format.max_batch_rows):
            batch, batch_size = format.convert(staged)
            converted.append(batch)
            size += batch_size
            if size >= format.group_bytes:
                yield format.concatenate(converted)
                converted = []
                size = 0
            elif len(converted) >= format.max_pending_batches:
                converted = [format.compact(converted)]
        if converted:
            yield format.concatenate(converted)

    def _current_part(self) -> PartFile:
        """Return the open part, and begin a new one if there is none."""
        if self._part is None:
            file = self._new_file()
            self._file = file
            self._part = self._format.open(file, self._folder, is_continuation=self._is_continuation)
            self._part_has_rows = False
            if self._part_size:
                self._bytes_left = self._part_size - self._part.empty_size()
        return self._part

    def _close_part(self) -> Iterator[WrittenPart]:
        if self._part is not None:
            self._part.close()
            self._part = None
            yield self._file, self._folder

    def _add_within_size(self, rows: Group, part_size: int) -> Iterator[WrittenPart]:
        """Add rows to as many parts as it takes to keep each within `part_size`.

        The size of rows is known only once they are encoded. So guess how many fit, measure those, and try again with
        fewer if they take too much. A row that is larger than a part gets a part to itself.
        """
        start = 0
        count_limit = len(rows)  # lowered after each guess that proves too large
        while start < len(rows):
            part = self._current_part()
            count = min(count_limit, len(rows) - start)
            if self._bytes_per_row:
                count = min(count, int(self._bytes_left / self._bytes_per_row))
            count = max(1, count)
            measured, size = part.measure(rows[start : start + count])
            if size <= self._bytes_left or (count == 1 and not self._part_has_rows):
                part.add(measured)
                self._part_has_rows = True
                self._bytes_left -= size
                self._update_estimate(count, size)
                start += count
                count_limit = len(rows)
                if self._bytes_left < (1 - _FULL_SHARE) * part_size:
                    yield from self._close_part()
            elif count == 1:
                yield from self._close_part()
                count_limit = len(rows)
            else:
                count_limit = min(count - 1, int(count * _FULL_SHARE * self._bytes_left / size))

    def _update_estimate(self, count: int, size: int) -> None:
        """Estimate a row's size from the `count` rows that were just written."""
        if count > 1 or not self._bytes_per_row:
            self._bytes_per_row = size / count
        else:  # a single row says little, since it bears the whole cost of a frame or footer
            self._bytes_per_row = min(self._bytes_per_row, size) / 2


def _split_long_batches(batches: Iterable[Batch], max_rows: int) -> Iterator[Batch]:
    return (batch[start : start + max_rows] for batch in batches for start in range(0, len(batch), max_rows))


class SingleFileWriter:
    """Runs both passes by itself, for a caller of `Table.open` that has one open file, such as standard output.

    Staged batches wait in a temporary file until `close`.
    """

    def __init__(self, table: "TableHooks", file: BinaryIO) -> None:
        self._table = table
        self._file = file
        self._batches_on_disk = OverflowFile()
        self._stager = RowStager(table, loops.Codec(ClassTable()), self._store_batch)

    def write(self, key: Any, value: Any) -> None:
        self._stager.collector.add(key, value)

    def _store_batch(self, batch: Batch, labels: list[Any]) -> None:
        self._batches_on_disk.add(batch.to_bytes())

    def close(self) -> None:
        with self._batches_on_disk:
            self._stager.collector.finish()
            columns = resolve_columns(self._table, [self._stager.summary()], self._stager.collector.count)
            assembler = PartAssembler(self._table, columns, lambda: self._file)
            load = self._table._new_format().load
            list(assembler.write((("", load(data)) for data in self._batches_on_disk), even_if_empty=True))
