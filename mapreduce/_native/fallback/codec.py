"""Encode keys and values as bytes, and decode them. `_encoding/tags.py` lists the tags."""

import functools
import struct
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from ..._encoding import key_types, scalars, tags
from ..._encoding.class_table import ClassTable
from ..._encoding.limits import MAX_KEY_DEPTH, MAX_RECORD_BYTES

ACTIVITY = "encoding"  # for the report


def varint(number: int) -> bytes:
    """Encode a number seven bits at a time, lowest first. Every byte but the last has its top bit set."""
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def sized(data: bytes) -> bytes:
    """Prefix bytes with their length as a varint."""
    return varint(len(data)) + data


class ByteReader:
    """Consumes encoded bytes from the front, and raises ValueError if they end too soon."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def more(self) -> bool:
        """Return whether any bytes are left."""
        return self.position < len(self.data)

    def take(self, count: int) -> bytes:
        """Consume and return `count` bytes."""
        self.position += count
        if self.position > len(self.data):
            raise ValueError("malformed shuffle data")
        return self.data[self.position - count : self.position]

    def skip_if(self, tag: int) -> bool:
        """Consume the next byte if it is `tag`, and return whether it was."""
        if self.more() and self.data[self.position] == tag:
            self.position += 1
            return True
        return False

    def varint(self) -> int:
        """Consume and return a varint."""
        number = shift = 0
        while (byte := self.take(1)[0]) > 0x7F:
            number |= (byte & 0x7F) << shift
            shift += 7
        return number | byte << shift

    def sized(self) -> bytes:
        """Consume a varint length, and return that many of the bytes after it."""
        return self.take(self.varint())


class Codec:
    """Encodes and decodes the keys and values of one job, whose classes are numbered in `table`."""

    def __init__(self, table: ClassTable) -> None:
        self.table = table
        self._restorer = functools.cache(table.restorer)

    def encode_key(self, key: Any) -> bytes:
        """Return bytes that are equal for equal keys, and that sort as the keys do.

        Raise TypeError for a type that cannot be a key, and ValueError for a key that is too large or too deeply
        nested.
        """
        encoded = self._encode_key(key, 0)
        if len(encoded) > MAX_RECORD_BYTES:
            raise key_types.too_large("key")
        return encoded

    def _encode_key(self, key: Any, depth: int) -> bytes:
        if depth > MAX_KEY_DEPTH:
            raise key_types.too_deep()
        cls = type(key)
        if cls is str or cls is bytes:
            if cls is str:
                tag = tags.KEY_STR
                text = key.encode("utf-8", "surrogatepass")
            else:
                tag = tags.KEY_BYTES
                text = key
            if depth:  # A nested string ends with a zero byte, so its own zeros are escaped.
                text = text.replace(b"\0", b"\0\xff") + b"\0"
            return bytes([tag]) + text  # type: ignore[no-any-return]
        if key is None:
            return bytes([tags.KEY_NONE])
        if cls in (int, float, bool):
            return key_types.encode_number(key)
        tag = tags.KEY_TUPLE
        if cls is not tuple:
            tag, key = key_types.decompose_key(key, self.table, lambda item: self._encode_key(item, depth + 1))
            if tag == key_types.PLAIN:
                return self._encode_key(key, depth)
            if tag == key_types.ENCODED:
                return bytes(key)
        return bytes([tag]) + b"".join([self._encode_key(item, depth + 1) for item in key]) + b"\0"

    def checked_key(self, key: Any) -> Any:
        """Raise if a key is not allowed, and otherwise return it with Python's values in place of NumPy's."""
        self.encode_key(key)
        return key_types.without_numpy(key)

    def encode_form(self, key: Any) -> bytes:
        """Return a key's form: the key encoded as a value, or nothing if `encode_key` alone can give it back.

        The compiled codec leaves the form empty for more types of key than this one does.
        """
        if type(key) in (str, bytes):
            return b""
        return self.encode(key_types.without_numpy(key))

    def decode_key(self, key: bytes, form: bytes) -> Any:
        """Return a key from its form, or from its encoding if the form is empty."""
        if form:
            return self.decode(form)
        return self._read_key(ByteReader(key), nested=False)

    def _read_key(self, reader: ByteReader, nested: bool) -> Any:
        """Decode a key that needs no form: a string, None, a number, a date, a datetime, a UUID or a tuple."""
        tag = reader.take(1)[0]
        if tag in (tags.KEY_STR, tags.KEY_BYTES):
            if nested:
                text = bytearray()
                while True:
                    byte = reader.take(1)[0]
                    if byte == 0 and not reader.skip_if(0xFF):  # an unescaped zero
                        break
                    text.append(byte)
            else:
                text = bytearray(reader.data[1:])
            if tag == tags.KEY_STR:
                return text.decode("utf-8", "surrogatepass")
            return bytes(text)
        if tag >= tags.KEY_TUPLE:
            items = []
            while not reader.skip_if(tags.KEY_END):
                items.append(self._read_key(reader, nested=True))
            return key_types.compose_key(tag, items)
        if tag == tags.KEY_NONE:
            return None
        length = abs(tag - tags.KEY_ZERO)
        number = int.from_bytes(reader.take(length))
        if tag < tags.KEY_ZERO:
            number -= 1 << 8 * length
        if not reader.skip_if(tags.KEY_FRACTION):
            return number
        bits = int.from_bytes(reader.take(8)) ^ (2**64 - 1 if number < 0 else 2**63)
        return struct.unpack(">d", bits.to_bytes(8))[0]

    def encode(self, value: Any) -> bytes:
        """Return a value as a tag and a payload. Raise if it cannot be pickled, or is too large."""
        cls = type(value)
        if cls is int and 0 <= value < tags.INT:
            return bytes([value])
        if cls is str:
            tag = tags.UTF8
            data = value.encode("utf-8", "surrogatepass")
        elif cls is bytes:
            tag = tags.BYTES
            data = value
        else:
            tag = tags.PICKLE
            data = self.table.dumps(value)
        if len(data) > MAX_RECORD_BYTES:
            raise key_types.too_large("value")
        return bytes([tag]) + sized(data)

    def decode(self, data: bytes) -> Any:
        """Return the value that `encode` turned into these bytes."""
        return self._read_value(ByteReader(data))

    def decode_all(self, data: bytes) -> Iterator[Any]:
        """Yield each of the values that follow one another in these bytes, with repeats expanded."""
        reader = ByteReader(data)
        while reader.more():
            count = reader.varint() if reader.skip_if(tags.REPEAT) else 1
            yield from repeat(self._read_value(reader), count)

    def _read_value(self, reader: ByteReader) -> Any:
        """Decode one value. This reads every tag, including those that only the compiled codec writes."""
        tag = reader.take(1)[0]
        match tag:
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
            case tags.CONVERTED:
                return self._restorer(reader.sized())(self._read_value(reader))
            case _ if tags.DECIMAL <= tag <= tags.NUMPY and tag != tags.REPEAT:
                return scalars.decode(tag, reader.sized())
        raise ValueError("malformed shuffle data")

    def _read_items(self, reader: ByteReader) -> list[Any]:
        return [self._read_value(reader) for _ in range(reader.varint())]

    def _read_dict(self, reader: ByteReader) -> dict[Any, Any]:
        return {self._read_value(reader): self._read_value(reader) for _ in range(reader.varint())}
