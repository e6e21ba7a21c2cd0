"""Make the keys that sort by several values, each in its own direction, or at random."""

from collections.abc import Sequence
from typing import Any

from ..._encoding import tags
from ..._encoding.columns import as_list
from .codec import Codec

_INVERTED = bytes(range(255, -1, -1))
_WORD = (1 << 64) - 1


def sort_key(values: tuple[Any, ...], descending: tuple[bool, ...], codec: Codec) -> bytes:
    """Return bytes that sort by each of the values in turn, as keys do or in reverse. None is last either way.

    A value's part is its encoding as the only item of a tuple, with the tuple's end. No such part begins with another,
    so inverting its bits reverses its order. No part begins with 0xFF, which therefore stands for None.
    """
    parts = []
    for value, is_descending in zip(values, descending, strict=True):
        part = codec.encode_key((value,))[1:]
        if part[0] == tags.KEY_NONE:
            part = b"\xff"
        elif is_descending:
            part = part.translate(_INVERTED)
        parts.append(part)
    return b"".join(parts)


def sort_keys_of_columns(
    cells_by_column: Sequence[Any], descending: tuple[bool, ...], count: int, codec: Codec
) -> list[bytes]:
    """Return the `sort_key` of each of `count` rows, given a list or an Arrow array for each value."""
    return [sort_key(values, descending, codec) for values in as_list(tuple(cells_by_column), count)]


def random_key(state: int, index: int) -> int:
    """Return the number at this index in the SplitMix64 sequence of a 64-bit state, as a signed 64-bit integer.

    No two indexes give the same number.
    """
    word = (state + index * 0x9E3779B97F4A7C15) & _WORD
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    word = (word ^ word >> 27) * 0x94D049BB133111EB & _WORD
    return (word ^ word >> 31) - (1 << 63)
