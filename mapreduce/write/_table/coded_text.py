"""Carry a dictionary-encoded column of text from a Parquet input to a Parquet output, without decoding it.

Such a column takes far fewer bytes while it is staged, and pyarrow need not hash each text to write it. In the output
it is an ordinary column of strings.
"""

from typing import Any

import pyarrow
import pyarrow.compute

CODED_TEXT = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())  # as the Parquet reader gives it
_MOST_EXPANSION = 16  # of a staged record, when it is decoded
_SAMPLE_ROWS_PER_ENTRY = 16


def is_coded(column: Any) -> bool:
    """Return whether a column is a dictionary-encoded Arrow array."""
    return isinstance(column, pyarrow.DictionaryArray)


def decoded(column: Any) -> Any:
    """Return a column with its dictionary decoded, or as it is if it has none."""
    return column.dictionary_decode() if is_coded(column) else column


def decoded_unless_smaller(column: Any) -> Any:
    """Return a column as it is if it is encoded text whose entries repeat, and else decoded."""
    if is_coded(column) and column.type == CODED_TEXT:
        entries = column.dictionary
        if not entries.null_count and 0 < 2 * len(entries) <= len(column):
            return column
    return decoded(column)


def staged_size(column: Any) -> int:
    """Return the bytes that encoded text counts for. Long entries count for more, so that decoding fits in memory."""
    longest: int = pyarrow.compute.max(pyarrow.compute.binary_length(column.dictionary)).as_py()
    return max(int(column.nbytes), len(column) * longest // _MOST_EXPANSION)


def without_unused_entries(column: Any) -> Any:
    """Return the chunks of encoded text as one array, whose dictionary has only the texts that occur in it.

    pyarrow writes a dictionary whole. So without this, a file would hold the texts of rows that a filter dropped.
    """
    array = column.combine_chunks()
    entries, codes = array.dictionary, array.indices
    sample = codes[: _SAMPLE_ROWS_PER_ENTRY * len(entries)]
    if pyarrow.compute.count_distinct(sample).as_py() == len(entries):
        return array
    used = codes.dictionary_encode()
    return pyarrow.DictionaryArray.from_arrays(used.indices, entries.take(used.dictionary), safe=False)
