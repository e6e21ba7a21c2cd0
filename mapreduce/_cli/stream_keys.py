"""Find a streamed line's key, and its partition and sort order, by Hadoop's rules for key fields."""

import re
import zlib
from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

# The key under which a line is shuffled: its partition, then a sort value for each spec of --sort-by, and last the
# line's own key. The tuple `(partition,)` is a marker, which sorts before all lines of that partition.
ShuffleKey = tuple[Any, ...]
SplitLine = tuple[bytes, bytes, bytes]  # a key, a separator and a value, as from `bytes.partition`

_POSITION = r"([1-9]\d*)(?:\.(\d+))?([nr]*)"  # a field, perhaps a character in it, and flags
_SPEC = re.compile(rf"(?:-k)?{_POSITION}(?:,{_POSITION})?")
_LEADING_NUMBER = re.compile(rb"\s*(-?\d*\.?\d+)")
_INVERT_BYTES = bytes(range(255, -1, -1))


class KeyFieldSpec(NamedTuple):
    """Selects a part of a key, as `-k2.3,4nr` does. Fields and characters count from 1, and an end of 0 is the last."""

    field: int
    character: int
    end_field: int
    end_character: int
    flags: str  # "n" compares as numbers, and "r" reverses the order

    def extract(self, key: bytes, separator: bytes) -> bytes:
        """Return the selected part of a key."""
        fields = key.split(separator)[self.field - 1 : self.end_field or None]
        if self.end_character and len(fields) == self.end_field - self.field + 1:
            fields[-1] = fields[-1][: self.end_character]
        return separator.join(fields)[self.character - 1 :]

    def sort_value(self, key: bytes, separator: bytes) -> bytes | float:
        """Return a value whose ascending order is the order that the flags ask for."""
        text = self.extract(key, separator)
        if "n" in self.flags:
            match = _LEADING_NUMBER.match(text)
            digits = match[1] if match else b"0"
            number = float(digits) if b"." in digits else int(digits)
            if "r" in self.flags:
                return -number
            return number
        if "r" in self.flags:
            # The added ending sorts after any byte, so that a prefix comes after the texts that begin with it.
            return text.translate(_INVERT_BYTES).replace(b"\xff", b"\xff\0") + b"\xff\xff"
        return text


def parse_key_field_specs(text: str) -> list[KeyFieldSpec]:
    """Parse the argument of --partition-by or --sort-by, such as `-k1,1 -k2,2nr`.

    A lone -n or -r applies to every spec that has no flags of its own or, if there is no spec, to the whole key.
    """
    specs = []
    default_flags = ""
    for word in re.sub(r"-k\s+", "-k", text).split():
        if re.fullmatch("-[nr]+", word):
            default_flags += word[1:]
        else:
            specs.append(_parse_spec(word))
    if default_flags and not specs:
        specs.append(KeyFieldSpec(field=1, character=1, end_field=0, end_character=0, flags=""))
    return [spec._replace(flags=spec.flags or default_flags) for spec in specs]


def _parse_spec(word: str) -> KeyFieldSpec:
    match = _SPEC.fullmatch(word)
    if not match:
        raise ValueError(f"{word!r} does not name key fields, as -k1,2 and -k2,2nr do")
    field, character, start_flags, end_field, end_character, end_flags = match.groups(default="")
    return KeyFieldSpec(
        field=int(field),
        character=int(character or 0) or 1,
        end_field=int(end_field or 0),
        end_character=int(end_character or 0),
        flags=start_flags + end_flags,
    )


class KeyRules(NamedTuple):
    """Holds the options that say how a mapper's lines are split, partitioned and sorted."""

    separator: bytes  # between the fields of a line
    key_fields: int  # how many of those make up the key
    key_separator: bytes  # between the fields that `partition_by` and `sort_by` count, inside the key
    partition_by: list[KeyFieldSpec]
    sort_by: list[KeyFieldSpec]
    reducers: int

    def split_mapper_lines(self, lines: list[bytes]) -> Iterator[SplitLine]:
        """Split each line into its key and value. A line with too few separators is all key."""
        if self.key_fields == 1:
            return map(bytes.partition, lines, repeat(self.separator))
        return map(self._split_after_key_fields, lines)

    def _split_after_key_fields(self, line: bytes) -> SplitLine:
        fields = line.split(self.separator, self.key_fields)
        value = fields.pop() if len(fields) > self.key_fields else b""
        return self.separator.join(fields), self.separator, value

    def split_combiner_lines(self, lines: list[bytes]) -> Iterator[SplitLine]:
        """Split each of a combiner's lines. It prints lines as it read them, with a tab after the key."""
        if self.separator == b"\t":
            return self.split_mapper_lines(lines)
        return map(bytes.partition, lines, repeat(b"\t"))

    def shuffle_pairs(self, lines: Iterator[SplitLine]) -> list[tuple[ShuffleKey, bytes]]:
        """Return the key under which to shuffle each line, and its value."""
        if self.partition_by or self.sort_by:
            return [(self._shuffle_key(key), value) for key, _, value in lines]
        if self.reducers == 1:
            return [((0, key), value) for key, _, value in lines]
        return [((zlib.crc32(key) % self.reducers, key), value) for key, _, value in lines]

    def _shuffle_key(self, key: bytes) -> ShuffleKey:
        partition = 0
        if self.reducers > 1:
            selected = [spec.extract(key, self.key_separator) for spec in self.partition_by] or [key]
            partition = zlib.crc32(b"\0".join(selected)) % self.reducers
        return partition, *[spec.sort_value(key, self.key_separator) for spec in self.sort_by], key


def partition_of(shuffle_key: ShuffleKey, reducers: int) -> int:
    """Return the partition that a shuffle key carries. This is the job's partitioner."""
    return int(shuffle_key[0])
