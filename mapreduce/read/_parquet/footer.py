"""Find the sizes of a Parquet file's row groups without pyarrow, which the caller would import for that alone.

A file ends with its footer, the footer's length in four bytes, and "PAR1". The footer is a struct in Thrift's compact
protocol, whose field 4 lists the row groups. Field 3 of each is its number of rows. The sizes only guide where a file
is split, so nothing is checked here; the task that reads the file does that.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO

_ROW_GROUPS_FIELD, _ROWS_FIELD = 4, 3
# The protocol's types. A field's header holds a bool's value as its type, but in a list a bool takes a byte.
_TRUE, _FALSE, _BYTE, _INT16, _INT32, _INT64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


def row_group_sizes(file: BinaryIO) -> list[int] | None:
    """Return the number of rows in each row group, or None if the footer is not understood."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 8))
    ending = file.read(8)
    footer_size = int.from_bytes(ending[:4], "little")
    if ending[4:] != b"PAR1" or footer_size > size - 8:
        return None
    file.seek(size - 8 - footer_size)
    reader = _ThriftReader(file.read(footer_size))
    try:
        for number, kind in reader.fields():
            if number == _ROW_GROUPS_FIELD:
                count, _ = reader.list_header()
                return [_rows_of_group(reader) for _ in range(count)]
            reader.skip(kind)
    except (IndexError, ValueError, RecursionError):
        pass
    return None


def _rows_of_group(reader: "_ThriftReader") -> int:
    rows = 0
    for number, kind in reader.fields():
        if number == _ROWS_FIELD:
            rows = reader.varint() >> 1  # the lowest bit is the sign
        else:
            reader.skip(kind)
    return rows


class _ThriftReader:
    """Reads Thrift's compact protocol. Raises IndexError at the end of the data."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def _byte(self) -> int:
        self._position += 1
        return self._data[self._position - 1]

    def varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return number

    def fields(self) -> Iterator[tuple[int, int]]:
        """Yield the number and the type of each field of a struct. The caller must then read or skip its value."""
        number = 0
        while header := self._byte():
            number = number + (header >> 4) if header >> 4 else self.varint() >> 1
            yield number, header & 15

    def list_header(self) -> tuple[int, int]:
        """Return the length of a list, and the type of its items."""
        count, kind = divmod(self._byte(), 16)
        if count == 15:
            count = self.varint()
        if count > len(self._data):
            raise ValueError("a list is longer than the footer")
        return count, _BYTE if kind in (_TRUE, _FALSE) else kind

    def skip(self, kind: int) -> None:
        if kind in (_INT16, _INT32, _INT64):
            self.varint()
        elif kind == _BINARY:
            length = self.varint()
            self._position += length
        elif kind == _STRUCT:
            for _, field_kind in self.fields():
                self.skip(field_kind)
        elif kind in (_LIST, _SET):
            count, item_kind = self.list_header()
            for _ in range(count):
                self.skip(item_kind)
        elif kind in (_BYTE, _DOUBLE):
            self._position += 1 if kind == _BYTE else 8
        elif kind not in (_TRUE, _FALSE):
            raise ValueError("Parquet has no such type")
