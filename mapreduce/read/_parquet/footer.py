"""Read the few facts of a Parquet file's footer that planning needs, so that the caller need not import pyarrow.

A file ends with its footer, the footer's length in four bytes, and "PAR1". The footer is a struct in Thrift's compact
protocol, whose fields have numbers. Little is checked here, since the task that reads the file does that.
"""

import os
from typing import BinaryIO, NamedTuple

from ..._encoding import thrift

_LONGEST_FOOTER = 64 << 10  # a longer one takes more time to parse here than pyarrow takes to import

# The numbers of the fields: in the footer, and then in an item of each of those lists.
_SCHEMA, _ROW_GROUPS, _KEY_VALUES = 2, 4, 5
_NAME = 4
_ROWS = 3
_KEY, _VALUE = 1, 2


class Footer(NamedTuple):
    """Holds some of a Parquet file's metadata."""

    names: set[bytes]  # of the columns and of all fields within them
    row_group_sizes: list[int]
    key_values: dict[bytes, bytes]


def read_footer(file: BinaryIO) -> Footer | None:
    """Return a file's footer, or None if it is long or is not understood. pyarrow must then read it."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 8))
    ending = file.read(8)
    footer_size = int.from_bytes(ending[:4], "little")
    if ending[4:] != b"PAR1" or footer_size > min(size - 8, _LONGEST_FOOTER):
        return None
    file.seek(size - 8 - footer_size)
    data = file.read(footer_size)
    try:
        fields = thrift.Reader(data).struct()
        if _ROW_GROUPS not in fields:
            return None
        return Footer(
            names={element[_NAME][1] for element in _structs(fields, _SCHEMA)},
            row_group_sizes=[max(0, group[_ROWS][1]) for group in _structs(fields, _ROW_GROUPS)],
            key_values={pair[_KEY][1]: pair[_VALUE][1] for pair in _structs(fields, _KEY_VALUES) if _VALUE in pair},
        )
    except (LookupError, ValueError, TypeError, RecursionError):
        return None


def _structs(fields: thrift.Struct, number: int) -> list[thrift.Struct]:
    """Return the items of a field that is a list of structs, and none if it is absent."""
    if number not in fields:
        return []
    _, (_, items) = fields[number]
    return list(items)
