"""Carry a dictionary-encoded column of text from a Parquet input to a Parquet output, without decoding it.

Such a column takes far fewer bytes while it is staged, and pyarrow need not hash each text to write it. In the output
it is an ordinary column of strings.
"""

from typing import Any

import pyarrow
import pyarrow.compute

from ..._types.tables import TableBuilder

CODED_TEXT = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())  # as the Parquet reader gives it
_MOST_EXPANSION = 16  # of a staged record, when it is decoded
_LONG_ENTRY = 4 * _MOST_EXPANSION  # a code takes four bytes
_MOST_DICTIONARY_BYTES_PER_ROW = 16
_SAMPLE_ROWS_PER_ENTRY = 16


def is_coded(column: Any) -> bool:
    """Return whether a column is a dictionary-encoded Arrow array."""
    return isinstance(column, pyarrow.DictionaryArray)


def decoded(column: Any) -> Any:
    """Return a column with its dictionary decoded, or as it is if it has none."""
    return column.dictionary_decode() if is_coded(column) else column


def in_smallest_form(column: Any) -> Any:
    """Return encoded text whose entries repeat with a dictionary that suits its length, and anything else decoded.

    A slice of a column has the whole dictionary, which may be far larger than the slice.
    """
    if not is_coded(column) or column.type != CODED_TEXT or column.dictionary.null_count:
        return decoded(column)
    if not 0 < 2 * len(column.dictionary) <= len(column):
        return decoded(column)
    if column.dictionary.nbytes > _MOST_DICTIONARY_BYTES_PER_ROW * len(column):
        return without_unused_entries(column)
    return column


def staged_size(column: Any) -> int:
    """Return the bytes that encoded text counts for. Long entries count for more, so that decoding fits in memory."""
    lengths = pyarrow.compute.binary_length(column.dictionary)
    decoded_size = 0
    if (pyarrow.compute.max(lengths).as_py() or 0) > _LONG_ENTRY:
        decoded_size = pyarrow.compute.sum(lengths.take(column.indices)).as_py() or 0
    return max(int(column.nbytes), decoded_size // _MOST_EXPANSION)


def without_unused_entries(array: Any) -> Any:
    """Return encoded text with a dictionary that has only the texts which occur in it.

    pyarrow writes a dictionary whole. So without this, a file would hold the texts of rows that a filter dropped.
    """
    entries, codes = array.dictionary, array.indices
    sample = codes[: _SAMPLE_ROWS_PER_ENTRY * len(entries)]
    if pyarrow.compute.count_distinct(sample).as_py() == len(entries):
        return array
    used = codes.dictionary_encode()
    return pyarrow.DictionaryArray.from_arrays(used.indices, entries.take(used.dictionary), safe=False)


class CodedTableBuilder:
    """Builds the tables that one task writes. A column of strings that is encoded in the first is encoded in all."""

    def __init__(self, builder: TableBuilder) -> None:
        self._builder = builder
        self._schema: Any = None
        self.coded_names: set[str] = set()

    def table_of(self, columns: dict[str, Any], count: int) -> Any:
        """Do as `TableBuilder.table_of_columns`, but with the type CODED_TEXT for the `coded_names`."""
        if self._schema is None:
            self._choose_coded(columns)
        if not self.coded_names:
            return self._builder.table_of_columns(columns, count)
        nulls = pyarrow.nulls(count)
        arrays = [self._array(name, columns.get(name, nulls)) for name in self._schema.names]
        return pyarrow.Table.from_arrays(arrays, schema=self._schema)

    def _choose_coded(self, columns: dict[str, Any]) -> None:
        self._schema = self._builder.schema
        for index, field in enumerate(self._builder.schema):
            if is_coded(columns.get(field.name)) and field.type == pyarrow.string() and field.nullable:
                self._schema = self._schema.set(index, field.with_type(CODED_TEXT))
                self.coded_names.add(field.name)

    def _array(self, name: str, column: Any) -> Any:
        if name not in self.coded_names:
            return self._builder.array(name, column)
        return column if is_coded(column) else self._builder.array(name, column).dictionary_encode()
