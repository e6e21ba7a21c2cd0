"""The first pass of writing a table: a task checks each row as it is emitted, and stages it.

A part's header or schema, and which rows it holds, are known only once every task is done. So rows wait in run files,
and each task sums up the columns that it saw. `resolve_columns` merges those summaries, and `assembly.py` is the second
pass.
"""

import datetime
import json
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ..._encoding.class_table import ClassTable
from ..._native import loops
from ..._types import column_types, hive
from ..._types.column_types import MAX_COLUMNS, ColumnKind, Columns, SchemaConflict
from ..._types.widths import SourceWidths, with_source_widths
from ...errors import StorageError, TaskError, redact
from .._sink import CONVERSION_ERRORS, Row, convert_cells, unwritable_pair
from .._text_cells import render_table_cell
from .format import batch_bytes, batch_rows

if TYPE_CHECKING:
    from .hooks import TableHooks

# Types are inferred from batches of rows of about this size. Both limits are adjusted for wide tables.
_BATCH_BYTES = 256 << 10
_BATCH_ROWS = 2048

_MAX_FOLDER_NAME_BYTES = 255
_MAX_FOLDER_PATH_BYTES = 1000
_MAX_CACHED_FOLDERS = 16_384
# Equal values of these types have the same folder, so they can be the keys of a cache. True and 1 could not.
_CACHEABLE_TYPES = frozenset((str, int, datetime.date, type(None)))

_TOO_MANY_COLUMNS = f"a table may have at most {MAX_COLUMNS:,} columns; put such a dict in a column of its own"


class RowStager:
    """Checks and stages the rows of one task, and keeps track of their columns.

    `store_row` takes each row's folder and its staged bytes. `current_sort_key` returns what orders the current row
    among the rows of all tasks, which in a reduce is its encoded key. By default, only the order of the tasks counts.
    """

    def __init__(
        self,
        table: "TableHooks",
        store_row: Callable[[str, bytes], object],
        current_sort_key: Callable[[], bytes] = bytes,
    ) -> None:
        self._table = table
        self._format = table._new_format()
        self._store_row = store_row
        self._current_sort_key = current_sort_key
        self._encode = loops.Codec(ClassTable()).encode
        self._row_count = 0
        self._folder_cache: dict[tuple[Any, ...], str] = {}
        self.folder_values: dict[str, tuple[Any, ...]] = {}  # for each folder, the values in one of its rows

        # A column's rank is whether it comes from the value, and then the sort key of the first row that had it.
        self._ranks: dict[str, tuple[bool, str]] = {}
        self._kinds: Columns = {}

        # These rows are staged already, but their types are yet to be inferred. Their keys are kept for errors.
        self._pending_keys: list[Any] = []
        self._pending_rows: list[Row] = []
        self._pending_bytes = 0
        self._pending_widths: SourceWidths | None = None
        self._batch_bytes = _BATCH_BYTES
        self._batch_rows = _BATCH_ROWS

    def write(self, key: Any, value: Any) -> None:
        """Stage one pair as a row. Raise if the table cannot hold it."""
        table = self._table
        format = self._format
        widths = None
        if type(value) is tuple and value and type(value[0]) is SourceWidths:  # as `emit_many` wraps narrow numbers
            widths, value = value
        if widths != self._pending_widths:
            self._infer_pending()
            self._pending_widths = widths
        try:
            row = table._make_row(key, value)
            folder = self._cached_folder_of(row) if table._partition_by else ""
            staged_row = format.stage_row(row)
            if self._row_count == format.most_rows:
                raise ValueError(_too_many_rows(table, self._row_count + 1, self._row_count))
            if format.has_columns and not row.keys() <= self._ranks.keys():
                self._add_columns(key, row)
        except CONVERSION_ERRORS as error:
            raise unwritable_pair(table._label, key, error) from None
        data = self._encode(staged_row) if format.has_columns else staged_row
        self._store_row(folder, data)
        self._row_count += 1
        if format.is_inferred is not None:
            self._pending_keys.append(key)
            self._pending_rows.append(staged_row)
            self._pending_bytes += len(data)
            if self._pending_bytes >= self._batch_bytes or len(self._pending_rows) >= self._batch_rows:
                self._infer_pending()

    def summary(self) -> str:
        """Return the name, rank and kind of each column seen, as JSON for `resolve_columns`."""
        self._infer_pending()
        columns = [(name, rank, self._kinds.get(name, column_types.NULL)) for name, rank in self._ranks.items()]
        return json.dumps(columns)

    def _cached_folder_of(self, row: Row) -> str:
        columns = self._table._partition_by
        values = tuple(row.get(name, ...) for name in columns)  # `...` marks a missing column, and is never cached
        if not _CACHEABLE_TYPES.issuperset(map(type, values)):
            return self._noted(_folder_of(row, columns), values)
        folder = self._folder_cache.get(values)
        if folder is None:
            if len(self._folder_cache) >= _MAX_CACHED_FOLDERS:
                self._folder_cache.clear()
            folder = self._noted(_folder_of(row, columns), values)
            self._folder_cache[values] = folder
        return folder

    def _noted(self, folder: str, values: tuple[Any, ...]) -> str:
        self.folder_values[folder] = values
        return folder

    def _add_columns(self, key: Any, row: Row) -> None:
        """Check and rank the columns that this row is the first to have."""
        new_names = [name for name in row if name not in self._ranks]
        for name in new_names:
            if not isinstance(name, str):
                raise TypeError(f"a column's name must be a str, and the value has the key {name!r}")
            name.encode("utf-8", self._table._errors)  # raises for half a surrogate pair
        if len(self._ranks) + len(new_names) > MAX_COLUMNS:
            raise ValueError(_TOO_MANY_COLUMNS)
        key_cells = self._table._shape.key_cells(key)
        sort_key = self._current_sort_key()[:256].hex()
        self._ranks |= {name: (name not in key_cells, sort_key) for name in new_names}
        self._batch_rows = min(_BATCH_ROWS, batch_rows(len(self._ranks)))

    def _infer_pending(self) -> None:
        """Merge the types of the pending rows into those of the columns."""
        if not self._pending_rows:
            return
        try:
            self._kinds = self._merge_kinds(self._kinds, self._pending_rows)
        except SchemaConflict:
            self._raise_for_conflicting_row()
            raise
        self._pending_keys = []
        self._pending_rows = []
        self._pending_bytes = 0
        self._batch_bytes = max(_BATCH_BYTES, batch_bytes(column_types.count_leaves(self._kinds)))

    def _raise_for_conflicting_row(self) -> None:
        """Go through the pending rows one at a time, and raise with the key of the first that does not fit."""
        kinds = self._kinds
        for key, row in zip(self._pending_keys, self._pending_rows, strict=True):
            try:
                kinds = self._merge_kinds(kinds, [row])
            except SchemaConflict as conflict:
                reason = _describe_conflict(conflict)
                raise unwritable_pair(self._table._label, key, reason, is_current_pair=False) from None

    def _merge_kinds(self, known: Columns, rows: list[Row]) -> Columns:
        """Return column kinds that hold both the `known` kinds and these rows. Raise SchemaConflict if none do."""
        names = filter(self._format.is_inferred, set().union(*rows))
        columns = column_types.infer_columns(rows, names)
        if self._pending_widths is not None:
            sources = self._table._column_kinds(*self._pending_widths.kinds())
            columns = {
                name: with_source_widths(kind, sources.get(name, column_types.NULL)) for name, kind in columns.items()
            }
        return column_types.merge_columns(known, columns)


