"""Read the few facts of a Parquet file's footer that planning needs, so that the caller need not import pyarrow.

A file ends with its footer, the footer's length in four bytes, and "PAR1". The footer is a struct in Thrift's compact
protocol, whose fields have numbers. Little is checked here, since the task that reads the file does that.
"""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

_LONGEST_FOOTER = 64 << 10  # a longer one takes more time to parse here than pyarrow takes to import

# The numbers of the fields: in the footer, and then in an item of each of those lists.
_SCHEMA, _ROW_GROUPS, _KEY_VALUES = 2, 4, 5
_NAME = 4
_ROWS = 3
_KEY, _VALUE = 1, 2
# The protocol's types. A field's header holds a bool's value as its type, but in a list a bool takes a byte.
_TRUE, _FALSE, _BYTE, _INT16, _INT32, _INT64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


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
        fields = _ThriftReader(data).value(_STRUCT)
        return Footer(
            names={element[_NAME] for element in fields[_SCHEMA]},
            row_group_sizes=[max(0, group[_ROWS]) for group in fields[_ROW_GROUPS]],
            key_values={pair[_KEY]: pair.get(_VALUE, b"") for pair in fields.get(_KEY_VALUES, ())},
        )
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
        return None


class _ThriftReader:
    """Reads Thrift's compact protocol. Raises IndexError at the end of the data."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def value(self, kind: int) -> Any:
        """Read a value of a type. A struct is a dict by the numbers of its fields, and a double stays bytes."""
        if kind in (_INT16, _INT32, _INT64):
            return self._signed()
        if kind == _STRUCT:
            return {number: self.value(field_kind) for number, field_kind in self._field_headers()}
        if kind in (_BINARY, _DOUBLE):
            length = self._unsigned() if kind == _BINARY else 8
            self._position += length
            return self._data[self._position - length : self._position]
        if kind in (_LIST, _SET):
            return self._list()
        if kind in (_TRUE, _FALSE):
            return kind == _TRUE
        if kind == _BYTE:
            return self._byte()
        raise ValueError("Parquet uses no such type")

    def _byte(self) -> int:
        self._position += 1
        return self._data[self._position - 1]

    def _unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return number

    def _signed(self) -> int:
        number = self._unsigned()
        return number >> 1 ^ -(number & 1)

    def _field_headers(self) -> Iterator[tuple[int, int]]:
        """Yield the number and the type of each field of a struct. The caller must read its value before the next."""
        number = 0
        while header := self._byte():
            step, kind = divmod(header, 16)
            number = number + step if step else self._signed()
            yield number, kind

    def _list(self) -> list[Any]:
        count, kind = divmod(self._byte(), 16)
        if count == 15:
            count = self._unsigned()
        if count > len(self._data) - self._position:
            raise ValueError("a list is longer than the footer")
        if kind in (_TRUE, _FALSE):
            kind = _BYTE
        return [self.value(kind) for _ in range(count)]
