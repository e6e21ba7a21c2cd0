"""A streamed line's key, and its partition and order, by Hadoop's rules for key fields."""

import re
import zlib
from typing import Any, NamedTuple

_POSITION = r"([1-9]\d*)(?:\.(\d+))?([nr]*)"
_SPAN = re.compile(rf"(?:-k)?{_POSITION}(?:,{_POSITION})?")
_NUMBER = re.compile(rb"\s*(-?\d*\.?\d+)")
_INVERTED = bytes(range(255, -1, -1))


class Span(NamedTuple):
    """`-k2.3,4nr`. Fields and characters count from 1, and an end of 0 is the last."""

    field: int
    character: int
    end_field: int
    end_character: int
    letters: str

    def of(self, key: bytes, separator: bytes) -> bytes:
        fields = key.split(separator)[self.field - 1 : self.end_field or None]
        if self.end_character and len(fields) == self.end_field - self.field + 1:
            fields[-1] = fields[-1][: self.end_character]
        return separator.join(fields)[self.character - 1 :]

    def rank(self, key: bytes, separator: bytes) -> bytes | float:
        text = self.of(key, separator)
        if "n" in self.letters:
            digits = found[1] if (found := _NUMBER.match(text)) else b"0"
            number = float(digits) if b"." in digits else int(digits)
            return -number if "r" in self.letters else number
        if "r" in self.letters:  # its end outranks any byte, so that a prefix comes after what begins with it
            return text.translate(_INVERTED).replace(b"\xff", b"\xff\0") + b"\xff\xff"
        return text


def parse_spans(text: str) -> list[Span]:
    """A lone -n or -r is for every span that has no letters of its own, or else for the whole key."""
    spans, common = [], ""
    for word in re.sub(r"-k\s+", "-k", text).split():
        if re.fullmatch("-[nr]+", word):
            common += word[1:]
        elif found := _SPAN.fullmatch(word):
            field, character, end_field, end_character = (int(found[at] or 0) for at in (1, 2, 4, 5))
            spans.append(Span(field, character or 1, end_field, end_character, found[3] + (found[6] or "")))
        else:
            raise ValueError(f"{word!r} does not name key fields, as -k1,2 and -k2,2nr do")
    spans = spans or [Span(1, 1, 0, 0, "")] * bool(common)
    return [span._replace(letters=span.letters or common) for span in spans]


class Keying(NamedTuple):
    separator: bytes
    key_fields: int
    key_separator: bytes
    partition_by: list[Span]
    sort_by: list[Span]
    reducers: int

    def split(self, line: bytes) -> tuple[bytes, bytes]:
        """A line with too few separators is all key."""
        fields = line.split(self.separator, self.key_fields)
        value = fields.pop() if len(fields) > self.key_fields else b""
        return self.separator.join(fields), value

    def split_combined(self, line: bytes) -> tuple[bytes, bytes]:
        """A combiner prints lines as it read them, with a tab after the key."""
        return self.split(line) if self.separator == b"\t" else line.partition(b"\t")[::2]

    def shuffled(self, key: bytes) -> tuple[Any, ...]:
        """The partition comes first, and the key itself last."""
        partition = 0
        if self.reducers > 1:
            chosen = [span.of(key, self.key_separator) for span in self.partition_by] or [key]
            partition = zlib.crc32(b"\0".join(chosen)) % self.reducers
        if not self.sort_by:
            return partition, key
        return partition, *(span.rank(key, self.key_separator) for span in self.sort_by), key


def partition_of(shuffled: tuple[Any, ...], reducers: int) -> int:
    return int(shuffled[0])
