"""The second half of writing a table: staged_runs, in their final order, become parts."""

import marshal
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, BinaryIO

from ..._encoding.class_table import ClassTable
from ..._native import loops
from ..._os.overflow import Overflow
from ..._types.column_types import Columns
from .format import Group, PartFile
from .sinks import Table
from .staging import RowStager, settle

Drafts = list[tuple[str, bytes]]  # each with its folder
_FULL = 0.98  # of `part_size`: the rest is not worth one more row group or frame
_HELD_BYTES = 64 << 10


class Assembler:
    def __init__(
        self, table: Table, columns: Columns, new_file: Callable[[], Any], done: Callable[[Any, str], object]
    ) -> None:
        """`done` takes each file that is complete, and its folder."""
        self._format, self._cap, self._new_file, self._done = table._new_format(), table._part_size, new_file, done
        self._format.begin(columns, self._cap is not None)
        self._decode = loops.Codec(ClassTable()).decode
        self._part: PartFile | None = None
        self._row_size = 0.0  # in a file, as last seen

    def write(self, batches: Iterable[Drafts], even_if_empty: bool) -> None:
        alike = ((folder, list(rows)) for batch in batches for folder, rows in groupby(batch, itemgetter(0)))
        for folder, lists in groupby(alike, itemgetter(0)):
            self._folder, even_if_empty = folder or "", False
            for group in self._groups(rows for _, rows in lists):
                self._add(group)
            self._close()
        if even_if_empty:
            self._folder = ""
            self._open()
            self._close()

    def _groups(self, lists: Iterable[Drafts]) -> Iterator[Group]:
        format, groups, size = self._format, [], 0
        for rows in _rebatched(lists, format.least_batch_bytes, format.most_batch_rows):
            group, more = format.convert([self._decode(data) if format.has_columns else data for _, data in rows])
            groups.append(group)
            size += more
            if size >= format.group_bytes:
                yield format.joined(groups)
                groups, size = [], 0
            elif len(groups) >= format.most_held_batches:
                groups = [format.compacted(groups)]
        if groups:
            yield format.joined(groups)

    def _open(self) -> PartFile:
        if self._part is None:
            self._file = self._new_file()
            self._part, self._has_rows = self._format.open(self._file, self._folder), False
            self._room = self._cap - self._part.empty_size() if self._cap else 0
        return self._part

    def _close(self) -> None:
        if self._part is not None:
            self._part.close()
            self._done(self._file, self._folder)
            self._part = None

    def _add(self, rows: Group) -> None:
        if self._cap is None:
            self._open().add(rows)
            return
        start, most = 0, len(rows)
        while start < len(rows):
            part = self._open()
            count = max(1, min(most, len(rows) - start, int(self._room / self._row_size) if self._row_size else most))
            prepared, size = part.trial(rows[start : start + count])
            if size <= self._room or (count == 1 and not self._has_rows):  # a row larger than a part has its own
                part.add(prepared)
                self._room, self._has_rows, start, most = self._room - size, True, start + count, len(rows)
                if count > 1 or not self._row_size:
                    self._row_size = size / count
                else:  # one row says little, and its share of a frame or footer is all of it
                    self._row_size = min(self._row_size, size) / 2
                if self._room < (1 - _FULL) * self._cap:
                    self._close()
            elif count == 1:
                self._close()
                most = len(rows)
            else:
                most = min(count - 1, int(count * _FULL * self._room / size))


def _rebatched(lists: Iterable[Drafts], least_bytes: int, most_rows: int) -> Iterator[Drafts]:
    """Join lists of staged rows that have too few bytes, and split those that have too many rows."""
    pending: Drafts = []
    size = 0
    for rows in lists:
        pending += rows
        size += sum(map(len, map(itemgetter(1), rows)))
        if size >= least_bytes or len(pending) >= most_rows:
            yield from _split(pending, most_rows)
            pending, size = [], 0
    yield from _split(pending, most_rows)


def _split(rows: Drafts, most_rows: int) -> Iterator[Drafts]:
    return (rows[start : start + most_rows] for start in range(0, len(rows), most_rows))


class WholeFile:
    """Both halves, for a writer that is given one file."""

    def __init__(self, table: Table, file: BinaryIO) -> None:
        self._table, self._file, self._waiting = table, file, Overflow()
        self._drafter = RowStager(table, self._keep, bytes)
        self.write = self._drafter.write
        self._held: Drafts = []
        self._size = 0

    def _keep(self, folder: str, data: bytes) -> None:
        self._held.append(("", data))
        self._size += len(data)
        if self._size >= _HELD_BYTES:
            self._waiting.add(marshal.dumps(self._held))
            self._held, self._size = [], 0

    def close(self) -> None:
        with self._waiting:
            self._waiting.add(marshal.dumps(self._held))
            columns = settle(self._table, [self._drafter.summary()], rows=0)
            assembler = Assembler(self._table, columns, lambda: self._file, lambda file, folder: None)
            assembler.write(map(marshal.loads, self._waiting), even_if_empty=True)
