"""Keys and values to bytes, and back."""

import struct
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from ..._encoding import key_types, scalars, tags
from ..._encoding.class_table import ClassTable
from ..._encoding.limits import MAX_KEY_DEPTH, MAX_RECORD_BYTES

ACTIVITY = "encoding"  # for the report


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def sized(data: bytes) -> bytes:
    return varint(len(data)) + data


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def more(self) -> bool:
        return self.position < len(self.data)

    def take(self, count: int) -> bytes:
        self.position += count
        if self.position > len(self.data):
            raise ValueError("malformed shuffle data")
        return self.data[self.position - count : self.position]

    def skip_if(self, tag: int) -> bool:
        found = self.more() and self.data[self.position] == tag
        self.position += found
        return found

    def varint(self) -> int:
        number = shift = 0
        while (byte := self.take(1)[0]) > 0x7F:
            number, shift = number | (byte & 0x7F) << shift, shift + 7
        return number | byte << shift

    def sized(self) -> bytes:
        return self.take(self.varint())


class Codec:
    def __init__(self, table: ClassTable) -> None:
        self.table = table

    def encode_key(self, key: Any) -> bytes:
        """Bytes that are equal for equal keys, and sort as keys do."""
        encoded = self._key(key, 0)
        if len(encoded) > MAX_RECORD_BYTES:
            raise key_types.too_large("key")
        return encoded

    def _key(self, key: Any, depth: int) -> bytes:
        if depth > MAX_KEY_DEPTH:
            raise key_types.too_deep()
        cls = type(key)
        if cls is str or cls is bytes:
            tag, text = (tags.KEY_STR, key.encode("utf-8", "surrogatepass")) if cls is str else (tags.KEY_BYTES, key)
            return bytes([tag]) + (text.replace(b"\0", b"\0\xff") + b"\0" if depth else text)  # type: ignore[no-any-return]
        if key is None:
            return bytes([tags.KEY_NONE])
        if cls in (int, float, bool):
            return key_types.encode_number(key)
        tag = tags.KEY_TUPLE
        if cls is not tuple:
            tag, key = key_types.take_apart(key, self.table, lambda item: self._key(item, depth + 1))
            if tag == key_types.PLAIN:
                return self._key(key, depth)
            if tag == key_types.ENCODED:
                return bytes(key)
        return bytes([tag]) + b"".join([self._key(item, depth + 1) for item in key]) + b"\0"

    def checked_key(self, key: Any) -> Any:
        self.encode_key(key)
        return key_types.without_numpy(key)

    def encode_form(self, key: Any) -> bytes:
        """The key as a value, unless its encoding gives it back."""
        return b"" if type(key) in (str, bytes) else self.encode(key_types.without_numpy(key))

    def decode_key(self, key: bytes, form: bytes) -> Any:
        return self.decode(form) if form else self._read_key(Reader(key), nested=False)

    def _read_key(self, reader: Reader, nested: bool) -> Any:
        tag = reader.take(1)[0]
        if tag in (tags.KEY_STR, tags.KEY_BYTES):
            text = bytearray() if nested else bytearray(reader.data[1:])
            while nested and ((byte := reader.take(1)[0]) or reader.skip_if(0xFF)):
                text.append(byte)
            return text.decode("utf-8", "surrogatepass") if tag == tags.KEY_STR else bytes(text)
        if tag == tags.KEY_TUPLE:
            items = []
            while not reader.skip_if(tags.KEY_END):
                items.append(self._read_key(reader, nested=True))
            return tuple(items)
        if tag == tags.KEY_NONE:
            return None
        length = abs(tag - tags.KEY_ZERO)
        number = int.from_bytes(reader.take(length)) - (tag < tags.KEY_ZERO) * (1 << 8 * length)
        if not reader.skip_if(tags.KEY_FRACTION):
            return number
        bits = int.from_bytes(reader.take(8)) ^ (2**64 - 1 if number < 0 else 2**63)
        return struct.unpack(">d", bits.to_bytes(8))[0]

    def encode(self, value: Any) -> bytes:
        cls = type(value)
        if cls is int and 0 <= value < tags.INT:
            return bytes([value])
        if cls is str:
            tag, data = tags.UTF8, value.encode("utf-8", "surrogatepass")
        else:
            tag, data = (tags.BYTES, value) if cls is bytes else (tags.PICKLE, self.table.dumps(value))
        if len(data) > MAX_RECORD_BYTES:
            raise key_types.too_large("value")
        return bytes([tag]) + sized(data)

    def decode(self, data: bytes) -> Any:
        return self._read(Reader(data))

    def decode_all(self, data: bytes) -> Iterator[Any]:
        reader = Reader(data)
        while reader.more():
            count = reader.varint() if reader.skip_if(tags.REPEAT) else 1
            yield from repeat(self._read(reader), count)

    def _read(self, reader: Reader) -> Any:
        match tag := reader.take(1)[0]:
            case _ if tag < tags.INT:
                return tag
            case _ if tag < tags.NONE:
                return int.from_bytes(reader.take(tag - tags.INT + 1), "little", signed=True)
            case tags.NONE | tags.FALSE | tags.TRUE:
                return (None, False, True)[tag - tags.NONE]
            case tags.FLOAT:
                return struct.unpack("<d", reader.take(8))[0]
            case tags.ASCII | tags.UTF8:
                return reader.sized().decode("utf-8", "surrogatepass")
            case tags.BYTES:
                return reader.sized()
            case tags.PICKLE:
                return self.table.loads(reader.sized())
            case tags.TUPLE:
                return tuple(self._read_items(reader))
            case tags.LIST:
                return self._read_items(reader)
            case tags.DICT:
                return self._read_dict(reader)
            case tags.NAMED_TUPLE:
                return tuple.__new__(self.table.resolve(reader.sized()), self._read_items(reader))
            case tags.INSTANCE:
                instance: Any = object.__new__(self.table.resolve(reader.sized()))
                vars(instance).update(self._read_dict(reader))
                return instance
            case _ if tags.DECIMAL <= tag <= tags.NUMPY and tag != tags.REPEAT:
                return scalars.decode(tag, reader.sized())
        raise ValueError("malformed shuffle data")

    def _read_items(self, reader: Reader) -> list[Any]:
        return [self._read(reader) for _ in range(reader.varint())]

    def _read_dict(self, reader: Reader) -> dict[Any, Any]:
        return {self._read(reader): self._read(reader) for _ in range(reader.varint())}
