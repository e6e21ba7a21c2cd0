"""The columns that an input states in its header or footer, which tell more than its values do.

Values cannot show a decimal's precision, the type of a column of nulls, or the names in a table with no rows.
A `Dataset` follows the stated columns through its steps, and its outputs take them over.
"""

import base64
import json
import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .column_types import NULL, ColumnKind


class StatedColumn(NamedTuple):
    """What is known of one column without a look at its values."""

    kind: ColumnKind = NULL  # with a `kept_field` if it has an exact Arrow type
    is_certain: bool = False  # all of its values come from the input, unchanged
    is_nested: bool = False

    def applied_to(self, inferred: ColumnKind) -> ColumnKind:
        """Return the kind to write, given the kind of the column's values."""
        if inferred.name == "null":
            return self.kind
        if self.is_certain:
            return inferred._replace(kept_field=self.kind.kept_field)
        return inferred

    def uncertain(self) -> "StatedColumn":
        """Return this for a column that may have got other values. Its type then counts only if all are null."""
        return self._replace(is_certain=False)

    def merged(self, other: "StatedColumn") -> "StatedColumn":
        """Return what is known of a column that has the values of both."""
        is_certain = self.is_certain and other.is_certain
        if other.kind in (self.kind, NULL):
            return self._replace(is_certain=is_certain)
        if self.kind == NULL:
            return other._replace(is_certain=is_certain)
        return _CONFLICTING


_CONFLICTING = StatedColumn(NULL._replace(detail=1))  # unlike NULL, this kind does not give way in a later merge

StatedColumns = dict[str, StatedColumn]


def merge_stated(tables: Iterable[StatedColumns | None]) -> StatedColumns | None:
    """Return the columns of the rows of several tables together, or None if those of any are not known."""
    merged: StatedColumns | None = None
    for table in tables:
        if table is None:
            return None
        if merged is None:
            merged = table
            continue
        absent = StatedColumn()
        merged = {name: merged.get(name, absent).merged(table.get(name, absent)) for name in merged | table}
    return merged


def to_text(columns: StatedColumns) -> str:
    """Return columns as a short text, since every map task reports them."""
    return base64.b64encode(zlib.compress(json.dumps(columns).encode())).decode()


@lru_cache(maxsize=16)
def from_text(text: str) -> StatedColumns:
    """Rebuild what `to_text` was called on. The result must not be changed."""
    columns = json.loads(zlib.decompress(base64.b64decode(text)))
    return {name: StatedColumn(ColumnKind.from_json(kind), *flags) for name, (kind, *flags) in columns.items()}
