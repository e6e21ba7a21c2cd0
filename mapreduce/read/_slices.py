"""Share out a file that can only be read from its top: one reader copies its text to scratch space, a slice at a time.

A slice ends with the first record that ends at or past its size. That depends on the text alone, so a reader that
starts again finds the same slices.
"""

import io
import pickle
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from .._encoding.limits import MAX_RECORD_BYTES
from .._fs import files, streams
from ..errors import ChangedError, LostSliceError
from ._csv.boundaries import BETWEEN_ROWS, RowScanner
from ._csv.layout import CsvLayout
from ._location import RecordLocation
from ._source import InputSplit, Slice
from ._text import count_lines, too_long

Texts = Iterator[tuple[str, str]]  # each with its fault


class Slicer:
    def __init__(
        self,
        whole: InputSplit,
        stretches: Iterator[tuple[Any, str, float]],
        only_line_feeds: bool,
        layout: CsvLayout | None = None,
    ) -> None:
        """`stretches` are of whole lines, as text or as bytes. With a `layout`, records are rows of CSV."""
        self.whole, self._stretches, self._only_line_feeds, self._layout = whole, stretches, only_line_feeds, layout
        self._held: Any
        self._held, self._fault, self._done = next(stretches, (b"", "", 1.0))
        self._is_decoded = isinstance(self._held, str)
        ending = r"\n" if only_line_feeds else r"\n|\r\n?"
        self._line_end: re.Pattern[Any] = re.compile(ending if self._is_decoded else ending.encode())
        self._rows = layout and RowScanner(layout.dialect)
        self._preamble, self._state = layout.preamble if layout else 0, BETWEEN_ROWS
        self.count = self.offset = self._weight = 0  # of the slices so far
        self._line = 1

    def write(self, file: files.NewFile) -> Slice:
        """The next one."""
        offset, line, before = self.offset, self._line, self._weight
        for text, fault in self._next():
            file.write(pickle.dumps((text, fault)) if self._is_decoded else text)
        file.finish()
        with files.writing_to(file.location.rpartition("/")[0], "tmp_dir"):
            stamp = files.stamp(file.location)
        weight, is_last = self._weight - before, not self._held
        return Slice(file.location, stamp, offset, line, weight, is_last, self._is_decoded, self._layout)

    def skip(self) -> None:
        for _ in self._next():
            pass

    def _next(self) -> Iterator[tuple[Any, str]]:
        assert self.whole.slicing is not None
        target, end = self.offset + self.whole.slicing.size_at(self.offset), None
        while self._held and end is None:
            if self.offset - target > MAX_RECORD_BYTES:
                raise too_long("a row, perhaps with a quote left open,", RecordLocation(self.whole.path))
            end = self._end_in(self._held, target - self.offset)
            text, self._held = self._held[:end], self._held[end or len(self._held) :]
            self.offset, self._line = self.offset + len(text), self._line + count_lines(text, self._only_line_feeds)
            yield text, self._fault
            if not self._held:
                self._held, self._fault, self._done = next(self._stretches, (b"", "", 1.0))
        self.count += 1
        self._weight = max(self._weight, round(self._done * self.whole.weight)) if self.whole.weight else self.offset

    def _end_in(self, text: Any, wanted: int) -> int | None:
        """Of the first record that ends at `wanted` or later."""
        start = 0
        while self._preamble and (found := self._line_end.search(text, start)):
            start, self._preamble = found.end(), self._preamble - 1
        while not self._preamble:
            if self._rows is not None:
                wanted = max(wanted, self._rows.first_possible_end(text, start, self._state))
            found = self._line_end.search(text, max(start, wanted - 1))
            end = found.end() if found else len(text)
            if self._rows is not None and start < end:
                lines = text[start:end] if self._is_decoded else text[start:end].decode("latin-1")
                is_top = not (self.offset or start or self._is_decoded)
                self._state = self._rows.after(lines.removeprefix("\xef\xbb\xbf") if is_top else lines, self._state)
            if found is None or self._state == BETWEEN_ROWS:
                return found and end
            start = end
        return None


def texts_of(
    slice: Slice, size: int, decode: Callable[[Iterator[bytes], int], Texts]
) -> Iterator[tuple[str, str, float]]:
    """Blocks of whole lines, each with its fault and the share done. `decode` takes bytes, and their offset."""
    try:
        with streams.open_planned(slice.location, slice.stamp) as file:
            texts = (
                _unpickled(file, size) if slice.is_decoded else decode(iter(lambda: file.read(size), b""), slice.offset)
            )
            for text, fault in texts:
                yield text, fault, file.tell() / slice.stamp.size
    except (OSError, ChangedError) as error:
        raise LostSliceError(f"the slice {slice.location} of an input is lost: {files.describe(error)}") from None


def _unpickled(file: BinaryIO, size: int) -> Texts:
    buffered = io.BufferedReader(file, size)  # type: ignore[type-var]
    while buffered.peek(1):
        yield pickle.load(buffered)