def resolve_columns(table: "TableHooks", summaries: Iterable[str], row_count: int) -> Columns:
    """Merge the summaries of all tasks, in task order, into the table's final columns.

    Unless a schema gives the order, the keys' columns come first. The others follow in the order in which they would
    first appear in a `Result`. Raise if the table has too many rows or columns, or if the tasks' types conflict.
    """
    row_limit = table._new_format().most_rows
    if row_limit is not None and row_count > row_limit:
        raise StorageError(_too_many_rows(table, row_count, row_limit))
    ranks: dict[str, tuple[bool, str, int, int]] = {}
    kinds: Columns = {}
    for task, summary in enumerate(summaries):
        for position, (name, (is_from_value, sort_key), kind_as_json) in enumerate(json.loads(summary)):
            rank = (is_from_value, sort_key, task, position)
            ranks[name] = min(ranks.get(name, rank), rank)
            known_kind = kinds.get(name, column_types.NULL)
            try:
                kinds[name] = column_types.call_for_field(
                    name, column_types.merge_kinds, known_kind, ColumnKind.from_json(kind_as_json)
                )
            except SchemaConflict as conflict:
                raise _unwritable_table(table, _describe_conflict(conflict)) from None
        if len(ranks) > MAX_COLUMNS:
            raise _unwritable_table(table, _TOO_MANY_COLUMNS)

    if table._schema:
        names = list(table._schema)
    elif ranks:
        names = sorted(ranks, key=ranks.__getitem__)
    else:
        names = table._shape.default_columns() or ["value"]
    return {name: kinds.get(name, column_types.NULL) for name in names}


def _folder_of(row: Row, columns: tuple[str, ...]) -> str:
    """Return the path of a row's Hive folder, such as `year=2024/month=5`."""
    missing = [name for name in columns if name not in row]
    if missing:
        present = ", ".join(map(str, row))[:300]
        raise ValueError(f"`partition_by` names the column {missing[0]!r}, and this row has only {present}")
    texts = convert_cells(_folder_text, {name: row[name] for name in columns})
    names = list(map(hive.folder_name, texts, texts.values()))
    longest = max(names, key=len)
    if len(longest) > _MAX_FOLDER_NAME_BYTES or sum(map(len, names)) + len(names) > _MAX_FOLDER_PATH_BYTES:
        raise ValueError(
            f"the value of the column {columns[names.index(longest)]} is too long for a folder's name, which may "
            f"take {_MAX_FOLDER_NAME_BYTES} bytes once it is escaped, and all of a row's together "
            f"{_MAX_FOLDER_PATH_BYTES:,}"
        )
    return "/".join(names)


def _folder_text(value: Any) -> bytes | None:
    """Return a value's text for a folder's name, not yet escaped. Equal numbers, such as 1 and 1.0, get the same."""
    if isinstance(value, list | tuple | dict | set | frozenset):
        raise TypeError(f"a {type(value).__name__} cannot name a folder")
    text = render_table_cell(value, "strict")
    if text is not None and isinstance(value, float | Decimal) and re.fullmatch(rb"-?\d+\.\d+", text):
        if not value:  # also -0.0
            return b"0"
        return text.rstrip(b"0").rstrip(b".")
    return text


def _describe_conflict(conflict: SchemaConflict) -> str:
    return f"the pairs do not fit one Parquet schema: {conflict}. Give each column one type, or write JSON Lines"


def _too_many_rows(table: "TableHooks", row_count: int, row_limit: int) -> str:
    return (
        f"{redact(table.directory)} would have {row_count:,} rows or more, and a sheet holds {row_limit:,} below its "
        "header. Write CSV or Parquet"
    )


def _unwritable_table(table: "TableHooks", reason: str) -> TaskError:
    return TaskError(f"{table._label} cannot write {redact(table.directory)}: {reason}")
