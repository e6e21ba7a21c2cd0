"""A batch of rows that are rendered already, one after another in a single string of bytes."""

import io
import marshal
import re
from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple, Self


class CsvLayout(NamedTuple):
    """Says which columns some lines of CSV have, in their order."""

    names: tuple[str, ...]
    delimiter: bytes


class Lines:
    """Holds rendered rows, each with its line end. They have a `layout` if they are CSV."""

    width = 1

    def __init__(self, data: bytes, lengths: "array[int]", layout: CsvLayout | None = None) -> None:
        self.data = data
        self.lengths = lengths
        self.layout = layout

    @classmethod
    def of(cls, lines: list[bytes], layout: CsvLayout | None = None) -> Self:
        """Return a batch of these lines."""
        return cls(b"".join(lines), array("I", map(len, lines)), layout)

    @property
    def size(self) -> int:
        return len(self.data) + self.lengths.itemsize * len(self)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: slice) -> Self:
        lengths = self.lengths[rows]
        if len(lengths) == len(self):
            return self
        start, end, _ = rows.indices(len(self))
        return type(self)(self.data[self._offsets[start] : self._offsets[end]], lengths, self.layout)

    @cached_property
    def _offsets(self) -> "array[int]":
        return array("Q", accumulate(self.lengths, initial=0))

    def split(self) -> list[bytes]:
        """Return each line by itself."""
        return list(map(io.BytesIO(self.data).read, self.lengths))

    def take(self, rows: "array[int]") -> Self:
        lines = self.split()
        return self.of([lines[row] for row in rows], self.layout)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        layout = batches[0].layout
        if layout is not None and any(batch.layout != layout for batch in batches):
            names = {name: None for batch in batches if batch.layout for name in batch.layout.names}
            layout = layout._replace(names=tuple(names))
            batches = [batch.with_columns(layout.names) for batch in batches]
        lengths = array("I", b"".join(batch.lengths for batch in batches))
        return cls(b"".join(batch.data for batch in batches), lengths, layout)

    def with_columns(self, names: tuple[str, ...]) -> Self:
        """Return lines of CSV with these columns, in this order. One that they lack gets empty cells."""
        assert self.layout is not None
        old_names, delimiter = self.layout
        if names == old_names:
            return self
        positions = {name: position for position, name in enumerate(old_names)}
        # The cell after a line's last is an empty one. Picking it last makes the result a tuple, even for one column.
        pick = itemgetter(*[positions.get(name, -1) for name in names], -1)
        lines = [delimiter.join(pick(cells)[:-1]) + b"\n" for cells in _cells_of(self.split(), delimiter)]
        return self.of(lines, CsvLayout(names, delimiter))

    def to_bytes(self) -> bytes:
        return marshal.dumps((self.data, self.lengths.tobytes(), self.layout and tuple(self.layout)))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Return the batch whose `to_bytes` gave these bytes."""
        text, lengths, layout = marshal.loads(data)
        return cls(text, array("I", lengths), layout and CsvLayout(*layout))


def _cells_of(lines: list[bytes], delimiter: bytes) -> Iterable[list[bytes]]:
    """Yield the cells of each line of CSV, with their quotes, and then one more that is empty."""
    find_cells = re.compile(rb'((?:"[^"]*+")++|[^%s]*+)%s' % (delimiter, delimiter)).findall
    for line in lines:
        terminated = line[:-1] + delimiter
        if b'"' in line:
            yield [*find_cells(terminated), b""]
        else:
            yield terminated.split(delimiter)
