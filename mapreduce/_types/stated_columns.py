"""The columns that an input states in its header or footer, which tell more than its values do.

Values cannot show a decimal's precision, the type of a column of nulls, or the names in a table with no rows.
A `Dataset` follows the stated columns through its steps, and its outputs take them over.
"""

import base64
import json
import zlib
from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import NamedTuple

from .column_types import ColumnKind, plain_kind


class StatedColumn(NamedTuple):
    """What is known of one column without a look at its values."""

    type_name: str = ""  # of its Python values, if that is all that is known of their type
    kept_field: str = ""  # its exact Arrow type, as the text of a `KeptField`
    is_certain: bool = False  # all of its values come from the input, unchanged
    is_nested: bool = False
    is_optional: bool = False  # some rows may lack it
    has_conflict: bool = False  # its inputs state different types

    def applied_to(self, inferred: ColumnKind) -> ColumnKind:
        """Return the kind to write, given the kind of the column's values."""
        has_values = inferred.name != "null"
        if self.type_name and not has_values:
            return plain_kind(self.type_name)
        if self.is_certain or not has_values:
            return inferred._replace(kept_field=self.kept_field)
        return inferred

    def uncertain(self) -> "StatedColumn":
        """Return this for a column that may have got other values. Its type then counts only if all are null."""
        return self._replace(is_certain=False)

    def merged(self, other: "StatedColumn") -> "StatedColumn":
        """Return what is known of a column that has the values of both."""
        is_optional = self.is_optional or other.is_optional
        typed = [column for column in (self, other) if column.type_name or column.kept_field]
        types = {(column.type_name, column.kept_field) for column in typed}
        if self.has_conflict or other.has_conflict or len(types) > 1:
            return StatedColumn(is_optional=is_optional, has_conflict=True)
        chosen = typed[0] if typed else self
        return chosen._replace(is_certain=self.is_certain and other.is_certain, is_optional=is_optional)


StatedColumns = dict[str, StatedColumn]

OTHERS = "\0"  # among the columns, this name says that the rows may have any others too
UNKNOWN_COLUMNS: StatedColumns = {OTHERS: StatedColumn(is_optional=True)}
_ABSENT = StatedColumn(is_certain=True, is_optional=True)


def column_of(columns: StatedColumns, name: str) -> StatedColumn:
    """Return what is known of any name, whether or not it is among the columns."""
    return columns.get(name) or columns.get(OTHERS, _ABSENT)


def known_names(columns: StatedColumns) -> list[str]:
    """Return the names of the columns that the rows are known to have."""
    return [name for name in columns if name != OTHERS]


def merge_stated(tables: Iterable[StatedColumns]) -> StatedColumns:
    """Return the columns of the rows of several tables together. With no table, they are not known."""
    first, *others = list(tables) or [UNKNOWN_COLUMNS]
    return reduce(_merge_two, others, first)


def _merge_two(first: StatedColumns, second: StatedColumns) -> StatedColumns:
    return {name: column_of(first, name).merged(column_of(second, name)) for name in first | second}


def to_text(columns: StatedColumns) -> str:
    """Return columns as a short text, since every map task reports them."""
    return base64.b64encode(zlib.compress(json.dumps(columns).encode())).decode()


@lru_cache(maxsize=16)
def from_text(text: str) -> StatedColumns:
    """Rebuild what `to_text` was called on. The result must not be changed."""
    columns = json.loads(zlib.decompress(base64.b64decode(text)))
    return {name: StatedColumn(*fields) for name, fields in columns.items()}
