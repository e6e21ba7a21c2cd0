"""The first pass of writing a table: a task checks each row as it is emitted, and stages its rows in batches.

`RowStager` defines the rules. Its `collector` takes the pairs, and calls on it for each row that is new or wrong in
any way, and for each batch. Each task also sums up the columns that it saw, for `final_columns.py`.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ..._encoding import columns as emitted_columns
from ..._native import loops
from ..._os import user_code
from ..._types import column_types
from ..._types.column_types import MAX_COLUMNS, Columns, SchemaConflict
from ..._types.plain_cells import fitting_cells
from ..._types.widths import SourceWidths, with_source_widths
from .._sink import CONVERSION_ERRORS, Row, convert_cells, unwritable_pair
from . import emitted_arrays
from .final_columns import TOO_MANY_COLUMNS, describe_conflict, too_many_rows
from .folders import FolderNames
from .format import Batch, batch_rows

if TYPE_CHECKING:
    from ..._types.schema import DeclaredType
    from .hooks import TableHooks

ACTIVITY = "writing"  # for the report

# Takes a batch, and the label of each row in it, or none. `RowCollector` says what a label is.
StoreBatch = Callable[[Batch, list[Any]], object]

# A batch should fit in the CPU's cache, unless that leaves too few rows to be worth the fixed cost of each column.
_BATCH_ROWS = 4096
_BATCH_BYTES = 512 << 10
_BATCH_BYTES_PER_COLUMN = 16 << 10
_MAX_BATCH_BYTES = 4 << 20
_MIN_COLUMN_ROWS = 128  # fewer rows from `emit_many` are cheaper one at a time
_LINE = ""  # the one column of a format that has none


class RowStager:
    """Checks and stages the rows of one task, and keeps track of their columns.

    In a reduce, `merger` knows the current key, which orders a row among those of all tasks. With `labels_keys`, the
    rows are labelled with it.
    """

    widths_type = SourceWidths

    def __init__(
        self,
        table: "TableHooks",
        codec: loops.Codec,
        store: StoreBatch,
        merger: loops.Merger | None = None,
        *,
        labels_keys: bool = False,
    ) -> None:
        self._table = table
        self._format = table._new_format()
        self._codec = codec
        self._store = store
        self._merger = merger
        self._labels_keys = labels_keys
        self._folder_names = FolderNames(table._partition_by, table._schema)
        # A column's rank is whether it comes from the value, and then the sort key of the first row that had it.
        self._ranks: dict[str, tuple[bool, str]] = {}
        self._kinds: Columns = {}

        # The compiled collector reads these, to handle the common row by itself.
        self.shape = table._shape
        self.make_row = table._row_maker()
        self.takes_dicts = self.shape.takes_dicts and not table._schema
        self.encode_row = self._format.encode_row
        self.checks_every_row = self._format.most_rows is not None
        self.partition_by = table._partition_by
        self.folders = self._folder_names.known

        self.collector = loops.RowCollector(codec, self, merger if labels_keys else None)
        self._limit_batches()
        if self.encode_row is not None:
            self.collector.add_column(_LINE, self._format.plain_cells, bytes)

    def summary(self) -> str:
        """Return the name, rank and kind of each column seen, as JSON. The collector must have finished."""
        columns = [(name, rank, self._kinds.get(name, column_types.NULL)) for name, rank in self._ranks.items()]
        return json.dumps(columns)

    def folder_summary(self) -> str:
        """Return what `overwrite="partitions"` needs to know of the folders seen, as JSON."""
        from ..._types.folder_values import summarize

        return summarize(self._folder_names.values)

    # One row.

    def check_row(self, key: Any, value: Any) -> tuple[Row, str]:
        """Return a pair's staged cells and its folder, and add any new columns. Raise if the table cannot hold it."""
        value = self._without_widths(value)
        format = self._format
        try:
            row = self.make_row(key, value)
            folder = self._folder_names.of_row(row) if self.partition_by else ""
            if self.encode_row is not None:
                return {_LINE: self.encode_row(row)}, folder
            format.check_columns(row)
            cells = convert_cells(format.stage_cell, row)
            if self.collector.count == format.most_rows:
                raise ValueError(too_many_rows(self._table, self.collector.count + 1, self.collector.count))
            new_names = [name for name in row if name not in self._ranks]
            self._check_names(new_names)
        except CONVERSION_ERRORS as error:
            raise unwritable_pair(self._table._label, key, error, row=value) from None
        if new_names:
            self._add_columns(key, new_names)
        return cells, folder

    def _without_widths(self, value: Any) -> Any:
        """Return a value without the widths that `emit_many` wraps narrow numbers in. Other widths start a batch."""
        widths = None
        if type(value) is tuple and value and type(value[0]) is SourceWidths:
            widths, value = value
        if widths != self.collector.widths:
            self.collector.flush()
            self.collector.widths = widths
        return value

    def _check_names(self, new_names: list[Any]) -> None:
        for name in new_names:
            if not isinstance(name, str):
                raise TypeError(f"a column's name must be a str, and the value has the key {name!r}")
            name.encode("utf-8", self._table._errors)  # raises for half a surrogate pair
        if len(self._ranks) + len(new_names) > MAX_COLUMNS:
            raise ValueError(TOO_MANY_COLUMNS)

    def _add_columns(self, key: Any, new_names: list[str]) -> None:
        """Rank the columns that the current row is the first to have, and tell the collector how to stage them."""
        if self.collector.rows >= batch_rows(len(self._ranks) + len(new_names)):
            self.collector.flush()
        key_cells = self.shape.cells_of("key", key)
        sort_key = "" if self._merger is None else self._merger.encoded_key[:256].hex()
        for name in map(str.__str__, new_names):
            self._ranks[name] = name not in key_cells, sort_key
            declared = self._table._schema.get(name)
            if declared is None:
                self.collector.add_column(name, self._format.plain_cells, self._format.stage_cell)
            else:
                plain = fitting_cells(self._format.plain_cells, declared)
                self.collector.add_column(name, plain, partial(self._stage_declared_cell, declared))
        self._limit_batches()

    def _stage_declared_cell(self, declared: "DeclaredType", cell: Any) -> Any:
        from .declared import fitted_cell

        return self._format.stage_cell(fitted_cell(cell, declared))

    def _limit_batches(self) -> None:
        arrays = max(len(self._ranks), column_types.count_leaves(self._kinds))
        self.collector.max_rows = min(_BATCH_ROWS, batch_rows(len(self._ranks)))
        self.collector.max_bytes = min(_MAX_BATCH_BYTES, max(_BATCH_BYTES, arrays * _BATCH_BYTES_PER_COLUMN))

    # A batch.

    def write_rows(self, cells: dict[str, list[Any]], keys: list[Any], labels: list[Any]) -> None:
        """Stage the collector's pending rows. If their types conflict, raise with the key of the row at fault."""
        with user_code.suspended():
            try:
                batch, kinds = self._format.pack(cells, len(keys))
                self._kinds = self._merged(self._kinds, kinds)
            except SchemaConflict:
                self._raise_for_conflicting_row(cells, keys)
                raise
            self._limit_batches()
            self._store(batch, labels)

    def _raise_for_conflicting_row(self, cells: dict[str, list[Any]], keys: list[Any]) -> None:
        kinds = self._kinds
        for row, key in enumerate(keys):
            try:
                row_kinds = self._format.kinds_of({name: [column[row]] for name, column in cells.items()})
                kinds = self._merged(kinds, row_kinds)
            except SchemaConflict as conflict:
                reason = describe_conflict(self._table, conflict)
                shown = {name: column[row] for name, column in cells.items()}
                raise unwritable_pair(self._table._label, key, reason, row=shown, is_current_pair=False) from None

    def _merged(self, known: Columns, kinds: Columns) -> Columns:
        """Merge the kinds of a batch into the known ones. Raise SchemaConflict if no types hold both."""
        widths = self.collector.widths
        if isinstance(widths, SourceWidths):
            sources = self.shape.column_kinds(*widths.kinds())
            kinds = {
                name: with_source_widths(kind, sources.get(name, column_types.NULL)) for name, kind in kinds.items()
            }
        return column_types.merge_columns(known, kinds)

    def write_columns(self, keys: Any, values: Any, count: int) -> bool:
        """Stage a chunk of `emit_many` as one batch. Return False, with nothing staged, if it must go row by row.

        That is also how any error is raised, with the key of the row at fault.
        """
        if count < _MIN_COLUMN_ROWS or self.checks_every_row or self.encode_row is not None:
            return False
        first_key, first_value = emitted_arrays.first_pair(keys, values)
        self.check_row(self._codec.checked_key(first_key), first_value)  # which adds the columns, and sets the widths
        if self.collector.widths is not None:
            _, values = values
        columns = emitted_arrays.columns_of(self.shape, keys, values)
        if columns is None or not columns.keys() <= self._ranks.keys():
            return False
        self.collector.flush()
        try:
            labels = self._labels_of(columns, count)
            staged = {name: self._staged_column(name, column, count) for name, column in columns.items()}
            with user_code.suspended():
                batch, kinds = self._format.pack(staged, count)
            self._kinds = self._merged(self._kinds, kinds)
        except CONVERSION_ERRORS:
            return False
        with user_code.suspended():
            self._store(batch, labels)
        return True

    def _staged_column(self, name: str, column: Any, count: int) -> Any:
        if not self._table._schema and self._format.takes_array(column):
            return column
        return self.collector.staged_cells(name, emitted_arrays.cells_of(column, count))

    def _labels_of(self, columns: dict[str, Any], count: int) -> list[Any]:
        if self._labels_keys and self._merger is not None:
            return [self._merger.encoded_key] * count
        if not self.partition_by:
            return []
        missing = emitted_columns.Constant(None)  # which only a schema allows
        cells = [emitted_arrays.cells_of(columns.get(name, missing), count) for name in self.partition_by]
        return self._folder_names.of_columns(cells)
