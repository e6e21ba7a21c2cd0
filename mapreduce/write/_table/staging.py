"""The first half of writing a table: a task checks each row as it is emitted, and stages it.

A part's header or schema, and which rows it holds, are known only once every task is done. So rows wait in run
files, and each task sums up the columns that it saw. `_assembly.py` is the second half.
"""

import datetime
import json
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from ..._encoding.class_table import ClassTable
from ..._native import loops
from ..._types import column_types, hive
from ..._types.column_types import MOST_COLUMNS, Columns, Kind, SchemaConflict
from ..._types.widths import SourceWidths, narrowed
from ...errors import StorageError, TaskError, redact
from .._cells import table_cell
from .._sink import REFUSALS, unwritable
from .format import batch_bytes, batch_rows
from .rows import Row, each_cell
from .sinks import Table

_LONGEST_NAME, _LONGEST_FOLDERS = 255, 1000
_BATCH_BYTES, _BATCH_ROWS = 256 << 10, 2048
_MOST_FOLDERS_KNOWN = 16_384
_NAMED_BY_VALUE = frozenset((str, int, datetime.date, type(None)))  # unlike True and 1, equal ones have one name
_ADVICE = "Give each column one type, or write JSON Lines"


class RowStager:
    def __init__(self, table: Table, keep: Callable[[str, bytes], object], filed_under: Callable[[], bytes]) -> None:
        """`keep` takes a folder and a draft. `filed_under` gives what orders the row in hand among all tasks' rows."""
        self._table, self._format, self._keep, self._filed_under = table, table._new_format(), keep, filed_under
        self._encode = loops.Codec(ClassTable()).encode
        self._ranks: dict[str, tuple[bool, str]] = {}
        self._kinds: Columns = {}
        self._folders: dict[tuple[Any, ...], str] = {}
        self._keys: list[Any] = []
        self._rows: list[Row] = []
        self._size = self._count = 0
        self._batch_bytes, self._batch_rows = _BATCH_BYTES, _BATCH_ROWS
        self._widths: SourceWidths | None = None  # of the rows that wait to be inferred

    def write(self, key: Any, value: Any) -> None:
        table, format, widths = self._table, self._format, None
        if type(value) is tuple and value and type(value[0]) is SourceWidths:
            widths, value = value
        if widths != self._widths:
            self._infer()
            self._widths = widths
        try:
            row = table._row(key, value)
            folder = self._folder_of(row) if table._partition_by else ""
            draft = format.draft(row)
            if self._count == format.most_rows:
                raise ValueError(_too_many_rows(table, self._count + 1, self._count))
            if format.has_columns and not row.keys() <= self._ranks.keys():
                self._add_columns(key, row)
        except REFUSALS as error:
            raise unwritable(table._label, key, error) from None
        data = self._encode(draft) if format.has_columns else draft
        self._keep(folder, data)
        self._count += 1
        if format.inferred is not None:
            self._keys.append(key)
            self._rows.append(draft)
            self._size += len(data)
            if self._size >= self._batch_bytes or len(self._rows) >= self._batch_rows:
                self._infer()

    def _folder_of(self, row: Row) -> str:
        columns = self._table._partition_by
        values = tuple(row.get(name, ...) for name in columns)
        if not _NAMED_BY_VALUE.issuperset(map(type, values)):
            return _folder_of(row, columns)
        if (folder := self._folders.get(values)) is None:
            if len(self._folders) >= _MOST_FOLDERS_KNOWN:
                self._folders.clear()
            folder = self._folders[values] = _folder_of(row, columns)
        return folder

    def _add_columns(self, key: Any, row: Row) -> None:
        new = [name for name in row if name not in self._ranks]
        for name in new:
            if not isinstance(name, str):
                raise TypeError(f"a column's name must be a str, and the value has the key {name!r}")
            name.encode("utf-8", self._table._errors)
        if len(self._ranks) + len(new) > MOST_COLUMNS:
            raise ValueError(_TOO_MANY_COLUMNS)
        of_key, under = self._table._shape.key_columns(key), self._filed_under()[:256].hex()
        self._ranks |= {name: (name not in of_key, under) for name in new}
        self._batch_rows = min(_BATCH_ROWS, batch_rows(len(self._ranks)))

    def _infer(self) -> None:
        if not self._rows:
            return
        try:
            self._kinds = self._with_rows(self._kinds, self._rows)
        except SchemaConflict:
            found = self._kinds
            for key, row in zip(self._keys, self._rows, strict=True):
                try:
                    found = self._with_rows(found, [row])
                except SchemaConflict as misfit:
                    why = f"the pairs do not fit one Parquet schema: {misfit}. {_ADVICE}"
                    raise unwritable(self._table._label, key, why, is_in_hand=False) from None
            raise
        self._keys, self._rows, self._size = [], [], 0
        self._batch_bytes = max(_BATCH_BYTES, batch_bytes(column_types.count_leaves(self._kinds)))

    def _with_rows(self, found: Columns, rows: list[Row]) -> Columns:
        columns = column_types.columns_of(rows, filter(self._format.inferred, set().union(*rows)))
        if self._widths is not None:
            sources = self._table._column_kinds(*self._widths.kinds())
            columns = {name: narrowed(kind, sources.get(name, column_types.NULL)) for name, kind in columns.items()}
        return column_types.merged_columns(found, columns)

    def summary(self) -> str:
        """Of the columns, for `settle`."""
        self._infer()
        return json.dumps(
            [(name, rank, self._kinds.get(name, column_types.NULL)) for name, rank in self._ranks.items()]
        )


