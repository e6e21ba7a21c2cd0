"""Merge what all tasks report of their rows into a table's final columns."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..._types import column_types
from ..._types.column_types import MAX_COLUMNS, ColumnKind, Columns, SchemaConflict
from ..._types.stated_columns import StatedColumns, known_names
from ...errors import StorageError, TaskError, redact

if TYPE_CHECKING:
    from .hooks import TableHooks

TOO_MANY_COLUMNS = f"a table may have at most {MAX_COLUMNS:,} columns; put such a dict in a column of its own"


def resolve_columns(
    table: "TableHooks", summaries: Iterable[str], row_count: int, stated: StatedColumns | None = None
) -> Columns:
    """Merge the summaries of all tasks, in task order, into the table's final columns.

    Unless a schema gives the order, the keys' columns come first. The others follow in the order in which they would
    first appear in a `Result`. Raise if the table has too many rows or columns, or if the tasks' types conflict.
    `stated` has what a Dataset knows of its rows' columns from its inputs and steps.
    """
    row_limit = table._new_format().most_rows
    if row_limit is not None and row_count > row_limit:
        raise StorageError(too_many_rows(table, row_count, row_limit))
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
                raise _unwritable_table(table, describe_conflict(table, conflict)) from None
        if len(ranks) > MAX_COLUMNS:
            raise _unwritable_table(table, TOO_MANY_COLUMNS)

    if table._schema:
        return {name: kinds.get(name, column_types.NULL) for name in table._schema}
    stated = stated or {}
    names = sorted(ranks, key=ranks.__getitem__) or known_names(stated) or table._shape.default_columns() or ["value"]
    columns = {name: kinds.get(name, column_types.NULL) for name in names}
    for name, column in stated.items():
        if name in columns and name not in table._partition_by:  # a folder's name has no Arrow type
            columns[name] = column.applied_to(columns[name])
    return columns


def describe_conflict(table: "TableHooks", conflict: SchemaConflict) -> str:
    """Return the reason to give for values that no column holds together."""
    reason = f"the rows do not fit one Parquet schema: {conflict}. Give each column one type, or write JSON Lines"
    if table._label == "write.table" and not table._schema:
        reason += ". With a `schema`, each row is checked as it is written, so the error says where a bad row is from"
    return reason


def too_many_rows(table: "TableHooks", row_count: int, row_limit: int) -> str:
    """Return the reason to give for a table that is longer than its format allows."""
    return (
        f"{redact(table.directory)} would have {row_count:,} rows or more, and a sheet holds {row_limit:,} below its "
        "header. Write CSV or Parquet"
    )


def _unwritable_table(table: "TableHooks", reason: str) -> TaskError:
    return TaskError(f"{table._label} cannot write {redact(table.directory)}: {reason}")
