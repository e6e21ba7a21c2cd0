"""Read and write Thrift's compact protocol, in which a Parquet file's footer is encoded.

Values keep their wire types, so a struct can be changed and written again without a definition of its fields.
"""

from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)

# A struct gives the type and the value for each field's number. A list's value is its items' type, and the items.
Struct = dict[int, tuple[int, Any]]

_LONG_LIST = 15  # in place of a length, says that a varint follows


class Reader:
    """Decodes values from the front of some bytes."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def struct(self) -> Struct:
        """Read a struct. Each field starts with a byte that has its type, and how much its number has grown."""
        fields: Struct = {}
        number = 0
        while header := self._byte():
            step, wire_type = divmod(header, 16)
            number = number + step if step else self._integer()
            has_no_payload = wire_type in (TRUE, FALSE)
            fields[number] = wire_type, None if has_no_payload else self._value(wire_type)
        return fields

    def _value(self, wire_type: int) -> Any:
        if I16 <= wire_type <= I64:
            return self._integer()
        if wire_type == STRUCT:
            return self.struct()
        if wire_type == BINARY:
            return self._bytes(self._varint())
        if wire_type in (LIST, SET):
            length, item_type = divmod(self._byte(), 16)
            if length == _LONG_LIST:
                length = self._varint()
            return item_type, [self._value(item_type) for _ in range(length)]
        if wire_type == MAP:
            raise ValueError("a Parquet footer has no maps")
        return self._bytes(8 if wire_type == DOUBLE else 1)

    def _byte(self) -> int:
        self._position += 1
        return self._data[self._position - 1]

    def _bytes(self, count: int) -> bytes:
        self._position += count
        if self._position > len(self._data):
            raise IndexError("a value goes past the end of the data")
        return self._data[self._position - count : self._position]

    def _varint(self) -> int:
        number = shift = 0
        while (byte := self._byte()) & 0x80:
            number |= (byte & 0x7F) << shift
            shift += 7
        return number | byte << shift

    def _integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)


def encode(fields: Struct) -> bytes:
    """Return a struct as bytes. Any struct within it may be such bytes already."""
    out = bytearray()
    _put_value(out, STRUCT, fields)
    return bytes(out)


def _put_value(out: bytearray, wire_type: int, value: Any) -> None:
    if I16 <= wire_type <= I64:
        _put_varint(out, (value << 1) ^ (value >> 63))
    elif wire_type == BINARY:
        _put_varint(out, len(value))
        out += value
    elif isinstance(value, bytes):
        out += value
    elif wire_type == STRUCT:
        _put_struct(out, value)
    elif wire_type in (LIST, SET):
        item_type, items = value
        out.append(16 * min(len(items), _LONG_LIST) + item_type)
        if len(items) >= _LONG_LIST:
            _put_varint(out, len(items))
        for item in items:
            _put_value(out, item_type, item)


def _put_struct(out: bytearray, fields: Struct) -> None:
    previous = 0
    for number, (wire_type, value) in fields.items():
        if 0 < number - previous < 16:
            out.append(16 * (number - previous) + wire_type)
        else:
            out.append(wire_type)
            _put_value(out, I16, number)
        _put_value(out, wire_type, value)
        previous = number
    out.append(0)


def _put_varint(out: bytearray, number: int) -> None:
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