_TOO_MANY_COLUMNS = f"a table may have at most {MOST_COLUMNS:,} columns; put such a dict in a column of its own"


def _too_many_rows(table: Table, rows: int, most: int) -> str:
    return (
        f"{redact(table.directory)} would have {rows:,} rows or more, and a sheet holds {most:,} below its header. "
        "Write CSV or Parquet"
    )


def _folder_text(value: Any) -> bytes | None:
    if isinstance(value, list | tuple | dict | set | frozenset):
        raise TypeError(f"a {type(value).__name__} cannot name a folder")
    text = table_cell(value, "strict")
    if text is not None and isinstance(value, float | Decimal) and re.fullmatch(rb"-?\d+\.\d+", text):
        return text.rstrip(b"0").rstrip(b".") if value else b"0"  # equal numbers share a folder
    return text


def _folder_of(row: Row, columns: tuple[str, ...]) -> str:
    if missing := [name for name in columns if name not in row]:
        present = ", ".join(map(str, row))[:300]
        raise ValueError(f"`partition_by` names the column {missing[0]!r}, and this row has only {present}")
    texts = each_cell(_folder_text, {name: row[name] for name in columns})
    names = list(map(hive.folder_name, texts, texts.values()))
    longest = max(names, key=len)
    if len(longest) > _LONGEST_NAME or sum(map(len, names)) + len(names) > _LONGEST_FOLDERS:
        raise ValueError(
            f"the value of the column {columns[names.index(longest)]} is too long for a folder's name, which may "
            f"take {_LONGEST_NAME} bytes once it is escaped, and all of a row's together {_LONGEST_FOLDERS:,}"
        )
    return "/".join(names)


def settle(table: Table, summaries: Iterable[str], rows: int) -> Columns:
    """The columns of all tasks' rows: the keys', and then the others, as they first come in a `Result`."""
    if (most := table._new_format().most_rows) is not None and rows > most:
        raise StorageError(_too_many_rows(table, rows, most))
    ranks: dict[str, Any] = {}
    found: Columns = {}
    for task, summary in enumerate(summaries):
        for number, (name, rank, kind) in enumerate(json.loads(summary)):
            ranks[name] = min(ranks.get(name, mine := (*rank, task, number)), mine)
            try:
                found[name] = column_types.inside(
                    name, column_types.merged, found.get(name, column_types.NULL), Kind.from_json(kind)
                )
            except SchemaConflict as misfit:
                why = f"the pairs do not fit one Parquet schema: {misfit}. {_ADVICE}"
                raise TaskError(f"{table._label} cannot write {redact(table.directory)}: {why}") from None
        if len(ranks) > MOST_COLUMNS:
            raise TaskError(f"{table._label} cannot write {redact(table.directory)}: {_TOO_MANY_COLUMNS}")
    names = list(table._schema) or sorted(ranks, key=ranks.__getitem__) or table._shape.known_names() or ["value"]
    return {name: found.get(name, column_types.NULL) for name in names}
